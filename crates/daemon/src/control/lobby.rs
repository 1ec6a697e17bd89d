//! The connections that have a request under way, and whose turn it is.
//!
//! A connection has a bounded time and size for its one request, and a user has a bounded number of
//! them. Root shares the socket's queue with everyone, so that is always emptied, in batches.

use super::client::Client;
use super::recorder::Recorder;
use super::reserve;
use super::tabs::Tabs;
use crate::accounts::is_trusted;
use crate::registry::Registry;
use cotenant_abi::client::peer_credentials;
use cotenant_abi::now;
use cotenant_abi::protocol::{self, Reply};
use cotenant_base::Nanos;
use cotenant_host::sched::own_cpu_time;
use rustix::event::{PollFd, PollFlags};
use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::unix::net::{UnixListener, UnixStream};

const CONNECTIONS_PER_USER: usize = 256;
/// For all ordinary users together.
const ORDINARY_CONNECTIONS: usize = 1024;
/// For each of sending the request, waiting for a round, and taking the reply.
const PATIENCE: Nanos = Nanos::from_millis(5000);
/// Serving ordinary users stops after this long, for root's requests and the chores.
const STINT: Nanos = Nanos::from_millis(5);
const BATCH: usize = 1024;
/// A batch with ordinary users in it is followed by a rest of this many times its cost, and at least
/// of the time below.
const THRIFT: u64 = 4;
const REST: Nanos = Nanos::from_millis(1);

pub(super) struct Lobby {
    listener: UnixListener,
    rests_until: Nanos,
    /// Oldest first.
    pub clients: Vec<Client>,
    tabs: Tabs,
}

fn turn_away(connection: &UnixStream, message: String) {
    let reply = protocol::encode(&Reply::Busy { message });
    let _ = protocol::send(connection, &reply, &[]);
}

impl Lobby {
    pub fn new(listener: UnixListener) -> Self {
        Self {
            listener,
            rests_until: Nanos::ZERO,
            clients: Vec::new(),
            tabs: Tabs::default(),
        }
    }

    fn turn_of(&self, client: &Client) -> Nanos {
        match client.is_reading() {
            true => self.tabs.turn_of(client.uid),
            false => Nanos::ZERO,
        }
    }

    /// Adds what to wait for: the socket, and then each client. Returns until when at the latest.
    pub fn watch<'a>(&'a self, fds: &mut Vec<PollFd<'a>>) -> Nanos {
        let now = now();
        let oldest = self.clients.iter().map(|client| client.since).min();
        let mut due = oldest.map_or(Nanos::NEVER, |since| since + PATIENCE);
        let mut from = |time: Nanos, flags| match time <= now {
            true => flags,
            false => {
                due = due.min(time);
                PollFlags::empty()
            }
        };
        let flags = from(self.rests_until, PollFlags::IN);
        fds.push(PollFd::new(&self.listener, flags));
        for client in &self.clients {
            let flags = from(self.turn_of(client), client.interest());
            fds.push(PollFd::new(&client.connection, flags));
        }
        due
    }

    /// Takes what has happened to each of those. Patience is judged at `began`, the start of this pass of
    /// the control loop, so every client gets a whole pass after its deadline, wherever the daemon was held up.
    pub fn serve(
        &mut self,
        began: Nanos,
        events: &[PollFlags],
        registry: &mut Registry,
        recorder: &mut Recorder,
    ) {
        let mut spent = Nanos::ZERO;
        for (mut client, events) in std::mem::take(&mut self.clients)
            .into_iter()
            .zip(&events[1..])
        {
            let (uid, is_held) = (client.uid, self.turn_of(&client) > began);
            let stays = if events.is_empty() {
                true
            } else if is_trusted(uid) {
                client.advance(registry, recorder)
            } else if events.contains(PollFlags::HUP) {
                false
            } else if is_held || spent >= STINT {
                true
            } else {
                let (start, worked) = (now(), own_cpu_time());
                let stays = client.advance(registry, recorder);
                let is_change = std::mem::take(&mut client.has_asked_for_change);
                self.tabs.charge(uid, own_cpu_time() - worked, is_change);
                spent += now() - start;
                stays
            };
            let is_rationed = client.is_reading() && (is_held || !events.is_empty());
            if stays && began < client.since + PATIENCE {
                self.clients.push(client);
            } else if stays && (is_rationed || client.question().is_some()) {
                let message = "this user has made too many requests lately; try again";
                turn_away(&client.connection, message.into());
            }
        }
        if !events[0].is_empty() {
            self.accept();
        }
    }

    fn accept(&mut self) {
        let (begun, mut counts) = (own_cpu_time(), HashMap::<u32, usize>::new());
        (self.clients.iter()).for_each(|client| *counts.entry(client.uid).or_default() += 1);
        let ordinary = counts.iter().filter(|(uid, _)| !is_trusted(**uid));
        let (mut ordinary, mut rests) = (ordinary.map(|(_, count)| count).sum::<usize>(), false);
        let mut allowance = reserve::Allowance::default();
        for _ in 0..BATCH {
            let connection = match self.listener.accept() {
                Ok((connection, _)) => connection,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(_) => return self.rests_until = now() + super::BACK_OFF.into(),
            };
            let (Ok(peer), Ok(())) = (
                peer_credentials(&connection),
                connection.set_nonblocking(true),
            ) else {
                continue;
            };
            let (count, is_ordinary) = (counts.entry(peer.uid).or_default(), !is_trusted(peer.uid));
            rests |= is_ordinary;
            let room = if *count >= CONNECTIONS_PER_USER {
                Err(format!(
                    "this user has {CONNECTIONS_PER_USER} requests under way; try again"
                ))
            } else if is_ordinary && ordinary >= ORDINARY_CONNECTIONS {
                Err(format!(
                    "ordinary users have {ORDINARY_CONNECTIONS} requests under way; try again"
                ))
            } else {
                match is_ordinary {
                    true => allowance.take(),
                    false => reserve::room_for_a_connection(),
                }
            };
            match room {
                Ok(()) => {
                    (*count, ordinary) = (*count + 1, ordinary + usize::from(is_ordinary));
                    self.clients.push(Client::new(connection, peer.uid));
                }
                Err(message) => turn_away(&connection, message),
            }
        }
        if rests {
            self.rests_until = now() + ((own_cpu_time() - begun) * THRIFT).max(REST);
        }
    }
}
