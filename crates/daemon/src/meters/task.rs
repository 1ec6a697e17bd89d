//! A task's own counters, for the status and the slow policies.

use super::{STATUS_AGE, Watch};
use cotenant_abi::now;
use cotenant_abi::status::TaskCounts;
use cotenant_base::Nanos;
use cotenant_host::counters::{self, TaskCounters, Unavailable};
use cotenant_host::{Host, Process};
use std::cell::RefCell;

/// Empty while tasks are not counted.
#[derive(Default)]
pub(crate) struct TaskMeter(RefCell<Option<Result<Counting, Unavailable>>>);

struct Counting {
    counters: TaskCounters,
    last: Option<(Nanos, TaskCounts)>,
}

impl TaskMeter {
    /// Starts or stops counting a task with these processes, as the settings now say.
    pub fn follow(&self, watch: &Watch, host: &Host, members: &[Process]) {
        let mut state = self.0.borrow_mut();
        if watch.task_catalog().is_some() && matches!(*state, Some(Ok(_))) {
            return;
        }
        let threads = || (members.iter().flat_map(|member| host.threads(member.pid))).collect();
        *state = watch.task_catalog().map(|catalog| {
            Ok(Counting {
                counters: TaskCounters::open(catalog, threads)?,
                last: None,
            })
        });
    }

    /// Adds a process that no member has started. If that fails, the totals would be too low.
    pub fn introduce(&self, host: &Host, process: Process) {
        let mut state = self.0.borrow_mut();
        if let Some(Ok(counting)) = &mut *state
            && let Err(why) = counting.counters.add(|| host.threads(process.pid))
        {
            *state = Some(Err(why));
        }
    }

    pub fn read(&self) -> Option<counters::TaskCounts> {
        Some(self.0.borrow_mut().as_mut()?.as_mut().ok()?.counters.read())
    }

    pub fn report(&self) -> Option<TaskCounts> {
        Some(match self.0.borrow_mut().as_mut()? {
            Ok(counting) => counting.report(),
            Err(why) => TaskCounts {
                why: Some(why.to_string()),
                ..TaskCounts::default()
            },
        })
    }
}

impl Counting {
    fn report(&mut self) -> TaskCounts {
        self.last.take_if(|(read, _)| now() - *read >= STATUS_AGE);
        let read = || {
            let counts = self.counters.read();
            let report = TaskCounts {
                instructions: counts.instructions,
                cache_references: counts.cache_references,
                cache_misses: counts.cache_misses,
                user_only: counts.user_only,
                why: None,
            };
            (now(), report)
        };
        self.last.get_or_insert_with(read).1.clone()
    }
}
