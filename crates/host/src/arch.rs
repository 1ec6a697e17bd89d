//! What depends on the processor.

/// The time-stamp counter, which the KSCHED module dates its samples by.
#[inline]
pub fn time_stamp() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}
