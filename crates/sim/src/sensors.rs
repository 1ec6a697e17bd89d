//! The signals that the simulated machine gives a policy, and the ways in which they fail.

use crate::floor::{Activity, Floor};
use crate::program::ProgramId;
use cotenant_base::{CpuId, Nanos, NodeId, TaskId};
use cotenant_policy::{Counts, Sample, Served, Signals};

pub(crate) const CACHE_LINE: f64 = 64.0;
/// While samples are late, one in this many is answered, with the value from the last time.
const LATE: u64 = 8;
/// While they are absurd, one in this many is.
const ABSURD: u64 = 3;

/// Random bits that depend on nothing but the arguments, so that reading a signal changes no other.
pub(crate) fn noise(first: u64, second: u64) -> u64 {
    let stir = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    stir(stir(stir(first) ^ second)) >> 1
}

#[derive(Clone, Copy, Default)]
struct Counter {
    answer: Option<Sample>,
    held_up: Option<Sample>,
}

impl Counter {
    #[inline]
    fn read(&mut self, count: f64, at: Nanos, luck: Option<u64>) {
        let count = count as u64;
        match luck {
            None => self.answer = Some(Sample { count, at }),
            Some(luck) if luck % LATE == 0 => {
                self.answer = self.held_up.replace(Sample { count, at })
            }
            Some(_) => {}
        }
    }
}

pub(crate) struct Counters {
    traffic: Box<[Counter]>,
    misses: Box<[Counter]>,
    seed: u64,
    pub late: bool,
    pub absurd: bool,
}

impl Counters {
    pub fn new(floor: &Floor, seed: u64) -> Self {
        Self {
            traffic: vec![Counter::default(); floor.memories.len()].into(),
            misses: vec![Counter::default(); floor.cpus.len()].into(),
            seed,
            late: false,
            absurd: false,
        }
    }

    #[inline]
    fn luck(&self, failing: bool, now: Nanos, source: usize) -> Option<u64> {
        failing.then(|| noise(self.seed ^ now.0, source as u64))
    }

    #[inline]
    pub fn read_traffic(&mut self, floor: &Floor) {
        for (node, memory) in floor.memories.iter().enumerate() {
            let luck = self.luck(self.late, floor.now, node);
            self.traffic[node].read(memory.traffic.total(floor.now), floor.now, luck);
        }
    }

    #[inline]
    pub fn read_misses(&mut self, floor: &Floor, cpu: CpuId) {
        let bytes = floor.cpus[cpu.index()].traffic.total(floor.now);
        let luck = self.luck(self.late, floor.now, cpu.index());
        self.misses[cpu.index()].read(bytes / CACHE_LINE, floor.now, luck);
    }
}

pub(crate) struct Sensors<'a> {
    pub floor: &'a mut Floor,
    pub counters: &'a Counters,
    /// By task id.
    pub programs: &'a [Option<ProgramId>],
}

impl Sensors<'_> {
    /// The value, or during a fault perhaps zero, the largest number, or one of any size.
    #[inline]
    fn garble(&self, value: u64) -> u64 {
        let (counters, now) = (self.counters, self.floor.now);
        match counters.luck(counters.absurd, now, value as usize) {
            Some(luck) if luck % ABSURD == 0 => {
                [0, u64::MAX, luck >> (luck % 61)][(luck >> 40) as usize % 3]
            }
            _ => value,
        }
    }

    #[inline]
    fn answer(&self, counter: Option<&Counter>) -> Option<Sample> {
        let Sample { count, at } = counter.filter(|_| self.floor.machine.counters)?.answer?;
        Some(Sample {
            count: self.garble(count),
            at: Nanos(self.garble(at.0)),
        })
    }

    fn program(&self, task: TaskId) -> Option<ProgramId> {
        *self.programs.get(task.index())?
    }
}

impl Signals for Sensors<'_> {
    fn request_started(&self, cpu: CpuId) -> Option<Nanos> {
        match self.floor.cpus.get(cpu.index())?.activity {
            Activity::Serving(_, started) => Some(Nanos(self.garble(started.0))),
            _ => None,
        }
    }

    fn memory_traffic(&self, node: NodeId) -> Option<Sample> {
        self.answer(self.counters.traffic.get(node.index()))
    }

    fn cache_misses(&self, cpu: CpuId) -> Option<Sample> {
        self.answer(self.counters.misses.get(cpu.index()))
    }

    fn busy_time(&self, task: TaskId) -> Option<Nanos> {
        let busy = self.floor.programs[self.program(task)?].busy;
        Some(Nanos(self.garble(busy.total(self.floor.now) as u64)))
    }

    fn served(&self, task: TaskId) -> Option<Served> {
        Some(Served {
            requests: self.garble(self.floor.programs[self.program(task)?].tally.answers),
            time: self.busy_time(task)?,
        })
    }

    /// An instruction takes a cycle.
    fn counts(&self, task: TaskId) -> Option<Counts> {
        let (machine, mut counts) = (&self.floor.machine, Counts::default());
        let odometer = self.floor.programs[self.program(task)?].odometer;
        let count = |events: f64| machine.counters.then(|| self.garble(events as u64));
        counts.at = Nanos(self.garble(odometer.at.0));
        counts.time = Nanos(self.garble(odometer.busy as u64));
        counts.instructions = count(odometer.work * f64::from(machine.frequency) / 1e3);
        counts.cache_references = count(odometer.references);
        counts.cache_misses = count(odometer.misses);
        Some(counts)
    }

    /// Clients that get no answer know that the latency is at least the time that they have waited.
    fn take_tail_latency(&mut self, task: TaskId) -> Option<Nanos> {
        let (now, id) = (self.floor.now, self.program(task)?);
        let program = &mut self.floor.programs[id];
        let waited = Some(now - program.queued_since()).filter(|time| *time > Nanos::ZERO);
        let tail = program.tally.take_tail().or(waited)?;
        Some(Nanos(self.garble(tail.0)))
    }
}
