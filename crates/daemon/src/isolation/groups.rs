//! Keeping tasks in resctrl groups. The hardware has few, so tasks that are to have the same share one.

use super::{Complaints, Hardware, Subject};
use crate::registry::Key;
use cotenant_abi::isolation::GroupStatus;
use cotenant_abi::now;
use cotenant_base::{Class, Nanos};
use cotenant_host::resctrl::{Allotment, BE_GROUP, Group, LC_GROUP, Resctrl};
use cotenant_host::{Host, Journal, Process};
use std::collections::HashSet;

#[derive(Clone, Copy, PartialEq)]
enum Wish {
    /// A group that `cotenant partition apply` has made.
    Applied(&'static str),
    Own(Allotment),
}

struct Held {
    group: Group,
    wish: Wish,
    /// As the hardware has rounded it.
    allotment: Allotment,
    tasks: Vec<Key>,
    members: HashSet<Process>,
    occupancy: Option<u64>,
    /// When its traffic was last read and what that was, and the bytes a second up to then.
    traffic: Option<(Nanos, u64)>,
    bandwidth: Option<u64>,
}

#[derive(Default)]
pub(super) struct Groups {
    held: Vec<Held>,
    /// Those for which no group could be had. Only a thorough round tries again.
    refused: Vec<Wish>,
}

/// `None` is the root group.
fn wish(
    hardware: &Hardware,
    resctrl: &Resctrl,
    is_applied: bool,
    subject: &Subject<'_>,
) -> Option<Wish> {
    let is_service = subject.class == Class::Lc;
    let applied = if is_service { LC_GROUP } else { BE_GROUP };
    let bandwidth_percent = subject.orders.bandwidth_percent.filter(|it| *it < 100);
    let ways = match &hardware.plan {
        Some(Ok(plan)) => Some(if is_service { &plan.lc } else { &plan.be }.mask),
        _ if is_applied && bandwidth_percent.is_none() => return Some(Wish::Applied(applied)),
        _ if is_applied => resctrl.allotment_of(applied).ok()?.ways,
        _ => (subject.orders.ways.filter(|_| hardware.ways != 0))
            .map(|mask| u64::from(mask) << hardware.ways.trailing_zeros())
            .filter(|mask| *mask != hardware.ways),
    };
    let allotment = Allotment {
        ways,
        bandwidth_percent,
    };
    (allotment != Allotment::default()).then_some(Wish::Own(allotment))
}

fn threads<'a>(host: &Host, members: impl Iterator<Item = &'a Process>) -> Vec<i32> {
    let living = members.filter(|process| host.is_alive(**process));
    let threads = living.flat_map(|process| host.threads(process.pid));
    threads.map(|thread| thread.tid).collect()
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn apply(
        &mut self,
        hardware: &Hardware,
        (host, journal): (&Host, &Journal),
        subjects: &[Subject<'_>],
        thorough: bool,
        complaints: &mut Complaints,
    ) {
        let Some(resctrl) = &hardware.resctrl else {
            return;
        };
        let is_applied = super::hardware::is_partitioned(resctrl);
        let mut wanted: Vec<(Wish, Vec<&Subject<'_>>)> = Vec::new();
        for subject in subjects {
            let Some(wish) = wish(hardware, resctrl, is_applied, subject) else {
                continue;
            };
            match wanted.iter_mut().find(|(other, _)| *other == wish) {
                Some((_, alike)) => alike.push(subject),
                None => wanted.push((wish, vec![subject])),
            }
        }
        // Threads go back to the applied group that they came from, and only then out of that.
        self.held
            .sort_by_key(|held| matches!(held.wish, Wish::Applied(_)));
        self.refused.retain(|_| !thorough);
        self.repurpose(&wanted, journal, complaints);
        for (wish, _) in &wanted {
            if !self.refused.contains(wish) && !self.held.iter().any(|held| held.wish == *wish) {
                match self.open(resctrl, journal, *wish) {
                    Ok(held) => self.held.push(held),
                    Err(why) => {
                        complaints.note(format_args!("going on without a resctrl group: {why}"));
                        self.refused.push(*wish);
                    }
                }
            }
        }
        for held in &mut self.held {
            let found = wanted.iter().find(|(wish, _)| *wish == held.wish);
            let subjects = found.map_or(&[][..], |(_, subjects)| subjects);
            held.seat(host, subjects, thorough, complaints);
        }
    }

    /// Closes the groups that nobody wants. One whose tasks now want something new is given that
    /// instead, which spares moving every thread.
    fn repurpose(
        &mut self,
        wanted: &[(Wish, Vec<&Subject<'_>>)],
        journal: &Journal,
        complaints: &mut Complaints,
    ) {
        let is_wanted = |held: &mut Held| {
            wanted.iter().any(|(wish, _)| *wish == held.wish) && held.group.folder().is_dir()
        };
        let spare: Vec<_> = self.held.extract_if(.., |held| !is_wanted(held)).collect();
        for mut held in spare {
            let heir = wanted.iter().find_map(|(wish, subjects)| {
                let is_new = !self.held.iter().any(|other| other.wish == *wish);
                let is_ours = subjects.iter().any(|it| held.tasks.contains(&it.key));
                match (held.wish, *wish) {
                    (Wish::Own(old), Wish::Own(new)) if is_new && is_ours && old != new => {
                        Some(new)
                    }
                    _ => None,
                }
            });
            match heir.and_then(|new| Some((new, complaints.check(held.group.set(&new))?))) {
                Some((new, rounded)) => {
                    (held.wish, held.allotment) = (Wish::Own(new), rounded);
                    self.held.push(held);
                }
                None => drop(complaints.check(held.group.close(journal))),
            }
        }
    }

    fn open(&self, resctrl: &Resctrl, journal: &Journal, wish: Wish) -> Result<Held, String> {
        let group = match wish {
            Wish::Applied(name) => Group::adopt(resctrl, journal, name),
            Wish::Own(_) => {
                let mut names = (1..).map(|it| format!("cotenant-{}-{it}", std::process::id()));
                let name = names.find(|name| !resctrl.has_group(name));
                Group::create(resctrl, journal, &name.expect("there is no end of names"))
            }
        };
        let group = group.map_err(|why| why.to_string())?;
        let allotment = match wish {
            Wish::Applied(_) => group.allotment(),
            Wish::Own(allotment) => group.set(&allotment),
        };
        match allotment {
            Ok(allotment) => Ok(Held {
                group,
                wish,
                allotment,
                tasks: Vec::new(),
                members: HashSet::new(),
                occupancy: None,
                traffic: None,
                bandwidth: None,
            }),
            Err(why) => {
                let _ = group.close(journal);
                Err(why.to_string())
            }
        }
    }

    pub fn status(&self, name: impl Fn(Key) -> Option<String>) -> Vec<GroupStatus> {
        let status = |held: &Held| GroupStatus {
            name: (held
                .group
                .folder()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy())
            .into(),
            tasks: held.tasks.iter().copied().filter_map(&name).collect(),
            ways: held.allotment.ways,
            bandwidth_percent: held.allotment.bandwidth_percent,
            occupancy: held.occupancy,
            bandwidth: held.bandwidth,
        };
        self.held.iter().map(status).collect()
    }
}

impl Held {
    /// New threads and children inherit the group, so only a thorough round looks at old members.
    fn seat(
        &mut self,
        host: &Host,
        subjects: &[&Subject<'_>],
        thorough: bool,
        complaints: &mut Complaints,
    ) {
        self.tasks = subjects.iter().map(|subject| subject.key).collect();
        let members = subjects.iter().flat_map(|it| it.members.iter().copied());
        let before = std::mem::replace(&mut self.members, members.collect());
        let leaving = threads(host, before.difference(&self.members));
        if !leaving.is_empty() {
            complaints.check(self.group.release(&leaving));
        }
        let is_due = |process: &&Process| thorough || !before.contains(process);
        let coming = threads(host, self.members.iter().filter(is_due));
        let left =
            (!coming.is_empty()).then(|| complaints.check(self.group.enter_threads(&coming)));
        if left.flatten().is_some_and(|left| !left.is_empty()) {
            complaints.note("some threads are in another tool's resctrl group, and are left there");
        }
        if thorough {
            self.measure();
        }
    }

    fn measure(&mut self) {
        self.allotment = self.group.allotment().unwrap_or(self.allotment);
        self.occupancy = self.group.occupancy();
        let traffic = self.group.traffic().map(|bytes| (now(), bytes));
        let before = std::mem::replace(&mut self.traffic, traffic);
        self.bandwidth = before.zip(traffic).and_then(|((then, old), (at, new))| {
            Some((new.checked_sub(old)? as f64 * 1e9 / (at - then).0.max(1) as f64) as u64)
        });
    }
}
