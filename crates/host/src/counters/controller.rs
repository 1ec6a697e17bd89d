//! The memory controllers' events, and the node that each belongs to.

use super::pmu::{Event, Pmu};
use super::{LINE_BYTES, Processor, Result, unavailable};
use cotenant_base::{Cpu, CpuId, CpuSet, NodeId, Topology};

/// Intel's PMUs, with the events that add up to their traffic. A processor may have several of these
/// for the same traffic, so only the first that is there counts. Each is 6.103515625e-5 MiB a count.
const INTEL: [(&str, &[&str]); 5] = [
    // `arch/x86/events/intel/uncore_snbep.c`: servers from Sandy Bridge on.
    ("uncore_imc", &["cas_count_read", "cas_count_write"]),
    // The same file: Granite Rapids, whose channels have two halves.
    (
        "uncore_imc",
        &[
            "cas_count_read_sch0",
            "cas_count_read_sch1",
            "cas_count_write_sch0",
            "cas_count_write_sch1",
        ],
    ),
    // `arch/x86/events/intel/uncore_snb.c`: clients, and those from Tiger Lake on.
    ("uncore_imc", &["data_reads", "data_writes"]),
    ("uncore_imc_free_running", &["data_read", "data_write"]),
    // `uncore_snbep.c`: the free-running counters of Snow Ridge and Ice Lake.
    ("uncore_imc_free_running", &["read", "write"]),
];

/// One counter of a node's traffic.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Channel {
    pub event: Event,
    pub bytes_per_count: f64,
    /// Any CPU of the controller's die selects it. This is the one that sysfs names.
    pub cpu: CpuId,
    pub node: NodeId,
}

type Events<'a> = Vec<(&'a Pmu, Event, f64)>;

pub(super) fn find(pmus: &[Pmu], processor: Processor, machine: &Topology) -> Result<Vec<Channel>> {
    let mut events = intel(pmus)?;
    if events.is_empty() {
        events = amd(pmus, processor)?;
    }
    if events.is_empty() {
        return unavailable("sysfs describes no known memory controller");
    }
    let mut channels = Vec::new();
    for (pmu, event, bytes_per_count) in events {
        let mask = pmu.cpus("cpumask")?;
        for cpu in machine.cpus().iter().filter(|cpu| mask.contains(cpu.id)) {
            channels.push(Channel {
                event: event.clone(),
                bytes_per_count,
                cpu: cpu.id,
                node: node_of(cpu, mask, pmu, machine)?,
            });
        }
    }
    require_all_nodes(machine, |node| channels.iter().any(|c| c.node == node))?;
    Ok(channels)
}

pub(super) fn require_all_nodes(machine: &Topology, has: impl Fn(NodeId) -> bool) -> Result<()> {
    match machine.nodes().into_iter().find(|(node, _)| !has(*node)) {
        Some((node, _)) => unavailable(format!("node {node} has no counter of its own")),
        None => Ok(()),
    }
}

fn intel(pmus: &[Pmu]) -> Result<Events<'_>> {
    let mut events = Vec::new();
    for (family, names) in INTEL {
        let fits = |pmu: &&Pmu| pmu.is(family) && names.iter().all(|name| pmu.has_event(name));
        for pmu in pmus.iter().filter(fits) {
            for name in names {
                events.push((pmu, pmu.event(name)?, pmu.bytes_per_count(name)?));
            }
        }
        if !events.is_empty() {
            break;
        }
    }
    Ok(events)
}

/// `arch/x86/events/amd/uncore.c` names no events, so they are from `tools/perf/pmu-events/arch/x86`.
fn amd(pmus: &[Pmu], processor: Processor) -> Result<Events<'_>> {
    let mut events = Vec::new();
    for pmu in pmus {
        let terms = match processor {
            // `amdzen{4,5}/memory-controller.json`: `umc_cas_cmd.all`, which `umc_mem_bandwidth` takes
            // for 64 bytes.
            _ if pmu.is("amd_umc") => vec!["event=0x0a".into()],
            // `amdzen{1,2,3}/data-fabric.json`: `dram_channel_data_controller_0` to `_7`, likewise in
            // `nps1_die_to_dram`. They take turns on four counters.
            Processor::Zen(1..=3) if pmu.is("amd_df") => (0..8)
                .map(|channel| format!("event={:#x},umask=0x38", 0x07 + 0x40 * channel))
                .collect(),
            _ => Vec::<String>::new(),
        };
        for terms in terms {
            events.push((pmu, pmu.raw(&terms)?, LINE_BYTES));
        }
    }
    Ok(events)
}

/// A PMU's mask has one CPU of each die. Where a die is split into nodes (SNC, NPS), nothing says
/// which channel serves which, and their mean would hide one that is saturated.
fn node_of(cpu: &Cpu, mask: CpuSet, pmu: &Pmu, machine: &Topology) -> Result<NodeId> {
    let package = || (machine.cpus().iter()).filter(|other| other.package == cpu.package);
    let named: Vec<_> = package().filter(|other| mask.contains(other.id)).collect();
    match package().find(|other| named.iter().all(|named| named.node != other.node)) {
        Some(other) => unavailable(format!(
            "nodes {} and {} share a package, and Linux does not say which of them {} serves",
            cpu.node, other.node, pmu.name
        )),
        None => Ok(cpu.node),
    }
}
