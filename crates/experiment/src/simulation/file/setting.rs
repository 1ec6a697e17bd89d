//! The keys of a task that a comparison can change.

use super::load;
use super::quantities::{Read, count, optional};
use cotenant_base::toml_file::{Value, values};
use cotenant_base::{MAX_CPUS, Nanos, Share, Slowdown};
use cotenant_sim::{Load, Task};

pub(super) const TASK_KEYS: &[&str] = &[
    "load",
    "threshold",
    "sibling_threshold",
    "latency_target",
    "guaranteed",
    "max",
    "max_slowdown",
];

#[derive(Clone, Debug)]
pub(super) enum Setting {
    Load(Load),
    Threshold(Option<Nanos>),
    SiblingThreshold(Option<Nanos>),
    LatencyTarget(Option<Nanos>),
    Guaranteed(u32),
    Max(Option<u32>),
    MaxSlowdown(Slowdown),
}

impl Setting {
    pub fn read(key: &str, value: &Value<'_>) -> Read<Self> {
        let time = optional(values::duration);
        match key {
            "load" => load::steps(value).map(Self::Load),
            "threshold" => time(value).map(Self::Threshold),
            "sibling_threshold" => time(value).map(Self::SiblingThreshold),
            "latency_target" => time(value).map(Self::LatencyTarget),
            "guaranteed" => values::guarantee(value).map(Self::Guaranteed),
            "max" => optional(count(1..=MAX_CPUS as u32))(value).map(Self::Max),
            "max_slowdown" => values::slowdown(value).map(Self::MaxSlowdown),
            _ => Err(unknown_key(key)),
        }
    }

    pub fn apply(&self, task: &mut Task) {
        match *self {
            Self::Load(ref load) => task.load = Some(load.clone()),
            Self::Threshold(time) => task.spec.threshold = time.unwrap_or(Nanos::NEVER),
            Self::SiblingThreshold(time) => task.spec.sibling_threshold = time,
            Self::LatencyTarget(time) => task.spec.latency_target = time,
            Self::Guaranteed(cpus) => task.spec.guaranteed = cpus,
            Self::Max(cpus) => task.spec.max = cpus.map(Share::whole),
            Self::MaxSlowdown(most) => task.spec.max_slowdown = Some(most),
        }
    }
}

pub(super) fn unknown_key(key: &str) -> String {
    let wanted = format!("one of the keys that can change ({})", TASK_KEYS.join(", "));
    values::unknown(key, &wanted, TASK_KEYS)
}
