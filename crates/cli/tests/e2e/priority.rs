//! The kernel holds a batch job below a service, wherever each was started.

use crate::groups::*;
use crate::rig::*;
use crate::service::Service;
use cotenant_abi::status::Priority;
use cotenant_host::sched::{SchedClass, cpu_time};
use cotenant_host::{Host, cgroup};
use std::process::Command;

const SPIN: [&str; 5] = ["timeout", "60", "sh", "-c", "echo $$; while :; do :; done"];

/// Unmodified programs that spin, and the pid that does the spinning.
fn spinner(mut command: Command) -> (Program, i32) {
    let mut program = Program::start(command.args(SPIN));
    let pid = program.line().parse().unwrap();
    (program, pid)
}

/// With no enforcement the two would split the CPU evenly. This counts CPU time, not wall time.
#[track_caller]
fn assert_outranks(service: i32, batch: i32) {
    let used = || [service, batch].map(|pid| cpu_time(pid).unwrap().0);
    let before = used();
    wait_until("the service has run a while", || {
        used()[0] - before[0] > 400_000_000
    });
    let [service, batch] = [0, 1].map(|i| used()[i] - before[i]);
    assert!(
        batch < service / 5,
        "the batch job got {batch} ns and the service {service} ns"
    );
}

/// Cgroups under the CPU controller: `service`, and `jobs/deep`.
fn service_and_jobs() -> Option<Scratch> {
    let tree = Scratch::ranking()?;
    tree.add("service");
    tree.add("jobs/deep");
    Some(tree)
}

#[test]
fn priority_holds_between_terminals() {
    if !have_root() || !have_autogroups() {
        return;
    }
    let mut rig = Rig::on_one_cpu().started(&[]);
    let (_batch, batch) = spinner(in_new_session(rig.run("batch", "--class be")));
    let (_service, service) = spinner(in_new_session(
        rig.run("service", "--class lc --guaranteed 1 --no-real-time"),
    ));
    rig.await_task("batch", "is in an idle cgroup", |task| {
        task.priority == Priority::IdleCgroup
    });
    assert_outranks(service, batch);

    let own_cgroup = Host::this().group(batch).unwrap().folder(1).unwrap();
    rig.daemon
        .take()
        .unwrap()
        .signal(rustix::process::Signal::KILL);
    wait_until("the cgroup is gone", || !own_cgroup.exists());
    assert!(Host::this().group(batch).unwrap().unclaimed);
    wait_until("the journal is undone", || rig.journal_entries() == 0);
}

#[test]
fn priority_holds_between_nested_cgroups_without_touching_a_stranger() {
    let rig = Rig::on_one_cpu().started(&[]);
    let Some(tree) = service_and_jobs() else {
        return;
    };
    let (jobs, deep) = (tree.0.join("jobs"), tree.0.join("jobs/deep"));
    cgroup::set_weight(&jobs, "777").unwrap();
    let (_batch, batch) = spinner(in_cgroup(rig.run("batch", "--class be"), &deep));
    let (_service, service) = spinner(in_cgroup(
        rig.run("service", "--class lc --guaranteed 1 --no-real-time"),
        &tree.0.join("service"),
    ));
    assert!(cgroup::is_idle(&jobs).unwrap());
    assert!(
        cgroup::members(&deep).unwrap().contains(&batch),
        "it was not moved"
    );
    assert_outranks(service, batch);

    let _stranger = Program::start(&mut in_cgroup(Command::new("cat"), &deep));
    rig.await_task("batch", "cannot be held back", |task| {
        task.priority == Priority::Unenforced
    });
    assert_eq!(
        (
            cgroup::is_idle(&jobs).unwrap(),
            cgroup::weight(&jobs).unwrap()
        ),
        (false, "777".into())
    );
    assert!(rig.log().contains("cannot be held below"));
}

#[test]
fn a_value_that_someone_keeps_resetting_is_repaired_only_a_few_times() {
    let rig = Rig::on_one_cpu().started(&[]);
    let Some(tree) = service_and_jobs() else {
        return;
    };
    let jobs = tree.0.join("jobs");
    let _batch =
        Program::start(in_cgroup(rig.run("batch", "--class be"), &jobs.join("deep")).arg("cat"));
    let _service = Program::start(
        in_cgroup(
            rig.run("service", "--class lc --guaranteed 1 --no-real-time"),
            &tree.0.join("service"),
        )
        .arg("cat"),
    );
    for _ in 0..4 {
        wait_until("the cgroup is idle", || cgroup::is_idle(&jobs).unwrap());
        cgroup::set_idle(&jobs, false).unwrap();
    }
    rig.await_task("batch", "is given up on", |task| {
        task.priority == Priority::Unenforced
    });
    assert!(!cgroup::is_idle(&jobs).unwrap() && rig.log().contains("leaving it so"));
}

#[test]
fn beside_a_stranger_a_real_time_service_holds_the_batch_job_back() {
    let rig = Rig::on_one_cpu().started(&[]);
    let Some(tree) = service_and_jobs().filter(|_| two_cpus().is_some()) else {
        return;
    };
    let deep = tree.0.join("jobs/deep");
    let _stranger = Program::start(&mut in_cgroup(Command::new("cat"), &deep));
    let (_batch, batch) = spinner(in_cgroup(rig.run("batch", "--class be"), &deep));
    let service = compute(&mut rig.run_own("service", "--class lc --guaranteed 1"));
    rig.await_task("batch", "is below a real-time class", |task| {
        task.priority == Priority::BelowRealTime
    });
    assert_outranks(service.pid(), batch);
}

#[test]
fn without_root_jobs_from_another_terminal_are_kept_off_the_services_cpu() {
    let Some([spare, home]) = two_cpus().filter(|_| have_root() && have_autogroups()) else {
        return;
    };
    let mut rig = Rig::new([spare, home]);
    rig.switch_user(Some(NOBODY));
    rig.start_daemon(&[]);
    let (_plain, plain) = spinner(in_new_session(rig.run("plain", "--class be")));
    let mut native = compute(&mut in_new_session(rig.command(&[])));
    let mut cache = Cache::start(&mut rig.run_own("kv", "--class lc --guaranteed 1"));
    rig.await_task("compute", "is kept apart", |task| {
        task.priority == Priority::KeptApart && task.cpus == spare.into()
    });
    wait_until("the plain job is too", || {
        settings(plain) == [(spare.into(), SchedClass::IDLE)]
    });
    // It was not launched, and could never leave the idle class again.
    assert!(
        settings(native.pid())
            .iter()
            .all(|(_, class)| *class == SchedClass::NORMAL)
    );
    cache.assert_serves();
    native.await_work();

    drop((cache, native));
    wait_until("the fence is lifted", || settings(plain)[0].0 == rig.cpus);
}

#[test]
fn a_batch_job_that_arrives_on_a_full_machine_is_not_starved() {
    let rig = Rig::on_one_cpu().started(&["--no-real-time"]);
    let service = Service::start(&rig, 0, 1);
    service.set_busy(true);
    rig.await_task("service", "has the CPU", |task| task.cpus == rig.cpus);
    // It is not launched, so its main thread is free to report on another CPU.
    compute(&mut rig.command(&[])).await_work();
}
