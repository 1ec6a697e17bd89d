//! A neighbour that no daemon manages, which thrashes the service's cache at random moments.
//!
//! It runs on the service's CPU in the idle class, so it takes only time that the service leaves.
//! On the job's CPU it would get all the time from a managed job and half from an unmanaged one.

use super::arm::Setup;
use cotenant_experiment::{Sched, pin_this_thread};
use cotenant_workloads::memory::{Evictor, Stream};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Bursts and rests last from this long to a hundred times as long, evenly on a log scale.
const SHORTEST: Duration = Duration::from_millis(3);

/// Runs `turn` with the stranger beside it. The seed fixes its moments, from now on.
pub fn beside<T>(
    setup: &Setup,
    file: &Path,
    seed: u64,
    turn: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let stranger = scope.spawn(|| thrash(setup, file, seed, &over));
        let measured = turn();
        over.store(true, Relaxed);
        stranger.thread().unpark();
        stranger.join().expect("the stranger does not panic")?;
        measured
    })
}

fn thrash(setup: &Setup, file: &Path, seed: u64, over: &AtomicBool) -> io::Result<()> {
    let (mut moment, mut random) = (Instant::now(), SmallRng::seed_from_u64(seed));
    pin_this_thread(&setup.service_cpu.into())?;
    Sched::Idle.enter()?;
    let (mut evictor, mut stream) = (Evictor::open(file)?, Stream::reserve(2 * setup.caches.l2)?);
    while !stream.populate_some() {}
    let mut thrashing: bool = random.random();
    while !over.load(Relaxed) {
        moment += SHORTEST.mul_f64(100f64.powf(random.random()));
        while !over.load(Relaxed) && Instant::now() < moment {
            if thrashing {
                evictor.evict_unit();
                stream.stream_unit();
            } else {
                std::thread::park_timeout(moment - Instant::now());
            }
        }
        thrashing = !thrashing;
    }
    Ok(())
}
