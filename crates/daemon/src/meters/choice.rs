//! What the operator has asked for against interference.

use crate::ConfigFile;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// How to find the batch jobs that slow a service from other CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interference {
    /// By counters where there are some and a bandwidth threshold, and otherwise by paired pauses.
    #[default]
    Auto,
    /// By counters. The daemon does not start without them.
    Counters,
    /// By paired pauses.
    Pauses,
    /// Not at all.
    Off,
}

impl Interference {
    const ALL: [Self; 4] = [Self::Auto, Self::Counters, Self::Pauses, Self::Off];
    pub(crate) const NAMES: [&str; 4] = ["auto", "counters", "pauses", "off"];
}

impl fmt::Display for Interference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize])
    }
}

impl FromStr for Interference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_named = |mode: &Self| text.trim().eq_ignore_ascii_case(&mode.to_string());
        let found = Self::ALL.into_iter().find(is_named);
        found.ok_or("write auto, counters, pauses or off")
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Choice {
    pub mode: Interference,
    /// In bytes a second.
    pub threshold: Option<u64>,
    pub task_counters: Option<bool>,
    pub lc_ways: Option<u8>,
    pub sysroot: PathBuf,
}

impl Choice {
    pub fn of(flags: &ConfigFile, file: &ConfigFile) -> Self {
        let sysroot = (flags.counters_sysroot.as_ref()).or(file.counters_sysroot.as_ref());
        Self {
            mode: flags.interference.or(file.interference).unwrap_or_default(),
            threshold: flags.bandwidth_threshold.or(file.bandwidth_threshold),
            task_counters: flags.task_counters.or(file.task_counters),
            lc_ways: flags.lc_ways.or(file.lc_ways),
            sysroot: sysroot.map_or("/".into(), PathBuf::clone),
        }
    }
}
