//! The part of the status that tells of cache ways, clocks, quotas and confinement.

use cotenant_base::{CpuSet, Share};
use serde::{Deserialize, Serialize};

/// It is empty unless the policy or a static partition has a use for any of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IsolationStatus {
    /// What the policy or the config could use and this host lacks, a sentence each.
    pub missing: Vec<String>,
    /// The resctrl groups that hold tasks.
    pub groups: Vec<GroupStatus>,
    /// The tasks that are held in some other way.
    pub tasks: Vec<CurbStatus>,
}

/// A resctrl group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupStatus {
    /// Its folder's name.
    pub name: String,
    /// The tasks in it.
    pub tasks: Vec<String>,
    /// A bit for each of its cache ways. `None` is all.
    pub ways: Option<u64>,
    /// Its limit on memory bandwidth, as the hardware has rounded it.
    pub bandwidth_percent: Option<u8>,
    /// The bytes that it has in the cache, if those are counted.
    pub occupancy: Option<u64>,
    /// The bytes a second that it moves to and from memory, if those are.
    pub bandwidth: Option<u64>,
}

/// What one task is held to. `None` is no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CurbStatus {
    /// Its name.
    pub name: String,
    /// The CPUs that it is confined to.
    pub cpus: Option<CpuSet>,
    /// The cap on those CPUs' clock.
    pub mhz: Option<u32>,
    /// Its quota of CPU time.
    pub quota: Option<Share>,
}
