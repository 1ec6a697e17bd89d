//! The thread that reads the counters.
//!
//! It never preempts a real-time service. If it is kept waiting, its samples go stale and the
//! controller lifts its limits.

use super::STATUS_AGE;
use super::board::{Board, Samples};
use crate::staff::{Helper, Inbox};
use cotenant_abi::now;
use cotenant_base::{CpuSet, Nanos, NodeId, Topology};
use cotenant_host::counters::Monitor;
use cotenant_policy::Sample;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The rest between rounds while all is calm, and while a node is saturated or a job is limited.
const BESIDE_SLEEPER: [Nanos; 2] = [Nanos::from_millis(2), Nanos::from_millis(1)];
const BESIDE_SPINNER: [Nanos; 2] = [Nanos::from_micros(250), Nanos::from_micros(100)];
/// A rest is at least this many times as long as its round, but well short of going stale.
const THRIFT: u64 = 9;
const LONGEST_REST: Nanos = Nanos::from_millis(4);
/// The status has the bandwidth averaged over about this long, or between rounds measured for this.
const SMOOTHING: Nanos = Nanos::from_millis(250);
const GLANCE: Nanos = Nanos::from_millis(10);

/// The open counters, which the reader shares with the control thread.
pub(super) struct Instruments {
    pub monitor: Monitor,
    /// In bytes a second, and when they were last renewed.
    means: Vec<(NodeId, Option<f64>)>,
    renewed: Nanos,
}

impl Instruments {
    pub fn new(monitor: Monitor) -> Self {
        Self {
            means: monitor.nodes().iter().map(|node| (*node, None)).collect(),
            monitor,
            renewed: Nanos::ZERO,
        }
    }

    /// Each node's recent bandwidth, which is measured now if the reader is not at work.
    pub fn recent(&mut self) -> &[(NodeId, Option<f64>)] {
        if now() - self.renewed >= STATUS_AGE {
            self.means = self.monitor.measure(GLANCE.into()).nodes;
            self.renewed = now();
        }
        &self.means
    }

    fn smooth(&mut self, now: Nanos) {
        let span = now - std::mem::replace(&mut self.renewed, now);
        let weight = span.min(SMOOTHING).0 as f64 / SMOOTHING.0 as f64;
        for (node, mean) in &mut self.means {
            let blend = |rate| mean.map_or(rate, |mean| mean + (rate - mean) * weight);
            *mean = self.monitor.bandwidth(*node).map(blend);
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Reader {
    board: Arc<Board>,
    instruments: Arc<Mutex<Instruments>>,
    /// In bytes a second.
    threshold: f64,
    samples: Samples,
}

impl Reader {
    pub fn start(
        instruments: Arc<Mutex<Instruments>>,
        managed: &Topology,
        threshold: u64,
    ) -> io::Result<(Helper<()>, Arc<Board>)> {
        let (board, samples) = (Arc::new(Board::default()), Samples::new(managed));
        lock(&board.page).samples = samples.clone();
        let mut reader = Self {
            board: board.clone(),
            instruments,
            threshold: threshold as f64,
            samples,
        };
        let helper = Helper::start("reader", move |inbox| reader.run(inbox))?;
        // The first letter makes room in the inbox, which the loop must not have to.
        helper.inbox.post(Some(()));
        Ok((helper, board))
    }

    fn run(&mut self, inbox: &Inbox<()>) {
        let mut due = Nanos::NEVER;
        while inbox.take_by(due) != Some(None) {
            if !self.board.watching.load(Relaxed) {
                due = Nanos::NEVER;
                continue;
            }
            let began = now();
            let alert = if due == Nanos::NEVER {
                // What was counted while nobody watched is of no use.
                let monitor = &mut lock(&self.instruments).monitor;
                monitor.read(CpuSet::EMPTY, CpuSet::EMPTY);
                true
            } else {
                self.round(began)
            };
            let cost = now() - began;
            let knock = self.board.knock.get();
            if let Some(knock) = knock.filter(|_| alert) {
                let _ = rustix::io::write(knock, &1u64.to_ne_bytes());
            }
            let rest = knock.map_or(BESIDE_SPINNER, |_| BESIDE_SLEEPER)[usize::from(alert)];
            due = began + cost + (cost * THRIFT).clamp(rest, LONGEST_REST);
        }
    }

    /// Returns whether the controller has anything to do. The samples are dated from before they are
    /// read, so that none from a CPU's last holder passes for the present one's.
    fn round(&mut self, at: Nanos) -> bool {
        let (wanted, spared) = {
            let mut page = lock(&self.board.page);
            (std::mem::take(&mut page.wanted), page.spared)
        };
        let mut instruments = lock(&self.instruments);
        instruments.monitor.read(wanted, spared);
        instruments.smooth(at);

        let (monitor, mut saturated) = (&instruments.monitor, false);
        self.samples.begin_round();
        for (node, sample) in &mut self.samples.traffic {
            let bandwidth = monitor.bandwidth(*node);
            saturated |= bandwidth >= Some(self.threshold);
            advance(sample, bandwidth, at);
        }
        for cpu in wanted.iter() {
            let sample = &mut self.samples.misses[cpu.index()];
            advance(sample, monitor.miss_rate(cpu), at);
        }
        drop(instruments);
        lock(&self.board.page).samples.follow(&self.samples);
        saturated || self.board.limiting.load(Relaxed)
    }
}

/// Moves a count on at a rate, so that the policy finds that rate again however late the round was.
/// An unknown rate leaves the sample to go stale.
fn advance(sample: &mut Option<Sample>, per_second: Option<f64>, at: Nanos) {
    if let Some(rate) = per_second {
        let last = sample.unwrap_or(Sample { count: 0, at });
        let events = (rate * (at - last.at).0 as f64 / 1e9).round() as u64;
        let count = last.count.wrapping_add(events);
        *sample = Some(Sample { count, at });
    }
}

#[test]
fn a_sample_gives_the_latest_rate_back_and_stands_still_while_that_is_unknown() {
    let mut sample = None;
    for (rate, at, expected) in [
        (None, 1, None),
        (Some(5e6), 2, Some((0, 2))),
        (Some(3e6), 3, Some((3000, 3))),
        (None, 4, Some((3000, 3))),
        (Some(1e6), 9, Some((9000, 9))),
    ] {
        advance(&mut sample, rate, Nanos::from_millis(at));
        let expected = expected.map(|(count, at)| (count, Nanos::from_millis(at)));
        assert_eq!(sample.map(|sample| (sample.count, sample.at)), expected);
    }
}
