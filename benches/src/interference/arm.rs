//! One arm's processes, which live through all rounds, and one turn of theirs.
//!
//! Between turns the workloads are on hold: no request arrives, and the job sleeps. So the daemon
//! keeps what it has learned, and sees only tasks that are idle for a while. Stopping them with
//! signals would instead show it a service stuck in a request, and race with its own pauses.

use crate::interrupt;
use anyhow::Context;
use cotenant_base::{CpuId, CpuSet};
use cotenant_experiment::{
    Child, Daemon, Error, Grouping, Placement, Reading, Sched, ServiceReading,
};
use cotenant_host::Caches;
use rustix::process::Signal;
use serde::Serialize;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

/// The start of each turn is not measured: caches are cold, and the daemon has CPUs to grant.
pub const LEAD_IN: Duration = Duration::from_millis(100);
const READ: Signal = Signal::USR1;
const HOLD_OR_RESUME: Signal = Signal::USR2;

/// What all arms have in common.
#[derive(Clone)]
pub struct Setup {
    pub cotenant: PathBuf,
    pub service_cpu: CpuId,
    pub job_cpu: CpuId,
    /// A cgroup with only that CPU. The daemon places a runtime's workers anywhere in their cpuset.
    pub job_cpuset: PathBuf,
    pub caches: Caches,
    pub working_set: u64,
    pub rate: f64,
    pub touches: usize,
    pub phase: Duration,
    /// The measured part of a turn.
    pub turn: Duration,
    pub warmup: Duration,
    pub unmodified: bool,
    pub control: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arm {
    Alone,
    Pinned,
    /// Under a daemon that only observes.
    Placebo,
    Cotenant,
}

impl Arm {
    pub fn title(self) -> &'static str {
        match self {
            Self::Alone => "alone",
            Self::Pinned => "pinned apart",
            Self::Placebo => "placebo (--observe)",
            Self::Cotenant => "Cotenant",
        }
    }

    fn daemon_flags(self, setup: &Setup) -> Option<&'static [&'static str]> {
        match self {
            Self::Alone | Self::Pinned => None,
            Self::Placebo => Some(&["--observe"]),
            Self::Cotenant if setup.control => Some(&["--interference=off"]),
            Self::Cotenant => Some(&[]),
        }
    }
}

/// What one turn measured.
#[derive(Serialize)]
pub struct Turn {
    pub service: ServiceReading,
    /// What the job did in this turn alone.
    pub job: Option<Reading>,
    /// The CPU time of the arm's daemon, over wall time.
    pub daemon_cpus: Option<f64>,
}

/// An arm's processes. The tasks end before their daemon.
pub struct Processes {
    service: Child,
    job: Option<Child>,
    daemon: Option<Daemon>,
}

impl Processes {
    /// Starts them, and puts them on hold. `job` is what follows `cotenant workload`.
    pub fn start(setup: &Setup, arm: Arm, file: &Path, job: &[OsString]) -> anyhow::Result<Self> {
        let both = CpuSet::from_iter([setup.service_cpu, setup.job_cpu]);
        let start_daemon = |flags| Daemon::start(&setup.cotenant, both, flags);
        let daemon = arm.daemon_flags(setup).map(start_daemon).transpose()?;
        let workload = |provisioning: &str, standalone: bool| {
            let mut command = match &daemon {
                Some(daemon) => {
                    daemon.run(&Vec::from_iter(provisioning.split(' ')), &setup.cotenant)
                }
                None => Command::new(&setup.cotenant),
            };
            command.arg("workload");
            command.args((standalone || daemon.is_none()).then_some("--standalone"));
            command
        };
        let start_on_hold = |name, command: &mut Command, cpu: CpuId, grouping| {
            let placement = Placement(cpu.into(), Sched::Normal);
            let mut child = Child::start_in(
                name,
                command.args(["--threads=1", "--json"]),
                placement,
                &grouping,
            )?;
            child.line()?;
            toggle(&mut child).map(|()| child)
        };

        // In a real-time class it would escape preemption, which would pass for interference removed.
        let mut command = workload(
            "--class lc --name service --guaranteed 1 --max 1 --no-real-time",
            false,
        );
        command
            .args(["synthetic", "--timeout=500ms"])
            .arg(format!("--rate={}", setup.rate))
            .arg(format!("--touches={}", setup.touches))
            .arg(format!("--working-set={}B", setup.working_set))
            .arg("--working-set-file")
            .arg(file);
        let service = start_on_hold(
            "the service",
            &mut command,
            setup.service_cpu,
            Grouping::Inherited,
        )?;

        let mut command = match setup.unmodified {
            true => workload("--class be --name job --max 1 --allow-stop", true),
            false => workload("--class be --name job --max 1", false),
        };
        let grouping = match arm {
            Arm::Cotenant => Grouping::Cgroup(setup.job_cpuset.clone()),
            _ => Grouping::Inherited,
        };
        let job = (arm != Arm::Alone)
            .then(|| start_on_hold("the batch job", command.args(job), setup.job_cpu, grouping))
            .transpose()?;
        Ok(Self {
            service,
            job,
            daemon,
        })
    }

    /// The CPU time that its daemon has used, if it has one.
    pub fn daemon_time(&self) -> Option<Duration> {
        self.daemon.as_ref().map(|daemon| daemon.child.cpu_time())
    }

    /// Lets them run for the lead-in and then for `length`, which is measured.
    pub fn turn(&mut self, length: Duration) -> anyhow::Result<Turn> {
        toggle(&mut self.service)?;
        self.job.iter_mut().try_for_each(toggle)?;
        wait_until(Instant::now() + LEAD_IN)?;

        // A paused job answers late. So it is asked second, and at both ends with the service running.
        let (start, daemon_before) = (Instant::now(), self.daemon_time());
        ask::<ServiceReading>(&mut self.service, READ)?;
        let before = self.ask_job(READ)?;
        wait_until(start + length)?;
        let service: ServiceReading = ask(&mut self.service, READ)?;
        let used = self.daemon_time().zip(daemon_before);
        let share = |(after, before): (Duration, _)| after.saturating_sub(before);
        let daemon_cpus = used.map(|used| share(used).div_duration_f64(start.elapsed()));
        let after = self.ask_job(HOLD_OR_RESUME)?;
        toggle(&mut self.service)?;

        // Its tasks would run on without it, and pass for its work.
        if let Some(Daemon { child, .. }) = &mut self.daemon
            && !child.is_running()
        {
            return Err(child.failure("ended early").into());
        }
        (service.service_time.mean_us).context("the service answered no request in a turn")?;
        Ok(Turn {
            service,
            job: after.zip(before).map(|(after, before)| after.since(before)),
            daemon_cpus,
        })
    }

    fn ask_job(&mut self, signal: Signal) -> Result<Option<Reading>, Error> {
        self.job.as_mut().map(|job| ask(job, signal)).transpose()
    }
}

fn ask<T: serde::de::DeserializeOwned>(workload: &mut Child, signal: Signal) -> Result<T, Error> {
    workload.signal(signal);
    workload.json()
}

fn toggle(workload: &mut Child) -> Result<(), Error> {
    ask::<serde::de::IgnoredAny>(workload, HOLD_OR_RESUME).map(drop)
}

/// Sleeps in few steps, since each wake-up takes a measured CPU for a moment.
fn wait_until(deadline: Instant) -> Result<(), Error> {
    while !interrupt::requested() {
        match deadline.checked_duration_since(Instant::now()) {
            Some(left) => std::thread::sleep(left.min(Duration::from_millis(500))),
            None => return Ok(()),
        }
    }
    Err(Error::Interrupted)
}
