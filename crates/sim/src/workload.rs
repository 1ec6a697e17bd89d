//! What a simulated program does, and what is asked of it.

use cotenant_base::Nanos;
use std::sync::Arc;

/// How a program uses the hardware when it has a core, the cache and the memory to itself.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// The share of its time that it waits for memory, from 0 to 1.
    pub memory_bound: f64,
    /// The bytes a second that each of its CPUs draws from memory.
    pub bandwidth: u64,
    /// The bytes that it would keep in the last-level cache if they fitted.
    pub cache: u64,
    /// The part of those that it uses again, and so keeps longest. `None` is all.
    pub hot: Option<u64>,
    /// How many times as often it misses with no cache at all: 1 or more.
    pub uncached_misses: f64,
    /// How hard it is on a sibling CPU. An ordinary program's is 1.
    pub sibling_pressure: f64,
}

impl Default for Profile {
    /// A program that only computes.
    fn default() -> Self {
        Self {
            memory_bound: 0.0,
            bandwidth: 0,
            cache: 0,
            hot: None,
            uncached_misses: 1.0,
            sibling_pressure: 1.0,
        }
    }
}

/// When a phase ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Length {
    /// After this much time.
    Time(Nanos),
    /// After the work that one unhindered CPU does in this time.
    Work(Nanos),
}

/// A stretch of one behaviour. A program goes round its phases; with only one, that never ends.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Phase {
    /// What reports call it.
    pub name: String,
    /// When it ends.
    pub length: Length,
    /// How the program behaves meanwhile.
    pub profile: Profile,
    /// Whether its work counts as throughput, which a garbage collection's does not.
    pub productive: bool,
}

impl Phase {
    /// A productive phase.
    pub fn new(name: &str, length: Length, profile: Profile) -> Self {
        Self {
            name: name.into(),
            length,
            profile,
            productive: true,
        }
    }

    /// The one phase of a program that never changes.
    pub fn steady(profile: Profile) -> Self {
        Self::new("steady", Length::Time(Nanos::NEVER), profile)
    }
}

/// How long requests take on an unhindered CPU.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Service {
    /// Always this long.
    Constant(Nanos),
    /// Exponentially distributed, with this mean.
    Exponential(Nanos),
    /// Log-normally distributed.
    LogNormal {
        /// The median.
        median: Nanos,
        /// The 99.9th percentile, which is not below the median.
        p999: Nanos,
    },
    /// One of several times, each with a weight.
    Mix(Vec<(Nanos, f64)>),
}

/// When requests arrive.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Load {
    /// At random (Poisson). Each step is a time, in ascending order, and the requests a second from
    /// then on. There are none before the first.
    Steps(Vec<(Nanos, f64)>),
    /// At recorded times.
    Replay {
        /// In ascending order, from the start of the run.
        times: Arc<[Nanos]>,
        /// How many times as fast as recorded.
        speedup: f64,
    },
}

impl Load {
    /// This many requests a second throughout.
    pub fn steady(rate: f64) -> Self {
        Self::Steps(vec![(Nanos::ZERO, rate)])
    }

    /// The same with `factor` times as many requests a second.
    pub fn scaled(&self, factor: f64) -> Self {
        match self {
            Self::Steps(steps) => Self::Steps(
                steps
                    .iter()
                    .map(|(at, rate)| (*at, rate * factor))
                    .collect(),
            ),
            Self::Replay { times, speedup } => Self::Replay {
                times: times.clone(),
                speedup: speedup * factor,
            },
        }
    }
}

/// A program's behaviour.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Workload {
    /// For a program that answers requests. One without always has work for every CPU.
    pub service: Option<Service>,
    /// At least one.
    pub phases: Vec<Phase>,
}

impl Workload {
    /// A program that never changes.
    pub fn steady(service: Option<Service>, profile: Profile) -> Self {
        Self {
            service,
            phases: vec![Phase::steady(profile)],
        }
    }
}
