//! The targets, and whether the rounds meet them.
//!
//! A verdict rests on sums over the rounds. A median would pass over a controller that fails in a
//! few of them.

use cotenant_experiment::Spread;
use serde::Serialize;
use std::fmt;

/// A round counts if the service pinned apart is slowed by more than this.
pub const SLOWED: f64 = 1.5;
/// The same for a stranger, and how many such rounds it takes.
pub const DISTURBED: f64 = 1.25;
pub const DISTURBED_ROUNDS: usize = 5;
pub const ROUNDS_NEEDED: usize = 20;
const REMOVED: f64 = 0.8;
pub const QUIET_SPEED: f64 = 0.9;
pub const HARMLESS_SPEED: f64 = 0.95;

/// A share that should reach a target.
#[derive(Serialize)]
pub struct Verdict {
    /// The rounds that count.
    pub rounds: usize,
    /// Over those rounds together.
    pub share: Option<f64>,
    by_round: Option<Spread>,
    target: f64,
    /// `None` if there are too few rounds to tell.
    pub met: Option<bool>,
}

impl Verdict {
    /// The share of the placebo's slowdown that Cotenant removes, from each arm's slowdowns.
    pub fn removed(pinned: &[f64], placebo: &[f64], cotenant: &[f64]) -> Self {
        let slowed = (0..pinned.len()).filter(|round| pinned[*round] > SLOWED);
        let parts = slowed.map(|round| (placebo[round] - cotenant[round], placebo[round] - 1.0));
        Self::of(parts.collect(), REMOVED, ROUNDS_NEEDED)
    }

    /// The share of its speed that the job keeps, from that share in each round.
    pub fn kept(ratios: &[f64], target: f64) -> Self {
        let known = ratios.iter().filter(|ratio| ratio.is_finite());
        Self::of(known.map(|ratio| (*ratio, 1.0)).collect(), target, 1)
    }

    /// The same over the rounds in which the pinned arm was slowed by more than `least`. In the
    /// others there was nothing to tell apart.
    pub fn kept_when_slowed(
        ratios: &[f64],
        pinned: &[f64],
        least: f64,
        target: f64,
        needed: usize,
    ) -> Self {
        let rounds = ratios.iter().zip(pinned);
        let slowed = rounds.filter(|(ratio, slowdown)| ratio.is_finite() && **slowdown > least);
        Self::of(
            slowed.map(|(ratio, _)| (*ratio, 1.0)).collect(),
            target,
            needed,
        )
    }

    /// From each round's part and whole.
    fn of(rounds: Vec<(f64, f64)>, target: f64, needed: usize) -> Self {
        let share_of = |(part, whole): (f64, f64)| (whole > 0.0).then(|| part / whole);
        let sums = (rounds.iter()).fold((0.0, 0.0), |sums, round| {
            (sums.0 + round.0, sums.1 + round.1)
        });
        let share = share_of(sums);
        Self {
            rounds: rounds.len(),
            share,
            by_round: Spread::of(rounds.iter().copied().filter_map(share_of)),
            target,
            met: (share.filter(|_| rounds.len() >= needed)).map(|share| share >= target),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(share) = self.share else {
            return f.write_str("nothing to measure");
        };
        let outcome = match self.met {
            Some(true) => "met",
            Some(false) => "MISSED",
            None => "not judged",
        };
        write!(
            f,
            "{:.1}% over {} rounds; by round {}. Target {:.0}%: {outcome}",
            share * 100.0,
            self.rounds,
            Spread::show(self.by_round, 100.0, 0),
            self.target * 100.0,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slowed_rounds_count_and_it_takes_twenty() {
        for (slowed, met) in [(19, None), (20, Some(true))] {
            let rounds = |noisy, calm| [vec![noisy; slowed], vec![calm; 9]].concat();
            let [pinned, placebo, cotenant] =
                [(2.0, 1.5), (5.0, 1.5), (1.5, 9.0)].map(|(noisy, calm)| rounds(noisy, calm));
            let verdict = Verdict::removed(&pinned, &placebo, &cotenant);
            assert_eq!(
                (verdict.rounds, verdict.share, verdict.met),
                (slowed, Some(0.875), met)
            );
        }
    }

    #[test]
    fn a_placebo_that_was_not_slowed_proves_nothing() {
        let verdict = Verdict::removed(&[2.0; 20], &[0.9; 20], &[1.0; 20]);
        assert_eq!((verdict.share, verdict.met), (None, None));
    }

    #[test]
    fn one_bad_round_among_good_ones_is_not_passed_over() {
        let verdict = Verdict::kept(&[1.0, 1.0, 0.2, 1.0, 1.0], HARMLESS_SPEED);
        assert_eq!(verdict.met, Some(false));
    }
}
