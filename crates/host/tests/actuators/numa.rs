//! Nodes as they are read, and the limits of a migration that need no second node.

use crate::rig::{Rig, assert_says};
use cotenant_base::NodeId;
use cotenant_host::numa::{self, Migration, Progress};
use cotenant_host::{Host, Process};
use std::io::ErrorKind;
use std::process::{Command, Stdio};

#[test]
fn memory_is_counted_by_node_with_gaps_in_the_ids_and_huge_pages() {
    let rig = Rig::new();
    let mappings = [
        r"400000 default file=/a\040N5\0759 mapped=3 N0=1 N33=2 kernelpagesize_kB=4",
        "600000 bind=static:33 huge anon=1 dirty=1 N33=1 kernelpagesize_kB=2048",
        "800000 prefer (many):2",
    ];
    rig.write("proc/7/numa_maps", &mappings.join("\n"));
    let expected = [(NodeId(0), 4096), (NodeId(33), 8192 + (2 << 20))];
    assert_eq!(numa::resident(&rig.host, 7).unwrap(), expected.into());
    assert_says(numa::resident(&rig.host, 8), "proc/8/numa_maps");
}

/// This machine's processes, and a node 33 that Linux does not have.
fn with_node_33(free_kib: u64) -> Rig {
    let rig = Rig::new();
    std::os::unix::fs::symlink("/proc", rig.path("proc")).unwrap();
    let memory = format!("Node 33 MemTotal:  1600000 kB\nNode 33 MemFree:   {free_kib} kB");
    rig.write("sys/devices/system/node/node33/meminfo", &memory);
    rig
}

#[test]
fn a_node_that_is_absent_or_nearly_full_ends_it_with_the_reason() {
    let rig = with_node_33(100_000);
    let process = rig.host.process(std::process::id() as i32).unwrap();
    assert_says(
        Migration::new(&rig.host, process, NodeId(2)),
        "no such node",
    );
    let mut migration = Migration::new(&rig.host, process, NodeId(33)).unwrap();
    let mut steps = std::iter::repeat_with(|| migration.step());
    let end = steps.find(|step| !matches!(step, Ok(Progress::Moving)));
    let error = end.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    assert!(error.to_string().ends_with("to node 33: the node is full"));
    assert_eq!(
        (migration.step().unwrap(), migration.moved()),
        (Progress::Done, 0)
    );
}

#[test]
fn a_process_that_exits_ends_it_and_a_later_one_with_its_pid_is_refused() {
    let rig = with_node_33(1_000_000);
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let process = Host::this().process(child.id() as i32).unwrap();
    let earlier = Process {
        started: process.started - 1,
        ..process
    };
    assert_says(Migration::new(&rig.host, earlier, NodeId(33)), "has exited");
    let mut migration = Migration::new(&rig.host, process, NodeId(33)).unwrap();
    child.wait().unwrap();
    assert_eq!(migration.step().unwrap(), Progress::Done);
}
