//! Frequency caps, on made-up policies.

use crate::rig::{Rig, assert_says};
use cotenant_base::CpuId;
use cotenant_host::cpufreq::{self, Caps};

const CPUS: &str = "sys/devices/system/cpu";

fn file(policy: u32, name: &str) -> String {
    format!("{CPUS}/cpufreq/policy{policy}/{name}")
}

fn limit(policy: u32) -> String {
    file(policy, "scaling_max_freq")
}

/// CPU 0 has a range of frequencies. CPUs 2 and 3 share a clock that has three.
fn machine() -> (Rig, Caps) {
    let rig = Rig::new();
    for (policy, cpus) in [(0, "0"), (2, "2 3")] {
        rig.write(&file(policy, "related_cpus"), cpus);
        rig.write(&file(policy, "cpuinfo_min_freq"), "850000");
        rig.write(&file(policy, "cpuinfo_max_freq"), "3000000");
        rig.write(&limit(policy), "3000000");
        for cpu in cpus.split(' ') {
            rig.write(&format!("{CPUS}/cpu{cpu}/online"), "1");
            let link = rig.path(&format!("{CPUS}/cpu{cpu}/cpufreq"));
            std::os::unix::fs::symlink(format!("../cpufreq/policy{policy}"), link).unwrap();
        }
    }
    let table = file(2, "scaling_available_frequencies");
    rig.write(&table, "3000000 2133333 1200000 ");
    let caps = Caps::new(&rig.host);
    (rig, caps)
}

#[test]
fn steps_come_from_the_table_or_the_range_and_respect_the_operators_minimum() {
    let (rig, _) = machine();
    let steps = |cpus: &str| cpufreq::steps(&rig.host, cpus.parse().unwrap());
    assert_eq!(steps("2-3").unwrap(), [1200, 2134, 3000]);
    let range = [850].into_iter().chain((900..=3000).step_by(100));
    assert_eq!(steps("0").unwrap(), Vec::from_iter(range));
    rig.write(&file(0, "scaling_min_freq"), "2800000");
    assert_eq!(steps("0").unwrap(), [2800, 2900, 3000]);
    assert_says(steps("0-1"), "CPU 1 has no cpufreq policy");
}

#[test]
fn a_cap_stays_under_the_operators_and_does_not_outlive_a_crash() {
    let (rig, mut caps) = machine();
    rig.write(&limit(0), "2500000");
    for (mhz, khz) in [
        (Some(2900), "2500000"),
        (Some(1550), "1500000"),
        (Some(2900), "2500000"),
        (Some(1), "850000"),
        (None, "2500000"),
        (Some(2000), "2000000"),
    ] {
        caps.set(&rig.journal, CpuId(0), mhz).unwrap();
        assert_eq!(rig.read(&limit(0)), khz);
    }
    drop(caps);
    rig.restore();
    assert_eq!(rig.read(&limit(0)), "2500000");
}

#[test]
fn a_shared_clock_is_capped_only_if_all_its_cpus_may_be_slowed() {
    let (rig, mut caps) = machine();
    let refused = caps.set(&rig.journal, CpuId(2), Some(1200));
    assert_says(refused, "slowing CPU(s) 3 too");
    assert_eq!((&*rig.read(&limit(2)), rig.entries()), ("3000000", 0));
    caps.allow("2-3".parse().unwrap());
    for (cpu, mhz, khz) in [
        (2, Some(1200), "1200000"),
        (3, Some(2134), "1200000"),
        (2, None, "2133333"),
    ] {
        caps.set(&rig.journal, CpuId(cpu), mhz).unwrap();
        assert_eq!(rig.read(&limit(2)), khz);
    }
    caps.close(&rig.journal).unwrap();
    assert_eq!((&*rig.read(&limit(2)), rig.entries()), ("3000000", 0));
}

#[test]
fn a_reading_that_lags_or_is_rounded_is_still_ours_and_an_operators_is_not() {
    for (shown, after) in [
        ("2000000", "3000000"),
        ("1466667", "3000000"),
        ("2700000", "2700000"),
        ("1000000", "1000000"),
    ] {
        let (rig, mut caps) = machine();
        for mhz in [2000, 1500] {
            caps.set(&rig.journal, CpuId(0), Some(mhz)).unwrap();
        }
        rig.write(&limit(0), shown);
        rig.restore();
        assert_eq!(rig.read(&limit(0)), after);
    }
}

#[test]
fn a_limit_that_the_operator_sets_meanwhile_is_never_exceeded() {
    for (theirs, capped) in [("1000000", "1000000"), ("2400000", "2400000")] {
        let (rig, mut caps) = machine();
        caps.set(&rig.journal, CpuId(0), Some(1500)).unwrap();
        rig.write(&limit(0), theirs);
        caps.set(&rig.journal, CpuId(0), Some(2800)).unwrap();
        assert_eq!(rig.read(&limit(0)), capped);
        caps.set(&rig.journal, CpuId(0), Some(1200)).unwrap();
        caps.close(&rig.journal).unwrap();
        assert_eq!(rig.read(&limit(0)), theirs);
    }
}
