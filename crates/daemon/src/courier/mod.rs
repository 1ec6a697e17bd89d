//! Handing CPUs over: by system calls, or through the KSCHED module where that is loaded.
//!
//! A hand-over has three steps. [`Courier::preempt`] or [`Courier::wake`] chooses the route, then
//! [`Addressee::command`] gives the worker its order, and [`Courier::send`] ends the batch. On the
//! route of system calls all is done by the second. On the module's nothing leaves before the third.
//!
//! A line holds one command. What finds it taken goes by system calls, so nothing queues, and the
//! loop waits for no more than a change of affinity, as it does without the module.

mod addressee;
mod samples;

pub use addressee::Addressee;

use cotenant_base::{CpuId, CpuSet, Nanos};
use cotenant_host::ksched::{Command, Ksched};
use cotenant_policy::Sample;
use samples::Samples;
use std::io;
use std::sync::Arc;

/// How long a wake waits for the CPU's last worker to put its thread back. One that takes longer
/// may be stuck under the new one, and has to be moved to finish.
const GRACE_US: u8 = 5;
/// For how long an idle CPU watches for its next command, before Linux may put it to sleep.
const WATCH_US: u16 = 2000;

/// How a worker comes to notice its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// By a system call of the caller's.
    Direct,
    /// By a command of the next batch.
    Module,
}

/// What has gone through the module.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Commands to wake or idle.
    pub commands: u64,
    /// System calls that delivered them, and the requests for samples.
    pub kicks: u64,
    /// Wakes and preemptions that found their line taken.
    pub detours: u64,
    /// CPUs that their workers gave up.
    pub yields: u64,
    /// Samples of counters.
    pub samples: u64,
}

/// Starts and stops workers, for one thread.
pub struct Courier(Option<Desk>);

struct Desk {
    ksched: Arc<Ksched>,
    /// By CPU id, for those in `drafted`.
    drafts: Box<[Command]>,
    drafted: CpuSet,
    /// The CPUs whose wake has not been seen to end.
    waking: CpuSet,
    /// The CPUs of a kick that failed for want of memory, and is made again with the next batch.
    unkicked: CpuSet,
    samples: Option<Samples>,
    /// Each line's count when it was last read.
    yields: Box<[u32]>,
    traffic: Traffic,
}

impl Desk {
    /// A CPU's next command, if that can be sent and `has_room`.
    fn draft(&mut self, cpu: CpuId, has_room: fn(&Command) -> bool) -> Option<&mut Command> {
        let draft = &mut self.drafts[cpu.index()];
        if !self.drafted.contains(cpu) && self.ksched.line(cpu).outcome().is_some() {
            self.drafted.insert(cpu);
            *draft = Command::default();
        }
        let is_free = self.drafted.contains(cpu) && has_room(draft);
        self.traffic.detours += u64::from(!is_free);
        is_free.then_some(draft)
    }
}

impl Courier {
    /// With no module, everything goes by system calls.
    pub fn new(ksched: Option<Arc<Ksched>>) -> Self {
        Self(ksched.map(|ksched| Desk {
            drafts: vec![Command::default(); ksched.lines().len()].into(),
            drafted: CpuSet::EMPTY,
            waking: CpuSet::EMPTY,
            unkicked: CpuSet::EMPTY,
            samples: None,
            yields: ksched.lines().iter().map(|line| line.yields().0).collect(),
            traffic: Traffic::default(),
            ksched,
        }))
    }

    /// Prepares to start a worker on a CPU, to which it may be known to be `pinned`. The error is
    /// that of pinning it, after which its route is the direct one.
    #[inline]
    pub fn wake(&mut self, worker: &mut Addressee, cpu: CpuId, pinned: bool) -> io::Result<Route> {
        if let (Some(desk), Some(enrolment)) = (&mut self.0, &mut worker.enrolment)
            && let Some(draft) = desk.draft(cpu, |draft| draft.wake.is_none())
        {
            draft.wake = Some(enrolment.next_wake());
            return Ok(Route::Module);
        }
        if !pinned {
            worker.set_affinity(&cpu.into())?;
        }
        Ok(Route::Direct)
    }

    /// Prepares to stop the worker on a CPU, which then idles unless another is woken there.
    #[inline]
    pub fn preempt(&mut self, worker: &Addressee, cpu: CpuId) -> Route {
        // In a command the signal comes first, so it cannot be added to a wake.
        if let (Some(desk), Some(enrolment)) = (&mut self.0, &worker.enrolment)
            && let Some(draft) = desk.draft(cpu, |draft| *draft == Command::default())
        {
            draft.preempt = Some(enrolment.badge);
            return Route::Module;
        }
        Route::Direct
    }

    /// Sends the batch, and does not wait for it. With `watch`, its CPUs watch for their next command
    /// for a moment when they fall idle.
    #[inline]
    pub fn send(&mut self, watch: bool) {
        let Some(desk) = &mut self.0 else { return };
        let drafted = std::mem::take(&mut desk.drafted);
        for cpu in drafted.iter() {
            let command = Command {
                grace_us: GRACE_US,
                watch_us: if watch { WATCH_US } else { 0 },
                ..desk.drafts[cpu.index()]
            };
            desk.ksched.line(cpu).post(command);
            desk.traffic.commands += 1;
            if command.wake.is_some() {
                desk.waking.insert(cpu);
            }
        }
        let asked =
            (desk.samples.as_mut()).map_or(CpuSet::EMPTY, |samples| samples.ask(&desk.ksched));
        let cpus = drafted | asked | std::mem::take(&mut desk.unkicked);
        if !cpus.is_empty() {
            match desk.ksched.deliver(&cpus) {
                Ok(kicked) => desk.traffic.kicks += u64::from(kicked),
                Err(_) => desk.unkicked = cpus,
            }
        }
    }

    /// The CPUs whose worker the module has woken since the last call, but could not pin there.
    pub fn take_failures(&mut self) -> CpuSet {
        let mut failures = CpuSet::EMPTY;
        let Some(desk) = &mut self.0 else {
            return failures;
        };
        for cpu in { desk.waking }.iter() {
            if let Some(outcome) = desk.ksched.line(cpu).outcome() {
                desk.waking.set(cpu, false);
                if outcome.is_err() {
                    failures.insert(cpu);
                }
            }
        }
        failures
    }

    /// Whether an idle CPU that watches leaves its core to the siblings.
    pub fn idles_quietly(&self) -> bool {
        (self.0.as_ref()).is_some_and(|desk| desk.ksched.info().has_mwait())
    }

    /// What has gone through the module so far.
    pub fn traffic(&mut self) -> Traffic {
        let Some(desk) = &mut self.0 else {
            return Traffic::default();
        };
        for (seen, line) in desk.yields.iter_mut().zip(desk.ksched.lines()) {
            let before = std::mem::replace(seen, line.yields().0);
            desk.traffic.yields += u64::from(seen.wrapping_sub(before));
        }
        desk.traffic
    }

    /// For when the module has been given events to count.
    pub(crate) fn take_over_samples(&mut self) {
        if let Some(desk) = &mut self.0 {
            desk.samples = Some(Samples::new(desk.ksched.lines().len()));
        }
    }

    /// Asks for a CPU's count with the next batch. Returns false if the module is not counting.
    pub(crate) fn sample(&mut self, cpu: CpuId) -> bool {
        let samples = self.0.as_mut().and_then(|desk| desk.samples.as_mut());
        samples.map(|samples| samples.want(cpu)).is_some()
    }

    /// Takes in the samples that have come.
    pub(crate) fn collect(&mut self, now: Nanos) {
        if let Some(desk) = &mut self.0
            && let Some(samples) = &mut desk.samples
        {
            desk.traffic.samples += samples.collect(&desk.ksched, now);
        }
    }

    /// Whether a sample has failed since the last call.
    pub(crate) fn take_failed_sample(&mut self) -> bool {
        let samples = self.0.as_mut().and_then(|desk| desk.samples.as_mut());
        samples.is_some_and(|samples| std::mem::take(&mut samples.has_failed))
    }

    /// A CPU's latest count, if the module has taken one.
    pub(crate) fn cache_misses(&self, cpu: CpuId) -> Option<Sample> {
        self.0.as_ref()?.samples.as_ref()?.latest(cpu)
    }
}
