//! One event's rate on one CPU or die, through multiplexing and the CPU going offline.

use super::perf::{Counter, Scope};
use super::pmu::Event;
use super::scaling::Rate;
use cotenant_base::CpuId;
use rustix::io::Errno;
use std::time::{Duration, Instant};

/// How often to try a dead counter again.
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Gauge {
    event: Event,
    cpu: CpuId,
    pub(super) counter: Counter,
    /// The counter's time at the last reading.
    enabled: Option<u64>,
    reopened: Option<Instant>,
    pub rate: Rate,
}

impl Gauge {
    pub fn open(event: &Event, cpu: CpuId) -> Result<Self, Errno> {
        let mut gauge = Self {
            counter: Counter::open(event, Scope::Cpu(cpu))?,
            event: event.clone(),
            cpu,
            enabled: None,
            reopened: None,
            rate: Rate::default(),
        };
        gauge.read();
        Ok(gauge)
    }

    /// Returns whether the rate is new.
    pub fn read(&mut self) -> bool {
        let (reading, before) = (self.counter.read(), self.enabled);
        self.enabled = reading.map(|reading| reading.enabled);
        if self.enabled.is_some() && self.enabled != before {
            return self.rate.update(reading);
        }
        // When a CPU goes offline its events stop for good, clocks and all (`__perf_event_exit_context`
        // in `kernel/events/core.c`). Those of a die move to another of its CPUs.
        if self.reopened.is_none_or(|at| at.elapsed() >= RETRY) {
            self.rate = Rate::default();
            match Self::open(&self.event, self.cpu) {
                Ok(gauge) => *self = gauge,
                Err(Errno::NODEV) => self.rate.per_second = Some(0.0),
                Err(_) => {}
            }
            self.reopened = Some(Instant::now());
        } else if self.rate.per_second != Some(0.0) {
            self.rate = Rate::default();
        }
        false
    }
}
