//! The system calls that park, wake and interrupt a worker.

use cotenant_base::Nanos;
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use rustix::thread::futex::{self, Flags, Timespec};
use std::num::NonZeroU32;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;

/// Makes a worker look at its order. Programs ignore this signal by default, so a stray one is
/// harmless.
pub const INTERRUPT: i32 = libc::SIGURG;

/// Sends [`INTERRUPT`] to a thread. Returns whether the process has such a thread.
#[inline]
pub fn interrupt(pid: i32, tid: i32) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, INTERRUPT) == 0 }
}

/// Wakes the thread of any process that waits on this word. The word need not exist any more.
#[inline]
pub fn futex_wake(word: *const AtomicU32) {
    // SAFETY: the kernel uses the address only as a key, and checks it.
    unsafe { libc::syscall(libc::SYS_futex, word.addr(), libc::FUTEX_WAKE, 1) };
}

/// Sleeps while `word` holds `value`, at most until `deadline`. It may return for no reason.
#[inline]
pub fn futex_wait(word: &AtomicU32, value: u32, deadline: Nanos) {
    let deadline = (deadline != Nanos::NEVER).then_some(Timespec {
        tv_sec: (deadline.0 / 1_000_000_000) as i64,
        tv_nsec: (deadline.0 % 1_000_000_000) as i64,
    });
    let _ = futex::wait_bitset(
        word,
        Flags::empty(),
        value,
        deadline.as_ref(),
        NonZeroU32::MAX,
    );
}

/// Sleeps in the KSCHED module while `word` holds `value`. It may return for no reason. Returns false
/// if `parking` is not the module's, or the caller is not enrolled there.
#[inline]
pub fn ksched_park(parking: BorrowedFd<'_>, word: &AtomicU32, value: u32) -> bool {
    /// `KSCHED_PARK` in `kernel/ksched/cotenant_ksched.h`.
    const PARK: Opcode = opcode::write::<[u64; 2]>(0xc7, 8);
    let request = [word.as_ptr().expose_provenance() as u64, value.into()];
    // SAFETY: the request reads its argument and the word, and writes nothing.
    unsafe { ioctl(parking, Setter::<PARK, [u64; 2]>::new(request)) }.is_ok()
}
