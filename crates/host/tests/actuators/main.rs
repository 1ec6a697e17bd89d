//! The actuators: resctrl against its stand-in and against recorded trees, and the others against
//! made-up files. Quotas, cpusets and migration meet a real kernel in `crates/cli/tests/vm`.

mod allotments;
mod cgroups;
mod cpufreq;
mod members;
mod numa;
mod recorded;
mod rig;
