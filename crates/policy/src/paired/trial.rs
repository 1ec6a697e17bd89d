//! Letting paused jobs run again one at a time, and blaming the one that slows a service.
//!
//! A trial begins at a random moment within a span D, all of which finds the service well so far. Say
//! that the service slows a time t later. Had a stranger done that, however regular its habits, the
//! odds of so small a t would be about t/D. So the trial counts for log₂(D/t) bits of evidence.

use super::suspect::{FAILURE, STRONG, Suspect, learn};
use super::{Alarm, LONGEST_PAUSE, PauseController, Stage, nanos};
use crate::{Allocator, Decision};
use cotenant_base::Nanos;

/// In multiples of the time that harm takes to show: the least wait for a trial, and the span D.
const CONTROL: u64 = 2;
const SPAN: u64 = 7;
/// What slows a service later than this after a trial began is not put down to it.
const LONGEST_ONSET: Nanos = Nanos::from_millis(30);
/// Taken off each trial's evidence, so that chance alone adds up to less than nothing.
const DOUBT: f64 = 1.0;
/// When more jobs than this wait, they are tried half at a time, which proves less of each.
const FEW: usize = 4;
/// How far the usual cost moves towards a slowdown that came while the suspects were paused.
const CONCESSION: f64 = 0.5;

/// What the next trial is waiting for.
#[derive(Clone, Copy, Default)]
pub(super) struct Plan {
    at: Nanos,
    /// Once that has been drawn, the span that it is from. Until then it is only the earliest time.
    span: Option<Nanos>,
}

#[derive(Clone, Copy)]
pub(super) struct Trial {
    since: Nanos,
    /// The span from which that was drawn, if it was.
    span: Option<Nanos>,
    /// When a service first slowed, if its jobs could not be paused at once.
    slowed: Option<Nanos>,
}

impl PauseController {
    /// How long harm should take to show, and how long a trial can be put off.
    fn onset_and_leeway(&self, now: Nanos) -> (Nanos, Nanos) {
        let concerned = |job: &&Suspect| job.on_trial || job.limit.is_some();
        // Windows close early on a glaring slowdown, so a culprit's may show in less than three.
        let windows = self.services[self.victim].window * 3;
        let onset = |job: &Suspect| match (job.is_culprit, job.has_record()) {
            (true, _) => job.onset,
            (false, true) => job.onset.max(windows),
            (false, false) => job.onset.max(windows).max(self.calendar.allowances().1),
        };
        let onsets = self.suspects.iter().filter(concerned).map(onset);
        let onset = onsets.max().unwrap_or(windows);
        // There has to be time to try each of the paused jobs by itself.
        let paused = || self.suspects.iter().filter(|job| job.is_paused());
        let left = paused().map(|job| job.since + LONGEST_PAUSE - now).min();
        let share = Nanos(left.unwrap_or(Nanos::NEVER).0 / paused().count().clamp(1, FEW) as u64);
        (onset, share)
    }

    /// Sets the earliest time for the next trial.
    pub(super) fn plan_trial(&mut self, now: Nanos) {
        let (onset, leeway) = self.onset_and_leeway(now);
        let at = now + (onset * CONTROL).min(Nanos(leeway.0 / 3));
        self.plan = Plan { at, span: None };
    }

    pub(super) fn wait(&mut self, allocator: &mut Allocator, alarm: Option<Alarm>) {
        let Some(alarm) = alarm else {
            // The earlier trials of its hold have given the evidence, so this one need not wait.
            let now = allocator.ledger.now;
            let is_ending = |job: &Suspect| job.is_paused() && job.is_ending(now);
            return match self.suspects.iter().any(is_ending) {
                true => self.begin_trial(allocator, None, |_, job| is_ending(job)),
                false => self.try_next(allocator),
            };
        };
        self.weigh(allocator, FAILURE);
        self.services[alarm.service].note_verdict(alarm.cost, false);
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
                self.try_next(allocator);
            }
            None if now - trial.since >= LONGEST_ONSET => {
                let was_confirmed =
                    (self.suspects.iter()).any(|job| job.on_trial && job.is_confirmed);
                self.clear(allocator);
                let meter = &mut self.services[self.victim];
                if let Some(before) = meter.before.filter(|_| !was_confirmed) {
                    meter.note_verdict(before.cost, false);
                }
                self.stage = Stage::Watching;
            }
            None => {}
        }
    }

    /// Loosens the jobs that have waited longest, if it is time.
    fn try_next(&mut self, allocator: &mut Allocator) {
        let now = allocator.ledger.now;
        if now < self.plan.at {
            return;
        }
        let in_arrears = self.services[self.victim].is_in_arrears();
        let is_due = |job: &Suspect| job.limit.is_some() && !job.is_resting(in_arrears, now);
        let due = self.suspects.iter().filter(|job| is_due(job)).count();
        if due == 0 {
            if self.suspects.iter().all(|job| job.limit.is_none()) {
                self.let_all_go(allocator);
            }
            return;
        }
        let Some(span) = self.plan.span else {
            let (onset, leeway) = self.onset_and_leeway(now);
            let span = (onset * SPAN).min(leeway);
            let at = now + self.calendar.within(span, now);
            self.plan = Plan {
                at,
                span: Some(span),
            };
            return;
        };
        let turn = |job: &Suspect| {
            (
                !is_due(job),
                // One that runs in bursts is due again and again, and must not take every turn.
                now - job.since < LONGEST_PAUSE * 2,
                job.is_culprit,
                !job.is_paused(),
                job.since,
                job.lot,
            )
        };
        self.suspects.sort_unstable_by_key(turn);
        let count = if due > FEW { due / 2 } else { 1 };
        self.begin_trial(allocator, Some(span), |place, _| place < count);
    }

    /// Tries the jobs whose pause has run out, whatever else is under way. That is no random moment, so
    /// such a trial is no evidence.
    pub(super) fn try_overdue(&mut self, allocator: &mut Allocator) {
        let now = allocator.ledger.now;
        let is_overdue = |job: &Suspect| job.is_paused() && now - job.since >= LONGEST_PAUSE;
        if self.suspects.iter().any(is_overdue) {
            self.begin_trial(allocator, None, |_, job| is_overdue(job));
        }
    }

    fn begin_trial(
        &mut self,
        allocator: &mut Allocator,
        span: Option<Nanos>,
        is_chosen: impl Fn(usize, &Suspect) -> bool,
    ) {
        let now = allocator.ledger.now;
        // An earlier trial that this one cuts short goes on with it.
        let joins = matches!(self.stage, Stage::Trying(_))
            && self.plan.span.is_none()
            && now < self.plan.at;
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
            span,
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
        let bits = trial.span.map_or(0.0, |span| {
            (span.0.max(1) as f64 / onset.0.max(1) as f64).log2() - DOUBT
        });
        // A known culprit is explanation enough for those that were tried with it.
        if (self.suspects.iter()).any(|job| job.on_trial && job.is_culprit) {
            (self.suspects.iter_mut()).for_each(|job| job.on_trial &= job.is_culprit);
        }
        let tried = self.suspects.iter().filter(|job| job.on_trial).count();
        let bits = bits.clamp(FAILURE, if tried > 1 { STRONG / 2.0 } else { STRONG });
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
        if trial.span.is_some() {
            self.services[self.victim].note_verdict(alarm.cost, bits > 0.0);
        }
        self.weigh(allocator, bits);
        if bits > 0.0
            && self
                .suspects
                .iter()
                .any(|job| job.on_trial && !job.is_culprit)
        {
            self.calendar.note_lead(now);
        }
        let is_known = |job: &Suspect| job.is_culprit || !job.is_at_work(&allocator.ledger);
        if bits > 0.0 && self.suspects.iter().all(is_known) {
            self.calendar.note_proof(now);
        }
        let goes_on = |job: &Suspect| job.on_trial && (bits > 0.0 || job.purse.is_solvent());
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
