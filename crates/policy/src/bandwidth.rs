//! The memory bandwidth controller: Algorithm 2 of the Caladan paper, once for each NUMA node.
//!
//! While a node's memory is saturated, the BE task that misses the cache most loses one CPU a step.
//! While it is not, the most limited task may have one more. Nothing waits: a step asks for samples,
//! and later steps use whichever have come.
//!
//! A task that is down to no CPU gets one back only when the node has made up for its excess. So one
//! thread that passes the threshold by itself keeps to it on average.

use crate::ledger::Ledger;
use crate::meter::{Meter, Probe};
use crate::suspects::Suspects;
use crate::task::Cap;
use crate::{Allocator, Command, Decision, Obstacle, Signals};
use cotenant_base::{CpuId, Nanos, TaskId, Topology};

/// Above this many bytes a nanosecond, a counter is lying.
const MOST_BYTES: f64 = 1e4;
/// After this long a reading says nothing any more, so that a dead counter limits nobody.
const STALE: Nanos = Nanos::from_millis(10);
/// An excess of up to this long at the threshold is overlooked.
const BURST: Nanos = Nanos::from_micros(500);
/// Misses that explain less than this share of the threshold are no proof of guilt, until the node has
/// been saturated for this many steps.
const NEGLIGIBLE: f64 = 1.0 / 16.0;
const BRIEF: u64 = 100;
const LINE_BYTES: f64 = 64.0;
const NANOS_A_SECOND: f64 = 1e9;
/// Under limits, a node hovers about its threshold and the miss rates hardly change, so they are
/// renewed only now and then. One that stays saturated for this many steps has them every step.
const PERSISTENT: u64 = 3;
/// A task may hold a lock that a service needs, so after this long with no CPU it gets one, and
/// keeps it for `REPRIEVE`, or as long as its minimum needs. Tasks begin these in turn, as there may
/// be only one CPU for them.
const PATIENCE: Nanos = Nanos::from_millis(100);
const REPRIEVE: Nanos = Nanos::from_millis(1);
/// It takes longer than this to stop a task again anyway.
const WORTH_SPARING: Nanos = Nanos::from_micros(50);

#[derive(Default)]
struct Node {
    traffic: Meter,
    /// The latest reading, and whether that reaches the threshold.
    rate: f64,
    saturated: bool,
    /// The last step in which it was not.
    calm_step: u64,
    read_at: Nanos,
    /// Whether it has been read since it was last acted on.
    fresh: bool,
    /// The step since which it has been waiting for a task to be held back.
    due: Option<u64>,
    /// Whether any task may have a cap here.
    limiting: bool,
    /// When the last reprieve ends.
    reprieved_until: Nanos,
    /// Whether a BE task may be drawing on it.
    has_batch: bool,
    /// The bytes by which it has lately passed its threshold, less those by which it stayed below.
    excess: f64,
    suspects: Suspects,
}

/// Holds back the BE tasks that saturate a node's memory.
pub struct BandwidthController {
    /// In bytes a nanosecond.
    threshold: f64,
    nodes: Box<[Node]>,
    probes: Box<[Probe]>,
    /// It starts high, so that whatever has never happened did so long ago.
    step: u64,
}

impl BandwidthController {
    /// For an allocator with this topology. `threshold` is in bytes a second.
    pub fn new(topology: &Topology, threshold: u64) -> Self {
        let node = |_| Node {
            suspects: Suspects::new(topology.cpus().len()),
            ..Node::default()
        };
        Self {
            threshold: threshold as f64 / NANOS_A_SECOND,
            nodes: topology.nodes().iter().map(node).collect(),
            probes: vec![Probe::default(); topology.id_limit()].into(),
            step: u64::from(u32::MAX),
        }
    }

    /// One pass of the algorithm.
    pub fn step(&mut self, allocator: &mut Allocator, signals: &dyn Signals, now: Nanos) {
        let ledger = &mut allocator.ledger;
        ledger.now = now;
        self.step += 1;
        for (node, (id, _)) in self.nodes.iter_mut().zip(&ledger.nodes) {
            let rate = (node.traffic).rate(signals.memory_traffic(*id), now, MOST_BYTES);
            if let Some(rate) = rate {
                node.rate = rate;
                let excess = node.excess
                    + (rate - self.threshold) * (now - node.read_at).min(STALE).0 as f64;
                node.excess = excess.clamp(0.0, self.threshold * STALE.0 as f64);
                (node.saturated, node.read_at, node.fresh) = (rate >= self.threshold, now, true);
            } else if now - node.read_at >= STALE {
                (node.saturated, node.fresh, node.excess) = (false, true, 0.0);
            }
            if !node.saturated {
                node.calm_step = self.step;
            }
            node.due = (node.saturated && node.fresh).then(|| node.due.unwrap_or(self.step));
        }
        if !(self.nodes.iter()).any(|node| node.saturated || node.limiting) {
            return;
        }
        if self.nodes.iter().any(|node| node.saturated) {
            self.attribute(ledger, signals);
        }
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let is_brief = self.step - node.calm_step < BRIEF;
            let negligible = f64::from(is_brief) * self.threshold * NEGLIGIBLE / LINE_BYTES;
            let in_excess = node.excess > self.threshold * BURST.0 as f64;
            match (
                node.fresh,
                node.saturated,
                node.suspects.take_worst(ledger, index, negligible),
            ) {
                (true, true, Some(task)) => {
                    let cpus = tighten(ledger, task, index);
                    ledger.record(Decision::Tightened {
                        job: task,
                        node: ledger.nodes[index].0,
                        cpus,
                        traffic: node.rate * NANOS_A_SECOND,
                        threshold: self.threshold * NANOS_A_SECOND,
                        misses: node.suspects.rate(task) * NANOS_A_SECOND,
                    });
                    (node.limiting, node.fresh, node.due) = (true, false, None);
                }
                (true, false, _) if node.limiting => {
                    let lowest = most_limited(ledger, index);
                    (node.limiting, node.fresh) = (lowest.is_some(), false);
                    if let Some((job, old)) = lowest.filter(|(_, old)| old.cpus > 0 || !in_excess) {
                        let cpus = relax(ledger, job, index, old);
                        let is_known = now - node.read_at < STALE;
                        ledger.record(Decision::Relaxed {
                            job,
                            node: ledger.nodes[index].0,
                            cpus,
                            traffic: is_known.then_some(node.rate * NANOS_A_SECOND),
                            threshold: self.threshold * NANOS_A_SECOND,
                        });
                    }
                }
                (true, true, _) if !node.has_batch => report(ledger, index),
                _ => {}
            }
            if (node.saturated || in_excess)
                && node.limiting
                && now >= node.reprieved_until
                && reprieve(ledger, index)
            {
                node.reprieved_until = now + REPRIEVE;
            }
        }
    }

    /// Tallies each task's misses, and asks for the next samples.
    fn attribute(&mut self, ledger: &mut Ledger, signals: &dyn Signals) {
        for node in &mut self.nodes {
            node.has_batch = false;
        }
        for cpu in ledger.batch.iter() {
            let (task, index) = drawing(ledger, cpu);
            let node = &mut self.nodes[index];
            if !node.saturated {
                continue;
            }
            let (probe, tenure) = (&mut self.probes[cpu.index()], ledger.tenures[cpu.index()]);
            // No CPU draws more than its whole node, though it may have a moment ago.
            let (sample, most) = (|| signals.cache_misses(cpu), 2.0 * node.rate / LINE_BYTES);
            let rate = probe.read(sample, tenure, self.step, ledger.now, most);
            if probe.ask(!node.limiting || self.step - node.calm_step >= PERSISTENT) {
                ledger.commands.push(Command::Sample { cpu });
            }
            node.has_batch |= rate != Some(0.0);
            if let Some(due) = node.due {
                node.suspects
                    .tally(task, self.step, rate, probe.is_awaited(due));
            }
        }
    }
}

/// The task that runs on a busy CPU, and the node whose memory it uses there.
#[inline(always)]
fn drawing(ledger: &Ledger, cpu: CpuId) -> (TaskId, usize) {
    let task = ledger.runner(cpu);
    let local = ledger.places[cpu.index()].node;
    (task, ledger.task(task).memory.unwrap_or(local))
}

fn cap(ledger: &Ledger, cpus: u32) -> Cap {
    Cap {
        cpus,
        since: ledger.now,
    }
}

/// Takes one of the CPUs that a task is running on. Any that it is displaced from go with it.
/// Returns its new cap.
fn tighten(ledger: &mut Ledger, task: TaskId, node: usize) -> u32 {
    let running = ledger.drawing_with(task, node).within(&ledger.batch).len();
    let cpus = running.saturating_sub(1);
    ledger.set_cap(task, node, Some(cap(ledger, cpus)));
    cpus
}

/// The task with the lowest cap on a node, or of several the one that has had it longest.
fn most_limited(ledger: &Ledger, node: usize) -> Option<(TaskId, Cap)> {
    let caps = (ledger.capped.iter()).filter_map(|id| Some((id, ledger.task(id).caps[node]?)));
    caps.min_by_key(|(_, cap)| (cap.cpus, cap.since))
}

/// Raises a cap by one. Returns the new one, unless that would not bind and is lifted.
fn relax(ledger: &mut Ledger, task: TaskId, node: usize, old: Cap) -> Option<u32> {
    let (entry, cpus) = (ledger.task(task), old.cpus + 1);
    let within_reach = ledger
        .select(&entry.allowed)
        .within(ledger.reach(task, node))
        .len();
    let binds = cpus < within_reach.min(entry.spec.ceiling());
    spare(ledger, task, old, Nanos::ZERO);
    ledger.set_cap(task, node, binds.then(|| cap(ledger, cpus)));
    binds.then_some(cpus)
}

/// If a task's cap was zero, keeps it from the next until it has had its minimum, or `at_least`.
fn spare(ledger: &mut Ledger, task: TaskId, old: Cap, at_least: Nanos) {
    let (least, now) = (f64::from(ledger.task(task).spec.least()), ledger.now);
    let owed = Nanos(((now - old.since).0 as f64 * least / (1.0 - least)) as u64).max(at_least);
    if old.cpus == 0 && owed >= WORTH_SPARING {
        ledger.task_mut(task).spared_until = now + owed;
    }
}

/// Lets a task that has long had no CPU have one. Returns whether there was any.
fn reprieve(ledger: &mut Ledger, node: usize) -> bool {
    let starving = most_limited(ledger, node)
        .filter(|(_, old)| old.cpus == 0 && ledger.now - old.since >= PATIENCE);
    if let Some((job, old)) = starving {
        spare(ledger, job, old, REPRIEVE);
        ledger.set_cap(job, node, Some(cap(ledger, 1)));
        ledger.record(Decision::Reprieved {
            job,
            node: ledger.nodes[node].0,
            waited: ledger.now - old.since,
            patience: PATIENCE,
        });
    }
    starving.is_some()
}

fn report(ledger: &mut Ledger, node: usize) {
    for cpu in { ledger.serving }.iter() {
        let (task, drawn) = drawing(ledger, cpu);
        if drawn == node {
            ledger.report(task, Obstacle::Bandwidth);
        }
    }
}
