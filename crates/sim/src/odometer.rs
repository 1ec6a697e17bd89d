//! A task's own counters. Only the slow policies read them, so they advance with the chores and not
//! at every change of speed.

use crate::program::Program;
use crate::sensors::CACHE_LINE;
use cotenant_base::Nanos;

#[derive(Clone, Copy, Default)]
pub(crate) struct Odometer {
    pub at: Nanos,
    /// In nanoseconds.
    pub busy: f64,
    pub work: f64,
    pub references: f64,
    pub misses: f64,
}

impl Program {
    /// With no cache at all, every reference would miss.
    pub fn advance_odometer(&mut self, now: Nanos) {
        let present = self.tenancies.iter().filter(|it| it.seen.is_some());
        let factors = present.clone().map(|tenancy| tenancy.miss_factor);
        let factor = factors.sum::<f64>() / present.count().max(1) as f64;
        let (old, work) = (self.odometer, self.work.total(now));
        let lines = (work - old.work) * self.profile.bandwidth as f64 * 1e-9 / CACHE_LINE;
        self.odometer = Odometer {
            at: now,
            busy: self.busy.total(now),
            work,
            references: old.references + lines * self.profile.uncached_misses,
            misses: old.misses + lines * factor,
        };
    }
}
