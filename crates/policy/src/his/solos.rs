//! What a foreground does alone, in each of its phases (section 5.1), and how much its readings vary.

use crate::profiler::{PHASE_CHANGE, Profile, ratio};

/// How many phases are remembered.
const PHASES: usize = 6;
/// How many differences between readings are kept, and how few say nothing.
const SAMPLES: usize = 15;
const FEW: usize = 3;

#[derive(Clone, Copy)]
struct Solo {
    profile: Profile,
    /// How many readings it is the mean of, and in which solo run they were made.
    readings: u32,
    run: u32,
}

/// Without counters, all phases look alike.
#[derive(Default)]
pub(super) struct Solos {
    known: [Option<Solo>; PHASES],
    next: usize,
}

impl Solos {
    fn place_of(&self, profile: &Profile) -> Option<usize> {
        let distance = |(place, solo): (usize, &Option<Solo>)| {
            let change = ratio(profile.signature(), solo.as_ref()?.profile.signature());
            Some((place, change.map_or(0.0, |ratio| (ratio - 1.0).abs())))
        };
        let distances = self.known.iter().enumerate().filter_map(distance);
        let (place, least) = distances.min_by(|a, b| a.1.total_cmp(&b.1))?;
        (least < PHASE_CHANGE).then_some(place)
    }

    /// Its profile alone, in the phase that this one is from.
    pub fn like(&self, profile: &Profile) -> Option<Profile> {
        Some(self.known[self.place_of(profile)?]?.profile)
    }

    /// Takes in a reading from a solo run, which replaces any from an earlier one.
    pub fn learn(&mut self, profile: Profile, run: u32) {
        let place = self.place_of(&profile).unwrap_or_else(|| {
            self.next = (self.next + 1) % PHASES;
            self.known[self.next] = None;
            self.next
        });
        let old = self.known[place].filter(|old| old.run == run);
        let readings = old.map_or(0, |old| old.readings) + 1;
        let profile = old.map_or(profile, |old| old.profile.towards(&profile, readings));
        self.known[place] = Some(Solo {
            profile,
            readings,
            run,
        });
    }
}

/// A service's requests differ, so its speed varies with no interference at all.
#[derive(Default)]
pub(super) struct Noise {
    last: Option<f64>,
    differences: [f64; SAMPLES],
    count: usize,
}

impl Noise {
    /// `is_comparable` is whether the isolation was the same for the reading before.
    pub fn follow(&mut self, speed: Option<f64>, is_comparable: bool) {
        let before = std::mem::replace(&mut self.last, speed);
        if let Some((old, new)) = before.zip(speed).filter(|_| is_comparable) {
            self.differences[self.count % SAMPLES] = 2.0 * (new - old).abs() / (new + old);
            self.count += 1;
        }
    }

    /// About one reading's standard deviation, as a share. A median passes over real changes.
    pub fn deviation(&self) -> Option<f64> {
        let (mut all, count) = (self.differences, self.count.min(SAMPLES));
        all[..count].sort_unstable_by(f64::total_cmp);
        (count >= FEW).then(|| all[count / 2])
    }
}
