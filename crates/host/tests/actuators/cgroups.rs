//! Quotas and cpusets, on made-up cgroups.

use crate::rig::{Rig, assert_says};
use cotenant_base::{CpuSet, Share};
use cotenant_host::cgroup::{Check, Cpuset, Quota};

fn share(cpus: &str) -> Option<Share> {
    cpus.parse().ok()
}

fn cpus(list: &str) -> CpuSet {
    list.parse().unwrap()
}

#[test]
fn a_quota_lies_between_the_kernels_minimum_and_the_cgroups_own() {
    let rig = Rig::new();
    assert_says(
        Quota::take(&rig.journal, &rig.path("job")),
        "cpu controller",
    );
    rig.write("job/cpu.max", "100000 50000");
    let mut quota = Quota::take(&rig.journal, &rig.path("job")).unwrap();
    for (asked, text) in [
        ("0.5", "25000 50000"),
        ("3", "100000 50000"),
        ("0", "1000 50000"),
        ("none", "100000 50000"),
        ("1", "50000 50000"),
    ] {
        quota.set(&rig.journal, share(asked)).unwrap();
        assert_eq!(rig.read("job/cpu.max"), text);
    }
    rig.restore();
    assert_eq!(rig.read("job/cpu.max"), "100000 50000");
}

#[test]
fn another_writer_is_repaired_three_times_and_then_wins() {
    let rig = Rig::new();
    rig.write("job/cpu.max", "max 100000");
    let mut quota = Quota::take(&rig.journal, &rig.path("job")).unwrap();
    quota.set(&rig.journal, share("0.5")).unwrap();
    let theirs = "200000 100000";
    for _ in 0..3 {
        rig.write("job/cpu.max", theirs);
        let found = [(); 2].map(|()| quota.check(&rig.journal).unwrap());
        assert_eq!(found, [Check::Repaired(theirs.into()), Check::Intact]);
        assert_eq!(rig.read("job/cpu.max"), "50000 100000");
    }
    rig.write("job/cpu.max", theirs);
    quota.set(&rig.journal, share("0.1")).unwrap();
    assert_eq!(
        quota.check(&rig.journal).unwrap(),
        Check::Yielded(theirs.into())
    );
    quota.set(&rig.journal, share("0.2")).unwrap();
    assert!(quota.has_yielded() && rig.entries() == 0);
    quota.close(&rig.journal).unwrap();
    assert_eq!(rig.read("job/cpu.max"), theirs);
}

#[test]
fn it_is_the_owners_latest_value_that_is_restored_seen_or_not() {
    for is_seen in [true, false] {
        let rig = Rig::new();
        rig.write("job/cpuset.cpus", "0-7");
        let mut cpuset = Cpuset::take(&rig.journal, &rig.path("job")).unwrap();
        cpuset.set(&rig.journal, cpus("2-5")).unwrap();
        rig.write("job/cpuset.cpus", "4-6");
        if is_seen {
            let found = cpuset.check(&rig.journal).unwrap();
            assert_eq!(found, Check::Repaired("4-6".into()));
            assert_eq!(rig.read("job/cpuset.cpus"), "4-5");
        }
        rig.restore();
        assert_eq!(rig.read("job/cpuset.cpus"), "4-6");
    }
}

#[test]
fn a_cpuset_is_never_empty_nor_wider_than_it_was() {
    let rig = Rig::new();
    // As in v1 under `noprefix`.
    rig.write("job/cpus", "0-3");
    let mut cpuset = Cpuset::take(&rig.journal, &rig.path("job")).unwrap();
    cpuset.set(&rig.journal, cpus("2-7")).unwrap();
    for list in ["", "6-7"] {
        assert_says(cpuset.set(&rig.journal, cpus(list)), "would be empty");
    }
    assert_eq!(cpuset.check(&rig.journal).unwrap(), Check::Intact);
    assert_eq!(rig.read("job/cpus"), "2-3");
    rig.write("job/cpus", "0");
    assert_eq!(
        cpuset.check(&rig.journal).unwrap(),
        Check::Yielded("0".into())
    );

    rig.write("root/cpuset.cpus", "0-3");
    rig.write("root/cpuset.cpus.partition", "isolated");
    assert_says(Cpuset::take(&rig.journal, &rig.path("root")), "partition");
}
