//! The kinds of change that Cotenant makes to a host, and how each is undone.
//!
//! An undo can be repeated, and puts back only what is still ours: a value that someone else has
//! changed since is theirs.

use crate::census::with_descendants;
use crate::core_sched::CookieChange;
use crate::cpufreq::CapChange;
use crate::resctrl::GroupChange;
use crate::sched::{self, SchedClass, Thread};
use crate::{FamilyChange, Host, Launch, Mark, Own, Process, StopChange, cgroup, failed};
use cotenant_base::CpuSet;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

/// A change that may have been made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    /// A runtime's workers were given another affinity or class.
    Threads(Box<ThreadChange>),
    /// An unmodified program's threads were.
    Family(Box<FamilyChange>),
    /// A cgroup was frozen.
    Frozen {
        /// Its folder.
        cgroup: PathBuf,
    },
    /// Processes were stopped.
    Stopped(StopChange),
    /// A program was started for a measurement.
    Launched(Launch),
    /// A cgroup of ours was made, and processes were moved into it from its parent.
    MadeCgroup {
        /// Its folder.
        cgroup: PathBuf,
    },
    /// Someone else's cgroup was made idle.
    IdledCgroup {
        /// Its folder.
        cgroup: PathBuf,
        /// The weight that it had, which Linux forgets.
        weight: String,
    },
    /// A cgroup's quota or CPUs were set.
    CgroupSetting(cgroup::SettingChange),
    /// A resctrl group was made, or was given members.
    Resctrl(GroupChange),
    /// The frequency of some CPUs was capped.
    FrequencyCap(CapChange),
    /// Threads were given a core-scheduling cookie.
    Cookie(CookieChange),
    /// The daemon's socket was made.
    Socket {
        /// Its path.
        path: PathBuf,
    },
}

/// What some threads of a process had, and what they may be given.
///
/// Threads and descendants that start later inherit our settings. They go back to what the first of
/// the changed threads had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadChange {
    process: Process,
    before: Vec<Settings>,
    /// Threads of the family that were there already, and are not changed.
    bystanders: HashSet<i32>,
    /// If the process is given this, its descendants are found after it has exited too.
    pub mark: Option<Mark>,
    /// The affinities that threads may be given.
    pub masks: Vec<CpuSet>,
    /// Threads may also be pinned to any one of these CPUs.
    pub pins: CpuSet,
    /// The classes that threads may be given.
    pub classes: Vec<SchedClass>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    tid: i32,
    #[serde(flatten)]
    own: Own,
}

impl ThreadChange {
    /// Notes what `threads` have now. They are to be given nothing yet.
    pub fn of(host: &Host, process: Process, threads: &[Thread]) -> io::Result<Self> {
        let permitted = host.trees().permitted(process.pid);
        let settings = |thread: &Thread| {
            Ok(Settings {
                tid: thread.tid,
                own: Own::seen(thread.affinity()?, permitted, thread.class()?),
            })
        };
        let others = host
            .family_threads(process.pid)
            .into_iter()
            .filter(|t| !threads.contains(t));
        Ok(Self {
            process,
            before: threads.iter().map(settings).collect::<io::Result<_>>()?,
            bystanders: others.map(|thread| thread.tid).collect(),
            mark: None,
            masks: Vec::new(),
            pins: CpuSet::EMPTY,
            classes: Vec::new(),
        })
    }

    /// The threads that were changed, and those that have started since.
    fn affected(&self, host: &Host) -> Vec<Thread> {
        let family = with_descendants(&host.residents(), |resident| {
            let is_marked = |mark| Mark::on(resident.process.pid) == Some(mark);
            resident.process == self.process || self.mark.is_some_and(is_marked)
        });
        let threads = family.iter().flat_map(|process| host.threads(process.pid));
        threads
            .filter(|thread| !self.bystanders.contains(&thread.tid))
            .collect()
    }

    /// Whether this is an affinity that we may have given.
    fn is_our_affinity(&self, cpus: &CpuSet) -> bool {
        self.masks.contains(cpus) || cpus.len() == 1 && cpus.is_subset(&self.pins)
    }

    fn undo(&self, host: &Host) -> io::Result<()> {
        // A thread that starts during a pass may inherit from one that the pass has yet to reach.
        let (mut done, mut result) = (HashSet::new(), Ok(()));
        for _ in 0..8 {
            let mut changed = false;
            for thread in self
                .affected(host)
                .into_iter()
                .filter(|thread| done.insert(*thread))
            {
                match self.undo_thread(thread) {
                    Ok(was_ours) => changed |= was_ours,
                    Err(error) if sched::is_gone(&error) => {}
                    Err(error) => result = Err(sched::not_restored(thread, &error)),
                }
            }
            if !changed {
                break;
            }
        }
        if let Some(mark) = self.mark.filter(|_| result.is_ok()) {
            host.residents()
                .iter()
                .for_each(|resident| mark.take_off(resident.process.pid));
        }
        result
    }

    fn undo_thread(&self, thread: Thread) -> io::Result<bool> {
        let own = self
            .before
            .iter()
            .find(|settings| settings.tid == thread.tid);
        let Some(Settings { own: before, .. }) = own.or(self.before.first()) else {
            return Ok(false);
        };
        let (cpus, class) = (thread.affinity()?, thread.class()?);
        let our_class = class != before.class && self.classes.contains(&class);
        let class_restored = match our_class {
            true => thread.restore_class(class, before.class),
            false => Ok(false),
        };
        if self.is_our_affinity(&cpus) {
            thread.restore_affinity(before.cpus)?;
        }
        Ok(class_restored? || thread.affinity()? != cpus)
    }
}

impl Change {
    pub(crate) fn undo(&self, host: &Host) -> io::Result<()> {
        let result = match self {
            Self::Threads(change) => change.undo(host),
            Self::Family(change) => change.undo(host),
            Self::Launched(launch) => launch.undo(host),
            Self::Cookie(change) => change.undo(host),
            Self::CgroupSetting(change) => change.undo(),
            Self::Resctrl(change) => change.undo(),
            Self::FrequencyCap(change) => change.undo(),
            Self::Frozen { cgroup } => cgroup::set_frozen(cgroup, false),
            Self::Stopped(change) => {
                change.undo(host);
                Ok(())
            }
            Self::MadeCgroup { cgroup } => {
                cgroup::dissolve(cgroup, cgroup.parent().unwrap_or(cgroup))
            }
            Self::IdledCgroup { cgroup, weight } => {
                cgroup::is_idle(cgroup).and_then(|ours| match ours {
                    true => cgroup::set_idle(cgroup, false)
                        .and_then(|()| cgroup::set_weight(cgroup, weight)),
                    false => Ok(()),
                })
            }
            Self::Socket { path } => path.symlink_metadata().and_then(|file| {
                match file.file_type().is_socket() && UnixStream::connect(path).is_err() {
                    true => {
                        std::fs::remove_file(path).map_err(|cause| failed("remove", path, cause))
                    }
                    false => Ok(()),
                }
            }),
        };
        // What is gone needs no undoing.
        result.or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}
