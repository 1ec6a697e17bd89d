//! The machine at work: what each CPU is doing, and when that ends.
//!
//! A task's CPUs serve one queue in order of arrival, which is what work stealing approximates.

use crate::Machine;
use crate::agenda::Agenda;
use crate::arrivals::Request;
use crate::flow::Flow;
use crate::memory::{Demand, Memory};
use crate::program::{Program, ProgramId};
use cotenant_base::{CpuId, Nanos};

/// How long a worker looks for work before it yields its CPU. It is assumed.
const SPIN: Nanos = Nanos::from_micros(2);

#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Idle,
    /// Changing over to its occupant, and doing nothing useful.
    Switching,
    Spinning,
    /// With the time at which the request began to run here.
    Serving(Request, Nanos),
    /// For a task that always has work.
    Computing,
}

pub(crate) struct Cpu {
    pub siblings: Box<[CpuId]>,
    pub cache: usize,
    pub node: usize,
    pub occupant: Option<ProgramId>,
    pub activity: Activity,
    /// Whether its occupant never yields it.
    pub dedicated: bool,
    /// While it is busy: what a nanosecond's work takes, and of which node's memory.
    pub demand: Demand,
    pub memory: usize,
    /// Work a nanosecond, since when, and the bytes that it has moved.
    pub speed: f64,
    pub since: Nanos,
    pub traffic: Flow,
}

impl Cpu {
    #[inline]
    pub fn is_busy(&self) -> bool {
        matches!(self.activity, Activity::Serving(..) | Activity::Computing)
    }
}

/// What an event is about. Of those at one time, the first here comes first.
#[derive(Clone, Copy)]
pub(crate) enum Slot {
    Milestone,
    Tick,
    /// The scheduler's command reaches a CPU.
    Order(CpuId),
    /// A CPU's activity ends.
    Cpu(CpuId),
    /// There is a request for a spinning CPU.
    Arrival(ProgramId),
}

pub(crate) struct Floor {
    pub machine: Machine,
    pub now: Nanos,
    pub cpus: Box<[Cpu]>,
    pub memories: Box<[Memory]>,
    pub programs: Box<[Program]>,
    /// Whether anything has changed that decides the shares of the caches.
    pub caches_stale: bool,
    /// How many times as long strangers make a memory access take.
    pub din: f64,
    agenda: Agenda,
}

impl Floor {
    pub fn new(machine: &Machine, programs: Vec<Program>) -> Self {
        let topology = machine.topology();
        let cpu = |cpu: &cotenant_base::Cpu| Cpu {
            siblings: (topology.siblings(cpu.id) - cpu.id.into()).iter().collect(),
            cache: cpu.llc.index(),
            node: cpu.node.index(),
            occupant: None,
            activity: Activity::Idle,
            dedicated: false,
            demand: Demand::default(),
            memory: 0,
            speed: 0.0,
            since: Nanos::ZERO,
            traffic: Flow::default(),
        };
        Self {
            machine: machine.clone(),
            now: Nanos::ZERO,
            cpus: topology.cpus().iter().map(cpu).collect(),
            memories: (0..machine.nodes)
                .map(|_| Memory::new(machine.bandwidth))
                .collect(),
            agenda: Agenda::new(2 + 2 * topology.cpus().len() + programs.len()),
            programs: programs.into(),
            caches_stale: false,
            din: 1.0,
        }
    }

    pub fn cpu_ids(&self) -> impl Iterator<Item = CpuId> + use<> {
        (0..self.cpus.len() as u32).map(CpuId)
    }

    #[inline]
    fn index(&self, slot: Slot) -> usize {
        match slot {
            Slot::Milestone => 0,
            Slot::Tick => 1,
            Slot::Order(cpu) => 2 + cpu.index(),
            Slot::Cpu(cpu) => 2 + self.cpus.len() + cpu.index(),
            Slot::Arrival(program) => 2 + 2 * self.cpus.len() + program,
        }
    }

    #[inline]
    pub fn schedule(&mut self, slot: Slot, at: Nanos) {
        self.agenda.set(self.index(slot), at);
    }

    #[inline]
    pub fn is_scheduled(&self, slot: Slot) -> bool {
        self.agenda.is_set(self.index(slot))
    }

    /// Moves the clock to the next event. Whoever handles it schedules its slot anew.
    #[inline]
    pub fn advance(&mut self) -> Slot {
        let (cpus, index);
        (cpus, (self.now, index)) = (self.cpus.len(), self.agenda.first());
        match index {
            0 => Slot::Milestone,
            1 => Slot::Tick,
            _ if index < 2 + cpus => Slot::Order(CpuId((index - 2) as u32)),
            _ if index < 2 + 2 * cpus => Slot::Cpu(CpuId((index - 2 - cpus) as u32)),
            _ => Slot::Arrival(index - 2 - 2 * cpus),
        }
    }

    /// Ends a CPU's activity. Returns its occupant if that yields it.
    #[inline]
    pub fn finish(&mut self, id: CpuId) -> Option<ProgramId> {
        let cpu = &self.cpus[id.index()];
        let occupant = cpu.occupant.expect("an idle CPU has no event");
        let program = &mut self.programs[occupant];
        match cpu.activity {
            Activity::Spinning => {
                self.evict(id);
                return Some(occupant);
            }
            Activity::Serving(request, _) => program.tally.answer(request.arrived, self.now),
            _ => program.incoming -= 1,
        }
        self.look_for_work(id, occupant);
        None
    }

    /// Gives a request to the CPU that has spun least.
    #[inline]
    pub fn arrive(&mut self, program: ProgramId) {
        let cpu = self.programs[program].spinning.pop();
        self.look_for_work(cpu.expect("a CPU is waiting for it"), program);
    }

    #[inline]
    fn look_for_work(&mut self, id: CpuId, occupant: ProgramId) {
        let (now, program) = (self.now, &mut self.programs[occupant]);
        match program.next_request(now) {
            Some(request) => self.begin(id, Activity::Serving(request, now)),
            None if program.arrivals.is_none() => {
                self.schedule(Slot::Cpu(id), Nanos::NEVER);
                self.begin(id, Activity::Computing);
            }
            None => {
                program.spinning.push(id);
                self.begin(id, Activity::Spinning);
                self.limit_spin(id);
            }
        }
        self.await_arrival(occupant);
    }

    #[inline]
    fn limit_spin(&mut self, id: CpuId) {
        let dedicated = self.cpus[id.index()].dedicated;
        let until = if dedicated {
            Nanos::NEVER
        } else {
            self.now + SPIN
        };
        self.schedule(Slot::Cpu(id), until);
    }

    #[inline]
    fn await_arrival(&mut self, id: ProgramId) {
        let (program, slot) = (&self.programs[id], Slot::Arrival(id));
        if !program.spinning.is_empty() {
            self.schedule(slot, program.queued_since().max(self.now));
        } else if self.is_scheduled(slot) {
            self.schedule(slot, Nanos::NEVER);
        }
    }

    /// Makes a CPU run `next`, or nothing.
    pub fn hand_over(&mut self, id: CpuId, next: Option<ProgramId>, dedicated: bool) {
        let cpu = &mut self.cpus[id.index()];
        cpu.dedicated = dedicated;
        if cpu.occupant == next {
            if matches!(cpu.activity, Activity::Spinning) {
                self.limit_spin(id);
            }
            return;
        }
        let cost = match cpu.occupant {
            Some(_) => self.machine.preempt,
            None => self.machine.wake,
        };
        self.evict(id);
        let Some(next) = next else { return };
        let (cpu, program) = (&mut self.cpus[id.index()], &mut self.programs[next]);
        (cpu.occupant, cpu.activity) = (Some(next), Activity::Switching);
        program.incoming += 1;
        program.occupied.swap(self.now, 0.0, 1.0);
        self.caches_stale |= program.tenancies[cpu.cache]
            .seen
            .replace(self.now)
            .is_none();
        self.schedule(Slot::Cpu(id), self.now + cost);
    }

    /// Stops a CPU's occupant, whose request goes back on its queue.
    pub fn evict(&mut self, id: CpuId) {
        let Some(occupant) = self.cpus[id.index()].occupant else {
            return;
        };
        self.catch_up(id);
        let program = &mut self.programs[occupant];
        match self.cpus[id.index()].activity {
            Activity::Serving(request, _) => program.preempted.push_back((request, self.now)),
            Activity::Spinning => program.spinning.retain(|cpu| *cpu != id),
            Activity::Switching => program.incoming -= 1,
            Activity::Idle | Activity::Computing => {}
        }
        program.occupied.swap(self.now, 1.0, 0.0);
        self.begin(id, Activity::Idle);
        self.cpus[id.index()].occupant = None;
        self.schedule(Slot::Cpu(id), Nanos::NEVER);
        self.await_arrival(occupant);
    }

    /// Whether every request has been answered.
    pub fn is_drained(&self) -> bool {
        let serving = |cpu: &Cpu| matches!(cpu.activity, Activity::Serving(..));
        let queues = self.programs.iter().map(Program::queued_since);
        !self.cpus.iter().any(serving) && queues.min().is_none_or(|at| at == Nanos::NEVER)
    }
}
