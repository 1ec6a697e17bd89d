//! Mapping a BPF array.

use aya::Ebpf;
use aya::maps::Map;
use rustix::mm::{MapFlags, ProtFlags};
use std::error::Error;
use std::os::fd::AsFd;
use std::ptr::NonNull;

/// A BPF array in our memory. `T` is made of atomics alone.
pub(super) struct Shared<T>(NonNull<[T]>);

// SAFETY: it gives out only shared references to atomics.
unsafe impl<T: Sync> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn map(program: &Ebpf, name: &str, len: usize) -> Result<Self, Box<dyn Error>> {
        let Some(Map::Array(data)) = program.map(name) else {
            return Err(format!("the program has no array {name}").into());
        };
        let (info, size) = (data.info()?, len * size_of::<T>());
        if info.value_size() as usize * info.max_entries() as usize != size {
            return Err(format!("the array {name} has another layout than the daemon's").into());
        }
        let (access, fd) = (ProtFlags::READ | ProtFlags::WRITE, data.fd().as_fd());
        // SAFETY: the kernel chooses a free address.
        let start = unsafe {
            rustix::mm::mmap(std::ptr::null_mut(), size, access, MapFlags::SHARED, fd, 0)
        }?;
        let start = NonNull::new(start.cast()).ok_or("mapped at address zero")?;
        Ok(Self(NonNull::slice_from_raw_parts(start, len)))
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned and has this length, and any bytes are valid atomics.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        let _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), size_of_val(&**self)) };
    }
}
