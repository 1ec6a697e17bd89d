//! Waking, preempting and sampling.

use super::calls::CallCounter;
use super::rotation::Rotation;
use super::sleeper::{END, PARK, SIGNALS, Sleeper};
use super::{await_outcome, claim, obey};
use crate::machine::cpus;
use crate::rig::wait_until;
use cotenant_base::{CpuId, CpuSet, Nanos};
use cotenant_host::ksched::{Command, Event, Reading, time_stamp};
use cotenant_host::sched::Thread;
use rustix::io::Errno;
use std::sync::atomic::Ordering::SeqCst;

fn on_cpu_0() {
    Thread::current().set_affinity(&cpus("0")).unwrap();
}

#[test]
fn none_of_a_hundred_thousand_reallocations_is_lost() {
    on_cpu_0();
    let (ksched, cpus) = (claim(), Vec::from_iter(cpus("1-7").iter()));
    // With fewer tasks than CPUs, each turn also idles one and takes up one that is idle.
    for (tasks, turns) in [(5, 2500), (7, 12_500)] {
        let mut rotation = Rotation::start(tasks, &cpus, Some(&ksched)).unwrap();
        for _ in 0..turns {
            rotation.turn().unwrap();
            rotation.await_moves().unwrap();
        }
        let traffic = rotation.courier.traffic();
        let is_whole = traffic.commands >= tasks as u64 * turns && traffic.detours == 0;
        assert!(is_whole, "{traffic:?}");
    }
}

#[test]
fn any_number_of_moves_takes_one_system_call_and_without_the_module_four_each() {
    on_cpu_0();
    let (ksched, cpus) = (claim(), Vec::from_iter(cpus("2-7").iter()));
    let mut counter = CallCounter::open().unwrap();
    for tasks in [1, 6] {
        for (module, calls) in [(Some(&ksched), 1), (None, 4 * tasks as u64)] {
            let mut rotation = Rotation::start(tasks, &cpus, module).unwrap();
            for _ in 0..10 {
                assert_eq!(counter.count(|| rotation.turn()).unwrap(), calls);
                rotation.await_moves().unwrap();
            }
        }
    }
}

#[test]
fn a_worker_that_ignores_its_signal_delays_a_wake_only_by_its_grace() {
    let (ksched, cpu) = (claim(), CpuId(3));
    let [mut deaf, mut next] = [(); 2].map(|()| Sleeper::start(&ksched));
    obey(&ksched, cpu, deaf.wake()).unwrap();
    deaf.await_spinning_on(cpu);
    let (signals, preempt) = (SIGNALS.load(SeqCst), Some(deaf.badge));
    let command = Command {
        preempt,
        grace_us: 200,
        ..next.wake()
    };
    obey(&ksched, cpu, command).unwrap();
    next.await_spinning_on(cpu);
    wait_until("it was signalled", || SIGNALS.load(SeqCst) == signals + 1);
    assert_eq!(next.thread.affinity().unwrap(), cpu.into());
}

#[test]
fn a_yield_is_reported_in_the_line_and_a_preemption_is_not() {
    let (ksched, cpu) = (claim(), CpuId(5));
    let (mut worker, (before, _)) = (Sleeper::start(&ksched), ksched.line(cpu).yields());
    for preempt in [Some(worker.badge), None] {
        obey(&ksched, cpu, worker.wake()).unwrap();
        worker.await_spinning_on(cpu);
        assert_eq!(ksched.line(cpu).yields().0, before);
        if preempt.is_some() {
            obey(
                &ksched,
                cpu,
                Command {
                    preempt,
                    ..Command::default()
                },
            )
            .unwrap();
        }
        worker.order(PARK);
        worker.await_parked();
    }
    assert_eq!(ksched.line(cpu).yields(), (before + 1, worker.badge));
}

#[test]
fn of_wakes_on_many_cpus_at_once_the_highest_ticket_wins() {
    let (ksched, all) = (claim(), Vec::from_iter(cpus("1-7").iter()));
    let mut worker = Sleeper::start(&ksched);
    for round in 0..100 {
        let order = (0..all.len()).map(|i| all[(round + i * (1 + round % 6)) % all.len()]);
        let last = order
            .inspect(|cpu| ksched.line(*cpu).post(worker.wake()))
            .fold(None, |_, cpu| Some(cpu));
        ksched.deliver(&cpus("1-7")).unwrap();
        all.iter()
            .for_each(|cpu| await_outcome(&ksched, *cpu).unwrap());
        assert_eq!(worker.thread.affinity().unwrap(), CpuSet::from_iter(last));
    }
}

#[test]
fn waking_a_thread_that_has_exited_fails_and_the_cpu_goes_on() {
    let (ksched, cpu) = (claim(), CpuId(2));
    let [mut dead, mut alive] = [(); 2].map(|()| Sleeper::start(&ksched));
    dead.order(END);
    cotenant_abi::interrupt(dead.thread.pid, dead.thread.tid);
    wait_until("it is gone", || dead.thread.affinity().is_err());
    assert_eq!(obey(&ksched, cpu, dead.wake()), Err(Errno::SRCH));
    let preempt = Some(dead.badge);
    obey(
        &ksched,
        cpu,
        Command {
            preempt,
            ..alive.wake()
        },
    )
    .unwrap();
    alive.await_spinning_on(cpu);
}

#[test]
fn a_sample_is_the_sum_of_a_cpus_events_with_the_time_stamp_counter() {
    let (ksched, cpu) = (claim(), CpuId(4));
    let sample = || {
        let before = time_stamp();
        ksched.line(cpu).ask_for_sample();
        ksched.deliver(&cpu.into()).unwrap();
        wait_until("it is taken", || ksched.line(cpu).reading().is_some());
        let is_timely = |reading: &Reading| assert!((before..time_stamp()).contains(&reading.tsc));
        ksched.line(cpu).reading().unwrap().inspect(is_timely)
    };
    assert_eq!(sample(), Err(Errno::NODATA));
    // Linux's software event that counts nanoseconds.
    let clock = Event {
        cpu: cpu.0,
        pmu: 1,
        config: 0,
    };
    ksched.count(&[clock; 2]).unwrap();
    let first = sample().unwrap();
    wait_until(
        "two clocks count twice the time-stamp counter's time",
        || {
            let last = sample().unwrap();
            let span = ksched.info().span(last.tsc - first.tsc);
            let ratio = (last.count - first.count) as f64 / span.0 as f64;
            span > Nanos::from_millis(50) && (1.9..2.1).contains(&ratio)
        },
    );
    let unknown = Event { pmu: 9999, ..clock };
    for wrong in [
        &[clock; 5][..],
        &[clock, unknown],
        &[Event { cpu: 8, ..clock }],
    ] {
        assert!(ksched.count(wrong).is_err());
        assert_eq!(sample(), Err(Errno::NODATA));
    }
}
