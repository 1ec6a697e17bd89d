//! Each part's arms side by side, and what they say about the targets.

use super::arm::{Arm, LEAD_IN, Setup, Turn};
use super::part::{Part, Results, Series};
use super::pilot::Candidate;
use super::verdict::{
    DISTURBED, DISTURBED_ROUNDS, HARMLESS_SPEED, QUIET_SPEED, ROUNDS_NEEDED, SLOWED, Verdict,
};
use crate::micros;
use cotenant_experiment::{Spread, Table};
use cotenant_load::Summary;
use serde::Serialize;
use std::fmt;

/// On an idle machine, a job with a CPU to itself gets at least this much of it.
const UNDISTURBED: f64 = 0.97;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    service_cpu: u32,
    job_cpu: u32,
    rate: f64,
    touches: usize,
    unmodified: bool,
    control: bool,
    phase_us: f64,
    turn_us: f64,
    lead_in_us: f64,
    warmup_us: f64,
    pub parts: Vec<Section>,
}

#[derive(Serialize)]
pub struct Section {
    part: Part,
    working_set_bytes: u64,
    pilot: Vec<Candidate>,
    /// How much interference there was.
    pinned_slowdown: Option<Spread>,
    slowdown_removed: Option<Verdict>,
    /// In its quiet phases, if it has phases.
    job_speed_kept: Verdict,
    machine_was_busy: bool,
    #[serde(flatten)]
    results: Results,
}

impl Report {
    pub fn new(setup: &Setup) -> Self {
        Self {
            version: 1,
            service_cpu: setup.service_cpu.0,
            job_cpu: setup.job_cpu.0,
            rate: setup.rate,
            touches: setup.touches,
            unmodified: setup.unmodified,
            control: setup.control,
            phase_us: micros(setup.phase),
            turn_us: micros(setup.turn),
            lead_in_us: micros(LEAD_IN),
            warmup_us: micros(setup.warmup),
            parts: Vec::new(),
        }
    }
}

impl Section {
    pub fn new(
        part: Part,
        working_set_bytes: u64,
        pilot: Vec<Candidate>,
        results: Results,
    ) -> Self {
        let [pinned, placebo, cotenant] =
            [Arm::Pinned, Arm::Placebo, Arm::Cotenant].map(|arm| results.slowdowns(arm));
        let kept = |speed| results.ratios(Arm::Cotenant, Arm::Pinned, speed);
        let had = Spread::of(results.turns(Arm::Pinned).iter().filter_map(Turn::job_cpus));
        Self {
            machine_was_busy: had.is_some_and(|cpus| cpus.median < UNDISTURBED),
            part,
            working_set_bytes,
            pilot,
            slowdown_removed: (part.has_phases())
                .then(|| Verdict::removed(&pinned, &placebo, &cotenant)),
            job_speed_kept: match part {
                Part::Harmless => Verdict::kept(&kept(Turn::speed), HARMLESS_SPEED),
                Part::Stranger => Verdict::kept_when_slowed(
                    &kept(Turn::speed),
                    &pinned,
                    DISTURBED,
                    HARMLESS_SPEED,
                    DISTURBED_ROUNDS,
                ),
                Part::Natural | Part::Induced => Verdict::kept_when_slowed(
                    &kept(Turn::quiet_speed),
                    &pinned,
                    SLOWED,
                    QUIET_SPEED,
                    ROUNDS_NEEDED,
                ),
            },
            pinned_slowdown: Spread::of(pinned),
            results,
        }
    }

    fn service_table(&self) -> Table {
        let mut table = Table::new([
            "service, µs",
            "slowdown ×",
            "mean",
            "median",
            "latency: window p99",
            "pooled p50",
            "p99",
            "p99.9",
            "unanswered",
        ]);
        for Series { arm, turns } in &self.results.arms {
            let latency = |figure: fn(&Summary) -> Option<f64>| {
                let late = |turn: &Turn| figure(&turn.service.latency).or(Some(f64::INFINITY));
                median(turns, late, 1.0, 0)
            };
            let lost = |turn: &Turn| turn.service.latency.planned - turn.service.latency.answered;
            table.row([
                arm.title().into(),
                Spread::show(Spread::of(self.results.slowdowns(*arm)), 1.0, 2),
                median(turns, |turn| turn.service.service_time.mean_us, 1.0, 1),
                median(turns, |turn| turn.service.service_time.p50_us, 1.0, 1),
                latency(|all| all.window_p99_us),
                latency(|all| all.p50_us),
                latency(|all| all.p99_us),
                latency(|all| all.p999_us),
                turns.iter().map(lost).sum::<u64>().to_string(),
            ]);
        }
        table
    }

    fn job_table(&self) -> Table {
        let mut table = Table::new([
            "job, % of pinned",
            "speed",
            "when quiet",
            "when noisy",
            "its CPU %",
            "daemon's CPU %",
        ]);
        for Series { arm, turns } in self.results.arms.iter().filter(|s| s.arm != Arm::Alone) {
            let [all, quiet, noisy] = [Turn::speed, Turn::quiet_speed, Turn::noisy_speed]
                .map(|speed| Spread::of(self.results.ratios(*arm, Arm::Pinned, speed)))
                .map(|ratios| Spread::show(ratios, 100.0, 0));
            let daemon = median(turns, |turn| turn.daemon_cpus, 100.0, 1);
            let own = median(turns, Turn::job_cpus, 100.0, 0);
            table.row([arm.title().into(), all, quiet, noisy, own, daemon]);
        }
        table
    }

    fn write_verdicts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(removed) = &self.slowdown_removed else {
            return writeln!(f, "Throughput that the job keeps: {}.", self.job_speed_kept);
        };
        if removed.rounds < ROUNDS_NEEDED {
            let rounds = self.results.turns(Arm::Pinned).len();
            let cause = match rounds < ROUNDS_NEEDED {
                true => "There were too few rounds",
                false => "The host gave too few rounds with interference",
            };
            writeln!(
                f,
                "{cause}: the pinned arm was slowed more than {SLOWED}× in {} of {rounds}, and \
                 {ROUNDS_NEEDED} are needed. Its slowdown was {}.",
                removed.rounds,
                Spread::show(self.pinned_slowdown, 1.0, 2),
            )?;
        }
        let kind = if self.part == Part::Induced {
            "induced "
        } else {
            ""
        };
        writeln!(
            f,
            "Share of the placebo's {kind}slowdown that Cotenant removes: {removed}."
        )?;
        writeln!(
            f,
            "Speed that the job keeps in its quiet phases: {}.",
            self.job_speed_kept
        )
    }
}

fn median(
    turns: &[Turn],
    figure: impl Fn(&Turn) -> Option<f64>,
    scale: f64,
    decimals: usize,
) -> String {
    let spread = Spread::of(turns.iter().filter_map(figure));
    spread.map_or("-".into(), |spread| {
        format!("{:.decimals$}", spread.median * scale)
    })
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n== {} ==\n", self.part.title())?;
        f.write_str(match self.part {
            Part::Natural => "In its noisy phases the job sweeps a heap of its own.",
            Part::Induced => "In its noisy phases the job flushes the service's lines on purpose.",
            Part::Harmless => "The job only computes.",
            Part::Stranger => {
                "The job only computes. Except when the service is alone, an unmanaged thread in \
                 its CPU's idle time\nflushes its lines and streams, at the same random moments in \
                 both arms."
            }
        })?;
        writeln!(
            f,
            " The working set is {} KiB.",
            self.working_set_bytes >> 10
        )?;
        if !self.pilot.is_empty() {
            let show = |tried: &Candidate| {
                format!(
                    "{} KiB {:.2}×",
                    tried.working_set_bytes >> 10,
                    tried.slowdown
                )
            };
            let tried: Vec<_> = self.pilot.iter().map(show).collect();
            writeln!(f, "The pilot's slowdowns: {}.", tried.join(", "))?;
        }
        writeln!(f, "\n{}\n{}", self.service_table(), self.job_table())?;
        let idle = self.results.idle_daemons_cpus * 100.0;
        writeln!(f, "Daemons that were out of turn used {idle:.2}% of a CPU.")?;
        if self.machine_was_busy {
            writeln!(
                f,
                "WARNING: other work took CPU time from the pinned job. Measure on an idle machine."
            )?;
        }
        self.write_verdicts(f)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.unmodified {
            "as an unmodified program"
        } else {
            "on the runtime"
        };
        writeln!(
            f,
            "The service is on CPU {}, in the normal class in every arm, with {} requests a second \
             of {} lines each.\nThe job is on CPU {}, {kind}.\n\
             A turn measures {} ms, and a phase lasts {} ms. Excluded as warm-up: the {} ms before \
             each turn, and\n{} s before the first round in each arm with a daemon, which keeps \
             what it has learned.\n\
             Slowdown is mean service time against alone in the same round. Tables give the median \
             of the rounds\n(and the range). Pooled figures are of one turn.",
            self.service_cpu,
            self.rate,
            self.touches,
            self.job_cpu,
            self.turn_us / 1e3,
            self.phase_us / 1e3,
            self.lead_in_us / 1e3,
            self.warmup_us / 1e6,
        )?;
        if self.control {
            writeln!(
                f,
                "This is a control: Cotenant's interference control is off."
            )?;
        }
        self.parts.iter().try_for_each(|part| write!(f, "{part}"))
    }
}
