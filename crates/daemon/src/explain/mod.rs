//! The answer to `cotenant explain`. The loop only copies its records out. The control thread names
//! the tasks in them, chooses among them and finds the words.

mod digest;
mod names;
mod sentences;
#[cfg(test)]
mod tests;

pub(crate) use names::Names;

use crate::registry::{Key, Registry, Task};
use cotenant_abi::explanation::Explanation;
use cotenant_policy::decisions::{MAX_RUNS, Run};
use digest::Story;

impl Registry {
    /// Notes who a task is, after each admission and before it joins the others.
    pub(crate) fn note_name(&mut self, key: Key, task: &Task) {
        let current = self.tasks.values().map(|task| task.berth.serial);
        self.names.note(task.berth.serial, key, &task.name, current);
    }

    /// The `last` runs of decisions, or else a summary of all, that name `task` if there is one.
    pub(crate) fn explain(
        &self,
        task: Option<&str>,
        last: Option<u32>,
    ) -> Result<Explanation, String> {
        if let Some(name) = task.filter(|name| !self.names.knows(name)) {
            return Err(format!(
                "there has been no task {name:?} lately; `cotenant status` lists the present ones"
            ));
        }
        let runs = self.recent_runs();
        let now = cotenant_abi::now();
        let party = |serial| self.names.party(serial, |key| self.tasks.contains_key(key));
        let mut stories: Vec<_> = (runs.iter().flatten())
            .map(|run| Story::of(run, party))
            .filter(|story| task.is_none_or(|name| story.names(name)))
            .collect();
        // It is stable, which keeps the decisions of one tick in the order of cause and effect.
        stories.sort_by_key(|story| story.at);
        let (stories, omitted) = match last {
            Some(count) => digest::last(stories, count as usize),
            None => digest::summary(stories),
        };
        let observing = self.fixed.observe;
        let entries = stories.into_iter().map(|story| story.tell(now, observing));
        Ok(Explanation {
            observing,
            decisions: entries.collect(),
            omitted,
        })
    }

    fn recent_runs(&self) -> Vec<Option<Run>> {
        // Filling it here spares the loop both the allocation and the page faults.
        let mut runs = vec![None; MAX_RUNS];
        self.scheduler.call(move |scheduler| {
            runs.clear();
            runs.extend(scheduler.decisions().copied().map(Some));
            runs
        })
    }
}
