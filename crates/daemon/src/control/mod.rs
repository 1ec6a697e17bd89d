//! The control thread's event loop: the socket, tasks that end, and the guardian.
//!
//! It never waits for a client.

mod client;
mod lobby;
mod recorder;
mod reserve;
mod tabs;
mod viewers;

pub(crate) use reserve::{room_for_a_task, room_to_restore};

use crate::guardian::Guardian;
use crate::metrics::Desk;
use crate::notify::Notifier;
use crate::registry::Registry;
use cotenant_host::{Change, Journal};
use lobby::Lobby;
use recorder::Recorder;
use reserve::Reserve;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;
use viewers::Viewers;

/// How long to wait when there are no descriptors left.
const BACK_OFF: Duration = Duration::from_millis(20);

/// Listens on `path`, for every user. A dead daemon's socket is replaced, and nothing else is.
pub(crate) fn listen(path: &Path, journal: &Journal) -> io::Result<UnixListener> {
    let bind = || {
        cotenant_host::remove_dead_socket(path)?;
        if path
            .symlink_metadata()
            .is_ok_and(|file| file.file_type().is_socket())
        {
            return Err(io::Error::other("something is listening there already"));
        }
        let entry = journal.record(&Change::Socket {
            path: std::path::absolute(path)?,
        })?;
        let listener = UnixListener::bind(path).inspect_err(|_| drop(journal.undo(entry)))?;
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    bind().map_err(|cause| {
        let what = format!(
            "cannot listen on {}: {cause}; choose another --socket",
            path.display()
        );
        io::Error::new(cause.kind(), what)
    })
}

pub(crate) struct Control {
    lobby: Lobby,
    guardian: Guardian,
    viewers: Viewers,
    recorder: Recorder,
    reserve: Reserve,
}

impl Control {
    pub fn new(listener: UnixListener, guardian: Guardian) -> Self {
        Self {
            lobby: Lobby::new(listener),
            guardian,
            viewers: Viewers::default(),
            recorder: Recorder::default(),
            reserve: Reserve::default(),
        }
    }

    /// Stops listening.
    pub fn close(self) -> Guardian {
        self.guardian
    }

    pub fn serve(
        &mut self,
        registry: &mut Registry,
        notifier: &mut Notifier,
        desk: &Desk,
        stop: BorrowedFd<'_>,
        reload: BorrowedFd<'_>,
        mut on_reload: impl FnMut(&mut Registry, &mut Notifier) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            if !self.reserve.tend() {
                self.lobby.clients.clear();
                // Linux refuses to poll more descriptors than the limit, so this asks another way.
                if rustix::io::ioctl_fionread(stop)? > 0 {
                    return Ok(());
                }
                notifier.tend(registry);
                std::thread::sleep(BACK_OFF);
                continue;
            }
            let began = cotenant_abi::now();
            let due = registry.do_chores()?.min(notifier.tend(registry));
            let due = due.min(self.recorder.tend(registry));
            let due = due.min(self.viewers.serve(&mut self.lobby.clients, registry));
            let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
            let fixed = [
                stop,
                reload,
                registry.loop_ended(),
                self.guardian.exited.as_fd(),
                desk.bell(),
            ];
            let (tasks, lifelines): (Vec<_>, Vec<_>) = registry.lifelines().unzip();
            let mut fds: Vec<_> = fixed.into_iter().chain(lifelines).map(readable).collect();
            let due = due.min(self.lobby.watch(&mut fds));
            let timeout = Timespec::try_from(Duration::from(due - cotenant_abi::now())).ok();
            let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            let (watched, timeout) = (fds.len().min(most as usize), timeout.as_ref());
            match rustix::event::poll(&mut fds[..watched], timeout) {
                // The limit has just been lowered.
                Ok(_) | Err(Errno::INTR | Errno::INVAL) => {}
                Err(error) => return Err(error.into()),
            }
            let events = Vec::from_iter(fds.iter().map(PollFd::revents));
            let (fixed, rest) = events.split_first_chunk().expect("five fixed descriptors");
            let [stopped, reloading, loop_ended, guardian_ended, scraped] =
                fixed.map(|events: PollFlags| !events.is_empty());
            let (ended, lobby) = rest.split_at(tasks.len());

            if stopped {
                return Ok(());
            }
            if loop_ended {
                return Err(io::Error::other("the scheduler's loop failed"));
            }
            if guardian_ended {
                self.guardian.replace()?;
            }
            let ended = tasks.into_iter().zip(ended).filter(|it| !it.1.is_empty());
            registry.on_lifelines(ended.map(|(task, _)| task));
            self.lobby.serve(began, lobby, registry, &mut self.recorder);
            if scraped {
                desk.answer(registry.status());
            }
            if reloading {
                rustix::io::retry_on_intr(|| rustix::io::read(reload, &mut [0; 64]))?;
                on_reload(registry, notifier)?;
            }
        }
    }
}
