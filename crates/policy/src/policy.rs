//! The trait behind `--policy`.

use crate::{Allocator, Kind, Refusal, Signals};
use cotenant_base::{CpuSet, Nanos, TaskId, TaskSpec};

/// What a policy is told of the machine when it is made, besides the topology.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The bytes a second at which a node's memory counts as saturated, if that is to be watched.
    pub bandwidth_threshold: Option<u64>,
    /// Whether to find interference by paired pauses, which need no counters.
    pub paired_pauses: bool,
    /// The ways of a last-level cache, or 0 if they cannot be divided.
    pub cache_ways: u32,
    /// The lowest and the highest clock in MHz, if it can be set.
    pub frequencies: Option<(u32, u32)>,
    /// Whether the hardware can slow a task's requests to memory.
    pub bandwidth_limits: bool,
    /// Whether a task's CPU time can be limited.
    pub quotas: bool,
    /// How often a policy that steers by tail latency or by profiles decides, in place of its
    /// published interval.
    pub interval: Option<Nanos>,
}

/// A way to share out a machine.
///
/// The [`Allocator`] keeps the books and gives CPUs to congested tasks. A policy reads signals, and
/// sets the constraints under which it does so: limits, bans, dedicated CPUs, cache ways and clocks.
/// Whoever drives it calls these methods in place of the allocator's own, and then carries out the
/// allocator's commands. When the set of CPUs changes, both are made anew.
pub trait Policy: Send {
    /// What reports call it.
    fn name(&self) -> &str;

    /// Makes one round of decisions, which usually includes [`Allocator::tick`]. It is called as
    /// often as every 10 µs, so it should not allocate.
    fn tick(&mut self, allocator: &mut Allocator, signals: &mut dyn Signals, now: Nanos);

    /// Lets a task in, as [`Allocator::admit_as`] does.
    fn admit(
        &mut self,
        allocator: &mut Allocator,
        spec: TaskSpec,
        kind: Kind,
        allowed: CpuSet,
    ) -> Result<TaskId, Refusal> {
        allocator.admit_as(spec, kind, allowed)
    }

    /// Forgets a task, as [`Allocator::remove`] does.
    fn remove(&mut self, allocator: &mut Allocator, task: TaskId) {
        allocator.remove(task);
    }

    /// How soon it wants another tick even if no task is congested, for a driver that sleeps.
    fn period(&self, _now: Nanos) -> Option<Nanos> {
        None
    }

    /// How long it takes to find its steady state. A simulation waits this long before it measures.
    fn settling_time(&self) -> Nanos {
        Nanos::from_millis(10)
    }
}
