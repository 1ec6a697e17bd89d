//! A FUSE mount that cannot outlive its test, however that ends.

use fuser::{Config, Filesystem, MountOption, Session, SessionACL};
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;
use std::sync::mpsc;
use std::thread::JoinHandle;

pub struct Mount {
    point: CString,
    server: Option<JoinHandle<()>>,
}

fn check(result: impl Into<i64>) -> io::Result<()> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

impl Mount {
    pub fn new(folder: &Path, files: impl Filesystem) -> io::Result<Self> {
        let point = CString::new(folder.canonicalize()?.as_os_str().as_bytes())?;
        // SAFETY: the calls take no memory but one C string, and change only this thread's view.
        unsafe {
            check(libc::unshare(libc::CLONE_NEWNS))?;
            let flags = libc::MS_REC | libc::MS_SLAVE;
            check(libc::mount(null(), c"/".as_ptr(), null(), flags, null()))?;
        }
        let (folder, (report, outcome)) = (folder.to_owned(), mpsc::channel());
        let server = std::thread::spawn(move || match connect(&folder, files) {
            Ok(session) => {
                let _ = report.send(Ok(()));
                // It ends with an error when the connection is cut.
                let _ = session.run();
            }
            Err(error) => drop(report.send(Err(error))),
        });
        outcome.recv().map_err(io::Error::other)??;
        let server = Some(server);
        Ok(Self { point, server })
    }
}

fn connect<F: Filesystem>(folder: &Path, files: F) -> io::Result<Session<F>> {
    // A killed thread waits for the answer to its request until /dev/fuse is closed. If it shared
    // the server's descriptors, that would be never.
    // SAFETY: this thread gets a table of its own, and owns none of the descriptors left out of it.
    check(unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        )
    })?;
    let mut config = Config::default();
    (config.acl, config.mount_options) = (SessionACL::All, vec![MountOption::DefaultPermissions]);
    Session::new(files, folder, &config)
}

impl Drop for Mount {
    fn drop(&mut self) {
        // Forcing cuts the connection, even if a program still has a file open.
        // SAFETY: the path is a C string.
        let cut = unsafe { libc::umount2(self.point.as_ptr(), libc::MNT_FORCE | libc::MNT_DETACH) };
        if let Some(server) = self.server.take().filter(|_| cut == 0) {
            let _ = server.join();
        }
    }
}
