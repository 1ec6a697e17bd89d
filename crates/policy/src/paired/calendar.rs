//! When tests are held: at random moments, and ever more rarely while they find nothing.

use super::suspect::{USUAL_ONSET, USUAL_REFILL};
use cotenant_base::Nanos;

/// The least time from one routine test to the next: at first, and at most.
const FIRST_REST: Nanos = Nanos::from_millis(500);
const LONGEST_REST: Nanos = Nanos::from_millis(32_000);
const AFTER_PROOF: Nanos = Nanos::from_millis(4000);
/// A slowdown brings a test forward to this part of the rest.
const URGENCY: u64 = 16;
/// Tests go round these multiples of the usual times, in case a cache is slow to fill or to empty.
const STRETCHES: [(u64, u64); 4] = [(1, 1), (2, 2), (1, 4), (4, 1)];

#[derive(Default)]
pub(super) struct Calendar {
    /// Tests since the last that found something, or since a task came.
    misses: u32,
    /// When the last test began, or else the first could have, and how long after that the next is due.
    last: Option<(Nanos, Nanos)>,
    dice: u64,
}

impl Calendar {
    /// Random bits, by SplitMix64. The time is mixed in, so that no two machines keep step.
    pub fn roll(&mut self, now: Nanos) -> u32 {
        self.dice = (self.dice ^ now.0).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.dice ^ self.dice >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }

    /// A random time up to `span`.
    pub fn within(&mut self, span: Nanos, now: Nanos) -> Nanos {
        Nanos(span.0 / 1024 * u64::from(self.roll(now) % 1024))
    }

    /// For when there is a new task, or a test has found a culprit. It never puts a test off, or
    /// tasks that keep coming would prevent them all.
    pub fn start_afresh(&mut self) {
        self.misses = 0;
        if let Some((last, rest)) = self.last
            && rest >= FIRST_REST * 2
        {
            self.plan(last);
        }
    }

    /// For when a trial has gone against a job.
    pub fn note_lead(&mut self, now: Nanos) {
        self.misses /= 2;
        self.plan(now);
    }

    /// For when a trial has gone against a culprit, and there is no other job for a test to find.
    pub fn note_proof(&mut self, now: Nanos) {
        self.last = Some((now, AFTER_PROOF));
    }

    pub fn note_test(&mut self, now: Nanos) {
        self.misses += 1;
        self.plan(now);
    }

    fn plan(&mut self, now: Nanos) -> (Nanos, Nanos) {
        let rest = (FIRST_REST * (1 << self.misses.min(16))).min(LONGEST_REST);
        let rest = rest + self.within(Nanos(rest.0 / 2), now);
        *self.last.insert((now, rest))
    }

    pub fn is_due(&mut self, slowed: bool, now: Nanos) -> bool {
        let (last, rest) = self.last.unwrap_or_else(|| self.plan(now));
        match slowed {
            true => self.misses == 0 || (now - last) * URGENCY >= rest,
            false => now - last >= rest,
        }
    }

    /// The refill and the onset that the last test allows for.
    pub fn allowances(&self) -> (Nanos, Nanos) {
        let (refill, onset) = STRETCHES[self.misses.saturating_sub(1) as usize % STRETCHES.len()];
        (USUAL_REFILL * refill, USUAL_ONSET * onset)
    }
}
