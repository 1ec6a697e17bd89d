//! Priority across cgroup v2 groups.

use crate::groups::*;
use crate::rig::*;
use cotenant_abi::status::Priority;
use cotenant_host::cgroup;
use cotenant_host::sched::cpu_time;
use rustix::process::Signal;
use std::path::Path;
use std::process::Command;

fn compute_in(cgroup: &Path, command: Command) -> Program {
    compute(&mut in_cgroup(command, cgroup))
}

#[test]
fn cpu_idle_ranks_nested_cgroups_and_is_restored_after_a_kill() {
    let tree = Scratch::ranking().unwrap();
    let [web, jobs, deep] = ["services/web", "jobs", "jobs/deep"].map(|path| tree.add(path));
    cgroup::set_weight(&jobs, "777").unwrap();
    let mut rig = Rig::on_one_cpu().started(&["--no-real-time"]);
    // On a busy host, a relief would last so long here that it gave the job a quarter of the CPU.
    let mut batch = compute_in(&deep, rig.run_own("batch", "--class be --min 0"));
    let mut service = compute_in(&web, rig.run_own("service", "--class lc --guaranteed 1"));
    rig.await_task("batch", "is in an idle cgroup", |task| {
        task.priority == Priority::IdleCgroup
    });
    let idle = || [&tree.0, &web, &jobs, &deep].map(|group| cgroup::is_idle(group).unwrap());
    wait_until("only the job's branch is idle", || {
        idle() == [false, false, true, false]
    });
    assert_eq!(cgroup::members(&deep).unwrap(), [batch.pid()]);

    // By their weights the batch job would get most of the CPU.
    let used = || [&service, &batch].map(|program| cpu_time(program.pid()).unwrap().0);
    let before = used();
    wait_until("the service has had five times the job's time", || {
        let [service_ns, batch_ns] = [0, 1].map(|i| used()[i] - before[i]);
        service_ns > 2_000_000_000 && batch_ns < service_ns / 5
    });

    rig.daemon.take().unwrap().signal(Signal::KILL);
    wait_until("the journal is undone", || rig.journal_entries() == 0);
    assert_eq!(idle(), [false; 4]);
    assert_eq!(cgroup::weight(&jobs).unwrap(), "777");
    service.await_work();
    batch.await_work();
}
