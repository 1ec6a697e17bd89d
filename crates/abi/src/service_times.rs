//! How long a task's requests run: a histogram with eight buckets to each doubling.

use cotenant_base::Nanos;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// For how long after each question a task's requests are timed.
pub const RECORDING: Nanos = Nanos::from_millis(1000);

// `kernel/bpf/delay.bpf.c` has the same scale. It reaches from 16 ns to a second.
const BUCKETS: usize = 192;
const UNIT_BITS: u32 = 4;
const STEP_BITS: u32 = 3;

#[inline]
fn bucket_of(time: Nanos) -> usize {
    let units = time.0 >> UNIT_BITS;
    let doublings = (units | 1 << STEP_BITS).ilog2() - STEP_BITS;
    (((doublings as usize) << STEP_BITS) + (units >> doublings) as usize).min(BUCKETS - 1)
}

/// The shortest time that falls in a bucket.
fn start_of(bucket: usize) -> Nanos {
    let doublings = (bucket >> STEP_BITS).saturating_sub(1);
    Nanos(((bucket - (doublings << STEP_BITS)) as u64) << doublings << UNIT_BITS)
}

/// A histogram in shared memory, which has one writer.
#[repr(C, align(64))]
pub struct Recorder([AtomicU64; BUCKETS]);

impl Recorder {
    /// Counts a request that ran for this long.
    #[inline]
    pub fn record(&self, time: Nanos) {
        let count = &self.0[bucket_of(time)];
        count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Forgets all requests.
    pub fn clear(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }
}

/// Requests by how long they ran, since some moment in the past. On the wire it is a list of pairs:
/// a bucket's shortest time in nanoseconds, and its count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct ServiceTimes(Box<[u64; BUCKETS]>);

impl Default for ServiceTimes {
    fn default() -> Self {
        Self(Box::new([0; BUCKETS]))
    }
}

impl ServiceTimes {
    /// Counts so many requests that ran for this long.
    pub fn record(&mut self, time: Nanos, requests: u64) {
        let count = &mut self.0[bucket_of(time)];
        *count = count.saturating_add(requests);
    }

    /// Adds all that a recorder has counted.
    pub fn include(&mut self, recorder: &Recorder) {
        for (count, more) in self.0.iter_mut().zip(&recorder.0) {
            *count = count.saturating_add(more.load(Relaxed));
        }
    }

    /// The requests that have been counted since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let added = |bucket: usize| self.0[bucket].saturating_sub(earlier.0[bucket]);
        Self(Box::new(std::array::from_fn(added)))
    }

    /// How many requests there are.
    pub fn count(&self) -> u64 {
        self.0.iter().copied().fold(0, u64::saturating_add)
    }

    /// The time that this share of the requests, from 0 to 1, did not exceed. It is interpolated
    /// within a bucket, so it may be off by up to an eighth.
    pub fn quantile(&self, share: f64) -> Option<Nanos> {
        let total: f64 = self.0.iter().map(|count| *count as f64).sum();
        let (rank, mut below, mut time) = (share.clamp(0.0, 1.0) * total, 0.0, None);
        for (bucket, count) in self.filled() {
            let (start, count) = (start_of(bucket), count as f64);
            let width = (start_of(bucket + 1) - start).0 as f64;
            time = Some(start + Nanos((width * ((rank - below) / count).min(1.0)) as u64));
            below += count;
            if below >= rank {
                break;
            }
        }
        time
    }

    fn filled(&self) -> impl Iterator<Item = (usize, u64)> {
        let buckets = self.0.iter().copied().enumerate();
        buckets.filter(|(_, count)| *count > 0)
    }
}

impl From<Vec<(u64, u64)>> for ServiceTimes {
    fn from(pairs: Vec<(u64, u64)>) -> Self {
        let mut times = Self::default();
        for (time, count) in pairs {
            times.record(Nanos(time), count);
        }
        times
    }
}

impl From<ServiceTimes> for Vec<(u64, u64)> {
    fn from(times: ServiceTimes) -> Self {
        let pair = |(bucket, count)| (start_of(bucket).0, count);
        times.filled().map(pair).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_leave_no_gap_and_the_last_takes_the_rest() {
        for bucket in 0..BUCKETS {
            assert_eq!(bucket_of(start_of(bucket)), bucket);
            assert_eq!(bucket_of(start_of(bucket + 1) - Nanos(1)), bucket);
        }
        assert_eq!(bucket_of(Nanos::NEVER), BUCKETS - 1);
    }

    #[test]
    fn quantiles_are_of_the_new_requests_alone_and_survive_the_wire() {
        let mut earlier = ServiceTimes::default();
        assert_eq!(earlier.quantile(0.5), None);
        earlier.record(Nanos::from_millis(5), 10_000);
        let mut later = earlier.clone();
        (1..=1000).for_each(|micros| later.record(Nanos::from_micros(micros), 1));
        let wire = serde_json::to_string(&later).unwrap();
        let new = serde_json::from_str::<ServiceTimes>(&wire).unwrap();
        let new = new.since(&earlier);
        assert_eq!((new.count(), earlier.since(&later).count()), (1000, 0));
        for (share, micros) in [(0.0, 1.0), (0.1, 100.0), (0.5, 500.0), (1.0, 1000.0)] {
            let error = new.quantile(share).unwrap().as_micros_f64() / micros - 1.0;
            assert!(error.abs() < 0.07, "{share}: {error}");
        }
    }
}
