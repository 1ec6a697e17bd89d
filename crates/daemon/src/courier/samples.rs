//! Each CPU's cache misses, as the module reads them on that CPU.

use cotenant_base::{CpuId, CpuSet, Nanos};
use cotenant_host::ksched::{self, Ksched};
use cotenant_policy::Sample;

/// A round goes whole, or the CPU that answered first would take the blame. But it waits no longer
/// than this for one that is stalled.
const PATIENCE: Nanos = Nanos::from_millis(1);

pub(super) struct Samples {
    wanted: CpuSet,
    /// The CPUs that have been asked, and since when their round has been waited for.
    awaited: CpuSet,
    since: Nanos,
    /// Whether a CPU's events have stopped, as they do for good when it goes offline.
    pub has_failed: bool,
    /// By CPU id.
    latest: Box<[Option<Sample>]>,
}

impl Samples {
    pub fn new(cpus: usize) -> Self {
        Self {
            wanted: CpuSet::EMPTY,
            awaited: CpuSet::EMPTY,
            since: Nanos::NEVER,
            has_failed: false,
            latest: vec![None; cpus].into(),
        }
    }

    pub fn want(&mut self, cpu: CpuId) {
        self.wanted.insert(cpu);
    }

    /// Writes the requests, and returns the CPUs that have to be told.
    pub fn ask(&mut self, ksched: &Ksched) -> CpuSet {
        let asked = std::mem::take(&mut self.wanted) - self.awaited;
        asked
            .iter()
            .for_each(|cpu| ksched.line(cpu).ask_for_sample());
        self.awaited = self.awaited | asked;
        asked
    }

    /// Returns how many have come. After an error a CPU's last one is left to go stale.
    pub fn collect(&mut self, ksched: &Ksched, now: Nanos) -> u64 {
        if self.awaited.is_empty() {
            return 0;
        }
        self.since = self.since.min(now);
        let has_answered = |cpu: &CpuId| ksched.line(*cpu).reading().is_some();
        let answered: CpuSet = self.awaited.iter().filter(has_answered).collect();
        if answered != self.awaited && now - self.since < PATIENCE {
            return 0;
        }
        (self.awaited, self.since) = (self.awaited - answered, Nanos::NEVER);
        let (time, cycles) = (cotenant_abi::now(), ksched::time_stamp());
        let mut count = 0;
        for cpu in answered.iter() {
            if let Some(Ok(reading)) = ksched.line(cpu).reading() {
                let age = ksched.info().span(cycles.saturating_sub(reading.tsc));
                self.latest[cpu.index()] = Some(Sample {
                    count: reading.count,
                    at: (time - age).min(now),
                });
                count += 1;
            } else {
                self.has_failed = true;
            }
        }
        count
    }

    pub fn latest(&self, cpu: CpuId) -> Option<Sample> {
        *self.latest.get(cpu.index())?
    }
}
