//! Tasks that are moved round a set of CPUs, by the daemon's own courier.
//!
//! Each task has workers that take turns, and each comes back on another CPU than it left. A worker is a thread that spins until the interrupt
//! signal tells it to look at its order, and then parks as the runtime's do.

use cotenant_abi::{Asleep, Handshake, INTERRUPT, Order, Permit, futex_wait, ksched_park, now};
use cotenant_base::{CpuId, Nanos};
use cotenant_daemon::courier::{Addressee, Courier, Route};
use cotenant_host::ksched::Ksched;
use cotenant_host::sched::Thread;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

/// A move that takes longer than this has been lost.
const PATIENCE: Nanos = Nanos::from_millis(60_000);

thread_local!(static INTERRUPTED: AtomicBool = const { AtomicBool::new(false) });

extern "C" fn note_interrupt(_: libc::c_int) {
    INTERRUPTED.with(|flag| flag.store(true, Relaxed));
}

/// What a worker shares with the scheduler.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    handshake: Handshake,
    cpu: AtomicU32,
    /// When it began to run on that CPU, or 0 until it has.
    arrived: AtomicU64,
    ended: AtomicBool,
}

fn work(slot: &Slot, ksched: Option<&Ksched>) {
    let (handshake, is_over) = (&slot.handshake, || slot.ended.load(Relaxed));
    while !is_over() {
        let is_interrupted = || INTERRUPTED.with(|flag| flag.load(Relaxed)) || is_over();
        INTERRUPTED.with(|flag| flag.swap(false, Acquire));
        let order = handshake.order();
        if order.permit() == Permit::Once {
            let is_there = || rustix::thread::sched_getcpu() as u32 == slot.cpu.load(Relaxed);
            while !is_interrupted() {
                if slot.arrived.load(Relaxed) == 0 && is_there() {
                    slot.arrived.store(now().0, Release);
                }
                std::hint::spin_loop();
            }
            continue;
        }
        let how = ksched.map_or(Asleep::OnFutex, |_| Asleep::InKsched);
        handshake.doze(how);
        handshake.finish(order);
        if handshake.order() == order && !is_over() {
            match ksched {
                Some(ksched) => drop(ksched_park(ksched.parking(), handshake.futex(), how as u32)),
                None => futex_wait(handshake.futex(), how as u32, Nanos::NEVER),
            }
        }
        handshake.wake();
    }
}

struct Worker {
    slot: Arc<Slot>,
    addressee: Addressee,
    order: Order,
    cpu: Option<CpuId>,
    joiner: Option<JoinHandle<()>>,
}

impl Worker {
    fn start(ksched: Option<&Arc<Ksched>>) -> io::Result<Self> {
        let (slot, (report, started)) = (Arc::new(Slot::default()), mpsc::channel());
        let (theirs, module, (go, may_go)) = (slot.clone(), ksched.cloned(), mpsc::channel::<()>());
        let order = Order::default().then(Permit::Stop);
        slot.handshake.command(order);
        let joiner = std::thread::Builder::new().spawn(move || {
            let _ = (report.send(Thread::current()), may_go.recv());
            work(&theirs, module.as_deref());
        })?;
        let addressee = Addressee::new(started.recv().map_err(io::Error::other)?, ksched);
        drop(go);
        let worker = Self {
            slot,
            addressee,
            order,
            cpu: None,
            joiner: Some(joiner),
        };
        match worker.addressee.is_enrolled() == ksched.is_some() {
            true => Ok(worker),
            false => Err(io::Error::other("the module refuses a worker")),
        }
    }

    fn command(&mut self, permit: Permit, route: Route) {
        self.order = self.order.then(permit);
        (self.addressee).command(&self.slot.handshake, self.order, route);
    }

    /// When it arrived, or zero if it is to be parked and is.
    fn settled(&self) -> Option<Nanos> {
        match self.order.permit() {
            Permit::Once => Some(Nanos(self.slot.arrived.load(Acquire))).filter(|at| at.0 != 0),
            _ => (self.slot.handshake.has_finished(self.order)).then_some(Nanos::ZERO),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.slot.ended.store(true, Relaxed);
        self.command(Permit::Stop, Route::Direct);
        let _ = self.joiner.take().map(JoinHandle::join);
    }
}

pub struct Rotation {
    pub courier: Courier,
    /// The first of a task's workers is the one that runs.
    tasks: Vec<Vec<Worker>>,
    cpus: Vec<CpuId>,
    ksched: Option<Arc<Ksched>>,
    turns: usize,
}

impl Rotation {
    /// The caller should be on a CPU of its own. There are no more tasks than `cpus`.
    pub fn start(tasks: usize, cpus: &[CpuId], ksched: Option<&Arc<Ksched>>) -> io::Result<Self> {
        // SAFETY: the handler only stores to an atomic that needs no initialising.
        unsafe { libc::signal(INTERRUPT, note_interrupt as *const () as libc::sighandler_t) };
        let count = if cpus.len() == 2 { 3 } else { 2 };
        let workers = |_| (0..count).map(|_| Worker::start(ksched)).collect();
        let mut rotation = Self {
            courier: Courier::new(ksched.cloned()),
            tasks: (0..tasks).map(workers).collect::<io::Result<_>>()?,
            cpus: cpus.into(),
            ksched: ksched.cloned(),
            turns: 0,
        };
        // Each worker has then left the CPU that it was born on.
        for _ in 0..count {
            rotation.turn()?;
            rotation.await_moves()?;
        }
        Ok(rotation)
    }

    /// Sets every task off for the next CPU. This is all of the scheduler's work.
    pub fn turn(&mut self) -> io::Result<()> {
        self.turns += 1;
        for leaving in self.tasks.iter_mut().map(|workers| &mut workers[0]) {
            if let Some(cpu) = leaving.cpu {
                let route = self.courier.preempt(&leaving.addressee, cpu);
                leaving.command(Permit::Stop, route);
            }
        }
        for (task, workers) in self.tasks.iter_mut().enumerate() {
            workers.rotate_left(1);
            let (worker, cpu) = (
                &mut workers[0],
                self.cpus[(task + self.turns) % self.cpus.len()],
            );
            worker.slot.cpu.store(cpu.0, Relaxed);
            worker.slot.arrived.store(0, Relaxed);
            let pinned = worker.cpu.replace(cpu) == Some(cpu);
            let route = self.courier.wake(&mut worker.addressee, cpu, pinned)?;
            worker.command(Permit::Once, route);
        }
        self.courier.send(true);
        Ok(())
    }

    /// Waits until every task runs on its new CPU and has left the old. Returns when the last came.
    pub fn await_moves(&mut self) -> io::Result<Nanos> {
        let start = now();
        loop {
            let workers = self.tasks.iter().flatten();
            let last = workers.map(Worker::settled).reduce(|a, b| Some(a?.max(b?)));
            let is_done = |ksched: &Arc<Ksched>| {
                (self.cpus.iter()).all(|cpu| ksched.line(*cpu).outcome().is_some())
            };
            if let Some(last) = last.flatten().filter(|_| self.ksched.iter().all(is_done)) {
                return Ok(last);
            }
            let failures = self.courier.take_failures();
            if !failures.is_empty() || now() - start > PATIENCE {
                let (turns, why) = (self.turns, format!("CPUs that refused one: [{failures}]"));
                return Err(io::Error::other(format!(
                    "a move was lost in turn {turns}; {why}"
                )));
            }
            std::hint::spin_loop();
        }
    }
}
