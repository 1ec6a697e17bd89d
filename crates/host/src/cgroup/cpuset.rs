//! The CPUs of a cgroup's cpuset.
//!
//! `cpuset.mems` is never written, since v2 would then move all the members' memory at once.

use super::setting::{Check, Setting, find};
use crate::{Journal, failed, read};
use cotenant_base::CpuSet;
use std::io;
use std::path::Path;

/// The CPUs that a cgroup's members may run on. Before Linux 6.2, each change also resets their
/// own affinities.
#[derive(Debug)]
pub struct Cpuset {
    setting: Setting,
    cpus: Option<CpuSet>,
}

impl Cpuset {
    /// Notes the CPUs that the cgroup has. In v1 the folder is the one in the `cpuset` tree.
    pub fn take(journal: &Journal, folder: &Path) -> io::Result<Self> {
        // The second name is v1's under the mount option `noprefix`.
        let file = find(folder, "cpuset", &["cpuset.cpus", "cpus"])?;
        if read(&folder.join("cpuset.cpus.partition")).is_ok_and(|kind| kind.trim() != "member") {
            let why = format!(
                "{} is a cpuset partition, whose CPUs cannot change without changing its \
                 neighbours'; use a cgroup inside it",
                folder.display()
            );
            return Err(io::Error::new(io::ErrorKind::Unsupported, why));
        }
        Ok(Self {
            setting: Setting::take(journal, &file)?,
            cpus: None,
        })
    }

    /// Confines the cgroup to those of `cpus` that it had. It is an error if there are none.
    pub fn set(&mut self, journal: &Journal, cpus: CpuSet) -> io::Result<()> {
        let held = self.setting.hold(journal, |file, own| {
            let own = match own {
                "" => inherited(file)?,
                own => parse(file, own)?,
            };
            match cpus & own {
                both if !both.is_empty() => Ok(both.to_string()),
                _ => Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    format!(
                        "{} would be empty: it allows CPUs {own}, and none of {:?}",
                        file.display(),
                        cpus.to_string()
                    ),
                )),
            }
        });
        held.map_err(|error| match error.kind() {
            io::ErrorKind::ResourceBusy => io::Error::new(
                error.kind(),
                format!("{error}; in v1 a cpuset must keep the CPUs of the cgroups inside it"),
            ),
            _ => error,
        })?;
        self.cpus = Some(cpus);
        Ok(())
    }

    /// Looks whether someone else has written the CPUs, and repairs them the first few times.
    pub fn check(&mut self, journal: &Journal) -> io::Result<Check> {
        self.cpus.map_or(Ok(()), |cpus| self.set(journal, cpus))?;
        Ok(self.setting.report())
    }

    /// Whether the other writer has won, so that [`set`](Self::set) does nothing.
    pub fn has_yielded(&self) -> bool {
        self.setting.has_yielded()
    }

    /// Puts back the cgroup's own CPUs, if ours are still in place. A v2 cgroup that listed none
    /// and has members gets its parent's, since Linux does not let it list none again.
    pub fn close(self, journal: &Journal) -> io::Result<()> {
        self.setting.close(journal)
    }
}

/// What a v2 cgroup has while this, its `cpuset.cpus`, is empty.
pub(super) fn inherited(file: &Path) -> io::Result<CpuSet> {
    let parents = file.with_file_name("../cpuset.cpus.effective");
    parse(&parents, read(&parents)?.trim())
}

fn parse(file: &Path, list: &str) -> io::Result<CpuSet> {
    (list.parse()).map_err(|why| failed("understand", file, io::Error::other(why)))
}
