//! Capping the clock of the CPUs that a batch job is confined to. A CPU that a service may use, or
//! that shares its clock with one, is never capped.

use super::{Complaints, Hardware, Subject};
use cotenant_base::{Class, CpuId, CpuSet};
use cotenant_host::Journal;
use cotenant_host::cpufreq::Caps;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Clocks {
    caps: Option<Caps>,
    /// In MHz: what has been tried, and of that, what is in force.
    wanted: BTreeMap<CpuId, u32>,
    capped: BTreeMap<CpuId, u32>,
}

impl Clocks {
    pub fn is_empty(&self) -> bool {
        self.caps.is_none()
    }

    pub fn highest_on(&self, cpus: CpuSet) -> Option<u32> {
        let caps = cpus.iter().filter_map(|cpu| self.capped.get(&cpu));
        caps.max().copied()
    }

    pub fn apply(
        &mut self,
        hardware: &Hardware,
        journal: &Journal,
        subjects: &[Subject<'_>],
        complaints: &mut Complaints,
    ) {
        let Some((_, highest)) = hardware.clocks else {
            return;
        };
        let services = subjects.iter().filter(|it| it.class == Class::Lc);
        let spared = services.fold(CpuSet::EMPTY, |all, it| all | it.orders.cpus);
        let mut wanted = BTreeMap::new();
        for Subject { orders, .. } in subjects {
            if let Some(mhz) = orders.mhz.filter(|mhz| *mhz < highest) {
                wanted.extend((orders.cpus - spared).iter().map(|cpu| (cpu, mhz)));
            }
        }
        let has_strays = self.capped.keys().any(|cpu| !wanted.contains_key(cpu));
        if wanted == self.wanted && !has_strays {
            return;
        }
        let caps = self.caps.get_or_insert_with(|| Caps::new(&hardware.host));
        caps.allow(wanted.keys().copied().collect());
        let cpus = BTreeSet::from_iter(wanted.keys().chain(self.capped.keys()).copied());
        for cpu in cpus {
            // One that stays may share its clock with one that has left, and is then lifted too.
            let set = |mhz: &u32| {
                complaints
                    .check(caps.set(journal, cpu, Some(*mhz)))
                    .is_some()
            };
            match wanted.get(&cpu).copied().filter(set) {
                Some(mhz) => drop(self.capped.insert(cpu, mhz)),
                // A CPU that is offline refuses. It is tried again in every round.
                None => match complaints.check(caps.set(journal, cpu, None)) {
                    Some(()) => drop(self.capped.remove(&cpu)),
                    None => drop(self.capped.entry(cpu).or_insert(highest)),
                },
            }
        }
        self.caps.take_if(|_| self.capped.is_empty());
        self.wanted = wanted;
    }
}
