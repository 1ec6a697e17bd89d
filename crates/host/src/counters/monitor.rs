//! Open counters for each node's bandwidth and each CPU's misses.
//!
//! A node's bandwidth is the sum of its counters' latest rates, each over its own interval. So it does
//! not matter that they are read one after another, or that some are read less often.

use super::controller::{Channel, require_all_nodes};
use super::gauge::Gauge;
use super::perf::explain;
use super::{Catalog, LINE_BYTES, Mbm, Result, Source, Traffic, Unavailable, tasks, unavailable};
use cotenant_base::{CpuId, CpuSet, NodeId};
use rustix::io::Errno;
use std::time::{Duration, Instant};

/// How often a spared CPU is interrupted.
const SELDOM: Duration = Duration::from_millis(10);

/// Reads memory bandwidth and cache misses. Reading interrupts other CPUs, and waits for them.
pub struct Monitor {
    feed: Feed,
    nodes: Vec<NodeId>,
    /// In ascending order.
    cpus: Vec<Misses>,
    spared: CpuSet,
    spared_read: Instant,
}

enum Feed {
    Controller(Vec<(Channel, Gauge)>),
    Misses,
    Resctrl(Mbm),
}

struct Misses {
    cpu: CpuId,
    node: NodeId,
    gauges: Vec<Gauge>,
    /// Whether the last reading gave it a new rate.
    fresh: bool,
}

impl Misses {
    fn rate(&self) -> Option<f64> {
        self.gauges.iter().map(|gauge| gauge.rate.per_second).sum()
    }
}

impl Monitor {
    /// Opens the best source that can be. The error has the reason for each.
    pub fn best(catalog: &Catalog) -> Result<Self, Unavailable> {
        let mut reasons = Vec::new();
        for source in Source::ALL {
            match Self::open(catalog, source) {
                Ok(monitor) => return Ok(monitor),
                Err(Unavailable(why)) => reasons.push(why),
            }
        }
        unavailable(reasons.join("; "))
    }

    /// Opens one source.
    pub fn open(catalog: &Catalog, source: Source) -> Result<Self, Unavailable> {
        catalog.describes(source)?;
        let nodes = catalog.topology.nodes().into_iter();
        let mut monitor = Self {
            feed: match source {
                Source::MemoryController => Feed::Controller(open_channels(catalog)?),
                Source::CacheMisses => Feed::Misses,
                Source::Resctrl => Feed::Resctrl(catalog.mbm.clone()?),
            },
            nodes: nodes.map(|(node, _)| node).collect(),
            cpus: Vec::new(),
            spared: CpuSet::EMPTY,
            spared_read: Instant::now(),
        };
        if source == Source::CacheMisses {
            monitor.count_misses(catalog, CpuSet::ALL)?;
        }
        Ok(monitor)
    }

    /// Opens what [`miss_rate`](Self::miss_rate) needs on these CPUs. After an error nothing has changed.
    pub fn count_misses(&mut self, catalog: &Catalog, cpus: CpuSet) -> Result<(), Unavailable> {
        let cores = catalog.cores()?;
        let missing = cpus - self.cpus.iter().map(|misses| misses.cpu).collect();
        let mut opened = Vec::new();
        for cpu in catalog.topology.restricted_to(&missing).cpus() {
            let open = |event| Gauge::open(event, cpu.id).map_err(|error| explain(event, error));
            let gauges = cores.kind_of(cpu.id)?.misses.iter().map(open);
            opened.push(Misses {
                cpu: cpu.id,
                node: cpu.node,
                gauges: gauges.collect::<Result<_>>()?,
                fresh: false,
            });
        }
        if self.cpus.is_empty() {
            tasks::prove_misses(catalog)?;
        }
        self.cpus.extend(opened);
        self.cpus.sort_by_key(|misses| misses.cpu);
        Ok(())
    }

    /// Frees the counters that [`count_misses`](Self::count_misses) took, unless they are the source.
    pub fn stop_counting_misses(&mut self) {
        if self.source() != Source::CacheMisses {
            self.cpus.clear();
        }
    }

    /// Where the bandwidth is read.
    pub fn source(&self) -> Source {
        match self.feed {
            Feed::Controller(_) => Source::MemoryController,
            Feed::Misses => Source::CacheMisses,
            Feed::Resctrl(_) => Source::Resctrl,
        }
    }

    /// The nodes that have CPUs, in ascending order.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// Renews each node's bandwidth, and the miss rates of `wanted`. Where the bandwidth is the sum
    /// of all CPUs' misses, those in `spared` are read only every 10 ms.
    pub fn read(&mut self, wanted: CpuSet, spared: CpuSet) {
        let (spared, mut due) = (spared - wanted, wanted);
        let newly_spared = spared - std::mem::replace(&mut self.spared, spared);
        match &mut self.feed {
            Feed::Controller(channels) => {
                for (_, gauge) in channels {
                    gauge.read();
                }
            }
            Feed::Resctrl(mbm) => mbm.read(),
            Feed::Misses if self.spared_read.elapsed() < SELDOM => due = CpuSet::ALL - spared,
            Feed::Misses => (due, self.spared_read) = (CpuSet::ALL, Instant::now()),
        }
        for misses in &mut self.cpus {
            misses.fresh = false;
            for gauge in &mut misses.gauges {
                if due.contains(misses.cpu) {
                    misses.fresh |= gauge.read();
                }
                // The rate is that of whoever has just left.
                if newly_spared.contains(misses.cpu) {
                    gauge.rate.per_second = gauge.rate.per_second.and(Some(0.0));
                }
            }
        }
    }

    /// A node's bytes a second between the last two readings, unless a counter has given none.
    pub fn bandwidth(&self, node: NodeId) -> Option<f64> {
        self.nodes.binary_search(&node).ok()?;
        match &self.feed {
            Feed::Controller(channels) => (channels.iter())
                .filter(|(channel, _)| channel.node == node)
                .map(|(channel, gauge)| Some(gauge.rate.per_second? * channel.bytes_per_count))
                .sum(),
            Feed::Misses => (self.cpus.iter())
                .filter(|misses| misses.node == node)
                .map(|misses| Some(misses.rate()? * LINE_BYTES))
                .sum(),
            Feed::Resctrl(mbm) => mbm.bandwidth(node),
        }
    }

    /// A CPU's misses a second, if the last reading renewed that.
    pub fn miss_rate(&self, cpu: CpuId) -> Option<f64> {
        let index = self.cpus.binary_search_by_key(&cpu, |misses| misses.cpu);
        let misses = &self.cpus[index.ok()?];
        misses.rate().filter(|_| misses.fresh)
    }

    /// Sleeps for `interval`, and returns the traffic in it. Counters that take turns need 20 ms.
    pub fn measure(&mut self, interval: Duration) -> Traffic {
        self.measure_during(|| std::thread::sleep(interval)).0
    }

    /// The traffic while `work` runs, and its result.
    pub fn measure_during<T>(&mut self, work: impl FnOnce() -> T) -> (Traffic, T) {
        self.read(CpuSet::EMPTY, CpuSet::EMPTY);
        let result = work();
        self.read(CpuSet::EMPTY, CpuSet::EMPTY);
        let nodes = self.nodes.iter().map(|node| (*node, self.bandwidth(*node)));
        let (source, nodes) = (self.source(), nodes.collect());
        (Traffic { source, nodes }, result)
    }
}

fn open_channels(catalog: &Catalog) -> Result<Vec<(Channel, Gauge)>> {
    let (mut opened, mut absent) = (Vec::new(), None);
    for channel in catalog.channels.clone()? {
        match Gauge::open(&channel.event, channel.cpu) {
            Ok(gauge) => opened.push((channel, gauge)),
            // A die may lack a channel that another has (`uncore_pmu_event_init` in
            // `arch/x86/events/intel/uncore.c`).
            Err(error @ Errno::INVAL) => absent = Some(explain(&channel.event, error)),
            Err(error) => return Err(explain(&channel.event, error)),
        }
    }
    let has = |node| opened.iter().any(|(channel, _)| channel.node == node);
    require_all_nodes(&catalog.topology, has).map_err(|why| absent.unwrap_or(why))?;
    Ok(opened)
}
