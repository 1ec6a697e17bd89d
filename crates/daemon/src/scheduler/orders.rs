//! The loop's end of the slow policies. Reading a task's counters and writing to resctrl, cpufreq or a
//! cgroup all block, so the control thread brings the counts and takes away the orders.

use super::Scheduler;
use cotenant_abi::now;
use cotenant_base::{CpuSet, NodeId, Share, TaskId};
use cotenant_policy::{Command, Counts};

/// What the policy wants for a task. `None` is what it has not asked for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Orders {
    pub cpus: CpuSet,
    pub ways: Option<u32>,
    pub mhz: Option<u32>,
    pub bandwidth_percent: Option<u8>,
    pub quota: Option<Share>,
    /// Where its memory is to go. This is handed over once.
    pub node: Option<NodeId>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Dossier {
    pub counts: Option<Counts>,
    orders: Orders,
}

impl Scheduler {
    /// Gives the policy new counts, if there are any, and returns its orders for each of `tasks`.
    pub fn exchange(&mut self, tasks: &[(TaskId, Option<Counts>)]) -> Vec<Orders> {
        for (task, counts) in tasks {
            let dossier = &mut self.dossiers[task.index()];
            dossier.counts = counts.or(dossier.counts);
        }
        self.pass(now());
        let take = |(task, _): &(TaskId, _)| {
            let orders = &mut self.dossiers[task.index()].orders;
            Orders {
                cpus: self.allocator.confinement(*task),
                node: orders.node.take(),
                ..*orders
            }
        };
        tasks.iter().map(take).collect()
    }

    #[cold]
    pub(super) fn file(&mut self, command: Command) {
        let dossiers = &mut self.dossiers;
        match command {
            Command::Ways { task, mask } => dossiers[task.index()].orders.ways = Some(mask),
            Command::Frequency { task, mhz } => dossiers[task.index()].orders.mhz = Some(mhz),
            Command::Bandwidth { task, percent } => {
                dossiers[task.index()].orders.bandwidth_percent = Some(percent)
            }
            Command::Quota { task, cpus } => dossiers[task.index()].orders.quota = cpus,
            Command::Migrate { task, node } => dossiers[task.index()].orders.node = Some(node),
            Command::Confine { .. } => self.ranges_stale = true,
            _ => {}
        }
    }
}
