//! Carrying out a static partition and the slow policies' orders on the hardware: cache ways and
//! bandwidth limits, clocks, and the node of a job's memory. A job's cgroup is the registry's matter.

mod clocks;
mod groups;
mod hardware;
mod mover;

pub(crate) use hardware::Hardware;

use crate::registry::Key;
use crate::scheduler::Orders;
use clocks::Clocks;
use cotenant_abi::isolation::GroupStatus;
use cotenant_base::{Class, printable};
use cotenant_host::{Host, Journal, Process};
use groups::Groups;
use mover::Mover;
use std::collections::HashSet;
use std::fmt::Display;

/// A task, with what is wanted for it.
pub(crate) struct Subject<'a> {
    pub key: Key,
    pub name: &'a str,
    pub class: Class,
    pub members: &'a [Process],
    pub orders: Orders,
}

/// Logs each trouble once, though it comes back five times a second.
#[derive(Default)]
pub(crate) struct Complaints(HashSet<String>);

impl Complaints {
    const MOST: usize = 256;

    pub fn note(&mut self, trouble: impl Display) {
        let text = printable(&trouble.to_string());
        if self.0.len() < Self::MOST && self.0.insert(text.clone()) {
            tracing::warn!("{text}");
        }
    }

    fn check<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|trouble| self.note(trouble)).ok()
    }
}

#[derive(Default)]
pub(crate) struct Isolation {
    groups: Groups,
    clocks: Clocks,
    mover: Mover,
    pub complaints: Complaints,
}

impl Isolation {
    /// Brings the host into line. A `thorough` round also looks for what others have changed.
    pub fn apply(
        &mut self,
        hardware: &Hardware,
        (host, journal): (&Host, &Journal),
        subjects: &[Subject<'_>],
        thorough: bool,
    ) {
        let complaints = &mut self.complaints;
        (self.groups).apply(hardware, (host, journal), subjects, thorough, complaints);
        self.clocks.apply(hardware, journal, subjects, complaints);
        complaints.check(self.mover.apply(host, subjects));
    }

    /// Undoes everything, before other hardware takes this one's place.
    pub fn lift(&mut self, hardware: &Hardware, host: &Host, journal: &Journal) {
        self.apply(hardware, (host, journal), &[], false);
    }

    /// Whether nothing is left to undo.
    pub fn is_idle(&self) -> bool {
        self.groups.is_empty() && self.clocks.is_empty() && self.mover.is_idle()
    }

    pub fn groups(&self, name: impl Fn(Key) -> Option<String>) -> Vec<GroupStatus> {
        self.groups.status(name)
    }

    /// The cap that is in force on a task's CPUs.
    pub fn clock(&self, orders: &Orders) -> Option<u32> {
        self.clocks.highest_on(orders.cpus)
    }
}
