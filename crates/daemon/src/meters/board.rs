//! What the loop and the reader tell each other, and the loop's end of that.

use crate::staff::Inbox;
use cotenant_base::{Class, CpuId, CpuSet, Nanos, NodeId, Topology};
use cotenant_policy::{Allocator, Sample};
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

/// For how long after a batch job last ran the counters are read. A sleeping loop is slow to notice
/// that one has woken.
const LINGER: Nanos = Nanos::from_millis(1000);
/// While a job is limited, the reader wakes a sleeping loop after each round. Should it fall silent,
/// this brings the passes that lift the limits.
const BACKSTOP: Nanos = Nanos::from_millis(5);

#[derive(Clone, Default)]
pub(super) struct Samples {
    round: u64,
    /// For each node that has managed CPUs.
    pub traffic: Box<[(NodeId, Option<Sample>)]>,
    /// By CPU id.
    pub misses: Box<[Option<Sample>]>,
}

impl Samples {
    pub fn new(managed: &Topology) -> Self {
        let nodes = managed.nodes().into_iter();
        Self {
            round: 0,
            traffic: nodes.map(|(node, _)| (node, None)).collect(),
            misses: vec![None; managed.id_limit()].into(),
        }
    }

    pub fn begin_round(&mut self) {
        self.round += 1;
    }

    /// A round goes whole, or the CPU that was read first would take the blame.
    pub fn follow(&mut self, newer: &Self) {
        if std::mem::replace(&mut self.round, newer.round) != newer.round {
            self.traffic.copy_from_slice(&newer.traffic);
            self.misses.copy_from_slice(&newer.misses);
        }
    }
}

#[derive(Default)]
pub(super) struct Page {
    pub samples: Samples,
    /// The CPUs whose misses have been asked for since the last round began.
    pub wanted: CpuSet,
    /// The CPUs that should seldom be interrupted.
    pub spared: CpuSet,
}

#[derive(Default)]
pub(super) struct Board {
    /// The loop only ever tries this lock. What it misses, it makes up for in a later pass.
    pub page: Mutex<Page>,
    /// Whether there is a service, and a batch job that could disturb it.
    pub watching: AtomicBool,
    pub limiting: AtomicBool,
    /// Wakes the loop, if that sleeps.
    pub knock: OnceLock<OwnedFd>,
}

/// The loop's view of the counters. Nothing here blocks or allocates.
pub(crate) struct Meters {
    board: Arc<Board>,
    reader: Arc<Inbox<()>>,
    managed: CpuSet,
    samples: Samples,
    wanted: CpuSet,
    watch_until: Nanos,
}

impl Meters {
    pub(super) fn new(board: Arc<Board>, reader: Arc<Inbox<()>>, managed: &Topology) -> Self {
        Self {
            board,
            reader,
            managed: managed.ids(),
            samples: Samples::new(managed),
            wanted: CpuSet::EMPTY,
            watch_until: Nanos::ZERO,
        }
    }

    /// Takes the reader's latest round.
    pub fn collect(&mut self) {
        if let Ok(page) = self.board.page.try_lock() {
            self.samples.follow(&page.samples);
        }
    }

    pub fn memory_traffic(&self, node: NodeId) -> Option<Sample> {
        self.samples.traffic.iter().find(|(id, _)| *id == node)?.1
    }

    pub fn cache_misses(&self, cpu: CpuId) -> Option<Sample> {
        *self.samples.misses.get(cpu.index())?
    }

    /// Asks for a CPU's misses in the next round.
    pub fn sample(&mut self, cpu: CpuId) {
        self.wanted.insert(cpu);
    }

    /// Tells the reader what a tick has left to watch.
    pub fn brief(&mut self, allocator: &Allocator, serving: bool, batch_active: bool, now: Nanos) {
        let limiting = allocator.caps().next().is_some();
        if batch_active || limiting {
            self.watch_until = now + LINGER;
        }
        let watching = serving && now < self.watch_until;
        self.board.limiting.store(limiting, Relaxed);
        // The letter's lock orders this before the reader's look at it.
        if !self.board.watching.swap(watching, Relaxed) && watching {
            self.reader.post_unless(Some(()), |_| true);
        }
        if watching && let Ok(mut page) = self.board.page.try_lock() {
            // Under a limit, jobs come and go on the idle CPUs from one round to the next.
            let idle = match limiting {
                true => self.managed - allocator.all_homes() - allocator.running(Class::Lc),
                false => CpuSet::EMPTY,
            };
            page.spared = CpuSet::ALL - allocator.running(Class::Be) - idle;
            page.wanted = page.wanted | std::mem::take(&mut self.wanted);
        }
    }

    /// The longest that a loop may sleep.
    pub fn period(&self) -> Option<Nanos> {
        self.board.limiting.load(Relaxed).then_some(BACKSTOP)
    }
}
