//! Random machines, histories and faults under every policy, checked against books kept from the
//! commands alone.

mod checks;
mod counting;
mod history;
mod recovery;
mod signals;
mod world;

use cotenant_policy::PolicyName;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use world::World;

/// Cases for each policy are multiplied by `$COTENANT_TEST_EFFORT`.
fn try_histories(name: PolicyName, cases: u32) {
    let effort = std::env::var("COTENANT_TEST_EFFORT").map_or(1, |text| text.parse().unwrap());
    let mut runner = TestRunner::new(ProptestConfig {
        cases: cases * effort,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    });
    let events = prop::collection::vec(history::event(), 1..250);
    let outcome = runner.run(&(history::machine(), events), |(topology, events)| {
        let mut world = World::new(name, &topology);
        for event in events {
            world.happen(event);
            world.checked_tick();
        }
        world.recover();
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{name}: {failure}");
    }
}

#[test]
fn no_history_breaks_an_invariant_of_caladan() {
    try_histories(PolicyName::Caladan, 100);
}

#[test]
fn no_history_breaks_an_invariant_of_a_baseline() {
    for &name in PolicyName::ALL {
        if ![PolicyName::Caladan, PolicyName::His].contains(&name) {
            try_histories(name, 16);
        }
    }
}

#[test]
fn no_history_breaks_an_invariant_of_his() {
    try_histories(PolicyName::His, 60);
}
