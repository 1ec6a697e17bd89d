//! The bandwidth threshold: each node's curve of latency against bandwidth, and its knee.

use super::knee::{self, NoKnee, Point};
use super::plan::Plan;
use super::sweep::{self, Sample, Sweep};
use super::{Args, lines_to_paste};
use crate::{Exit, output};
use anyhow::Context;
use cotenant_base::{CpuId, CpuSet, NodeId, Topology};
use cotenant_experiment::Table;
use cotenant_host::Host;
use cotenant_host::counters::{Catalog, Monitor, Source};
use cotenant_host::sched::Thread;
use serde::Serialize;
use std::fmt;

/// The length of the bar of the highest latency.
const BAR: f64 = 40.0;
/// With less of its CPUs' time than this, the load comes in bursts that the probe's median misses.
const UNDISTURBED: f64 = 0.85;

#[derive(Serialize)]
struct Report {
    version: u32,
    /// The counters that the bandwidths are from. With none, they are the load's own count.
    source: Option<&'static str>,
    nodes: Vec<Curve>,
    /// In bytes a second.
    bandwidth_threshold: Option<u64>,
}

#[derive(Serialize)]
struct Curve {
    node: NodeId,
    probe_cpu: CpuId,
    load_cpus: CpuSet,
    points: Vec<Point>,
    knee_bytes_per_s: Option<f64>,
    no_knee: Option<NoKnee>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let host = Host::this();
    let topology = cotenant_host::topology::read(host.root())?;
    let plans = plans(&host, &topology, args.cpus)?;
    let mut monitor = Monitor::best(&Catalog::read(host.root(), &topology)).ok();
    let cpus = (plans.iter()).fold(CpuSet::EMPTY, |all, plan| {
        all | plan.load | plan.probe.into()
    });
    output::complain(&format!(
        "loading CPUs {cpus} and their memory for about {:.0} s, with up to {} MiB; all else here \
         will be slower, and Ctrl-C is safe",
        (args.duration * plans.len() as u32).as_secs_f64().ceil(),
        plans.iter().map(Plan::bytes).max().unwrap_or(0) >> 20,
    ));
    let sweeps = output::with_progress(|show| {
        let sweep = |(done, plan): (usize, &Plan)| {
            let label = format!("node {}", plan.node);
            let progress = |share| show((done as f64 + share) / plans.len() as f64, &label);
            progress(0.0);
            sweep::run(plan, args.duration, monitor.as_mut(), &progress)
                .with_context(|| format!("cannot measure {label}"))
        };
        plans
            .iter()
            .enumerate()
            .map(sweep)
            .collect::<anyhow::Result<Vec<_>>>()
    })?;
    let report = Report::new(&plans, &sweeps, monitor.as_ref().map(Monitor::source));
    output::report(args.json, &report, || report.to_string())
}

fn plans(host: &Host, topology: &Topology, cpus: Option<CpuSet>) -> anyhow::Result<Vec<Plan>> {
    let allowed = topology.ids() & Thread::current().affinity()?;
    let cpus = cpus.unwrap_or(allowed);
    if cpus.is_empty() || !cpus.is_subset(&allowed) {
        let why = format!("cannot use the CPUs \"{cpus}\"; give --cpus some of {allowed}");
        return Err(Exit::bad_input(why));
    }
    let spare = host.spare_memory(std::process::id() as i32);
    let nodes = topology.restricted_to(&cpus).nodes().into_iter();
    let plans = nodes.filter_map(|node| Plan::new(topology, node, |cpus| host.caches(cpus)));
    plans
        .map(|plan| plan.within(spare.unwrap_or(u64::MAX)))
        .collect()
}

impl Report {
    fn new(plans: &[Plan], sweeps: &[Sweep], source: Option<Source>) -> Self {
        // Figures from different sources are not comparable, so counters give all or none.
        let source = source.filter(|_| {
            sweeps
                .iter()
                .flat_map(|sweep| &sweep.samples)
                .all(|at| at.counted.is_some())
        });
        let point = |sample: &Sample| Point {
            bytes_per_s: source.and(sample.counted).unwrap_or(sample.own),
            latency_ns: sample.latency_ns,
        };
        let curve = |(plan, sweep): (&Plan, &Sweep)| {
            let points: Vec<_> = sweep.samples.iter().map(point).collect();
            let knee = match sweep.cpu_share < UNDISTURBED && !plan.load.is_empty() {
                true => Err(NoKnee::Disturbed),
                false => knee::find(&points),
            };
            Curve {
                node: plan.node,
                probe_cpu: plan.probe,
                load_cpus: plan.load,
                points,
                knee_bytes_per_s: knee.ok(),
                no_knee: knee.err(),
            }
        };
        let nodes: Vec<_> = plans.iter().zip(sweeps).map(curve).collect();
        let lowest = (nodes.iter().filter_map(|curve| curve.knee_bytes_per_s)).reduce(f64::min);
        Self {
            version: 1,
            source: source.map(Source::as_str),
            nodes,
            bandwidth_threshold: lowest.map(round_down),
        }
    }
}

/// To three significant digits.
fn round_down(bytes_per_s: f64) -> u64 {
    let bytes = (bytes_per_s as u64).max(1);
    bytes - bytes % 10u64.pow(bytes.ilog10().saturating_sub(2))
}

impl fmt::Display for Curve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node {}: the probe on CPU {}", self.node, self.probe_cpu)?;
        if !self.load_cpus.is_empty() {
            write!(f, ", the load on {}", self.load_cpus)?;
        }
        let highest = (self.points.iter()).fold(0.0, |most, point| point.latency_ns.max(most));
        let mut table = Table::new(["  GB/s", "latency", ""]);
        for point in &self.points {
            table.row([
                format!("{:6.1}", point.bytes_per_s / 1e9),
                format!("{:4.0} ns", point.latency_ns),
                "#".repeat((point.latency_ns / highest * BAR).round() as usize),
            ]);
        }
        writeln!(f, "\n\n{table}")?;
        if let Some(knee) = self.knee_bytes_per_s {
            writeln!(f, "The knee is at {:.1} GB/s.", knee / 1e9)?;
        }
        self.no_knee.map_or(Ok(()), |why| {
            let why = match why {
                NoKnee::NoLoad => "a load needs a second core",
                NoKnee::Disturbed => {
                    "other work or a CPU quota held the load back; try an idle machine"
                }
                NoKnee::Flat => "latency hardly rises, so these CPUs cannot saturate the memory",
                NoKnee::NoBend => "latency rises, but not ever more steeply as in saturation",
                NoKnee::Noisy => {
                    "the points are scattered; try a quiet moment, or a longer --duration"
                }
            };
            writeln!(f, "No knee: {why}.")
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nodes
            .iter()
            .try_for_each(|curve| writeln!(f, "{curve}"))?;
        match self.source {
            Some(source) => writeln!(f, "Bandwidth is from the {source} counters.")?,
            None => writeln!(
                f,
                "Bandwidth is what the load read and wrote, as no counter could be read (`cotenant \
                 doctor` says why).\nThe daemon acts on a threshold only with counters. If it has \
                 them, calibrate again as its user."
            )?,
        }
        let Some(bytes) = self.bandwidth_threshold else {
            return writeln!(
                f,
                "No threshold is proposed. With none, the daemon uses paired pauses."
            );
        };
        let which = if self.nodes.len() > 1 {
            ", from the lowest knee"
        } else {
            ""
        };
        writeln!(f, "For `cotenant daemon` or the top of its config{which}:")?;
        let value = format!("{}GB/s", bytes as f64 / 1e9);
        f.write_str(&lines_to_paste("bandwidth-threshold", &value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two nodes that saturate, by counters that see half of what the load counts.
    fn report(spoil: fn(&mut Sweep)) -> Report {
        let plan = |node| Plan {
            node: NodeId(node),
            probe: CpuId(0),
            probe_bytes: 0,
            load: CpuId(1).into(),
            stream_bytes: 0,
        };
        let mut sweeps = [80e9, 61.234e9].map(|peak| Sweep {
            cpu_share: 1.0,
            samples: Vec::from(sweep::LEVELS.map(|load| Sample {
                latency_ns: 80.0 + 2000.0 * (load - 0.7).max(0.0),
                own: load * peak,
                counted: Some(load * peak / 2.0),
            })),
        });
        spoil(&mut sweeps[1]);
        Report::new(&[0, 2].map(plan), &sweeps, Some(Source::CacheMisses))
    }

    #[test]
    fn the_lowest_knee_is_proposed_in_the_counters_terms_and_reads_back() {
        let report = report(|_| ());
        let text = report.to_string();
        assert!(
            text.ends_with(
                "--bandwidth-threshold 21.4GB/s\n  bandwidth_threshold = \"21.4GB/s\"\n"
            )
        );
        assert_eq!(
            cotenant_base::parse_bandwidth("21.4GB/s").ok(),
            report.bandwidth_threshold
        );
    }

    #[test]
    fn counters_that_miss_a_level_are_not_mixed_with_the_loads_own_count() {
        let report = report(|sweep| sweep.samples[3].counted = None);
        assert_eq!(
            (report.source, report.bandwidth_threshold),
            (None, Some(42_800_000_000))
        );
    }

    #[test]
    fn a_node_whose_load_was_held_back_proposes_nothing() {
        let report = report(|sweep| sweep.cpu_share = 0.5);
        assert_eq!(report.nodes[1].no_knee, Some(NoKnee::Disturbed));
        assert_eq!(report.bandwidth_threshold, Some(28_000_000_000));
    }
}
