//! The system call, behind a trait so that its users can be tested on a kernel that lacks it.

use crate::sched::{Thread, check};
use libc::{c_int, c_ulong};
use std::io;

/// What a thread without a cookie reads as.
pub(super) const NONE: u64 = 0;

pub(super) trait Kernel: Send + Sync {
    fn cookie_of(&self, thread: Thread) -> io::Result<u64>;
    /// Gives the calling thread a new cookie.
    fn create(&self) -> io::Result<()>;
    /// Gives a thread the calling thread's cookie, or its lack of one.
    fn share_to(&self, thread: Thread) -> io::Result<()>;
}

pub(super) struct Linux;

impl Kernel for Linux {
    fn cookie_of(&self, thread: Thread) -> io::Result<u64> {
        let mut cookie = NONE;
        prctl(libc::PR_SCHED_CORE_GET, thread, Some(&mut cookie)).map(|()| cookie)
    }

    fn create(&self) -> io::Result<()> {
        prctl(libc::PR_SCHED_CORE_CREATE, Thread::current(), None)
    }

    fn share_to(&self, thread: Thread) -> io::Result<()> {
        thread.verify()?;
        prctl(libc::PR_SCHED_CORE_SHARE_TO, thread, None)
    }
}

fn prctl(command: c_int, thread: Thread, result: Option<&mut u64>) -> io::Result<()> {
    let scope = libc::PR_SCHED_CORE_SCOPE_THREAD;
    let [command, tid, scope] = [command, thread.tid, scope].map(|word| word as c_ulong);
    let result = result.map_or(std::ptr::null_mut(), std::ptr::from_mut);
    // SAFETY: the result is null, or valid to write eight bytes to.
    check(unsafe { libc::prctl(libc::PR_SCHED_CORE, command, tid, scope, result) }.into()).map(drop)
}
