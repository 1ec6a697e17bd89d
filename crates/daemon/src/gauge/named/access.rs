//! Opening a file that a caller has named, with no more rights than the caller has.

use cotenant_host::Process;
use rustix::fs::{Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags};
use rustix::thread::{CapabilitySet, CapabilitySets};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Someone whom the daemon does not trust.
#[derive(Clone)]
pub(crate) struct User {
    pub uid: u32,
    /// The primary one is last.
    pub groups: Vec<u32>,
}

impl User {
    /// Leaves the calling thread with this user's rights to files, for good. Its other ids stay, so
    /// that the user cannot signal it.
    pub(super) fn assume(&self) -> io::Result<()> {
        let (uid, groups) = (self.uid, &self.groups);
        let gid = *groups.last().ok_or(io::ErrorKind::InvalidInput)?;
        // These are raw calls, as libc's `setgroups` changes every thread. The other two report no
        // errors, but return the id from before.
        // SAFETY: the only pointer is to a list of that length.
        let done = unsafe {
            let set = |call, id: u32| {
                libc::syscall(call, id);
                libc::syscall(call, id) as u32 == id
            };
            libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) == 0
                && set(libc::SYS_setfsgid, gid)
                && set(libc::SYS_setfsuid, uid)
        };
        if !done {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let none = CapabilitySets {
            effective: CapabilitySet::empty(),
            permitted: CapabilitySet::empty(),
            inheritable: CapabilitySet::empty(),
        };
        Ok(rustix::thread::set_capabilities(None, none)?)
    }
}

/// Opens a regular file by the path that a process knows it by. `flags` may forbid a link.
pub(super) fn open_in(process: Process, path: &Path, flags: OFlags) -> io::Result<File> {
    let (handle, mode) = (OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let root = rustix::fs::open(format!("/proc/{}/root", process.pid), handle, mode)?;
    let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    // Only a handle, since merely opening a device can set it off.
    let found = File::from(rustix::fs::openat2(
        root,
        path,
        handle | flags,
        mode,
        within,
    )?);
    // Under /proc, a thread of the daemon may read all about the daemon.
    if !found.metadata()?.is_file() || rustix::fs::fstatfs(&found)?.f_type == PROC_SUPER_MAGIC {
        return Err(io::Error::other("it is not a regular file"));
    }
    let reading = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path_of(&found), reading, mode)?.into())
}

/// A path that leads to this very file while it is open.
pub(super) fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
