//! Loading and unloading the module, the end of a claim, and CPUs that go offline.

use super::rotation::Rotation;
use super::sleeper::{PARK, Sleeper};
use super::{await_outcome, claim, load, obey, send, try_unload, unload};
use crate::machine::{Offline, cpus};
use crate::rig::wait_until;
use cotenant_base::CpuId;
use cotenant_host::ksched::{self, Command, Unusable};
use rustix::io::Errno;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn closing_the_device_releases_every_parked_thread() {
    let ksched = claim();
    let workers = [(); 8].map(|()| Sleeper::start(&ksched));
    drop(ksched);
    workers.iter().for_each(Sleeper::await_end);
}

#[test]
fn it_survives_twenty_loads_and_unloads_with_commands_under_way() {
    for cycle in 0..20 {
        let ksched = claim();
        let mut workers = [(); 3].map(|()| Sleeper::start(&ksched));
        assert_eq!(try_unload(), Err(Errno::AGAIN), "it is in use");
        for cpu in cpus("0-7").iter() {
            let command = Command {
                preempt: Some(workers[(cpu.index() + 1) % 3].badge),
                wake: workers[cpu.index() % 3].wake().wake.filter(|_| cpu.0 < 6),
                grace_us: u8::MAX,
                watch_us: u16::MAX,
                hint: 0,
            };
            ksched.line(cpu).post(command);
            ksched.line(cpu).ask_for_sample();
        }
        ksched.deliver(&cpus("0-7")).unwrap();
        drop((ksched, workers));
        unload();
        assert!(matches!(ksched::probe(), Err(Unusable::NotLoaded)));
        load([c"mwait=0", c""][cycle % 2]);
    }
    let cpus = Vec::from_iter(cpus("1-3").iter());
    wait_until("it works", || {
        Rotation::start(2, &cpus, Some(&claim())).is_ok()
    });
}

#[test]
fn a_wake_on_a_cpu_that_is_offline_fails_but_wakes_its_worker() {
    let (ksched, cpu) = (claim(), CpuId(5));
    let mut worker = Sleeper::start(&ksched);
    obey(&ksched, CpuId(1), worker.wake()).unwrap();
    worker.order(PARK);
    worker.await_parked();
    send(
        &ksched,
        cpu,
        Command {
            watch_us: u16::MAX,
            ..Command::default()
        },
    );
    await_outcome(&ksched, cpu).unwrap();

    let offline = Offline::new(cpu);
    assert_eq!(obey(&ksched, cpu, worker.wake()), Err(Errno::NXIO));
    worker.await_spinning_on(CpuId(1));
    drop(offline);
    wait_until("the CPU is back", || {
        obey(&ksched, cpu, worker.wake()).is_ok()
    });
    worker.await_spinning_on(cpu);
}

#[test]
fn every_command_ends_while_its_cpu_comes_and_goes() {
    let (ksched, is_over) = (claim(), AtomicBool::new(false));
    let mut workers = [(); 2].map(|()| Sleeper::start(&ksched));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..3).for_each(|_| drop(Offline::new(CpuId(7))));
            is_over.store(true, Relaxed);
        });
        while !is_over.load(Relaxed) {
            workers.reverse();
            for (cpu, worker) in [(CpuId(7), 0), (CpuId(6), 1)] {
                let command = Command {
                    preempt: Some(workers[1 - worker].badge),
                    grace_us: 100,
                    watch_us: 1000,
                    ..workers[worker].wake()
                };
                assert!(matches!(
                    obey(&ksched, cpu, command),
                    Ok(()) | Err(Errno::NXIO)
                ));
            }
        }
    });
}

#[test]
fn it_loads_and_unloads_while_a_cpu_is_offline() {
    let offline = Offline::new(CpuId(4));
    unload();
    load(c"");
    let ksched = claim();
    assert_eq!(
        obey(&ksched, CpuId(4), Command::default()),
        Err(Errno::NXIO)
    );
    drop(offline);
    let mut worker = Sleeper::start(&ksched);
    wait_until("the CPU obeys", || {
        obey(&ksched, CpuId(4), worker.wake()).is_ok()
    });
    worker.await_spinning_on(CpuId(4));
}
