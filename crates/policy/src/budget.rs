//! The two bounds on a BE task's CPU time: a maximum with a fraction, and a minimum of progress.
//!
//! Both keep an account of CPU time really used, so a late or coarse step is made up for in the next.

use cotenant_base::{Nanos, Share};

/// A task that is held back is let go when it has earned this much wall time's worth.
const THROTTLE_CYCLE: Nanos = Nanos::from_millis(20);
/// How far behind its minimum a task may fall, in wall time.
const RELIEF_CYCLE: Nanos = Nanos::from_millis(200);
/// No account remembers more CPU time than this.
const MEMORY: i64 = Nanos::from_millis(100).0 as i64;

/// CPU time earned at a steady rate, less CPU time used.
#[derive(Clone, Debug)]
struct Account {
    rate: Share,
    mark: (Nanos, Nanos),
    balance: i64,
}

impl Account {
    fn new(rate: Share, now: Nanos, cpu_time: Nanos) -> Self {
        Self {
            rate,
            mark: (now, cpu_time),
            balance: 0,
        }
    }

    fn settle(&mut self, now: Nanos, cpu_time: Nanos, most: Nanos) -> i64 {
        let (since, before) = std::mem::replace(&mut self.mark, (now, cpu_time));
        let change = self.rate.during(now - since).0 as i64 - (cpu_time - before).0 as i64;
        self.balance = self
            .balance
            .saturating_add(change)
            .clamp(-MEMORY, most.0 as i64);
        self.balance
    }
}

/// Holds a task to a maximum such as 0.25 or 1.5 CPUs, by moving its limit between the two whole
/// numbers around that. A task that stays under its maximum is never held back.
#[derive(Clone, Debug)]
pub struct Throttle {
    account: Account,
    holding: bool,
}

impl Throttle {
    /// `None` if the maximum is a whole number, which the allocator keeps by itself.
    pub fn new(max: Option<Share>, now: Nanos, cpu_time: Nanos) -> Option<Self> {
        let max = max.filter(|max| max.fraction() > Share::ZERO)?;
        Some(Self {
            account: Account::new(max, now, cpu_time),
            holding: false,
        })
    }

    /// Moves on to `now`, and returns the task's new limit if that changes.
    pub fn step(&mut self, now: Nanos, cpu_time: Nanos) -> Option<u32> {
        let max = self.account.rate;
        let full = max.fraction().during(THROTTLE_CYCLE);
        // Idling saves up little, but what a late release has cost the task is kept for it.
        let most = match self.holding {
            true => max.during(THROTTLE_CYCLE) * 10,
            false => {
                (max.during(THROTTLE_CYCLE) * 2).max(Nanos(self.account.balance.max(0) as u64))
            }
        };
        let balance = self.account.settle(now, cpu_time, most);
        let hold = balance < if self.holding { full.0 as i64 } else { 0 };
        let changed = std::mem::replace(&mut self.holding, hold) != hold;
        changed.then(|| if hold { max.floor() } else { max.ceil() })
    }

    /// How much more CPU time the task had used, at the last step, than its maximum allows.
    pub fn overdraft(&self) -> Nanos {
        Nanos(self.account.balance.min(0).unsigned_abs())
    }
}

/// Says when a BE task has to be *relieved*: let compete with the services, until it has caught up
/// with its minimum.
#[derive(Clone, Debug)]
pub struct Relief {
    account: Account,
    on: bool,
}

impl Relief {
    /// For a task with this minimum.
    pub fn new(min: Share, now: Nanos, cpu_time: Nanos) -> Self {
        Self {
            account: Account::new(min, now, cpu_time),
            on: false,
        }
    }

    /// Whether the task is being relieved.
    pub fn is_on(&self) -> bool {
        self.on
    }

    /// Moves on to `now`, and returns whether that has changed. `shut_out` is asked, only when it
    /// matters, whether the task has work and services have every CPU that it could use.
    pub fn step(&mut self, now: Nanos, cpu_time: Nanos, shut_out: impl FnOnce() -> bool) -> bool {
        let (min, owed_before) = (self.account.rate, self.account.balance);
        let owed = self
            .account
            .settle(now, cpu_time, min.during(RELIEF_CYCLE) * 4);
        let tolerated = if self.on {
            Nanos::ZERO
        } else {
            min.during(RELIEF_CYCLE)
        };
        let behind = owed > tolerated.0 as i64;
        let on = behind && shut_out();
        // Time that it did not want is not owed, and time that it got by itself is not held against it.
        let far_ahead = owed < -(min.during(RELIEF_CYCLE).0 as i64) * 4;
        if behind && !on || !self.on && far_ahead && owed <= owed_before {
            self.account.balance = 0;
        }
        std::mem::replace(&mut self.on, on) != on
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Nanos = Nanos::from_millis(5);
    const STEPS: u64 = 4000;

    fn average(mut cpus_in_next_step: impl FnMut(Nanos, Nanos) -> Share) -> f64 {
        let run = |used, step| used + cpus_in_next_step(STEP * step, used).during(STEP);
        (0..STEPS).fold(Nanos::ZERO, run).0 as f64 / (STEP * STEPS).0 as f64
    }

    #[test]
    fn a_busy_task_averages_its_maximum() {
        for max in ["0.01", "0.25", "0.9", "1.5", "7.1"].map(|max| max.parse::<Share>().unwrap()) {
            let mut throttle = Throttle::new(Some(max), Nanos(0), Nanos(0)).unwrap();
            let mut limit = max.ceil();
            let got = average(|now, used| {
                limit = throttle.step(now, used).unwrap_or(limit);
                Share::whole(limit)
            });
            assert!((got / f64::from(max) - 1.0).abs() < 0.03, "{got} of {max}");
        }
    }

    #[test]
    fn a_task_that_is_released_late_still_averages_its_maximum() {
        let mut throttle = Throttle::new("0.1".parse().ok(), Nanos(0), Nanos(0)).unwrap();
        let (mut limit, mut next_step) = (1, Nanos::ZERO);
        let got = average(|now, used| {
            if now >= next_step {
                limit = throttle.step(now, used).unwrap_or(limit);
                next_step = now + STEP * if limit == 0 { 30 } else { 1 };
            }
            Share::whole(limit)
        });
        assert!((got - 0.1).abs() < 0.005, "{got}");
    }

    #[test]
    fn a_task_under_its_maximum_is_never_held() {
        let mut throttle = Throttle::new("0.5".parse().ok(), Nanos(0), Nanos(0)).unwrap();
        average(|now, used| {
            assert_eq!(throttle.step(now, used), None);
            Share::from_millis(400)
        });
        assert!(Throttle::new(Some(Share::whole(2)), Nanos(0), Nanos(0)).is_none());
    }

    #[test]
    fn a_relief_that_ends_late_is_paid_back() {
        let mut relief = Relief::new(Share::from_millis(100), Nanos(0), Nanos(0));
        let mut next_step = Nanos::ZERO;
        let got = average(|now, used| {
            if now >= next_step {
                relief.step(now, used, || true);
                next_step = now + STEP * if relief.is_on() { 23 } else { 1 };
            }
            Share::whole(relief.is_on().into())
        });
        assert!((got - 0.1).abs() < 0.01, "{got}");
    }

    #[test]
    fn a_task_that_is_shut_out_averages_its_minimum_and_an_idle_one_is_owed_nothing() {
        for (min, shut_out, expected) in [(10, true, 0.01), (200, true, 0.2), (200, false, 0.0)] {
            let mut relief = Relief::new(Share::from_millis(min), Nanos(0), Nanos(0));
            let got = average(|now, used| {
                relief.step(now, used, || shut_out);
                Share::from_millis(if relief.is_on() { 500 } else { 0 })
            });
            assert!((got - expected).abs() <= expected * 0.05, "{got}");
        }
    }
}
