//! One task's instructions, cache references and cache misses.
//!
//! Each thread that exists gets counters, and Linux hands those down to the threads and processes
//! that it starts. What these count stays in the total after they have ended.

use super::cores::Kind;
use super::perf::{Counter, Scope, explain, is_refusal};
use super::pmu::Event;
use super::scaling::{Reading, Total};
use super::{Catalog, Result, Unavailable, unavailable};
use crate::sched::Thread;
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// So that one task cannot take all descriptors, or hold up whoever opens and reads them.
const MOST_THREADS: usize = 1024;
/// How often to start over because a thread appeared while the counters were being opened.
const ATTEMPTS: usize = 3;

/// What a task has done since its counters were opened. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskCounts {
    /// Instructions retired.
    pub instructions: Option<u64>,
    /// Requests to the last-level cache, or on AMD to L2.
    pub cache_references: Option<u64>,
    /// Misses of the last-level cache.
    pub cache_misses: Option<u64>,
    /// Whether its time in the kernel is left out, for lack of privilege.
    pub user_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Instructions,
    References,
    Misses,
}

/// A quantity, or one part of it.
struct Term {
    quantity: Quantity,
    /// One for each kind of core, as is each thread's list of counters.
    events: Vec<Event>,
    threads: Vec<Vec<Counter>>,
    total: Total,
}

/// The counters of a task's threads. Linux saves and loads them at each of its context switches.
pub struct TaskCounters {
    terms: Vec<Term>,
    threads: usize,
    user_only: bool,
}

impl TaskCounters {
    /// Starts counting the threads that `list` gives, and all that descend from them.
    pub fn open(catalog: &Catalog, list: impl Fn() -> Vec<Thread>) -> Result<Self, Unavailable> {
        let kinds = &catalog.cores()?.kinds;
        let term = |quantity, event: &dyn Fn(&Kind) -> Option<Event>| {
            Some(Term {
                quantity,
                events: kinds.iter().map(event).collect::<Option<_>>()?,
                threads: Vec::new(),
                total: Total::default(),
            })
        };
        let misses = |part: usize| term(Quantity::Misses, &|kind| kind.misses.get(part).cloned());
        let terms = (0..).map_while(misses);
        let terms = terms
            .chain(term(Quantity::References, &|kind| kind.references.clone()))
            .chain(term(Quantity::Instructions, &|k| k.instructions.clone()));
        let mut counters = Self {
            terms: terms.collect(),
            threads: 0,
            user_only: false,
        };
        let own = Scope::Lineage {
            tid: 0,
            user_only: false,
        };
        counters.user_only = Counter::open(&kinds[0].misses[0], own).is_err_and(is_refusal);
        counters.add(list)?;
        Ok(counters)
    }

    /// Adds threads that do not descend from any that is counted. After an error nothing has changed.
    pub fn add(&mut self, list: impl Fn() -> Vec<Thread>) -> Result<(), Unavailable> {
        let mut threads = list();
        for attempt in 1.. {
            if self.threads + threads.len() > MOST_THREADS {
                return unavailable(format!("it has more than {MOST_THREADS} threads"));
            }
            let opened = (self.terms.iter()).map(|term| term.open(&threads, self.user_only));
            let opened = opened.collect::<Result<Vec<_>>>()?;
            // Nothing tells whether a thread that has appeared meanwhile has inherited counters.
            let before = std::mem::replace(&mut threads, list());
            if attempt == ATTEMPTS || threads.iter().all(|thread| before.contains(thread)) {
                self.threads += before.len();
                let terms = self.terms.iter_mut().zip(opened);
                terms.for_each(|(term, counters)| term.threads.extend(counters));
                break;
            }
        }
        Ok(())
    }

    /// It interrupts the CPUs on which the task is running.
    pub fn read(&mut self) -> TaskCounts {
        let mut sum = |quantity| {
            let terms = self.terms.iter_mut();
            let parts = terms.filter(|term| term.quantity == quantity);
            let parts = parts.map(Term::read);
            parts.reduce(|sum, part| Some(sum? + part?)).flatten()
        };
        TaskCounts {
            instructions: sum(Quantity::Instructions),
            cache_references: sum(Quantity::References),
            cache_misses: sum(Quantity::Misses),
            user_only: self.user_only,
        }
    }
}

impl Term {
    fn open(&self, threads: &[Thread], user_only: bool) -> Result<Vec<Vec<Counter>>> {
        let mut opened = Vec::new();
        for &Thread { tid, .. } in threads {
            let scope = Scope::Lineage { tid, user_only };
            let open = |event| Counter::open(event, scope).map_err(|error| (event, error));
            match self.events.iter().map(open).collect() {
                Ok(counters) => opened.push(counters),
                Err((_, Errno::SRCH)) => {}
                Err((event, error)) => return Err(explain(event, error)),
            }
        }
        Ok(opened)
    }

    /// The threads are pooled, since a short-lived one may never have had a turn.
    fn read(&mut self) -> Option<u64> {
        let mut all = Reading::default();
        for counters in &self.threads {
            let beside = |sum: Reading, counter: &Counter| Some(sum.beside(counter.read()?));
            all = all.plus(counters.iter().try_fold(Reading::default(), beside)?);
        }
        self.total.update(all)
    }
}

/// Causes some misses and checks that they are counted. A hypervisor may offer an event, and then
/// let it count nothing.
pub(super) fn prove_misses(catalog: &Catalog) -> Result<()> {
    const BYTES: usize = 8 << 20;
    let mut counters = TaskCounters::open(catalog, || vec![Thread::current()])?;
    let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the mapping is new, is written only within its length, and is not used afterwards.
    unsafe {
        let memory = mmap_anonymous(anywhere, BYTES, access, MapFlags::PRIVATE)
            .map_err(|error| Unavailable(format!("cannot map memory: {error}")))?;
        for offset in (0..BYTES).step_by(256) {
            memory.cast::<u8>().add(offset).write_volatile(1);
        }
        let _ = munmap(memory, BYTES);
    }
    match counters.read().cache_misses {
        Some(0) => unavailable(format!(
            "{} counts nothing; a hypervisor may be filtering it",
            catalog.cores()?.kinds[0].misses[0].name
        )),
        _ => Ok(()),
    }
}
