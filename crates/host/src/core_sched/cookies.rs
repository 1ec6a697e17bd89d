//! A cookie for each trust group, kept on just the processes that are in the group.

use super::kernel::{Kernel, Linux, NONE};
use super::{Absence, CookieChange, probe_with, replace};
use crate::census::with_descendants;
use crate::sched::Thread;
use crate::{Change, Entry, Host, Journal, Process};
use cotenant_base::TrustGroup;
use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::io;
use std::sync::{Arc, mpsc};

/// How many of a group's oldest processes vouch for its cookie after the daemon has died.
const WITNESSES: usize = 32;

/// A thread that has a cookie, and copies it to others. It ends when this is dropped.
struct Keeper {
    orders: mpsc::Sender<Thread>,
    outcomes: mpsc::Receiver<io::Result<u64>>,
}

impl Keeper {
    fn start(kernel: Arc<dyn Kernel>) -> io::Result<(Self, u64)> {
        let ((orders, inbox), (outbox, outcomes)) = (mpsc::channel(), mpsc::channel());
        let keep = move || {
            let made = kernel.create();
            let _ = outbox.send(made.and_then(|()| kernel.cookie_of(Thread::current())));
            for thread in inbox {
                let _ = outbox.send(kernel.share_to(thread).map(|()| NONE));
            }
        };
        let builder = std::thread::Builder::new().name("cookie".into());
        builder.spawn(keep)?;
        let keeper = Self { orders, outcomes };
        match keeper.outcome()? {
            // Early in a boot, before Linux can hash addresses.
            NONE => Err(io::Error::other("Linux does not say what the cookie is")),
            cookie => Ok((keeper, cookie)),
        }
    }

    fn give(&self, thread: Thread) -> io::Result<()> {
        self.orders.send(thread).map_err(io::Error::other)?;
        self.outcome().map(drop)
    }

    fn outcome(&self) -> io::Result<u64> {
        self.outcomes.recv().map_err(io::Error::other)?
    }
}

struct Group {
    keeper: Keeper,
    change: CookieChange,
    entry: Entry,
}

/// The cookies that a daemon has given out.
pub struct Cookies {
    kernel: Arc<dyn Kernel>,
    host: Host,
    groups: HashMap<TrustGroup, Group>,
    /// The processes that have been seen to.
    known: HashMap<Process, Option<TrustGroup>>,
}

impl Cookies {
    /// None are given out yet.
    pub fn new(host: Host) -> Result<Self, Absence> {
        Self::with(host, Arc::new(Linux))
    }

    pub(super) fn with(host: Host, kernel: Arc<dyn Kernel>) -> Result<Self, Absence> {
        probe_with(&*kernel).map(|()| Self {
            kernel,
            host,
            groups: HashMap::new(),
            known: HashMap::new(),
        })
    }

    /// Whether any group has a cookie.
    pub fn any(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Gives every managed process its group's cookie, and takes ours off those that have no group
    /// or are no longer listed. Someone else's cookie stays. Returns what could not be done, which
    /// for each process is tried once.
    pub fn arrange(
        &mut self,
        journal: &Journal,
        managed: HashMap<Process, Option<TrustGroup>>,
    ) -> Vec<String> {
        let before = std::mem::replace(&mut self.known, managed);
        let mut members = HashMap::<_, Vec<_>>::new();
        for (process, group) in &self.known {
            group.inspect(|group| members.entry(*group).or_default().push(*process));
        }
        let mut outcomes = Vec::new();
        let ended = self.groups.extract_if(|id, _| !members.contains_key(id));
        for (
            _,
            Group {
                keeper,
                change,
                entry,
            },
        ) in Vec::from_iter(ended)
        {
            let undone = change.undo_with(&self.host, &*self.kernel);
            outcomes.push(undone.and_then(|()| journal.strike(&entry)));
            // Until here it has vouched for the cookie.
            drop(keeper);
        }
        let is_new = |known: &HashMap<_, _>, process| before.get(&process) != known.get(&process);
        for (id, members) in members {
            let has_news = members.iter().any(|process| is_new(&self.known, *process));
            if has_news {
                outcomes.push(self.record(journal, id, members));
            }
        }
        for (process, group) in &self.known {
            if is_new(&self.known, *process) {
                outcomes.push(self.stamp(*process, group.and_then(|id| self.groups.get(&id))));
            }
        }
        outcomes.extend(self.release(&before));
        let failures = outcomes.into_iter().filter_map(Result::err);
        failures.map(|error| error.to_string()).collect()
    }

    /// Makes a group's cookie if it has none, and writes down who is about to get it.
    fn record(
        &mut self,
        journal: &Journal,
        id: TrustGroup,
        mut witnesses: Vec<Process>,
    ) -> io::Result<()> {
        witnesses.sort_by_key(|process| (process.started, process.pid));
        witnesses.truncate(WITNESSES);
        witnesses.push(self.host.process(Thread::current().pid)?);
        match self.groups.entry(id) {
            Occupied(group) if group.get().change.witnesses == witnesses => Ok(()),
            Occupied(group) => {
                let Group { change, entry, .. } = group.into_mut();
                change.witnesses = witnesses;
                journal.amend(entry, &Change::Cookie(change.clone()))
            }
            Vacant(place) => {
                let (keeper, cookie) = Keeper::start(self.kernel.clone())?;
                let change = CookieChange { cookie, witnesses };
                let entry = journal.record(&Change::Cookie(change.clone()))?;
                place.insert(Group {
                    keeper,
                    change,
                    entry,
                });
                Ok(())
            }
        }
    }

    /// Takes our cookies off the processes that have left, and off what they have started.
    fn release(&self, before: &HashMap<Process, Option<TrustGroup>>) -> Vec<io::Result<()>> {
        let has_left = |process: &Process| {
            matches!(before.get(process), Some(Some(_))) && !self.known.contains_key(process)
        };
        let is_at_large = |process: &Process| has_left(process) && self.host.is_alive(*process);
        if !self.any() || !before.keys().any(is_at_large) {
            return Vec::new();
        }
        let family = with_descendants(&self.host.residents(), |found| has_left(&found.process));
        let unmanaged = family.into_iter().filter(|p| !self.known.contains_key(p));
        unmanaged.map(|process| self.stamp(process, None)).collect()
    }

    /// Gives each thread of a process the group's cookie, or none.
    fn stamp(&self, process: Process, group: Option<&Group>) -> io::Result<()> {
        if !self.any() || !self.host.is_alive(process) {
            return Ok(());
        }
        let wanted = group.map_or(NONE, |group| group.change.cookie);
        let is_ours = |cookie| self.groups.values().any(|g| g.change.cookie == cookie);
        let mut foreign = false;
        let due = |thread| match self.kernel.cookie_of(thread) {
            Ok(cookie) if cookie == NONE || is_ours(cookie) => Ok(cookie != wanted),
            // What we may not read, we have not changed.
            Err(_) if group.is_none() => Ok(false),
            other => other.map(|_| foreign = true).map(|()| false),
        };
        let give = |thread| match group {
            Some(group) => group.keeper.give(thread),
            None => self.kernel.share_to(thread),
        };
        replace(|| self.host.threads(process.pid), due, give)?;
        match foreign && group.is_some() {
            true => Err(io::Error::other(format!(
                "process {} has a cookie from someone else, which it keeps",
                process.pid
            ))),
            false => Ok(()),
        }
    }
}
