//! What the control thread does about the services' speed.

use super::{Registry, Task};
use crate::accounts::is_trusted;
use crate::caller::Caller;
use crate::gauge::Reply;
use cotenant_abi::service_times::ServiceTimes;
use cotenant_base::{Class, Slowdown, printable};
use std::os::unix::net::UnixStream;

impl Registry {
    /// Has the replies of unmodified services counted while paired pauses can use them. Counting
    /// slows every send on the machine.
    pub(super) fn review_speed(&mut self) {
        let useful = self.machine.watch.settings.paired_pauses
            && self.machine.layout.managed.cpus().len() > 1
            && self.tasks.values().any(|task| task.spec.class == Class::Be);
        let is_wanted = |task: &Task| {
            let minds =
                task.spec.class == Class::Lc && task.spec.max_slowdown != Some(Slowdown::OFF);
            useful && minds && !task.is_native()
        };
        let is_traced = |task: &Task| {
            task.reins()
                .is_some_and(|reins| reins.gauge.trace().is_some())
        };
        let any = (self.tasks.values()).any(|task| is_wanted(task) && is_traced(task));
        let tracer = self.equipment.tracer.iter().flatten().next();
        let failure = tracer.and_then(|tracer| tracer.watch_sends(any).err());
        for task in self.tasks.values_mut() {
            let wanted = is_wanted(task);
            let Some(program) = &mut task.program else {
                continue;
            };
            let trace = program.reins.gauge.trace();
            let why = trace.map_or(Some("BPF is not in use"), |_| failure.as_deref());
            let counted = wanted && why.is_none();
            trace.inspect(|trace| {
                trace.count(if counted {
                    Reply::Send
                } else {
                    Reply::Uncounted
                })
            });
            if let Some(why) = why.filter(|_| wanted)
                && !std::mem::replace(&mut program.warned_unmeasured, true)
            {
                let name = printable(&task.name);
                tracing::warn!(
                    "the speed of {name} cannot be measured, so no batch job is paused for it: {why}"
                );
            }
        }
    }

    /// How long a task's requests have run, of those that came within a second of such a call.
    pub fn service_times(
        &self,
        connection: &UnixStream,
        name: &str,
    ) -> Result<ServiceTimes, String> {
        let caller = Caller::identify(&self.host, connection)?;
        let task = self.tasks.values().find(|task| task.name == name);
        let task =
            task.ok_or_else(|| format!("there is no task {name:?}; `cotenant status` lists them"))?;
        if !is_trusted(caller.uid) && caller.uid != task.uid {
            return Err(format!("{name:?} is another user's task"));
        }
        let Some(reins) = task.reins() else {
            let (id, mut times) = (task.berth.id, ServiceTimes::default());
            return Ok(self.scheduler.call(move |scheduler| {
                scheduler.add_service_times(id, &mut times);
                times
            }));
        };
        let trace = reins.gauge.trace().ok_or_else(|| {
            format!(
                "timing the requests of {name:?} takes BPF, which the daemon is not using for it; \
                 `cotenant doctor` says why"
            )
        })?;
        Ok(trace.service_times(cotenant_abi::now()))
    }
}
