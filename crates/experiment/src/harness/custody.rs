//! An experiment's journal, and the guardian that undoes it if the experiment is killed.

use super::Site;
use crate::Error;
use cotenant_host::{Host, Journal, JournalError};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

/// Dropping it leaves the journal to the guardian.
pub(super) struct Custody {
    pub journal: Journal,
    state_dir: PathBuf,
    /// It acts when its standard input ends, and only this process holds that.
    guardian: Child,
}

impl Custody {
    pub fn take(site: &Site) -> Result<Self, Error> {
        let state_dir = std::path::absolute(&site.state_dir)?;
        let journal = Journal::open(Host::this(), &state_dir).map_err(|error| match error {
            JournalError::InUse(_) => io::Error::other(format!(
                "another measurement or a daemon uses {state_dir:?}; wait for it to end, or choose \
                 another --state-dir"
            )),
            error => io::Error::other(error),
        })?;
        let detach = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
                // SAFETY: ignoring a signal involves no handler.
                unsafe { libc::signal(signal, libc::SIG_IGN) };
            }
            Ok(rustix::process::setsid().map(drop)?)
        };
        let mut command = Command::new(&site.cotenant);
        command.arg("guardian").arg(&state_dir);
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        // SAFETY: the closure makes only calls that are safe after a fork.
        let guardian = unsafe { command.pre_exec(detach) }.spawn();
        let guardian = guardian.map_err(|cause| Error::Program {
            program: "the guardian".into(),
            problem: format!("cannot be started: {cause}"),
        })?;
        let custody = Self {
            journal,
            state_dir,
            guardian,
        };
        custody.restore().map(|()| custody)
    }

    fn restore(&self) -> Result<(), Error> {
        match self.journal.restore()?.failures {
            failures if failures.is_empty() => Ok(()),
            failures => Err(Error::System(io::Error::other(format!(
                "{}\nto try again, run `cotenant restore --state-dir {:?}`",
                failures.join("\n"),
                self.state_dir
            )))),
        }
    }

    /// Undoes what is left, and ends the guardian.
    pub fn settle(mut self) -> Result<(), Error> {
        let restored = self.restore();
        let _ = self.guardian.kill();
        let _ = self.guardian.wait();
        restored
    }
}
