//! What a host has to isolate with, of that which the policy and the config could use.

use crate::PolicyName;
use crate::meters::Choice;
use cotenant_base::Topology;
use cotenant_host::resctrl::{self, BE_GROUP, LC_GROUP, Plan, Resctrl};
use cotenant_host::{Host, cpufreq};
use cotenant_policy::Settings;
use std::collections::HashSet;

/// The slow policies leave no task fewer ways, and can count no more.
const POLICY_WAYS: std::ops::RangeInclusive<u32> = 2..=u32::BITS;

pub(crate) struct Hardware {
    /// Where resctrl and cpufreq are found.
    pub host: Host,
    pub resctrl: Option<Resctrl>,
    /// The config's static partition, or why it does not fit this cache.
    pub plan: Option<Result<Plan, String>>,
    /// The ways that the policy divides, or none.
    pub ways: u64,
    /// The lowest and the highest clock in MHz, if the policy sets them.
    pub clocks: Option<(u32, u32)>,
    /// Whether the policy reads each task's profile.
    pub profiles: bool,
    /// What is wanted and not there.
    pub missing: Vec<String>,
    /// `None` if the policy would not divide the cache anyway.
    was_partitioned: Option<bool>,
}

/// Whether `cotenant partition apply` has made its groups.
pub(super) fn is_partitioned(resctrl: &Resctrl) -> bool {
    resctrl.has_group(LC_GROUP) && resctrl.has_group(BE_GROUP)
}

impl Hardware {
    /// Tells `settings` what the policy has.
    pub fn open(
        choice: &Choice,
        policy: PolicyName,
        [all, managed]: [&Topology; 2],
        settings: &mut Settings,
    ) -> Self {
        let host = Host::at(&choice.sysroot);
        let resctrl = Resctrl::open(&host).map_err(|why| why.to_string());
        let resctrl = resctrl.map(|resctrl| match choice.threshold {
            Some(threshold) => resctrl.with_peak_bandwidth(peak_of_a_cache(threshold, all)),
            None => resctrl,
        });
        let is_his = policy == PolicyName::His;
        let mut missing = Vec::new();
        let mut lack = |what: &str, why: String| missing.push(format!("{what}: {why}"));

        let plan = choice.lc_ways.and_then(|ways| {
            let plan = resctrl.as_ref().map(|resctrl| resctrl.plan(ways));
            let why = match plan {
                Ok(Ok(plan)) => return Some(Ok(plan)),
                Ok(Err(why @ resctrl::Error::Ways { .. })) => return Some(Err(why.to_string())),
                Ok(Err(why)) => why.to_string(),
                Err(why) => why.clone(),
            };
            lack("the cache is not partitioned", why);
            None
        });
        let divides = (is_his || policy == PolicyName::Hybrid) && choice.lc_ways.is_none();
        let was_partitioned = divides.then(|| resctrl.as_ref().is_ok_and(is_partitioned));
        let ways = (was_partitioned == Some(false)).then(|| {
            let found = resctrl
                .as_ref()
                .map_err(String::clone)
                .and_then(policy_ways);
            found.map_err(|why| lack("the policy cannot divide the cache", why))
        });
        let ways = ways.and_then(Result::ok).unwrap_or(0);
        let clocks = is_his.then(|| {
            let steps = cpufreq::steps(&host, managed.ids());
            let steps =
                steps.map_err(|why| lack("the policy cannot lower clocks", why.to_string()));
            steps
                .ok()
                .and_then(|steps| Some((*steps.first()?, *steps.last()?)))
        });
        if is_his {
            let steps = (resctrl.as_ref().map_err(String::clone))
                .and_then(|resctrl| resctrl.bandwidth_steps().map_err(|why| why.to_string()));
            let limits = steps.map_err(|why| lack("the policy cannot limit bandwidth", why));
            settings.bandwidth_limits = limits.is_ok();
        }
        (settings.cache_ways, settings.frequencies) = (ways.count_ones(), clocks.flatten());
        settings.quotas = is_his;
        Self {
            host,
            resctrl: resctrl.ok(),
            plan,
            ways,
            clocks: clocks.flatten(),
            profiles: is_his || ways != 0,
            missing,
            was_partitioned,
        }
    }

    /// Whether a partition has been applied or removed, which changes what the policy has.
    pub fn is_outdated(&self) -> bool {
        let both = self.was_partitioned.zip(self.resctrl.as_ref());
        both.is_some_and(|(was, resctrl)| was != is_partitioned(resctrl))
    }

    /// Whether there can be anything to carry out. `cotenant partition apply` may come at any time.
    pub fn has_work(&self) -> bool {
        self.profiles || self.resctrl.is_some()
    }

    pub fn log(&self) {
        self.missing
            .iter()
            .for_each(|what| tracing::warn!("{what}"));
        if let Some(Ok(plan)) = &self.plan {
            let (lc, be) = (plan.lc.ways(), plan.be.ways());
            tracing::info!("LC tasks have {lc} way(s) of the cache, and BE tasks {be}");
            plan.warnings.iter().for_each(|it| tracing::info!("{it}"));
        }
    }
}

/// A node's threshold is about three quarters of its peak, which its caches share.
fn peak_of_a_cache(threshold: u64, machine: &Topology) -> u64 {
    let caches: HashSet<_> = machine.cpus().iter().map(|cpu| cpu.llc).collect();
    (threshold as f64 / 0.75 * machine.nodes().len() as f64 / caches.len().max(1) as f64) as u64
}

fn policy_ways(resctrl: &Resctrl) -> Result<u64, String> {
    let ways = resctrl.usable_ways().map_err(|why| why.to_string())?;
    let (count, least) = (ways.count_ones(), u32::from(resctrl.min_ways()));
    let fits = least <= *POLICY_WAYS.start()
        && (2 * POLICY_WAYS.start()..=*POLICY_WAYS.end()).contains(&count);
    fits.then_some(ways).ok_or_else(|| {
        format!(
            "it has {count} free way(s), in shares of {least} or more; `lc_ways` can split them"
        )
    })
}
