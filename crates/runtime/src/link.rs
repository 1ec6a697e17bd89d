//! The runtime's tie to the daemon: registering, noticing its death, and finding the next one.

use crate::bypass::Network;
use crate::descriptor;
use crate::shared::Shared;
use cotenant_abi::client::{self, CallError};
use cotenant_abi::protocol::{Request, WorkerInfo};
use cotenant_base::{TaskSpec, printable};
use rustix::event::{PollFd, PollFlags, Timespec};
use std::collections::HashSet;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const RETRY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 500_000_000,
};

pub(crate) struct Link {
    pub shared: Arc<Shared>,
    /// Where the daemon is, if the program said.
    pub socket: Option<PathBuf>,
    pub name: String,
    pub spec: TaskSpec,
    /// Hangs up when the runtime ends.
    pub lifeline: UnixStream,
}

impl Link {
    /// The task is managed for as long as the connection that this returns stays open.
    pub fn register(&self) -> Result<UnixStream, CallError> {
        let shared = &*self.shared;
        let workers = shared.peers.iter().map(|peer| WorkerInfo {
            tid: peer.tid.load(Relaxed),
            ring: peer.io.ring,
        });
        let request = Request::Register {
            name: self.name.clone(),
            spec: self.spec,
            layout: cotenant_abi::LAYOUT_VERSION,
            workers: workers.collect(),
            queues: (shared.network.as_ref()).map_or_else(Vec::new, Network::describe_queues),
        };
        let path = self.socket.clone().unwrap_or_else(client::default_socket);
        let region = std::os::fd::AsFd::as_fd(&shared.region_file);
        let answer = client::call(&path, &request, Some(region)).inspect_err(|_| {
            // The daemon may have given orders before it failed.
            if shared.is_managed() {
                shared.go_standalone();
            }
        })?;
        let mut fds = answer.fds.into_iter();
        let (bell, parking) = (fds.next(), fds.next());
        if let Some(parking) = parking {
            shared.ksched.open(&parking);
        }
        if let Some(bell) = bell {
            descriptor::replace(&shared.bell, &bell);
            // Any ring so far went to the old bell.
            shared.ring_bell();
        }
        Ok(answer.connection)
    }

    /// The daemon's guardian undoes its changes, but may have been killed with it, and a real-time
    /// class with no daemon to police it could starve the host.
    fn leave_real_time(&self) {
        const GIVEN: i32 = libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK;
        for peer in &self.shared.peers {
            let (tid, lowest) = (
                peer.tid.load(Relaxed),
                libc::sched_param { sched_priority: 0 },
            );
            // SAFETY: the parameter is valid to read. Only root may clear the fork flag.
            unsafe {
                if libc::sched_getscheduler(tid) == GIVEN
                    && libc::sched_getscheduler(0) == libc::SCHED_OTHER
                    && libc::sched_setscheduler(tid, libc::SCHED_OTHER, &lowest) != 0
                {
                    libc::sched_setscheduler(tid, libc::SCHED_RESET_ON_FORK, &lowest);
                }
            }
        }
    }

    /// Keeps the task registered whenever there is a daemon, until the runtime ends.
    pub fn maintain(self, mut connection: Option<UnixStream>) {
        // The kinds of refusal that have been reported since the task was last registered.
        let mut reported = HashSet::new();
        loop {
            let lifeline = PollFd::new(&self.lifeline, PollFlags::IN);
            let waited = match &connection {
                Some(daemon) => {
                    rustix::event::poll(&mut [lifeline, PollFd::new(daemon, PollFlags::IN)], None)
                }
                None => rustix::event::poll(&mut [lifeline], Some(&RETRY)),
            };
            if self.shared.ended.load(Relaxed) {
                return;
            }
            if waited.is_err() {
                continue;
            }
            if connection.take().is_some() {
                self.shared.go_standalone();
                self.leave_real_time();
                continue;
            }
            match self.register() {
                Ok(daemon) => {
                    connection = Some(daemon);
                    reported.clear();
                }
                Err(ref error @ (CallError::Refused(ref why) | CallError::Busy(ref why)))
                    if reported.insert(std::mem::discriminant(error)) =>
                {
                    let (name, why) = (printable(&self.name), printable(why));
                    let _ = writeln!(
                        std::io::stderr(),
                        "cotenant: {name} runs unmanaged, as the daemon refused it: {why}"
                    );
                }
                Err(_) => {}
            }
        }
    }
}
