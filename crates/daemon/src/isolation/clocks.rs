//! Capping the clock of the CPUs that a batch job is confined to. A CPU that a service may use, or
//! that shares its clock with one, is never capped.

use super::{Complaints, Hardware, Subject};
use cotenant_base::{Class, CpuId, CpuSet};
use cotenant_host::Journal;
use cotenant_host::cpufreq::Caps;
use std::collections::BTreeMap;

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
        if wanted == self.wanted {
            return;
        }
        // A CPU that leaves may share its clock with one that stays, so then all start afresh.
        let has_shrunk = self.wanted.keys().any(|cpu| !wanted.contains_key(cpu));
        if let Some(caps) = self.caps.take_if(|_| has_shrunk) {
            complaints.check(caps.close(journal));
            self.capped.clear();
        }
        for (cpu, mhz) in &wanted {
            let caps = self.caps.get_or_insert_with(|| Caps::new(&hardware.host));
            caps.allow(wanted.keys().copied().collect());
            if complaints
                .check(caps.set(journal, *cpu, Some(*mhz)))
                .is_some()
            {
                self.capped.insert(*cpu, *mhz);
            }
        }
        self.wanted = wanted;
    }
}
