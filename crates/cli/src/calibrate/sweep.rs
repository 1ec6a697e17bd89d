//! Measures one node: a pointer chase on one CPU, beside streams on the others at a rising pace.

use super::plan::Plan;
use cotenant_experiment::{Spread, pin_this_thread};
use cotenant_host::counters::Monitor;
use cotenant_workloads::memory::{Chain, Cursor, LINE, Stream};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The loads, as shares of what the streams do with no pacing.
pub const LEVELS: [f64; 12] = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0];
/// Each pass has every level, so that a neighbour's burst spoils one sample of each and no level.
const PASSES: usize = 5;
/// The loads that are timed together. The median of such batches leaves out preemptions.
const BATCH: usize = 1000;
/// A stream makes up for no more lateness than this, as that would be a burst.
const CATCH_UP: Duration = Duration::from_micros(50);
/// The gap between units at which the streams do none.
const NEVER: u64 = u64::MAX;

/// One level's figures.
#[derive(Clone, Copy)]
pub struct Sample {
    pub latency_ns: f64,
    /// Bytes a second, by what the probe and the streams read and wrote.
    pub own: f64,
    /// The same by the hardware's counters.
    pub counted: Option<f64>,
}

pub struct Sweep {
    /// The median sample of each level. With no CPU for a load there is only the first.
    pub samples: Vec<Sample>,
    /// The share of its CPUs' time that it got.
    pub cpu_share: f64,
}

/// One stream's units, on cache lines that no other thread writes.
#[derive(Default)]
#[repr(align(128))]
struct Units(AtomicU64);

/// What the probe and the streams share.
struct Load {
    /// From the start of one unit to the start of the next, in each stream.
    gap_ns: AtomicU64,
    over: AtomicBool,
    units: Vec<Units>,
}

pub fn run(
    plan: &Plan,
    duration: Duration,
    monitor: Option<&mut Monitor>,
    progress: &(dyn Fn(f64) + Sync),
) -> io::Result<Sweep> {
    let load = &Load {
        gap_ns: NEVER.into(),
        over: false.into(),
        units: plan.load.iter().map(|_| Units::default()).collect(),
    };
    std::thread::scope(|scope| {
        let (ready, readiness) = std::sync::mpsc::channel();
        let start = |(cpu, units): (cotenant_base::CpuId, _)| {
            let ready = ready.clone();
            let stream = move || {
                let stream = pin_this_thread(&cpu.into()).and_then(|()| populated(plan));
                match stream {
                    Ok(stream) if ready.send(Ok(())).is_ok() => load.stream(stream, units),
                    other => drop(ready.send(other.map(drop))),
                }
            };
            std::thread::Builder::new()
                .spawn_scoped(scope, stream)
                .map(drop)
        };
        let probe = move || {
            pin_this_thread(&plan.probe.into())?;
            let chain = Chain::new(plan.probe_bytes)?;
            (readiness.iter().take(plan.load.len())).collect::<io::Result<()>>()?;
            let cursor = Cursor::default();
            let probe = Probe {
                plan,
                load,
                monitor,
                chain,
                cursor,
            };
            let used = || cotenant_host::sched::cpu_time(std::process::id() as i32);
            let (start, before) = (Instant::now(), used()?);
            let samples = probe.sweep(duration, progress);
            let cpus = Duration::from(used()? - before).div_duration_f64(start.elapsed());
            let cpu_share = cpus / (plan.load.len() + 1) as f64;
            Ok(Sweep { samples, cpu_share })
        };
        let outcome = (plan.load.iter().zip(&load.units).try_for_each(start))
            .and_then(|()| std::thread::Builder::new().spawn_scoped(scope, probe))
            .map(|probe| probe.join());
        load.over.store(true, Relaxed);
        outcome?.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A thread touches its own memory, which puts that on its node.
fn populated(plan: &Plan) -> io::Result<Stream> {
    let mut stream = Stream::reserve(plan.stream_bytes)?;
    while !stream.populate_some() {}
    Ok(stream)
}

impl Load {
    /// It spins between units, so that the processor's clock is alike at every level.
    fn stream(&self, mut stream: Stream, units: &Units) {
        let mut last = Instant::now();
        while !self.over.load(Relaxed) {
            let (gap, now) = (
                Duration::from_nanos(self.gap_ns.load(Relaxed)),
                Instant::now(),
            );
            if now - last < gap {
                std::hint::spin_loop();
                continue;
            }
            last = (last + gap).max(now - CATCH_UP);
            stream.stream_unit();
            units.0.fetch_add(1, Relaxed);
        }
    }

    fn units(&self) -> u64 {
        self.units.iter().map(|units| units.0.load(Relaxed)).sum()
    }
}

struct Probe<'a> {
    plan: &'a Plan,
    load: &'a Load,
    monitor: Option<&'a mut Monitor>,
    chain: Chain,
    cursor: Cursor,
}

impl Probe<'_> {
    fn sweep(mut self, duration: Duration, progress: &dyn Fn(f64)) -> Vec<Sample> {
        let levels = &LEVELS[..if self.plan.load.is_empty() {
            1
        } else {
            LEVELS.len()
        }];
        let step = duration / (PASSES * LEVELS.len()) as u32;
        let mut samples = vec![Vec::new(); levels.len()];
        for pass in 0..PASSES {
            // From the top down, since the unpaced level sets the pace of the others.
            let mut unpaced_ns = 0.0;
            for (done, (at, level)) in levels.iter().enumerate().rev().enumerate() {
                let gap_ns = if *level > 0.0 {
                    (unpaced_ns / level) as u64
                } else {
                    NEVER
                };
                let (sample, unit_ns) = self.sample(gap_ns, step);
                if done == 0 {
                    unpaced_ns = unit_ns;
                }
                samples[at].push(sample);
                progress((pass as f64 + (done + 1) as f64 / levels.len() as f64) / PASSES as f64);
            }
        }
        samples.iter().map(|passes| median_sample(passes)).collect()
    }

    /// Also returns the time that a stream took from one unit to the next.
    fn sample(&mut self, gap_ns: u64, step: Duration) -> (Sample, f64) {
        self.load.gap_ns.store(gap_ns, Relaxed);
        let mut chase = |span| {
            let (start, before, mut batches) = (Instant::now(), self.load.units(), Vec::new());
            while batches.is_empty() || start.elapsed() < span {
                let began = Instant::now();
                self.chain.chase(&mut self.cursor, BATCH);
                batches.push(began.elapsed().as_nanos() as f64 / BATCH as f64);
            }
            (
                batches,
                self.load.units() - before,
                start.elapsed().as_secs_f64(),
            )
        };
        chase(step / 10);
        let mut measure = || chase(step - step / 10);
        let (counted, (batches, units, seconds)) = match &mut self.monitor {
            Some(monitor) => {
                let (_, measured) = monitor.measure_during(measure);
                (monitor.bandwidth(self.plan.node), measured)
            }
            None => (None, measure()),
        };
        let bytes = units as usize * 2 * Stream::UNIT + batches.len() * BATCH * LINE;
        let sample = Sample {
            latency_ns: median(batches).unwrap_or(f64::NAN),
            own: bytes as f64 / seconds,
            counted,
        };
        (
            sample,
            seconds * 1e9 * self.plan.load.len() as f64 / units.max(1) as f64,
        )
    }
}

fn median_sample(passes: &[Sample]) -> Sample {
    let of = |figure: fn(&Sample) -> Option<f64>| median(passes.iter().filter_map(figure));
    Sample {
        latency_ns: of(|sample| Some(sample.latency_ns)).unwrap_or(f64::NAN),
        own: of(|sample| Some(sample.own)).unwrap_or(f64::NAN),
        counted: of(|sample| sample.counted),
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    Spread::of(values).map(|spread| spread.median)
}

#[test]
fn a_sweep_has_a_sample_for_each_level_or_one_if_nothing_can_load() {
    let cpus = cotenant_host::sched::Thread::current().affinity().unwrap();
    let (probe, load) = (cpus.iter().last().unwrap(), cpus.iter().next().unwrap());
    for (load, levels) in [
        (load.into(), LEVELS.len()),
        (cotenant_base::CpuSet::EMPTY, 1),
    ] {
        let plan = Plan {
            node: cotenant_base::NodeId(0),
            probe,
            probe_bytes: 1 << 16,
            load,
            stream_bytes: 1 << 16,
        };
        let Sweep { samples, .. } = run(&plan, Duration::from_millis(120), None, &|_| ()).unwrap();
        assert_eq!(samples.len(), levels);
        assert!(
            samples
                .iter()
                .all(|sample| sample.latency_ns > 0.0 && sample.own > 0.0)
        );
    }
}
