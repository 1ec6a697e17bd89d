//! The jobs, and how their threads start.

use super::heap::Heap;
use super::{Phase, Progress, compute_unit};
use crate::memory::{Evictor, Stream};
use crate::{check_threads, invalid};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The usual heap of [`Noise::Sweep`], in bytes.
pub const DEFAULT_HEAP: u64 = 128 << 20;
/// The usual phase of [`Job::Phased`].
pub const DEFAULT_PHASE: Duration = Duration::from_millis(50);

/// A kind of batch job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Job {
    /// Only computes, so it competes for CPU time and nothing else.
    Compute,
    /// Computes for one phase, then makes noise for one. All threads change phase together.
    Phased {
        /// What it does in a noisy phase.
        noise: Noise,
        /// The length of each phase in wall time.
        phase: Duration,
    },
    /// Reads and writes an array in order, over and over.
    Stream {
        /// The size of each thread's array.
        bytes: u64,
    },
}

/// What a phased job does in its noisy phases.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Noise {
    /// Sweeps a heap of this many bytes in all, divided equally among the threads.
    Sweep(u64),
    /// Evicts this file's lines from every cache.
    Evict(PathBuf),
}

/// Starts a job on `threads` new threads. Call it on one of the runtime's threads.
///
/// They never yield or block, unless [held](Progress::hold), and run until [`Progress::stop`]. So
/// start no more of them than the runtime has workers, and watch them from outside the runtime.
///
/// # Errors
/// If `threads`, a size or the phase is zero, `threads` is over 65,536, or memory, a file or a
/// thread cannot be had. Threads that had started are stopped.
pub fn start(job: Job, threads: usize) -> io::Result<Arc<Progress>> {
    check_threads(threads)?;
    let phase = match &job {
        Job::Phased { noise, phase } if *noise == Noise::Sweep(0) || phase.is_zero() => {
            return Err(invalid("a phased job needs a heap and a phase above zero"));
        }
        Job::Stream { bytes: 0 } => return Err(invalid("a stream needs a size above zero")),
        Job::Phased { phase, .. } => Some(*phase),
        Job::Compute | Job::Stream { .. } => None,
    };
    let progress = Arc::new(Progress::new(threads, phase));
    let spawn = |thread| {
        let (work, progress) = (Work::reserve(&job, threads)?, Arc::clone(&progress));
        cotenant_runtime::spawn(move || work.run(&progress, thread)).map(drop)
    };
    (0..threads)
        .try_for_each(spawn)
        .inspect_err(|_| progress.stop())?;
    Ok(progress)
}

/// One thread's part of a job.
enum Work {
    Compute,
    Sweep(Heap),
    Evict(Evictor),
    Stream(Stream),
}

impl Work {
    fn reserve(job: &Job, threads: usize) -> io::Result<Self> {
        Ok(match job {
            Job::Compute => Self::Compute,
            Job::Phased { noise, .. } => match noise {
                Noise::Sweep(heap) => Self::Sweep(Heap::reserve(heap / threads as u64)?),
                Noise::Evict(file) => Self::Evict(Evictor::open(file)?),
            },
            Job::Stream { bytes } => Self::Stream(Stream::reserve(*bytes)?),
        })
    }

    /// The thread touches its own memory, which puts that on its own NUMA node.
    fn run(mut self, progress: &Progress, thread: usize) {
        while !self.populate_some() {
            if progress.is_stopped() {
                return;
            }
        }
        progress.repeat(thread, |phase, done| match (&mut self, phase) {
            (Self::Stream(stream), _) => stream.stream_unit(),
            (Self::Evict(evictor), Phase::Noisy) => evictor.evict_unit(),
            (Self::Sweep(heap), Phase::Noisy) => _ = heap.sweep_unit(),
            _ => _ = compute_unit(done),
        });
    }

    fn populate_some(&mut self) -> bool {
        match self {
            Self::Sweep(heap) => heap.populate_some(),
            Self::Stream(stream) => stream.populate_some(),
            Self::Compute | Self::Evict(_) => true,
        }
    }
}

#[test]
fn an_impossible_job_is_refused() {
    let phased = |noise, phase| start(Job::Phased { noise, phase }, 1);
    for (result, cause) in [
        (start(Job::Compute, 0), "threads"),
        (start(Job::Compute, usize::MAX), "threads"),
        (phased(Noise::Sweep(0), DEFAULT_PHASE), "above zero"),
        (phased(Noise::Sweep(1), Duration::ZERO), "above zero"),
        (
            phased(Noise::Sweep(u64::MAX), DEFAULT_PHASE),
            "smaller heap",
        ),
        (
            phased(Noise::Evict("/".into()), DEFAULT_PHASE),
            "not a file",
        ),
        (start(Job::Stream { bytes: 0 }, 1), "above zero"),
        (start(Job::Stream { bytes: u64::MAX }, 1), "smaller size"),
    ] {
        assert!(result.unwrap_err().to_string().contains(cause));
    }
}
