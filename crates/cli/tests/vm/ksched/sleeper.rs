//! An enrolled thread that parks whenever it is not told to spin.

use crate::rig::{LIMIT, wait_until};
use cotenant_abi::{INTERRUPT, ksched_park};
use cotenant_base::CpuId;
use cotenant_host::Host;
use cotenant_host::ksched::{Badge, Command, Ksched};
use cotenant_host::sched::Thread;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::time::Instant;

pub const PARK: u32 = 0;
pub const SPIN: u32 = 1;
pub const END: u32 = 2;

/// How many interrupts all sleepers have had.
pub static SIGNALS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count_signal(_: libc::c_int) {
    SIGNALS.fetch_add(1, SeqCst);
}

#[derive(Default)]
struct State {
    order: AtomicU32,
    /// One more than the CPU that it last spun on.
    seen_on: AtomicU32,
}

pub struct Sleeper {
    pub thread: Thread,
    pub badge: Badge,
    ticket: u32,
    state: Arc<State>,
    /// It ends when the module refuses it, or it is told to.
    pub joiner: std::thread::JoinHandle<()>,
}

impl Sleeper {
    pub fn start(ksched: &Ksched) -> Self {
        // SAFETY: the handler only adds to an atomic.
        unsafe { libc::signal(INTERRUPT, count_signal as *const () as libc::sighandler_t) };
        let (state, (report, started)) = (Arc::new(State::default()), mpsc::channel());
        let (theirs, (go, may_go)) = (state.clone(), mpsc::channel::<()>());
        let parking = ksched.parking().try_clone_to_owned().unwrap();
        let joiner = std::thread::spawn(move || {
            let (start, _) = (
                Instant::now(),
                (report.send(Thread::current()), may_go.recv()),
            );
            loop {
                match theirs.order.load(SeqCst) {
                    PARK if ksched_park(parking.as_fd(), &theirs.order, PARK) => {}
                    PARK if theirs.order.load(SeqCst) != PARK => {}
                    SPIN if start.elapsed() < LIMIT => {
                        let cpu = rustix::thread::sched_getcpu() as u32;
                        theirs.seen_on.store(cpu + 1, SeqCst);
                        std::hint::spin_loop();
                    }
                    _ => return,
                }
            }
        });
        let thread = started.recv().unwrap();
        let badge = ksched.enrol(thread).unwrap();
        drop(go);
        let sleeper = Self {
            thread,
            badge,
            ticket: 0,
            state,
            joiner,
        };
        sleeper.await_parked();
        sleeper
    }

    /// It does not notice by itself while it is parked.
    pub fn order(&self, order: u32) {
        self.state.order.store(order, SeqCst);
    }

    /// Tells it to spin, and returns the command that wakes it.
    pub fn wake(&mut self) -> Command {
        self.order(SPIN);
        self.ticket += 1;
        Command {
            wake: Some((self.badge, self.ticket)),
            ..Command::default()
        }
    }

    #[track_caller]
    pub fn await_spinning_on(&self, cpu: CpuId) {
        self.state.seen_on.store(0, SeqCst);
        wait_until("it spins there", || {
            self.state.seen_on.load(SeqCst) == cpu.0 + 1
        });
    }

    #[track_caller]
    pub fn await_parked(&self) {
        let call = format!("/proc/self/task/{}/syscall", self.thread.tid);
        let is_in_ioctl = || std::fs::read_to_string(&call).unwrap().starts_with("16 ");
        wait_until("it is parked", || {
            is_in_ioctl() && Host::this().is_asleep(self.thread)
        });
    }

    #[track_caller]
    pub fn await_end(&self) {
        wait_until("it has ended", || self.joiner.is_finished());
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.order(END);
        cotenant_abi::interrupt(self.thread.pid, self.thread.tid);
        self.await_end();
    }
}
