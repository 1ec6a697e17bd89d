//! A short trial of several working sets, to find the one that the job slows most.

use super::arm::{Arm, Setup};
use super::part::Part;
use cotenant_experiment::Spread;
use serde::Serialize;
use std::time::Duration;

const PHASE: Duration = Duration::from_millis(100);
const ROUNDS: usize = 3;

#[derive(Serialize)]
pub struct Candidate {
    pub working_set_bytes: u64,
    /// Pinned apart against alone: the median of the rounds.
    pub slowdown: f64,
}

pub fn run(setup: &Setup) -> anyhow::Result<Vec<Candidate>> {
    eprintln!("Looking for the most sensitive working set");
    let (l2, llc) = (setup.caches.l2, setup.caches.llc);
    let mut sizes = [l2 / 2, 2 * l2, llc / 8, llc / 4, llc / 2].to_vec();
    sizes.sort_unstable();
    sizes.dedup();
    let trial = |working_set| {
        let setup = Setup {
            working_set,
            phase: PHASE,
            turn: 2 * PHASE,
            ..setup.clone()
        };
        let results = Part::Natural.measure(&setup, &[Arm::Alone, Arm::Pinned], ROUNDS)?;
        let slowdown = Spread::of(results.slowdowns(Arm::Pinned));
        Ok(Candidate {
            working_set_bytes: working_set,
            slowdown: slowdown.map_or(f64::NAN, |spread| spread.median),
        })
    };
    sizes.into_iter().map(trial).collect()
}

pub fn most_sensitive(candidates: &[Candidate]) -> Option<u64> {
    let most = (candidates.iter()).max_by(|a, b| a.slowdown.total_cmp(&b.slowdown));
    most.map(|candidate| candidate.working_set_bytes)
}
