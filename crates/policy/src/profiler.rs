//! The profiler of the slow policies: what each task did with the cache and the memory in the last
//! fifth of a second (HIS, section 5.1).

use crate::meter::CLOCK_SLACK;
use crate::{Allocator, Counts, Served, Settings, Signals};
use cotenant_base::{Nanos, TaskId};

/// How often `his` and `hybrid` read each task's counters and decide.
pub const PROFILE_INTERVAL: Nanos = Nanos::from_millis(200);
/// A task that keeps fewer CPUs busy than this is idle, and its counts say little.
const IDLE: f64 = 0.01;
/// The time of fewer requests than this says little of a service's speed.
const FEW_REQUESTS: u64 = 50;
/// No CPU counts more events than this in a nanosecond.
const MOST_EVENTS: f64 = 100.0;
/// A task that asks the last-level cache less often than this in a nanosecond hardly needs it.
const FEW_REFERENCES: f64 = 0.002;
/// By how much its cache references for each instruction change when a task enters another phase,
/// and the rate below which they are all alike.
pub(crate) const PHASE_CHANGE: f64 = 0.3;
const NEGLIGIBLE: f64 = 0.0005;
/// One reading may be a fluke. This many in a row are not.
pub(crate) const SUCCESSIVE: u32 = 2;

/// Says when the next profile is due.
pub(crate) struct Pulse {
    pub interval: Nanos,
    last: Nanos,
}

impl Pulse {
    pub fn new(settings: &Settings) -> Self {
        Self {
            interval: settings.interval.unwrap_or(PROFILE_INTERVAL),
            last: Nanos::ZERO,
        }
    }

    /// The share of an interval that has passed since the last beat.
    #[inline]
    pub fn progress(&self, now: Nanos) -> f64 {
        (now - self.last).0 as f64 / self.interval.0 as f64
    }

    /// A beat waits for counters that were read since the last, though not for ever.
    #[inline]
    pub fn beats(&mut self, allocator: &Allocator, signals: &dyn Signals, now: Nanos) -> bool {
        let waited = now - self.last;
        let is_new = |(task, _)| signals.counts(task).is_some_and(|it| it.at > self.last);
        let beats = waited >= self.interval
            && (waited >= self.interval * 3 || allocator.tasks().any(is_new));
        if beats {
            self.last = now;
        }
        beats
    }
}

/// What a task depends on most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Cpu,
    Cache,
    Bandwidth,
}

/// A task that was at work, between two readings. Each rate is by the nanosecond of its CPU time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Profile {
    /// How many CPUs it kept busy.
    pub cpus: f64,
    pub instructions: Option<f64>,
    pub requests: Option<f64>,
    pub references: Option<f64>,
    pub misses: Option<f64>,
}

/// `None` unless both are known and the quotient is a number.
pub(crate) fn ratio(above: Option<f64>, below: Option<f64>) -> Option<f64> {
    Some(above? / below?).filter(|ratio| ratio.is_finite())
}

impl Profile {
    pub fn hit_ratio(&self) -> Option<f64> {
        ratio(self.misses, self.references).map(|missed| (1.0 - missed).max(0.0))
    }

    pub fn bound_by(&self) -> Option<Resource> {
        Some(match self.references? < FEW_REFERENCES {
            true => Resource::Cpu,
            false if self.hit_ratio()? >= 0.5 => Resource::Cache,
            false => Resource::Bandwidth,
        })
    }

    /// What shows that the task is being slowed. Its bandwidth does so least well.
    pub fn speed(&self) -> Option<f64> {
        (self.instructions.or(self.requests).or(self.misses)).filter(|speed| *speed > 0.0)
    }

    pub fn is_telling(&self) -> bool {
        self.speed().is_some()
    }

    /// Its cache references for each instruction, which tell its phases apart. Its neighbours change
    /// how many of them miss, but not how many there are.
    pub fn signature(&self) -> Option<f64> {
        Some(ratio(self.references, self.instructions)?.max(NEGLIGIBLE))
    }

    /// The mean of `count` profiles, if this is that of all but the last.
    pub fn towards(&self, last: &Self, count: u32) -> Self {
        let step = |mean: f64, last: f64| mean + (last - mean) / f64::from(count);
        let rate = |mean: Option<f64>, last: Option<f64>| {
            (mean.zip(last).map(|(mean, last)| step(mean, last))).or(mean.or(last))
        };
        Self {
            cpus: step(self.cpus, last.cpus),
            instructions: rate(self.instructions, last.instructions),
            requests: rate(self.requests, last.requests),
            references: rate(self.references, last.references),
            misses: rate(self.misses, last.misses),
        }
    }
}

/// Makes one task's profiles.
#[derive(Clone, Copy, Default)]
pub(crate) struct Profiler {
    counts: Option<Counts>,
    served: Option<Served>,
}

impl Profiler {
    /// The profile since the last call, unless the task was idle or its counters make no sense.
    pub fn read(&mut self, signals: &dyn Signals, task: TaskId, now: Nanos) -> Option<Profile> {
        let counts = signals.counts(task).filter(|it| it.at <= now + CLOCK_SLACK);
        let (old, was_served) = (self.counts, self.served);
        (self.counts, self.served) = (counts, signals.served(task));
        let (old, new) = (old?, counts?);
        let time = new.time.0.checked_sub(old.time.0)? as f64;
        let cpus = time / new.at.0.checked_sub(old.at.0)? as f64;
        let rate = |old: Option<u64>, new: Option<u64>| {
            Some(new?.checked_sub(old?)? as f64 / time).filter(|rate| *rate <= MOST_EVENTS)
        };
        let requests = was_served.zip(self.served).and_then(|(old, new)| {
            let requests = new.requests.checked_sub(old.requests)?;
            let time = new.time.0.checked_sub(old.time.0)?;
            (requests >= FEW_REQUESTS && time >= requests).then(|| requests as f64 / time as f64)
        });
        let is_sound = (IDLE..=cotenant_base::MAX_CPUS as f64).contains(&cpus);
        is_sound.then(|| Profile {
            cpus,
            instructions: rate(old.instructions, new.instructions).filter(|rate| *rate > 0.0),
            requests,
            references: rate(old.cache_references, new.cache_references),
            misses: rate(old.cache_misses, new.cache_misses),
        })
    }
}

/// Notices when a task enters another phase.
#[derive(Clone, Copy, Default)]
pub(crate) struct Phases {
    usual: Option<f64>,
    odd_readings: u32,
}

impl Phases {
    /// If a new phase has begun, by what share the references have risen. A fall is negative.
    pub fn follow(&mut self, profile: Option<Profile>) -> Option<f64> {
        let rate = profile?.signature()?;
        let change = rate / *self.usual.get_or_insert(rate) - 1.0;
        self.odd_readings = u32::from(change.abs() >= PHASE_CHANGE) * (self.odd_readings + 1);
        (self.odd_readings >= SUCCESSIVE).then(|| {
            (self.usual, self.odd_readings) = (Some(rate), 0);
            change
        })
    }
}
