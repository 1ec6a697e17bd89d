//! Choosing the CPUs and the cache ways of a partition.

use crate::Allocator;
use cotenant_base::{Cpu, CpuId, CpuSet, TaskId};
use std::cmp::Reverse;
use std::ops::Range;

/// Dedicates `count` CPUs to a service, or as many as are vacant. They fill whole cores, so that it
/// shares as few as possible with other tasks, on its own node and in one cache. Those that it has
/// had dedicated stay, as far as they are wanted.
pub(super) fn resize(allocator: &mut Allocator, task: TaskId, count: u32) {
    let (homes, node) = (allocator.homes(task), allocator.spec(task).node);
    let dedicated = |cpu: &CpuId| allocator.seat(*cpu).dedicated;
    let kept: CpuSet = homes.iter().filter(dedicated).collect();
    let (mut open, mut chosen, mut last) =
        (homes | allocator.vacant(task), CpuSet::EMPTY, None::<Cpu>);
    for _ in 0..count {
        let rank = |cpu: &&Cpu| {
            let siblings = allocator.siblings(cpu.id);
            (
                !kept.contains(cpu.id),
                node.is_some_and(|node| node != cpu.node),
                !siblings.iter().any(|other| chosen.contains(*other)),
                !siblings.iter().all(|other| kept.contains(*other)),
                !siblings.iter().all(|other| open.contains(*other)),
                last.map(|last| (last.node != cpu.node, last.llc != cpu.llc)),
                Reverse(cpu.id),
            )
        };
        let cpus = allocator.topology().cpus().iter();
        let Some(cpu) = cpus.filter(|cpu| open.contains(cpu.id)).min_by_key(rank) else {
            break;
        };
        last = Some(*cpu);
        open.set(cpu.id, false);
        chosen.insert(cpu.id);
    }
    allocator.dedicate(task, chosen);
}

/// Takes from a service one of the `allowed` CPUs, for `taker` to have: an unpaired one if it has
/// any, and the whole core if the two distrust each other. Returns whether it could spare that and
/// still have a CPU.
pub(super) fn surrender(
    allocator: &mut Allocator,
    donor: TaskId,
    taker: TaskId,
    allowed: CpuSet,
) -> bool {
    let homes = allocator.homes(donor);
    let trusted = allocator.spec(donor).trust_group == allocator.spec(taker).trust_group;
    let held_of_core = |cpu| allocator.topology().siblings(cpu) & homes;
    let unpaired_first = |cpu: &CpuId| held_of_core(*cpu).len();
    let Some(cpu) = (homes & allowed).iter().min_by_key(unpaired_first) else {
        return false;
    };
    let rest = match trusted {
        true => homes - cpu.into(),
        false => homes - held_of_core(cpu),
    };
    if !rest.is_empty() {
        allocator.dedicate(donor, rest);
    }
    !rest.is_empty()
}

/// The mask of some adjacent ways.
pub(crate) fn mask(ways: Range<u32>) -> u32 {
    ((1u64 << ways.end) - (1u64 << ways.start)) as u32
}
