//! What a group keeps about each of its tasks.

use super::technique::Allowance;
use crate::profiler::{Phases, Profile, Profiler};
use cotenant_base::{CpuSet, TaskId};

pub(super) struct Foreground {
    pub id: TaskId,
    pub profiler: Profiler,
    pub phases: Phases,
    /// In the last beat, and when it last ran alone in this phase.
    pub profile: Option<Profile>,
    pub solo: Option<Profile>,
    /// Its profiler as it stood when the solo run had taken effect.
    pub solo_start: Profiler,
    /// The readings in a row in which it was faster than alone.
    pub outran: u32,
    /// Its CPUs, how many it should have, and the beats in a row in which fewer would have done.
    pub cpus: CpuSet,
    pub size: Option<u32>,
    pub slack_beats: u32,
    pub allowance: Allowance,
}

impl Foreground {
    pub fn new(id: TaskId) -> Self {
        Self {
            id,
            profiler: Profiler::default(),
            phases: Phases::default(),
            profile: None,
            solo: None,
            solo_start: Profiler::default(),
            outran: 0,
            cpus: CpuSet::EMPTY,
            size: None,
            slack_beats: 0,
            allowance: Allowance::default(),
        }
    }
}

pub(super) struct Job {
    pub id: TaskId,
    pub profiler: Profiler,
    pub phases: Phases,
    /// In the last beat, and in the last in which nothing held it back.
    pub profile: Option<Profile>,
    pub unhindered: Option<Profile>,
    pub allowance: Allowance,
}

impl Job {
    pub fn new(id: TaskId) -> Self {
        Self {
            id,
            profiler: Profiler::default(),
            phases: Phases::default(),
            profile: None,
            unhindered: None,
            allowance: Allowance::default(),
        }
    }
}
