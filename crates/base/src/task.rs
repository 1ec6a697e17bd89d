//! What a task asks of the scheduler.

use crate::{Nanos, NodeId, ParseError, Share, Slowdown, TrustGroup};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A task's priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// Latency-critical: a service, which gets CPUs as soon as its work queues up.
    Lc,
    /// Best-effort: a batch job, which gets the CPUs that services leave.
    Be,
}

impl FromStr for Class {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "lc" => Ok(Self::Lc),
            "be" => Ok(Self::Be),
            _ => Err(ParseError::new(
                "class",
                text,
                "write lc (latency-critical) or be (best-effort)",
            )),
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lc => "lc",
            Self::Be => "be",
        })
    }
}

/// How a task is provisioned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskSpec {
    /// Its priority.
    pub class: Class,
    /// CPUs that are its own whenever it wants them. Zero for a BE task.
    pub guaranteed: u32,
    /// The most CPUs that it may hold, guaranteed ones included. `None` is all of them. Only a BE
    /// task's may have a fraction.
    pub max: Option<Share>,
    /// The CPU time that a BE task gets however busy the services are. See [`Self::least`].
    pub min: Option<Share>,
    /// The queueing delay at which it gets another CPU.
    #[serde(rename = "threshold_ns")]
    pub threshold: Nanos,
    /// Whether an LC task's threads may be put in a real-time class.
    pub real_time: bool,
    /// Whether a BE task may be paused with `SIGSTOP`, where it cannot be frozen.
    pub allow_stop: bool,
    /// How long one of an LC task's requests runs before the sibling CPU is kept idle for it.
    #[serde(skip)]
    pub sibling_threshold: Option<Nanos>,
    /// How much slower batch jobs may make an LC task before paired pauses hold them back. `None`
    /// is the default.
    #[serde(default)]
    pub max_slowdown: Option<Slowdown>,
    /// The tail latency that an LC task should stay under, for the policies that steer by it.
    #[serde(skip)]
    pub latency_target: Option<Nanos>,
    /// The NUMA node that holds its memory. With `None`, each thread's memory is where it runs.
    #[serde(skip)]
    pub node: Option<NodeId>,
    /// It shares a core only with tasks of the same group. `None` is a group like any other.
    #[serde(skip)]
    pub trust_group: Option<TrustGroup>,
}

impl TaskSpec {
    /// The threshold that the Caladan paper uses throughout.
    pub const DEFAULT_THRESHOLD: Nanos = Nanos::from_micros(10);

    /// The default of [`Self::min`].
    pub const DEFAULT_MIN: Share = Share::from_millis(10);
    /// The highest [`Self::min`]: an even share with one busy thread of a service.
    pub const HIGHEST_MIN: Share = Share::from_millis(500);

    /// A task with no guarantee, no maximum and the default threshold.
    pub const fn new(class: Class) -> Self {
        Self {
            class,
            guaranteed: 0,
            max: None,
            min: None,
            threshold: Self::DEFAULT_THRESHOLD,
            real_time: true,
            allow_stop: false,
            sibling_threshold: None,
            max_slowdown: None,
            latency_target: None,
            node: None,
            trust_group: None,
        }
    }

    /// An LC task with a guarantee.
    pub const fn guaranteeing(cpus: u32) -> Self {
        let mut spec = Self::new(Class::Lc);
        spec.guaranteed = cpus;
        spec
    }

    /// The most CPUs that it holds at any one moment.
    pub fn ceiling(&self) -> u32 {
        self.max.map_or(u32::MAX, Share::ceil)
    }

    /// Whether its maximum has a fraction, so that its CPU time has to be counted.
    pub fn is_metered(&self) -> bool {
        self.max.is_some_and(|max| max.fraction() > Share::ZERO)
    }

    /// The minimum of progress that applies.
    pub fn least(&self) -> Share {
        let usual = match self.class {
            Class::Lc => Share::ZERO,
            Class::Be => Self::DEFAULT_MIN.min(self.max.unwrap_or(Share::ONE)),
        };
        self.min.unwrap_or(usual)
    }

    /// What makes this impossible on any machine, if anything does.
    pub fn contradiction(&self) -> Option<&'static str> {
        let lc = self.class == Class::Lc;
        if !lc && self.guaranteed > 0 {
            Some("a BE task cannot have guaranteed CPUs; make it LC or drop the guarantee")
        } else if self.max == Some(Share::ZERO) {
            Some("a task with a maximum of 0 CPUs could never run; allow it more")
        } else if self.ceiling() < self.guaranteed {
            Some("the guarantee is above the maximum; lower the one or raise the other")
        } else if lc && self.is_metered() {
            Some("an LC task's maximum must be whole CPUs, since a fraction means pausing it")
        } else if lc && self.least() > Share::ZERO {
            Some("a minimum is for BE tasks; give an LC task guaranteed CPUs instead")
        } else if self.least() > Self::HIGHEST_MIN {
            Some("a BE task's minimum can be at most 0.5 CPUs; for more, make it LC")
        } else if self.max.is_some_and(|max| max < self.least()) {
            Some("the minimum is above the maximum; lower the one or raise the other")
        } else {
            None
        }
    }
}
