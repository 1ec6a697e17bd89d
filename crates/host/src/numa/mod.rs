//! Which NUMA nodes a process's memory is on, and moving it to another.

mod migration;
mod pages;

pub use migration::{Migration, Progress};

use crate::Host;
use cotenant_base::NodeId;
use std::collections::BTreeMap;
use std::io;

/// The bytes that a process has on each node. Linux walks all its page tables to tell, so ask
/// rarely, and only about BE tasks.
pub fn resident(host: &Host, pid: i32) -> io::Result<BTreeMap<NodeId, u64>> {
    let mut nodes = BTreeMap::new();
    // Linux escapes the spaces and equals signs in a file's name.
    for mapping in host.read(format!("proc/{pid}/numa_maps"))?.lines() {
        let fields = mapping.split(' ').filter_map(|field| {
            let (name, number) = field.split_once('=')?;
            Some((name, number.parse::<u64>().ok()?))
        });
        let page = fields
            .clone()
            .find(|(name, _)| *name == "kernelpagesize_kB");
        let page = page.map_or(rustix::param::page_size() as u64, |(_, kib)| kib << 10);
        for (name, pages) in fields {
            if let Some(node) = name.strip_prefix('N').and_then(|id| id.parse().ok()) {
                *nodes.entry(NodeId(node)).or_default() += pages * page;
            }
        }
    }
    Ok(nodes)
}
