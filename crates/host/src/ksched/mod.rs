//! The daemon's side of the KSCHED kernel module. `kernel/ksched/cotenant_ksched.h` defines it.

mod line;

pub use crate::arch::time_stamp;
pub use line::{Badge, Command, Line, Reading};

use crate::sched::Thread;
use cotenant_base::{CpuId, CpuSet, MAX_CPUS, Nanos};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, opcode};
use rustix::mm::{self, MapFlags, ProtFlags};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering::SeqCst, fence};

/// The module's device.
pub const DEVICE: &str = "/dev/cotenant-ksched";
const VERSION: u32 = 1;

const GROUP: u8 = 0xc7;
const INFO: Opcode = opcode::read::<Info>(GROUP, 0);
const CLAIM: Opcode = opcode::none(GROUP, 1);
const KICK: Opcode = opcode::write::<[u64; 2]>(GROUP, 2);
const ENROL: Opcode = opcode::none(GROUP, 3);
const DISMISS: Opcode = opcode::none(GROUP, 4);
const RECALL: Opcode = opcode::write::<[u32; 2]>(GROUP, 5);
const COUNT: Opcode = opcode::write::<Event>(GROUP, 6);
const UNCOUNT: Opcode = opcode::none(GROUP, 7);

/// Why the module cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unusable {
    /// It is not in the kernel.
    #[error("the module cotenant_ksched is not loaded")]
    NotLoaded,
    /// It is, but this container has no device for it.
    #[error("the module is loaded, but there is no {DEVICE} here")]
    NoDevice,
    /// The caller lacks the privilege.
    #[error("only root may open {DEVICE}")]
    Forbidden,
    /// It is from another release.
    #[error("the module speaks version {0} and this program {VERSION}; rebuild and reload it")]
    Version(u32),
    /// It serves one daemon at a time.
    #[error("another daemon is using the module")]
    Claimed,
    /// Anything else.
    #[error("cannot use {DEVICE}: {0}")]
    System(#[from] io::Error),
}

/// What the module says of itself.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Info {
    version: u32,
    lines: u32,
    flags: u32,
    tsc_khz: u32,
}

impl Info {
    /// Whether idle CPUs watch their lines with monitor and mwait. Otherwise they poll.
    pub fn has_mwait(&self) -> bool {
        self.flags & 1 != 0
    }

    /// How long so many cycles of the time-stamp counter take.
    pub fn span(&self, cycles: u64) -> Nanos {
        Nanos(cycles.saturating_mul(1_000_000) / u64::from(self.tsc_khz.max(1)))
    }

    /// Whether a daemon has the module.
    pub fn is_claimed(&self) -> bool {
        self.flags & 2 != 0
    }
}

/// One of a core's events, as `perf_event_open` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Event {
    /// The id of the CPU.
    pub cpu: u32,
    /// The PMU's type.
    pub pmu: u32,
    /// The event's encoding.
    pub config: u64,
}

/// # Safety
/// If the request takes a pointer, `argument` is one that is valid for it.
unsafe fn call(device: &File, request: Opcode, argument: usize) -> io::Result<i32> {
    // SAFETY: the caller's promise.
    match unsafe { libc::ioctl(device.as_raw_fd(), request as _, argument) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

fn open() -> Result<(File, Info), Unusable> {
    let opened = File::options().read(true).write(true).open(DEVICE);
    let device = opened.map_err(|error| match Errno::from_io_error(&error) {
        _ if !Path::new("/sys/module/cotenant_ksched").exists() => Unusable::NotLoaded,
        Some(Errno::NOENT) => Unusable::NoDevice,
        Some(Errno::ACCESS | Errno::PERM) => Unusable::Forbidden,
        _ => error.into(),
    })?;
    let mut info = Info::default();
    // SAFETY: the request writes one `Info`.
    unsafe { call(&device, INFO, (&raw mut info).expose_provenance()) }?;
    match info.version {
        VERSION => Ok((device, info)),
        other => Err(Unusable::Version(other)),
    }
}

/// Looks at the module, and disturbs no daemon that is using it.
pub fn probe() -> Result<Info, Unusable> {
    open().map(|(_, info)| info)
}

/// This process's claim on the module. Dropping it releases every enrolled thread.
pub struct Ksched {
    device: File,
    parking: OwnedFd,
    info: Info,
    lines: NonNull<[Line]>,
}

// SAFETY: the mapping is only reached through atomics, and lives as long as this does.
unsafe impl Send for Ksched {}
// SAFETY: as above.
unsafe impl Sync for Ksched {}

impl Ksched {
    /// Becomes the module's one daemon.
    pub fn claim() -> Result<Self, Unusable> {
        let (device, info) = open()?;
        // SAFETY: the request takes no argument.
        let parking = match unsafe { call(&device, CLAIM, 0) } {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => Err(Unusable::Claimed),
            // SAFETY: the descriptor is new, so nothing else owns it.
            number => Ok(unsafe { OwnedFd::from_raw_fd(number?) }),
        }?;
        let (count, access) = (info.lines as usize, ProtFlags::READ | ProtFlags::WRITE);
        let (anywhere, len) = (std::ptr::null_mut(), count * size_of::<Line>());
        // SAFETY: the kernel chooses the address, so nothing is mapped over.
        let start = unsafe { mm::mmap(anywhere, len, access, MapFlags::SHARED, &device, 0) };
        let start = NonNull::new(start.map_err(io::Error::from)?.cast());
        Ok(Self {
            device,
            parking,
            info,
            lines: NonNull::slice_from_raw_parts(start.expect("a mapping is not null"), count),
        })
    }

    /// As it was before the claim.
    pub fn info(&self) -> Info {
        self.info
    }

    /// The descriptor for tasks, on which an enrolled thread can park itself and do nothing else.
    pub fn parking(&self) -> BorrowedFd<'_> {
        self.parking.as_fd()
    }

    /// One for each CPU that the machine could have, by id.
    #[inline]
    pub fn lines(&self) -> &[Line] {
        // SAFETY: the mapping is page-aligned and this long, and a line is all atomics.
        unsafe { self.lines.as_ref() }
    }

    /// A CPU's line.
    #[inline]
    pub fn line(&self, cpu: CpuId) -> &Line {
        &self.lines()[cpu.index()]
    }

    /// Makes these CPUs look at their lines, with one system call for all that are not watching
    /// already. It does not wait for them. Returns whether there were any such.
    pub fn deliver(&self, cpus: &CpuSet) -> io::Result<bool> {
        // Pairs with the barrier at the end of a watch: either it sees the command, or we see it over.
        fence(SeqCst);
        let (mut bitmap, mut words) = ([0u64; MAX_CPUS / 64], 0);
        for cpu in cpus.iter().filter(|cpu| !self.line(*cpu).is_watched()) {
            bitmap[cpu.index() / 64] |= 1 << (cpu.index() % 64);
            words = cpu.index() / 64 + 1;
        }
        if words > 0 {
            let kick = [bitmap.as_ptr().expose_provenance(), words * 8];
            // SAFETY: the request reads those two words, and the bitmap that they describe.
            unsafe { call(&self.device, KICK, kick.as_ptr().expose_provenance()) }?;
        }
        Ok(words > 0)
    }

    /// Lets commands name a thread, and lets that park.
    pub fn enrol(&self, thread: Thread) -> io::Result<Badge> {
        // SAFETY: the argument is a number.
        let badge = Badge(unsafe { call(&self.device, ENROL, thread.tid as usize) }? as u32);
        // The id may have passed to another process's thread.
        thread.verify().inspect_err(|_| drop(self.dismiss(badge)))?;
        Ok(badge)
    }

    /// Releases a thread. No command moves it once this has returned.
    pub fn dismiss(&self, worker: Badge) -> io::Result<()> {
        // SAFETY: the argument is a number.
        unsafe { call(&self.device, DISMISS, worker.0 as usize) }.map(drop)
    }

    /// Keeps commands with lower tickets from moving a thread. They still wake it.
    pub fn recall(&self, worker: Badge, ticket: u32) -> io::Result<()> {
        let recall = [worker.0, ticket];
        // SAFETY: the request reads those two words.
        unsafe { call(&self.device, RECALL, recall.as_ptr().expose_provenance()) }.map(drop)
    }

    /// Makes each CPU's samples the sum of its events among these. After an error none is counted.
    pub fn count(&self, events: &[Event]) -> io::Result<()> {
        // SAFETY: the request takes no argument.
        let clear = || unsafe { call(&self.device, UNCOUNT, 0) };
        let add = |event: &Event| {
            let event = std::ptr::from_ref(event).expose_provenance();
            // SAFETY: the request reads one `Event`.
            unsafe { call(&self.device, COUNT, event) }.map(drop)
        };
        clear()?;
        (events.iter().try_for_each(add)).inspect_err(|_| drop(clear()))
    }
}

impl AsFd for Ksched {
    /// Closing a copy of this ends the claim.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

impl Drop for Ksched {
    fn drop(&mut self) {
        let len = size_of_val(self.lines());
        // SAFETY: the range is ours, and every reference into it borrowed from `self`.
        let _ = unsafe { mm::munmap(self.lines.as_ptr().cast(), len) };
    }
}
