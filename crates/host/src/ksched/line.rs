//! One CPU's line: `struct ksched_line` in `kernel/ksched/cotenant_ksched.h`, which has each field's
//! meaning.

use rustix::io::Errno;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

const WAKE: u8 = 1;
const IDLE: u8 = 2;

/// An enrolled thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Badge(pub u32);

/// What one CPU is to do. With nobody to wake, it idles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// The worker to signal first.
    pub preempt: Option<Badge>,
    /// The worker to pin and wake, with a ticket that is higher than its last.
    pub wake: Option<(Badge, u32)>,
    /// How long the wake waits for the preempted worker to park.
    pub grace_us: u8,
    /// For how long the CPU watches its line once it is idle.
    pub watch_us: u16,
    /// The mwait state for that. 0 is C1.
    pub hint: u8,
}

/// The sum of a CPU's events, and when it was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// The events so far.
    pub count: u64,
    /// The time-stamp counter.
    pub tsc: u64,
}

/// One CPU's commands and their results. Only one thread at a time may give it commands.
#[repr(C, align(64))]
pub struct Line {
    generation: AtomicU32,
    op: AtomicU8,
    hint: AtomicU8,
    watch_us: AtomicU16,
    preempt: AtomicU32,
    worker: AtomicU32,
    ticket: AtomicU32,
    sample: AtomicU32,
    grace_us: AtomicU8,
    reserved: [AtomicU8; 3],
    done: AtomicU32,
    sampled: AtomicU32,
    yields: AtomicU32,
    yielded: AtomicU32,
    error: AtomicU8,
    sample_error: AtomicU8,
    watching: AtomicU8,
    count: AtomicU64,
    tsc: AtomicU64,
}

const _: () = assert!(size_of::<Line>() == 64 && std::mem::offset_of!(Line, done) == 28);

fn check(error: &AtomicU8) -> Result<(), Errno> {
    match error.load(Relaxed) {
        0 => Ok(()),
        number => Err(Errno::from_raw_os_error(number.into())),
    }
}

fn advance(generation: &AtomicU32) {
    generation.store(generation.load(Relaxed).wrapping_add(1), Release);
}

impl Line {
    /// How the last command went, once it is complete. Only then can another be posted.
    #[inline]
    pub fn outcome(&self) -> Option<Result<(), Errno>> {
        let is_done = self.done.load(Acquire) == self.generation.load(Relaxed);
        is_done.then(|| check(&self.error))
    }

    /// Writes a command, which waits for [`Ksched::deliver`](super::Ksched::deliver).
    #[inline]
    pub fn post(&self, command: Command) {
        let (Badge(worker), ticket) = command.wake.unwrap_or((Badge(0), 0));
        let Badge(preempt) = command.preempt.unwrap_or(Badge(0));
        self.op.store(command.wake.map_or(IDLE, |_| WAKE), Relaxed);
        self.hint.store(command.hint, Relaxed);
        self.watch_us.store(command.watch_us, Relaxed);
        self.preempt.store(preempt, Relaxed);
        self.worker.store(worker, Relaxed);
        self.ticket.store(ticket, Relaxed);
        self.grace_us.store(command.grace_us, Relaxed);
        advance(&self.generation);
    }

    /// Asks for a sample, which also waits for delivery. The last one must have been answered.
    #[inline]
    pub fn ask_for_sample(&self) {
        advance(&self.sample);
    }

    /// The last sample that was asked for, once it has been taken.
    #[inline]
    pub fn reading(&self) -> Option<Result<Reading, Errno>> {
        let is_done = self.sampled.load(Acquire) == self.sample.load(Relaxed);
        let read = |()| Reading {
            count: self.count.load(Relaxed),
            tsc: self.tsc.load(Relaxed),
        };
        is_done.then(|| check(&self.sample_error).map(read))
    }

    /// How many workers have given this CPU up by themselves, which wraps, and the last of them.
    pub fn yields(&self) -> (u32, Badge) {
        (self.yields.load(Acquire), Badge(self.yielded.load(Relaxed)))
    }

    /// Whether the CPU is idle and will see a command by itself.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.watching.load(Relaxed) != 0
    }
}
