//! Moving threads into a group and out of it. Membership is by thread, and new threads inherit it.

use super::change::Guest;
use super::group::PREFIX;
use super::{BE_GROUP, Group, LC_GROUP, Resctrl, files};
use crate::{Change, Host};
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

/// The group of every thread that is not in the root, or is in one of the root's monitoring
/// groups, which a move would take it out of.
pub(super) fn whereabouts(mount: &Path) -> io::Result<HashMap<i32, PathBuf>> {
    let mut groups = files::groups(mount);
    groups.extend(files::folders(&mount.join("mon_groups")));
    let mut places = HashMap::new();
    for group in groups {
        let members = files::members(&group)?.into_iter();
        places.extend(members.map(|tid| (tid, group.clone())));
    }
    Ok(places)
}

/// A name such as `cotenant-1234-be` belongs to the process with that id.
fn is_ours(group: &Path) -> bool {
    files::name(group).strip_prefix(PREFIX).is_some_and(|rest| {
        let maker = rest.split_once('-').and_then(|(pid, _)| pid.parse().ok());
        maker.is_none_or(|pid: u32| pid == std::process::id())
    })
}

impl Resctrl {
    /// The name of the other tool's group that a thread is in, which keeps it out of ours.
    pub fn foreign_group_of(&self, tid: i32) -> io::Result<Option<String>> {
        let group = whereabouts(&self.mount)?.remove(&tid);
        Ok(group.filter(|it| !is_ours(it)).map(|it| files::name(&it)))
    }
}

impl Group {
    /// Moves one thread in, and returns false if it stays in another tool's group.
    pub fn enter(&self, tid: i32) -> io::Result<bool> {
        Ok(self.enter_threads(&[tid])?.is_empty())
    }

    /// Moves threads in, and returns those that stay in another tool's group. A thread that has
    /// exited is no error. Each call has Linux list every group's members, so pass many at once.
    pub fn enter_threads(&self, tids: &[i32]) -> io::Result<Vec<i32>> {
        let (host, mount) = (Host::this(), &self.resctrl.mount);
        let places = whereabouts(mount)?;
        let (movable, left): (Vec<i32>, _) =
            (tids.iter()).partition(|tid| places.get(tid).is_none_or(|group| is_ours(group)));

        let mut change = self.change();
        let (mut widened, mut seen) = (change.clone(), HashSet::new());
        for tid in &movable {
            let is_here = places.get(tid) == Some(&self.folder);
            let from = places.get(tid).map(|group| files::name(group));
            let from = from.filter(|name| [LC_GROUP, BE_GROUP].contains(&&**name));
            // Removing a group sends its members to the root, with no list of them.
            if change.made && (is_here || from.is_none()) {
                continue;
            }
            let owner = host.owner_of(*tid).and_then(|pid| host.process(pid).ok());
            let Some(process) = owner.filter(|process| seen.insert((*process, is_here))) else {
                continue;
            };
            // One that is here already is ours only if it inherited its place from a guest. It is
            // listed since its parent may exit.
            let from = match is_here {
                true => change.guest(process.pid).map(|parent| parent.from.clone()),
                false => Some(from),
            };
            if widened.guests.iter().all(|guest| guest.process != process) {
                (widened.guests).extend(from.map(|from| Guest { process, from }));
            }
        }
        if widened != *change {
            widened.guests.retain(|guest| host.is_alive(guest.process));
            self.pen.write(&Change::Resctrl(widened.clone()))?;
            *change = widened;
        }

        let mut outside = movable;
        outside.retain(|tid| places.get(tid) != Some(&self.folder));
        files::move_threads(mount, &self.folder, &outside).map(|()| left)
    }

    /// Sends back those of the threads that are still here, and that we brought: to the root, or
    /// to the static partition's group if they came from there.
    pub fn release(&self, tids: &[i32]) -> io::Result<()> {
        let members = HashSet::<i32>::from_iter(self.members()?);
        let here = tids.iter().copied().filter(|tid| members.contains(tid));
        self.change().send_back(here)
    }

    /// The threads in the group.
    pub fn members(&self) -> io::Result<Vec<i32>> {
        files::members(&self.folder)
    }
}
