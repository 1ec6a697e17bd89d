//! Turns the calls on a non-blocking socket into blocking ones, with whichever driver is in use.

use super::timeouts::{Timeouts, has_passed};
use crate::io::epoll::Registration;
use crate::io::{Driver, Interest, uring};
use crate::preempt::NoPreempt;
use cotenant_abi::RequestUnit;
use cotenant_base::Nanos;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const NOT_DRAINED: u64 = u64::MAX;
pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// Where a blocking socket keeps its timeouts.
const KERNEL_TIMEOUTS: [(Interest, Timeout); 2] = [
    (Interest::Read, Timeout::Recv),
    (Interest::Write, Timeout::Send),
];

pub(super) struct Socket<T> {
    /// Closed before the registration is given up.
    pub inner: T,
    pub timeouts: Timeouts,
    registration: Registration,
    /// The count of edges before the read that emptied the socket, if the last one did. The next
    /// read then waits first, which saves a system call on every request.
    drained_at: AtomicU64,
}

impl<T: AsFd> Socket<T> {
    /// `inner` is non-blocking.
    pub fn new(inner: T) -> Self {
        Self {
            inner,
            timeouts: Timeouts::default(),
            registration: Registration::default(),
            drained_at: AtomicU64::new(NOT_DRAINED),
        }
    }

    pub fn from_blocking(inner: T) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&inner, true)?;
        let socket = Self::new(inner);
        for (interest, option) in KERNEL_TIMEOUTS {
            let timeout = sockopt::socket_timeout(&socket.inner, option)?;
            socket.timeouts.set(interest, timeout)?;
        }
        Ok(socket)
    }

    pub fn into_blocking(self) -> io::Result<T> {
        self.registration.withdraw(self.inner.as_fd());
        for (interest, option) in KERNEL_TIMEOUTS {
            sockopt::set_socket_timeout(&self.inner, option, self.timeouts.get(interest))?;
        }
        rustix::io::ioctl_fionbio(&self.inner, false)?;
        Ok(self.inner)
    }

    /// Wraps a duplicate of this socket's descriptor.
    pub fn with_clone(&self, inner: T) -> Self {
        Self {
            timeouts: self.timeouts.share(),
            ..Self::new(inner)
        }
    }

    /// Repeats `call` until it does not have to wait. Fails with `EAGAIN` at the socket's timeout.
    #[inline]
    pub fn retry<R>(&self, interest: Interest, call: impl FnMut(&T) -> Result<R>) -> Result<R> {
        self.retry_until(interest, || self.timeouts.deadline(interest), call)
    }

    /// The same with another deadline, which is asked for once, at the first wait.
    #[inline]
    pub fn retry_until<R>(
        &self,
        interest: Interest,
        deadline: impl Fn() -> Nanos,
        mut call: impl FnMut(&T) -> Result<R>,
    ) -> Result<R> {
        let mut until = None;
        loop {
            let seen = self.registration.edges(interest);
            match call(&self.inner) {
                Err(Errno::AGAIN) if !until.is_some_and(has_passed) => {
                    self.wait(interest, seen, *until.get_or_insert_with(&deadline))?;
                }
                Err(Errno::INTR) => {}
                result => return result,
            }
        }
    }

    /// Waits until the socket may be ready, or the deadline may have passed.
    fn wait(&self, interest: Interest, seen: u64, deadline: Nanos) -> Result<()> {
        let socket = self.inner.as_fd();
        let Some(section) = NoPreempt::begin() else {
            return wait_in_kernel(socket, interest, deadline);
        };
        match section.worker().driver {
            Driver::Uring(_) => uring::wait_for(section, socket, interest, deadline),
            Driver::Epoll(_) => self
                .registration
                .wait(section, socket, interest, seen, deadline),
        }
    }

    /// Reads from a stream.
    #[inline]
    pub fn receive(&self, buffer: &mut [u8]) -> Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let deadline = self.timeouts.deadline(Interest::Read);
        let mut drained_at = self.drained_at.load(Relaxed);
        // The end of the stream may have come with the last data, on the same edge.
        if self.registration.is_closed() {
            drained_at = NOT_DRAINED;
        }
        loop {
            let (seen, result) = self.try_receive(buffer, drained_at, deadline);
            match result {
                Err(Errno::AGAIN | Errno::INTR) if !has_passed(deadline) => drained_at = seen,
                Err(Errno::INTR) => drained_at = NOT_DRAINED,
                result => return self.note_read(result, buffer, seen),
            }
        }
    }

    /// Sends `bytes` along with other threads' and then reads, if that pays. Leaves in `bytes` what it
    /// has not sent, and returns `None` if it has not read.
    #[inline]
    pub fn try_exchange(&self, bytes: &mut &[u8], buffer: &mut [u8]) -> Result<Option<usize>> {
        let is_plain = !buffer.is_empty() && self.timeouts.get(Interest::Read).is_none();
        let gathers = |section: &NoPreempt| is_plain && uring::gathers(section, bytes);
        let Some(mut section) = NoPreempt::begin().filter(gathers) else {
            return Ok(None);
        };
        // The thread is not back before the next request.
        section.worker().count_request(RequestUnit::Send);
        let seen = self.registration.edges(Interest::Read);
        match uring::send_and_receive(&mut section, self.inner.as_fd(), bytes, buffer) {
            Err(Errno::AGAIN) => Ok(None),
            result => self.note_read(result, buffer, seen).map(Some),
        }
    }

    /// `seen` is the count of edges before the read.
    #[inline]
    fn note_read(&self, result: Result<usize>, buffer: &[u8], seen: u64) -> Result<usize> {
        let short = result.is_ok_and(|count| 0 < count && count < buffer.len());
        self.drained_at
            .store(if short { seen } else { NOT_DRAINED }, Relaxed);
        result
    }

    /// Returns the count of edges before the attempt, and its result.
    #[inline]
    fn try_receive(
        &self,
        buffer: &mut [u8],
        drained_at: u64,
        deadline: Nanos,
    ) -> (u64, Result<usize>) {
        let socket = self.inner.as_fd();
        if drained_at != NOT_DRAINED {
            let on_ring = |section: &NoPreempt| matches!(section.worker().driver, Driver::Uring(_));
            if deadline == Nanos::NEVER
                && let Some(mut section) = NoPreempt::begin().filter(on_ring)
            {
                return (drained_at, uring::receive(&mut section, socket, buffer));
            }
            if let Err(error) = self.wait(Interest::Read, drained_at, deadline) {
                return (drained_at, Err(error));
            }
        }
        let seen = self.registration.edges(Interest::Read);
        (
            seen,
            net::recv(socket, buffer, RecvFlags::empty()).map(|(count, _)| count),
        )
    }
}

/// How an ordinary thread waits.
fn wait_in_kernel(socket: BorrowedFd<'_>, interest: Interest, deadline: Nanos) -> Result<()> {
    let events = [PollFlags::IN, PollFlags::OUT][interest as usize];
    let left = (deadline != Nanos::NEVER).then(|| Duration::from(deadline - cotenant_abi::now()));
    let left = left.and_then(|left| Timespec::try_from(left).ok());
    match rustix::event::poll(&mut [PollFd::new(&socket, events)], left.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error),
    }
}

/// A non-blocking socket of the family that `address` belongs to.
pub(super) fn open(address: &SocketAddr, kind: SocketType) -> Result<OwnedFd> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    net::socket_with(family, kind, FLAGS, None)
}
