//! The chore behind the slow policies and static partitions: reading each task's counters for the
//! loop, and having its orders carried out.

use super::{Key, Registry, Task};
use crate::isolation::Subject;
use crate::scheduler::Orders;
use cotenant_abi::isolation::{CurbStatus, IsolationStatus};
use cotenant_abi::now;
use cotenant_base::{Class, Nanos};
use cotenant_policy::{Counts, PROFILE_INTERVAL};

/// How often to look for what others have changed.
const THOROUGH: Nanos = Nanos::from_millis(2000);

/// When the chore last did each of its parts.
#[derive(Default)]
pub(super) struct Rounds {
    profiled: Nanos,
    thorough: Nanos,
}

impl Task {
    fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        counts.at = now();
        counts.time = self.cpu_time(counts.at);
        if let Some(read) = self.meter.read() {
            counts.instructions = read.instructions;
            counts.cache_references = read.cache_references;
            counts.cache_misses = read.cache_misses;
        }
        counts
    }
}

impl Registry {
    pub(super) fn has_isolation(&self) -> bool {
        !self.tasks.is_empty() && self.machine.watch.hardware.has_work()
            || !self.isolation.is_idle()
    }

    /// Returns how soon to do it again.
    pub(super) fn isolate(&mut self) -> Nanos {
        let (profiles, rounds) = (self.machine.watch.hardware.profiles, &mut self.rounds);
        let profiling = profiles && now() - rounds.profiled >= PROFILE_INTERVAL;
        let thorough = now() - rounds.thorough >= THOROUGH - PROFILE_INTERVAL;
        let read = |task: &Task| (task.berth.id, profiling.then(|| task.counts()));
        let tasks: Vec<_> = self.tasks.values().map(read).collect();
        let orders = (self.scheduler).call(move |scheduler| scheduler.exchange(&tasks));
        // The policy's next beat counts from this one, and so is due by then.
        for (when, done) in [
            (&mut rounds.profiled, profiling),
            (&mut rounds.thorough, thorough),
        ] {
            *when = if done { now() } else { *when };
        }
        (self.tasks.values_mut().zip(&orders)).for_each(|(task, orders)| task.orders = *orders);
        if !self.fixed.observe {
            self.curb_jobs(thorough);
            let subjects: Vec<_> = self.tasks.iter().map(subject).collect();
            let (hardware, host) = (&self.machine.watch.hardware, (&self.host, &*self.journal));
            self.isolation.apply(hardware, host, &subjects, thorough);
        }
        match profiles {
            true => self.rounds.profiled + PROFILE_INTERVAL - now(),
            false => THOROUGH,
        }
    }

    fn curb_jobs(&mut self, thorough: bool) {
        if !self.machine.watch.settings.quotas {
            return;
        }
        let (trees, mut tasks) = (self.host.trees(), std::mem::take(&mut self.tasks));
        for task in tasks.values_mut().filter(|it| it.spec.class == Class::Be) {
            let outcomes = self.curb(task, &{ task.orders }, &trees, thorough);
            for trouble in outcomes.into_iter().filter_map(Result::err) {
                (self.isolation.complaints).note(format_args!("{}: {trouble}", task.name));
            }
        }
        self.tasks = tasks;
    }

    /// Undoes all isolation, before another loop or other hardware takes over.
    pub(super) fn lift_isolation(&mut self) {
        let trees = self.host.trees();
        (self.tasks.values_mut()).for_each(|task| task.lift_curbs(&self.journal, &trees));
        (self.isolation).lift(&self.machine.watch.hardware, &self.host, &self.journal);
        self.chores.hurry();
    }

    pub(crate) fn isolation_status(&self) -> IsolationStatus {
        let curbs = |task: &Task| {
            let Orders { cpus, .. } = task.orders;
            let is_job = task.spec.class == Class::Be;
            CurbStatus {
                name: task.name.clone(),
                cpus: Some(cpus).filter(|cpus| !cpus.is_empty() && *cpus != task.berth.allowed),
                mhz: self.isolation.clock(&task.orders).filter(|_| is_job),
                quota: task.quota(),
            }
        };
        let is_held = |it: &CurbStatus| it.cpus.is_some() || it.mhz.is_some() || it.quota.is_some();
        IsolationStatus {
            missing: self.machine.watch.hardware.missing.clone(),
            groups: (self.isolation).groups(|key| Some(self.tasks.get(&key)?.name.clone())),
            tasks: self.tasks.values().map(curbs).filter(is_held).collect(),
        }
    }
}

fn subject<'a>((key, task): (&Key, &'a Task)) -> Subject<'a> {
    Subject {
        key: *key,
        name: &task.name,
        class: task.spec.class,
        members: task.members(),
        orders: task.orders,
    }
}
