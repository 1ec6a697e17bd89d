//! The hardware counters of a trial, where the host has them.

use super::program::Program;
use crate::Error;
use cotenant_base::CpuSet;
use cotenant_host::counters::{Catalog, Monitor, Source, TaskCounters, TaskCounts};
use cotenant_host::sched::Thread;
use cotenant_host::{Host, topology};
use serde::Serialize;

/// What the host can count.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Counting {
    /// Where memory bandwidth is read, if anywhere.
    pub bandwidth_source: Option<&'static str>,
    /// Why it is not measured.
    pub no_bandwidth: Option<String>,
    /// Why misses per thousand instructions are not measured.
    pub no_misses: Option<String>,
}

pub(crate) struct Meters {
    catalog: Catalog,
    monitor: Option<Monitor>,
    pub(super) counts_instructions: bool,
    pub counting: Counting,
}

impl Meters {
    pub(super) fn open(hardware: &Host) -> Result<Self, Error> {
        let machine = topology::read("/".as_ref()).map_err(std::io::Error::other)?;
        let catalog = Catalog::read(hardware.root(), &machine);
        let monitor = Monitor::best(&catalog);
        // A hypervisor may offer a counter that counts nothing.
        let instructions = TaskCounters::open(&catalog, || vec![Thread::current()])
            .map_err(|why| why.to_string())
            .and_then(|mut counters| match counters.read().instructions {
                Some(1..) => Ok(()),
                _ => Err("no counter counts instructions".into()),
            });
        let last_level = catalog
            .describes(Source::CacheMisses)
            .map_err(|why| why.to_string());
        Ok(Self {
            counts_instructions: instructions.is_ok(),
            counting: Counting {
                bandwidth_source: monitor.as_ref().ok().map(|it| it.source().as_str()),
                no_bandwidth: monitor.as_ref().err().map(ToString::to_string),
                no_misses: instructions.and(last_level).err(),
            },
            monitor: monitor.ok(),
            catalog,
        })
    }

    /// The machine's bytes a second since the last call.
    pub(super) fn bandwidth(&mut self) -> Option<f64> {
        let monitor = self.monitor.as_mut()?;
        monitor.read(CpuSet::EMPTY, CpuSet::EMPTY);
        monitor
            .nodes()
            .iter()
            .map(|node| monitor.bandwidth(*node))
            .sum()
    }

    /// Counts what a program does from now on.
    pub(super) fn follow(&self, program: &Program<'_>) -> Option<TaskCounters> {
        let open = || TaskCounters::open(&self.catalog, || program.threads()).ok();
        self.counts_instructions.then(open)?
    }

    /// Misses of the last-level cache per thousand instructions.
    pub(super) fn mpki(&self, counts: Option<TaskCounts>) -> Option<f64> {
        let counts = counts.filter(|_| self.counting.no_misses.is_none())?;
        let instructions = counts.instructions.filter(|count| *count > 0)?;
        Some(counts.cache_misses? as f64 * 1000.0 / instructions as f64)
    }
}
