//! What flows into a policy, besides the queueing delays that the allocator is told.

use cotenant_base::{CpuId, Nanos, NodeId, TaskId};

/// A counter's value, and when it had that value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Events since some moment in the past.
    pub count: u64,
    /// When it was read, which may be well after it was asked for.
    pub at: Nanos,
}

/// What a service has done since some moment in the past.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Served {
    /// Requests that it has answered.
    pub requests: u64,
    /// The CPU time that they took, without the time that it spun for want of work.
    pub time: Nanos,
}

/// What a task's threads have done since some moment in the past. `None` is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// When this was read.
    pub at: Nanos,
    /// Their CPU time.
    pub time: Nanos,
    /// The instructions that they have retired.
    pub instructions: Option<u64>,
    /// Their requests to the last-level cache.
    pub cache_references: Option<u64>,
    /// Those that it could not answer.
    pub cache_misses: Option<u64>,
}

/// What a machine can tell a policy. Each answer is `None` where it cannot, and may be late or wrong.
pub trait Signals {
    /// When the request that is running on the CPU began to run there.
    fn request_started(&self, _cpu: CpuId) -> Option<Nanos> {
        None
    }

    /// The bytes that a node's memory has moved.
    fn memory_traffic(&self, _node: NodeId) -> Option<Sample> {
        None
    }

    /// The latest answer to a [`Command::Sample`](crate::Command): the CPU's last-level cache misses,
    /// of 64 bytes each.
    fn cache_misses(&self, _cpu: CpuId) -> Option<Sample> {
        None
    }

    /// The CPU time that a task has used, without the time that it spun for want of work.
    fn busy_time(&self, _task: TaskId) -> Option<Nanos> {
        None
    }

    /// A service's own speed. It is asked for as often as every 50 µs.
    fn served(&self, _task: TaskId) -> Option<Served> {
        None
    }

    /// A task's own counters, as they were last read. That should be once in each
    /// [`PROFILE_INTERVAL`](crate::PROFILE_INTERVAL) or more often.
    fn counts(&self, _task: TaskId) -> Option<Counts> {
        None
    }

    /// The 99.9th percentile of a task's latency since this was last called, as its clients see it.
    fn take_tail_latency(&mut self, _task: TaskId) -> Option<Nanos> {
        None
    }
}

/// A machine that tells nothing.
impl Signals for () {}
