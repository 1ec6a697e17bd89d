//! resctrl's memory bandwidth monitoring (MBM), after `Documentation/arch/x86/resctrl.rst`.
//!
//! Each control group has a count for each L3 cache. That includes its monitoring groups, but the
//! root's does not include the other control groups, so a node's traffic is the sum over those.

use super::scaling::{Rate, Reading};
use super::{Result, entries, text, unavailable};
use crate::resctrl::files;
use cotenant_base::{CpuId, NodeId, Topology};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Instant;

#[derive(Clone, Debug)]
pub(super) struct Mbm {
    mount: PathBuf,
    /// The files of a control group, with the node that each counts for.
    files: Vec<(NodeId, PathBuf)>,
    epoch: Instant,
    /// For each control group, in the order of `files`.
    rates: HashMap<PathBuf, Vec<Rate>>,
}

impl Mbm {
    pub fn find(root: &Path, machine: &Topology) -> Result<Self> {
        let mount = root.join(files::MOUNT);
        if !mount.join("info").is_dir() {
            return unavailable("resctrl is not mounted");
        }
        let mut caches = BTreeMap::<_, BTreeSet<_>>::new();
        for cpu in machine.cpus() {
            let Some(id) = l3_id(root, cpu.id) else {
                return unavailable(format!("sysfs has no id for the L3 of CPU {}", cpu.id));
            };
            caches.entry(id).or_default().insert(cpu.node);
        }
        let mut files = Vec::new();
        for (id, nodes) in &caches {
            for node in nodes {
                let mut file = PathBuf::from(format!("mon_data/mon_L3_{id:02}"));
                if nodes.len() > 1 {
                    file.push(format!("mon_sub_L3_{:02}", node.0));
                }
                file.push("mbm_total_bytes");
                if !mount.join(&file).is_file() {
                    return unavailable(format!("resctrl has no {}", file.display()));
                }
                files.push((*node, file));
            }
        }
        Ok(Self {
            mount,
            files,
            epoch: Instant::now(),
            rates: HashMap::new(),
        })
    }

    /// Other tools make and remove groups at any time, so they are listed anew.
    pub fn read(&mut self) {
        let mut groups = files::groups(&self.mount);
        groups.push(self.mount.clone());
        groups.retain(|group| group.join("mon_data").is_dir());
        self.rates.retain(|group, _| groups.contains(group));
        for group in groups {
            let unknown = || vec![Rate::default(); self.files.len()];
            let rates = self.rates.entry(group.clone()).or_insert_with(unknown);
            for (rate, (_, file)) in rates.iter_mut().zip(&self.files) {
                let count = files::count(&group.join(file));
                let time = self.epoch.elapsed().as_nanos() as u64;
                rate.update(count.map(|count| Reading {
                    count,
                    enabled: time,
                    running: time,
                }));
            }
        }
    }

    /// In bytes a second.
    pub fn bandwidth(&self, node: NodeId) -> Option<f64> {
        let rates = (self.rates.values()).flat_map(|rates| rates.iter().zip(&self.files));
        let of_node = rates.filter(|(_, (other, _))| *other == node);
        let sum: Option<f64> = of_node.map(|(rate, _)| rate.per_second).sum();
        sum.filter(|_| !self.rates.is_empty())
    }
}

/// resctrl goes by Linux's ids, which may have gaps and are not the topology's.
fn l3_id(root: &Path, cpu: CpuId) -> Option<u32> {
    let caches = entries(&root.join(format!("sys/devices/system/cpu/cpu{cpu}/cache")));
    let is_l3 = |cache: &&PathBuf| text(cache.join("level")).as_deref() == Some("3");
    text(caches.iter().find(is_l3)?.join("id"))?.parse().ok()
}
