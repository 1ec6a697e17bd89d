//! A small host with a cache that empties and fills gradually, driven as the sleeping daemon does.

use cotenant_base::{Class, CpuId, CpuSet, Nanos, Share, TaskId, TaskSpec, Topology};
use cotenant_policy::{Allocator, Kind, Policy, PolicyName, Served, Settings, Signals};

const STEP: Nanos = Nanos::from_micros(250);
const USUAL_COST: f64 = 20_000.0;

pub const fn ms(millis: u64) -> Nanos {
    Nanos::from_millis(millis)
}

#[derive(Clone, Copy)]
pub struct Job {
    pub spec: TaskSpec,
    /// How much of the cache it takes for each CPU in its noisy phase. All of it is 1.
    pub appetite: f64,
    /// Its quiet and its noisy phase, by the clock.
    pub phases: [Nanos; 2],
}

pub fn harmless() -> Job {
    let mut spec = TaskSpec::new(Class::Be);
    spec.max = Some(Share::ONE);
    Job {
        spec,
        appetite: 0.0,
        phases: [ms(500); 2],
    }
}

pub fn phased() -> Job {
    Job {
        appetite: 1.0,
        ..harmless()
    }
}

pub fn streaming() -> Job {
    Job {
        phases: [Nanos::ZERO, ms(500)],
        ..phased()
    }
}

/// What a spell of running came to. Costs are against the usual one.
#[derive(Debug, Default)]
pub struct Spell {
    /// The service's mean cost, and what that would have been with every job free, and with none.
    pub cost: f64,
    pub unprotected: f64,
    pub alone: f64,
    /// Each job's mean CPUs in its quiet and in its noisy phases.
    pub cpus: Vec<[f64; 2]>,
    pub pauses: u32,
    pub longest_pause: Nanos,
}

impl Spell {
    /// The share of the jobs' slowdown that was removed.
    pub fn removed(&self) -> f64 {
        (self.unprotected - self.cost) / (self.unprotected - self.alone)
    }
}

pub struct Host {
    pub allocator: Allocator,
    pub policy: Box<dyn Policy>,
    pub service: TaskId,
    pub jobs: Vec<(TaskId, Job)>,
    pub now: Nanos,
    /// The service's cost with an empty cache, and its requests a second.
    pub harm: f64,
    pub rate: f64,
    /// The time constants with which the cache empties and fills.
    pub onset: Nanos,
    pub refill: Nanos,
    /// What a stranger multiplies the cost by, and the mean length of its bursts and its rests.
    pub stranger: Option<(f64, Nanos)>,
    /// The exact lengths of its bursts and its rests, if it is regular.
    pub rhythm: Option<[Nanos; 2]>,
    /// Whether it empties the same cache as the jobs, so that their harm does not come on top.
    pub same_cache: bool,
    /// Whether service times are exponential, and not nearly constant.
    pub erratic: bool,
    /// How much of the cache is lost: really, and had no job been held back.
    lost: [f64; 2],
    is_noisy: bool,
    served: Served,
    next_tick: Nanos,
    dice: u64,
}

struct Gauge(Served);

impl Signals for Gauge {
    fn served(&self, _: TaskId) -> Option<Served> {
        Some(self.0)
    }
}

impl Host {
    pub fn new(seed: u64, jobs: &[Job]) -> Self {
        let cpus = jobs.iter().map(|job| job.spec.ceiling()).sum::<u32>() + 1;
        let (topology, mut settings) = (Topology::uniform(cpus, 1), Settings::default());
        settings.paired_pauses = true;
        let mut allocator = Allocator::new(&topology);
        let mut policy = PolicyName::Caladan.build(&topology, &settings);
        let home = CpuSet::from(CpuId(0));
        let mut admit = |spec, cpus| {
            policy
                .admit(&mut allocator, spec, Kind::Native, cpus)
                .unwrap()
        };
        let service = admit(TaskSpec::guaranteeing(1), home);
        let others = topology.ids() - home;
        let jobs = jobs
            .iter()
            .map(|job| (admit(job.spec, others), *job))
            .collect();
        Self {
            allocator,
            policy,
            service,
            jobs,
            now: ms(1000) + Nanos(seed),
            harm: 3.0,
            rate: 10_000.0,
            onset: ms(4),
            refill: ms(4),
            stranger: None,
            rhythm: None,
            same_cache: false,
            erratic: false,
            lost: [0.0; 2],
            is_noisy: false,
            served: Served::default(),
            next_tick: Nanos::ZERO,
            dice: seed,
        }
    }

    pub fn held(&self, job: usize) -> usize {
        self.allocator.spares(self.jobs[job].0).len()
    }

    pub fn phase(&self, job: usize) -> usize {
        let [quiet, noisy] = self.jobs[job].1.phases;
        usize::from(self.now.0 % (quiet + noisy).0 >= quiet.0)
    }

    pub fn run(&mut self, time: Nanos) -> Spell {
        let (steps, jobs) = (time.0 / STEP.0, self.jobs.len());
        let (mut spell, mut sums) = (Spell::default(), vec![[(0.0, 0.0); 2]; jobs]);
        let mut paused = vec![Nanos::ZERO; jobs];
        for _ in 0..steps {
            let [cost, unprotected, alone] = self.step().map(|cost| cost / steps as f64);
            spell.cost += cost;
            spell.unprotected += unprotected;
            spell.alone += alone;
            for job in 0..jobs {
                let (held, sum) = (self.held(job), &mut sums[job][self.phase(job)]);
                *sum = (sum.0 + held as f64, sum.1 + 1.0);
                paused[job] = (paused[job] + STEP) * u64::from(held == 0);
                spell.pauses += u32::from(paused[job] == STEP);
                spell.longest_pause = spell.longest_pause.max(paused[job]);
            }
        }
        let means = |sums: [(f64, f64); 2]| sums.map(|(cpus, steps)| cpus / steps);
        spell.cpus = sums.into_iter().map(means).collect();
        spell
    }

    /// Returns the three costs of a [`Spell`].
    pub fn step(&mut self) -> [f64; 3] {
        self.now += STEP;
        for free in [false, true] {
            let appetite = |(place, (_, job)): (usize, &(_, Job))| {
                let cpus = if free {
                    job.spec.ceiling() as usize
                } else {
                    self.held(place)
                };
                job.appetite * (self.phase(place) * cpus) as f64
            };
            let target = self
                .jobs
                .iter()
                .enumerate()
                .map(appetite)
                .sum::<f64>()
                .min(1.0);
            let lost = &mut self.lost[usize::from(free)];
            let pace = if target > *lost {
                self.onset
            } else {
                self.refill
            };
            *lost += (target - *lost) * (STEP.0 as f64 / pace.0 as f64).min(1.0);
        }
        let (factor, burst) = self.stranger.unwrap_or((1.0, Nanos::NEVER));
        self.is_noisy ^= self.luck() < STEP.0 as f64 / burst.0 as f64;
        if let Some([burst, rest]) = self.rhythm {
            self.is_noisy = self.now.0 % (burst + rest).0 < burst.0;
        }
        let alone = if self.is_noisy { factor } else { 1.0 };
        let worst = self.harm * if self.same_cache { 1.0 } else { alone };
        let [cost, unprotected] = self.lost.map(|lost| alone + (worst - alone) * lost);
        self.serve(cost);
        if self.now >= self.next_tick {
            (self.jobs.iter()).for_each(|(job, _)| self.allocator.observe(*job, Nanos::NEVER));
            (self.policy).tick(&mut self.allocator, &mut Gauge(self.served), self.now);
            self.allocator.clear_commands();
            let is_short = |(job, _): &(TaskId, Job)| self.allocator.may_grow(*job);
            let period = self.policy.period(self.now).unwrap_or(ms(100));
            self.next_tick = self.now + period * u64::from(!self.jobs.iter().any(is_short));
        }
        [cost, unprotected, alone]
    }

    /// From 0 to 1.
    fn luck(&mut self) -> f64 {
        self.dice = self
            .dice
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.dice >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The host stalls one request in a thousand, for up to 2 ms.
    fn serve(&mut self, cost: f64) {
        let requests = (self.rate * STEP.0 as f64 / 1e9 + self.luck()) as u64;
        for _ in 0..requests {
            let luck = match self.erratic {
                true => -(1.0 - self.luck()).ln(),
                false => 0.8 + 0.4 * self.luck(),
            };
            let stall = (2e6 - 2e9 * self.luck()) as u64;
            self.served.time += Nanos((USUAL_COST * cost * luck) as u64 + stall);
            self.served.requests += 1;
        }
    }
}
