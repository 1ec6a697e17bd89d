//! A comparison's `vary` and `values`.

use super::draft::{Change, Draft};
use super::quantities::{Read, factor, lc_ways, list, optional};
use super::setting::{self, Setting, TASK_KEYS};
use crate::simulation::{Axis, Quantity};
use cotenant_base::Nanos;
use cotenant_base::toml_file::{Reader, Section, Value, values};
use cotenant_sim::Load;

/// What can be varied.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Knob {
    Load,
    BandwidthThreshold,
    LcWays,
    /// Which one more task runs.
    Guest,
    Task(usize, &'static str),
}

impl Knob {
    /// The key `key` of the task `task`.
    pub fn of_task(draft: &Draft, task: &str, key: &str) -> Read<Self> {
        let known = TASK_KEYS.iter().find(|known| **known == key);
        let group = draft.find(task)?;
        Ok(Self::Task(
            group,
            known.ok_or_else(|| setting::unknown_key(key))?,
        ))
    }

    fn named(draft: &Draft, name: &str) -> Read<Self> {
        const WANTED: &str =
            "\"load\", \"bandwidth_threshold\", \"lc_ways\", \"task\" or \"TASK.KEY\"";
        match (name.to_lowercase().as_str(), name.rsplit_once('.')) {
            ("load", _) => Ok(Self::Load),
            ("bandwidth_threshold", _) => Ok(Self::BandwidthThreshold),
            ("lc_ways", _) => Ok(Self::LcWays),
            ("task", _) => Ok(Self::Guest),
            (_, Some((task, key))) => Self::of_task(draft, task, key),
            _ => Err(values::unknown(
                name,
                WANTED,
                &["load", "bandwidth_threshold", "lc_ways", "task"],
            )),
        }
    }

    pub fn turn_to(self, value: &Value<'_>, draft: &Draft) -> Read<Change> {
        match self {
            Self::Load => factor(value).map(Change::LoadFactor),
            Self::BandwidthThreshold => {
                optional(values::bandwidth)(value).map(Change::BandwidthThreshold)
            }
            Self::LcWays => lc_ways(value, draft.machine()).map(Change::LcWays),
            Self::Guest => draft.find(&values::name(value)?).map(Change::Join),
            Self::Task(group, key) => Ok(Change::Task(group, Setting::read(key, value)?)),
        }
    }

    fn quantity(self) -> Quantity {
        match self {
            Self::Load => Quantity::LoadFactor,
            Self::BandwidthThreshold => Quantity::Bandwidth,
            Self::Task(_, "load") => Quantity::Rate,
            Self::LcWays | Self::Guest | Self::Task(_, "guaranteed" | "max") => Quantity::Count,
            Self::Task(..) => Quantity::Microseconds,
        }
    }
}

/// One value of an axis.
pub(super) struct Stop {
    pub label: String,
    pub change: Change,
}

impl Stop {
    /// In the unit of the axis's [`Quantity`].
    pub fn value(&self) -> Option<f64> {
        match &self.change {
            Change::LoadFactor(factor) => Some(*factor),
            Change::BandwidthThreshold(bytes) => bytes.map(|bytes| bytes as f64),
            Change::LcWays(ways) => ways.map(f64::from),
            Change::Join(_) => None,
            Change::Task(_, setting) => match setting {
                Setting::Load(Load::Steps(steps)) => steps.first().map(|(_, rate)| *rate),
                Setting::Load(_) => None,
                Setting::Threshold(time)
                | Setting::SiblingThreshold(time)
                | Setting::LatencyTarget(time) => time.map(Nanos::as_micros_f64),
                Setting::Guaranteed(cpus) => Some(f64::from(*cpus)),
                Setting::Max(cpus) => cpus.map(f64::from),
                Setting::MaxSlowdown(most) => most.ratio(),
            },
        }
    }
}

pub(super) struct Sweep {
    pub axis: Axis,
    pub knob: Knob,
    pub stops: Vec<Stop>,
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    section: &Section<'_, '_>,
    draft: &Draft,
) -> Option<Sweep> {
    let (table, lines) = (section.table, section.lines.clone());
    if table.contains_key("vary") != table.contains_key("values") && !reader.has_error_in(lines) {
        let why = "`vary` and `values` go together; add the one or remove the other";
        reader.error(section.lines.start, why);
    }
    let (knob, key) = reader.get(table, "vary", |value| {
        let key = values::name(value)?;
        Ok((Knob::named(draft, &key)?, key))
    })?;
    let stop = |value: &Value<'_>| {
        let (label, change) = (
            values::scalar(value, "single values")?,
            knob.turn_to(value, draft)?,
        );
        Ok(Stop { label, change })
    };
    let stops = reader.get(table, "values", |value| list(value, "[1, 2]", stop))?;
    let axis = Axis {
        key,
        quantity: knob.quantity(),
    };
    Some(Sweep { axis, knob, stops })
}
