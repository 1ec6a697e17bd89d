//! Elfen's policies, as section 7.3 of the Caladan paper has them. One CPU of each core is the
//! services' *lane*, and the others are the batch jobs'. A core with one CPU is shared.

use crate::decisions::Trigger;
use crate::{Allocator, Decision, Kind, Policy, Refusal, Signals};
use cotenant_base::{Class, CpuId, CpuSet, Nanos, TaskId, TaskSpec, Topology};

/// For a service with no sibling threshold. It is silo's in the Caladan paper.
const USUAL_BUDGET: Nanos = Nanos::from_micros(25);

/// When a batch job may run on a service's core.
#[derive(Clone, Copy)]
pub(crate) enum Borrow {
    /// While the service's lane is idle.
    Idle,
    /// Also until each request has used up its budget.
    Budget,
}

pub(crate) struct Elfen {
    borrow: Borrow,
    service_lanes: CpuSet,
    batch_lanes: CpuSet,
}

impl Elfen {
    pub fn new(topology: &Topology, borrow: Borrow) -> Self {
        let all = topology.ids();
        let last_of_core = |cpu| topology.siblings(cpu).iter().last();
        let service_lanes: CpuSet = all.iter().filter_map(last_of_core).collect();
        let alone = all.iter().filter(|cpu| topology.siblings(*cpu).len() == 1);
        Self {
            borrow,
            service_lanes,
            batch_lanes: (all - service_lanes) | alone.collect(),
        }
    }

    /// Bans the batch lanes of the cores that services need to themselves, and no others.
    fn ban(&self, allocator: &mut Allocator, signals: &dyn Signals, now: Nanos) {
        let (mut wanted, banned) = (CpuSet::EMPTY, allocator.banned() - self.service_lanes);
        for cpu in allocator.running(Class::Lc).iter() {
            let (lanes, service) = (allocator.siblings(cpu).len(), allocator.ledger.runner(cpu));
            let need = (lanes > 0).then(|| self.need_for_core(allocator, signals, cpu, now));
            let Some(why) = need.flatten() else { continue };
            for index in 0..lanes {
                let cpu = allocator.siblings(cpu)[index];
                wanted.insert(cpu);
                if !banned.contains(cpu) {
                    let evicted = allocator.seat(cpu).running();
                    allocator.record(
                        now,
                        Decision::Banned {
                            service,
                            cpu,
                            evicted,
                            why,
                        },
                    );
                }
            }
        }
        for cpu in ((wanted - banned) | (banned - wanted)).iter() {
            allocator.set_banned(cpu, wanted.contains(cpu));
        }
    }

    /// Why the service on a CPU needs its core to itself, if it does.
    fn need_for_core(
        &self,
        allocator: &Allocator,
        signals: &dyn Signals,
        cpu: CpuId,
        now: Nanos,
    ) -> Option<Trigger> {
        match self.borrow {
            Borrow::Idle => Some(Trigger::Running),
            Borrow::Budget => {
                let task = allocator.seat(cpu).running().expect("a service runs there");
                let threshold = (allocator.spec(task).sibling_threshold).unwrap_or(USUAL_BUDGET);
                // Under a backlog, fresh budgets would only cost the service its throughput.
                let delay = allocator.delay(task);
                if delay >= threshold {
                    return Some(Trigger::Backlog { delay, threshold });
                }
                let age = now - signals.request_started(cpu)?;
                (age >= threshold).then_some(Trigger::Request { age, threshold })
            }
        }
    }
}

impl Policy for Elfen {
    fn name(&self) -> &str {
        match self.borrow {
            Borrow::Idle => "elfen-idle",
            Borrow::Budget => "elfen-budget",
        }
    }

    fn admit(
        &mut self,
        allocator: &mut Allocator,
        mut spec: TaskSpec,
        kind: Kind,
        allowed: CpuSet,
    ) -> Result<TaskId, Refusal> {
        if let Some(why) = spec.contradiction() {
            return Err(Refusal::Contradiction(why));
        }
        let (name, class, asked) = (self.name(), spec.class, spec.guaranteed);
        let lanes = match class {
            Class::Lc => self.service_lanes,
            Class::Be => self.batch_lanes,
        };
        if (lanes & allowed).is_empty() {
            return Err(Refusal::Unsuited(format!(
                "{name} keeps {class} tasks to CPUs {lanes}, and this one can run on none of them; \
                 widen its affinity, or choose another policy"
            )));
        }
        let (cores, cpus) = (self.service_lanes.len(), allocator.topology().cpus().len());
        spec.guaranteed = (u64::from(asked) * cores as u64).div_ceil(cpus as u64) as u32;
        let admitted = allocator.admit_as(spec, kind, lanes & allowed);
        admitted.map_err(|refusal| match refusal {
            Refusal::Overcommitted {
                wanted,
                managed,
                promised,
            } if cores < cpus => Refusal::Unsuited(format!(
                "cannot guarantee {asked} CPU(s): under {name} that takes {wanted} core(s), and {} \
                 of the {managed} that it can use are free; ask for fewer, or free some",
                managed - promised
            )),
            other => other,
        })
    }

    fn tick(&mut self, allocator: &mut Allocator, signals: &mut dyn Signals, now: Nanos) {
        // Before, so that a lane that has come free is granted now; after, for the new grants.
        self.ban(allocator, signals, now);
        allocator.tick(now);
        self.ban(allocator, signals, now);
    }
}
