//! Choosing the mechanism against interference, and holding its counters.

use super::board::Board;
use super::reader::{Instruments, Reader, lock};
use super::{Choice, Interference, Meters};
use crate::isolation::Hardware;
use crate::staff::Helper;
use crate::{Error, PolicyName, Powers, rank};
use cotenant_abi::status::{InterferenceStatus, Mechanism, NodeStatus};
use cotenant_base::{NodeId, Topology};
use cotenant_host::counters::{Catalog, Monitor, Source};
use cotenant_host::ksched::Ksched;
use cotenant_host::sched::Thread;
use cotenant_policy::Settings;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

const NO_THRESHOLD: &str = "there is no bandwidth threshold; `cotenant calibrate` proposes one";

/// It is made anew with each loop.
pub(crate) struct Watch {
    pub choice: Choice,
    /// What the policy is told. At most one of the two controllers is on.
    pub settings: Settings,
    pub hardware: Hardware,
    /// Why it is not the mechanism that was asked for, or under `auto` not the better one.
    why: Option<String>,
    catalog: Catalog,
    instruments: Option<Arc<Mutex<Instruments>>>,
    reader: Option<(Helper<()>, Arc<Board>)>,
}

impl Watch {
    /// Makes do with what there is.
    pub fn open(choice: Choice, policy: PolicyName, all: &Topology, managed: &Topology) -> Self {
        let mut settings = Settings::default();
        let mut watch = Self {
            hardware: Hardware::open(&choice, policy, [all, managed], &mut settings),
            catalog: Catalog::read(&choice.sysroot, all),
            choice,
            settings,
            why: None,
            instruments: None,
            reader: None,
        };
        match watch.choice.mode {
            Interference::Off => {}
            _ if policy == PolicyName::His => {
                watch.why = Some("the policy his goes by solo runs instead".into());
            }
            _ if !matches!(policy, PolicyName::Caladan | PolicyName::Hybrid) => {
                watch.why = Some(format!("the policy {policy} has no controller for it"));
            }
            Interference::Pauses => watch.settings.paired_pauses = true,
            Interference::Auto | Interference::Counters => {
                watch.why = watch.start_reader(managed).err();
                watch.settings.paired_pauses = watch.why.is_some();
            }
        }
        watch
    }

    /// Refuses to make do if a mechanism was asked for by name.
    pub fn insist(self) -> Result<Self, Error> {
        if let Some(Err(why)) = &self.hardware.plan {
            return Err(Error::Settings(format!("`lc_ways`: {why}")));
        }
        match (self.choice.mode, &self.why) {
            _ if !self.choice.sysroot.is_dir() => Err(Error::Settings(format!(
                "the counters' sysroot {:?} is not a folder; leave it out to use this machine's",
                self.choice.sysroot
            ))),
            (mode, Some(why)) if mode != Interference::Auto => Err(Error::Settings(format!(
                "cannot find interference by {mode}: {why}. `--interference auto` uses what there is"
            ))),
            _ => Ok(self),
        }
    }

    fn start_reader(&mut self, managed: &Topology) -> Result<(), String> {
        let monitor = Monitor::best(&self.catalog).map_err(|why| why.to_string())?;
        let instruments = Arc::new(Mutex::new(Instruments::new(monitor)));
        self.instruments = Some(instruments.clone());
        let blameless = |why| format!("memory traffic cannot be blamed on a job: {why}");
        self.catalog.describes_misses().map_err(blameless)?;
        let threshold = self.choice.threshold.ok_or(NO_THRESHOLD)?;
        let counted = (lock(&instruments).monitor).count_misses(&self.catalog, managed.ids());
        counted.map_err(blameless)?;
        let reader = Reader::start(instruments, managed, threshold);
        self.reader = Some(reader.map_err(|error| format!("cannot start a thread: {error}"))?);
        self.settings.bandwidth_threshold = Some(threshold);
        Ok(())
    }

    /// The loop's end, if the bandwidth controller is on. A loop that sleeps gives its `knock`.
    pub fn meters(&self, managed: &Topology, knock: Option<OwnedFd>) -> Option<Meters> {
        let (reader, board) = self.reader.as_ref()?;
        knock.map(|knock| board.knock.set(knock));
        Some(Meters::new(board.clone(), reader.inbox.clone(), managed))
    }

    /// Has the module count each CPU's misses in the reader's place, and returns whether it does. Where
    /// their sum is the bandwidth, the reader has to read them anyway.
    pub fn leave_misses_to(&self, ksched: &Ksched, managed: &Topology) -> bool {
        let instruments = self.reader.as_ref().and(self.instruments.as_deref());
        let mut instruments = (instruments.map(lock))
            .filter(|instruments| instruments.monitor.source() != Source::CacheMisses);
        let events = (instruments.as_ref()).and_then(|_| self.catalog.miss_events(managed.ids()));
        if let Err(error) = ksched.count(events.as_deref().unwrap_or_default()) {
            tracing::info!(
                "cache misses are read by a thread, as KSCHED cannot count them: {error}"
            );
            return false;
        }
        let relieved = events.and(instruments.as_mut());
        relieved
            .map(|instruments| instruments.monitor.stop_counting_misses())
            .is_some()
    }

    /// Puts the reader ahead of batch work, but of no real-time service. A high weight is second
    /// best: Linux would take it from the daemon's scheduling group on every other CPU.
    pub fn rank_reader(&self, powers: Powers) {
        if let Some(reader) = self.thread()
            && !(powers.real_time && reader.set_class(rank::SPARE_WORKER).is_ok())
        {
            reader.hasten();
        }
    }

    pub fn thread(&self) -> Option<Thread> {
        self.reader.as_ref().map(|(reader, _)| reader.thread)
    }

    /// Where tasks' counters are described, if tasks are to have any. They make each context switch
    /// dearer, so by default they come only with the bandwidth controller or a slow policy.
    pub(super) fn task_catalog(&self) -> Option<&Catalog> {
        let usual = self.reader.is_some() || self.hardware.profiles;
        let wanted = self.choice.task_counters.unwrap_or(usual);
        wanted.then_some(&self.catalog)
    }

    fn mechanism(&self) -> Mechanism {
        match self.reader {
            Some(_) => Mechanism::Counters,
            None if self.settings.paired_pauses => Mechanism::Pauses,
            None => Mechanism::Off,
        }
    }

    pub fn log(&self) {
        let (mechanism, why) = (self.mechanism(), self.why.as_deref());
        let line = format!("interference control: {}", mechanism.explained(why));
        // Whoever sets a threshold expects it to be kept.
        match self.choice.threshold.is_some() && why.is_some() {
            true => tracing::warn!("{line}"),
            false => tracing::info!("{line}"),
        }
        self.hardware.log();
    }

    /// The nodes have no limits yet. It may take 10 ms, once a second.
    pub fn status(&self) -> InterferenceStatus {
        let mut instruments = self.instruments.as_deref().map(lock);
        let source = (instruments.as_ref()).map(|open| open.monitor.source().to_string());
        let node = |(id, bandwidth): &(NodeId, Option<f64>)| NodeStatus {
            id: *id,
            bandwidth: bandwidth.map(|bytes| bytes.round() as u64),
            limits: Vec::new(),
        };
        let recent = instruments.as_mut().map_or(&[][..], |open| open.recent());
        InterferenceStatus {
            mechanism: self.mechanism(),
            why: self.why.clone(),
            source,
            bandwidth_threshold: self.choice.threshold,
            nodes: recent.iter().map(node).collect(),
        }
    }
}
