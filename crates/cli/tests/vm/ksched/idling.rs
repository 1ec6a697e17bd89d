//! An idle CPU's watch on its line.

use super::sleeper::{PARK, Sleeper};
use super::{await_outcome, in_both_idle_modes, obey};
use crate::machine::cpus;
use crate::rig::wait_until;
use cotenant_base::CpuId;
use cotenant_host::ksched::{Command, Ksched};
use cotenant_host::sched::{SchedClass, Thread, cpu_time};
use rustix::io::Errno;
use rustix::thread::{MembarrierCommand, membarrier};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const CPU: CpuId = CpuId(3);
const WATCH: Command = Command {
    preempt: None,
    wake: None,
    grace_us: 0,
    watch_us: u16::MAX,
    hint: 0,
};

/// A watch is short, and the guest may stall for all of one. So this begins one until it is seen.
fn await_watch(ksched: &Ksched, mut begin: impl FnMut()) {
    wait_until("the CPU watches", || {
        begin();
        (0..10_000).any(|_| {
            std::hint::spin_loop();
            ksched.line(CPU).is_watched()
        })
    });
}

#[test]
fn an_idle_cpu_takes_a_command_with_no_kick_and_its_watch_ends_by_itself() {
    Thread::current().set_affinity(&cpus("0")).unwrap();
    in_both_idle_modes(|ksched| {
        let mut worker = Sleeper::start(&ksched);
        // After a command to idle, and after a worker's yield.
        for by_yield in [false, true] {
            wait_until("a wake needs no kick", || {
                await_watch(&ksched, || {
                    let wake = by_yield.then(|| worker.wake().wake).flatten();
                    obey(&ksched, CPU, Command { wake, ..WATCH }).unwrap();
                    worker.order(PARK);
                    worker.await_parked();
                });
                ksched.line(CPU).post(worker.wake());
                let kicked = ksched.deliver(&CPU.into()).unwrap();
                await_outcome(&ksched, CPU).unwrap();
                worker.await_spinning_on(CPU);
                worker.order(PARK);
                !kicked
            });
        }
        obey(&ksched, CPU, WATCH).unwrap();
        let watcher = kernel_thread("ksched-idle/3");
        let mut last = None;
        wait_until("the watcher sleeps for good", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let time = cpu_time(watcher).ok();
            std::mem::replace(&mut last, time) == time && !ksched.line(CPU).is_watched()
        });
    });
}

fn kernel_thread(name: &str) -> i32 {
    let pids = std::fs::read_dir("/proc").unwrap().flatten();
    let mut pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_it = |pid: &i32| cotenant_host::Host::this().name(*pid).as_deref() == Some(name);
    pids.find(is_it).unwrap()
}

#[test]
fn an_endless_watch_keeps_neither_tasks_nor_rcu_off_its_cpu() {
    Thread::current().set_affinity(&cpus("0")).unwrap();
    in_both_idle_modes(|ksched| {
        let is_over = AtomicBool::new(false);
        let keep_watching = || {
            while !is_over.load(Relaxed) {
                obey(&ksched, CPU, WATCH).unwrap();
            }
        };
        let use_cpu = || {
            await_watch(&ksched, || ());
            // Each of these waits for a grace period of RCU.
            (0..5).for_each(|_| membarrier(MembarrierCommand::Global).unwrap());
            let (own, watcher) = (Thread::current(), kernel_thread("ksched-idle/3"));
            own.set_affinity(&CPU.into()).unwrap();
            for class in [SchedClass::NORMAL, SchedClass::IDLE] {
                own.set_class(class).unwrap();
                wait_until("a task gets nearly all of the CPU", || {
                    let (start, before) = (std::time::Instant::now(), cpu_time(watcher).unwrap());
                    while start.elapsed().as_millis() < 200 {
                        std::hint::spin_loop();
                    }
                    (cpu_time(watcher).unwrap() - before).0 < 20_000_000
                });
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(keep_watching);
            let used = scope.spawn(use_cpu).join();
            is_over.store(true, Relaxed);
            used.unwrap();
        });
    });
}

#[test]
fn only_an_mwait_state_that_the_processor_has_is_accepted() {
    in_both_idle_modes(|ksched| {
        let refusal = ksched.info().has_mwait().then_some(Errno::INVAL);
        for hint in [0x0f, 0x20, 0x70, 0xff] {
            assert_eq!(obey(&ksched, CPU, Command { hint, ..WATCH }).err(), refusal);
        }
    });
}
