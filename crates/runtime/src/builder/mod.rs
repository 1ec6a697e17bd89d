//! Configuring a runtime.

mod environment;
mod start;

use crate::bypass::Leaser;
use crate::io::IoBackend;
use crate::{Runtime, ThreadBuilder};
use cotenant_base::{Addressing, Class, Nanos, NodeId, Share, Slowdown, TaskSpec, XdpSetting};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MIN_STACK: usize = 64 << 10;
const MAX_STACK: usize = 1 << 30;
/// With less, a VM would spend most of a slice on its timer.
const MIN_SLICE: Duration = Duration::from_micros(20);

/// Why a runtime did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings make no sense.
    #[error("bad runtime settings: {0}")]
    Settings(String),
    /// A daemon is running, and will not give the task what it asks for.
    #[error("the daemon refused: {0}")]
    Refused(String),
    /// Linux would not provide a thread, memory or a descriptor.
    #[error("cannot start the runtime: {0}")]
    System(io::Error),
}

// `#[from]` would also make the cause a `source`, and a report of the whole chain would say it twice.
impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::System(cause)
    }
}

/// Starts a runtime. By default it is an LC task with no guarantee that may use every CPU.
///
/// The operator has the last word: what `cotenant run` is told overrides what is set here. It passes
/// that on in `COTENANT_NAME`, `COTENANT_CLASS`, `COTENANT_GUARANTEED`, `COTENANT_MAX`, `COTENANT_MIN`,
/// `COTENANT_REAL_TIME`, `COTENANT_THRESHOLD`, `COTENANT_SIBLING_THRESHOLD`, `COTENANT_MAX_SLOWDOWN`,
/// `COTENANT_TRUST_GROUP`, `COTENANT_NODE`, `COTENANT_XDP`, `COTENANT_CPUS` and `COTENANT_SOCKET`.
/// `COTENANT_CONFIG` names a [config file](Self::config_file), which overrides the program and yields to those variables.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    name: Option<String>,
    spec: TaskSpec,
    /// By setting, why its latest value could not be taken. Starting reports that.
    faults: BTreeMap<&'static str, String>,
    workers: Option<usize>,
    /// How many CPUs `cotenant run` says that it could get. Its affinity shows only those it has.
    cpus: Option<usize>,
    stack_size: usize,
    time_slice: Option<Duration>,
    io: Option<IoBackend>,
    xdp: Option<XdpSetting>,
    /// What a config file adds to that.
    addressing: Addressing,
    leaser: Option<Leaser>,
    keeps_to_linux: bool,
    socket: Option<PathBuf>,
    standalone: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            name: None,
            spec: TaskSpec::new(Class::Lc),
            faults: BTreeMap::new(),
            workers: None,
            cpus: None,
            stack_size: 256 << 10,
            time_slice: Some(Duration::from_micros(100)),
            io: None,
            xdp: None,
            addressing: Addressing::default(),
            leaser: None,
            keeps_to_linux: false,
            socket: None,
            standalone: false,
        }
    }

    /// The name in `cotenant status`. The default is the program's.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Whether this is a service or a batch job.
    pub fn class(mut self, class: Class) -> Self {
        self.spec.class = class;
        self
    }

    /// How many CPUs are the task's whenever it wants them. On these it wakes without asking the
    /// daemon, so a service should have at least one.
    pub fn guaranteed(mut self, cpus: u32) -> Self {
        self.spec.guaranteed = cpus;
        self
    }

    /// The most CPUs that the task uses.
    pub fn max(mut self, cpus: u32) -> Self {
        self.spec.max = Some(Share::whole(cpus));
        self
    }

    /// The queueing delay at which the task gets another CPU. The default is 10 µs.
    pub fn threshold(mut self, delay: Duration) -> Self {
        self.spec.threshold = delay.into();
        self
    }

    /// How long a service's request runs before the other CPUs of its core are kept idle for it:
    /// more than zero, or `None` for never, which is the default.
    pub fn sibling_threshold(mut self, time: Option<Duration>) -> Self {
        let time = match time.map_or(Nanos::NEVER, Nanos::from) {
            Nanos::ZERO => {
                Err("a sibling threshold cannot be 0; 1 ns gives a ban with each request")
            }
            time => Ok(time),
        };
        self.spec.sibling_threshold = self.unless_faulty("sibling_threshold", time);
        self
    }

    /// How many times as long batch jobs may make a service's requests before they are paused for
    /// it: from 1.05 to 1000, or `None` for no limit. The default is 1.25.
    pub fn max_slowdown(mut self, ratio: Option<f64>) -> Self {
        self.spec.max_slowdown = self.unless_faulty("max_slowdown", Slowdown::try_from(ratio));
        self
    }

    /// The task shares a core only with tasks to which its user has given the same group: a name of
    /// 1 to 63 bytes. That needs the right to run a service.
    pub fn trust_group(mut self, name: &str) -> Self {
        self.spec.trust_name = self.unless_faulty("trust_group", name.parse());
        self
    }

    /// The NUMA node that holds the task's memory, whose CPUs it then gets first.
    pub fn node(mut self, node: u32) -> Self {
        self.spec.node = Some(NodeId(node));
        self
    }

    /// Whether the daemon may put a service's workers in a real-time class. It may by default, and
    /// not if either the program or the operator forbids it.
    pub fn real_time(mut self, allowed: bool) -> Self {
        self.spec.real_time = allowed;
        self
    }

    fn unless_faulty<T>(&mut self, key: &'static str, value: Result<T, impl Display>) -> Option<T> {
        match &value {
            Ok(_) => self.faults.remove(key),
            Err(why) => self.faults.insert(key, why.to_string()),
        };
        value.ok()
    }

    /// Takes the class, guarantee, threshold, and any maximum, sibling threshold, node and time
    /// slice from a runtime config file of the original Caladan. Its addresses fill in what
    /// [`xdp`](Self::xdp) leaves out.
    /// That format's defaults apply, so a file that names no priority and no
    /// guarantee makes the task BE. Keys that have no effect here are noted on standard error.
    ///
    /// # Errors
    /// [`Error::Settings`], with a line for each fault, if the file is unreadable or wrong.
    pub fn config_file(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        self.obey_file(path.as_ref())?;
        Ok(self)
    }

    /// How many workers to start. The default is one for each CPU that the task can use.
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = Some(count);
        self
    }

    /// The size of each thread's stack and thread-locals, rounded up to a power of two of at least
    /// 64 KiB. The default is 256 KiB. Only the pages that a thread touches take memory.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = bytes;
        self
    }

    /// How long a thread may run while a shorter one waits, or `None` for no slicing. The default is
    /// 100 µs, and the least 20 µs. Either way, a thread that never pauses gives way every 10 ms or so.
    /// See [Time slices](crate#time-slices).
    pub fn time_slice(mut self, slice: Option<Duration>) -> Self {
        self.time_slice = slice;
        self
    }

    /// Insists on one backend. The default is io_uring where Linux allows it, else epoll.
    pub fn io_backend(mut self, backend: IoBackend) -> Self {
        self.io = Some(backend);
        self
    }

    /// Has sockets [bypass the kernel](crate::net#kernel-bypass), on AF_XDP queues that the daemon sets
    /// up. The setting is an interface and what to take from it: ports of the host's address, as in
    /// `"eth0,tcp=11211"`, or an address of the task's own, as in `"eth0,address=10.0.0.9/24"`.
    /// `docs/steering.md` lists its other keys.
    ///
    /// If no daemon is running, ports are left to Linux, with a note on standard error. An address of
    /// the task's own is then an error.
    pub fn xdp(mut self, setting: &str) -> Self {
        self.xdp = self.unless_faulty("xdp", setting.parse());
        self
    }

    /// Has `leaser` set the queues up, in place of the daemon. It is no part of the stable API.
    #[doc(hidden)]
    pub fn lease_with(mut self, leaser: Leaser) -> Self {
        self.leaser = Some(leaser);
        self
    }

    /// Takes no queues, whatever the environment says. It is no part of the stable API.
    #[doc(hidden)]
    pub fn keep_to_linux(mut self) -> Self {
        self.keeps_to_linux = true;
        self
    }

    /// Where the daemon listens. The default is where `cotenant daemon` does by default.
    pub fn socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.socket = Some(path.into());
        self
    }

    /// Never registers with a daemon, and ignores the environment.
    pub fn standalone(mut self) -> Self {
        self.standalone = true;
        self
    }

    /// Runs `main` on a green thread and returns its value. A panic in it continues in the caller.
    ///
    /// Threads that `main` leaves behind run on, as `std`'s do, and the runtime ends with the last.
    ///
    /// # Errors
    /// See [`Error`]. That no daemon is running is not an error.
    pub fn run<T: Send + 'static>(
        self,
        main: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let main = ThreadBuilder::new()
            .name("main")
            .spawn_on(&self.start()?, main)?;
        Ok(main
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Starts a runtime with no thread, for a program that keeps ordinary threads of its own.
    ///
    /// # Errors
    /// As for [`Builder::run`].
    pub fn start(self) -> Result<Runtime, Error> {
        // The new kernel threads must not inherit a worker's CPU and class.
        crate::blocking(|| self.start_here())
    }
}

pub(crate) fn round_stack_size(bytes: usize) -> Result<usize, String> {
    match bytes {
        0..=MAX_STACK => Ok(bytes.max(MIN_STACK).next_power_of_two()),
        _ => Err(format!(
            "a stack can have at most {MAX_STACK} bytes, not {bytes}"
        )),
    }
}
