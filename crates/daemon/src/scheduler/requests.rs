//! What a policy can ask of the tasks besides their queueing delay.

use super::{Crew, Dossier, Herd};
use crate::courier::Courier;
use crate::meters::Meters;
use cotenant_base::{CpuId, Nanos, NodeId, TaskId};
use cotenant_policy::{Counts, Sample, Served, Signals};

/// It reads nothing until it is asked.
pub(super) struct Requests<'a> {
    pub crews: &'a [Option<Crew>],
    pub herds: &'a [Option<Herd>],
    pub dossiers: &'a [Dossier],
    pub meters: Option<&'a Meters>,
    pub courier: &'a Courier,
    pub now: Nanos,
}

impl Signals for Requests<'_> {
    /// Of two services on one CPU, the one that began later has preempted the other. A runtime can
    /// write any time at all, and so choose no more than whether its own CPU's siblings are banned.
    fn request_started(&self, cpu: CpuId) -> Option<Nanos> {
        let crews = self.crews.iter().flatten();
        let native = crews.filter_map(|crew| crew.request_started(cpu));
        let herds = self.herds.iter().flatten();
        let plain = herds.filter_map(|herd| herd.request_started(cpu, self.now));
        native.chain(plain).max().map(|since| since.min(self.now))
    }

    fn served(&self, task: TaskId) -> Option<Served> {
        match (self.crews.get(task.index())?, &self.herds[task.index()]) {
            (Some(crew), _) => Some(crew.served()),
            (_, herd) => herd.as_ref()?.reins.gauge.served(self.now),
        }
    }

    fn counts(&self, task: TaskId) -> Option<Counts> {
        self.dossiers.get(task.index())?.counts
    }

    fn memory_traffic(&self, node: NodeId) -> Option<Sample> {
        self.meters?.memory_traffic(node)
    }

    fn cache_misses(&self, cpu: CpuId) -> Option<Sample> {
        (self.courier.cache_misses(cpu)).or_else(|| self.meters?.cache_misses(cpu))
    }
}
