//! A runtime's own word on its speed. It can write any figures at all, so they may also go backwards.

use super::{Crew, Scheduler};
use cotenant_abi::RequestUnit;
use cotenant_abi::service_times::{RECORDING, ServiceTimes};
use cotenant_base::{Nanos, TaskId};
use cotenant_policy::Served;
use std::sync::atomic::Ordering::Relaxed;

impl Crew {
    /// Its workers' service time and requests. That is one cache line for each.
    #[inline]
    pub(super) fn served(&self) -> Served {
        let outputs = self.region.slots().iter().map(|slot| &slot.output);
        outputs.fold(Served::default(), |sum, output| Served {
            requests: sum.requests.saturating_add(output.requests()),
            time: Nanos(sum.time.0.saturating_add(output.time().0)),
        })
    }
}

impl Scheduler {
    /// What a runtime counts as a request, and its figures.
    pub fn output(&self, task: TaskId) -> (RequestUnit, Served) {
        let output = |crew: &Crew| (crew.region.header().unit(), crew.served());
        (self.crews[task.index()].as_ref()).map_or((RequestUnit::Turn, Served::default()), output)
    }

    /// Adds a runtime's timed turns to `times`, and has those of the next second timed too.
    pub fn add_service_times(&self, task: TaskId, times: &mut ServiceTimes) {
        if let Some(Crew { region, .. }) = &self.crews[task.index()] {
            let until = cotenant_abi::now() + RECORDING;
            region.header().record_until.store(until.0, Relaxed);
            (region.slots().iter()).for_each(|slot| times.include(&slot.turns));
        }
    }
}
