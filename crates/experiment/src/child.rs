//! A process of an experiment, which never outlives it.

use crate::Error;
use cotenant_base::{CpuSet, printable};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(30);
/// How long a process has to end by itself.
const GRACE: Duration = Duration::from_secs(3);
/// How many of its last lines an error quotes.
pub(crate) const QUOTED_LINES: usize = 20;

/// A Linux scheduling class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sched {
    /// `SCHED_OTHER`.
    Normal,
    /// `SCHED_BATCH`, whose wake-ups preempt no normal thread.
    Batch,
    /// `SCHED_IDLE`.
    Idle,
    /// `SCHED_FIFO`, at the lowest priority.
    Fifo,
}

impl Sched {
    /// Puts the calling thread in this class.
    pub fn enter(self) -> io::Result<()> {
        let (policy, sched_priority) = match self {
            Self::Normal => return Ok(()),
            Self::Batch => (libc::SCHED_BATCH, 0),
            Self::Idle => (libc::SCHED_IDLE, 0),
            Self::Fifo => (libc::SCHED_FIFO, 1),
        };
        // SAFETY: the parameter is valid to read.
        match unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Whether this process may use `SCHED_FIFO`.
pub fn may_use_real_time() -> bool {
    std::thread::spawn(|| Sched::Fifo.enter().is_ok())
        .join()
        .unwrap_or(false)
}

/// Confines the calling thread, and what it starts, to these CPUs.
pub fn pin_this_thread(cpus: &CpuSet) -> io::Result<()> {
    let mut mask = rustix::thread::CpuSet::new();
    cpus.iter().for_each(|cpu| mask.set(cpu.index()));
    Ok(rustix::thread::sched_setaffinity(None, &mask)?)
}

/// Where and how a process starts.
#[derive(Clone, Copy, Debug)]
pub struct Placement(pub CpuSet, pub Sched);

/// The scheduling group that a process starts in. By default it is the experiment's.
#[derive(Clone, Debug, Default)]
pub enum Grouping {
    /// The experiment's own.
    #[default]
    Inherited,
    /// A new session, and so a new autogroup where Linux uses those.
    Session,
    /// The cgroup with this folder.
    Cgroup(PathBuf),
}

/// Has the process of `command` take its place before its first instruction, and be told to end
/// when the thread that starts it does.
pub(crate) fn prepare(
    command: &mut Command,
    Placement(cpus, class): Placement,
    grouping: &Grouping,
) -> io::Result<()> {
    let parent = rustix::process::getpid();
    let own_session = matches!(grouping, Grouping::Session);
    let mut cgroup = match grouping {
        Grouping::Cgroup(folder) => Some(
            File::options()
                .write(true)
                .open(folder.join("cgroup.procs"))?,
        ),
        _ => None,
    };
    let prepare = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
        if rustix::process::getppid() != Some(parent) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        // In a process group of its own, Ctrl-C reaches only the experiment, which ends things in order.
        match own_session {
            true => rustix::process::setsid().map(drop)?,
            false => rustix::process::setpgid(None, None)?,
        }
        if let Some(members) = &mut cgroup {
            members.write_all(b"0")?;
        }
        pin_this_thread(&cpus).and_then(|()| class.enter())
    };
    // SAFETY: the closure makes only system calls, which are safe after a fork.
    unsafe { command.pre_exec(prepare) };
    Ok(())
}

/// A running process. Dropping it ends it, and so does the end of the thread that started it.
pub struct Child {
    name: String,
    process: std::process::Child,
    output: BufReader<ChildStdout>,
    errors: File,
}

impl Child {
    /// Starts `command`, which errors call `name`.
    pub fn start(name: &str, command: &mut Command, placement: Placement) -> Result<Self, Error> {
        Self::start_in(name, command, placement, &Grouping::Inherited)
    }

    /// The same, in a scheduling group that it enters before its first instruction.
    pub fn start_in(
        name: &str,
        command: &mut Command,
        placement: Placement,
        grouping: &Grouping,
    ) -> Result<Self, Error> {
        let errors = tempfile::tempfile()?;
        prepare(command, placement, grouping)?;
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?);
        let mut process = command.spawn().map_err(|cause| Error::Program {
            program: name.into(),
            problem: format!("cannot be started: {cause}"),
        })?;
        let output = BufReader::new(process.stdout.take().expect("standard output is a pipe"));
        Ok(Self {
            name: name.into(),
            process,
            output,
            errors,
        })
    }

    /// Its process id.
    pub fn pid(&self) -> i32 {
        self.process.id() as i32
    }

    /// The next line that it prints.
    pub fn line(&mut self) -> Result<String, Error> {
        if self.output.buffer().is_empty() {
            let (pipe, limit) = (self.output.get_ref(), Timespec::try_from(PATIENCE).ok());
            let poll =
                || rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::IN)], limit.as_ref());
            if rustix::io::retry_on_intr(poll) == Ok(0) {
                return Err(self.failure("does not answer"));
            }
        }
        let mut line = String::new();
        match self.output.read_line(&mut line)? {
            0 => Err(self
                .early_end()
                .unwrap_or_else(|| self.failure("closed its output"))),
            _ => Ok(line.trim_end().into()),
        }
    }

    /// The next line that it prints, as JSON.
    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, Error> {
        let line = self.line()?;
        serde_json::from_str(&line).map_err(|why| self.failure(&format!("printed {line:?}: {why}")))
    }

    /// How many bytes it has written to its standard error.
    pub fn log_length(&self) -> io::Result<usize> {
        Ok(self.errors.metadata()?.len() as usize)
    }

    /// Those bytes.
    pub fn log(&self) -> io::Result<Vec<u8>> {
        let mut log = vec![0; self.log_length()?];
        self.errors.read_exact_at(&mut log, 0).map(|()| log)
    }

    /// Waits until something that the process is to do has happened.
    pub fn wait_until(&mut self, mut ready: impl FnMut(&Self) -> bool) -> Result<(), Error> {
        let start = Instant::now();
        while !ready(self) {
            if self.process.try_wait()?.is_some() || start.elapsed() > PATIENCE {
                return Err(self.failure("did not become ready"));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// Whether it has not ended. Until this says that it has, its id cannot pass to another process.
    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Asks it to end, and waits a few seconds for that.
    pub fn end(&mut self) {
        self.signal(Signal::TERM);
        self.exit_within(GRACE);
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            let _ = rustix::process::kill_process(Pid::from_child(&self.process), signal);
        }
    }

    /// The CPU time that it has used.
    pub fn cpu_time(&self) -> Duration {
        let (mut clock, mut time) = (
            0,
            libc::timespec {
                tv_sec: 0,
                tv_nsec: 0,
            },
        );
        // SAFETY: both results are valid to write. If the process is gone, they stay zero.
        unsafe {
            if libc::clock_getcpuclockid(self.pid(), &mut clock) == 0 {
                libc::clock_gettime(clock, &mut time);
            }
        }
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// For when something has gone wrong: the error to report if this process has ended, or soon does.
    pub(crate) fn early_end(&mut self) -> Option<Error> {
        let status = self.exit_within(Duration::from_millis(200))?;
        Some(self.failure(&format!("ended early ({status})")))
    }

    fn exit_within(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        while self.is_running() && start.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.process.try_wait().ok()?
    }

    /// An error that says `what` it did, and quotes the end of its log.
    pub fn failure(&self, what: &str) -> Error {
        let log = self.log().unwrap_or_default();
        let printed = String::from_utf8_lossy(&log);
        let lines = printed
            .lines()
            .skip(printed.lines().count().saturating_sub(QUOTED_LINES))
            .map(|line| format!("\n  {}", printable(line)));
        Error::Program {
            program: self.name.clone(),
            problem: lines.fold(what.into(), |all, line| all + &line),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
