//! One of `cotenant workload`'s batch jobs, and how fast it is going.

use crate::{Child, Daemon, Error, Placement};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;

/// A line that a batch job prints.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// Units of work done so far.
    pub units: u64,
    /// Wall time since it started.
    pub elapsed_us: f64,
    /// CPU time that it has used.
    pub cpu_us: f64,
    /// A phased job's quiet phases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet: Option<PhaseReading>,
    /// Its noisy ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noisy: Option<PhaseReading>,
}

/// The part of a [`Reading`] that fell in one kind of phase.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PhaseReading {
    /// Units of work done in such phases.
    pub units: u64,
    /// Their wall time.
    pub elapsed_us: f64,
}

impl Reading {
    /// What the job has done since an earlier reading.
    pub fn since(self, before: Self) -> Self {
        let part = |(now, before): (PhaseReading, PhaseReading)| PhaseReading {
            units: now.units - before.units,
            elapsed_us: now.elapsed_us - before.elapsed_us,
        };
        Self {
            units: self.units - before.units,
            elapsed_us: self.elapsed_us - before.elapsed_us,
            cpu_us: self.cpu_us - before.cpu_us,
            quiet: self.quiet.zip(before.quiet).map(part),
            noisy: self.noisy.zip(before.noisy).map(part),
        }
    }
}

/// A batch job's progress between two readings.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct BatchRate {
    /// Units of work a second.
    pub units_per_s: f64,
    /// CPU time over wall time.
    pub cpus: f64,
}

/// A running batch job.
pub struct Batch {
    child: Child,
    mark: Reading,
}

impl Batch {
    /// Starts `cotenant workload JOB`, under `daemon` or else by itself, and waits until it works.
    pub fn start(
        cotenant: &Path,
        job: &str,
        daemon: Option<&Daemon>,
        placement: Placement,
    ) -> Result<Self, Error> {
        let mut command = match daemon {
            Some(daemon) => daemon.run(&["--class", "be", "--name", "batch"], cotenant),
            None => Command::new(cotenant),
        };
        command
            .args(["workload", job, "--json"])
            .args(daemon.is_none().then_some("--standalone"));
        let mut child = Child::start("the batch job", &mut command, placement)?;
        let mark = child.json()?;
        Ok(Self { child, mark })
    }

    /// The rate since the job started, or since the last call.
    pub fn lap(&mut self) -> Result<BatchRate, Error> {
        self.child.signal(Signal::USR1);
        let now: Reading = self.child.json()?;
        let lap = now.since(std::mem::replace(&mut self.mark, now));
        Ok(BatchRate {
            units_per_s: lap.units as f64 / lap.elapsed_us * 1e6,
            cpus: lap.cpu_us / lap.elapsed_us,
        })
    }
}
