//! What a service pays for sharing its cores. That is the price of lending them and no job's fault, so
//! it comes on top of the service's margin. The sibling threshold is there to limit it.

use crate::ledger::Ledger;
use cotenant_base::{Class, CpuId, TaskId};

/// A batch job runs on the service's CPU between requests, and leaves its nearest caches cold.
const BORROWED: f64 = 1.2;
/// One runs on a sibling. Two busy CPUs of a core do about 1.3 times the work of one.
const BESIDE: f64 = 1.5;

/// How many times as slow that may make the service at the moment.
pub(super) fn crowding(ledger: &Ledger, service: TaskId) -> f64 {
    let has_batch = |cpu: &CpuId| {
        let borrower = ledger.seats[cpu.index()].borrower;
        borrower.is_some_and(|id| ledger.task(id).spec.class == Class::Be)
    };
    let on = |cpu: CpuId| match ledger.places[cpu.index()].siblings.iter().any(has_batch) {
        true => BESIDE,
        false if has_batch(&cpu) => BORROWED,
        false => 1.0,
    };
    let task = ledger.task(service);
    let held = [&task.homes, &task.spare_cpus].map(|cpus| ledger.select(cpus).descending());
    // One that holds nothing will be granted the best CPU that there is.
    let best = || {
        ledger
            .select(&task.allowed)
            .descending()
            .map(on)
            .reduce(f64::min)
    };
    let worst = held.into_iter().flatten().map(on).reduce(f64::max);
    worst.or_else(best).unwrap_or(1.0)
}
