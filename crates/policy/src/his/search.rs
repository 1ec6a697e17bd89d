//! Choosing a technique, and searching its levels (section 5.2.2).
//!
//! A technique is tightened by a level a beat until the contention is tolerable. If its levels run out
//! first, the mildest that did about as well as any stays, which may be none, and the next technique
//! has its turn. While there is next to no contention, levels are given back, software's first.

use super::contention::{Contention, TOLERATED};
use super::technique::{LEVELS, Levels, Means, Technique};
use crate::profiler::{Resource, SUCCESSIVE};

/// Contentions that differ by less than this are as good as each other.
const AS_GOOD: f64 = 0.02;
/// Under this, some isolation may be needless.
const CALM: f64 = TOLERATED / 2.0;
/// In beats: the calm before a level is given back, and the rest after every technique has failed.
/// Each grows when it proves too short, up to the longest.
const PATIENCE: u32 = 5;
const REST: u32 = 50;
const LONGEST: u32 = 1600;

/// One technique's turn.
struct Attempt {
    technique: Technique,
    over: Resource,
    /// The contention at each level that has been tried.
    found: [Option<f64>; LEVELS],
}

impl Attempt {
    fn mildest(&self, doubt: f64) -> u32 {
        let best = self.found.iter().flatten().fold(f64::MAX, |a, b| a.min(*b));
        let is_as_good = |found: &Option<f64>| found.is_some_and(|it| it <= best + AS_GOOD + doubt);
        self.found.iter().position(is_as_good).unwrap_or(0) as u32
    }
}

pub(super) enum Outcome {
    Unchanged,
    /// A technique has a higher level, or a lower.
    Moved {
        technique: Technique,
        tighter: bool,
    },
    /// No technique helped enough, and it has rested. The solo run may be out of date.
    Baffled,
}

pub(super) struct Search {
    pub levels: Levels,
    attempt: Option<Attempt>,
    tried: [bool; Technique::ALL.len()],
    /// What the latest readings in a row found contended, or that nothing was, and their number.
    streak: (Option<Resource>, u32),
    /// Whether the last move gave a level back.
    loosened: bool,
    patience: u32,
    rest: u32,
    rested: u32,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            levels: Levels::default(),
            attempt: None,
            tried: Default::default(),
            streak: (None, 0),
            loosened: false,
            patience: PATIENCE,
            rest: REST,
            rested: 0,
        }
    }
}

impl Search {
    pub fn isolates(&self) -> bool {
        self.levels != Levels::default()
    }

    /// Whether hardware has had its turn, or is not needed.
    pub fn is_past_hardware(&self, contention: &Contention, means: &Means) -> bool {
        let turn = self.attempt.as_ref().map(|attempt| attempt.technique);
        let next = || {
            self.choose(contention, means)
                .filter(|_| contention.level >= TOLERATED)
        };
        !turn.or_else(next).is_some_and(Technique::is_hardware)
    }

    /// Gives the techniques that have failed another turn, as the tasks have changed.
    pub fn reconsider(&mut self) {
        (self.tried, self.patience) = (Default::default(), PATIENCE);
    }

    pub fn step(&mut self, contention: &Contention, means: &Means) -> Outcome {
        let contended = (contention.level >= TOLERATED).then_some(contention.over);
        let agrees = self.streak.0 == contended && (contended.is_some() || contention.level < CALM);
        self.streak = (
            contended,
            u32::from(agrees) * self.streak.1.min(LONGEST) + 1,
        );
        if contended.is_none() {
            if self.attempt.take().is_some() {
                (self.tried, self.rest) = (Default::default(), REST);
            }
            return self.loosen();
        }
        if self.attempt.is_none() {
            if self.streak.1 < SUCCESSIVE {
                return Outcome::Unchanged;
            }
            if std::mem::take(&mut self.loosened) {
                self.patience = (self.patience * 4).min(LONGEST);
            }
            let Some(technique) = self.choose(contention, means) else {
                return self.wait();
            };
            self.attempt = Some(Attempt {
                technique,
                over: contention.over,
                found: [None; LEVELS],
            });
        }
        self.tighten(contention, means)
    }

    fn choose(&self, contention: &Contention, means: &Means) -> Option<Technique> {
        let has_room = |it: Technique| self.levels[it as usize] < means.highest(it);
        let candidates = Technique::against(contention).iter().copied();
        (candidates.filter(|it| !self.tried[*it as usize])).find(|it| has_room(*it))
    }

    fn tighten(&mut self, contention: &Contention, means: &Means) -> Outcome {
        let attempt = self.attempt.as_mut().expect("one is under way");
        let (technique, level) = (attempt.technique, self.levels[attempt.technique as usize]);
        attempt.found[level as usize] = Some(contention.level);
        let is_misaimed = contention.over != attempt.over && self.streak.1 >= SUCCESSIVE;
        if level < means.highest(technique) && !is_misaimed {
            return self.set(technique, means.above(technique, level));
        }
        let mildest = attempt.mildest(contention.doubt);
        (self.attempt, self.tried[technique as usize]) = (None, true);
        self.streak.1 = 0;
        self.set(technique, mildest)
    }

    fn loosen(&mut self) -> Outcome {
        let in_use = |it: &Technique| self.levels[*it as usize] > 0;
        let last = Technique::ALL.into_iter().rfind(in_use);
        let Some(technique) = last.filter(|_| self.streak.1 > self.patience) else {
            return Outcome::Unchanged;
        };
        if std::mem::replace(&mut self.loosened, true) {
            self.patience = (self.patience / 2).max(PATIENCE);
        }
        (self.streak.1, self.tried) = (0, Default::default());
        self.set(technique, self.levels[technique as usize] - 1)
    }

    fn wait(&mut self) -> Outcome {
        self.rested += 1;
        if self.rested < self.rest {
            return Outcome::Unchanged;
        }
        (self.rested, self.rest) = (0, (self.rest * 2).min(LONGEST));
        (self.tried, self.streak.1) = (Default::default(), 0);
        Outcome::Baffled
    }

    fn set(&mut self, technique: Technique, level: u32) -> Outcome {
        match std::mem::replace(&mut self.levels[technique as usize], level) {
            old if old == level => Outcome::Unchanged,
            old => Outcome::Moved {
                technique,
                tighter: level > old,
            },
        }
    }
}
