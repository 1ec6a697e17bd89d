//! Which CPUs measure a node, and with how much memory.

use cotenant_base::{CpuId, CpuSet, NodeId, Topology};
use cotenant_host::Caches;

/// The probe's memory over its cache's, and the same for the streams together. At half these
/// multiples, too much would still come from the cache.
const PROBE_MULTIPLE: u64 = 8;
const STREAM_MULTIPLE: u64 = 4;

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub node: NodeId,
    pub probe: CpuId,
    pub probe_bytes: u64,
    /// The CPUs of the node's other cores. A sibling would slow the probe with no help from memory.
    pub load: CpuSet,
    /// For each of those.
    pub stream_bytes: u64,
}

impl Plan {
    /// The plan for a node with these CPUs, unless there are none.
    pub fn new(
        topology: &Topology,
        (node, cpus): (NodeId, CpuSet),
        caches: impl Fn(&CpuSet) -> Caches,
    ) -> Option<Self> {
        let (probe, core) = cpus
            .iter()
            .last()
            .map(|cpu| (cpu, topology.siblings(cpu)))?;
        let load: CpuSet = cpus.iter().filter(|cpu| !core.contains(*cpu)).collect();
        let Caches { l2, llc } = caches(&load);
        Some(Self {
            node,
            probe,
            probe_bytes: PROBE_MULTIPLE * caches(&probe.into()).llc,
            load,
            stream_bytes: STREAM_MULTIPLE * (llc / load.len().max(1) as u64 + l2),
        })
    }

    /// The most memory that it has at once. Shuffling the probe's lines takes a sixteenth more.
    pub fn bytes(&self) -> u64 {
        self.probe_bytes + self.probe_bytes / 16 + self.stream_bytes * self.load.len() as u64
    }

    /// Shrinks it, if need be, to take no more than half of the spare memory.
    pub fn within(mut self, spare: u64) -> anyhow::Result<Self> {
        let (wanted, budget) = (self.bytes(), spare / 2);
        anyhow::ensure!(
            budget >= wanted / 2,
            "cannot measure node {}: to outgrow the caches it needs {} MiB of memory, and as much \
             again left over, but only {} MiB is free here; free some, or raise the cgroup's limit",
            self.node,
            wanted >> 21,
            spare >> 20,
        );
        for bytes in [&mut self.probe_bytes, &mut self.stream_bytes] {
            *bytes = (*bytes as f64 * (budget as f64 / wanted as f64).min(1.0)) as u64;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(cores: u32) -> (Topology, Plan) {
        let topology = Topology::uniform(cores, 2);
        let caches = |_: &CpuSet| Caches {
            l2: 1 << 20,
            llc: 32 << 20,
        };
        let plan = Plan::new(&topology, topology.nodes()[0], caches).unwrap();
        (topology, plan)
    }

    #[test]
    fn the_load_keeps_off_the_probes_core() {
        for cores in [1, 4] {
            let (topology, plan) = plan(cores);
            assert_eq!(plan.load.len() as u32, 2 * (cores - 1));
            assert!((plan.load & topology.siblings(plan.probe)).is_empty());
        }
    }

    #[test]
    fn it_shrinks_to_half_of_the_spare_memory_or_refuses() {
        let wanted = plan(4).1.bytes();
        let within = |spare| plan(4).1.within(spare).map(|plan| plan.bytes());
        assert_eq!(within(u64::MAX).unwrap(), wanted);
        assert!((wanted / 2..=wanted * 3 / 4).contains(&within(wanted * 3 / 2).unwrap()));
        let error = within(wanted - 2).unwrap_err().to_string();
        assert!(error.contains("raise the cgroup's limit"), "{error}");
    }
}
