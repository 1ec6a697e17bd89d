//! Time slices. These tests count turns against a worker's own CPU time, which no other load changes.

use crate::run_on;
use cotenant_runtime::{Builder, Error, blocking, queueing_delay, sleep, spawn, yield_now};
use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

/// The watchdog alone interrupts a worker 25 times in this, and slices some 2,000 times.
const BUDGET: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Turns {
    short: AtomicU32,
    long: AtomicU32,
    last_long: AtomicU32,
    is_over: AtomicBool,
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

/// On one worker, runs `count` threads that only call `compute`, and maybe one that only calls
/// `pause`. Returns how often that came back, and how often the long threads changed places.
fn count_turns(builder: Builder, count: u32, compute: fn(), pause: Option<fn()>) -> (u32, u32) {
    run_on(builder.standalone().workers(1), move || {
        let (turns, end) = (Arc::new(Turns::default()), cpu_time() + BUDGET);
        let start = |id| {
            let turns = turns.clone();
            let spin = move || {
                while cpu_time() < end {
                    compute();
                    turns
                        .long
                        .fetch_add((turns.last_long.swap(id, Relaxed) != id).into(), Relaxed);
                }
                turns.is_over.store(true, Relaxed);
            };
            spawn(spin).unwrap()
        };
        let threads: Vec<_> = (0..count).map(start).collect();
        while let Some(pause) = pause.filter(|_| !turns.is_over.load(Relaxed)) {
            pause();
            turns.short.fetch_add(1, Relaxed);
        }
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        (turns.short.load(Relaxed), turns.long.load(Relaxed))
    })
}

#[test]
fn a_long_thread_gives_way_to_one_that_is_queued_or_due() {
    for pause in [yield_now, || sleep(Duration::from_micros(200))] {
        let (short, _) = count_turns(Builder::new(), 1, || (), Some(pause));
        assert!(short > 100, "{short} turns");
    }
}

#[test]
fn it_gives_way_to_one_that_comes_back_from_outside() {
    // A carrier may be slow to get a CPU, so the long thread counts only while one has come back.
    let worst = run_on(Builder::new().standalone().workers(1), || {
        let (stop, seen) = (
            Arc::new(AtomicBool::new(false)),
            Arc::new(AtomicU32::new(0)),
        );
        let (stopped, waited) = (stop.clone(), seen.clone());
        let spin = move || {
            while !stopped.load(Relaxed) {
                let end = cpu_time() + Duration::from_micros(100);
                while cpu_time() < end {}
                waited.fetch_add((!queueing_delay().is_zero()).into(), Relaxed);
            }
        };
        spawn(spin).unwrap();
        let round_trip = |_| {
            blocking(|| ());
            seen.swap(0, Relaxed)
        };
        let mut waits: Vec<_> = (0..100).map(round_trip).collect();
        stop.store(true, Relaxed);
        waits.sort();
        waits[90]
    });
    assert!(worst < 30, "it computed for {worst} slices");
}

#[test]
fn long_threads_do_not_count_as_queueing_delay() {
    let sees_none = || {
        static SAW_NONE: AtomicBool = AtomicBool::new(false);
        let spin = || {
            // Past its first turn, and so with the other one queued.
            let end = cpu_time() + Duration::from_millis(50);
            while cpu_time() < end {}
            while !SAW_NONE.fetch_or(queueing_delay().is_zero(), Relaxed) {}
        };
        for thread in [spawn(spin), spawn(spin)] {
            thread.unwrap().join().unwrap();
        }
    };
    run_on(Builder::new().standalone().workers(1), sees_none);
}

#[test]
fn a_thread_that_is_behind_on_its_schedule_does_not_starve_one_from_outside() {
    static IS_BACK: AtomicBool = AtomicBool::new(false);
    run_on(
        Builder::new().standalone().workers(1).time_slice(None),
        || {
            let past = std::time::Instant::now();
            let pace = move || {
                while !IS_BACK.load(Relaxed) {
                    cotenant_runtime::sleep_until(past);
                }
            };
            spawn(pace).unwrap();
            (0..20).for_each(|_| blocking(|| ()));
            IS_BACK.store(true, Relaxed);
        },
    );
}

#[test]
fn without_slices_it_gives_way_only_to_the_watchdog() {
    let start = std::time::Instant::now();
    let (short, _) = count_turns(Builder::new().time_slice(None), 1, || (), Some(yield_now));
    // The lookout counts real time, and leaves a thread at least 5 ms of it.
    let most = start.elapsed().as_millis() as u32 / 2;
    assert!((2..most).contains(&short), "{short} turns");
}

#[test]
fn a_short_thread_goes_before_every_long_one_and_none_of_those_starves() {
    let (short, long) = count_turns(Builder::new(), 8, || (), Some(yield_now));
    assert!(
        long > 100 && short > long / 2,
        "{short} short and {long} long turns"
    );
}

#[test]
fn long_threads_seldom_change_places_with_each_other() {
    let (_, long) = count_turns(Builder::new(), 4, || (), None);
    // On a busy machine a turn may be over before the worker has had all of it.
    assert!((10..500).contains(&long), "{long} turns");
}

#[test]
fn a_thread_that_keeps_waking_others_is_sliced_too() {
    let ring = || {
        let end = cpu_time() + Duration::from_micros(20);
        while cpu_time() < end {}
        spawn(|| ()).unwrap();
    };
    let (short, _) = count_turns(Builder::new(), 1, ring, Some(yield_now));
    assert!(short > 100, "{short} turns");
}

#[test]
fn a_slice_that_is_too_short_is_refused() {
    let builder = Builder::new().standalone().time_slice(Some(Duration::ZERO));
    assert!(matches!(builder.start(), Err(Error::Settings(why)) if why.contains("20µs")));
}

/// So does one that blocks on a lock which the long thread holds, while no carrier can be made.
#[test]
fn a_fresh_thread_that_overruns_every_turn_does_not_starve_a_long_one() {
    const SLICE: Duration = Duration::from_millis(2);
    const MOST_TURNS: u32 = 50;
    static TURNS: AtomicU32 = AtomicU32::new(0);
    static IS_BACK: AtomicBool = AtomicBool::new(false);
    let overrun = || {
        // With the interrupt blocked it is never preempted, and so stays fresh.
        // SAFETY: the set is initialised before it is read, and the worker is this test's alone.
        unsafe {
            let mut all = std::mem::MaybeUninit::uninit();
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
        }
        while !IS_BACK.load(Relaxed) && TURNS.fetch_add(1, Relaxed) < MOST_TURNS {
            let end = cpu_time() + SLICE;
            while cpu_time() <= end {}
            yield_now();
        }
    };
    let builder = Builder::new().standalone().workers(1);
    let turns = run_on(builder.time_slice(Some(SLICE)), move || {
        let fresh = spawn(overrun).unwrap();
        while TURNS.load(Relaxed) == 0 {}
        IS_BACK.store(true, Relaxed);
        fresh.join().unwrap();
        TURNS.load(Relaxed)
    });
    assert!(turns < MOST_TURNS, "it waited for {turns} turns");
}
