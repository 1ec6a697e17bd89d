//! Letting paused jobs run again one at a time, and blaming the one that slows a service.
//!
//! Say that the service has been well for a time D when a job is let run, and slows a time t later.
//! Had a stranger done that, at a moment of its own, the odds of so small a t would be about t/D. So
//! the trial counts for log₂(D/t) bits of evidence.

use super::suspect::{FAILURE, STRONG, Suspect, learn};
use super::{Alarm, LONGEST_PAUSE, PauseController, Stage, nanos};
use crate::{Allocator, Decision};
use cotenant_base::Nanos;

/// A trial waits this many times as long as harm takes to show, and so does the next.
const CONTROL: u64 = 3;
/// What slows a service later than this after a trial began is not put down to it.
const LONGEST_ONSET: Nanos = Nanos::from_millis(30);
/// A culprit is tried on more CPUs at least this often, in case its phase has ended.
const LONGEST_GAP: Nanos = Nanos::from_millis(50);
/// Taken off each trial's evidence, so that chance alone adds up to less than nothing.
const DOUBT: f64 = 0.5;
/// When more jobs than this wait, they are tried half at a time, which proves less of each.
const FEW: usize = 4;
/// How far the usual cost moves towards a slowdown that came while the suspects were paused.
const CONCESSION: f64 = 1.0 / 3.0;

#[derive(Clone, Copy)]
pub(super) struct Trial {
    since: Nanos,
    /// For how long before that nothing had changed, and all was well.
    control: Nanos,
    least_bits: f64,
    /// When a service first slowed, if its jobs could not be paused at once.
    slowed: Option<Nanos>,
}

impl PauseController {
    /// Sets the time for the next trial.
    pub(super) fn plan_trial(&mut self, now: Nanos) {
        let concerned = |job: &&Suspect| job.on_trial || job.limit.is_some();
        let onset = |job: &Suspect| match job.has_record() {
            true => job.onset,
            false => job.onset.max(self.calendar.allowances().1),
        };
        let least = self.services[self.victim].window * 3;
        let onset = (self.suspects.iter().filter(concerned).map(onset)).fold(least, Nanos::max);
        // There has to be time to try each of the paused jobs by itself.
        let paused = || self.suspects.iter().filter(|job| job.is_paused());
        let left = paused().map(|job| job.since + LONGEST_PAUSE - now).min();
        let share = Nanos(left.unwrap_or(Nanos::NEVER).0 / paused().count().clamp(1, FEW) as u64);
        self.next_trial = now + self.calendar.jitter(onset * CONTROL, now).min(share);
    }

    pub(super) fn wait(&mut self, allocator: &mut Allocator, since: Nanos, alarm: Option<Alarm>) {
        let Some(alarm) = alarm else {
            return self.try_next(allocator, since);
        };
        self.weigh(allocator, FAILURE);
        if !self.test_for(allocator, alarm) {
            self.services[alarm.service].accept(alarm.cost, CONCESSION);
            self.let_all_go(allocator);
        }
    }

    pub(super) fn follow_trial(
        &mut self,
        allocator: &mut Allocator,
        mut trial: Trial,
        alarm: Option<Alarm>,
    ) {
        let now = allocator.ledger.now;
        let is_spared = |job: &Suspect| job.on_trial && now < job.spared_until;
        match alarm {
            Some(_) if self.suspects.iter().any(is_spared) => {
                trial.slowed.get_or_insert(now);
                self.stage = Stage::Trying(trial);
            }
            Some(alarm) => self.blame(allocator, trial, alarm),
            None if trial.slowed.is_some() && self.suspects.iter().any(is_spared) => {}
            None if self.suspects.iter().any(|job| job.limit.is_some()) => {
                self.try_next(allocator, trial.since);
            }
            None if now - trial.since >= LONGEST_ONSET => {
                self.clear(allocator);
                self.stage = Stage::Watching;
            }
            None => {}
        }
    }

    /// Loosens the jobs that have waited longest, if it is time. Nothing has changed `since`.
    fn try_next(&mut self, allocator: &mut Allocator, since: Nanos) {
        let now = allocator.ledger.now;
        if now < self.next_trial {
            return;
        }
        let in_arrears = self.services[self.victim].is_in_arrears();
        let is_due = |job: &Suspect| {
            let rests = job.is_resting(in_arrears);
            job.limit.is_some() && !(rests && now - job.since < LONGEST_GAP)
        };
        let due = self.suspects.iter().filter(|job| is_due(job)).count();
        if due == 0 {
            if self.suspects.iter().all(|job| job.limit.is_none()) {
                self.let_all_go(allocator);
            }
            return;
        }
        let turn = |job: &Suspect| {
            (
                !is_due(job),
                job.is_culprit,
                !job.is_paused(),
                job.since,
                job.lot,
            )
        };
        self.suspects.sort_unstable_by_key(turn);
        let count = if due > FEW { due / 2 } else { 1 };
        self.begin_trial(allocator, since, FAILURE, |place, _| place < count);
    }

    /// Tries the jobs whose pause has run out, whatever else is under way. Such a trial may have had
    /// too short a control, so it cannot count in their favour.
    pub(super) fn try_overdue(&mut self, allocator: &mut Allocator) {
        let now = allocator.ledger.now;
        let is_overdue = |job: &Suspect| job.is_paused() && now - job.since >= LONGEST_PAUSE;
        if self.suspects.iter().any(is_overdue) {
            let since = match self.stage {
                Stage::Waiting(since) => since,
                _ => now,
            };
            self.begin_trial(allocator, since, 0.0, |_, job| is_overdue(job));
        }
    }

    fn begin_trial(
        &mut self,
        allocator: &mut Allocator,
        calm_since: Nanos,
        least_bits: f64,
        is_chosen: impl Fn(usize, &Suspect) -> bool,
    ) {
        let now = allocator.ledger.now;
        // An earlier trial that this one cuts short goes on with it.
        let joins = matches!(self.stage, Stage::Trying(_)) && now < self.next_trial;
        if matches!(self.stage, Stage::Trying(_)) && !joins {
            self.clear(allocator);
        }
        for (place, job) in self.suspects.iter_mut().enumerate() {
            let is_chosen = is_chosen(place, job);
            job.on_trial = is_chosen || joins && job.on_trial;
            if is_chosen {
                job.loosen(allocator);
            }
        }
        self.plan_trial(now);
        self.enter(Stage::Trying(Trial {
            since: now,
            control: now - calm_since,
            least_bits,
            slowed: None,
        }));
    }

    /// Ends a trial in which no service slowed.
    fn clear(&mut self, allocator: &mut Allocator) {
        for job in &mut self.suspects {
            if std::mem::take(&mut job.on_trial) && job.limit.is_none() {
                job.clear(allocator);
            }
        }
    }

    fn blame(&mut self, allocator: &mut Allocator, trial: Trial, alarm: Alarm) {
        let (meter, now) = (&self.services[alarm.service], allocator.ledger.now);
        let onset = trial.slowed.unwrap_or(now) - trial.since;
        let bits = (trial.control.0 as f64 / onset.0.max(1) as f64).log2() - DOUBT;
        // A known culprit is explanation enough for those that were tried with it.
        if (self.suspects.iter()).any(|job| job.on_trial && job.is_culprit) {
            (self.suspects.iter_mut()).for_each(|job| job.on_trial &= job.is_culprit);
        }
        let tried = self.suspects.iter().filter(|job| job.on_trial).count();
        let bits = bits.clamp(
            trial.least_bits,
            if tried > 1 { STRONG / 2.0 } else { STRONG },
        );
        for job in self.suspects.iter_mut().filter(|job| job.on_trial) {
            learn(&mut job.onset, onset.min(LONGEST_ONSET));
            allocator.ledger.record(Decision::Blamed {
                job: job.task,
                service: meter.task,
                cost: nanos(alarm.cost),
                usual: nanos(meter.usual()),
                cpus: allocator.ledger.task(job.task).spares,
            });
        }
        self.victim = alarm.service;
        self.weigh(allocator, bits);
        if bits > 0.0
            && self
                .suspects
                .iter()
                .any(|job| job.on_trial && !job.is_culprit)
        {
            self.calendar.note_lead(now);
        }
        let goes_on = |job: &Suspect| job.on_trial && (bits > 0.0 || job.purse.is_solvent(now));
        if !self.suspects.iter().any(goes_on) {
            return self.let_all_go(allocator);
        }
        for job in self.suspects.iter_mut().filter(|job| job.on_trial) {
            job.narrow(allocator.ledger.task(job.task).spares);
            job.lot = self.calendar.roll(now);
            job.pause(allocator);
        }
        // A long hold leaves no other moment to look for a second culprit.
        if !self.test_routinely(allocator) {
            self.begin_pause(Some(alarm), Nanos::ZERO, now);
        }
    }

    /// Adds evidence against the jobs on trial.
    pub(super) fn weigh(&mut self, allocator: &mut Allocator, bits: f64) {
        let service = self.services[self.victim].task;
        for job in self.suspects.iter_mut().filter(|job| job.on_trial) {
            if job.weigh(allocator, bits) {
                let job = job.task;
                allocator
                    .ledger
                    .record(Decision::Convicted { job, service });
                self.calendar.start_afresh();
            }
        }
    }
}
