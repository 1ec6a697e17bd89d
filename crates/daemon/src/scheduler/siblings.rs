//! Keeping a runtime's workers off the CPUs that bans and trust groups close to it.
//!
//! The allocator revokes grants, which leaves the workers that run without one:
//!
//! - A home worker is woken by the kernel. While that would break a ban or put it beside a stranger,
//!   its home is *shut*: it is stopped like any other worker, and waits for a grant.
//! - A trickling worker, or a straggler that does not stop, goes where Linux finds room, which is
//!   just the CPU that is being kept idle. It is pinned to a *shelter*.

use super::crew::{Crew, Duty};
use super::stragglers::DEFIANCE;
use crate::courier::Courier;
use cotenant_base::{Nanos, TaskId, WorkerId};
use cotenant_policy::Allocator;

/// How long a home stays shut after the reason has gone. Shutting and opening each wake its worker
/// and may move its sockets, which is too much to do for every request.
const LULL: Nanos = Nanos::from_millis(1);

impl Crew {
    #[inline]
    pub(super) fn mind_siblings(&mut self, task: TaskId, allocator: &Allocator, now: Nanos) {
        if self.has_shut_homes || allocator.closes_cpus() {
            self.mind_homes(allocator, now);
            self.shelter_roamers(task, allocator, now);
        }
    }

    fn mind_homes(&mut self, allocator: &Allocator, now: Nanos) {
        self.has_shut_homes = false;
        for id in (0..self.workers.len() as u32).map(WorkerId) {
            // The first workers have the homes.
            let worker = &mut self.workers[id.index()];
            let Some(cpu) = worker.home else { break };
            let is_open = worker.duty == Duty::Home(cpu);
            if !allocator.may_wake_unasked(cpu) {
                worker.shut_until = now + LULL;
                self.has_shut_homes = true;
                if is_open {
                    self.assign(id, Duty::Straggler, now);
                }
            } else if !is_open && now >= worker.shut_until {
                self.open_home(id, cpu, &mut Courier::new(None), now);
            } else {
                self.has_shut_homes |= !is_open;
            }
        }
    }

    fn shelter_roamers(&mut self, task: TaskId, allocator: &Allocator, now: Nanos) {
        let mut lodgings = None;
        for index in 0..self.on_duty.len() {
            let id = self.on_duty[index];
            let worker = &self.workers[id.index()];
            let roams = match worker.duty {
                Duty::Trickle => true,
                // Until then it may yet stop, which it could not do in a shelter under a service.
                Duty::Straggler => {
                    now - worker.ordered_at >= DEFIANCE && self.slot(id).is_running()
                }
                _ => false,
            };
            if !roams || worker.refuge.is_some() {
                continue;
            }
            let open = *lodgings.get_or_insert_with(|| allocator.lodgings(task));
            let is_safe = match worker.shelter.or(self.picker.pinned_to(id)) {
                Some(cpu) => open.contains(cpu),
                None => self.allowed.is_subset(&open),
            };
            let owned = |cpu: &_| allocator.seat(*cpu).owner.is_some();
            if !is_safe && let Some(cpu) = (open & self.range).iter().min_by_key(owned) {
                self.set_loose(id, &cpu.into());
                self.workers[id.index()].shelter = Some(cpu);
            }
        }
    }
}
