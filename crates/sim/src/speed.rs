//! How fast a busy CPU works.
//!
//! A nanosecond's work is part computing and part waiting for memory. A busy sibling and a lower
//! clock lengthen the first. Lost cache, a remote node, a stranger and a saturated memory lengthen the
//! second. A sibling counts at once, as does a heavy user of memory. The rest catches up at each
//! tick.

use crate::cache::miss_factors;
use crate::floor::{Activity, Floor, Slot};
use crate::memory::Demand;
use cotenant_base::{CpuId, Nanos};

/// Even a task that says that it never waits for memory cannot draw more than there is.
const LEAST_STALL: f64 = 0.01;

impl Floor {
    /// Starts an activity, which may change the speed of the siblings too.
    #[inline]
    pub(crate) fn begin(&mut self, id: CpuId, activity: Activity) {
        let cpu = &mut self.cpus[id.index()];
        let was_busy = cpu.is_busy();
        (cpu.activity, cpu.since) = (activity, self.now);
        if cpu.is_busy() == was_busy {
            return self.schedule_answer(id);
        }
        let program = &mut self.programs[cpu.occupant.expect("it is or was busy")];
        (program.busy).swap(self.now, f64::from(was_busy), f64::from(!was_busy));
        let before = cpu.demand.bytes * cpu.speed;
        self.reconsider(id);
        for index in 0..self.cpus[id.index()].siblings.len() {
            let sibling = self.cpus[id.index()].siblings[index];
            if self.cpus[sibling.index()].is_busy() {
                self.reconsider(sibling);
            }
        }
        let cpu = &self.cpus[id.index()];
        if self.memories[cpu.memory].is_upset_by(before + cpu.demand.bytes * cpu.speed) {
            self.settle_memory(cpu.memory);
        }
    }

    /// Takes what a CPU has done off its request.
    #[inline]
    pub(crate) fn catch_up(&mut self, id: CpuId) {
        let cpu = &mut self.cpus[id.index()];
        let elapsed = self.now - std::mem::replace(&mut cpu.since, self.now);
        if let Activity::Serving(request, _) = &mut cpu.activity {
            request.work = (request.work - cpu.speed * elapsed.0 as i64 as f64).max(0.0);
        }
    }

    #[inline]
    fn schedule_answer(&mut self, id: CpuId) {
        let cpu = &self.cpus[id.index()];
        if let Activity::Serving(request, _) = cpu.activity {
            let time = Nanos((request.work / cpu.speed + 0.5) as i64 as u64);
            self.schedule(Slot::Cpu(id), self.now + time);
        }
    }

    /// Works out afresh what a CPU asks for, and how fast it goes.
    #[inline]
    fn reconsider(&mut self, id: CpuId) {
        let cpu = &self.cpus[id.index()];
        let Some(program) = cpu
            .occupant
            .filter(|_| cpu.is_busy())
            .map(|id| &self.programs[id])
        else {
            return self.set_speed(id, self.cpus[id.index()].demand, 0.0);
        };
        let (mut sharers, mut pressure) = (1.0, 0f64);
        for sibling in cpu.siblings.iter().map(|id| &self.cpus[id.index()]) {
            if let Some(other) = sibling.occupant.filter(|_| sibling.is_busy()) {
                sharers += 1.0;
                pressure = pressure.max(self.programs[other].profile.sibling_pressure);
            }
        }
        let crowding = 1.0 + (sharers / self.machine.smt_throughput - 1.0) * pressure;
        let (profile, memory) = (&program.profile, program.node.unwrap_or(cpu.node));
        let misses = program.tenancies[cpu.cache].miss_factor;
        let distance = match memory == cpu.node {
            true => 1.0,
            false => self.machine.remote_latency,
        } * self.din;
        let curbs = &program.curbs;
        let least_stall = LEAST_STALL * f64::from(profile.bandwidth > 0);
        let demand = Demand {
            bytes: profile.bandwidth as i64 as f64 * 1e-9 * misses,
            fixed: ((1.0 - profile.memory_bound) * curbs.clock * crowding
                + profile.memory_bound * misses * distance * curbs.delay)
                * curbs.idling,
            stalled: profile.memory_bound.max(least_stall) * misses * curbs.idling,
        };
        if cpu.memory != memory && cpu.speed > 0.0 {
            self.set_speed(id, demand, 0.0);
        }
        self.cpus[id.index()].memory = memory;
        self.set_speed(id, demand, 1.0 / demand.time(self.memories[memory].stretch));
    }

    #[inline]
    fn set_speed(&mut self, id: CpuId, demand: Demand, speed: f64) {
        self.catch_up(id);
        let (now, cpu) = (self.now, &mut self.cpus[id.index()]);
        let (old, new) = (cpu.demand.bytes * cpu.speed, demand.bytes * speed);
        cpu.traffic.swap(now, old, new);
        self.memories[cpu.memory].traffic.swap(now, old, new);
        let program = &mut self.programs[cpu.occupant.expect("it is or was busy")];
        program.work.swap(now, cpu.speed, speed);
        (cpu.demand, cpu.speed) = (demand, speed);
        self.schedule_answer(id);
    }

    /// Lets the caches and the memories catch up.
    #[inline]
    pub(crate) fn settle(&mut self) {
        if std::mem::take(&mut self.caches_stale) {
            self.share_caches();
        }
        for node in 0..self.memories.len() {
            if !self.memories[node].is_settled() {
                self.settle_memory(node);
            }
        }
    }

    fn settle_memory(&mut self, node: usize) {
        let users = (self.cpus.iter()).filter(|cpu| cpu.is_busy() && cpu.memory == node);
        self.memories[node].settle(users.map(|cpu| cpu.demand));
        for id in self.cpu_ids() {
            let cpu = &self.cpus[id.index()];
            if cpu.is_busy() && cpu.memory == node {
                let speed = 1.0 / cpu.demand.time(self.memories[node].stretch);
                self.set_speed(id, cpu.demand, speed);
            }
        }
    }

    fn share_caches(&mut self) {
        for cache in 0..(self.machine.nodes * self.machine.caches) as usize {
            let programs = self.programs.iter_mut();
            let tenants: Vec<_> = programs
                .filter(|p| p.tenancies[cache].seen.is_some())
                .collect();
            let wishes: Vec<_> = tenants.iter().map(|p| (p.profile, p.curbs.ways)).collect();
            for (tenant, factor) in tenants
                .into_iter()
                .zip(miss_factors(&self.machine, &wishes))
            {
                tenant.tenancies[cache].miss_factor = factor;
            }
        }
        for id in self.cpu_ids() {
            if self.cpus[id.index()].is_busy() {
                self.reconsider(id);
            }
        }
    }

    /// Lets counters, quotas and moves of memory catch up.
    pub(crate) fn review_programs(&mut self) {
        for program in &mut self.programs {
            program.advance_odometer(self.now);
            let idling = (program.occupied.rate() / program.curbs.quota).max(1.0);
            let arrived = program.moving.take_if(|(due, _)| self.now >= *due);
            program.node = arrived.map(|(_, node)| node).or(program.node);
            let before = std::mem::replace(&mut program.curbs.idling, idling);
            self.caches_stale |= arrived.is_some() || before != idling;
        }
    }

    /// Ends the tenancies of tasks that have left a cache. It is called far more often than they end.
    pub(crate) fn review_tenancies(&mut self) {
        for cpu in &self.cpus {
            if let Some(occupant) = cpu.occupant {
                self.programs[occupant].tenancies[cpu.cache].seen = Some(self.now);
            }
        }
        let refill = self.machine.refill;
        for tenancy in self.programs.iter_mut().flat_map(|p| &mut p.tenancies) {
            let left = tenancy.seen.take_if(|seen| self.now - *seen >= refill);
            self.caches_stale |= left.is_some();
        }
    }
}
