//! A group of ours: making it, allotting to it, reading its counters, and removing it.

use super::change::GroupChange;
use super::schemata::Schemata;
use super::{Allotment, BE_GROUP, Error, LC_GROUP, Resctrl, files};
use crate::journal::Pen;
use crate::{Change, Entry, Journal};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How the name of every group of ours starts.
pub(super) const PREFIX: &str = "cotenant-";

/// A control group. If it is dropped and not closed, it stays until the journal is restored.
#[derive(Debug)]
pub struct Group {
    pub(super) resctrl: Resctrl,
    pub(super) folder: PathBuf,
    pub(super) pen: Pen,
    entry: Entry,
    change: Mutex<GroupChange>,
}

impl Group {
    /// Makes a group whose name starts with `cotenant-`, with the default [`Allotment`]. If other
    /// tools have taken every class, the error is [`Error::Full`].
    pub fn create(resctrl: &Resctrl, journal: &Journal, name: &str) -> Result<Self, Error> {
        let (mount, folder) = (&resctrl.mount, resctrl.mount.join(name));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !name.starts_with(PREFIX) || !name.chars().all(is_plain) {
            let why = format!(
                "{name:?} cannot name a resctrl group: it must start with {PREFIX} and have only \
                 letters, digits, `-`, `_` and `.`"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why).into());
        }
        // Checked first, or a crash would have the journal remove a group that is not ours.
        if folder.exists() {
            let why = format!(
                "{} exists already; if a dead daemon left it, run `cotenant restore`",
                folder.display()
            );
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, why).into());
        }
        let group = Self::record(resctrl, journal, name, true)?;
        if let Err(cause) = files::make(&folder) {
            let error = match cause.raw_os_error() {
                // EBUSY: the only free monitoring ids still have lines in the cache.
                Some(libc::ENOSPC | libc::EBUSY) => Error::Full {
                    name: name.into(),
                    why: files::last_status(mount).unwrap_or_else(|| cause.to_string()),
                },
                _ => files::refused(mount, "make", &folder, cause).into(),
            };
            journal.strike(&group.entry)?;
            return Err(error);
        }
        // Linux starts it with whatever ways are shareable or unused.
        match group.set(&Allotment::default()) {
            Ok(_) => Ok(group),
            Err(error) => group.close(journal).and(Err(error)).map_err(Error::Io),
        }
    }

    /// Takes up [`LC_GROUP`] or [`BE_GROUP`], only to add members. Closing it sends those back,
    /// and leaves the group and its other members.
    pub fn adopt(resctrl: &Resctrl, journal: &Journal, name: &str) -> Result<Self, Error> {
        if ![LC_GROUP, BE_GROUP].contains(&name) || !resctrl.has_group(name) {
            return Err(Error::Missing(format!(
                "{name:?} is not a group that `cotenant partition apply` has made in {}",
                resctrl.mount.display()
            )));
        }
        Ok(Self::record(resctrl, journal, name, false)?)
    }

    /// Takes up a group that an earlier run made, with that run's entry if it is in this journal.
    pub(super) fn resume(resctrl: &Resctrl, journal: &Journal, name: &str) -> io::Result<Self> {
        let folder = resctrl.mount.join(name);
        let mut changes = journal.changes()?.into_iter();
        let earlier = changes.find_map(|(entry, change)| match change {
            Change::Resctrl(change) if change.made && change.folder() == folder => {
                Some(Self::with(resctrl, journal, entry, change))
            }
            _ => None,
        });
        earlier.map_or_else(|| Self::record(resctrl, journal, name, true), Ok)
    }

    fn record(resctrl: &Resctrl, journal: &Journal, name: &str, made: bool) -> io::Result<Self> {
        let change = GroupChange {
            mount: resctrl.mount.clone(),
            name: name.into(),
            made,
            guests: Vec::new(),
        };
        let entry = journal.record(&Change::Resctrl(change.clone()))?;
        Ok(Self::with(resctrl, journal, entry, change))
    }

    fn with(resctrl: &Resctrl, journal: &Journal, entry: Entry, change: GroupChange) -> Self {
        Self {
            resctrl: resctrl.clone(),
            folder: change.folder(),
            pen: journal.pen(&entry),
            entry,
            change: change.into(),
        }
    }

    pub(super) fn change(&self) -> MutexGuard<'_, GroupChange> {
        self.change.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Changes what the group may use, and returns that as the hardware has rounded it.
    pub fn set(&self, allotment: &Allotment) -> io::Result<Allotment> {
        let unsupported = |why: Error| io::Error::new(io::ErrorKind::Unsupported, why.to_string());
        let invalid = |why: &str| {
            let why = format!("cannot allot to {}: {why}", self.folder.display());
            Err(io::Error::new(io::ErrorKind::InvalidInput, why))
        };
        if !self.change().made {
            return invalid("only `cotenant partition apply` changes it");
        }
        match allotment.ways {
            // AMD would take it, and the members would run with no cache.
            Some(0) => return invalid("the mask has no ways"),
            Some(_) => drop(self.resctrl.cache().map_err(unsupported)?),
            None => {}
        }
        if allotment.bandwidth_percent.is_some_and(|limit| limit < 100) {
            self.resctrl.bandwidth_steps().map_err(unsupported)?;
        }
        // A domain comes and goes with its CPUs, and Linux refuses a text that names an absent one.
        let mut now = Resctrl::at(&self.resctrl.mount).map_err(io::Error::other)?;
        if let Some(peak) = self.resctrl.bandwidth.as_ref().and_then(|b| b.peak) {
            now = now.with_peak_bandwidth(peak);
        }
        files::write_schemata(&now.mount, &self.folder, &now.schemata(allotment))?;
        Ok(now.allotment(&Schemata::of(&self.folder)?))
    }

    /// What the group may use now.
    pub fn allotment(&self) -> io::Result<Allotment> {
        Ok(self.resctrl.allotment(&Schemata::of(&self.folder)?))
    }

    /// The bytes that the group has in all L3 caches, if every one can tell.
    pub fn occupancy(&self) -> Option<u64> {
        self.total("llc_occupancy")
    }

    /// The bytes that it has moved to and from memory, if every cache can tell. The count may start
    /// again after a `None`.
    pub fn traffic(&self) -> Option<u64> {
        self.total("mbm_total_bytes")
    }

    fn total(&self, event: &str) -> Option<u64> {
        let mut domains = files::folders(&self.folder.join("mon_data"));
        domains.retain(|domain| files::name(domain).starts_with("mon_L3_"));
        let mut counts = domains.iter().map(|at| files::count(&at.join(event)));
        let first = counts.next()??;
        counts.try_fold(first, |sum, count| sum.checked_add(count?))
    }

    /// Undoes all that was done through this group.
    pub fn close(self, journal: &Journal) -> io::Result<()> {
        journal.revert(&self.entry, &Change::Resctrl(self.change().clone()))
    }
}
