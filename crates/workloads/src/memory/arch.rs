//! What depends on the processor. Like the runtime, it needs x86-64.

/// Drops the line that holds `value` from every CPU's caches.
#[inline]
pub(super) fn flush<T>(value: &T) {
    // SAFETY: the address is readable, which is all that `clflush` needs, and it changes no data.
    unsafe { std::arch::x86_64::_mm_clflush(std::ptr::from_ref(value).cast()) }
}
