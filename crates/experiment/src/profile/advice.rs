//! Reading a curve of tail latency (the paper's sections 5.1 and 5.2). Nothing here does I/O.
//!
//! Two tails count as the same if they differ by no more than the tolerance and the noise together.

use crate::Spread;
use serde::Serialize;

/// Each setting, rising, with its tail over the rounds.
pub(super) type Curve<'a> = &'a [(u64, Spread)];

/// How many ways to give the service.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recommendation {
    /// The low end of the flat range, and one more in case the real load is not the profile's.
    pub lc_ways: u64,
    /// The fewest ways with which the tail is as good as at its best.
    pub flat_from: u64,
    /// The most.
    pub flat_to: u64,
    /// The first setting past those at which every round had a worse tail.
    pub worse_from: Option<u64>,
    /// The share by which a tail in the flat range may be above the best.
    pub margin: f64,
    /// What that split does to the tail, against a shared cache.
    pub verdict: Option<Verdict>,
}

/// What partitioning does to the tail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It is lower by more than the margin.
    Helps,
    /// It is within the margin.
    NoDifference,
    /// It is higher by more than the margin.
    Hurts,
}

impl Verdict {
    /// `gain` is the tail in a shared cache, as a multiple of that in a partitioned one.
    pub(super) fn of(gain: f64, margin: f64) -> Self {
        match gain {
            _ if gain > 1.0 + margin => Self::Helps,
            _ if 1.0 / gain > 1.0 + margin => Self::Hurts,
            _ => Self::NoDifference,
        }
    }
}

/// The typical share by which a median is above its best round. Stalls only ever lengthen a tail,
/// so the worst round says more about the host than about the median.
pub(super) fn noise(tails: impl IntoIterator<Item = Spread>) -> f64 {
    let shares = tails.into_iter().map(|tail| 1.0 - tail.min / tail.median);
    Spread::of(shares).map_or(0.0, |shares| shares.median)
}

/// `most` is the most ways that the service can have. `None` if no setting had a finite tail.
pub(super) fn recommend(curve: Curve<'_>, most: u64, tolerance: f64) -> Option<Recommendation> {
    let tails = || {
        curve
            .iter()
            .map(|(_, tail)| *tail)
            .filter(|tail| tail.median.is_finite())
    };
    let best = tails().map(|tail| tail.median).reduce(f64::min)?;
    let margin = tolerance + noise(tails());
    let limit = best * (1.0 + margin);
    // A setting with one good round may be bad by noise, and does not end the range.
    let mut stretches = curve.split(|(_, tail)| tail.min > limit || tail.median.is_infinite());
    let stretch = stretches.find(|it| it.iter().any(|(_, tail)| tail.median == best))?;
    let mut flat = stretch.iter().filter(|(_, tail)| tail.median <= limit);
    let flat_from = flat.next()?.0;
    let flat_to = flat.next_back().map_or(flat_from, |(ways, _)| *ways);
    let is_worse =
        |(ways, tail): &&(u64, Spread)| *ways > flat_to && tail.min > best * (1.0 + tolerance);
    let worse_from = curve.iter().find(is_worse).map(|(ways, _)| *ways);
    let next = curve.iter().find(|(ways, _)| *ways == flat_from + 1);
    let has_slack = flat_from < most && next.is_none_or(|(_, tail)| tail.median <= limit);
    Some(Recommendation {
        lc_ways: flat_from + u64::from(has_slack),
        flat_from,
        flat_to,
        worse_from,
        margin,
        verdict: None,
    })
}

/// The last setting up to which every ratio of a tail to the service's own is within the margin.
pub(super) fn holds_up_to(ratios: &[(u64, f64)], margin: f64) -> Option<u64> {
    let held = ratios
        .iter()
        .take_while(|(_, ratio)| *ratio <= 1.0 + margin);
    held.last().map(|(setting, _)| *setting)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ways from 1, each with rounds that lie this share either side of its median.
    fn curve(medians: &[f64], swing: f64) -> Vec<(u64, Spread)> {
        let rounds =
            |median: &f64| Spread::of([1.0 - swing, 1.0, 1.0 + swing].map(|it| it * median));
        (1..).zip(medians.iter().filter_map(rounds)).collect()
    }

    /// The ways, the flat range, and where it gets worse.
    fn read(curve: Curve<'_>) -> (u64, [u64; 2], Option<u64>) {
        let it = recommend(curve, curve.last().unwrap().0, 0.1).unwrap();
        (it.lc_ways, [it.flat_from, it.flat_to], it.worse_from)
    }

    #[test]
    fn a_u_gives_its_low_end_plus_one_and_a_warning() {
        let u = [
            900., 240., 156., 152., 150., 151., 153., 158., 190., 260., 520.,
        ];
        assert_eq!(read(&curve(&u, 0.02)), (4, [3, 8], Some(9)));
    }

    #[test]
    fn a_flat_curve_needs_two_ways() {
        assert_eq!(
            read(&curve(&[50., 52., 49., 51., 50.], 0.02)),
            (2, [1, 5], None)
        );
    }

    #[test]
    fn noise_widens_the_range_and_raises_no_warning() {
        let medians = [400., 120., 115., 170., 100., 124., 140.];
        assert_eq!(read(&curve(&medians, 0.25)), (3, [2, 6], None));
        assert_eq!(read(&curve(&medians, 0.01)), (5, [5, 5], Some(6)));
    }

    #[test]
    fn a_setting_that_was_measured_to_be_bad_is_never_recommended() {
        let split = curve(&[400., 100., f64::INFINITY, 100.], 0.02);
        assert_eq!(read(&split), (2, [2, 2], Some(3)));
        let mut lucky_once = curve(&[100., 300., 400.], 0.0);
        lucky_once[1].1.min = 105.;
        assert_eq!(read(&lucky_once), (1, [1, 1], Some(3)));
    }

    #[test]
    fn a_stalled_round_does_not_widen_the_range() {
        let mut stalled = curve(&[130., 100., 100.], 0.01);
        stalled
            .iter_mut()
            .for_each(|(_, tail)| tail.max = f64::INFINITY);
        assert_eq!(read(&stalled), (3, [2, 3], None));
    }

    #[test]
    fn a_falling_curve_gets_all_there_is_and_a_rising_one_no_slack() {
        assert_eq!(
            read(&curve(&[800., 400., 200., 100.], 0.02)),
            (4, [4, 4], None)
        );
        assert_eq!(
            read(&curve(&[100., 200., 400., 800.], 0.02)),
            (1, [1, 1], Some(2))
        );
    }

    #[test]
    fn the_slack_is_one_way_however_sparse_the_sweep() {
        let mut sparse = curve(&[300., 100., 300.], 0.0);
        sparse.iter_mut().for_each(|(ways, _)| *ways *= 4);
        assert_eq!(read(&sparse), (9, [8, 8], Some(12)));
    }

    #[test]
    fn overload_is_never_flat() {
        let never = f64::INFINITY;
        assert_eq!(
            read(&curve(&[never, 90., 91., never], 0.02)),
            (3, [2, 3], Some(4))
        );
        assert_eq!(recommend(&curve(&[never, never], 0.02), 2, 0.1), None);
        assert_eq!(recommend(&[], 2, 0.1), None);
    }

    #[test]
    fn isolation_holds_only_up_to_its_first_failure() {
        assert_eq!(
            holds_up_to(&[(1, 0.9), (2, 1.1), (4, 1.5), (8, 1.0)], 0.15),
            Some(2)
        );
        assert_eq!(holds_up_to(&[(1, f64::NAN), (2, 1.0)], 0.15), None);
    }
}
