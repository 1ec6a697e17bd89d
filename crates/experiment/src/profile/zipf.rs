//! The hot set of a store whose items' popularity follows Zipf's law (the paper's appendix A).
//!
//! The `k` most popular of `n` items get the share `H(k) / H(n)` of the requests, where `H(k)` is the
//! sum of `1 / i^s` for `i` from 1 to `k`.

use crate::unit::Unit;
use serde::Serialize;
use std::fmt;

/// Terms past this one are summed by the Euler-Maclaurin formula, whose error is then under 1e-12.
const SUMMED: u64 = 1000;

/// The fewest items of a store that get a share of its requests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HotSet {
    /// All the store's items.
    pub items: u64,
    /// Their size together.
    pub bytes: u64,
    /// The skew. At 0 all items are as popular.
    pub exponent: f64,
    /// The share of the requests.
    pub share: f64,
    /// How many items get it.
    pub hot_items: u64,
    /// Their size, if popularity has nothing to do with size.
    pub hot_bytes: u64,
}

impl HotSet {
    pub(super) fn estimate(items: u64, bytes: u64, exponent: f64, share: f64) -> Self {
        let wanted = share * harmonic(items, exponent);
        // At a steep skew the last items add less than rounding takes.
        let mut too_few = if share < 1.0 { 0 } else { items - 1 };
        let mut enough = items;
        while enough - too_few > 1 {
            let middle = too_few + (enough - too_few) / 2;
            match harmonic(middle, exponent) >= wanted {
                true => enough = middle,
                false => too_few = middle,
            }
        }
        let hot_bytes = (u128::from(bytes) * u128::from(enough) / u128::from(items)) as u64;
        Self {
            items,
            bytes,
            exponent,
            share,
            hot_items: enough,
            hot_bytes,
        }
    }
}

fn harmonic(count: u64, exponent: f64) -> f64 {
    let term = |at: f64| at.powf(-exponent);
    let head: f64 = (1..=count.min(SUMMED)).map(|at| term(at as f64)).sum();
    if count <= SUMMED {
        return head;
    }
    let (from, to, rise) = (SUMMED as f64, count as f64, 1.0 - exponent);
    // In this form the integral loses no digits near an exponent of 1.
    let integral = match rise == 0.0 {
        true => (to / from).ln(),
        false => from.powf(rise) * (rise * (to / from).ln()).exp_m1() / rise,
    };
    let slope = |at: f64| -exponent * term(at) / at;
    head + integral + (term(to) - term(from)) / 2.0 + (slope(to) - slope(from)) / 12.0
}

impl fmt::Display for HotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |items: u64| Unit::Rate.brief(items as f64);
        let size = |bytes: u64| Unit::Bytes.brief(bytes as f64);
        write!(
            f,
            "With a Zipf exponent of {}, {}% of requests go to a hot set of {} ({} items), out of {} \
             ({} items).",
            self.exponent,
            (self.share * 1e8).round() / 1e6,
            size(self.hot_bytes),
            count(self.hot_items),
            size(self.bytes),
            count(self.items),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_papers_two_stores_have_the_papers_hot_sets() {
        for (items, size, hot, unit) in [
            (44_200_000, 2.31, 1.0, 1 << 30),
            (65_000, 3.47, 2.0, 1 << 20),
        ] {
            let set = HotSet::estimate(items, (size * f64::from(unit)) as u64, 0.99, 0.95);
            assert!(
                (set.hot_bytes as f64 / f64::from(unit) - hot).abs() < 0.02,
                "{set}"
            );
        }
    }

    #[test]
    fn the_estimate_is_what_adding_every_term_gives() {
        for exponent in [0.0, 0.5, 0.99, 1.0 - 1e-12, 1.0, 1.3, 4.0] {
            let terms = || (1..=50_001).map(|at| f64::from(at).powf(-exponent));
            let (all, mut sum) = (terms().sum::<f64>(), 0.0);
            assert!((harmonic(50_001, exponent) / all - 1.0).abs() < 1e-11);
            let last = terms().position(|term| {
                sum += term;
                sum >= 0.95 * all
            });
            let set = HotSet::estimate(50_001, 1, exponent, 0.95);
            assert_eq!(set.hot_items, last.unwrap() as u64 + 1, "{exponent}");
        }
    }

    #[test]
    fn a_store_may_have_one_item_or_more_than_could_be_counted() {
        assert_eq!(HotSet::estimate(1, 64, 0.99, 0.95).hot_bytes, 64);
        assert_eq!(HotSet::estimate(1 << 50, 64, 4.0, 1.0).hot_items, 1 << 50);
        let uniform = HotSet::estimate(1 << 50, 1 << 60, 0.0, 0.25);
        assert!((uniform.hot_bytes as f64 / 2f64.powi(58) - 1.0).abs() < 1e-9);
    }
}
