//! A last-level cache, shared way by way.
//!
//! A task spreads what it would keep over the ways that it may use. Where a way is asked for more
//! than it holds, every task keeps the same share of its wish. That does not depend on how many CPUs
//! a task has, as the Caladan paper observes in section 4.1. Its misses grow with the part of its
//! hot set that it loses.

use crate::{Machine, Profile};

/// How many times as often each tenant misses as it would alone. A tenant is a profile and a mask.
pub(crate) fn miss_factors(machine: &Machine, tenants: &[(Profile, u32)]) -> Vec<f64> {
    let size = machine.cache_size as f64;
    let way_size = size / f64::from(machine.cache_ways);
    let ways = |mask: u32| (0..machine.cache_ways as usize).filter(move |way| mask >> way & 1 == 1);
    let mut wished = [0.0; 32];
    for (profile, mask) in tenants {
        let each = profile.cache as f64 / ways(*mask).count() as f64;
        ways(*mask).for_each(|way| wished[way] += each);
    }
    let factor = |(profile, mask): &(Profile, u32)| {
        let hot = profile.hot.unwrap_or(u64::MAX).min(profile.cache);
        if hot == 0 {
            return 1.0;
        }
        let shares = ways(*mask).map(|way| (way_size / wished[way]).min(1.0));
        let kept = shares.sum::<f64>() / ways(*mask).count().max(1) as f64;
        let alone = size.min(hot as f64) / profile.cache as f64;
        1.0 + (profile.uncached_misses - 1.0) * (1.0 - kept / alone).max(0.0)
    };
    tenants.iter().map(factor).collect()
}

#[test]
fn a_stream_evicts_a_service_unless_their_ways_are_disjoint() {
    let machine = Machine::default();
    let wishing = |cache, uncached_misses| Profile {
        cache,
        uncached_misses,
        ..Profile::default()
    };
    let service = wishing(machine.cache_size / 2, 3.0);
    let stream = wishing(machine.cache_size * 7 / 2, 1.0);
    let factor = |ours, theirs| miss_factors(&machine, &[(service, ours), (stream, theirs)])[0];
    let low = |ways: u32| (1 << ways) - 1;
    assert!((factor(!0, !0) - 2.5).abs() < 1e-9);
    assert!((factor(low(10), !low(10)) - 1.0).abs() < 1e-9);
    assert!((factor(low(5), !low(5)) - 2.0).abs() < 1e-9);
    let mut frugal = service;
    frugal.hot = Some(service.cache / 2);
    assert!((miss_factors(&machine, &[(frugal, low(5))])[0] - 1.0).abs() < 1e-9);
}
