//! The sibling threshold of a running service, from how long its requests take.

use super::{Args, lines_to_paste};
use crate::socket::unexpected;
use crate::{Exit, output};
use cotenant_abi::protocol::{Reply, Request};
use cotenant_abi::service_times::ServiceTimes;
use cotenant_base::{Class, Nanos, printable};
use serde::Serialize;
use std::fmt;
use std::time::{Duration, Instant};

/// Requests are timed only for a second after each question.
const POLL: Duration = Duration::from_millis(250);
const FEWEST_REQUESTS: u64 = 100;
/// Idling a sibling takes a few microseconds, so it cannot help a request shorter than this.
const SHORTEST: Nanos = Nanos::from_micros(5);
/// The histogram's median may be an eighth too low.
const MARGIN: f64 = 1.15;

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    task: &'a str,
    requests: u64,
    p50_us: f64,
    p90_us: f64,
    p99_us: f64,
    /// `None` is off.
    sibling_threshold_us: Option<u64>,
    /// Whether the machine has any, without which the threshold does nothing.
    has_siblings: bool,
}

pub fn run(args: &Args, name: &str) -> anyhow::Result<()> {
    require_service(args, name)?;
    let times = watch(args, name)?;
    let requests = times.count();
    anyhow::ensure!(
        requests >= FEWEST_REQUESTS,
        "only {requests} requests of {name:?} were timed, and it takes {FEWEST_REQUESTS}; send it \
         its usual load, or give a longer --duration"
    );
    let [median, p90, p99] = [0.5, 0.9, 0.99].map(|at| times.quantile(at).unwrap_or(Nanos::ZERO));
    let report = Report {
        version: 1,
        task: name,
        requests,
        p50_us: median.as_micros_f64(),
        p90_us: p90.as_micros_f64(),
        p99_us: p99.as_micros_f64(),
        sibling_threshold_us: threshold_us(median),
        has_siblings: cotenant_host::topology::read("/".as_ref())?.has_siblings(),
    };
    output::report(args.json, &report, || report.to_string())
}

fn require_service(args: &Args, name: &str) -> anyhow::Result<()> {
    let Reply::Status { status } = args.socket.ask(&Request::Status)? else {
        return Err(unexpected());
    };
    let why = match status.tasks.iter().find(|task| task.name == name) {
        Some(task) if task.class == Class::Lc => return Ok(()),
        Some(_) => format!("{name:?} is a batch job, and only a service has a sibling threshold"),
        None => format!("there is no task {name:?}"),
    };
    Err(Exit::bad_input(why + "; `cotenant status` lists the tasks"))
}

/// The requests that end within the duration.
fn watch(args: &Args, name: &str) -> anyhow::Result<ServiceTimes> {
    let request = Request::ServiceTimes { name: name.into() };
    let ask = || match args.socket.ask(&request)? {
        Reply::ServiceTimes { times } => Ok(times),
        _ => Err(unexpected()),
    };
    let (before, start) = (ask()?, Instant::now());
    output::with_progress(|show| {
        loop {
            std::thread::sleep(POLL.min(args.duration.saturating_sub(start.elapsed())));
            let times = ask()?.since(&before);
            let share = start.elapsed().div_duration_f64(args.duration);
            if share >= 1.0 {
                return Ok(times);
            }
            show(share, &format!("{} requests", times.count()));
        }
    })
}

fn threshold_us(median: Nanos) -> Option<u64> {
    (median >= SHORTEST).then(|| (median.as_micros_f64() * MARGIN).ceil() as u64)
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Service time of {}, over {} requests: median {:.1} µs, p90 {:.1} µs, p99 {:.1} µs.",
            printable(self.task),
            self.requests,
            self.p50_us,
            self.p90_us,
            self.p99_us,
        )?;
        let (value, why) = match self.sibling_threshold_us {
            Some(micros) => (
                format!("{micros}us"),
                "Just above the median, only its longer requests idle a sibling",
            ),
            None => (
                "off".into(),
                "Under 5 µs, a request ends before a sibling could be idled",
            ),
        };
        writeln!(f, "{why}.")?;
        if !self.has_siblings {
            writeln!(
                f,
                "No core of this machine has two CPUs, so the setting has no effect here."
            )?;
        }
        writeln!(
            f,
            "For `cotenant run` or `attach`, or the task's section of the config:"
        )?;
        f.write_str(&lines_to_paste("sibling-threshold", &value))
    }
}

#[test]
fn the_threshold_is_just_above_the_median_and_off_for_short_requests() {
    let proposed = [1000, 4999, 5000, 20_000, 35_000].map(|nanos| threshold_us(Nanos(nanos)));
    assert_eq!(proposed, [None, None, Some(6), Some(23), Some(41)]);
}
