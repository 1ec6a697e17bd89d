//! The daemon's use of resctrl and cpufreq, on stand-ins: a static partition, `hybrid` and `his`.

use crate::config::{reload, write_config};
use crate::made_up_pmu::{CONFIG, describe_streaming, put};
use crate::puppet::*;
use crate::rig::*;
use crate::victim::*;
use cotenant_resctrl_stand_in::{Hardware, StandIn};
use rustix::process::Signal;

const COPY: &str = "counters_sysroot = 'copy'\n";

fn mount(rig: &Rig) -> Option<StandIn> {
    StandIn::mount_or_skip(&rig.folder.path().join("copy"), Hardware::intel())
}

fn start(rig: &mut Rig, config: &str) {
    write_config(rig, &format!("{COPY}{config}"));
    rig.start_daemon(&CONFIG);
}

fn group_of(resctrl: &StandIn, tid: i32) -> Option<String> {
    let mut groups = resctrl.groups().into_iter();
    groups.find(|group| resctrl.members(group).contains(&tid))
}

/// Waits until a thread's group has a line of schemata that starts so.
#[track_caller]
fn await_line(resctrl: &StandIn, tid: i32, start: &str) {
    wait_until(&format!("{tid} has {start}"), || {
        let schemata = group_of(resctrl, tid).map(|group| resctrl.schemata(&group));
        schemata.is_some_and(|text| text.lines().any(|line| line.starts_with(start)))
    });
}

#[test]
fn the_configs_partition_holds_every_thread_follows_a_reload_and_ends_with_a_crash() {
    let mut rig = Rig::on_one_cpu();
    let Some(resctrl) = mount(&rig) else { return };
    start(&mut rig, "lc_ways = 3");
    let service = Puppet::start(rig.run("service", "--class lc"));
    let [mut job, other] = [0; 2].map(|_| Puppet::start(Puppet::unmanaged()));
    let thread = job.thread().tid;
    for (name, pid) in [("job", job.pid), ("other", other.pid)] {
        rig.succeed(&format!("attach --class be --name {name} --pid {pid}"));
    }
    await_line(&resctrl, service.pid, "L3:0=7;1=7");
    for tid in [job.pid, thread, other.pid] {
        await_line(&resctrl, tid, "L3:0=7f8;1=7f8");
    }
    assert_eq!(resctrl.groups().len(), 2);

    let group = group_of(&resctrl, service.pid).unwrap();
    resctrl.set_counter(&group, "llc_occupancy", Some(5 << 20));
    wait_until("the status has its occupancy", || {
        rig.succeed("status").contains("5.0 MiB")
    });

    rig.succeed("detach job");
    wait_until("it has left its group", || {
        group_of(&resctrl, thread).is_none()
    });
    reload(&rig, &format!("{COPY}lc_ways = 11"));
    rig.await_log("the running config stays in force");
    reload(&rig, &format!("{COPY}lc_ways = 4"));
    await_line(&resctrl, other.pid, "L3:0=7f0;1=7f0");

    rig.daemon.as_ref().unwrap().signal(Signal::KILL);
    wait_until("the guardian has removed the groups", || {
        resctrl.groups().is_empty()
    });
}

#[test]
fn a_daemon_puts_its_tasks_into_a_partition_that_is_applied_later_and_leaves_that() {
    let mut rig = Rig::on_one_cpu();
    let Some(resctrl) = mount(&rig) else { return };
    start(&mut rig, "");
    let job = Puppet::start(rig.run("job", "--class be"));
    rig.succeed("partition apply --lc-ways 2 --sysroot copy --state-dir state");
    await_line(&resctrl, job.pid, "L3:0=7fc");
    rig.daemon.as_ref().unwrap().signal(Signal::TERM);
    wait_until("the job has left", || group_of(&resctrl, job.pid).is_none());
    assert_eq!(resctrl.groups(), ["cotenant-be", "cotenant-lc"]);
}

#[test]
fn with_every_class_taken_or_only_observing_the_daemon_goes_on_without_a_group() {
    let mut rig = Rig::on_one_cpu();
    let Some(resctrl) = mount(&rig) else { return };
    start(&mut rig, "lc_ways = 3\nobserve = true");
    let observed = Puppet::start(rig.run("job", "--class be"));
    // The chores come between any two requests.
    rig.await_task("job", "has been seen", |_| true);
    assert!(rig.status().isolation.groups.is_empty() && resctrl.groups().is_empty());
    drop((observed, rig.daemon.take()));

    let others = resctrl.fill_classes(0);
    start(&mut rig, "lc_ways = 3");
    let _job = Puppet::start(rig.run("job", "--class be"));
    rig.await_log("going on without a resctrl group");
    assert_eq!(rig.status().tasks.len(), 1);
    rig.daemon = None;
    assert_eq!(resctrl.groups().len(), others.len());
}

#[test]
fn a_host_without_the_hardware_says_what_it_lacks() {
    for (config, lack) in [
        ("lc_ways = 3", "the cache is not partitioned"),
        ("policy = 'hybrid'", "cannot divide the cache"),
        ("policy = 'his'", "cannot lower clocks"),
    ] {
        let mut rig = Rig::on_one_cpu();
        put(&rig, "nothing", "");
        start(&mut rig, config);
        assert!(rig.log().contains(lack) && rig.succeed("status").contains(lack));
    }
}

#[test]
fn hybrid_keeps_a_streaming_job_to_two_ways_for_as_long_as_there_is_a_service() {
    let mut rig = Rig::on_one_cpu();
    let Some(resctrl) = mount(&rig) else { return };
    describe_streaming(&rig);
    start(&mut rig, "policy = 'hybrid'");
    let service = Puppet::start(rig.run("service", "--class lc"));
    let mut job = Puppet::start(rig.run("job", "--class be"));
    let spinner = job.ask("spinner()");
    await_line(&resctrl, spinner, "L3:0=3;1=3");
    assert_eq!(group_of(&resctrl, service.pid), None);
    assert!(rig.succeed("explain job").contains("to two cache ways"));
    drop(service);
    wait_until("the group is gone", || resctrl.groups().is_empty());
}

#[test]
fn his_tries_the_jobs_clock_then_its_bandwidth_then_the_cache_and_lifts_them_all() {
    let Some([low, high]) = two_cpus() else {
        return;
    };
    let mut rig = Rig::new([low, high]);
    let Some(resctrl) = mount(&rig) else { return };
    let file = |cpu, name: &str| format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/{name}");
    for cpu in [low, high] {
        put(&rig, &file(cpu, "related_cpus"), &cpu.to_string());
        put(&rig, &file(cpu, "cpuinfo_min_freq"), "1200000");
        put(&rig, &file(cpu, "cpuinfo_max_freq"), "2100000");
        put(&rig, &file(cpu, "scaling_max_freq"), "2100000");
    }
    start(&mut rig, "policy = 'his'");
    let is_capped = |cpu| {
        let path = rig
            .folder
            .path()
            .join("copy")
            .join(file(cpu, "scaling_max_freq"));
        std::fs::read_to_string(path).unwrap().trim() != "2100000"
    };
    let (_job, job) = start_job(&rig, "");
    let (service, served_by) = start_service(&rig, "");
    wait_until("the job's CPU is capped", || {
        rig.succeed("status").contains(" MHz") && is_capped(low)
    });
    assert!(!is_capped(high));
    wait_until("its bandwidth is limited", || {
        let groups = rig.status().isolation.groups;
        groups
            .iter()
            .any(|it| it.tasks == ["job"] && it.bandwidth_percent.is_some())
    });
    wait_until("the cache is divided", || {
        let ways = |pid| {
            let groups = rig.status().isolation.groups;
            groups
                .iter()
                .find(|it| Some(&it.name) == group_of(&resctrl, pid).as_ref())?
                .ways
        };
        (ways(served_by).zip(ways(job))).is_some_and(|(lc, be)| lc & 1 == 1 && lc ^ be == 0x7ff)
    });
    drop(service);
    wait_until("all is lifted", || {
        resctrl.groups().is_empty() && !is_capped(low)
    });
}
