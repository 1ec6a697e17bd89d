//! The sizes of the processor's caches, read from sysfs.

use crate::Host;
use cotenant_base::{CpuId, CpuSet, parse_bytes};

/// Cache sizes in bytes. Where Linux tells none, as in some VMs, a server's usual one stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    /// The largest second-level cache.
    pub l2: u64,
    /// The last-level caches together.
    pub llc: u64,
}

const USUAL: Caches = Caches {
    l2: 1 << 20,
    llc: 32 << 20,
};

struct Cache {
    level: u32,
    bytes: u64,
    /// The lowest CPU that shares it.
    first: CpuId,
}

impl Host {
    /// The caches that these CPUs use.
    pub fn caches(&self, cpus: &CpuSet) -> Caches {
        let (mut l2, mut last) = (None, std::collections::BTreeMap::new());
        for cpu in cpus.iter() {
            for cache in (0..).map_while(|index| self.cache(cpu, index)) {
                match cache.level {
                    2 => l2 = l2.max(Some(cache.bytes)),
                    3 => drop(last.insert(cache.first, cache.bytes)),
                    _ => {}
                }
            }
        }
        Caches {
            l2: l2.unwrap_or(USUAL.l2),
            llc: (last.into_values().reduce(u64::saturating_add)).unwrap_or(USUAL.llc),
        }
    }

    fn cache(&self, cpu: CpuId, index: u32) -> Option<Cache> {
        let folder = format!("sys/devices/system/cpu/cpu{cpu}/cache/index{index}");
        let file = |name| self.read(format!("{folder}/{name}")).ok();
        let sharers = file("shared_cpu_list").and_then(|list| list.trim().parse::<CpuSet>().ok());
        Some(Cache {
            level: file("level")?.trim().parse().ok()?,
            bytes: parse_bytes(&file("size")?).ok().filter(|size| *size > 0)?,
            first: sharers.and_then(|set| set.iter().next()).unwrap_or(cpu),
        })
    }
}

#[test]
fn a_shared_cache_counts_once_and_an_untold_one_is_guessed() {
    let root = tempfile::tempdir().unwrap();
    let (host, cpus) = (Host::at(root.path()), "0-3".parse().unwrap());
    assert_eq!(host.caches(&cpus), USUAL);
    for (cpu, sharers) in ["0-1", "0-1", "2-3", "2-3"].into_iter().enumerate() {
        let caches = [("1", "32K"), ("2", "512K"), ("3", "4096K")];
        for (index, (level, size)) in caches.into_iter().enumerate() {
            let folder = format!("sys/devices/system/cpu/cpu{cpu}/cache/index{index}");
            let folder = root.path().join(folder);
            std::fs::create_dir_all(&folder).unwrap();
            for (name, text) in [
                ("level", level),
                ("size", size),
                ("shared_cpu_list", sharers),
            ] {
                std::fs::write(folder.join(name), format!("{text}\n")).unwrap();
            }
        }
    }
    let Caches { l2, llc } = host.caches(&cpus);
    assert_eq!((l2, llc), (512 << 10, 8 << 20));
}
