//! `cotenant calibrate`: proposes the thresholds of the Caladan paper's appendix A.

mod bandwidth;
mod knee;
mod plan;
mod sweep;
mod task;

use crate::socket::Socket;
use cotenant_base::{CpuSet, parse_duration};
use std::time::Duration;

/// Propose the bandwidth threshold for this machine, or a task's sibling threshold
///
/// Without --task it loads the machine's memory fully, which slows all else that runs there.
/// It changes no setting.
#[derive(clap::Args)]
pub struct Args {
    /// Time this running service's requests, and propose its sibling threshold
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// The CPUs to load, such as 0-3,8 [default: all that it may use]
    #[arg(long, value_name = "LIST", conflicts_with = "task")]
    cpus: Option<CpuSet>,
    /// How long to measure each NUMA node, or the task
    #[arg(long, value_name = "TIME", default_value = "6s", value_parser = duration)]
    duration: Duration,
    #[command(flatten)]
    socket: Socket,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    let (duration, usable) = (parse_duration(text)?, 250..=3_600_000);
    let hint = "write a time from 250ms to 1h";
    anyhow::ensure!(usable.contains(&duration.as_millis()), hint);
    Ok(duration)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match &args.task {
        Some(name) => task::run(&args, name),
        None => bandwidth::run(&args),
    }
}

/// A proposal, in the two forms that can be pasted.
fn lines_to_paste(flag: &str, value: &str) -> String {
    let key = flag.replace('-', "_");
    format!("\n  --{flag} {value}\n  {key} = \"{value}\"\n")
}
