//! `perf_event_open`, for counting only. The layouts are from `include/uapi/linux/perf_event.h`.

use super::pmu::Event;
use super::scaling::Reading;
use super::{Unavailable, text};
use cotenant_base::CpuId;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::os::fd::{FromRawFd, OwnedFd};

const TOTAL_TIME_ENABLED: u64 = 1 << 0;
const TOTAL_TIME_RUNNING: u64 = 1 << 1;
const INHERIT: u64 = 1 << 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HV: u64 = 1 << 6;
const FD_CLOEXEC: libc::c_ulong = 1 << 3;

/// `perf_event_attr` up to `PERF_ATTR_SIZE_VER1`. Linux takes the rest for zero.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    pmu_type: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_events: u32,
    bp_type: u32,
    config1: u64,
    config2: u64,
}

const _: () = assert!(size_of::<Attributes>() == 72);

#[derive(Clone, Copy)]
pub(super) enum Scope {
    /// Whatever runs on a CPU, or the die that it is on.
    Cpu(CpuId),
    /// A thread, and every thread and process that descends from it from now on.
    Lineage { tid: i32, user_only: bool },
}

pub(super) struct Counter(pub(super) OwnedFd);

impl Counter {
    /// Counters leave half of the process's descriptors free, and fail with `EMFILE` beyond that.
    /// Tasks' counters, which any user can cause, stop at a quarter to leave room for the machine's.
    pub fn open(event: &Event, scope: Scope) -> Result<Self, Errno> {
        let (tid, cpu, flags) = match scope {
            Scope::Cpu(cpu) => (-1, cpu.0 as i32, 0),
            Scope::Lineage { tid, user_only } => {
                let excluded = u64::from(user_only) * (EXCLUDE_KERNEL | EXCLUDE_HV);
                (tid, -1, INHERIT | excluded)
            }
        };
        let [config, config1, config2] = event.config;
        let mut attributes = Attributes {
            pmu_type: event.pmu_type,
            size: size_of::<Attributes>() as u32,
            read_format: TOTAL_TIME_ENABLED | TOTAL_TIME_RUNNING,
            flags,
            config,
            config1,
            config2,
            ..Attributes::default()
        };
        let (call, attributes) = (libc::SYS_perf_event_open, &raw mut attributes);
        // SAFETY: the attributes are valid to read and write for the size that they state.
        let number = unsafe { libc::syscall(call, attributes, tid, cpu, -1, FD_CLOEXEC) };
        if number < 0 {
            let error = std::io::Error::last_os_error();
            return Err(Errno::from_io_error(&error).unwrap_or(Errno::INVAL));
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let counter = Self(unsafe { OwnedFd::from_raw_fd(number as i32) });
        // Linux gives out the lowest free number.
        let parts = match scope {
            Scope::Cpu(_) => 2,
            Scope::Lineage { .. } => 4,
        };
        match getrlimit(Resource::Nofile).current {
            Some(limit) if number as u64 >= limit / parts => Err(Errno::MFILE),
            _ => Ok(counter),
        }
    }

    /// It interrupts each other CPU on which the event is counting, and waits for that.
    pub fn read(&self) -> Option<Reading> {
        let mut words = [[0; 8]; 3];
        let length = rustix::io::read(&self.0, words.as_flattened_mut()).ok()?;
        let [count, enabled, running] = words.map(u64::from_ne_bytes);
        (length == size_of_val(&words)).then_some(Reading {
            count,
            enabled,
            running,
        })
    }
}

pub(super) fn is_refusal(error: Errno) -> bool {
    matches!(error, Errno::ACCESS | Errno::PERM)
}

/// Why an event could not be opened. The rules are in `Documentation/admin-guide/perf-security.rst`.
pub(super) fn explain(event: &Event, error: Errno) -> Unavailable {
    let why = match error {
        _ if is_refusal(error) => format!(
            "permission denied, with kernel.perf_event_paranoid at {}; run as root or with \
             CAP_PERFMON, and allow perf_event_open in a container",
            text("/proc/sys/kernel/perf_event_paranoid").unwrap_or("an unknown level".into())
        ),
        Errno::MFILE | Errno::NFILE => {
            "counters may take only some of the file descriptors; raise `ulimit -n`".into()
        }
        Errno::NOSYS => "the kernel lacks CONFIG_PERF_EVENTS".into(),
        Errno::NOENT | Errno::OPNOTSUPP | Errno::INVAL => {
            format!("the kernel does not have it: {error}")
        }
        _ => error.to_string(),
    };
    Unavailable(format!("cannot count {}: {why}", event.name))
}
