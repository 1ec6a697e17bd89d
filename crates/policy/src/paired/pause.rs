//! Pausing batch jobs, and finding out whether that helps.

use super::suspect::{FAILURE, Suspect, learn};
use super::{Alarm, LONGEST_PAUSE, PauseController, Stage, nanos};
use crate::decisions::Occasion;
use crate::{Allocator, Decision};
use cotenant_base::Nanos;

/// A pause that shows no recovery ends after this many refill times, and this many windows.
const REFILLS: u64 = 2;
const WINDOWS: u64 = 4;
/// Even a cost that keeps falling is not waited for beyond this, which leaves time for a trial.
const LONGEST_RECOVERY: Nanos = Nanos(LONGEST_PAUSE.0 / 10 * 7);
/// As shares of the margin: how close to usual counts as recovered, and how much as still falling.
const RECOVERED: f64 = 0.5;
const FALLING: f64 = 0.4;

#[derive(Clone, Copy)]
pub(super) struct Pause {
    since: Nanos,
    patience: Nanos,
    /// Whether it goes on after the cost is back to usual, to see if that is too high itself.
    is_routine: bool,
    /// The cost after its last clear fall, and when that was.
    low: (f64, Nanos),
}

impl PauseController {
    /// Pauses the known culprits.
    pub(super) fn react(&mut self, allocator: &mut Allocator, alarm: Alarm) {
        let (meter, now) = (&self.services[alarm.service], allocator.ledger.now);
        if self
            .suspects
            .iter()
            .any(|job| job.is_culprit && now < job.spared_until)
        {
            return;
        }
        for job in &mut self.suspects {
            if job.is_culprit && job.is_at_work(&allocator.ledger) {
                job.pause(allocator);
                allocator.ledger.record(Decision::Reacted {
                    job: job.task,
                    service: meter.task,
                    cost: nanos(alarm.cost),
                    usual: nanos(meter.usual()),
                });
            }
        }
        self.begin_pause(Some(alarm), Nanos::ZERO, now);
    }

    /// Pauses all jobs for a slow service, if a test is due and there is any to add. Returns whether.
    pub(super) fn test_for(&mut self, allocator: &mut Allocator, alarm: Alarm) -> bool {
        self.test(allocator, Some(alarm))
    }

    pub(super) fn test_routinely(&mut self, allocator: &mut Allocator) -> bool {
        self.test(allocator, None)
    }

    fn test(&mut self, allocator: &mut Allocator, alarm: Option<Alarm>) -> bool {
        let (ledger, now) = (&allocator.ledger, allocator.ledger.now);
        let runs = |job: &Suspect| !job.is_paused() && job.is_at_work(ledger);
        let ready = || (0..self.services.len()).filter(|i| self.services[*i].is_ready(now));
        // One job could hide another, so all are paused or none. A routine test leaves some savings.
        let can_pay = |job: &Suspect| match alarm {
            Some(_) => job.purse.is_solvent(),
            None => job.purse.is_half_full(),
        };
        if !self.calendar.is_due(alarm.is_some(), now)
            || !self.suspects.iter().any(runs)
            || !self.suspects.iter().filter(|job| runs(job)).all(can_pay)
            || self.suspects.iter().any(|job| now < job.spared_until)
        {
            return false;
        }
        let lot = self.calendar.roll(now) as usize % ready().count().max(1);
        let Some(victim) = alarm.map(|alarm| alarm.service).or(ready().nth(lot)) else {
            return false;
        };
        self.victim = victim;
        self.calendar.note_test(now);
        for job in &mut self.suspects {
            if job.is_at_work(&allocator.ledger) {
                job.lot = self.calendar.roll(now);
                job.pause(allocator);
            }
        }
        self.begin_pause(alarm, self.calendar.allowances().0, now);
        let meter = &self.services[victim];
        allocator.ledger.record(Decision::Tested {
            service: meter.task,
            cost: nanos(meter.before.map_or(0.0, |before| before.cost)),
            usual: nanos(meter.usual()),
            why: alarm.map_or(Occasion::Routine, |_| Occasion::Slowdown),
        });
        true
    }

    /// For jobs that have just been paused. `refill` is the least to allow for.
    pub(super) fn begin_pause(&mut self, alarm: Option<Alarm>, refill: Nanos, now: Nanos) {
        self.victim = alarm.map_or(self.victim, |alarm| alarm.service);
        for (place, meter) in self.services.iter_mut().enumerate() {
            let alarm = alarm.filter(|_| place == self.victim);
            meter.note_before(alarm.map(|alarm| alarm.cost));
        }
        let paused = self.suspects.iter().filter(|job| job.on_trial);
        let refill = paused.map(|job| job.refill).fold(refill, Nanos::max);
        let meter = &self.services[self.victim];
        self.enter(Stage::Pausing(Pause {
            since: now,
            patience: refill * REFILLS,
            is_routine: alarm.is_none(),
            low: (meter.before.map_or(0.0, |before| before.cost), now),
        }));
    }

    pub(super) fn await_recovery(&mut self, allocator: &mut Allocator, mut pause: Pause) {
        let (meter, now) = (&self.services[self.victim], allocator.ledger.now);
        let (waited, Some(level)) = (now - pause.since, meter.level()) else {
            return;
        };
        if level * (1.0 + meter.margin() * FALLING) < pause.low.0 {
            pause.low = (level, now);
            self.stage = Stage::Pausing(pause);
        }
        let patience = pause.patience + meter.window * WINDOWS;
        let has_levelled = waited >= patience && (now - pause.low.1) * 2 >= waited;
        if !pause.is_routine && !meter.is_beyond(level / meter.crowding(), RECOVERED) {
            self.end_helpful_pause(allocator, level, waited);
        } else if has_levelled || waited >= LONGEST_RECOVERY {
            self.end_full_pause(allocator, pause, level);
        }
    }

    /// Whatever the services cost now is what they cost without the paused jobs.
    fn end_full_pause(&mut self, allocator: &mut Allocator, pause: Pause, level: f64) {
        let gains = self.services.iter().enumerate();
        let gains = gains.filter_map(|(place, meter)| Some((meter.gain()?, place)));
        let helped = gains
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, place)| place);
        let (meter, now) = (&self.services[self.victim], allocator.ledger.now);
        if helped.is_none() {
            allocator.ledger.record(Decision::NotHelped {
                service: meter.task,
                before: nanos(meter.before.map_or(0.0, |before| before.cost)),
                after: nanos(level),
                waited: now - pause.since,
            });
            self.weigh(allocator, FAILURE);
            let (service, cost) = (self.victim, level);
            self.services[service].note_verdict(cost, false);
            if !pause.is_routine && self.test_for(allocator, Alarm { service, cost }) {
                return;
            }
        }
        for (place, meter) in self.services.iter_mut().enumerate() {
            if let Some(level) = meter.level()
                && (place == self.victim || meter.gain().is_some())
            {
                meter.accept(level, 1.0);
            }
        }
        let Some(victim) = helped else {
            return self.let_all_go(allocator);
        };
        let recovered = match std::mem::replace(&mut self.victim, victim) == victim {
            true => pause.low.1,
            false => now,
        };
        let level = self.services[victim].level().unwrap_or(level);
        self.end_helpful_pause(allocator, level, recovered - pause.since);
    }

    fn end_helpful_pause(&mut self, allocator: &mut Allocator, level: f64, refill: Nanos) {
        let (meter, now) = (&self.services[self.victim], allocator.ledger.now);
        allocator.ledger.record(Decision::Helped {
            service: meter.task,
            before: nanos(meter.before.map_or(0.0, |before| before.cost)),
            after: nanos(level),
            refill,
        });
        for job in self.suspects.iter_mut().filter(|job| job.on_trial) {
            learn(&mut job.refill, refill);
        }
        self.plan_trial(now);
        self.stage = Stage::Waiting;
    }
}
