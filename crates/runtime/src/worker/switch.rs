//! Passing a worker from one thread to the next.
//!
//! While the scheduler has nothing to do, a thread that pauses takes the next one from the queue and
//! switches to it. That is one change of stack and TLS base, and one reading of the cheap clock. The
//! scheduler still gets its turn every few microseconds, for the network, the watchdog and orders.
//!
//! No other worker may find a thread before it is off its stack. So whatever runs next, a thread or
//! the scheduler, begins by *settling* the one that has left.

use super::Worker;
use crate::arch::Context;
use crate::thread::{Pause, Thread};
use crate::{parking, shared, sync};
use cotenant_base::Nanos;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

impl Worker {
    /// The time, unless the scheduler has something to do.
    #[inline(always)]
    fn now_if_calm(&self) -> Option<Nanos> {
        let now = self.clock.now_if_calm()?;
        let is_calm = now < self.slot.timer_due.get()
            && !self.has_unclaimed_work()
            && !self.interrupted().load(Relaxed);
        is_calm.then_some(now)
    }

    /// Begins the next thread's turn, unless the scheduler has to choose it.
    #[inline(always)]
    pub fn successor(&self) -> Option<&'static Thread> {
        let now = self.now_if_calm()?;
        // A long thread's turn has to be timed, and by what waits once this one is settled.
        let next = self.pop_fresh()?;
        self.begin_turn(now);
        Some(next)
    }

    /// The same after making a thread ready, which needs no queue if it is the only one.
    #[inline(always)]
    pub fn successor_after_waking(&self, woken: &'static Thread) -> Option<&'static Thread> {
        if self.queue().0.is_empty()
            && let Some(now) = self.now_if_calm()
        {
            self.slot.request_since.set(now);
            return Some(woken);
        }
        self.make_ready(woken);
        self.successor()
    }

    #[inline(always)]
    pub(super) fn begin_turn(&self, now: Nanos) {
        self.slot.request_since.set(now);
        self.get_help_if_behind(now);
    }

    /// Notes that a thread is leaving, and returns what it has to switch to.
    #[inline(always)]
    pub fn pass_on(&self, leaving: &'static Thread, next: Option<&'static Thread>) -> &Context {
        self.left.set(Some(leaving));
        self.account.note_turn();
        next.map_or(&self.context, |next| {
            next.worker.set(self);
            &next.context
        })
    }

    /// Does what the thread that has just left asked for, if one has.
    #[inline(always)]
    pub fn settle(&self) {
        let Some(thread) = self.left.take() else {
            return;
        };
        match thread.pause.get() {
            Pause::WaitFirst(first, mutex) => self.settle_first_waiter(thread, first, mutex),
            Pause::Wait(bucket) => bucket.unlock(),
            Pause::Yield => self.push(thread, self.slot.request_since.get()),
            Pause::Exit => self.retire(thread),
            Pause::Join(state) => self.settle_joiner(thread, state),
            _ => self.settle_otherwise(thread),
        }
    }

    #[inline(always)]
    fn settle_joiner(&self, thread: &'static Thread, state: NonNull<AtomicPtr<Thread>>) {
        let (free, own) = (std::ptr::null_mut(), std::ptr::from_ref(thread).cast_mut());
        // SAFETY: the word lives until the thread goes on, which the exchange may let it.
        let stored = unsafe { state.as_ref() }.compare_exchange(free, own, AcqRel, Acquire);
        if stored.is_err() {
            self.push(thread, self.slot.request_since.get());
        }
    }

    #[inline(always)]
    fn settle_first_waiter(
        &self,
        thread: &'static Thread,
        first: NonNull<AtomicPtr<Thread>>,
        mutex: NonNull<AtomicU32>,
    ) {
        // SAFETY: the thread borrows both, and does not return before it has the mutex again.
        let is_contended = unsafe {
            first
                .as_ref()
                .store(std::ptr::from_ref(thread).cast_mut(), Release);
            sync::release_lock(mutex.as_ref())
        };
        if is_contended {
            self.wake_one(mutex.addr().get());
        }
    }

    #[cold]
    fn wake_one(&self, key: usize) {
        parking::wake_with(key, 1, |thread| match self.owns(thread) {
            true => self.make_ready(thread),
            false => shared::submit_from_outside(thread),
        });
    }

    #[inline(never)]
    fn settle_otherwise(&self, thread: &'static Thread) {
        let (shared, now) = (&*self.shared, self.slot.request_since.get());
        let start_timer = |due| shared.timers.start(self.index, thread, due, shared.slots());
        match thread.pause.get() {
            Pause::Exit => self.retire(thread),
            Pause::Join(state) => self.settle_joiner(thread, state),
            Pause::Park if thread.finish_parking() => {}
            Pause::Park | Pause::Yield => self.push(thread, now),
            Pause::Wait(bucket) => bucket.unlock(),
            Pause::WaitFirst(first, mutex) => self.settle_first_waiter(thread, first, mutex),
            Pause::WaitUntil(bucket, deadline) => {
                // A deadline in the past is not time that the thread has been queued for.
                start_timer(deadline.max(now));
                bucket.unlock();
            }
            Pause::Sleep(deadline) => start_timer(deadline),
            Pause::Preempted => self.requeue(thread),
            Pause::Stalled => {
                self.note_blocking();
                if !shared.carriers.take(thread, false) {
                    self.requeue(thread);
                }
            }
            Pause::Blocking => drop(shared.carriers.take(thread, true)),
        }
    }
}
