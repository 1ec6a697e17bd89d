//! Counting the calling thread's system calls, by Linux's own tracepoint.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;

const PERF_TYPE_TRACEPOINT: u64 = 2;
const PERF_FLAG_FD_CLOEXEC: libc::c_ulong = 8;

/// While this exists, every system call on the machine is a little slower.
pub struct CallCounter(File);

impl CallCounter {
    /// It needs root, and tracefs.
    pub fn open() -> io::Result<Self> {
        let id = std::fs::read_to_string("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id")?;
        // `perf_event_attr` in its first version: the type and the size, and then the event.
        let mut attributes = [0u64; 8];
        attributes[0] = PERF_TYPE_TRACEPOINT | (size_of_val(&attributes) as u64) << 32;
        attributes[1] = id.trim().parse().map_err(io::Error::other)?;
        let (call, attributes) = (libc::SYS_perf_event_open, attributes.as_mut_ptr());
        // SAFETY: the attributes are valid for the size that they state.
        match unsafe { libc::syscall(call, attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC) } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            number => Ok(Self(unsafe { File::from_raw_fd(number as i32) })),
        }
    }

    /// How many `work` makes.
    pub fn count(&mut self, work: impl FnOnce() -> io::Result<()>) -> io::Result<u64> {
        let (mut before, mut after) = ([0; 8], [0; 8]);
        self.0.read_exact(&mut before)?;
        work()?;
        self.0.read_exact(&mut after)?;
        // The second reading has counted itself.
        Ok(u64::from_ne_bytes(after) - u64::from_ne_bytes(before) - 1)
    }
}
