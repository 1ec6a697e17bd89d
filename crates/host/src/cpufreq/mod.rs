//! Caps on CPU frequency, after `Documentation/admin-guide/pm/cpufreq.rst`.

mod change;
mod policy;

pub use change::CapChange;

use crate::{Change, Entry, Host, Journal, write};
use cotenant_base::{CpuId, CpuSet};
use policy::{KHZ_PER_MHZ, Policy};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

/// The frequencies, in MHz and ascending, that these CPUs can be capped at. Where the CPUs differ,
/// they are those of any, and a CPU takes the nearest that it has below.
pub fn steps(host: &Host, cpus: CpuSet) -> io::Result<Vec<u32>> {
    let mut steps = Vec::new();
    for cpu in cpus.iter() {
        let khz = Policy::of(host, cpu)?.steps;
        steps.extend(khz.iter().map(|khz| khz.div_ceil(KHZ_PER_MHZ)));
    }
    steps.sort_unstable();
    steps.dedup();
    Ok(steps)
}

/// The caps that we have put on CPUs.
#[derive(Debug)]
pub struct Caps {
    host: Host,
    allowed: CpuSet,
    /// By the policy's folder.
    held: BTreeMap<PathBuf, Cap>,
}

#[derive(Debug)]
struct Cap {
    entry: Entry,
    change: CapChange,
    /// What each of the policy's CPUs was capped at, in kHz. The lowest counts.
    wishes: BTreeMap<CpuId, u32>,
}

impl Caps {
    /// No CPU is capped yet.
    pub fn new(host: &Host) -> Self {
        Self {
            host: host.clone(),
            allowed: CpuSet::EMPTY,
            held: BTreeMap::new(),
        }
    }

    /// Names the CPUs that may be slowed along with one that is capped, as happens where they share
    /// a policy. At first there are none. Caps that are in place stay.
    pub fn allow(&mut self, cpus: CpuSet) {
        self.allowed = cpus;
    }

    /// Caps a CPU, never above the limit that it had, or with `None` lifts our cap.
    pub fn set(&mut self, journal: &Journal, cpu: CpuId, mhz: Option<u32>) -> io::Result<()> {
        let Some(mhz) = mhz else {
            return self.lift(journal, cpu);
        };
        let policy = Policy::of(&self.host, cpu)?;
        let bystanders = policy.cpus - self.allowed - cpu.into();
        if !bystanders.is_empty() {
            let why = format!("CPU {cpu} cannot be capped without slowing CPU(s) {bystanders} too");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let khz = policy.step_at(mhz.saturating_mul(KHZ_PER_MHZ));
        if !self.held.contains_key(&policy.folder) {
            let change = CapChange::of(&policy.folder)?;
            let cap = Cap {
                entry: journal.record(&Change::FrequencyCap(change.clone()))?,
                change,
                wishes: BTreeMap::new(),
            };
            self.held.insert(policy.folder.clone(), cap);
        }
        let cap = self.held.get_mut(&policy.folder).expect("it was inserted");
        cap.wishes.insert(cpu, khz);
        cap.enforce(journal)
    }

    fn lift(&mut self, journal: &Journal, cpu: CpuId) -> io::Result<()> {
        let mut held = self.held.iter_mut();
        let Some((folder, cap)) = held.find(|(_, cap)| cap.wishes.contains_key(&cpu)) else {
            return Ok(());
        };
        if cap.wishes.len() > 1 {
            cap.wishes.remove(&cpu);
            return cap.enforce(journal);
        }
        cap.revert(journal)?;
        let folder = folder.clone();
        self.held.remove(&folder);
        Ok(())
    }

    /// Lifts every cap, going on past any that fail.
    pub fn close(self, journal: &Journal) -> io::Result<()> {
        let results: Vec<_> = self.held.values().map(|cap| cap.revert(journal)).collect();
        results.into_iter().collect()
    }
}

impl Cap {
    fn enforce(&mut self, journal: &Journal) -> io::Result<()> {
        let wish = self.wishes.values().copied().min().unwrap_or(u32::MAX);
        let Some((change, khz)) = self.change.next(wish)? else {
            return Ok(());
        };
        journal.amend(&self.entry, &Change::FrequencyCap(change.clone()))?;
        write(&change.file, &khz.to_string())?;
        self.change = change;
        Ok(())
    }

    fn revert(&self, journal: &Journal) -> io::Result<()> {
        journal.revert(&self.entry, &Change::FrequencyCap(self.change.clone()))
    }
}
