//! A task as it runs: its phase, its queue, and what it has done.

use crate::arrivals::{Arrivals, Request};
use crate::flow::Flow;
use crate::odometer::Odometer;
use crate::tally::Tally;
use crate::{Length, Machine, Phase, Profile, Task};
use cotenant_base::{CpuId, Nanos};
use std::collections::VecDeque;
use std::ops::Range;

/// A task's place in the scenario.
pub(crate) type ProgramId = usize;

/// When something begins that a scenario puts at `start`. What is there from the outset is there
/// during the warm-up too.
pub(crate) fn onset(origin: Nanos, start: Nanos) -> Nanos {
    match start {
        Nanos::ZERO => Nanos::ZERO,
        later => origin + later,
    }
}

/// A task's standing in one last-level cache.
#[derive(Clone, Copy)]
pub(crate) struct Tenancy {
    /// When it was last seen there, if it still counts as being there.
    pub seen: Option<Nanos>,
    pub miss_factor: f64,
}

/// What a policy has taken from a task, besides CPUs.
#[derive(Clone, Copy)]
pub(crate) struct Curbs {
    pub ways: u32,
    /// How many times as long it computes at its clock, and waits for memory under its limit.
    pub clock: f64,
    pub delay: f64,
    /// In CPUs, and how many times as long everything takes under that. The stops are evened out.
    pub quota: f64,
    pub idling: f64,
}

impl Curbs {
    pub const NONE: Self = Self {
        ways: u32::MAX,
        clock: 1.0,
        delay: 1.0,
        quota: f64::MAX,
        idling: 1.0,
    };
}

pub(crate) struct Program {
    phases: Vec<Phase>,
    pub phase: usize,
    pub profile: Profile,
    /// When the phase began, and the work done by then.
    began: (Nanos, f64),
    /// The productive work of earlier phases.
    produced: f64,
    pub node: Option<usize>,
    /// When its memory will have reached another node.
    pub moving: Option<(Nanos, usize)>,
    pub curbs: Curbs,
    pub odometer: Odometer,
    pub tenancies: Box<[Tenancy]>,
    pub arrivals: Option<Arrivals>,
    /// Requests that lost their CPU, each with when. They go before new ones.
    pub preempted: VecDeque<(Request, Nanos)>,
    /// Its CPUs that spin for want of work, the latest last.
    pub spinning: Vec<CpuId>,
    /// How many CPUs are on their way to it.
    pub incoming: u32,
    pub work: Flow,
    /// CPU time: at work, and in all.
    pub busy: Flow,
    pub occupied: Flow,
    pub tally: Tally,
}

impl Program {
    pub fn new(task: &Task, machine: &Machine, measured: Range<Nanos>, seed: u64) -> Self {
        let start = onset(measured.start, task.start);
        let life = start..(measured.start + task.stop).min(measured.end);
        let requests = task.workload.service.as_ref().zip(task.load.as_ref());
        let absent = Tenancy {
            seen: None,
            miss_factor: 1.0,
        };
        Self {
            phases: task.workload.phases.clone(),
            phase: 0,
            profile: task.workload.phases[0].profile,
            began: (Nanos::ZERO, 0.0),
            produced: 0.0,
            node: task.spec.node.map(|node| node.index()),
            moving: None,
            curbs: Curbs::NONE,
            odometer: Odometer::default(),
            tenancies: vec![absent; (machine.nodes * machine.caches) as usize].into(),
            arrivals: requests
                .map(|(service, load)| Arrivals::new(service, load, measured.start, life, seed)),
            preempted: VecDeque::new(),
            spinning: Vec::new(),
            incoming: 0,
            work: Flow::default(),
            busy: Flow::default(),
            occupied: Flow::default(),
            tally: Tally::new(measured.start),
        }
    }

    /// When the oldest request that is waiting for a CPU began to, or when the next one will.
    #[inline]
    pub fn queued_since(&self) -> Nanos {
        let head = self
            .arrivals
            .as_ref()
            .map_or(Nanos::NEVER, |a| a.head.arrived);
        self.preempted.front().map_or(head, |(_, at)| head.min(*at))
    }

    #[inline]
    pub fn next_request(&mut self, now: Nanos) -> Option<Request> {
        let resumed = self.preempted.pop_front().map(|(request, _)| request);
        resumed.or_else(|| {
            let arrivals = self.arrivals.as_mut().filter(|a| a.head.arrived <= now)?;
            Some(arrivals.take())
        })
    }

    pub fn forget_arrivals_before(&mut self, time: Nanos) {
        while let Some(arrivals) = self.arrivals.as_mut().filter(|a| a.head.arrived < time) {
            arrivals.take();
        }
    }

    /// Counts whatever is queued as unanswered.
    pub fn abandon_queue(&mut self, now: Nanos) {
        while let Some(request) = self.next_request(now) {
            self.tally.abandon(request.arrived, now);
        }
    }

    /// The phase that is due, if it is another.
    #[inline]
    pub fn due_phase(&self, now: Nanos) -> Option<usize> {
        let over = || match self.phases[self.phase].length {
            Length::Time(time) => now - self.began.0 >= time,
            Length::Work(work) => self.work.total(now) - self.began.1 >= work.0 as f64,
        };
        (self.phases.len() > 1 && over()).then(|| (self.phase + 1) % self.phases.len())
    }

    pub fn enter_phase(&mut self, phase: usize, now: Nanos) {
        self.produced = self.productive_work(now);
        self.began = (now, self.work.total(now));
        (self.phase, self.profile) = (phase, self.phases[phase].profile);
        self.tally.saw_phase(phase);
    }

    pub fn productive_work(&self, now: Nanos) -> f64 {
        let productive = f64::from(self.phases[self.phase].productive);
        self.produced + productive * (self.work.total(now) - self.began.1)
    }
}
