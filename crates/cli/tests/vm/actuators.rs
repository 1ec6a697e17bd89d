//! Quotas, cpusets and page migration, against a real kernel.

use crate::groups::{Scratch, in_cgroup};
use crate::machine::{cgroup_layout, cpus};
use crate::rig::{Program, wait_until};
use cotenant_base::{NodeId, Share};
use cotenant_host::cgroup::{Check, Cpuset, Quota, Tree};
use cotenant_host::numa::{self, Migration, Progress};
use cotenant_host::sched::Thread;
use cotenant_host::{Host, Journal};
use rustix::mm::{MapFlags, ProtFlags};
use std::fs;
use std::path::Path;
use std::process::Command;

fn journal() -> (tempfile::TempDir, Journal) {
    let state = tempfile::tempdir().unwrap();
    let journal = Journal::open(Host::this(), state.path()).unwrap();
    (state, journal)
}

fn read(cgroup: &Path, file: &str) -> String {
    fs::read_to_string(cgroup.join(file)).unwrap().trim().into()
}

#[test]
fn in_any_layout_a_quota_throttles_is_repaired_and_does_not_outlive_a_crash() {
    let (file, unlimited, tenth, half) = match cgroup_layout().unwrap().as_str() {
        "v2" => ("cpu.max", "max 100000", "10000 100000", "50000 100000"),
        "none" => return assert!(Quota::take(&journal().1, "/sys/fs/cgroup".as_ref()).is_err()),
        _ => ("cpu.cfs_quota_us", "-1", "10000", "50000"),
    };
    let tree = Scratch::in_any(&[Tree::CPU, Tree::Unified]).unwrap();
    let (job, (_state, journal)) = (tree.add("job"), journal());
    fs::write(tree.0.join(file), half).unwrap();
    let mut quota = Quota::take(&journal, &job).unwrap();
    // v1 refuses more than the parent has, and both less than 1 ms.
    for millis in [2000, 0, 100] {
        quota
            .set(&journal, Some(Share::from_millis(millis)))
            .unwrap();
    }
    fs::write(job.join(file), unlimited).unwrap();
    assert_eq!(
        quota.check(&journal).unwrap(),
        Check::Repaired(unlimited.into())
    );
    assert_eq!(read(&job, file), tenth);

    let mut spinner = in_cgroup(Command::new("sh"), &job);
    let spinner = Program::start(spinner.args(["-c", "ulimit -t 60; while :; do :; done"]));
    wait_until("the job is throttled", || {
        !read(&job, "cpu.stat").contains("nr_throttled 0")
    });
    assert_eq!(journal.restore().unwrap().undone, 1);
    assert_eq!(read(&job, file), unlimited);
    drop(spinner);
}

#[test]
fn a_cpuset_confines_its_members_and_gives_them_back_their_cpus() {
    let tree = Scratch::in_any(&[Tree::Unified]).unwrap();
    let (job, (_state, journal)) = (tree.add("job"), journal());
    fs::write(tree.0.join("cpuset.cpus"), "2-7").unwrap();
    let mut cpuset = Cpuset::take(&journal, &job).unwrap();
    cpuset.set(&journal, cpus("4")).unwrap();
    cpuset.close(&journal).unwrap();
    assert_eq!(read(&job, "cpuset.cpus"), "");

    let member = Program::start(&mut in_cgroup(Command::new("cat"), &job));
    let affinity = || Thread::main_of(member.pid()).affinity().unwrap();
    let mut cpuset = Cpuset::take(&journal, &job).unwrap();
    cpuset.set(&journal, cpus("0-3,5")).unwrap();
    assert!(cpuset.set(&journal, cpus("0-1")).is_err());
    assert_eq!(cpuset.check(&journal).unwrap(), Check::Intact);
    assert_eq!(affinity(), cpus("2-3,5"));
    assert_eq!(read(&job, "cpuset.mems"), "");

    let restored = journal.restore().unwrap();
    assert_eq!((restored.undone, restored.failures), (1, vec![]));
    assert_eq!(affinity(), cpus("2-7"));
}

#[test]
fn memory_moves_in_small_batches_even_out_of_a_huge_sparse_mapping() {
    const SPAN: usize = 1 << 40;
    const ISLAND: usize = 4 << 20;
    let (host, thread) = (Host::this(), Thread::current());
    let (process, before) = (
        host.process(thread.pid).unwrap(),
        thread.affinity().unwrap(),
    );
    let (access, flags) = (
        ProtFlags::READ | ProtFlags::WRITE,
        MapFlags::PRIVATE | MapFlags::NORESERVE,
    );
    // SAFETY: the mapping is new, and only the slice refers to it.
    let memory = unsafe {
        let start = rustix::mm::mmap_anonymous(std::ptr::null_mut(), SPAN, access, flags);
        std::slice::from_raw_parts_mut(start.unwrap().cast::<u8>(), SPAN)
    };
    let islands = [0, SPAN / 3 / ISLAND * ISLAND, SPAN - ISLAND];
    let touched = || {
        islands
            .iter()
            .flat_map(|at| (*at..at + ISLAND).step_by(4096))
    };
    thread.set_affinity(&cpus("0-3")).unwrap();
    touched().for_each(|at| memory[at] = (at >> 12) as u8);
    thread.set_affinity(&before).unwrap();
    let on_first_node = || {
        let nodes = numa::resident(&host, thread.pid).unwrap();
        nodes.get(&NodeId(0)).copied().unwrap_or(0)
    };
    let (held, wanted) = (on_first_node(), (islands.len() * ISLAND) as u64);

    let mut migration = Migration::new(&host, process, NodeId(1)).unwrap();
    for step in 0.. {
        let (moved, progress) = (migration.moved(), migration.step().unwrap());
        assert!(
            migration.moved() - moved <= 4 << 20 && step < 100,
            "step {step}"
        );
        if progress == Progress::Done {
            break;
        }
    }
    assert!(migration.moved() >= wanted, "{migration:?}");
    assert!(held - on_first_node() >= wanted * 9 / 10);
    assert!(touched().all(|at| memory[at] == (at >> 12) as u8));
    // SAFETY: the slice is not used again.
    unsafe { rustix::mm::munmap(memory.as_mut_ptr().cast(), SPAN).unwrap() };
}

#[test]
fn memory_is_not_moved_to_a_node_that_its_cpuset_forbids() {
    let tree = Scratch::in_any(&[Tree::Unified]).unwrap();
    let (job, host) = (tree.add("job"), Host::this());
    fs::write(job.join("cpuset.mems"), "0").unwrap();
    let mut shell = in_cgroup(Command::new("sh"), &job);
    let mut member = Program::start(shell.args(["-c", "echo; read _"]));
    member.line();
    let process = host.process(member.pid()).unwrap();
    let mut migration = Migration::new(&host, process, NodeId(1)).unwrap();
    let mut steps = std::iter::repeat_with(|| migration.step());
    let end = steps.find(|step| !matches!(step, Ok(Progress::Moving)));
    let error = end.unwrap().unwrap_err().to_string();
    assert!(error.contains("cpuset.mems does not allow"), "{error}");
    assert_eq!(migration.moved(), 0);
}
