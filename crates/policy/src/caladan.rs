//! The default policy: the allocator under the interference controllers (the paper's Figure 3), with
//! paired pauses for a machine that has no counters.

use crate::{Allocator, BandwidthController, HyperthreadController, PauseController};
use crate::{Kind, Policy, Refusal, Settings, Signals};
use cotenant_base::{CpuSet, Nanos, TaskId, TaskSpec, Topology};

pub(crate) struct Caladan {
    bandwidth: Option<BandwidthController>,
    pauses: Option<PauseController>,
    hyperthread: HyperthreadController,
}

impl Caladan {
    pub fn new(topology: &Topology, settings: &Settings) -> Self {
        let bandwidth = |threshold| BandwidthController::new(topology, threshold);
        // On one CPU nothing runs while a service does.
        let pauses = settings.paired_pauses && topology.cpus().len() > 1;
        Self {
            bandwidth: settings.bandwidth_threshold.map(bandwidth),
            pauses: pauses.then(PauseController::default),
            hyperthread: HyperthreadController::new(topology),
        }
    }
}

impl Policy for Caladan {
    fn name(&self) -> &str {
        "caladan"
    }

    fn tick(&mut self, allocator: &mut Allocator, signals: &mut dyn Signals, now: Nanos) {
        if let Some(bandwidth) = &mut self.bandwidth {
            bandwidth.step(allocator, signals, now);
        }
        if let Some(pauses) = &mut self.pauses {
            pauses.step(allocator, signals, now);
        }
        self.hyperthread.step(allocator, signals, now);
        allocator.tick(now);
    }

    fn admit(
        &mut self,
        allocator: &mut Allocator,
        spec: TaskSpec,
        kind: Kind,
        allowed: CpuSet,
    ) -> Result<TaskId, Refusal> {
        let task = allocator.admit_as(spec, kind, allowed)?;
        if let Some(pauses) = &mut self.pauses {
            pauses.admit(allocator, task);
        }
        Ok(task)
    }

    fn remove(&mut self, allocator: &mut Allocator, task: TaskId) {
        if let Some(pauses) = &mut self.pauses {
            pauses.remove(allocator, task);
        }
        allocator.remove(task);
    }

    fn period(&self, now: Nanos) -> Option<Nanos> {
        self.pauses.as_ref()?.period(now)
    }
}
