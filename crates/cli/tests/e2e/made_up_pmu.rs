//! A made-up machine whose cache misses are Linux's page faults. Other programs' faults on the same CPU
//! count too, and can only make a test wait.

use crate::puppet::*;
use crate::rig::*;
use cotenant_abi::status::Mechanism;
use cotenant_host::sched::cpu_time;
use cotenant_host::{Host, topology};
use std::time::{Duration, Instant};

/// A fault moves 64 bytes, so this is 20,000 a second, or 500.
pub const COUNTERS: &str = match EMULATED {
    false => "counters_sysroot = 'copy'\nbandwidth_threshold = '1.28MB/s'\n",
    true => "counters_sysroot = 'copy'\nbandwidth_threshold = '32KB/s'\n",
};
pub const CONFIG: [&str; 2] = ["--config", "cotenant.toml"];
/// Python that faults in 256 pages.
pub const FAULTS: &str = "__import__('mmap').mmap(-1, 1 << 20).write(bytes(1 << 20))";

pub fn put(rig: &Rig, path: &str, text: &str) {
    let path = rig.folder.path().join("copy").join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

/// Describes a PMU whose events are the software events with these numbers.
fn describe(rig: &Rig, pmu: &str, events: &[(&str, u32)]) {
    let folder = format!("sys/bus/event_source/devices/{pmu}");
    put(rig, &format!("{folder}/type"), "1");
    let nodes = topology::read("/".as_ref()).unwrap().nodes().into_iter();
    let others = nodes.filter(|(_, cpus)| !rig.cpus.is_subset(cpus));
    let mask = rig.cpus | others.flat_map(|(_, cpus)| cpus.iter().next()).collect();
    put(rig, &format!("{folder}/cpumask"), &mask.to_string());
    for (name, number) in events {
        let terms = format!("config={number}");
        put(rig, &format!("{folder}/events/{name}"), &terms);
    }
}

pub fn describe_cores(rig: &Rig) {
    describe(rig, "cpu", &[("cache-misses", 2), ("instructions", 1)]);
}

/// Each nanosecond of a task's is an instruction that misses the cache.
#[allow(dead_code, reason = "the guest has no use for it")]
pub fn describe_streaming(rig: &Rig) {
    let events = ["instructions", "cache-references", "cache-misses"];
    describe(rig, "cpu", &events.map(|name| (name, 1)));
}

pub fn describe_controller(rig: &Rig) {
    let events = [("cas_count_read", 2), ("cas_count_write", 9)];
    describe(rig, "uncore_imc_0", &events);
}

fn is_limited(rig: &Rig) -> bool {
    let nodes = rig.status().interference.nodes;
    let mut limits = nodes.iter().flat_map(|node| &node.limits);
    limits.any(|limit| limit.task == "job")
}

/// Waits until `condition` has held for 100 ms on end.
#[track_caller]
fn await_lasting(what: &str, mut condition: impl FnMut() -> bool) {
    let mut since = Instant::now();
    wait_until(what, || {
        if !condition() {
            since = Instant::now();
        }
        since.elapsed() > Duration::from_millis(100)
    });
}

#[track_caller]
pub fn await_idle_reader(rig: &Rig) {
    let (host, daemon) = (Host::this(), rig.daemon.as_ref().unwrap().pid());
    let mut threads = host.threads(daemon).into_iter();
    let reader = threads.find(|thread| host.name(thread.tid).as_deref() == Some("reader"));
    let (turns, mut last) = (|| host.usage(reader.unwrap()).unwrap().turns, 0);
    await_lasting("the reader sleeps", || {
        std::mem::replace(&mut last, turns()) == last
    });
}

pub fn limits_a_job_for_as_long_as_it_saturates_memory(
    rig: &mut Rig,
    options: &[&str],
    source: &str,
) {
    std::fs::write(rig.folder.path().join(CONFIG[1]), COUNTERS).unwrap();
    rig.start_daemon(&[&CONFIG, options].concat());
    let status = rig.status().interference;
    assert_eq!(status.mechanism, Mechanism::Counters, "{status:?}");
    assert_eq!(status.source.as_deref(), Some(source));

    let mut job = Puppet::start(rig.run("job", "--class be --allow-stop"));
    let work = format!("any(calm or not {FAULTS} for _ in iter(int, 1))");
    job.ask("globals().update(calm=False)");
    job.ask(&format!(
        "threading.Thread(target=lambda: {work} and linger(True), daemon=True).start()"
    ));
    await_idle_reader(rig);
    assert!(!is_limited(rig), "there is no service to protect");

    let service = Puppet::start(rig.run("service", "--class lc --guaranteed 1"));
    wait_until("the job is limited", || is_limited(rig));
    rig.await_task("job", "is paused", |task| task.paused);
    wait_until("the status names it", || {
        rig.succeed("status").contains("job to 0 CPU(s)")
    });

    job.ask("globals().update(calm=True)");
    await_lasting("the job is left alone", || !is_limited(rig));
    let before = cpu_time(job.pid).unwrap();
    wait_until("it runs", || cpu_time(job.pid).unwrap() > before);
    drop(service);
    await_idle_reader(rig);
}
