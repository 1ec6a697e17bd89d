//! The partitioned arm: two resctrl groups that last for one trial.

use super::results::CacheFacts;
use crate::Error;
use crate::harness::Enclosure;
use cotenant_base::Class;
use cotenant_host::resctrl::{self, Group, LC_GROUP, Part, Resctrl};
use cotenant_host::sched::Thread;
use cotenant_host::{Host, Journal};
use std::io;
use std::ops::RangeInclusive;

/// A cache that can be partitioned.
pub(super) struct Cache {
    resctrl: Resctrl,
    /// The numbers of ways that the service can have.
    pub choices: RangeInclusive<u64>,
    pub facts: CacheFacts,
}

impl Cache {
    /// The error says what the host lacks. Its root may be a resctrl tree itself.
    pub fn open(host: &Host) -> Result<Self, resctrl::Error> {
        let resctrl = match host.root().join("info").is_dir() {
            true => Resctrl::at(host.root())?,
            false => Resctrl::open(host)?,
        };
        let (fewest, most) = resctrl.lc_ways()?.into_inner();
        if let Some(obstacle) = obstacle(&resctrl, resctrl.plan(fewest)?.cache)? {
            return Err(resctrl::Error::Missing(obstacle));
        }
        let facts = CacheFacts {
            ways: resctrl.ways().unwrap_or_default().into(),
            most_lc_ways: most.into(),
            way_bytes: resctrl
                .domains()
                .first()
                .and_then(|domain| domain.bytes_per_way),
        };
        Ok(Self {
            resctrl,
            choices: fewest.into()..=most.into(),
            facts,
        })
    }

    /// A fifth of the cache, as the paper gave its key-value store.
    pub fn usual_ways(&self) -> u64 {
        (self.facts.ways.div_ceil(5)).clamp(*self.choices.start(), *self.choices.end())
    }

    fn plan(&self, lc_ways: u64) -> Result<resctrl::Plan, Error> {
        let plan = self.resctrl.plan(lc_ways.try_into().unwrap_or(u8::MAX));
        plan.map_err(|why| Error::Unsuitable(why.to_string()))
    }

    /// Checks that the service can have each of these numbers of ways.
    pub fn allow(&self, lc_ways: &[u64]) -> Result<(), Error> {
        lc_ways
            .iter()
            .try_for_each(|ways| self.plan(*ways).map(drop))
    }

    /// Who else can fill the ways of a split.
    pub fn remarks(&self, lc_ways: u64) -> Vec<String> {
        let warnings = self
            .plan(lc_ways)
            .map(|plan| plan.warnings)
            .unwrap_or_default();
        let remark =
            |warning: &String| format!("With {lc_ways} way(s) for the service, {warning}.");
        let applied = self.resctrl.has_group(LC_GROUP).then(|| {
            "A partition is in force, and affects every arm; `cotenant partition remove` ends it.".into()
        });
        warnings.iter().map(remark).chain(applied).collect()
    }
}

/// What would keep a trial from splitting the last-level cache, and what to do about it.
fn obstacle(resctrl: &Resctrl, level: &str) -> io::Result<Option<String>> {
    let mount = resctrl.mount().display();
    Ok(if level != "L3" {
        Some(format!(
            "this host can split only its {level} caches, and a profile is of the L3"
        ))
    } else if rustix::fs::access(resctrl.mount(), rustix::fs::Access::WRITE_OK).is_err() {
        Some(format!(
            "this user cannot make groups in {mount}; run as root"
        ))
    } else if resctrl.room().is_some_and(|room| room < 2) {
        Some(format!(
            "{mount} has no room for the groups of a trial; remove others, with the tools that \
             made them"
        ))
    } else {
        (resctrl.foreign_group_of(Thread::current().tid)?).map(|group| {
            format!("this process is in the resctrl group {group:?}; start it from outside")
        })
    })
}

/// If it is dropped and not removed, it stays until the journal is restored.
pub(super) struct Partition {
    service: Group,
    batch: Group,
}

impl Partition {
    pub fn make(cache: &Cache, journal: &Journal, lc_ways: u64) -> Result<Self, Error> {
        let plan = cache.plan(lc_ways)?;
        let group = |side: &str, part: &Part| {
            let name = format!("cotenant-{}-{side}", std::process::id());
            let group = Group::create(&cache.resctrl, journal, &name).map_err(io::Error::other)?;
            group.set(&part.allotment()).map(|_| group)
        };
        Ok(Self {
            service: group("lc", &plan.lc)?,
            batch: group("be", &plan.be)?,
        })
    }

    pub fn remove(self, journal: &Journal) -> io::Result<()> {
        self.batch.close(journal).and(self.service.close(journal))
    }
}

impl Enclosure for Partition {
    fn admit(&self, class: Class, tids: &[i32]) -> io::Result<()> {
        let group = match class {
            Class::Lc => &self.service,
            Class::Be => &self.batch,
        };
        match group.enter_threads(tids)?.first() {
            None => Ok(()),
            Some(tid) => Err(io::Error::other(format!(
                "thread {tid} is in another tool's resctrl group, so the cache cannot be \
                 partitioned"
            ))),
        }
    }

    fn occupancy(&self) -> Option<u64> {
        self.service.occupancy()
    }
}
