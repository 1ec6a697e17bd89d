//! Counting the requests that a service answers.

use crate::preempt::NoPreempt;
use crate::thread;
use cotenant_abi::RequestUnit;
use std::sync::atomic::Ordering::Relaxed;

/// Tells the daemon that the calling thread has answered one request.
///
/// The daemon divides the time that threads run by the requests that they answer, to see whether a
/// batch job slows the service down. Until a runtime's first call, each write to a socket counts as
/// a request, and until the first write, each turn that a thread ends by itself. So call this if one
/// write can carry several replies, or if requests do not come from sockets.
///
/// It reads a clock, and makes no system call. On an ordinary thread and inside
/// [`blocking`](crate::blocking) it does nothing, as their time does not count either.
///
/// ```
/// # fn answer(_: &str) {}
/// for command in "get a\nget b".lines() {
///     answer(command);
///     cotenant_runtime::request_done();
/// }
/// ```
#[inline]
pub fn request_done() {
    count(RequestUnit::Report);
}

/// Counts a write to a socket, if it has sent anything.
#[inline]
pub(crate) fn note_sent(bytes: usize) -> usize {
    if bytes > 0 {
        count(RequestUnit::Send);
    }
    bytes
}

/// This leaves a thread on its carrier, and alone if a signal handler has interrupted the runtime.
#[inline]
fn count(unit: RequestUnit) {
    let thread = thread::current()
        .filter(|thread| thread.no_preempt.load(Relaxed) == 0 && !thread.worker.get().is_null());
    if let Some(thread) = thread {
        NoPreempt::enter(thread).worker().count_request(unit);
    }
}
