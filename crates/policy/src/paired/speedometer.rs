//! One service's *cost*, its CPU time a request, and whether that is more than is usual.
//!
//! Costs are averaged over windows just long enough for their noise to stay well inside the service's
//! margin. No one window decides anything, since a stall of the host can spoil any.

use crate::Served;
use cotenant_base::{Nanos, TaskId};

const SHORTEST: Nanos = Nanos::from_micros(100);
/// A window with the fewest requests is closed after this long however noisy it is, and the margin
/// grows to match.
const LONGEST: Nanos = Nanos::from_millis(5);
const FEWEST: u64 = 4;
/// A service that takes longer than this to answer so few cannot be measured.
const TOO_SLOW: Nanos = Nanos::from_millis(10);
/// The margin is at least this many times the median step from one window to the next, which for
/// normal noise is about a standard deviation. A median is not misled by stalls or changes of phase.
const SAFETY: f64 = 3.0;
/// A window is closed early if it is beyond this many times the margin that its noise calls for.
const GLARING: f64 = 1.25;
/// How many windows it takes to know that step.
const APPRENTICESHIP: u32 = 16;
/// How quickly the usual cost follows the present one.
const MEMORY: Nanos = Nanos::from_millis(1000);
/// How many times as quickly it falls while jobs are held back, when there is less time to see it,
/// and while a job's harm is known, which a usual cost that is too high would hide.
const FALLING_PACE: f64 = 8.0;
/// After false alarms the margin grows to this many times their slowdown, which fades over this time.
const CLEARANCE: f64 = 2.0;
const FADING: Nanos = Nanos::from_millis(10_000);
/// Neither those nor noise widen it beyond this share of the harm that a job has been seen to do.
const TELLING: f64 = 2.0 / 3.0;
/// For how long that harm is remembered.
const GRUDGE: Nanos = Nanos::from_millis(300_000);
/// The share of the margin that a job which is run in bursts may use up on average.
const AIM: f64 = 0.4;
/// The most excess that has to be made up for, as the time that this takes at the usual cost.
const ARREARS: Nanos = Nanos::from_millis(50);

/// A service's cost when a pause began.
#[derive(Clone, Copy)]
pub(super) struct Before {
    pub cost: f64,
    crowding: f64,
}

pub(super) struct Speedometer {
    pub task: TaskId,
    /// The slowdown that it puts up with, less 1.
    tolerance: f64,
    /// The open window's start, and the last reading.
    mark: Option<(Served, Nanos)>,
    latest: Option<(Served, Nanos)>,
    /// The last windows' costs, the latest first, and how many are since the last restart.
    costs: [f64; 3],
    fresh: usize,
    /// What sharing its cores may have cost it in each of those.
    crowding: [f64; 3],
    /// The last window's requests, length and end.
    requests: f64,
    pub window: Nanos,
    pub closed: Nanos,
    /// The median of the relative step between windows, as if each had one request.
    spread: f64,
    steps: u32,
    /// Its cost when our batch jobs do it no harm, or 0 until that is known.
    usual: f64,
    /// How far it has lately been above the aim, in nanoseconds at twice the usual cost.
    excess: f64,
    pub before: Option<Before>,
    /// The highest recent cost that was not put down to a job.
    din: f64,
    /// The mean of those that were, and when it is forgotten. These are costs and not slowdowns: where
    /// strangers move the usual cost, that with an emptied cache stays much the same.
    harm: f64,
    harm_until: Nanos,
}

impl Speedometer {
    pub fn new(task: TaskId, max_slowdown: f64) -> Self {
        Self {
            task,
            tolerance: max_slowdown - 1.0,
            mark: None,
            latest: None,
            costs: [0.0; 3],
            fresh: 0,
            crowding: [1.0; 3],
            requests: 1.0,
            window: Nanos::ZERO,
            closed: Nanos::ZERO,
            spread: 0.5,
            steps: 0,
            usual: 0.0,
            excess: 0.0,
            before: None,
            din: 0.0,
            harm: 0.0,
            harm_until: Nanos::ZERO,
        }
    }

    /// Drops what was measured before the batch jobs' CPUs changed. That goes for the open window too,
    /// whose first part would hide a slowdown.
    pub fn restart(&mut self) {
        (self.fresh, self.mark) = (0, self.latest);
    }

    /// Takes a reading, and returns whether it has closed a window.
    #[inline]
    pub fn read(&mut self, served: Served, now: Nanos) -> bool {
        self.latest = Some((served, now));
        let (before, opened) = *self.mark.get_or_insert((served, now));
        let (requests, time) = (
            served.requests.wrapping_sub(before.requests),
            served.time - before.time,
        );
        let length = now - opened;
        if length < SHORTEST || length < TOO_SLOW && !self.is_full(requests, time, length) {
            return false;
        }
        self.mark = Some((served, now));
        let is_sound = time.0 >= requests && time <= length * cotenant_base::MAX_CPUS as u64;
        if !is_sound || TOO_SLOW * requests < length * FEWEST {
            self.restart();
            return false;
        }
        self.costs.rotate_right(1);
        (self.requests, self.window, self.closed) = (requests as f64, length, now);
        self.costs[0] = time.0 as f64 / self.requests;
        self.fresh += 1;
        true
    }

    /// A large slowdown takes fewer requests to show than a small one.
    fn is_full(&self, requests: u64, time: Nanos, length: Nanos) -> bool {
        let requests = requests as f64;
        let slowdown = time.0 as f64 / (requests * self.usual * self.crowding[0]) - 1.0;
        let glaring = if self.usual > 0.0 {
            slowdown / GLARING
        } else {
            0.0
        };
        let wanted = self.spread * SAFETY / self.tolerance.max(glaring);
        requests >= FEWEST as f64 && (length >= LONGEST || requests >= wanted * wanted)
    }

    /// Learns from the window that has just closed. It is `steady` unless the batch jobs' CPUs have
    /// changed lately, and `free` while none is held back.
    pub fn learn(&mut self, crowding: f64, steady: bool, free: bool) {
        self.crowding = [crowding, self.crowding[0], self.crowding[1]];
        if steady && self.fresh >= 2 {
            let step = (self.costs[0] / self.costs[1]).ln().abs() * self.requests.sqrt();
            self.steps = self.steps.saturating_add(1);
            let gain = (4.0 / f64::from(self.steps)).clamp(0.02, 0.5);
            let change = if step > self.spread { 1.0 } else { -1.0 };
            self.spread = (self.spread * (gain * change).exp()).clamp(0.01, 1e3);
        }
        let Some(level) = self.level().map(|level| self.uncrowded(level)) else {
            return;
        };
        if self.usual == 0.0 {
            self.usual = level;
        }
        let (slowdown, length) = (level / self.usual - 1.0, self.window.min(MEMORY).0 as f64);
        self.din *= 1.0 - length / FADING.0 as f64;
        if self.closed >= self.harm_until {
            self.forget_harm();
        }
        let aim = self.tolerance * AIM;
        self.excess = (self.excess + (slowdown - aim) * length).clamp(0.0, ARREARS.0 as f64 * aim);
        // What a job that is held back still costs must not come to seem usual.
        let pace = match (slowdown / self.margin(), free) {
            (..-0.5, false) => FALLING_PACE,
            (..-0.5, true) if self.harm > level * (1.0 + self.tolerance) => FALLING_PACE,
            (..0.25, _) | (..0.5, true) => 1.0,
            _ => 0.0,
        };
        self.usual += (level - self.usual) * (pace * length / MEMORY.0 as f64).min(1.0);
    }

    /// The median of the last three windows.
    pub fn level(&self) -> Option<f64> {
        let [a, b, c] = self.costs;
        (self.fresh >= 3).then(|| a.min(b).max(c).min(a.max(b)))
    }

    /// The lowest of the last three windows' costs, if that is beyond the margin.
    pub fn alarm(&self) -> Option<f64> {
        let cost = self.costs.into_iter().fold(f64::MAX, f64::min);
        let is_known = self.fresh >= 3 && self.steps >= APPRENTICESHIP && self.usual > 0.0;
        (is_known && self.is_beyond(cost / self.crowding(), 1.0)).then_some(cost)
    }

    /// Whether the last window could be the start of an alarm.
    pub fn is_slowing(&self) -> bool {
        self.fresh > 0 && self.is_beyond(self.costs[0] / self.crowding(), 1.0)
    }

    /// Whether a cost is above the usual one by more than this share of the margin.
    pub fn is_beyond(&self, cost: f64, share: f64) -> bool {
        cost > self.usual * (1.0 + self.margin() * share)
    }

    pub fn margin(&self) -> f64 {
        let noise = self.spread * SAFETY / self.requests.sqrt();
        let [din, harm] = [self.din, self.harm].map(|cost| cost / self.usual - 1.0);
        self.tolerance.max(match harm > self.tolerance {
            true => (din * CLEARANCE).max(noise).min(harm * TELLING),
            false => noise,
        })
    }

    /// Notes whether an alarm at this cost has turned out to be a job's doing.
    pub fn note_verdict(&mut self, cost: f64, is_ours: bool) {
        if !is_ours {
            self.din = self.din.max(cost / self.crowding());
            return;
        }
        // An alarm's cost is the lowest of three, and one stall must not count for much either.
        let cost = self.level().unwrap_or(cost) / self.crowding();
        self.harm = match self.harm > self.usual {
            true => self.harm + (cost.min(self.harm * 1.5) - self.harm) / 4.0,
            false => cost,
        };
        self.harm_until = self.closed + GRUDGE;
    }

    /// For when no job is suspected any more.
    pub fn forget_harm(&mut self) {
        self.harm = 0.0;
    }

    /// What costs are divided by before they are judged.
    pub fn crowding(&self) -> f64 {
        self.crowding.into_iter().fold(1.0, f64::max)
    }

    /// What a cost would be with its cores to itself. Crowding may cost anything up to its allowance,
    /// so this is as close to the usual cost as that leaves possible.
    fn uncrowded(&self, cost: f64) -> f64 {
        self.usual.clamp(cost / self.crowding(), cost)
    }

    pub fn usual(&self) -> f64 {
        self.usual
    }

    /// Moves the usual cost by a share of the way to one that our batch jobs did not cause.
    pub fn accept(&mut self, cost: f64, share: f64) {
        self.usual += (self.uncrowded(cost) - self.usual) * share;
    }

    /// For the start of a pause. The cost is the present one, unless it is given.
    pub fn note_before(&mut self, cost: Option<f64>) {
        let crowding = self.crowding();
        self.before = (cost.or(self.level())).map(|cost| Before { cost, crowding });
    }

    /// How many times as slow it was before the pause, if that is beyond the margin.
    pub fn gain(&self) -> Option<f64> {
        let (before, now) = (self.before?, self.level()? / self.crowding());
        Some(before.cost / before.crowding / now).filter(|gain| *gain > 1.0 + self.margin())
    }

    /// Whether it has yet to make up for the last burst of a batch job.
    pub fn is_in_arrears(&self) -> bool {
        self.excess > 0.0
    }

    /// Whether it is answering enough requests to be measured.
    pub fn is_lively(&self, now: Nanos) -> bool {
        self.closed > Nanos::ZERO && now - self.closed < TOO_SLOW * 5
    }

    pub fn is_ready(&self, now: Nanos) -> bool {
        self.is_lively(now) && self.steps >= APPRENTICESHIP && self.level().is_some()
    }
}
