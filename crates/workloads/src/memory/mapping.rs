//! A file as cache lines, which are the same physical lines in every process that maps it.

use super::{LINE, Line};
use crate::invalid;
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};
use std::io;
use std::ops::Deref;
use std::path::Path;

/// A read-only mapping of a file's whole lines.
pub(super) struct Mapping {
    start: *mut Line,
    lines: usize,
}

// SAFETY: it gives only shared access to atomics, and any thread may unmap it.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn open(path: &Path) -> io::Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| {
            invalid(&format!(
                "cannot map {path:?}: {why}; name a file that `cotenant workload synthetic \
                 --working-set-file` has made"
            ))
        };
        // Opening a named pipe would block.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::open(path, flags, Mode::empty()).map_err(|why| refuse(&why))?;
        let file = std::fs::File::from(file);
        let about = file.metadata().map_err(|why| refuse(&why))?;
        let lines = about.len() as usize / LINE;
        if !about.is_file() || lines == 0 {
            return Err(refuse(&"it is not a file of at least 64 bytes"));
        }
        let (anywhere, flags) = (std::ptr::null_mut(), MapFlags::SHARED | MapFlags::POPULATE);
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start =
            unsafe { rustix::mm::mmap(anywhere, lines * LINE, ProtFlags::READ, flags, file, 0) };
        let start = start.map_err(|why| refuse(&why))?.cast();
        Ok(Self { start, lines })
    }
}

impl Deref for Mapping {
    type Target = [Line];

    fn deref(&self) -> &[Line] {
        // SAFETY: the pages are mapped until `self` is dropped, and any bytes are a valid line.
        // This module's parent makes only relaxed loads, which read-only memory allows. If the file
        // is truncated, a load ends the process with SIGBUS.
        unsafe { std::slice::from_raw_parts(self.start, self.lines) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and no borrow of it is left.
        let _ = unsafe { rustix::mm::munmap(self.start.cast(), self.lines * LINE) };
    }
}
