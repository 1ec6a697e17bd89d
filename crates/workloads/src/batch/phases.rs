//! A phased job's clock. It runs in wall time, whether or not the job has a CPU.

use std::time::Duration;

/// What a job is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It only computes.
    Quiet,
    /// It uses memory.
    Noisy,
}

impl Phase {
    /// The phase after `elapsed`, if each lasts for `length`.
    pub(super) fn at(elapsed: Duration, length: Duration) -> Self {
        match elapsed.as_nanos() / length.as_nanos() % 2 {
            0 => Self::Quiet,
            _ => Self::Noisy,
        }
    }

    /// How much of `elapsed` was of this kind.
    pub(super) fn time_within(self, elapsed: Duration, length: Duration) -> Duration {
        let (all, length) = (elapsed.as_nanos(), length.as_nanos());
        let quiet = all / (2 * length) * length + length.min(all % (2 * length));
        let quiet = Duration::from_nanos(quiet as u64);
        match self {
            Self::Quiet => quiet,
            Self::Noisy => elapsed - quiet,
        }
    }
}

#[test]
fn phases_alternate_by_the_clock_and_the_quiet_one_comes_first() {
    use Phase::{Noisy, Quiet};
    let ms = Duration::from_millis;
    for (elapsed, phase, times) in [
        (0, Quiet, [0, 0]),
        (49, Quiet, [49, 0]),
        (50, Noisy, [50, 0]),
        (99, Noisy, [50, 49]),
        (210, Quiet, [110, 100]),
    ] {
        assert_eq!(Phase::at(ms(elapsed), ms(50)), phase);
        let spent = [Quiet, Noisy].map(|kind| kind.time_within(ms(elapsed), ms(50)));
        assert_eq!(spent, times.map(ms));
    }
}
