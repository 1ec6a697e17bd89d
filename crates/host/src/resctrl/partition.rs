//! Putting a [`Plan`] into effect, wholly or not at all.

use super::members::whereabouts;
use super::{BE_GROUP, Error, Group, LC_GROUP, Plan, Resctrl, files};
use crate::census::with_descendants;
use crate::{Host, Journal, Process, read};
use std::collections::HashSet;
use std::io;

/// A group, with the schemata that it had if it was there before.
type Taken = (Group, Option<String>);

impl Resctrl {
    /// Makes [`LC_GROUP`] and [`BE_GROUP`], or resizes them, and moves in every thread of the `lc`
    /// and `be` processes and of their descendants. It returns the threads that stay in other tools'
    /// groups. The groups last until the journal is restored.
    pub fn apply(
        &self,
        journal: &Journal,
        plan: &Plan,
        lc: &[Process],
        be: &[Process],
    ) -> Result<Vec<i32>, Error> {
        let places = whereabouts(&self.mount)?;
        let (mut taken, mut offered) = (Vec::<Taken>::new(), HashSet::new());
        let mut attempt = || {
            for name in [LC_GROUP, BE_GROUP] {
                taken.push(self.take(journal, name)?);
            }
            for ((group, _), part) in taken.iter().zip([&plan.lc, &plan.be]) {
                files::write_schemata(&self.mount, group.folder(), &part.schemata)?;
            }
            let mut left = Vec::new();
            for ((group, _), (own, others)) in taken.iter().zip([(lc, be), (be, lc)]) {
                left.extend(enter_families(group, own, others, &mut offered)?);
            }
            Ok(left)
        };
        attempt().map_err(|error: Error| {
            let mut results = Vec::new();
            for (tid, place) in whereabouts(&self.mount).unwrap_or_default() {
                let home = places.get(&tid).unwrap_or(&self.mount);
                if offered.contains(&tid) && *home != place {
                    results.push(files::move_threads(&self.mount, home, &[tid]));
                }
            }
            results.extend(taken.into_iter().map(|(group, before)| match before {
                Some(text) => files::write_schemata(&self.mount, group.folder(), &text),
                None => group.close(journal),
            }));
            match results.into_iter().find_map(Result::err) {
                None => error,
                Some(second) => Error::Io(io::Error::other(format!(
                    "{error}; and then {second}; run `cotenant partition remove`"
                ))),
            }
        })
    }

    /// Removes both groups, even if the journal that made them is lost, and returns how many there
    /// were. Their members go to the root.
    pub fn remove(&self, journal: &Journal) -> io::Result<usize> {
        let mut removed = 0;
        for name in [BE_GROUP, LC_GROUP] {
            removed += usize::from(self.has_group(name));
            Group::resume(self, journal, name)?.close(journal)?;
        }
        Ok(removed)
    }

    fn take(&self, journal: &Journal, name: &str) -> Result<Taken, Error> {
        if !self.has_group(name) {
            return Ok((Group::create(self, journal, name)?, None));
        }
        let before = read(&self.mount.join(name).join("schemata"))?;
        Ok((Group::resume(self, journal, name)?, Some(before)))
    }
}

/// A descendant that is among `others` is left out, with its own descendants.
fn enter_families(
    group: &Group,
    own: &[Process],
    others: &[Process],
    offered: &mut HashSet<i32>,
) -> io::Result<Vec<i32>> {
    let (host, mut left) = (Host::this(), Vec::new());
    // A thread that starts during a pass may inherit from one that the pass has yet to reach.
    for _ in 0..8 {
        let mut residents = host.residents();
        residents.retain(|resident| !others.contains(&resident.process));
        let family = with_descendants(&residents, |resident| own.contains(&resident.process));
        let threads = family.iter().flat_map(|process| host.threads(process.pid));
        let new: Vec<_> = (threads.map(|thread| thread.tid))
            .filter(|tid| offered.insert(*tid))
            .collect();
        if new.is_empty() {
            break;
        }
        left.extend(group.enter_threads(&new)?);
    }
    Ok(left)
}
