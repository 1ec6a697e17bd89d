//! One worker, as the courier reaches it.

use super::Route;
use cotenant_abi::{Asleep, Handshake, Order, Permit};
use cotenant_base::CpuSet;
use cotenant_host::ksched::{Badge, Ksched};
use cotenant_host::sched::Thread;
use std::io;
use std::sync::Arc;

/// A worker's kernel thread. Dropping this releases it from the module, which may wait.
pub struct Addressee {
    /// The thread.
    pub thread: Thread,
    pub(super) enrolment: Option<Enrolment>,
}

pub(super) struct Enrolment {
    ksched: Arc<Ksched>,
    pub badge: Badge,
    ticket: u32,
    /// Whether a command may yet change its affinity.
    may_move: bool,
}

impl Enrolment {
    /// For a command that pins it.
    pub fn next_wake(&mut self) -> (Badge, u32) {
        (self.ticket, self.may_move) = (self.ticket.wrapping_add(1), true);
        (self.badge, self.ticket)
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        let _ = self.ksched.dismiss(self.badge);
    }
}

impl Addressee {
    /// Enrols the thread if there is a module. One that it refuses is reached by system calls.
    pub fn new(thread: Thread, ksched: Option<&Arc<Ksched>>) -> Self {
        let enrol = |ksched: &Arc<Ksched>| {
            Some(Enrolment {
                badge: ksched.enrol(thread).ok()?,
                ksched: ksched.clone(),
                ticket: 0,
                may_move: false,
            })
        };
        Self {
            thread,
            enrolment: ksched.and_then(enrol),
        }
    }

    /// Whether it can park in the module.
    pub fn is_enrolled(&self) -> bool {
        self.enrolment.is_some()
    }

    /// Sets its affinity now, and sees to it that no earlier command undoes that.
    pub fn set_affinity(&mut self, cpus: &CpuSet) -> io::Result<()> {
        if let Some(enrolment) = self.enrolment.as_mut().filter(|entry| entry.may_move) {
            let (badge, ticket) = enrolment.next_wake();
            enrolment.may_move = enrolment.ksched.recall(badge, ticket).is_err();
        }
        self.thread.set_affinity(cpus)
    }

    /// Gives it an order, and makes sure that it notices, unless the module is going to.
    #[inline]
    pub fn command(&self, handshake: &Handshake, order: Order, route: Route) {
        match handshake.command(order) {
            _ if route == Route::Module => {}
            Asleep::OnFutex => cotenant_abi::futex_wake(handshake.futex()),
            Asleep::No if order.permit() != Permit::Stop => {}
            Asleep::No | Asleep::OnIo | Asleep::InKsched => self.interrupt(),
        }
    }

    /// Signals it now.
    pub fn interrupt(&self) {
        cotenant_abi::interrupt(self.thread.pid, self.thread.tid);
    }
}
