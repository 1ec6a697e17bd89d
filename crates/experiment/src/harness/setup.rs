//! What a scenario says to run.

use super::CommandLine;
use super::layout::Wishes;
use cotenant_load::{Plan, Target};
use regex_lite::Regex;
use std::path::PathBuf;
use std::time::Duration;

/// A service, its load, and the batch jobs to run beside it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The scenario's name, which is its file's.
    pub name: String,
    /// What its writer says of it. May be empty.
    pub description: String,
    /// The scenario's folder, in which the programs run.
    pub folder: PathBuf,
    /// How many trials each arm gets.
    pub rounds: usize,
    /// The service.
    pub service: Service,
    /// Its load.
    pub load: Load,
    /// The batch jobs, of which there is at least one.
    pub jobs: Vec<Job>,
    pub(super) cpus: Wishes,
}

/// The latency-critical program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Service {
    /// How to start it.
    pub command: CommandLine,
    /// Its URL, in which `{port}` may stand for a free port.
    pub address: String,
    /// How long it may take to listen.
    pub ready_within: Duration,
}

/// A best-effort program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// What reports call it.
    pub name: String,
    /// How to start it.
    pub command: CommandLine,
    /// Its one group finds, in what the job prints, how much it has done so far.
    pub(super) progress: Option<Regex>,
}

/// The settings of a [`Plan`] that stay the same in every trial.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Load {
    /// Requests a second.
    pub rate: f64,
    /// How long a trial measures.
    pub duration: Duration,
    /// How long the load runs before that.
    pub warmup: Duration,
    /// When a request counts as unanswered.
    pub timeout: Duration,
    /// Connections over all threads.
    pub connections: usize,
    /// Sending threads.
    pub threads: usize,
    /// How many keys are stored and chosen from, unless an experiment varies that.
    pub keys: u32,
    /// The bytes in a value.
    pub value_size: usize,
    /// The share of requests that are sets.
    pub set_ratio: f64,
}

impl Load {
    /// About how long a key is, such as `cotenant:1234567`.
    const KEY_BYTES: u64 = 16;

    /// The bytes of one key and its value, without whatever the service adds.
    pub fn item_bytes(&self) -> u64 {
        Self::KEY_BYTES + self.value_size as u64
    }

    pub(super) fn plan(&self, target: Target, keys: u32, seed: u64) -> Plan {
        let mut plan = Plan::new(target, self.rate, self.duration);
        (plan.warmup, plan.timeout) = (self.warmup, self.timeout);
        (plan.connections, plan.threads) = (self.connections, self.threads);
        (plan.value_size, plan.set_ratio) = (self.value_size, self.set_ratio);
        (plan.keys, plan.seed) = (keys, seed);
        plan
    }
}
