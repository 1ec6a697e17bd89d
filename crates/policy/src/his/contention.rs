//! How much a foreground suffers, and over what: its profile against a solo run's (section 5.1).
//!
//! The paper compares hit ratios and bandwidths. A task that loses cache draws more bandwidth, though,
//! which hides that it waits for it too. So those two name the resource, and where the task's speed is
//! counted, the loss of that is the level. It also serves a service on a machine with no counters.

use crate::profiler::{Profile, Resource, ratio};

/// Isolation is tightened until the contention is under this.
pub(super) const TOLERATED: f64 = 0.05;
/// How many standard deviations a reading has to be above what is tolerated.
const DOUBT: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Contention {
    /// The share that it has lost, less what chance could explain. It may be negative.
    pub level: f64,
    /// What that is.
    pub doubt: f64,
    pub over: Resource,
    /// Whether a share of the cache to itself could be of any use to it.
    pub reuses: bool,
}

impl Contention {
    /// The most that it may have lost.
    pub fn highest(&self) -> f64 {
        self.level + 2.0 * self.doubt
    }

    /// `deviation` is that of the task's speed.
    pub fn between(solo: &Profile, shared: &Profile, deviation: f64) -> Option<Self> {
        let loss = |rate: fn(&Profile) -> Option<f64>| Some(1.0 - ratio(rate(shared), rate(solo))?);
        let hits = solo.hit_ratio().zip(shared.hit_ratio());
        let (cache, bandwidth) = (
            hits.map(|(solo, shared)| solo - shared),
            loss(|it| it.misses),
        );
        let speed = loss(|it| it.instructions).or(loss(|it| it.requests));
        let bound_by = solo.bound_by();
        let (over, level) = match bound_by {
            Some(Resource::Cpu) => (Resource::Cpu, Some(0.0)),
            _ if cache >= Some(TOLERATED) && cache > bandwidth => (Resource::Cache, cache),
            _ => (Resource::Bandwidth, bandwidth),
        };
        Some(Self {
            level: speed.or(level)? - DOUBT * deviation,
            doubt: DOUBT * deviation,
            over,
            reuses: over == Resource::Cache || bound_by.is_none_or(|it| it == Resource::Cache),
        })
    }
}
