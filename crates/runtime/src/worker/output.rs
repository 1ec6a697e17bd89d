//! A worker's account of its service time and requests, from which the daemon tells its speed.
//!
//! Time is booked when the scheduler gets the worker back, and with each request that a thread
//! reports, so the two figures are never more than a request apart. A direct switch only counts itself.

use super::Worker;
use crate::thread::Pause;
use cotenant_abi::RequestUnit;
use cotenant_base::Nanos;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(super) struct Account {
    /// While threads have the worker, up to when their time is booked.
    booked_until: Cell<Nanos>,
    /// Turns that have ended since the scheduler last ran.
    turns: Cell<u64>,
}

impl Account {
    #[inline(always)]
    pub fn note_turn(&self) {
        self.turns.set(self.turns.get().wrapping_add(1));
    }
}

impl Worker {
    /// For the scheduler, before a thread's turn. Returns whether the daemon wants turns timed. Each
    /// then has to end in the scheduler, since those that do so anyway are mostly the long ones.
    #[inline]
    pub(super) fn open_account(&self, now: Nanos) -> bool {
        self.account.booked_until.set(now);
        now.0 < self.header.record_until.load(Relaxed)
    }

    /// For the scheduler, when it has the worker back.
    #[inline]
    pub(super) fn close_account(&self, now: Nanos) {
        let (mut time, mut turns) = (self.take_time(now), self.account.turns.take());
        match self.left.get().map(|thread| thread.pause.get()) {
            Some(Pause::Preempted) => turns = turns.saturating_sub(1),
            // It has been asleep in the kernel for most of that time.
            Some(Pause::Stalled) => (time, turns) = (Nanos::ZERO, 0),
            _ => {}
        }
        let counts_turns = self.header.unit() == RequestUnit::Turn;
        self.slot.output.add(time, turns * u64::from(counts_turns));
    }

    /// Counts a request of the running thread's, unless the program has a better way to count them.
    #[inline]
    pub fn count_request(&self, unit: RequestUnit) {
        if self.header.prefer(unit) {
            self.slot.output.add(self.take_time(self.clock.now()), 1);
        }
    }

    #[inline]
    fn take_time(&self, now: Nanos) -> Nanos {
        let booked_until = &self.account.booked_until;
        now - booked_until.replace(now.max(booked_until.get()))
    }
}
