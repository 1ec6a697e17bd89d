//! Core scheduling: Linux runs two threads on one core at once only if they have the same *cookie*.
//!
//! What this relies on, from `Documentation/admin-guide/hw-vuln/core-scheduling.rst` and
//! `kernel/sched/core_sched.c`:
//!
//! - A thread's cookie passes to the threads and processes that it starts, and survives `exec`.
//! - A cookie cannot be named, only copied from the calling thread. So a thread of ours keeps each.
//! - No command removes one, but a thread that has none can copy that.
//! - Reading one gives a hash of its address, which another may get once no thread has this one.
//! - Copying to a whole process replaces whatever its threads had, so this goes thread by thread.

mod cookies;
mod kernel;
#[cfg(test)]
mod tests;

pub use cookies::Cookies;

use crate::sched::{self, Thread};
use crate::{Host, Process};
use kernel::{Kernel, Linux, NONE};
use serde::{Deserialize, Serialize};
use std::io;

/// Why core scheduling cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Absence {
    /// It came with Linux 5.14, and is a build option.
    #[error("this kernel is older than 5.14, or was built without CONFIG_SCHED_CORE")]
    NotBuilt,
    /// There is nothing for it to do.
    #[error("no core has more than one CPU online")]
    NoSiblings,
    /// Such a process could give cookies, and not take them back.
    #[error("this process was started with a core-scheduling cookie")]
    OwnCookie,
    /// A sandbox, most likely.
    #[error("prctl(PR_SCHED_CORE) is refused: {0}")]
    Refused(String),
}

/// Whether this process can use core scheduling. It changes nothing.
pub fn probe() -> Result<(), Absence> {
    probe_with(&Linux)
}

fn probe_with(kernel: &dyn Kernel) -> Result<(), Absence> {
    match kernel.cookie_of(Thread::current()) {
        Ok(NONE) => Ok(()),
        Ok(_) => Err(Absence::OwnCookie),
        Err(error) => Err(match error.raw_os_error() {
            Some(libc::EINVAL) => Absence::NotBuilt,
            Some(libc::ENODEV) => Absence::NoSiblings,
            _ => Absence::Refused(error.to_string()),
        }),
    }
}

/// Threads that had no cookie may have been given this one, and passed it on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CookieChange {
    cookie: u64,
    /// While one of these has a cookie of that number, it is ours and not a later one.
    witnesses: Vec<Process>,
}

impl CookieChange {
    pub(crate) fn undo(&self, host: &Host) -> io::Result<()> {
        self.undo_with(host, &Linux)
    }

    fn undo_with(&self, host: &Host, kernel: &dyn Kernel) -> io::Result<()> {
        let is_ours = |cookie| cookie == self.cookie;
        let alive = self.witnesses.iter().filter(|w| host.is_alive(**w));
        let mut threads = alive.flat_map(|witness| host.threads(witness.pid));
        if !threads.any(|thread| kernel.cookie_of(thread).is_ok_and(is_ours)) {
            return Ok(());
        }
        if probe_with(kernel) == Err(Absence::OwnCookie) {
            return Err(io::Error::other(
                "a process that has a core-scheduling cookie cannot take one off another; run \
                 `cotenant restore` from a shell that has none",
            ));
        }
        // The witnesses come last, so that another attempt can go on where this one fails.
        let clear = |last: bool| {
            let threads = || {
                let all = host.residents().into_iter().map(|found| found.process);
                let due = all.filter(|process| last || !self.witnesses.contains(process));
                due.flat_map(|process| host.threads(process.pid)).collect()
            };
            let visible = |thread| Ok(kernel.cookie_of(thread).is_ok_and(is_ours));
            replace(threads, visible, |thread| kernel.share_to(thread))
        };
        clear(false).and(clear(true))
    }
}

/// Calls `give` for each thread that is `due`, going on past any that fail.
fn replace(
    threads: impl Fn() -> Vec<Thread>,
    mut due: impl FnMut(Thread) -> io::Result<bool>,
    give: impl Fn(Thread) -> io::Result<()>,
) -> io::Result<()> {
    // A thread that starts during a pass may inherit from one that the pass has yet to reach.
    let mut result = Ok(());
    for _ in 0..8 {
        let mut changed = false;
        for thread in threads() {
            match due(thread).and_then(|due| due.then(|| give(thread)).transpose()) {
                Ok(given) => changed |= given.is_some(),
                Err(error) if sched::is_gone(&error) => {}
                Err(error) => {
                    let what = format!("cannot set the cookie of thread {}: {error}", thread.tid);
                    result = Err(io::Error::new(error.kind(), what));
                }
            }
        }
        if !changed {
            break;
        }
    }
    result
}
