//! The time for which one batch job may be paused on mere suspicion.

use cotenant_base::Nanos;

/// It earns one part in this many of the time.
const THRIFT: u64 = 64;
/// How much of that can be saved up.
const SAVINGS: Nanos = Nanos::from_millis(160);
const REWARD: Nanos = Nanos::from_millis(30);

#[derive(Default)]
pub(super) struct Purse {
    /// When it will be full again.
    full_at: Nanos,
}

impl Purse {
    pub fn spend(&mut self, time: Nanos, now: Nanos) {
        self.full_at = self.full_at.max(now) + time * THRIFT;
    }

    /// Pays back some of what it took to find this many bits of evidence.
    pub fn reward(&mut self, bits: f64) {
        self.full_at = self.full_at - Nanos((bits * REWARD.0 as f64) as u64) * THRIFT;
    }

    /// Whether there is anything in it.
    pub fn is_solvent(&self, now: Nanos) -> bool {
        self.full_at - now < SAVINGS * THRIFT
    }

    pub fn is_half_full(&self, now: Nanos) -> bool {
        (self.full_at - now) * 2 < SAVINGS * THRIFT
    }
}
