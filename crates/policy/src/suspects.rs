//! Which BE task is most to blame for one node's memory traffic.

use crate::MAX_TASKS;
use crate::ledger::Ledger;
use cotenant_base::TaskId;

/// For how many steps a task's miss rate on one CPU stands in for CPUs that have none yet. The task
/// that is being held back changes CPUs all the time, and would otherwise escape measurement.
const RECALL: u64 = 100;
/// Tasks with this share of the highest rate are as bad, and the one that has run most is taken.
const AS_BAD: f64 = 0.875;

#[derive(Clone, Copy, Default)]
struct Tally {
    /// The step that these are from: the sum of its CPUs' rates, how many had one, and how many not.
    step: u64,
    sum: f64,
    measured: u32,
    unmeasured: u32,
    /// Whether a CPU of it is about to be measured.
    awaited: bool,
    /// Its mean rate on a CPU, and the step in which it last had one.
    each: (f64, u64),
    serial: u64,
}

impl Tally {
    fn rate(&self) -> Option<f64> {
        let (each, found) = self.each;
        (self.step - found < RECALL).then(|| self.sum + each * f64::from(self.unmeasured))
    }
}

#[derive(Default)]
pub(crate) struct Suspects {
    /// The tasks that this step has tallied, and the tallies by task.
    tasks: Vec<TaskId>,
    tallies: Box<[Tally]>,
}

impl Suspects {
    pub fn new(cpus: usize) -> Self {
        Self {
            tasks: Vec::with_capacity(cpus),
            tallies: vec![Tally::default(); MAX_TASKS].into(),
        }
    }

    /// Adds one CPU's miss rate to its task's.
    #[inline]
    pub fn tally(&mut self, task: TaskId, step: u64, rate: Option<f64>, awaited: bool) {
        let tally = &mut self.tallies[task.index()];
        if tally.step != step {
            *tally = Tally {
                step,
                each: tally.each,
                serial: tally.serial,
                ..Tally::default()
            };
            self.tasks.push(task);
        }
        match rate {
            Some(rate) => (tally.sum, tally.measured) = (tally.sum + rate, tally.measured + 1),
            None => {
                (tally.unmeasured, tally.awaited) = (tally.unmeasured + 1, tally.awaited | awaited)
            }
        }
    }

    /// The misses a nanosecond of a task that this step has tallied.
    pub fn rate(&self, task: TaskId) -> f64 {
        self.tallies[task.index()].rate().unwrap_or(0.0)
    }

    /// Ends the step's tallies, and returns the task that misses most. There is none while some task
    /// has yet to be measured: it may be the cause, and others would take the blame.
    ///
    /// Nor is there if all known rates come to less than `negligible`, and another task is unmeasured
    /// or held back: with late counters, that one is the likelier cause.
    pub fn take_worst(&mut self, ledger: &Ledger, node: usize, negligible: f64) -> Option<TaskId> {
        let (mut complete, mut all_known, mut known) = (true, true, 0.0);
        for task in &self.tasks {
            let tally = &mut self.tallies[task.index()];
            let serial = ledger.task(*task).serial;
            if std::mem::replace(&mut tally.serial, serial) != serial {
                tally.each = (0.0, 0);
            }
            if tally.measured > 0 {
                tally.each = (tally.sum / f64::from(tally.measured), tally.step);
            }
            complete &= !tally.awaited || tally.rate().is_some();
            all_known &= tally.rate().is_some();
            known += tally.rate().unwrap_or(0.0);
        }
        let spared = |task| ledger.task(task).spared_until > ledger.now;
        let tasks = self.tasks.iter().filter(|task| complete && !spared(**task));
        let rates = tasks.filter_map(|task| Some((*task, self.tallies[task.index()].rate()?)));
        let most = rates.clone().fold(0.0, |most, (_, rate)| rate.max(most));
        let worst = rates.filter(|(_, rate)| most > 0.0 && *rate >= most * AS_BAD);
        let worst = worst
            .map(|(task, _)| task)
            .max_by_key(|task| ledger.task(*task).usage);
        self.tasks.clear();
        let held_back = |task| Some(task) != worst && ledger.task(task).caps[node].is_some();
        worst.filter(|_| known >= negligible || all_known && !ledger.capped.iter().any(held_back))
    }
}
