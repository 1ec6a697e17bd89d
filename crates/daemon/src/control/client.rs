//! One connection, from its request to the end of its reply.

use super::recorder::Recorder;
use crate::accounts::is_trusted;
use crate::registry::{Admission, Registry};
use cotenant_abi::protocol::{self, Inbox, MAX_REQUEST, MAX_TRUSTED_REQUEST, Reply, Request};
use cotenant_base::Nanos;
use rustix::event::PollFlags;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

enum Stage {
    Reading,
    /// It is a viewer, and waits for a round.
    Waiting(Box<Request>),
    /// The reply, and how much of it has been sent.
    Sending(Rc<[u8]>, usize),
}

pub(super) struct Client {
    pub connection: UnixStream,
    pub uid: u32,
    /// When its stage began.
    pub since: Nanos,
    /// Set once it has sent a request that does more than look.
    pub has_asked_for_change: bool,
    inbox: Inbox,
    stage: Stage,
}

impl Client {
    pub fn new(connection: UnixStream, uid: u32) -> Self {
        Self {
            connection,
            uid,
            since: cotenant_abi::now(),
            has_asked_for_change: false,
            inbox: Inbox::default(),
            stage: Stage::Reading,
        }
    }

    /// What has to be ready before it can advance.
    pub fn interest(&self) -> PollFlags {
        match self.stage {
            Stage::Reading => PollFlags::IN,
            Stage::Waiting(_) => PollFlags::empty(),
            Stage::Sending(..) => PollFlags::OUT,
        }
    }

    pub fn is_reading(&self) -> bool {
        matches!(self.stage, Stage::Reading)
    }

    /// Its request, if that is waiting for a round.
    pub fn question(&self) -> Option<&Request> {
        match &self.stage {
            Stage::Waiting(request) => Some(request),
            _ => None,
        }
    }

    pub fn reply_with(&mut self, reply: Rc<[u8]>) {
        self.begin(Stage::Sending(reply, 0));
    }

    /// Each stage has its own time, so a daemon that was held up still answers what came meanwhile.
    fn begin(&mut self, stage: Stage) {
        (self.stage, self.since) = (stage, cotenant_abi::now());
    }

    /// Does what can be done without waiting. Returns whether there is more to come.
    pub fn advance(&mut self, registry: &mut Registry, recorder: &mut Recorder) -> bool {
        if let Stage::Reading = self.stage {
            let limit = match is_trusted(self.uid) {
                true => MAX_TRUSTED_REQUEST,
                false => MAX_REQUEST,
            };
            let reply = match self.inbox.receive(&self.connection, limit) {
                Ok(request) => {
                    let reply = self.answer(request, registry, recorder);
                    self.has_asked_for_change = self.question().is_none();
                    reply
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return true,
                Err(error) if error.kind() == ErrorKind::InvalidData => Some(Reply::Error {
                    message: error.to_string(),
                }),
                Err(_) => return false,
            };
            match reply {
                Some(reply) => self.reply_with(protocol::encode(&reply).into()),
                None => return self.question().is_some(),
            }
        }
        // One that waits is ready only if it has hung up.
        let Stage::Sending(reply, sent) = &mut self.stage else {
            return false;
        };
        match protocol::send(&self.connection, &reply[*sent..], &[]) {
            Ok(count) => *sent += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => return false,
        }
        *sent < reply.len()
    }

    /// Returns the reply, unless it has been sent already, or will be later.
    fn answer(
        &mut self,
        request: Request,
        registry: &mut Registry,
        recorder: &mut Recorder,
    ) -> Option<Reply> {
        let admitted = match request {
            Request::Status | Request::Explain { .. } | Request::ServiceTimes { .. } => {
                self.begin(Stage::Waiting(request.into()));
                return None;
            }
            Request::Trace {
                duration_ns,
                events,
            } => {
                let caller = (&self.connection, self.uid);
                let refusal = recorder
                    .start(registry, caller, Nanos(duration_ns), events)
                    .err();
                return refusal.map(|message| Reply::Error { message });
            }
            Request::Launch {
                name,
                spec,
                reply_counter,
            } => registry.launch(&self.connection, name, spec, reply_counter),
            Request::Attach {
                name,
                target,
                spec,
                reply_counter,
            } => registry.attach(&self.connection, name, target, spec, reply_counter),
            Request::Declare { source, tasks } => {
                return Some(match registry.declare_for(self.uid, source, tasks) {
                    Ok(names) => Reply::Declared { names },
                    Err(message) => Reply::Error { message },
                });
            }
            Request::Detach { name } => {
                let detached = registry.detach(&self.connection, &name);
                return Some(detached.map_or_else(
                    |message| Reply::Error { message },
                    |stays_idle| Reply::Detached { stays_idle },
                ));
            }
            Request::Register {
                name,
                spec,
                layout,
                workers,
                queues,
            } => registry.register(
                &self.connection,
                name,
                spec,
                layout,
                (&workers, queues),
                self.inbox.fds.pop(),
            ),
            Request::Queues { setting } => {
                let refusal = registry.lease(&self.connection, setting).err();
                return refusal.map(|message| Reply::Error { message });
            }
        };
        match admitted {
            Ok(Admission { reply, bell, parks }) => {
                // This is short and the socket is empty. If the client is gone, its task soon is.
                let reply = protocol::encode(&reply);
                let parking = registry
                    .ksched()
                    .filter(|_| parks)
                    .map(|ksched| ksched.parking());
                let fds = Vec::from_iter(bell.iter().map(AsFd::as_fd).chain(parking));
                let _ = protocol::send(&self.connection, &reply, &fds);
                None
            }
            Err(message) => Some(Reply::Error { message }),
        }
    }
}
