//! A cache-sensitive service on one CPU, and a batch job on another.

mod arm;
mod part;
mod pilot;
mod report;
mod stranger;
mod verdict;

use crate::Bench;
use crate::cgroup::{Cgroup, Hierarchy, Version};
use anyhow::Context;
use arm::Setup;
use cotenant_base::{CpuId, CpuSet, parse_bytes, parse_duration, parse_rate};
use cotenant_host::Host;
use cotenant_workloads::synthetic::Config;
use part::Part;
use report::{Report, Section};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// The parts to run
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(default_value = "natural,induced,harmless,stranger")]
    only: Vec<Part>,
    /// The length of each of the job's phases. A turn is rounded up to whole cycles of two
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = phase)]
    phase: Duration,
    /// The service's working set [default: for natural, by a pilot; else a quarter of the L2 cache]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    working_set: Option<u64>,
    /// The service's requests a second
    #[arg(long, value_name = "N", value_parser = parse_rate, default_value_t = Config::default().rate)]
    rate: f64,
    /// The cache lines that each request loads
    #[arg(long, value_name = "N", default_value_t = Config::default().touches)]
    touches: usize,
    /// How long each arm with a daemon runs before the first round
    #[arg(long, value_name = "TIME", default_value = "4s", value_parser = parse_duration)]
    warmup: Duration,
    /// Run the batch job as an unmodified program
    #[arg(long)]
    unmodified: bool,
    /// Check the benchmark itself: turn Cotenant's interference control off, so that it should
    /// remove nothing
    #[arg(long)]
    control: bool,
}

fn phase(text: &str) -> anyhow::Result<Duration> {
    let (phase, usable) = (parse_duration(text)?, 1..=60_000);
    let hint = "write a time from 1ms to 1min";
    anyhow::ensure!(usable.contains(&phase.as_millis()), hint);
    Ok(phase)
}

pub fn run(bench: &Bench, args: &Args) -> anyhow::Result<Report> {
    let [job_cpu, service_cpu] = bench.two_cpus()?;
    let caches = Host::this().caches(&CpuSet::from(service_cpu));
    let cycle = 2 * args.phase;
    let cycles = bench.options.duration.div_duration_f64(cycle).ceil();
    let cpuset = cpuset(job_cpu).context(
        "cannot confine the job to its CPU; this benchmark needs root and the cpuset controller",
    )?;
    let mut setup = Setup {
        job_cpuset: cpuset.folder().into(),
        cotenant: bench.cotenant.clone(),
        service_cpu,
        job_cpu,
        caches,
        working_set: 0,
        rate: args.rate,
        touches: args.touches,
        phase: args.phase,
        turn: cycle * (cycles as u32).max(1),
        warmup: args.warmup,
        unmodified: args.unmodified,
        control: args.control,
    };
    let mut report = Report::new(&setup);
    for &part in &args.only {
        let pilot = match (part, args.working_set) {
            (Part::Natural, None) => pilot::run(&setup)?,
            _ => Vec::new(),
        };
        let chosen = args.working_set.or(pilot::most_sensitive(&pilot));
        setup.working_set = chosen.unwrap_or(caches.l2 / 4);
        let rounds = part.rounds(bench.options.rounds);
        eprintln!("Measuring {}: {rounds} rounds", part.title());
        let results = part.measure(&setup, part.arms(), rounds)?;
        (report.parts).push(Section::new(part, setup.working_set, pilot, results));
    }
    Ok(report)
}

fn cpuset(cpu: CpuId) -> std::io::Result<Cgroup> {
    let cgroup = Hierarchy::with("cpuset")?.make()?;
    if cgroup.version() == Version::V1 {
        cgroup.inherit("cpuset.mems")?;
    }
    cgroup.set("cpuset.cpus", &cpu.to_string()).map(|()| cgroup)
}
