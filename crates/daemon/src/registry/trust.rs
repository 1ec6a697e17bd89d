//! Who may name a trust group, which group a name stands for, and telling Linux of the groups.

use super::{Registry, Task};
use crate::accounts::is_trusted;
use crate::caller::Caller;
use cotenant_base::{CpuSet, GroupName, TaskSpec, TrustGroup};
use cotenant_host::core_sched::{self, Cookies};
use cotenant_host::topology;
use std::collections::{HashMap, HashSet};

/// The groups that tasks are in.
#[derive(Default)]
pub(super) struct Groups {
    /// Each user has names of their own, so nobody can ask to share a core with another's tasks.
    /// Root, the daemon's user and the config count as one, with no user id.
    by_name: HashMap<(Option<u32>, GroupName), TrustGroup>,
    made: u32,
    /// While there are groups: `Some(None)` if core scheduling cannot be used.
    cookies: Option<Option<Cookies>>,
}

impl Groups {
    /// Puts a task of the user `uid` in the group that it names.
    pub fn resolve(&mut self, mut spec: TaskSpec, uid: u32) -> TaskSpec {
        let owner = Some(uid).filter(|uid| !is_trusted(*uid));
        spec.trust_group = spec.trust_name.map(|name| {
            *self.by_name.entry((owner, name)).or_insert_with(|| {
                self.made = self.made.wrapping_add(1);
                TrustGroup(self.made)
            })
        });
        spec
    }
}

impl Registry {
    /// A stranger on a service's core has to be cleared off before the service can wake.
    pub(super) fn vet_group(&self, caller: &Caller, spec: &TaskSpec) -> Result<(), String> {
        match spec.trust_name {
            Some(_) if !caller.may_be_lc(self.lc_group) => Err(format!(
                "user {} may not name a trust group: it takes whole cores and slows the services' \
                 wake-ups, so it needs the right to run an LC task",
                caller.uid
            )),
            _ => Ok(()),
        }
    }

    /// Linux would have a task with a cookie and a spinning loop take turns on their core.
    pub(super) fn clear_of_loop(&self, spec: &TaskSpec, cpus: CpuSet) -> Result<CpuSet, String> {
        let gets_cookie = || spec.trust_group.is_some() && core_sched::probe().is_ok();
        let Some(own) = self.machine.layout.scheduler_cpu.filter(|_| gets_cookie()) else {
            return Ok(cpus);
        };
        let machine = topology::read(self.host.root()).map_err(|error| error.to_string())?;
        match cpus - machine.siblings(own) {
            rest if rest.is_empty() && !cpus.is_empty() => Err(format!(
                "a task with a trust group cannot share a core with the scheduler's CPU {own}, and \
                 this one can use no other; widen its affinity, or use --scheduler-cpu none"
            )),
            rest => Ok(rest),
        }
    }

    /// Forgets the groups that have no task left, and keeps the others' cookies on their processes.
    pub(super) fn review_groups(&mut self) {
        let group = |task: &Task| task.spec.trust_group;
        let used: HashSet<_> = self.tasks.values().filter_map(group).collect();
        self.groups.by_name.retain(|_, group| used.contains(group));
        if self.fixed.observe || used.is_empty() && self.groups.cookies.is_none() {
            return;
        }
        let explain = |why: &_| tracing::info!("trust groups go without core scheduling: {why}");
        let start = || Cookies::new(self.host.clone()).inspect_err(explain).ok();
        if let Some(cookies) = self.groups.cookies.get_or_insert_with(start) {
            let managed = self.tasks.values().flat_map(|task| {
                let members = task.members().iter();
                members.map(|process| (*process, task.spec.trust_group))
            });
            let failures = cookies.arrange(&self.journal, managed.collect());
            if let [first, others @ ..] = &failures[..] {
                let more = (!others.is_empty()).then(|| format!(" (and {} more)", others.len()));
                tracing::warn!("core scheduling: {first}{}", more.unwrap_or_default());
            }
        }
        self.groups.cookies.take_if(|_| used.is_empty());
    }
}

#[test]
fn a_name_means_one_group_to_each_user() {
    let (mut groups, own) = (Groups::default(), rustix::process::geteuid().as_raw());
    let mut group = |name: &str, uid| {
        let mut spec = TaskSpec::guaranteeing(1);
        spec.trust_name = name.parse().ok();
        groups.resolve(spec, uid).trust_group
    };
    let first = [("a", 0), ("b", 0), ("a", own + 1), ("a", own + 2), ("", 0)];
    let distinct = HashSet::from(first.map(|(name, uid)| group(name, uid)));
    assert_eq!(distinct.len(), first.len());
    assert_eq!(group("a", 0), group("a", own));
    assert_eq!(group("a", own + 1), group("a", own + 1));
    assert_eq!(group("", own + 1), None);
}
