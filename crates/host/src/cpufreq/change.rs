//! Telling our cap from someone else's.
//!
//! `scaling_max_freq` takes a request, but shows the limit in force. That follows the request a
//! moment later, is rounded by the driver, and is lower while the firmware or heat demands it.

use super::policy::{STEP_KHZ, khz};
use crate::write;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long a request may take to show.
const LAG: Duration = Duration::from_millis(100);

/// A cpufreq policy was capped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CapChange {
    pub(super) file: PathBuf,
    before_khz: u32,
    /// Our last request but one, which may still show, and our last.
    ours_khz: [u32; 2],
}

enum Limit {
    Ours,
    /// Someone has replaced our request.
    Higher(u32),
    /// So have they, or else the firmware has a request of its own.
    Lower(u32),
}

impl CapChange {
    pub(super) fn of(policy: &Path) -> io::Result<Self> {
        let file = policy.join("scaling_max_freq");
        let before_khz = khz(&file)?;
        Ok(Self {
            file,
            before_khz,
            ours_khz: [before_khz; 2],
        })
    }

    fn limit(&self) -> io::Result<Limit> {
        let now = khz(&self.file)?;
        let is_near = |ours: &u32| ours.abs_diff(now) < STEP_KHZ;
        Ok(match now {
            _ if self.ours_khz.iter().any(is_near) => Limit::Ours,
            _ if now > self.ours_khz[1] => Limit::Higher(now),
            _ => Limit::Lower(now),
        })
    }

    /// What to write for this wish, with the change that that makes. Nothing is written over a
    /// lower limit of someone else's.
    pub(super) fn next(&self, wish_khz: u32) -> io::Result<Option<(Self, u32)>> {
        let (before_khz, shown) = match self.limit()? {
            Limit::Ours => (self.before_khz, self.ours_khz[1]),
            Limit::Higher(theirs) => (theirs, theirs),
            Limit::Lower(_) => return Ok(None),
        };
        let khz = wish_khz.min(before_khz);
        let next = Self {
            file: self.file.clone(),
            before_khz,
            ours_khz: [shown, khz],
        };
        Ok((khz != shown).then_some((next, khz)))
    }

    pub(crate) fn undo(&self) -> io::Result<()> {
        let request = |khz: u32| write(&self.file, &khz.to_string());
        match self.limit()? {
            _ if self.ours_khz == [self.before_khz; 2] => Ok(()),
            Limit::Ours => request(self.before_khz),
            Limit::Higher(_) => Ok(()),
            // If heat hides our cap, leaving it would slow the CPU for good. Only withdrawing the
            // request tells: a limit that rises with it was a request too, and is put back.
            Limit::Lower(theirs) => {
                request(self.before_khz)?;
                let start = Instant::now();
                while start.elapsed() < LAG {
                    if khz(&self.file)? > theirs {
                        return request(theirs);
                    }
                    std::thread::sleep(Duration::from_millis(1));
                }
                Ok(())
            }
        }
    }
}
