//! The control protocol: on a Unix stream socket, one line of JSON each way.
//!
//! The daemon learns who is calling from the kernel, so no request says.

mod wire;

use crate::explanation::Explanation;
use crate::reply_counter::ReplyCounter;
use crate::service_times::ServiceTimes;
use crate::status::Status;
use crate::target::{Declaration, Target};
use crate::xdp::{QueueInfo, Terms};
use cotenant_base::{TaskSpec, XdpSetting};
use serde::{Deserialize, Serialize};

pub use wire::{Inbox, MAX_FDS, encode, send};

/// The protocol's version, which every message carries.
pub const VERSION: u32 = 1;
/// The longest request, in bytes.
pub const MAX_REQUEST: usize = 128 << 10;
/// The same from root or the daemon's own user, who may declare thousands of tasks at once.
pub const MAX_TRUSTED_REQUEST: usize = 8 << 20;

/// What a client asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    /// Describe the machine and the tasks.
    Status,
    /// Say what has been decided lately, and why.
    Explain {
        /// Only the decisions that name this task.
        task: Option<String>,
        /// This many of the last runs of decisions, in place of a summary of all.
        last: Option<u32>,
    },
    /// Record each time that a CPU changes hands. The answer comes when the time is up.
    Trace {
        /// For how long.
        duration_ns: u64,
        /// The most events to keep.
        events: u32,
    },
    /// Manage the calling process, which is about to become another program, until it exits.
    Launch {
        /// What to call it.
        name: String,
        /// How to provision it.
        spec: TaskSpec,
        /// What counts its replies, if not its sends.
        #[serde(default)]
        reply_counter: Option<ReplyCounter>,
    },
    /// Manage programs that are running already.
    Attach {
        /// What to call the task, if not after its target.
        name: Option<String>,
        /// Its processes.
        target: Target,
        /// How to provision it.
        spec: TaskSpec,
        /// What counts its replies, if not its sends.
        #[serde(default)]
        reply_counter: Option<ReplyCounter>,
    },
    /// Manage these tasks whenever their processes exist, in place of those that `source` declared
    /// before. One that is unchanged is not disturbed. They last until the daemon stops.
    Declare {
        /// Who keeps this list, such as `kubernetes`.
        source: String,
        /// All of its tasks.
        tasks: Vec<Declaration>,
    },
    /// Stop managing a task, and put it back as it was.
    Detach {
        /// Its name.
        name: String,
    },
    /// Say how long a task's requests have run, and time those of the next second.
    ServiceTimes {
        /// Its name.
        name: String,
    },
    /// Manage the caller's runtime until this connection closes. The shared region comes along,
    /// and the daemon's bell, an eventfd, comes back. After that comes the descriptor on which to park,
    /// if the daemon uses the KSCHED module.
    Register {
        /// What to call it.
        name: String,
        /// How to provision it.
        spec: TaskSpec,
        /// The version of the region's layout.
        layout: u32,
        /// Its workers, in the order of their slots.
        workers: Vec<WorkerInfo>,
        /// Its AF_XDP queues.
        #[serde(default)]
        queues: Vec<QueueInfo>,
    },
    /// Lease AF_XDP queues in the caller's network namespace.
    Queues {
        /// Which packets to steer to them.
        setting: XdpSetting,
    },
}

/// How the daemon finds a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerInfo {
    /// Its thread id, in the caller's pid namespace.
    pub tid: i32,
    /// The caller's descriptor of its io_uring, and the offset of the ring's flags.
    pub ring: Option<(i32, u32)>,
}

/// What the daemon answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    /// The task is managed.
    Admitted {
        /// Its name, which has a suffix if the one asked for was taken.
        name: String,
        /// How many CPUs it could come to hold.
        cpus: u32,
        /// Whether it may be paused by a signal, which its parent would see.
        stoppable: bool,
    },
    /// The list is in force. [`Status::waiting`] has those that are not managed yet, and why.
    Declared {
        /// The tasks' names, in order. One has a suffix if the name asked for was taken.
        names: Vec<String>,
    },
    /// The task is no longer managed.
    Detached {
        /// Whether it is in the idle class for good, as the daemon has no privilege.
        stays_idle: bool,
    },
    /// The answer to [`Request::Status`].
    Status {
        /// The description.
        status: Box<Status>,
    },
    /// The answer to [`Request::Explain`].
    Explanation {
        /// The decisions.
        explanation: Explanation,
    },
    /// The answer to [`Request::Trace`]. A file comes along, for [`trace::read`](crate::trace::read).
    Traced,
    /// The answer to [`Request::ServiceTimes`].
    ServiceTimes {
        /// All the requests that have been timed so far.
        times: ServiceTimes,
    },
    /// The answer to [`Request::Queues`]. The lease's descriptors come along.
    Leased {
        /// What they are.
        terms: Terms,
    },
    /// The request was not looked at, and may succeed later.
    Busy {
        /// Why, for a person.
        message: String,
    },
    /// The request was malformed or refused.
    Error {
        /// Why, for a person.
        message: String,
    },
}
