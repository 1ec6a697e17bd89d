//! Passing a count and its CPU time from a keeper to the loop, which never waits for the writer.

use cotenant_base::Nanos;
use cotenant_policy::Served;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The writer fills the copy that is not in use, and then moves the version on.
#[derive(Default)]
pub(crate) struct Figures {
    /// Zero until there are any.
    version: AtomicU64,
    copies: [[AtomicU64; 2]; 2],
}

impl Figures {
    pub(super) fn add(&self, requests: u64, time: Nanos) {
        let (old, version) = (
            self.read().unwrap_or_default(),
            self.version.load(SeqCst) + 1,
        );
        let copy = &self.copies[version as usize % 2];
        copy[0].store(old.requests.wrapping_add(requests), SeqCst);
        copy[1].store(old.time.0.wrapping_add(time.0), SeqCst);
        self.version.store(version, SeqCst);
    }

    /// It tries again only if a whole write has ended meanwhile.
    #[inline]
    pub fn read(&self) -> Option<Served> {
        loop {
            let version = Some(self.version.load(SeqCst)).filter(|version| *version != 0)?;
            let [requests, time] = &self.copies[version as usize % 2];
            let (requests, time) = (requests.load(SeqCst), Nanos(time.load(SeqCst)));
            if self.version.load(SeqCst) == version {
                return Some(Served { requests, time });
            }
        }
    }
}
