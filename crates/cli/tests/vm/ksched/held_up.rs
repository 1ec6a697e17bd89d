//! What happens in the middle of a wake, which is held there by keeping its deputy off the CPU.

use super::sleeper::{END, PARK, Sleeper};
use super::{await_outcome, claim, obey, send};
use crate::machine::{Offline, cpus};
use crate::rig::wait_until;
use cotenant_base::{CpuId, CpuSet};
use cotenant_daemon::courier::{Addressee, Courier, Route};
use cotenant_host::ksched::Ksched;
use cotenant_host::sched::{SchedClass, Thread};

const CPU: CpuId = CpuId(6);

/// Calls `start` while a thread that outranks the deputy has the CPU, until the result is dropped.
/// Returns once the wake that it sends has begun. The caller's threads are born on CPU 0.
fn hold(ksched: &Ksched, start: impl FnOnce()) -> Sleeper {
    let mut hog = Sleeper::start(ksched);
    obey(ksched, CPU, hog.wake()).unwrap();
    hog.thread.set_class(SchedClass::real_time(10)).unwrap();
    hog.await_spinning_on(CPU);
    start();
    // A sample is answered before the command beside it is looked at, hence two.
    for _ in 0..2 {
        ksched.line(CPU).ask_for_sample();
        ksched.deliver(&CPU.into()).unwrap();
        wait_until("the CPU answers", || ksched.line(CPU).reading().is_some());
    }
    assert_eq!(ksched.line(CPU).outcome(), None);
    hog
}

fn begin() -> std::sync::Arc<Ksched> {
    Thread::current().set_affinity(&cpus("0")).unwrap();
    claim()
}

#[test]
fn a_worker_that_was_recalled_is_woken_and_not_moved() {
    let ksched = begin();
    let mut worker = Sleeper::start(&ksched);
    let hog = hold(&ksched, || send(&ksched, CPU, worker.wake()));
    ksched.recall(worker.badge, 2).unwrap();
    drop(hog);
    await_outcome(&ksched, CPU).unwrap();
    worker.await_spinning_on(CpuId(0));
    assert_eq!(worker.thread.affinity().unwrap(), cpus("0"));
}

#[test]
fn a_worker_that_exits_leaves_the_cpu_fit_for_the_next() {
    let ksched = begin();
    let [mut worker, mut next] = [(); 2].map(|()| Sleeper::start(&ksched));
    let hog = hold(&ksched, || send(&ksched, CPU, worker.wake()));
    worker.order(END);
    cotenant_abi::interrupt(worker.thread.pid, worker.thread.tid);
    wait_until("it is gone", || worker.thread.affinity().is_err());
    drop(hog);
    let _ = await_outcome(&ksched, CPU);
    obey(&ksched, CPU, next.wake()).unwrap();
    next.await_spinning_on(CPU);
}

#[test]
fn the_end_of_the_claim_releases_the_worker_unmoved_and_the_next_daemon_waits_for_the_line() {
    let ksched = begin();
    let mut worker = Sleeper::start(&ksched);
    let hog = hold(&ksched, || send(&ksched, CPU, worker.wake()));
    drop(ksched);
    worker.await_spinning_on(CpuId(0));
    let ksched = claim();
    assert_eq!(ksched.line(CPU).outcome(), None);
    drop(hog);
    assert!(await_outcome(&ksched, CPU).is_err());
    assert_eq!(worker.thread.affinity().unwrap(), cpus("0"));
}

/// A sleeper that spins, and is enrolled by its addressee.
fn addressee(ksched: &std::sync::Arc<Ksched>) -> (Addressee, Sleeper) {
    let mut sleeper = Sleeper::start(ksched);
    sleeper.wake();
    ksched.dismiss(sleeper.badge).unwrap();
    (Addressee::new(sleeper.thread, Some(ksched)), sleeper)
}

#[test]
fn the_courier_goes_round_a_taken_line_and_a_late_command_undoes_no_system_call() {
    let ksched = begin();
    let mut courier = Courier::new(Some(ksched.clone()));
    let [(mut first, _first), (mut second, _second)] = [(); 2].map(|()| addressee(&ksched));
    let hog = hold(&ksched, || {
        assert_eq!(courier.wake(&mut first, CPU, false).unwrap(), Route::Module);
        courier.send(false);
    });
    assert_eq!(
        courier.wake(&mut second, CPU, false).unwrap(),
        Route::Direct
    );
    assert_eq!(courier.preempt(&second, CPU), Route::Direct);
    first.set_affinity(&cpus("1")).unwrap();
    hog.order(PARK);
    await_outcome(&ksched, CPU).unwrap();
    assert_eq!(first.thread.affinity().unwrap(), cpus("1"));
    assert_eq!(second.thread.affinity().unwrap(), CPU.into());
    assert_eq!(
        (courier.traffic().detours, courier.take_failures()),
        (2, CpuSet::EMPTY)
    );

    let _offline = Offline::new(CpuId(5));
    courier.wake(&mut first, CpuId(5), false).unwrap();
    courier.send(false);
    assert_eq!(courier.take_failures(), cpus("5"));
}
