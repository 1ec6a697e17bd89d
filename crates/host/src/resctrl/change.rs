//! What the journal holds about a group, and how it is undone.

use super::files;
use crate::{Host, Process};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::PathBuf;

/// A resctrl group was made, or was given members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupChange {
    pub(super) mount: PathBuf,
    pub(super) name: String,
    /// Whether the group itself goes, which sends all but the guests to the root.
    pub(super) made: bool,
    pub(super) guests: Vec<Guest>,
}

/// A process whose threads were moved in. Those that it starts inherit the group, and go back
/// with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Guest {
    pub process: Process,
    /// The group that it came from, unless that was the root.
    pub from: Option<String>,
}

impl GroupChange {
    pub(super) fn folder(&self) -> PathBuf {
        self.mount.join(&self.name)
    }

    /// The guest that a process is, or descends from.
    pub(super) fn guest(&self, pid: i32) -> Option<&Guest> {
        let host = Host::this();
        host.lineage(pid).find_map(|pid| {
            let mut guests = self.guests.iter();
            guests.find(|guest| guest.process.pid == pid && host.is_alive(guest.process))
        })
    }

    /// Sends members back to where they came from. In a group that we did not make, those who are
    /// not our guests stay.
    pub(super) fn send_back(&self, tids: impl Iterator<Item = i32>) -> io::Result<()> {
        let mut homes = BTreeMap::<PathBuf, Vec<i32>>::new();
        for tid in tids {
            let owner = || Host::this().owner_of(tid);
            let guest = (!self.guests.is_empty()).then(|| self.guest(owner()?));
            let guest = guest.flatten();
            if guest.is_some() || self.made {
                let home = guest.and_then(|guest| Some(self.mount.join(guest.from.as_ref()?)));
                let home = home.filter(|home| home.is_dir());
                let home = home.unwrap_or_else(|| self.mount.clone());
                homes.entry(home).or_default().push(tid);
            }
        }
        (homes.iter()).try_for_each(|(home, tids)| files::move_threads(&self.mount, home, tids))
    }

    pub(crate) fn undo(&self) -> io::Result<()> {
        let (folder, mut seen) = (self.folder(), HashSet::new());
        // A thread that starts during a pass may inherit from one that the pass has yet to reach.
        let passes = if self.guests.is_empty() { 0 } else { 4 };
        let sent = (0..passes).try_for_each(|_| {
            let members = files::members(&folder)?.into_iter();
            self.send_back(members.filter(|tid| seen.insert(*tid)))
        });
        match self.made {
            true => files::remove(&folder),
            false => sent,
        }
    }
}
