//! Telling the counters' reader whether there is anything to watch.

use super::Scheduler;
use cotenant_base::{Class, Nanos};
use cotenant_policy::SIZING_WINDOW;

impl Scheduler {
    /// An idle batch job may hold CPUs, so the allocator's books do not say whether one is at work.
    pub(super) fn brief_meters(&mut self, now: Nanos) {
        let Some(meters) = &mut self.meters else {
            return;
        };
        let (mut crews, mut herds) = (self.crews.iter().flatten(), self.herds.iter().flatten());
        let batch_active = crews
            .any(|crew| crew.classes.is_none() && now - crew.last_active < SIZING_WINDOW)
            || herds.any(|herd| herd.spec.class == Class::Be && herd.active);
        meters.brief(&self.allocator, !self.tallies.is_empty(), batch_active, now);
    }
}
