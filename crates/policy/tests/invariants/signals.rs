//! Signals that are calm, alarming, absurd or missing.

use cotenant_base::{CpuId, Nanos, NodeId, TaskId};
use cotenant_policy::{Counts, Sample, Signals};
use std::collections::BTreeMap;

/// In bytes a nanosecond.
pub const SATURATION: u64 = 25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mood {
    #[default]
    Calm,
    Saturated,
    /// Each answer is true, late, backward, from the future or missing, by chance.
    Absurd,
    Silent,
}

#[derive(Default)]
pub struct Sensors {
    pub mood: Mood,
    pub requests: BTreeMap<CpuId, Nanos>,
    now: Nanos,
    bytes: u64,
    instructions: u64,
}

impl Sensors {
    pub fn advance(&mut self, now: Nanos) {
        let rate = match self.mood {
            Mood::Calm => 1,
            _ => SATURATION + 1,
        };
        self.bytes += rate * (now - self.now).0;
        self.instructions += (1 + u64::from(rate == 1)) * (now - self.now).0;
        self.now = now;
    }

    /// What is told in place of `truth`. Each value of `source` has its own luck.
    fn tell(&self, truth: u64, source: u32) -> Option<u64> {
        let mixed = (self.now.0 ^ u64::from(source) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let luck = (mixed ^ mixed >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        match (self.mood, luck >> 60) {
            (Mood::Silent, _) | (Mood::Absurd, 0) => None,
            (Mood::Absurd, 1) => Some(0),
            (Mood::Absurd, 2) => Some(u64::MAX),
            (Mood::Absurd, 3) => Some(luck),
            (Mood::Absurd, 4) => Some(truth.saturating_sub(luck % 100_000)),
            (Mood::Absurd, 5) => Some(truth + luck % 2_000_000),
            _ => Some(truth),
        }
    }

    fn sample(&self, count: u64, source: u32) -> Option<Sample> {
        Some(Sample {
            count: self.tell(count, source)?,
            at: Nanos(self.tell(self.now.0, source + 1000)?),
        })
    }
}

impl Signals for Sensors {
    fn request_started(&self, cpu: CpuId) -> Option<Nanos> {
        self.tell(self.requests.get(&cpu)?.0, cpu.0).map(Nanos)
    }

    fn memory_traffic(&self, node: NodeId) -> Option<Sample> {
        self.sample(self.bytes, 2000 + node.0)
    }

    fn cache_misses(&self, cpu: CpuId) -> Option<Sample> {
        self.sample(self.bytes / u64::from(64 + cpu.0), 4000 + cpu.0)
    }

    fn busy_time(&self, task: TaskId) -> Option<Nanos> {
        self.tell(self.now.0 / 4, 6000 + task.0).map(Nanos)
    }

    fn counts(&self, task: TaskId) -> Option<Counts> {
        let (mut counts, source) = (Counts::default(), 10_000 + 10 * task.0);
        counts.at = Nanos(self.tell(self.now.0, source)?);
        counts.time = Nanos(self.tell(self.now.0, source + 1)?);
        counts.instructions = self.tell(self.instructions, source + 2);
        counts.cache_references = self.tell(self.instructions / 4, source + 3);
        counts.cache_misses = self.tell(self.bytes / u64::from(64 + 32 * task.0), source + 4);
        Some(counts)
    }

    fn take_tail_latency(&mut self, task: TaskId) -> Option<Nanos> {
        let tail = match self.mood {
            Mood::Calm => 10_000,
            _ => 1_000_000,
        };
        self.tell(tail, 8000 + task.0).map(Nanos)
    }
}
