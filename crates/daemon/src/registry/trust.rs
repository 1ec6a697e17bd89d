//! Who may name a trust group, and which group a name stands for.

use super::{Registry, Task};
use crate::accounts::is_trusted;
use crate::caller::Caller;
use cotenant_base::{GroupName, TaskSpec, TrustGroup};
use std::collections::{HashMap, HashSet};

/// The groups that tasks are in.
#[derive(Default)]
pub(super) struct Groups {
    /// Each user has names of their own, so nobody can ask to share a core with another's tasks.
    /// Root, the daemon's user and the config count as one, with no user id.
    by_name: HashMap<(Option<u32>, GroupName), TrustGroup>,
    made: u32,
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

    /// Forgets the groups that have no task left.
    pub(super) fn review_groups(&mut self) {
        let group = |task: &Task| task.spec.trust_group;
        let used: HashSet<_> = self.tasks.values().filter_map(group).collect();
        self.groups.by_name.retain(|_, group| used.contains(group));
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
