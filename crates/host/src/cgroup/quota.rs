//! A cgroup's quota of CPU time, after `Documentation/scheduler/sched-bwc.rst`.

use super::setting::{Check, Setting, find};
use crate::{Journal, failed, read};
use cotenant_base::{Nanos, Share};
use std::io;
use std::path::Path;

const V2: &str = "cpu.max";
const V1: &str = "cpu.cfs_quota_us";
const MIN_US: u64 = 1000;

/// A limit on the CPU time of a cgroup. Its period stays as its owner set it.
#[derive(Debug)]
pub struct Quota {
    setting: Setting,
    share: Option<Share>,
}

impl Quota {
    /// Notes the quota that the cgroup has. In v1 the folder is the one in the `cpu` tree.
    pub fn take(journal: &Journal, folder: &Path) -> io::Result<Self> {
        Ok(Self {
            setting: Setting::take(journal, &find(folder, "cpu", &[V2, V1])?)?,
            share: None,
        })
    }

    /// Limits the cgroup to a number of CPUs, or with `None` gives it back its own quota. It never
    /// gets more than its own, nor less than 1 ms a period.
    pub fn set(&mut self, journal: &Journal, share: Option<Share>) -> io::Result<()> {
        let held = (self.setting).hold(journal, |file, own| text(file, own, share));
        held.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => io::Error::new(
                error.kind(),
                format!("{error}; in v1 a quota cannot go below that of a cgroup inside it"),
            ),
            _ => error,
        })?;
        self.share = share;
        Ok(())
    }

    /// Looks whether someone else has written the quota, and repairs it the first few times.
    pub fn check(&mut self, journal: &Journal) -> io::Result<Check> {
        self.set(journal, self.share)?;
        Ok(self.setting.report())
    }

    /// Whether the other writer has won, so that [`set`](Self::set) does nothing.
    pub fn has_yielded(&self) -> bool {
        self.setting.has_yielded()
    }

    /// Puts back the cgroup's own quota, if ours is still in place.
    pub fn close(self, journal: &Journal) -> io::Result<()> {
        self.setting.close(journal)
    }
}

fn text(file: &Path, own: &str, share: Option<Share>) -> io::Result<String> {
    let (Some(share), Some(folder)) = (share, file.parent()) else {
        return Ok(own.into());
    };
    let number = |folder: &Path, name| read(&folder.join(name)).ok()?.trim().parse::<u64>().ok();
    let is_v2 = file.ends_with(V2);
    // `max` and -1, for no quota, are not numbers.
    let mut words = own.split(' ').map(|word| word.parse::<u64>().ok());
    let mut ceiling = words.next().flatten().unwrap_or(u64::MAX);
    let (period, burst) = match is_v2 {
        true => (words.next().flatten(), "cpu.max.burst"),
        false => (number(folder, "cpu.cfs_period_us"), "cpu.cfs_burst_us"),
    };
    let period =
        period.ok_or_else(|| failed("understand", file, io::Error::other("it has no period")))?;
    // v1 refuses more than an ancestor has.
    for above in (folder.ancestors().skip(1)).take_while(|above| above.join(V1).exists()) {
        let theirs = || {
            let scaled = number(above, V1)?.checked_mul(period)?;
            scaled.checked_div(number(above, "cpu.cfs_period_us")?)
        };
        ceiling = ceiling.min(theirs().unwrap_or(u64::MAX));
    }
    // Linux also refuses less than the burst.
    let floor = number(folder, burst).unwrap_or(0).max(MIN_US);
    let quota = (share.during(Nanos(period * 1000)).0 / 1000).max(floor);
    Ok(match is_v2 {
        _ if quota >= ceiling => own.into(),
        true => format!("{quota} {period}"),
        false => quota.to_string(),
    })
}
