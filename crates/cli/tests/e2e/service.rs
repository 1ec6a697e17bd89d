//! A service on the runtime, in the test's own process.

use crate::rig::{LIMIT, Rig};
use cotenant_base::{CpuId, CpuSet};
use cotenant_runtime::Builder;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

/// Its threads spin while it is busy, and otherwise sleep.
pub struct Service(Arc<State>);

#[derive(Default)]
struct State {
    busy: AtomicBool,
    ended: AtomicBool,
    /// A bit for each CPU that it has been busy on, by the kernel's word.
    seen_on: AtomicU64,
}

impl Service {
    pub fn start(rig: &Rig, guaranteed: u32, threads: usize) -> Self {
        Self::start_as(
            Builder::new().name("service").guaranteed(guaranteed),
            rig,
            threads,
        )
    }

    pub fn start_as(builder: Builder, rig: &Rig, threads: usize) -> Self {
        let (state, start) = (Arc::new(State::default()), Instant::now());
        let work = move |state: Arc<State>| {
            while !state.ended.load(Relaxed) && start.elapsed() < LIMIT {
                match state.busy.load(Relaxed) {
                    true => drop(
                        state
                            .seen_on
                            .fetch_or(1 << (rustix::thread::sched_getcpu() % 64), Relaxed),
                    ),
                    false => cotenant_runtime::sleep(Duration::from_millis(20)),
                }
            }
        };
        let states = vec![state.clone(); threads];
        let spawn = move |state| drop(cotenant_runtime::spawn(move || work(state)).unwrap());
        builder
            .socket(rig.socket())
            .run(move || states.into_iter().for_each(spawn))
            .unwrap();
        Self(state)
    }

    pub fn set_busy(&self, busy: bool) {
        self.0.busy.store(busy, Relaxed);
    }

    /// The CPUs that it has been busy on since the last call.
    #[allow(dead_code, reason = "only the VM's tests use it")]
    pub fn take_cpus(&self) -> CpuSet {
        let seen = self.0.seen_on.swap(0, Relaxed);
        (0..64)
            .filter(|cpu| seen >> cpu & 1 == 1)
            .map(CpuId)
            .collect()
    }

    pub fn has_run_on(&self, cpu: CpuId) -> bool {
        self.0.seen_on.load(Relaxed) >> (cpu.0 % 64) & 1 == 1
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.0.ended.store(true, Relaxed);
    }
}
