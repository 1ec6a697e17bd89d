//! What a group keeps about each of its tasks.

use super::solos::{Noise, Solos};
use super::technique::Allowance;
use crate::profiler::{Phases, Profile, Profiler};
use cotenant_base::TaskId;

/// `T` is what only one class has.
pub(super) struct Member<T> {
    pub id: TaskId,
    pub profiler: Profiler,
    pub phases: Phases,
    /// In the last beat.
    pub profile: Option<Profile>,
    pub allowance: Allowance,
    pub past: T,
}

impl<T: Default> Member<T> {
    pub fn new(id: TaskId) -> Self {
        Self {
            id,
            profiler: Profiler::default(),
            phases: Phases::default(),
            profile: None,
            allowance: Allowance::default(),
            past: T::default(),
        }
    }
}

#[derive(Default)]
pub(super) struct Baseline {
    pub solos: Solos,
    pub noise: Noise,
    /// The readings in a row that no solo run matched, and in which it was faster than alone.
    pub unmatched: u32,
    pub outran: u32,
}

/// A job's profile when nothing last held it back.
#[derive(Default)]
pub(super) struct Unhindered(pub Option<Profile>);

pub(super) type Foreground = Member<Baseline>;
pub(super) type Job = Member<Unhindered>;
