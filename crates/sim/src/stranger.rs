//! Neighbours that the scheduler can neither see nor stop, such as other virtual machines.

use crate::sensors::noise;
use crate::{Fault, Trouble};
use cotenant_base::Nanos;
use std::ops::Range;

/// One that is by turns noisy and quiet, for exponentially distributed times.
pub(crate) struct Stranger {
    factor: f64,
    burst: Nanos,
    life: Range<Nanos>,
    seed: u64,
    noisy: bool,
}

impl Stranger {
    /// If the fault is one. `life` is its period on the run's clock.
    pub fn of(fault: &Fault, life: Range<Nanos>, seed: u64) -> Option<Self> {
        let Trouble::Stranger { factor, burst } = fault.trouble else {
            return None;
        };
        Some(Self {
            factor,
            burst,
            life,
            seed,
            noisy: false,
        })
    }

    pub fn start(&self) -> Nanos {
        self.life.start
    }

    /// Begins or ends a burst, and returns when to do that again.
    pub fn turn(&mut self, now: Nanos) -> Option<Nanos> {
        let lives = now < self.life.end;
        self.noisy = lives && !self.noisy;
        let luck = (noise(self.seed, now.0) >> 10) as f64 / (1u64 << 53) as f64;
        let length = Nanos((-(1.0 - luck).ln() * self.burst.0 as f64) as u64).max(Nanos(1));
        lives.then(|| (now + length).min(self.life.end))
    }

    /// How many times as long it makes a memory access take.
    pub fn factor(&self) -> f64 {
        if self.noisy { self.factor } else { 1.0 }
    }
}
