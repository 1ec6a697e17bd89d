//! Induced interference: what a noisy neighbour does by accident, done on purpose.

use super::arch;
use super::mapping::Mapping;
use std::io;
use std::path::Path;

/// The lines evicted in one unit.
const EVICTED: usize = 128;

/// Drops a file's lines from every CPU's caches, over and over. It only reads the file.
pub struct Evictor {
    lines: Mapping,
    next: usize,
}

impl Evictor {
    /// Maps the file.
    ///
    /// # Errors
    /// If it cannot be read, or has no whole line.
    pub fn open(path: &Path) -> io::Result<Self> {
        Mapping::open(path).map(|lines| Self { lines, next: 0 })
    }

    /// One unit of evicting: the next 128 lines.
    pub fn evict_unit(&mut self) {
        let lines = &*self.lines;
        for _ in 0..EVICTED {
            arch::flush(&lines[self.next]);
            self.next = (self.next + 1) % lines.len();
        }
    }
}
