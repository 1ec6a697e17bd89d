//! Pausing processes with signals, where there is no freezer.

use crate::{Host, Process};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

/// Processes may have been stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopChange {
    processes: Vec<Process>,
    /// The `cotenant run` that stands between them and a shell.
    shield: Option<Process>,
}

impl StopChange {
    /// For those of `processes` that nobody else has stopped, except the shield.
    pub fn of(
        host: &Host,
        processes: impl Iterator<Item = Process>,
        shield: Option<Process>,
    ) -> Self {
        let ours = |process: &Process| Some(*process) != shield && !host.is_stopped(process.pid);
        Self {
            processes: processes.filter(ours).collect(),
            shield,
        }
    }

    /// Stops them.
    pub fn make(&self, host: &Host) {
        self.processes
            .iter()
            .for_each(|process| send(host, *process, Signal::STOP));
    }

    /// If the user has suspended the job meanwhile, the shell will continue its process group.
    pub(crate) fn undo(&self, host: &Host) {
        let group = |pid| rustix::process::getpgid(Pid::from_raw(pid)).ok();
        let shield = self
            .shield
            .filter(|shield| host.is_alive(*shield) && host.is_stopped(shield.pid));
        let suspended = shield.and_then(|shield| group(shield.pid));
        for process in &self.processes {
            if suspended.is_none() || group(process.pid) != suspended {
                send(host, *process, Signal::CONT);
            }
        }
    }
}

pub(crate) fn send(host: &Host, process: Process, signal: Signal) {
    let pidfd = Pid::from_raw(process.pid).map(|pid| pidfd_open(pid, PidfdFlags::empty()));
    // Checked after the descriptor was opened, so it is this process's and no successor's.
    let _ = match pidfd.filter(|_| host.is_alive(process)) {
        Some(Ok(pidfd)) => pidfd_send_signal(pidfd, signal),
        // With no descriptor to spare, a stopped process still has to be continued.
        Some(Err(_)) => Pid::from_raw(process.pid)
            .map_or(Ok(()), |pid| rustix::process::kill_process(pid, signal)),
        None => Ok(()),
    };
}
