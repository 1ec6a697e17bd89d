//! How much memory a process can take.

use crate::cgroup::Tree;
use crate::{Host, read};

/// Each tree's files for a cgroup's use and for its limits. Past `memory.high` it is slowed down.
const TREES: [(Tree, &str, &[&str]); 2] = [
    (
        Tree::Unified,
        "memory.current",
        &["memory.max", "memory.high"],
    ),
    (
        Tree::V1("memory"),
        "memory.usage_in_bytes",
        &["memory.limit_in_bytes"],
    ),
];

impl Host {
    /// The bytes that a process can take before the machine swaps, or before its cgroup or one
    /// above reaches a limit. `None` if Linux tells neither.
    pub fn spare_memory(&self, pid: i32) -> Option<u64> {
        let machine = self.read("proc/meminfo").unwrap_or_default();
        let mut spare = Vec::from_iter(field(&machine, "MemAvailable:").map(|kib| kib << 10));
        let trees = self.trees();
        for (tree, usage, limits) in TREES {
            let Some(place) = trees.place(pid, tree) else {
                continue;
            };
            for below in place.below.ancestors() {
                let text = |file| read(&place.mount.join(below).join(file)).unwrap_or_default();
                let number = |file| text(file).trim().parse::<u64>().ok();
                // Cached files that are not in use are dropped to make room.
                let stat = text("memory.stat");
                let cached = field(&stat, "total_inactive_file").or(field(&stat, "inactive_file"));
                let used = number(usage)
                    .unwrap_or(0)
                    .saturating_sub(cached.unwrap_or(0));
                let limits = limits.iter().filter_map(|limit| number(limit));
                spare.extend(limits.map(|limit| limit.saturating_sub(used)));
            }
        }
        spare.into_iter().min()
    }
}

/// The number that follows `name` at the start of a line.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == name)?;
        words.next()?.parse().ok()
    })
}

#[test]
fn the_tightest_limit_on_the_way_up_decides_in_either_version() {
    let root = tempfile::tempdir().unwrap();
    let host = Host::at(root.path());
    let spare_with = |files: &[(&str, &str)]| {
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        host.spare_memory(7)
    };
    assert_eq!(spare_with(&[]), None);
    let machine = [("proc/meminfo", "MemFree: 1 kB\nMemAvailable:    10 kB")];
    assert_eq!(spare_with(&machine), Some(10_240));
    let mounts = "1 0 0:1 / /v2 rw - cgroup2 none rw\n2 0 0:2 / /v1 rw - cgroup none rw,memory";
    let v2 = [
        ("proc/self/mountinfo", mounts),
        ("proc/7/cgroup", "4:memory:/old\n0::/a/b"),
        ("v2/a/b/memory.max", "max"),
        ("v2/a/memory.max", "9000"),
        ("v2/a/memory.high", "8000"),
        ("v2/a/memory.current", "3000"),
        ("v2/a/memory.stat", "anon 2000\ninactive_file 1000"),
    ];
    assert_eq!(spare_with(&v2), Some(6000));
    let v1 = [
        ("v1/old/memory.limit_in_bytes", "4096"),
        ("v1/old/memory.usage_in_bytes", "96"),
    ];
    assert_eq!(spare_with(&v1), Some(4000));
}
