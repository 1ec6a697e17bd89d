//! One file of a cgroup that we hold at a value, while systemd or the kubelet may write it too.

use crate::{Change, Entry, Journal, failed, read, write};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};

/// How often our value is put back, so that an operator who insists wins.
const REPAIRS: u32 = 3;

/// What has become of a value that we set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// There is nothing new.
    Intact,
    /// Someone wrote this. We have put ours back, within theirs, and will restore theirs.
    Repaired(String),
    /// Someone wrote this once too often. It stays, and we write no more.
    Yielded(String),
}

/// A cgroup's file was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettingChange {
    file: PathBuf,
    before: String,
    /// What we had written and what we were about to write, as Linux shows them.
    ours: Vec<String>,
}

impl SettingChange {
    pub(crate) fn undo(&self) -> io::Result<()> {
        match self.ours.contains(&value(&self.file)?) {
            true => put(&self.file, &self.before),
            false => Ok(()),
        }
    }
}

fn value(file: &Path) -> io::Result<String> {
    Ok(read(file)?.trim().to_owned())
}

fn put(file: &Path, value: &str) -> io::Result<()> {
    match write(file, &format!("{value}\n")) {
        // An empty v2 cpuset follows its parent, but Linux will not empty one that has members
        // (`validate_change` in `kernel/cgroup/cpuset.c`). The parent's CPUs are the nearest thing.
        Err(error) if value.is_empty() && error.kind() == io::ErrorKind::StorageFull => {
            write(file, &super::cpuset::inherited(file)?.to_string())
        }
        written => written,
    }
}

#[derive(Debug)]
pub(super) struct Setting {
    change: SettingChange,
    /// What the file should hold.
    expected: String,
    /// `None` once we have yielded.
    entry: Option<Entry>,
    repairs: u32,
    unreported: Check,
}

impl Setting {
    pub fn take(journal: &Journal, file: &Path) -> io::Result<Self> {
        let file = std::path::absolute(file).map_err(|cause| failed("find", file, cause))?;
        let change = SettingChange {
            before: value(&file)?,
            ours: Vec::new(),
            file,
        };
        Ok(Self {
            entry: Some(journal.record(&Change::CgroupSetting(change.clone()))?),
            expected: change.before.clone(),
            change,
            repairs: 0,
            unreported: Check::Intact,
        })
    }

    pub fn has_yielded(&self) -> bool {
        self.entry.is_none()
    }

    /// Makes the file hold what `wanted` works out from it and the owner's latest value.
    pub fn hold(
        &mut self,
        journal: &Journal,
        wanted: impl FnOnce(&Path, &str) -> io::Result<String>,
    ) -> io::Result<()> {
        let Some(entry) = &self.entry else {
            return Ok(());
        };
        let now = value(&self.change.file)?;
        let was_overwritten = now != self.expected;
        if was_overwritten {
            self.expected.clone_from(&now);
            self.change.before.clone_from(&now);
            self.change.ours.clear();
            journal.amend(entry, &Change::CgroupSetting(self.change.clone()))?;
        }
        let wanted = match wanted(&self.change.file, &self.change.before) {
            Ok(wanted) if wanted == now => return Ok(()),
            Ok(wanted) if !was_overwritten || self.repairs < REPAIRS => wanted,
            Err(error) if !was_overwritten => return Err(error),
            // Their value leaves no room for ours, or they insist.
            _ => {
                journal.strike(entry)?;
                (self.entry, self.unreported) = (None, Check::Yielded(now));
                return Ok(());
            }
        };
        self.change.ours = vec![now.clone(), wanted.clone()];
        (self.change.ours).retain(|ours| *ours != self.change.before);
        journal.amend(entry, &Change::CgroupSetting(self.change.clone()))?;
        put(&self.change.file, &wanted)?;
        self.expected = wanted;
        if was_overwritten {
            (self.repairs, self.unreported) = (self.repairs + 1, Check::Repaired(now));
        }
        Ok(())
    }

    pub fn report(&mut self) -> Check {
        std::mem::replace(&mut self.unreported, Check::Intact)
    }

    pub fn close(self, journal: &Journal) -> io::Result<()> {
        let change = Change::CgroupSetting(self.change);
        (self.entry.iter()).try_for_each(|entry| journal.revert(entry, &change))
    }
}

/// The first of `names` that the cgroup has, or else what to do about the controller.
pub(super) fn find(folder: &Path, controller: &str, names: &[&str]) -> io::Result<PathBuf> {
    let mut files = names.iter().map(|name| folder.join(name));
    files.find(|file| file.exists()).ok_or_else(|| {
        let why = format!(
            "{} has no {}; that takes a cgroup below the root, with the {controller} controller \
             enabled in its parent's cgroup.subtree_control or in v1's {controller} tree",
            folder.display(),
            names[0],
        );
        io::Error::new(io::ErrorKind::Unsupported, why)
    })
}
