//! The time for which one batch job may be paused on mere suspicion.

use cotenant_base::Nanos;

/// It earns one part in this many of the time.
const THRIFT: u64 = 64;
/// How much of that can be saved up.
const SAVINGS: Nanos = Nanos::from_millis(220);
const REWARD: Nanos = Nanos::from_millis(30);

#[derive(Default)]
pub(super) struct Purse {
    /// For how long it has to earn until it is full again.
    lack: Nanos,
}

impl Purse {
    /// For time in which the job and a service were both at work. Were idle time to count, a job that
    /// works in spells would lose a larger share of them.
    pub fn earn(&mut self, time: Nanos) {
        self.lack = self.lack - time;
    }

    pub fn spend(&mut self, time: Nanos) {
        self.lack += time * THRIFT;
    }

    /// Pays back some of what it took to find this many bits of evidence.
    pub fn reward(&mut self, bits: f64) {
        self.earn(Nanos((bits * REWARD.0 as f64) as u64) * THRIFT);
    }

    /// Whether there is anything in it.
    pub fn is_solvent(&self) -> bool {
        self.lack < SAVINGS * THRIFT
    }

    pub fn is_half_full(&self) -> bool {
        self.lack * 2 < SAVINGS * THRIFT
    }
}
