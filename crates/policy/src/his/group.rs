//! One node's tasks, and the turns between running together and solo runs (section 5.1).

use super::contention::{Contention, TOLERATED};
use super::member::{Foreground, Job};
use super::search::{Outcome, Search};
use super::technique::Means;
use crate::decisions::Rule;
use crate::profiler::{PHASE_CHANGE, SUCCESSIVE};
use crate::{Allocator, Decision, Signals};
use cotenant_base::{CpuSet, Nanos, NodeId, TaskId};

/// In beats: a solo run, of which the first lets the cache refill, and the least time between two.
/// So jobs lose at most a sixth of their time to them.
const SOLO: u32 = 5;
const BETWEEN_SOLOS: u32 = 25;
/// A foreground that is this much faster than alone has changed, whatever its counters say.
const OUTRUN: f64 = -0.2;

static SOLO_RUN: Rule = Rule::new(
    "paused the batch jobs beside {task} for a solo run",
    "its time alone in this phase",
    "intervals",
);
static NEW_PHASE: Rule = Rule::new(
    "took {task} to be in a new phase",
    "the change in its cache references",
    "%",
);

pub(super) struct Group {
    pub node: NodeId,
    pub cpus: CpuSet,
    pub means: Means,
    pub foregrounds: Vec<Foreground>,
    pub jobs: Vec<Job>,
    pub search: Search,
    /// The worst of its foregrounds' in the last beat, if every one's is known.
    pub contention: Option<Contention>,
    /// The level that two readings in a row reached when it last had no isolation.
    pub harm: f64,
    /// Whether a task has entered a new phase since a migration was last considered.
    pub has_changed: bool,
    /// The beats left of a solo run, and those before there may be another.
    pub solo_left: u32,
    solo_barred: u32,
}

impl Group {
    pub fn new(node: NodeId, cpus: CpuSet, means: Means) -> Self {
        Self {
            node,
            cpus,
            means,
            foregrounds: Vec::new(),
            jobs: Vec::new(),
            search: Search::default(),
            contention: None,
            harm: 0.0,
            has_changed: false,
            solo_left: 0,
            solo_barred: 0,
        }
    }

    /// Takes note that a task has joined.
    pub fn welcome(&mut self) {
        self.search.reconsider();
        self.contention = None;
    }

    pub fn dismiss(&mut self, task: TaskId) {
        let tasks = self.foregrounds.len() + self.jobs.len();
        self.foregrounds.retain(|it| it.id != task);
        self.jobs.retain(|job| job.id != task);
        if self.foregrounds.is_empty() || self.jobs.is_empty() {
            self.restart();
            self.solo_left = 0;
        } else if self.foregrounds.len() + self.jobs.len() < tasks {
            self.search.reconsider();
        }
    }

    /// Lifts all isolation.
    pub fn restart(&mut self) {
        (self.search, self.contention, self.harm) = (Search::default(), None, 0.0);
    }

    pub fn beat(&mut self, allocator: &mut Allocator, signals: &dyn Signals, now: Nanos) {
        let before = self.contention.take();
        self.profile(allocator, signals, now);
        self.size_foregrounds(allocator, now);
        self.solo_barred = self.solo_barred.saturating_sub(1);
        let is_unmeasured = |it: &&Foreground| {
            it.solo.is_none() && it.profile.is_some_and(|profile| profile.is_telling())
        };
        if self.solo_left > 0 {
            self.run_solo(signals, now);
        } else if let Some(task) = self.foregrounds.iter().find(is_unmeasured).map(|it| it.id) {
            if self.solo_barred == 0 && self.jobs.iter().any(|job| job.profile.is_some()) {
                (self.solo_left, self.solo_barred) = (SOLO, SOLO + BETWEEN_SOLOS);
                allocator.record(now, Decision::custom(&SOLO_RUN, task, 0.0, SOLO.into()));
            }
        } else if !self.jobs.is_empty() {
            self.isolate(allocator, before, now);
        }
    }

    fn profile(&mut self, allocator: &mut Allocator, signals: &dyn Signals, now: Nanos) {
        let mut note = |task, change: f64| {
            let (value, threshold) = (change * 100.0, PHASE_CHANGE * 100.0);
            allocator.record(now, Decision::custom(&NEW_PHASE, task, value, threshold));
        };
        let (mut changed, mut eased) = (false, false);
        for it in &mut self.foregrounds {
            it.profile = it.profiler.read(signals, it.id, now);
            if let Some(change) = it.phases.follow(it.profile) {
                note(it.id, change);
                (it.solo, changed) = (None, true);
                // A solo run that is under way starts to count from here.
                it.solo_start = it.profiler;
            }
        }
        let unhindered = self.solo_left == 0 && !self.search.isolates();
        for job in &mut self.jobs {
            job.profile = job.profiler.read(signals, job.id, now);
            if unhindered || job.unhindered.is_none() {
                job.unhindered = job.profile;
            }
            if let Some(change) = job.phases.follow(job.profile) {
                note(job.id, change);
                (job.unhindered, changed, eased) = (job.profile, true, change < 0.0);
            }
        }
        self.has_changed |= changed;
        if eased && self.jobs.len() == 1 {
            self.restart();
        } else if changed {
            self.search.reconsider();
        }
    }

    fn run_solo(&mut self, signals: &dyn Signals, now: Nanos) {
        self.solo_left -= 1;
        for it in &mut self.foregrounds {
            if self.solo_left == SOLO - 1 {
                it.solo_start = it.profiler;
            } else if self.solo_left == 0 {
                let solo = it.solo_start.read(signals, it.id, now);
                (it.solo, it.outran) = (solo.filter(|it| it.is_telling()).or(it.solo), 0);
            }
        }
    }

    fn isolate(&mut self, allocator: &mut Allocator, before: Option<Contention>, now: Nanos) {
        let mut worst: Option<(TaskId, Contention)> = None;
        for it in &mut self.foregrounds {
            let both = it.solo.zip(it.profile);
            let found = both.and_then(|(solo, shared)| Contention::between(&solo, &shared));
            let found = found.unwrap_or(Contention::NONE);
            it.outran = u32::from(found.level < OUTRUN) * (it.outran + 1);
            if it.outran > SUCCESSIVE {
                it.solo = None;
            }
            if worst.is_none_or(|(_, worst)| found.level > worst.level) {
                worst = Some((it.id, found));
            }
        }
        let Some((task, contention)) = worst else {
            return;
        };
        self.contention = Some(contention);
        if !self.search.isolates() {
            self.harm = before.map_or(0.0, |it| it.level.min(contention.level));
        }
        match self.search.step(&contention, &self.means) {
            Outcome::Unchanged => {}
            Outcome::Moved { technique, tighter } => {
                let (rule, level) = (technique.rule(tighter), contention.level * 100.0);
                allocator.record(now, Decision::custom(rule, task, level, TOLERATED * 100.0));
            }
            Outcome::Baffled => self.foregrounds.iter_mut().for_each(|it| it.solo = None),
        }
    }
}
