//! What the control thread does about the services' speed.

use super::Registry;
use crate::accounts::is_trusted;
use crate::caller::Caller;
use cotenant_abi::service_times::ServiceTimes;
use std::os::unix::net::UnixStream;

impl Registry {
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
