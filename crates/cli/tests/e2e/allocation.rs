//! CPUs move between real tasks as the policy says. These also run in the VM, with and without KSCHED.

use crate::rig::*;
use crate::service::Service;
use cotenant_base::CpuSet;
use cotenant_host::Host;
use cotenant_host::sched::SchedClass;

#[test]
fn a_cpu_moves_from_a_batch_job_to_a_service_and_back() {
    let Some([spare, home]) = two_cpus() else {
        return;
    };
    let rig = Rig::new([spare, home]).started(&["--no-real-time"]);
    let mut batch = compute(&mut rig.run_own("batch", "--class be"));
    let service = Service::start(&rig, 1, 2);
    for _ in 0..3 {
        rig.await_task("batch", "has both CPUs", |task| task.cpus == rig.cpus);
        service.set_busy(true);
        let task = rig.await_task("service", "has both CPUs", |task| task.cpus == rig.cpus);
        assert_eq!(task.homes, home.into());
        wait_until("the service runs on both", || {
            service.has_run_on(spare) && service.has_run_on(home)
        });
        service.set_busy(false);
    }
    rig.await_task("batch", "has both CPUs again", |task| task.cpus == rig.cpus);
    batch.await_work();
}

#[test]
fn a_spinning_scheduler_serves_a_task_with_no_guarantee_on_both_backends() {
    let Some([scheduler, cpu]) = two_cpus() else {
        return;
    };
    let rig = Rig::new([cpu]).started(&["--scheduler-cpu", &scheduler.to_string()]);
    assert_eq!(rig.status().scheduler_cpu, Some(scheduler));
    serves_by_grants_alone(&rig);
}

#[test]
fn a_sleeping_scheduler_serves_a_task_with_no_guarantee_on_both_backends() {
    serves_by_grants_alone(&Rig::on_one_cpu().started(&[]));
}

fn serves_by_grants_alone(rig: &Rig) {
    let mut batch = compute(&mut rig.run_own("batch", "--class be"));
    for (name, backend) in [("ring", ""), ("epoll", "--epoll")] {
        let mut command = rig.run(name, "--class lc");
        command
            .args([
                "sh",
                "-c",
                &format!("\"$0\" \"$@\" {backend} & read _; kill $!; wait"),
            ])
            .arg(&rig.program);
        let mut cache = Cache::start(&mut command);
        for _ in 0..20 {
            let idle = rig.await_task(name, "has no CPU", |task| {
                task.native && task.cpus.is_empty()
            });
            cache.assert_serves();
            rig.await_task(name, "was granted one", |task| task.grants > idle.grants);
        }
        drop(cache.program.child.stdin.take());
        cache.program.child.wait().unwrap();
    }
    batch.await_work();
}

#[test]
fn a_guaranteed_service_wakes_without_the_daemon() {
    let rig = Rig::on_one_cpu().started(&[]);
    let _batch = compute(&mut rig.run_own("batch", "--class be"));
    let mut cache = Cache::start(&mut rig.run_own("kv", "--class lc --guaranteed 1"));
    cache.assert_serves();
    let daemon = rig.daemon.as_ref().unwrap();
    daemon.signal(rustix::process::Signal::STOP);
    let served = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        (0..200).for_each(|_| cache.assert_serves())
    }));
    daemon.signal(rustix::process::Signal::CONT);
    served.unwrap();
}

#[test]
fn two_batch_jobs_take_turns_on_one_cpu() {
    let rig = Rig::on_one_cpu().started(&[]);
    let mut jobs = ["a", "b"].map(|name| compute(&mut rig.run_own(name, "--class be")));
    for name in ["a", "b"] {
        rig.await_task(name, "has had several turns", |task| {
            task.grants > 10 && task.revocations > 10
        });
    }
    jobs.iter_mut().for_each(Program::await_work);
}

#[test]
fn a_displaced_thread_moves_to_the_cpu_that_is_free() {
    let Some([spare, home]) = two_cpus() else {
        return;
    };
    let rig = Rig::new([spare, home]).started(&["--no-real-time"]);
    let mut batch = compute(&mut rig.run_own("batch", "--class be --max 1"));
    rig.await_task("batch", "has the higher CPU", |task| {
        task.cpus == home.into()
    });
    let service = Service::start(&rig, 1, 1);
    service.set_busy(true);
    rig.await_task("batch", "has moved", |task| task.cpus == spare.into());
    batch.await_work();
    wait_until("its worker has followed the grant", || {
        (settings(batch.pid()).iter()).any(|(cpus, _)| *cpus == spare.into())
    });
}

#[test]
fn a_service_that_spins_loses_its_real_time_class_until_it_calms_down() {
    if !have_root() || two_cpus().is_none() {
        return;
    }
    let rig = Rig::on_one_cpu().started(&[]);
    let service = Service::start(&rig, 1, 1);
    let real_time_workers = || {
        let threads = Host::this().threads(std::process::id() as i32).into_iter();
        let at_home =
            threads.filter(|thread| thread.affinity().is_ok_and(|cpus: CpuSet| cpus == rig.cpus));
        at_home
            .filter(|thread| {
                thread
                    .class()
                    .is_ok_and(|class| class == SchedClass::real_time(2))
            })
            .count()
    };
    assert_eq!(real_time_workers(), 1);
    service.set_busy(true);
    wait_until("the worker is demoted", || real_time_workers() == 0);
    service.set_busy(false);
    wait_until("the worker is real-time again", || real_time_workers() == 1);
}
