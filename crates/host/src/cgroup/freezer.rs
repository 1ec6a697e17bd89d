//! Freezing a cgroup, in v2 or under v1's freezer.

use crate::{read, write};
use std::io;
use std::path::{Path, PathBuf};

/// The file that freezes a cgroup, and what it takes for thawed and for frozen.
fn control(cgroup: &Path) -> (PathBuf, [&'static str; 2]) {
    let v1 = cgroup.join("freezer.state");
    match v1.exists() {
        true => (v1, ["THAWED", "FROZEN"]),
        false => (cgroup.join("cgroup.freeze"), ["0", "1"]),
    }
}

/// Whether this process could freeze the cgroup.
pub fn can_freeze(cgroup: &Path) -> bool {
    rustix::fs::access(control(cgroup).0, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Whether the cgroup is frozen, or on its way there.
pub fn is_frozen(cgroup: &Path) -> io::Result<bool> {
    let (file, [thawed, _]) = control(cgroup);
    Ok(read(&file)?.trim() != thawed)
}

/// Starts freezing the cgroup, or thaws it.
pub fn set_frozen(cgroup: &Path, frozen: bool) -> io::Result<()> {
    let (file, values) = control(cgroup);
    write(&file, values[usize::from(frozen)])
}
