//! HIS, the hybrid isolation system (Nam and others). LC tasks are its *foreground*, whether they
//! answer requests or not, and BE tasks its background.
//!
//! Each NUMA node holds a [`group`]. Five times a second, a group compares its foreground's profile
//! with its [`solos`], which gives the [`contention`]. Its [`search`] then takes one step with one
//! [`technique`]. [`layout`] carries that out, and [`migration`] moves jobs between groups.

mod contention;
mod group;
mod layout;
mod member;
mod migration;
mod search;
mod solos;
mod technique;

use crate::profiler::Pulse;
use crate::{Allocator, Kind, Policy, Refusal, Settings, Signals};
use cotenant_base::{Class, CpuSet, Nanos, TaskId, TaskSpec, Topology};
use group::Group;
use member::{Foreground, Job};
use migration::Migrations;
use technique::Means;

/// In beats: a solo run, and a search through every technique.
const SETTLING: u64 = 75;
/// How exactly a solo run holds a job to its minimum.
const DURING_SOLO: Nanos = Nanos::from_millis(2);

pub(crate) struct His {
    pulse: Pulse,
    groups: Box<[Group]>,
    migrations: Migrations,
}

impl His {
    pub fn new(topology: &Topology, settings: &Settings) -> Self {
        let group = |(node, cpus)| Group::new(node, cpus, Means::of(settings));
        Self {
            pulse: Pulse::new(settings),
            groups: topology.nodes().into_iter().map(group).collect(),
            migrations: Migrations::default(),
        }
    }

    /// The group for a new task: its own node's, or else the one with the fewest tasks of its class.
    fn place(&self, spec: &TaskSpec, allowed: CpuSet) -> Option<usize> {
        let rank = |index: &usize| {
            let group = &self.groups[*index];
            let (foregrounds, jobs) = (group.foregrounds.len(), group.jobs.len());
            let crowd = match spec.class {
                Class::Lc => [foregrounds, jobs],
                Class::Be => [jobs, foregrounds],
            };
            let is_closed = (group.cpus & allowed).is_empty();
            (is_closed, spec.node != Some(group.node), crowd)
        };
        (0..self.groups.len()).min_by_key(rank)
    }
}

impl Policy for His {
    fn name(&self) -> &str {
        "his"
    }

    fn admit(
        &mut self,
        allocator: &mut Allocator,
        spec: TaskSpec,
        kind: Kind,
        allowed: CpuSet,
    ) -> Result<TaskId, Refusal> {
        let Some(index) = self.place(&spec, allowed) else {
            return allocator.admit_as(spec, kind, allowed);
        };
        let group = &mut self.groups[index];
        // That brings its homes to the group's node, as far as they fit.
        let mut placed = spec;
        placed.node = spec.node.or(Some(group.node));
        let id = allocator.admit_as(placed, kind, allowed)?;
        match spec.class {
            Class::Lc => group.foregrounds.push(Foreground::new(id)),
            Class::Be => group.jobs.push(Job::new(id)),
        }
        group.search.reconsider();
        // A migration must not allocate.
        let jobs = self.groups.iter().map(|group| group.jobs.len()).sum();
        for group in &mut self.groups {
            group.jobs.reserve(jobs);
            group.arrange(allocator);
        }
        Ok(id)
    }

    fn remove(&mut self, allocator: &mut Allocator, task: TaskId) {
        allocator.remove(task);
        for group in &mut self.groups {
            group.dismiss(task);
            group.arrange(allocator);
        }
    }

    fn tick(&mut self, allocator: &mut Allocator, signals: &mut dyn Signals, now: Nanos) {
        if self.pulse.beats(allocator, signals, now) {
            allocator.set_time(now);
            for group in &mut self.groups {
                group.beat(allocator, signals, now);
            }
            self.migrations.beat(&mut self.groups, allocator, now);
            for group in &mut self.groups {
                group.arrange(allocator);
            }
        }
        let since_beat = self.pulse.progress(now);
        for group in &mut self.groups {
            group.tick(allocator, now, since_beat);
        }
        allocator.tick(now);
    }

    fn period(&self, _: Nanos) -> Option<Nanos> {
        let is_solo = self.groups.iter().any(|group| group.solo_left > 0);
        is_solo.then_some(DURING_SOLO)
    }

    fn settling_time(&self) -> Nanos {
        self.pulse.interval * SETTLING
    }
}
