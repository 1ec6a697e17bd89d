//! Who is on the other end of a connection, and what they may ask for.

use crate::accounts::is_trusted;
use cotenant_abi::client::peer_credentials;
use cotenant_host::{Host, Process};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, geteuid};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// A calling process, as the kernel describes it.
pub(crate) struct Caller {
    pub process: Process,
    /// Stays with this very process even if its id is reused. Readable once it has exited.
    pub pidfd: OwnedFd,
    pub uid: u32,
    /// The primary one is last.
    pub groups: Vec<u32>,
}

impl Caller {
    pub fn identify(host: &Host, connection: &UnixStream) -> Result<Self, String> {
        let unknown =
            |why: &dyn std::fmt::Display| format!("cannot identify the calling process: {why}");
        let peer = peer_credentials(connection).map_err(|error| unknown(&error))?;
        let pid = Pid::from_raw(peer.pid)
            .ok_or_else(|| unknown(&"it is outside the daemon's pid namespace"))?;
        let pidfd = match peer_pidfd(connection) {
            Some(pidfd) => pidfd,
            None => {
                rustix::process::pidfd_open(pid, PidfdFlags::empty()).map_err(|e| unknown(&e))?
            }
        };
        let process = host.process(peer.pid).map_err(|error| unknown(&error))?;
        let (user, mut groups) = (host.user(peer.pid), host.groups(peer.pid));
        groups.push(peer.gid);
        // What was read above is this process's only if it has not exited meanwhile.
        if rustix::event::poll(
            &mut [PollFd::new(&pidfd, PollFlags::IN)],
            Some(&Timespec::default()),
        ) != Ok(0)
        {
            return Err(unknown(&"it has exited"));
        }
        // A process can connect, pass the socket on, and then run a set-user-id program.
        if peer.uid != 0 && user != Some(peer.uid) {
            return Err("the calling process now belongs to another user".into());
        }
        if !geteuid().is_root() && peer.uid != geteuid().as_raw() {
            return Err(
                "this daemon is unprivileged, and manages only its own user's programs".into(),
            );
        }
        Ok(Self {
            process,
            pidfd,
            uid: peer.uid,
            groups,
        })
    }

    pub fn may_be_lc(&self, lc_group: Option<u32>) -> bool {
        is_trusted(self.uid) || lc_group.is_some_and(|group| self.groups.contains(&group))
    }
}

/// From Linux 6.5 on, the socket itself holds the process that connected.
fn peer_pidfd(connection: &UnixStream) -> Option<OwnedFd> {
    let (mut fd, mut len) = (-1, size_of::<i32>() as libc::socklen_t);
    let (socket, name) = (connection.as_raw_fd(), libc::SO_PEERPIDFD);
    // SAFETY: `fd` has room for the result, which on success is a new descriptor.
    unsafe {
        let result = libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            name,
            (&raw mut fd).cast(),
            &mut len,
        );
        (result == 0).then(|| OwnedFd::from_raw_fd(fd))
    }
}
