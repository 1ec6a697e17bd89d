//! Finding the daemon and asking it something.

use crate::protocol::{self, Inbox, Reply, Request};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The variables by which `cotenant run` configures a runtime.
pub mod env {
    /// The daemon's socket.
    pub const SOCKET: &str = "COTENANT_SOCKET";
    /// The task's name.
    pub const NAME: &str = "COTENANT_NAME";
    /// `lc` or `be`.
    pub const CLASS: &str = "COTENANT_CLASS";
    /// Guaranteed CPUs.
    pub const GUARANTEED: &str = "COTENANT_GUARANTEED";
    /// Most CPUs.
    pub const MAX: &str = "COTENANT_MAX";
    /// A BE task's minimum of CPU time.
    pub const MIN: &str = "COTENANT_MIN";
    /// `false` to keep a service out of the real-time class.
    pub const REAL_TIME: &str = "COTENANT_REAL_TIME";
    /// How many CPUs the task could come to hold, which its affinity does not show.
    pub const CPUS: &str = "COTENANT_CPUS";
    /// The queueing-delay threshold.
    pub const THRESHOLD: &str = "COTENANT_THRESHOLD";
    /// How long a request runs before its core is cleared for it, or `off`.
    pub const SIBLING_THRESHOLD: &str = "COTENANT_SIBLING_THRESHOLD";
    /// How much slower batch jobs may make the task, or `off`.
    pub const MAX_SLOWDOWN: &str = "COTENANT_MAX_SLOWDOWN";
    /// The name of the task's trust group.
    pub const TRUST_GROUP: &str = "COTENANT_TRUST_GROUP";
    /// The NUMA node that holds the task's memory.
    pub const NODE: &str = "COTENANT_NODE";
    /// A config file in the original Caladan's format. The other variables override it.
    pub const CONFIG: &str = "COTENANT_CONFIG";
    /// The CPUs that a program under the shim is told it may use, as a list.
    pub const SHIM_CPUS: &str = "COTENANT_SHIM_CPUS";
    /// The setting that moves the task's sockets onto AF_XDP queues.
    pub const XDP: &str = "COTENANT_XDP";
}

const SYSTEM_DIR: &str = "/run/cotenant";
/// The socket's name in a state folder.
pub const SOCKET_NAME: &str = "cotenant.sock";
const PATIENCE: Duration = Duration::from_secs(15);
const MAX_REPLY: usize = 64 << 20;

/// Where this user's daemon keeps its state and its socket.
pub fn default_state_dir() -> PathBuf {
    match std::env::var_os("XDG_RUNTIME_DIR").filter(|dir| !dir.is_empty()) {
        _ if geteuid().is_root() => SYSTEM_DIR.into(),
        Some(dir) => Path::new(&dir).join("cotenant"),
        None => format!("/tmp/cotenant-{}", geteuid().as_raw()).into(),
    }
}

/// Where to look for a daemon: `$COTENANT_SOCKET`, else this user's, else root's.
pub fn default_socket() -> PathBuf {
    let own = default_state_dir().join(SOCKET_NAME);
    match std::env::var_os(env::SOCKET).filter(|path| !path.is_empty()) {
        Some(path) => path.into(),
        None if own.exists() => own,
        None => Path::new(SYSTEM_DIR).join(SOCKET_NAME),
    }
}

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// No daemon answered.
    #[error(
        "no daemon answers at {} ({cause}); start one with `cotenant daemon`, or name its socket \
         with --socket or COTENANT_SOCKET. If one was killed, `cotenant restore` cleans up",
        path.display()
    )]
    Unreachable {
        /// The socket.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// A daemon is there, but has not answered.
    #[error(
        "the daemon at {} has not answered for {PATIENCE:?}; it may be held by a debugger, frozen or \
         out of descriptors, so see its log. Killing it puts the host back",
        .0.display()
    )]
    Silent(PathBuf),
    /// The daemon has no time or room for the request just now.
    #[error("the daemon is busy: {0}")]
    Busy(String),
    /// The daemon said no.
    #[error("the daemon refused: {0}")]
    Refused(String),
}

/// A reply, with what came along.
pub struct Answer {
    /// The reply, which is neither [`Reply::Error`] nor [`Reply::Busy`].
    pub reply: Reply,
    /// The descriptors that it carried.
    pub fds: Vec<OwnedFd>,
    /// The connection, still open.
    pub connection: UnixStream,
}

/// Sends one request, with `fd` attached, and waits for the reply.
pub fn call(
    path: &Path,
    request: &Request,
    fd: Option<BorrowedFd<'_>>,
) -> Result<Answer, CallError> {
    match exchange(path, request, fd) {
        Ok(Answer {
            reply: Reply::Error { message },
            ..
        }) => Err(CallError::Refused(message)),
        Ok(Answer {
            reply: Reply::Busy { message },
            ..
        }) => Err(CallError::Busy(message)),
        Ok(answer) => Ok(answer),
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
            Err(CallError::Silent(path.into()))
        }
        Err(cause) => Err(CallError::Unreachable {
            path: path.into(),
            cause,
        }),
    }
}

fn exchange(path: &Path, request: &Request, mut fd: Option<BorrowedFd<'_>>) -> io::Result<Answer> {
    let socket = net::socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    // The send timeout also bounds `connect`, which waits while the daemon's backlog is full.
    sockopt::set_socket_timeout(&socket, Timeout::Send, Some(PATIENCE))?;
    sockopt::set_socket_timeout(&socket, Timeout::Recv, Some(PATIENCE))?;
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    // A task hands over its run queues or its CPUs, so it must know to whom.
    let owner = peer_credentials(&socket)?.uid;
    let only_asks = matches!(
        request,
        Request::Status | Request::Explain { .. } | Request::Trace { .. }
    );
    if !only_asks && owner != 0 && owner != geteuid().as_raw() {
        return Err(io::Error::other(format!(
            "it belongs to user {owner}, not to root or you"
        )));
    }
    let line = protocol::encode(request);
    let mut sent = 0;
    while sent < line.len() {
        match protocol::send(&socket, &line[sent..], fd.take().as_slice()) {
            // It may have said why before it hung up.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            count => sent += count?,
        }
    }
    let mut inbox = Inbox::with_room_for(protocol::MAX_FDS);
    let reply = inbox.receive(&socket, MAX_REPLY)?;
    sockopt::set_socket_timeout(&socket, Timeout::Recv, None)?;
    Ok(Answer {
        reply,
        fds: inbox.fds,
        connection: socket.into(),
    })
}

/// Who is at the other end of a Unix socket. The pid is 0 if it is outside our pid namespace.
pub fn peer_credentials(socket: &impl std::os::fd::AsRawFd) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (level, name) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: `peer` has room for the `len` bytes that the kernel may write.
    match unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            level,
            name,
            (&raw mut peer).cast(),
            &mut len,
        )
    } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}
