//! How a worker is told to run or stop, and how it sleeps without missing that.
//!
//! An order is a state and not an event: a worker obeys the latest, and may never see the ones
//! before it. No wake-up is lost, because each side writes before it reads:
//!
//! ```text
//! waker                           worker
//! store the order, or the work    store how it sleeps
//! fence                           fence
//! load how the worker sleeps      load the order, and look for work
//! ```
//!
//! One fence comes first. If it is the waker's, the worker sees the news and stays up. If it is the
//! worker's, the waker sees a sleeper and wakes it.

use crate::atomic::{AtomicU32, Ordering, fence};

/// What an order allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    /// Run, park and wake at will. This is the order on a home CPU, and without a daemon.
    Standing = 0,
    /// Run until out of work, then wait for a new order.
    Once = 1,
    /// Put any thread back on a queue and stop.
    Stop = 2,
}

/// A permit and a generation number, which tells one grant from the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order(u32);

impl Order {
    /// What this order allows.
    #[inline]
    pub fn permit(self) -> Permit {
        match self.0 & 3 {
            0 => Permit::Standing,
            1 => Permit::Once,
            _ => Permit::Stop,
        }
    }

    /// The order that follows this one.
    #[inline]
    pub fn then(self, permit: Permit) -> Self {
        Self((self.0 | 3).wrapping_add(1) | permit as u32)
    }
}

/// Where a worker sleeps, which decides what wakes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asleep {
    /// Nowhere.
    No = 0,
    /// On [`Handshake::futex`].
    OnFutex = 1,
    /// In io_uring or epoll, which the interrupt signal ends.
    OnIo = 2,
    /// In the KSCHED module, which its command or the interrupt signal ends.
    InKsched = 3,
}

/// One worker's orders and answers.
#[derive(Default)]
#[repr(C)]
pub struct Handshake {
    order: AtomicU32,
    finished: AtomicU32,
    asleep: AtomicU32,
}

impl Handshake {
    /// Gives an order. The caller must wake the worker from the sleep that is returned.
    #[inline]
    pub fn command(&self, order: Order) -> Asleep {
        // Pairs with the load in `order`.
        self.order.store(order.0, Ordering::Release);
        self.rouse()
    }

    /// Claims the job of waking the worker from the sleep that is returned.
    #[inline]
    pub fn rouse(&self) -> Asleep {
        fence(Ordering::SeqCst);
        if self.asleep.load(Ordering::Relaxed) == Asleep::No as u32 {
            return Asleep::No;
        }
        // Pairs with the load in `wake`.
        match self.asleep.swap(Asleep::No as u32, Ordering::Release) {
            0 => Asleep::No,
            1 => Asleep::OnFutex,
            2 => Asleep::OnIo,
            _ => Asleep::InKsched,
        }
    }

    /// The latest order.
    #[inline]
    pub fn order(&self) -> Order {
        Order(self.order.load(Ordering::Acquire))
    }

    /// Says that the worker has parked under this order, and holds no thread.
    #[inline]
    pub fn finish(&self, order: Order) {
        // Pairs with the load in `has_finished`.
        self.finished.store(order.0, Ordering::Release);
    }

    /// Whether the worker has parked under this order.
    #[inline]
    pub fn has_finished(&self, order: Order) -> bool {
        self.finished.load(Ordering::Acquire) == order.0
    }

    /// Announces a sleep. The worker must then look once more for reasons to stay up.
    #[inline]
    pub fn doze(&self, how: Asleep) {
        self.asleep.swap(how as u32, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    /// Ends a sleep.
    #[inline]
    pub fn wake(&self) {
        self.asleep.swap(Asleep::No as u32, Ordering::Acquire);
    }

    /// The word to wait on, for as long as it holds [`Asleep::OnFutex`] or [`Asleep::InKsched`].
    #[inline]
    pub fn futex(&self) -> &AtomicU32 {
        &self.asleep
    }
}
