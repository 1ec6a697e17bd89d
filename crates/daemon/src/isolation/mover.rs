//! The thread that moves batch jobs' memory between nodes, a few pages at a time.

use super::Subject;
use crate::registry::Key;
use crate::staff::{Helper, Inbox};
use cotenant_abi::now;
use cotenant_base::{Class, Nanos, NodeId, printable};
use cotenant_host::numa::{Migration, Progress};
use cotenant_host::sched::SchedClass;
use cotenant_host::{Host, Process};
use std::collections::{BTreeSet, VecDeque};
use std::io;

/// A rest is this many times as long as its batch, which holds up the job's page faults and
/// interrupts every CPU.
const THRIFT: u64 = 4;

/// One task's move, which ends any earlier one of its own. With no processes it does only that.
struct Errand {
    key: Key,
    name: String,
    node: NodeId,
    processes: Vec<Process>,
    current: Option<Migration>,
    moved: u64,
}

#[derive(Default)]
pub(super) struct Mover {
    helper: Option<Helper<Errand>>,
    /// The tasks that it may be moving.
    charges: BTreeSet<Key>,
}

impl Mover {
    pub fn is_idle(&self) -> bool {
        self.charges.is_empty()
    }

    pub fn apply(&mut self, host: &Host, subjects: &[Subject<'_>]) -> io::Result<()> {
        let errand = |key, name: &str, node, processes: &[Process]| Errand {
            key,
            name: printable(name),
            node,
            processes: processes.into(),
            current: None,
            moved: 0,
        };
        let has_left = |key: &Key| subjects.iter().all(|subject| subject.key != *key);
        let gone = self.charges.iter().copied().filter(has_left);
        let mut errands: Vec<_> = gone.map(|key| errand(key, "", NodeId(0), &[])).collect();
        self.charges.retain(|key| !has_left(key));
        for subject in subjects.iter().filter(|it| it.class == Class::Be) {
            if let Some(node) = subject.orders.node {
                self.charges.insert(subject.key);
                errands.push(errand(subject.key, subject.name, node, subject.members));
            }
        }
        for errand in errands {
            self.helper(host)?.inbox.post(Some(errand));
        }
        Ok(())
    }

    fn helper(&mut self, host: &Host) -> io::Result<&Helper<Errand>> {
        if self.helper.is_none() {
            let host = host.clone();
            let helper = Helper::start("mover", move |inbox| run(&host, inbox))?;
            // It must not inherit the control thread's weight.
            let _ = helper.thread.set_class(SchedClass::NORMAL);
            self.helper = Some(helper);
        }
        Ok(self.helper.as_ref().expect("it has been started"))
    }
}

fn run(host: &Host, inbox: &Inbox<Errand>) {
    let (mut errands, mut due) = (VecDeque::<Errand>::new(), Nanos::ZERO);
    loop {
        match inbox.take_by(if errands.is_empty() {
            Nanos::NEVER
        } else {
            due
        }) {
            Some(None) => return,
            Some(Some(new)) => {
                errands.retain(|errand| errand.key != new.key);
                errands.extend(Some(new).filter(|new| !new.processes.is_empty()));
            }
            None => {
                let began = now();
                if errands.front_mut().is_some_and(|errand| !errand.step(host)) {
                    errands.pop_front();
                }
                due = now() + (now() - began) * THRIFT;
            }
        }
    }
}

impl Errand {
    /// Returns whether there is more to do.
    fn step(&mut self, host: &Host) -> bool {
        let outcome = self.try_step(host);
        let (name, node, mib) = (
            &self.name,
            self.node,
            self.moved as f64 / f64::from(1 << 20),
        );
        match &outcome {
            Ok(true) => {}
            Ok(false) => tracing::info!("moved {mib:.1} MiB of {name} to node {node}"),
            Err(why) => tracing::warn!("moved only {mib:.1} MiB of {name} to node {node}: {why}"),
        }
        outcome.unwrap_or(false)
    }

    fn try_step(&mut self, host: &Host) -> io::Result<bool> {
        let Some(migration) = &mut self.current else {
            let Some(process) = self.processes.pop() else {
                return Ok(false);
            };
            self.current = match Migration::new(host, process, self.node) {
                Err(_) if !host.is_alive(process) => None,
                migration => Some(migration?),
            };
            return Ok(true);
        };
        let (before, progress) = (migration.moved(), migration.step());
        self.moved += migration.moved() - before;
        if progress? == Progress::Done {
            self.current = None;
        }
        Ok(true)
    }
}
