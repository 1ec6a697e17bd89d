//! The cores' events: cache misses, cache references and instructions.
//!
//! Linux's `cache-misses` is not the same thing everywhere. On Intel it is the last level's (0x412e
//! in `arch/x86/events/intel/core.c`). On AMD it is L2's (0x0964 in `arch/x86/events/amd/core.c`),
//! and on Arm L1's (`drivers/perf/arm_pmuv3.c`), so a job that fits the last level would be blamed.

use super::pmu::{Event, Pmu};
use super::{Processor, Result, unavailable};
use cotenant_base::{CpuId, CpuSet};

/// The events of one kind of core. A hybrid processor has a PMU for each kind.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Kind {
    pub cpus: CpuSet,
    /// They add up to its misses.
    pub misses: Vec<Event>,
    /// Whether those are of the last-level cache.
    pub last_level: bool,
    pub references: Option<Event>,
    pub instructions: Option<Event>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cores {
    pub kinds: Vec<Kind>,
}

impl Cores {
    pub fn find(pmus: &[Pmu], processor: Processor) -> Result<Self> {
        let is_core = |pmu: &&Pmu| pmu.name == "cpu" || pmu.has("cpus");
        let kinds = (pmus.iter().filter(is_core)).map(|pmu| Kind::read(pmu, processor));
        match kinds.collect::<Result<Vec<_>>>()? {
            kinds if kinds.is_empty() => unavailable("sysfs describes no counters on the cores"),
            kinds => Ok(Self { kinds }),
        }
    }

    pub fn kind_of(&self, cpu: CpuId) -> Result<&Kind> {
        match self.kinds.iter().find(|kind| kind.cpus.contains(cpu)) {
            Some(kind) => Ok(kind),
            None => unavailable(format!("no PMU lists CPU {cpu}")),
        }
    }

    pub fn require_last_level(&self) -> Result<()> {
        match self.kinds.iter().find(|kind| !kind.last_level) {
            Some(kind) => unavailable(format!(
                "{} counts the misses of a cache below the last level",
                kind.misses[0].name
            )),
            None => Ok(()),
        }
    }
}

impl Kind {
    fn read(pmu: &Pmu, processor: Processor) -> Result<Self> {
        let first = |names: &[&'static str]| names.iter().copied().find(|name| pmu.has_event(name));
        let event = |names| first(names).map(|name| pmu.event(name)).transpose();
        let named = first(&["ll_cache_miss_rd", "cache-misses", "l2d_cache_refill"]);
        let (misses, last_level) = match (fills_from_memory(processor), named) {
            ([], None) => return unavailable(format!("the PMU {} counts no misses", pmu.name)),
            ([], Some(name)) => (
                vec![pmu.event(name)?],
                processor == Processor::Other && name != "l2d_cache_refill",
            ),
            (terms, _) => {
                let events = terms.iter().map(|terms| pmu.raw(terms));
                (events.collect::<Result<_>>()?, true)
            }
        };
        Ok(Self {
            cpus: match pmu.has("cpus") {
                true => pmu.cpus("cpus")?,
                false => CpuSet::ALL,
            },
            misses,
            last_level,
            references: event(&["ll_cache_rd", "cache-references", "l2d_cache"])?,
            instructions: event(&["instructions", "inst_retired"])?,
        })
    }
}

/// AMD's events for lines that come from memory, from `tools/perf/pmu-events/arch/x86/amdzenN`. The
/// unit mask 0x48 is near and far memory. A line that L2 has prefetched reaches L1 as a hit in L2, so
/// before Zen 5 those prefetches are added: a stream consists of little else.
fn fills_from_memory(processor: Processor) -> &'static [&'static str] {
    match processor {
        // `memory.json`: `ls_refills_from_sys`, `ls_hw_pf_dc_fill`. `cache.json`: `l2_pf_miss_l2_l3`.
        Processor::Zen(2) => &[
            "event=0x43,umask=0x48",
            "event=0x5a,umask=0x48",
            "event=0x72,umask=0xff",
        ],
        // `ls_any_fills_from_sys` has the first two in one.
        Processor::Zen(3) => &["event=0x44,umask=0x48", "event=0x72,umask=0xff"],
        // The mask's three highest bits are now L1's prefetchers, which the first event has.
        Processor::Zen(4) => &["event=0x44,umask=0x48", "event=0x72,umask=0x1f"],
        // `l2-cache.json`: `l2_fill_rsp_src`.
        Processor::Zen(5) => &["event=0x165,umask=0x48"],
        _ => &[],
    }
}
