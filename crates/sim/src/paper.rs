//! The Caladan paper's machine and workloads.
//!
//! A number is either from the paper's description of them, with its section, or is marked as
//! assumed. None depends on a policy, or is fitted to a latency or a batch throughput that the paper
//! reports. The scheduler's costs are in `scheduler.rs`, and the laws of the model where they apply.

use crate::{Length, Machine, Mechanism, Phase, Profile, Service, Workload};
use cotenant_base::Nanos;

const MB: u64 = 1_000_000;
const GB: u64 = 1_000_000_000;
const CACHE: u64 = 30 << 20;

/// The names that [`workload`] knows.
pub const WORKLOADS: &[&str] = &[
    "memcached",
    "silo",
    "storage",
    "x264",
    "swaptions",
    "swaptions-gc",
    "streamcluster",
    "stream-l2",
    "stream-dram",
];

impl Default for Machine {
    /// The one socket that the paper uses (section 7), with its first core kept for the scheduler.
    fn default() -> Self {
        Self {
            nodes: 1,
            cores: 12,
            threads: 2,
            caches: 1,
            cpus: None,
            // Assumed: those of a twelve-core Broadwell Xeon.
            cache_size: CACHE,
            cache_ways: 20,
            frequency: 2200,
            remote_latency: 1.6,
            refill: Nanos::from_millis(10),
            counters: true,
            // Appendix A: 25 GB/s is 70 to 80% of it.
            bandwidth: 33_333_333_334,
            // Section 3.1.
            smt_throughput: 1.3,
            // Section 7: frequency scaling is off.
            min_frequency: None,
            bandwidth_limits: false,
            mechanism: Mechanism::Ksched,
            // Assumed from "a few microseconds" (section 5.3).
            wake: Nanos::from_micros(2),
            preempt: Nanos::from_micros(5),
        }
    }
}

impl Machine {
    /// Three quarters of a node's bandwidth, as in the paper's appendix A.
    pub fn usual_threshold(&self) -> u64 {
        (self.bandwidth as f64 * 0.75) as u64
    }
}

/// Every profile is assumed, except where a comment says otherwise.
const fn profile(memory_bound: f64, bandwidth: u64, cache: u64, uncached_misses: f64) -> Profile {
    Profile {
        memory_bound,
        bandwidth,
        cache,
        hot: None,
        uncached_misses,
        sibling_pressure: 1.0,
    }
}

/// For the antagonists that displace the L2 cache (section 7).
const fn displacing(profile: Profile) -> Profile {
    Profile {
        sibling_pressure: 2.0,
        ..profile
    }
}

/// One of the paper's programs.
pub fn workload(name: &str) -> Option<Workload> {
    let micros = Nanos::from_micros;
    let serving = |service, profile| Workload::steady(Some(service), profile);
    let phased = |phases: [(&str, u64, Profile); 2]| Workload {
        service: None,
        phases: Vec::from(phases.map(|(name, millis, profile)| {
            Phase::new(name, Length::Work(Nanos::from_millis(millis)), profile)
        })),
    };
    let swaptions = profile(0.02, 20 * MB, 2 * MB, 2.0);
    Some(match name {
        // Section 7 gives the service times. memcached's `memory_bound` is the value at which a
        // collection halves its service rate (section 2).
        "memcached" => serving(
            Service::Constant(micros(1)),
            profile(0.35, 250 * MB, CACHE / 2, 1.5),
        ),
        "silo" => serving(
            Service::LogNormal {
                median: micros(20),
                p999: micros(280),
            },
            profile(0.2, 200 * MB, CACHE, 2.5),
        ),
        "storage" => serving(
            Service::Mix(vec![(micros(35), 0.99), (micros(250), 0.01)]),
            profile(0.1, 300 * MB, 4 * MB, 1.5),
        ),
        "x264" => phased([
            ("encode", 4000, profile(0.1, 400 * MB, CACHE / 2, 2.0)),
            ("look ahead", 1000, profile(0.25, GB, CACHE, 1.5)),
        ]),
        "swaptions" => Workload::steady(None, swaptions),
        // A collection saturates the memory for 100 to 200 ms (section 2), which is 5 GB. Sharing
        // the machine with four other tasks, the job collects three times in 30 s (section 7.2).
        "swaptions-gc" => {
            let mut workload = phased([
                ("price", 45_000, swaptions),
                ("collect", 1000, profile(0.8, 5 * GB, 4 * CACHE, 1.0)),
            ]);
            workload.phases[1].productive = false;
            workload
        }
        // On all CPUs it passes the threshold, and on half of them it does not (section 7.2).
        "streamcluster" => phased([
            ("search", 8000, profile(0.5, 2200 * MB, 2 * CACHE, 1.2)),
            ("update", 2000, profile(0.3, 1200 * MB, CACHE, 1.2)),
        ]),
        "stream-l2" => Workload::steady(None, displacing(profile(0.0, 0, 8 * MB, 1.0))),
        "stream-dram" => Workload::steady(None, displacing(profile(0.9, 8 * GB, 4 * CACHE, 1.0))),
        _ => return None,
    })
}
