//! One task's statistics, in memory that does not grow with the run.

use crate::{Latency, Window};
use cotenant_base::Nanos;
use hdrhistogram::Histogram;

/// Percentiles are right to within 0.4%.
fn histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two digits are allowed")
}

#[inline]
fn record(histogram: &mut Histogram<u64>, latency: Nanos) {
    histogram.record(latency.0).expect("it resizes itself");
}

fn percentile(histogram: &Histogram<u64>, quantile: f64) -> Option<Nanos> {
    let middle = || histogram.median_equivalent(histogram.value_at_quantile(quantile));
    (!histogram.is_empty()).then(|| Nanos(middle()))
}

pub(crate) struct Tally {
    origin: Nanos,
    /// The requests that arrived in the measured time: those that ended in earlier windows, those in
    /// this one, and the sum of all their latencies.
    earlier: Histogram<u64>,
    window: Histogram<u64>,
    sum: u128,
    pub unanswered: u64,
    /// How many have been answered, whenever they arrived: in all, and before this window.
    pub answers: u64,
    earlier_answers: u64,
    /// Those that were answered since the policy last asked, once it has.
    probe: Option<Histogram<u64>>,
    phase: usize,
    /// Productive work and CPU time when the window began.
    mark: (f64, f64),
    pub series: Vec<Window>,
}

impl Tally {
    pub fn new(origin: Nanos) -> Self {
        Self {
            origin,
            earlier: histogram(),
            answers: 0,
            earlier_answers: 0,
            sum: 0,
            unanswered: 0,
            window: histogram(),
            probe: None,
            phase: 0,
            mark: (0.0, 0.0),
            series: Vec::new(),
        }
    }

    #[inline]
    pub fn answer(&mut self, arrived: Nanos, now: Nanos) {
        self.count(arrived, now);
        self.answers += 1;
        if let Some(probe) = &mut self.probe {
            record(probe, now - arrived);
        }
    }

    pub fn abandon(&mut self, arrived: Nanos, now: Nanos) {
        self.unanswered += u64::from(self.count(arrived, now));
    }

    #[inline]
    fn count(&mut self, arrived: Nanos, now: Nanos) -> bool {
        let counts = arrived >= self.origin;
        if counts {
            record(&mut self.window, now - arrived);
            self.sum += u128::from((now - arrived).0);
        }
        counts
    }

    pub fn take_tail(&mut self) -> Option<Nanos> {
        let probe = self.probe.get_or_insert_with(histogram);
        let tail = percentile(probe, 0.999);
        probe.reset();
        tail
    }

    pub fn saw_phase(&mut self, phase: usize) {
        self.phase = self.phase.max(phase);
    }

    /// Begins a window, with the productive work and the CPU time so far.
    pub fn open_window(&mut self, phase: usize, mark: (f64, f64)) {
        (self.phase, self.mark, self.earlier_answers) = (phase, mark, self.answers);
        self.earlier += &self.window;
        self.window.reset();
    }

    pub fn close_window(&mut self, length: Nanos, (work, time): (f64, f64), serves: bool) {
        let done = match serves {
            true => (self.answers - self.earlier_answers) as f64 * 1e9,
            false => work - self.mark.0,
        };
        self.series.push(Window {
            p999_us: percentile(&self.window, 0.999).map(Nanos::as_micros_f64),
            throughput: done / length.0 as f64,
            cpus: (time - self.mark.1) / length.0 as f64,
            phase: self.phase,
        });
    }

    pub fn arrived(&self) -> u64 {
        self.earlier.len() + self.window.len()
    }

    pub fn latency(&self) -> Latency {
        let mut all = self.earlier.clone();
        all += &self.window;
        let micros = |quantile| percentile(&all, quantile).map(Nanos::as_micros_f64);
        // Whatever ended after the last window makes one more window.
        let overtime = percentile(&self.window, 0.999).map(Nanos::as_micros_f64);
        let tails = self.series.iter().filter_map(|window| window.p999_us);
        Latency {
            mean_us: (!all.is_empty()).then(|| self.sum as f64 / all.len() as f64 / 1e3),
            p50_us: micros(0.5),
            p99_us: micros(0.99),
            p999_us: micros(0.999),
            worst_window_p999_us: tails.chain(overtime).reduce(f64::max),
        }
    }
}
