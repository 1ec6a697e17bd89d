//! Dividing a node: its foregrounds' CPUs follow their demand (section 5.2.1), and the jobs have what
//! the search leaves them of the rest.

use super::group::Group;
use super::technique::Levels;
use crate::decisions::Rule;
use crate::{Allocator, Decision};
use cotenant_base::{CpuId, CpuSet, Nanos};
use std::cmp::Reverse;

/// How busy a foreground's CPUs may be. Queues grow quickly beyond that.
const COMFORTABLE: f64 = 0.6;
/// It gives one up after this many beats in a row without need of it.
const SLACK_BEATS: u32 = 10;

static GROWN: Rule = Rule::new("set more CPUs aside for {task}", "the use of its CPUs", "%");
static SHRUNK: Rule = Rule::new(
    "set one CPU fewer aside for {task}",
    "the use of the others",
    "%",
);

impl Group {
    pub(super) fn size_foregrounds(&mut self, allocator: &mut Allocator, now: Nanos) {
        for it in &mut self.foregrounds {
            let (busy, has) = (it.profile.map_or(0.0, |it| it.cpus), it.cpus.len() as u32);
            let wanted = (busy / COMFORTABLE).ceil() as u32;
            it.slack_beats = u32::from(wanted < has) * (it.slack_beats + 1);
            if wanted > has {
                it.size = Some(wanted);
            } else if it.slack_beats >= SLACK_BEATS {
                (it.size, it.slack_beats) = (Some(has - 1), 0);
            }
        }
        self.seat_foregrounds(allocator, Some(now));
    }

    /// Returns the CPUs that are left. Changes are recorded if they have a time.
    fn seat_foregrounds(&mut self, allocator: &mut Allocator, now: Option<Nanos>) -> CpuSet {
        let (all, count) = (self.cpus.len() as u32, self.foregrounds.len() as u32);
        // As in the paper, they start with half, and may have 12 of 16.
        let kept_for_jobs = u32::from(!self.jobs.is_empty()) * all.div_ceil(4);
        let held = (self.foregrounds.iter()).fold(CpuSet::EMPTY, |held, it| held | it.cpus);
        let homes = allocator.all_homes();
        let mut free = self.cpus - held - homes;
        for it in &mut self.foregrounds {
            let (spec, own) = (allocator.spec(it.id), allocator.homes(it.id));
            let first = Some(spec.guaranteed).filter(|cpus| *cpus > 0);
            let size = match self.jobs.is_empty() {
                true => all,
                false => it.size.or(first).unwrap_or(all / 2 / count),
            };
            let most = ((all - kept_for_jobs) / count).min(spec.ceiling());
            let (size, before) = (size.min(most).max(spec.guaranteed).max(1), it.cpus);
            let mut open = (free | (before - homes)) & allocator.allowed(it.id);
            it.cpus = own;
            for _ in own.len() as u32..size {
                let completes_core =
                    |cpu| (allocator.siblings(cpu).iter()).any(|other| it.cpus.contains(*other));
                let rank =
                    |cpu: &CpuId| (!completes_core(*cpu), !before.contains(*cpu), Reverse(*cpu));
                let Some(cpu) = open.iter().min_by_key(rank) else {
                    break;
                };
                open.set(cpu, false);
                it.cpus.insert(cpu);
            }
            free = (free | (before - homes)) - it.cpus;
            // One that finds no CPU free shares the node's.
            let cpus = Some(it.cpus).filter(|cpus| !cpus.is_empty());
            allocator.confine(it.id, cpus.unwrap_or(self.cpus));
            if let Some(now) = now.filter(|_| before.len() != it.cpus.len()) {
                let (rule, fewer) = match it.cpus.len() > before.len() {
                    true => (&GROWN, before),
                    false => (&SHRUNK, it.cpus),
                };
                let used = it.profile.map_or(0.0, |it| it.cpus) / fewer.len().max(1) as f64;
                let decision = Decision::custom(rule, it.id, used * 100.0, COMFORTABLE * 100.0);
                allocator.record(now, decision);
            }
        }
        free
    }

    /// Brings every task's CPUs and allowance up to date.
    pub(super) fn arrange(&mut self, allocator: &mut Allocator) {
        let mut left = self.seat_foregrounds(allocator, None);
        self.means.spare_cpus = left.len() as u32;
        let solo = self.solo_left > 0;
        let levels = match solo {
            true => Levels::default(),
            false => self.search.levels,
        };
        let taken = self.cpus - left;
        for _ in self.means.job_cpus(&levels)..self.means.spare_cpus {
            let beside = |cpu| allocator.siblings(cpu).iter().any(|it| taken.contains(*it));
            let worst = left.iter().max_by_key(|cpu| (beside(*cpu), *cpu));
            left.set(worst.expect("there are more than they keep"), false);
        }
        for it in &mut self.foregrounds {
            let new = self.means.for_foreground(&levels);
            let old = std::mem::replace(&mut it.allowance, new);
            self.means.tell(allocator, it.id, old, new);
        }
        for job in &mut self.jobs {
            // One that is left no CPU borrows the foregrounds'.
            let cpus = Some(left & allocator.allowed(job.id)).filter(|cpus| !cpus.is_empty());
            let cpus = cpus.unwrap_or(self.cpus);
            let busy = job.unhindered.map_or(f64::MAX, |profile| profile.cpus);
            let mut new = self.means.for_job(&levels, busy.min(cpus.len() as f64));
            new.paused = solo;
            allocator.confine(job.id, cpus);
            let old = std::mem::replace(&mut job.allowance, new);
            self.means.tell(allocator, job.id, old, new);
        }
    }
}
