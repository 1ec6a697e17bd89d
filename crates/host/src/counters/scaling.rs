//! Making up for multiplexing: with more events than counters, Linux lets them take turns.
//!
//! Scaling a whole count by `enabled / running` would rewrite the past whenever that ratio moves, and
//! the difference of two such values can even be negative. So only differences are scaled.

/// A turn shorter than this many nanoseconds says too little of a rate, and is added to the next.
const SHORTEST_TURN: u64 = 10_000;
/// For how many nanoseconds a rate stands while its event waits for a turn. A turn lasts one kernel
/// tick, which is 10 ms at most.
const LONGEST_WAIT: u64 = 50_000_000;

/// A count, the nanoseconds for which it was wanted, and those for which it had a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Reading {
    pub count: u64,
    pub enabled: u64,
    pub running: u64,
}

impl Reading {
    /// `None` if anything has run backwards.
    fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            count: self.count.checked_sub(earlier.count)?,
            enabled: self.enabled.checked_sub(earlier.enabled)?,
            running: self.running.checked_sub(earlier.running)?,
        })
    }

    /// With that of another thread.
    pub fn plus(self, other: Self) -> Self {
        Self {
            enabled: self.enabled + other.enabled,
            ..self.beside(other)
        }
    }

    /// With that of the same thread on another kind of core. Each is enabled wherever the thread
    /// runs, but running only on its own kind, which must not be taken for multiplexing.
    pub fn beside(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            enabled: self.enabled.max(other.enabled),
            running: self.running + other.running,
        }
    }
}

/// An event's latest rate.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rate {
    base: Option<Reading>,
    /// `None` if it is unknown.
    pub per_second: Option<f64>,
}

impl Rate {
    /// Returns whether the rate is new.
    pub fn update(&mut self, reading: Option<Reading>) -> bool {
        let step = reading.zip(self.base);
        match step.and_then(|(reading, base)| reading.since(base)) {
            Some(step) if step.running < SHORTEST_TURN => {
                self.per_second = self.per_second.filter(|_| step.enabled <= LONGEST_WAIT);
                false
            }
            step => {
                self.base = reading;
                self.per_second = step.map(|step| step.count as f64 * 1e9 / step.running as f64);
                step.is_some()
            }
        }
    }
}

/// An estimate of all events so far, which never falls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Total {
    base: Reading,
    events: u64,
}

impl Total {
    /// `None` while it has been wanted and has never had a counter.
    pub fn update(&mut self, reading: Reading) -> Option<u64> {
        if let Some(step) = reading.since(self.base).filter(|step| step.running > 0) {
            let scale = (step.enabled as f64 / step.running as f64).max(1.0);
            self.events += (step.count as f64 * scale).round() as u64;
            self.base = reading;
        }
        (self.base.running > 0 || reading.enabled == 0).then_some(self.events)
    }
}
