//! Time slices, so that a long request does not hold up short ones.
//!
//! A thread that has overrun a slice is *long* until it pauses by itself, and all others are *fresh*.
//! For a few slices after a long thread's turn, fresh ones go first, and then the queue's order holds
//! again. Any turn that overruns renews that precedence, so it also ends once long threads have been
//! passed over for a few milliseconds: one of them may hold the lock that the fresh ones block on.
//!
//! While only long threads wait, a turn doubles with each slice that the least long of them has
//! overrun: switching often among threads that all compute for long would help none.
//!
//! In a VM, setting a timer costs several microseconds and its firing a few times that. So one timer
//! is kept between one and two *reaches* ahead of a fresh thread, and moved on once a reach, however
//! many threads run in that time. It fires only for a thread that overruns. [`Pace`] sets the reach.

use super::Worker;
use super::pace::Pace;
use super::watchdog::PATIENCE;
use crate::signal_timer::SignalTimer;
use crate::thread::{Thread, ThreadList};
use cotenant_abi::Permit;
use cotenant_base::Nanos;
use std::cell::Cell;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

/// The longest turn while another thread waits.
const LONG_TURN: Nanos = Nanos::from_millis(4);
/// For how many slices after a long turn fresh threads go first.
const PRECEDENCE: u64 = 4;
/// A long thread that is stopped to look for packets, and in vain, gets twice as long each time, up
/// to this often.
const MOST_DOUBLINGS: u32 = 3;
/// When a thread cannot be preempted where it is, the next tries come after these times.
const RETRIES: [Nanos; 2] = [Nanos::from_micros(25), Nanos::from_micros(800)];

pub(super) struct Slicer {
    timer: SignalTimer,
    /// When the timer fires, or did.
    due: Cell<Nanos>,
    /// From when on that may be too soon for a fresh thread.
    review_at: Cell<Nanos>,
    /// Until when it will stop the running thread soon enough for one that this wakes.
    covered_until: Cell<Nanos>,
    pace: Pace,
    /// Long turns since the last fresh one.
    streak: Cell<u32>,
    fresh_first_until: Cell<Nanos>,
    /// When long threads were first put last, since one of them had a turn.
    passed_over_since: Cell<Nanos>,
    retry: Cell<Nanos>,
}

impl Slicer {
    pub fn new(slice: Nanos) -> io::Result<Self> {
        Ok(Self {
            timer: SignalTimer::new(libc::CLOCK_MONOTONIC)?,
            due: Cell::new(Nanos::ZERO),
            review_at: Cell::new(Nanos::ZERO),
            covered_until: Cell::new(Nanos::ZERO),
            pace: Pace::new(slice),
            streak: Cell::new(0),
            fresh_first_until: Cell::new(Nanos::ZERO),
            passed_over_since: Cell::new(Nanos::NEVER),
            retry: Cell::new(RETRIES[0]),
        })
    }

    /// For when the running thread has made another ready: sees to it that it will be stopped. A
    /// timer that is running stays, or a thread that keeps waking others would never be.
    #[inline]
    pub fn cover(&self, now: Nanos) {
        if now >= self.covered_until.get() {
            self.move_on(now);
        }
    }

    /// For a worker that is about to sleep: moves a running timer on now, if the next request is
    /// likely to have to.
    #[inline]
    pub fn cover_ahead(&self, now: Nanos) {
        let (due, review_at) = (self.due.get(), self.review_at.get());
        if now < due && review_at - now < Nanos((due - review_at).0 / 4) {
            self.move_on(now);
        }
    }

    #[cold]
    fn move_on(&self, now: Nanos) {
        match self.pace.reach(now) {
            Some(Nanos::NEVER) => {
                self.review_at.set(Nanos::NEVER);
                self.covered_until.set(Nanos::NEVER);
            }
            Some(reach) => {
                self.fire_in(now, reach * 2);
                self.review_at.set(now + reach);
                self.covered_until.set(self.due.get());
            }
            None => {}
        }
    }

    fn fire_in(&self, now: Nanos, span: Nanos) {
        self.timer.set(span, Nanos::ZERO);
        self.due.set(now + span);
        self.review_at.set(Nanos::ZERO);
        self.covered_until.set(Nanos::ZERO);
    }

    /// Stops the timer, if it is running.
    pub fn rest(&self, now: Nanos) {
        if now < self.due.get() {
            self.fire_in(now, Nanos::ZERO);
        }
    }
}

#[inline(always)]
fn is_fresh(thread: &Thread) -> bool {
    thread.overruns.load(Relaxed) == 0
}

impl Worker {
    /// For the scheduler, before a thread's turn.
    #[inline]
    pub(super) fn time_turn(&self, is_long: bool, now: Nanos) {
        let slicer = &self.slicer;
        slicer.pace.note_turn();
        slicer.retry.set(RETRIES[0]);
        if is_long {
            return self.time_long_turn(now);
        }
        slicer.streak.set(0);
        let may_be_needed = || {
            !self.queue().0.is_empty()
                || self.has_unclaimed_work()
                || self.slot.timer_due.get() - now < PATIENCE
                || self.driver.has_waiters()
        };
        if now >= slicer.review_at.get() && may_be_needed() {
            slicer.move_on(now);
        }
    }

    #[cold]
    fn time_long_turn(&self, now: Nanos) {
        let (slicer, slice) = (&self.slicer, self.shared.time_slice);
        let streak = slicer.streak.replace(slicer.streak.get().saturating_add(1));
        slicer.fresh_first_until.set(now + slice * (1 + PRECEDENCE));
        slicer.passed_over_since.set(Nanos::NEVER);
        // Pairs with the fence in `Idle::claim`: a submitter sees this, or we see its thread.
        self.peer
            .has_long_turn
            .store(slice != Nanos::NEVER, Relaxed);
        fence(SeqCst);
        let queue = self.queue();
        let overruns = queue
            .0
            .entries()
            .map(|(thread, _)| thread.overruns.load(Relaxed));
        let for_threads = match overruns.min() {
            _ if self.has_unclaimed_work() => slice,
            Some(least) => (slice * (1 << least.saturating_sub(1).min(16))).min(LONG_TURN),
            None => Nanos::NEVER,
        };
        let for_packets = match self.driver.has_waiters() {
            true => slice * (1 << streak.min(MOST_DOUBLINGS)),
            false => Nanos::NEVER,
        };
        let for_timers = self.slot.timer_due.get() - now;
        let turn = for_threads.min(for_packets).min(for_timers).max(slice);
        self.peer.has_long_turn.store(turn > slice, Relaxed);
        match turn {
            turn if turn >= PATIENCE => slicer.rest(now),
            turn => {
                slicer.fire_in(now, turn);
                // Only a turn of one slice is short enough for a fresh thread that it may wake.
                slicer
                    .covered_until
                    .set(now + if turn == slice { turn } else { Nanos::ZERO });
            }
        }
    }

    /// For the scheduler, when a turn has lasted a slice or more.
    #[cold]
    pub(super) fn note_overrun(&self, turn: Nanos, now: Nanos) {
        let precedence = self.shared.time_slice * PRECEDENCE;
        self.slicer.fresh_first_until.set(now + precedence);
        if self.slicer.pace.note_overrun(turn, now) {
            self.slicer.review_at.set(Nanos::ZERO);
        }
    }

    /// Queues a thread that was interrupted, behind what has become ready meanwhile.
    #[cold]
    pub(super) fn requeue(&self, thread: &'static Thread) {
        if self.slot.handshake.order().permit() != Permit::Stop {
            if self.slot.make_way.swap(0, Relaxed) != 0 {
                rustix::thread::sched_yield();
            }
            self.gather(cotenant_abi::now());
        }
        self.push(thread, cotenant_abi::now());
    }

    /// Takes the next thread from the worker's own queue.
    #[inline]
    pub(super) fn pop_in_turn(&self, now: Nanos) -> Option<&'static Thread> {
        let fresh = self.pop_fresh();
        if fresh.is_none() && now < self.slicer.fresh_first_until.get() && self.has_fresh_threads()
        {
            self.pass_over_long_threads(now);
        }
        fresh.or_else(|| Some(self.queue().pop()?.0))
    }

    /// Takes the first thread from the queue, if that is a fresh one.
    #[inline(always)]
    pub(super) fn pop_fresh(&self) -> Option<&'static Thread> {
        Some(self.queue().pop_if(self.has_peers, is_fresh)?.0)
    }

    fn has_fresh_threads(&self) -> bool {
        self.queue().0.entries().any(|(thread, _)| is_fresh(thread))
    }

    #[cold]
    fn pass_over_long_threads(&self, now: Nanos) {
        let since = self.slicer.passed_over_since.get().min(now);
        self.slicer.passed_over_since.set(since);
        if now - since >= PATIENCE.max(self.shared.time_slice * PRECEDENCE) {
            return;
        }
        let (queue, mut long) = (self.queue(), ThreadList::new());
        for (thread, since) in std::iter::from_fn(|| queue.pop()).take(queue.0.len()) {
            if !is_fresh(thread) {
                thread.time.set(since);
                long.push_back(thread);
            } else {
                self.push(thread, since);
            }
        }
        while let Some(thread) = long.pop() {
            self.push(thread, thread.time.get());
        }
    }

    /// For the signal handler, when it cannot preempt the thread where it is.
    pub fn interrupt_again_soon(&self) {
        let wait = self.slicer.retry.get();
        self.slicer.retry.set((wait * 2).min(RETRIES[1]));
        self.slicer.fire_in(cotenant_abi::now(), wait);
    }
}
