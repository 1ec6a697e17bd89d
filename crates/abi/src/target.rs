//! Naming programs that are already running, or will be.

use crate::reply_counter::ReplyCounter;
use cotenant_base::TaskSpec;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

/// The longest name of a task, in bytes.
pub const MAX_NAME: usize = 128;

/// Which processes make up a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// A process and its descendants.
    Pid(i32),
    /// The process whose id is in this file, and its descendants.
    PidFile(PathBuf),
    /// All in a cgroup and below: its folder, or its path as `/proc/PID/cgroup` gives it.
    Cgroup(PathBuf),
    /// All in a systemd unit. A name with no suffix is a service's.
    Unit(String),
    /// Every process that runs a program, and their descendants.
    Program {
        /// The program's file name, or its absolute path.
        program: String,
        /// Only this user's, by name or number.
        user: Option<String>,
    },
}

impl Target {
    /// What to call a task that has been given no name.
    pub fn default_name(&self) -> String {
        let text = |name: Option<&OsStr>| name.unwrap_or_default().to_string_lossy().into();
        match self {
            Self::Pid(pid) => pid.to_string(),
            Self::PidFile(path) => text(path.file_stem()),
            Self::Cgroup(path) => text(path.file_name().or(Some(path.as_os_str()))),
            Self::Unit(unit) => unit.strip_suffix(".service").unwrap_or(unit).into(),
            Self::Program { program, .. } => text(Path::new(program).file_name()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pid(pid) => write!(f, "process {pid}"),
            Self::PidFile(path) => write!(f, "pid file {path:?}"),
            Self::Cgroup(path) => write!(f, "cgroup {path:?}"),
            Self::Unit(unit) => write!(f, "unit {unit:?}"),
            Self::Program { program, .. } => write!(f, "program {program:?}"),
        }
    }
}

/// A task that is to be managed whenever its processes exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    /// What to call it.
    pub name: String,
    /// Its processes.
    pub target: Target,
    /// How to provision it.
    pub spec: TaskSpec,
    /// What counts its replies, if not its sends.
    #[serde(default)]
    pub reply_counter: Option<ReplyCounter>,
}
