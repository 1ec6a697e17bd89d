//! Figure 8a of the Caladan paper: the scheduler's work, and the latency, to move 1 to N tasks at once.

mod calls;
mod rotation;

use crate::{Bench, quantile};
use anyhow::Context;
use calls::CallCounter;
use cotenant_abi::now;
use cotenant_base::{CpuId, CpuSet};
use cotenant_experiment::{Spread, Table, pin_this_thread, turns};
use cotenant_host::ksched::Ksched;
use rotation::Rotation;
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

/// Over how many turns system calls are counted.
const COUNTED: u64 = 100;
/// Beyond this many tasks, only powers of two and the largest number are tried.
const EACH_UP_TO: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The most tasks to move at once [default: one for each CPU off the scheduler's core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    tasks: Option<u16>,
    /// Count system calls and time nothing, as suits an emulated machine
    #[arg(long)]
    counts: bool,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    scheduler_cpu: CpuId,
    cpus: CpuSet,
    /// Why there is no arm for the module, or no count of system calls.
    why_no_ksched: Option<String>,
    why_no_counts: Option<String>,
    mwait: Option<bool>,
    rows: Vec<Row>,
}

/// Each figure is for moving all of the tasks once.
#[derive(Serialize)]
struct Row {
    tasks: usize,
    back_end: &'static str,
    /// The scheduler's, on average.
    system_calls: Option<f64>,
    /// Each round's median: until the scheduler is free, and until the last task runs.
    work_us: Option<Spread>,
    latency_us: Option<Spread>,
    latency_p99_us: Option<Spread>,
}

pub fn run(bench: &Bench, args: &Args) -> anyhow::Result<Report> {
    let own = bench.cpus.cpus()[0];
    let others = bench.cpus.cpus().iter().filter(|cpu| cpu.core != own.core);
    let mut cpus = Vec::from_iter(others.map(|cpu| cpu.id));
    if cpus.is_empty() {
        cpus.extend((bench.cpus.ids() - own.id.into()).iter());
    }
    let most = args.tasks.map_or(cpus.len().max(1), usize::from);
    anyhow::ensure!(
        most <= cpus.len(),
        "{most} task(s) need as many CPUs besides the scheduler's, and there are {}",
        cpus.len()
    );
    pin_this_thread(&own.id.into()).context("cannot pin the scheduler")?;
    let ksched = Ksched::claim().map(Arc::new);
    let mut arms = vec![("system calls", None)];
    arms.extend((ksched.iter()).map(|ksched| ("KSCHED", Some(ksched))));

    let mut rows = Vec::new();
    for tasks in (1..=most).filter(|n| *n <= EACH_UP_TO || n.is_power_of_two() || *n == most) {
        let start = |arm: usize| Rotation::start(tasks, &cpus, arms[arm].1);
        let mut timed = vec![Vec::new(); arms.len()];
        let rounds = if args.counts { 0 } else { bench.options.rounds };
        for arm in (0..rounds).flat_map(|round| turns(arms.len(), round)) {
            timed[arm].push(time(bench, start(arm)?)?);
        }
        for (arm, timed) in timed.iter().enumerate() {
            let spread = |figure: usize| Spread::of(timed.iter().map(|round| round[figure]));
            let counted = CallCounter::open().map(|counter| count(counter, start(arm)?));
            rows.push(Row {
                tasks,
                back_end: arms[arm].0,
                system_calls: counted.ok().transpose()?,
                work_us: spread(0),
                latency_us: spread(1),
                latency_p99_us: spread(2),
            });
        }
    }
    Ok(Report {
        version: 1,
        scheduler_cpu: own.id,
        cpus: cpus.iter().copied().collect(),
        why_no_ksched: ksched.as_ref().err().map(ToString::to_string),
        why_no_counts: CallCounter::open().err().map(|error| error.to_string()),
        mwait: ksched.as_ref().ok().map(|ksched| ksched.info().has_mwait()),
        rows,
    })
}

/// The median work, and the median and the p99 of the latency.
fn time(bench: &Bench, mut rotation: Rotation) -> anyhow::Result<[f64; 3]> {
    let (end, mut work, mut latency) = (now() + bench.options.duration.into(), vec![], vec![]);
    while work.is_empty() || now() < end {
        let start = now();
        rotation.turn()?;
        let free = now();
        latency.push((rotation.await_moves()? - start).as_micros_f64());
        work.push((free - start).as_micros_f64());
    }
    let work = quantile(&mut work, 0.5);
    let [p50, p99] = [0.5, 0.99].map(|share| quantile(&mut latency, share));
    Ok([work, p50, p99].map(|figure| figure.expect("there was a turn")))
}

fn count(mut counter: CallCounter, mut rotation: Rotation) -> std::io::Result<f64> {
    let mut calls = 0;
    for _ in 0..COUNTED {
        calls += counter.count(|| rotation.turn())?;
        rotation.await_moves()?;
    }
    Ok(calls as f64 / COUNTED as f64)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([
            "tasks",
            "by",
            "system calls",
            "scheduler's work µs",
            "latency µs",
            "p99",
        ]);
        for row in &self.rows {
            let [work, latency, p99] = [row.work_us, row.latency_us, row.latency_p99_us]
                .map(|spread| Spread::show(spread, 1.0, 1));
            let calls = row.system_calls.map_or("-".into(), |n| format!("{n:.2}"));
            let (tasks, by) = (row.tasks.to_string(), row.back_end.into());
            table.row([tasks, by, calls, work, latency, p99]);
        }
        writeln!(
            f,
            "Each row is for moving that many tasks to their next CPUs at once. The scheduler is on \
             CPU {}, and the tasks on {}.\n\n{table}",
            self.scheduler_cpu, self.cpus
        )?;
        if self.cpus.len() == 1 {
            writeln!(
                f,
                "With one CPU for them, workers change places and no affinity changes."
            )?;
        }
        match (&self.why_no_ksched, self.mwait) {
            (Some(why), _) => writeln!(f, "KSCHED is left out, as {why}.")?,
            (_, Some(true)) => writeln!(f, "Under KSCHED, idle CPUs watch with mwait.")?,
            _ => writeln!(f, "Under KSCHED, idle CPUs poll.")?,
        }
        match &self.why_no_counts {
            Some(why) => writeln!(f, "Counting system calls needs root and tracefs: {why}."),
            None => Ok(()),
        }
    }
}
