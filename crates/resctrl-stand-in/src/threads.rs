//! Which group each of the machine's threads is in.
//!
//! A new thread inherits from the one that started it. That is not seen from here, so its process's
//! first thread stands in, or for a new process its parent's. Since a census comes before every
//! change, their group is still the one that they had at the time.

use std::collections::BTreeMap;
use std::fs;

#[derive(Default)]
pub struct Threads(BTreeMap<i32, String>);

impl Threads {
    /// Every thread with its group, as of now.
    pub fn census(&mut self) -> &mut BTreeMap<i32, String> {
        let mut now = BTreeMap::new();
        for pid in numbered("/proc") {
            for tid in numbered(&format!("/proc/{pid}/task")) {
                let lineage = std::iter::successors(Some(pid), |pid| parent(*pid)).take(64);
                // The first census finds everything in the root.
                let known = (std::iter::once(tid).chain(lineage))
                    .take_while(|_| !self.0.is_empty())
                    .find_map(|id| self.0.get(&id));
                now.insert(tid, known.cloned().unwrap_or_default());
            }
        }
        self.0 = now;
        &mut self.0
    }
}

fn numbered(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn parent(pid: i32) -> Option<i32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    line.trim().parse().ok()
}
