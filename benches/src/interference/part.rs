//! The four experiments, and their rounds.

use super::arm::{Arm, Processes, Setup, Turn};
use super::stranger;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use serde::Serialize;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// The job sweeps a heap in its noisy phases
    Natural,
    /// The job evicts the service's lines on purpose in its noisy phases
    Induced,
    /// The job only computes
    Harmless,
    /// The job only computes, and an unmanaged thread thrashes the service's cache
    Stranger,
}

/// Every arm's turns, in the order of the rounds.
#[derive(Serialize)]
pub struct Results {
    pub arms: Vec<Series>,
    /// The CPU time of all daemons that were out of turn, over wall time.
    pub idle_daemons_cpus: f64,
}

#[derive(Serialize)]
pub struct Series {
    pub arm: Arm,
    pub turns: Vec<Turn>,
}

impl Part {
    pub fn title(self) -> &'static str {
        match self {
            Self::Natural => "natural interference",
            Self::Induced => "induced interference",
            Self::Harmless => "a harmless job",
            Self::Stranger => "a harmless job, with interference induced by a stranger",
        }
    }

    pub fn has_phases(self) -> bool {
        matches!(self, Self::Natural | Self::Induced)
    }

    pub fn arms(self) -> &'static [Arm] {
        match self {
            Self::Natural | Self::Induced => {
                &[Arm::Alone, Arm::Pinned, Arm::Placebo, Arm::Cotenant]
            }
            Self::Harmless => &[Arm::Pinned, Arm::Cotenant],
            Self::Stranger => &[Arm::Alone, Arm::Pinned, Arm::Cotenant],
        }
    }

    /// With a harmless job every round counts, so half as many do.
    pub fn rounds(self, asked: usize) -> usize {
        match self.has_phases() {
            true => asked,
            false => asked.div_ceil(2),
        }
    }

    fn job(self, phase: Duration, file: &Path) -> Vec<OsString> {
        let phase = format!("--phase={}ns", phase.as_nanos()).into();
        match self {
            Self::Natural => vec!["phased".into(), phase],
            Self::Induced => vec!["phased".into(), phase, "--evict".into(), file.into()],
            Self::Harmless | Self::Stranger => vec!["compute".into()],
        }
    }

    /// Starts all the arms, warms them up, and gives each one turn a round in shuffled order.
    pub fn measure(self, setup: &Setup, arms: &[Arm], rounds: usize) -> anyhow::Result<Results> {
        // One file for all arms, so that none is luckier in how its pages fall in the cache.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
        let file = folder.path().join("working-set");
        let job = self.job(setup.phase, &file);
        let start = |arm: &Arm| Processes::start(setup, *arm, &file, &job);
        let mut running = arms.iter().map(start).collect::<Result<Vec<_>, _>>()?;
        let turn = |processes: &mut Processes, arm, length, seed| match self == Self::Stranger
            && arm != Arm::Alone
        {
            true => stranger::beside(setup, &file, seed, || processes.turn(length)),
            false => processes.turn(length),
        };
        for (processes, arm) in running.iter_mut().zip(arms) {
            if processes.daemon_time().is_some() && !setup.warmup.is_zero() {
                turn(processes, *arm, setup.warmup, u64::MAX)?;
            }
        }

        let empty = |arm: &Arm| Series {
            arm: *arm,
            turns: Vec::new(),
        };
        let mut series: Vec<_> = arms.iter().map(empty).collect();
        let (mut order, mut random) = (Vec::from_iter(0..arms.len()), SmallRng::seed_from_u64(1));
        let (began, mut idle_time) = (Instant::now(), Duration::ZERO);
        for round in 0..rounds as u64 {
            order.shuffle(&mut random);
            for &at in &order {
                let before = daemon_time_except(&running, at);
                let measured = turn(&mut running[at], arms[at], setup.turn, round)?;
                series[at].turns.push(measured);
                idle_time += daemon_time_except(&running, at).saturating_sub(before);
            }
        }
        Ok(Results {
            arms: series,
            idle_daemons_cpus: idle_time.div_duration_f64(began.elapsed()),
        })
    }
}

fn daemon_time_except(running: &[Processes], in_turn: usize) -> Duration {
    let others = running.iter().enumerate().filter(|(at, _)| *at != in_turn);
    others.filter_map(|(_, other)| other.daemon_time()).sum()
}

impl Results {
    /// An arm's turns. None, if the part has no such arm.
    pub fn turns(&self, arm: Arm) -> &[Turn] {
        let series = self.arms.iter().find(|series| series.arm == arm);
        series.map_or(&[], |series| &series.turns)
    }

    /// One arm's figure over another's, round by round. It is NaN where either lacks the figure.
    pub fn ratios(&self, arm: Arm, base: Arm, figure: fn(&Turn) -> Option<f64>) -> Vec<f64> {
        let rounds = self.turns(arm).iter().zip(self.turns(base));
        let ratio = |(turn, base)| Some(figure(turn)? / figure(base)?);
        rounds.map(|pair| ratio(pair).unwrap_or(f64::NAN)).collect()
    }

    /// An arm's mean service time over that of the service alone, round by round.
    pub fn slowdowns(&self, arm: Arm) -> Vec<f64> {
        self.ratios(arm, Arm::Alone, |turn| turn.service.service_time.mean_us)
    }
}

impl Turn {
    /// The job's units a second.
    pub fn speed(&self) -> Option<f64> {
        self.job.map(|job| job.units as f64 / job.elapsed_us * 1e6)
    }

    /// The job's CPU time over wall time.
    pub fn job_cpus(&self) -> Option<f64> {
        self.job.map(|job| job.cpu_us / job.elapsed_us)
    }

    pub fn quiet_speed(&self) -> Option<f64> {
        self.job?.quiet.map(phase_speed)
    }

    pub fn noisy_speed(&self) -> Option<f64> {
        self.job?.noisy.map(phase_speed)
    }
}

fn phase_speed(part: cotenant_experiment::PhaseReading) -> f64 {
    part.units as f64 / part.elapsed_us * 1e6
}
