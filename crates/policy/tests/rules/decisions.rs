//! The log of decisions.

use crate::rig::{LONG, Machine, SATURATION, SIBLING_THRESHOLD, TICK, cpus};
use cotenant_base::{Class, CpuId, Nanos, NodeId, Share, TaskId, TaskSpec, TrustGroup};
use cotenant_policy::decisions::{Cause, Grounds, MAX_RUNS, Rule, Run, Trigger};
use cotenant_policy::{Decision, Obstacle, Throttle};

const FIRST: CpuId = CpuId(0);
const THRESHOLD: Nanos = Nanos::from_micros(10);
static HALVED: Rule = Rule::new("halved {task}", "heat", "K");
static DOUBLED: Rule = Rule::new("doubled {task}", "heat", "K");

/// The latest run whose decision fits a pattern.
macro_rules! latest {
    ($m:expr, $pattern:pat $(if $guard:expr)?) => {
        (($m.runs().into_iter()).rfind(|run| matches!(run.latest, $pattern $(if $guard)?)))
            .unwrap_or_else(|| panic!("not in {:#?}", $m.runs()))
    };
}

impl Machine {
    /// Oldest first.
    fn runs(&self) -> Vec<Run> {
        let mut runs: Vec<_> = self.allocator.decisions().copied().collect();
        runs.sort_by_key(|run| run.at);
        runs
    }

    #[track_caller]
    fn assert_granted(&self, to: TaskId, grounds: Grounds) {
        latest!(self, Decision::Granted { task, why, .. } if (task, why) == (to, grounds));
    }

    #[track_caller]
    fn assert_revoked(&self, from: TaskId, cause: Cause) {
        latest!(self, Decision::Revoked { task, why, .. } if (task, why) == (from, cause));
    }

    /// Has a service take the first CPU and give it back, so many times.
    fn bursts(&mut self, service: TaskId, count: u32) {
        for _ in 0..count {
            self.run(1, &[service]);
            self.yields(service, 0);
        }
    }
}

fn queueing(delay: Nanos) -> Grounds {
    let threshold = THRESHOLD;
    Grounds::Queueing { delay, threshold }
}

fn custom(rule: &'static Rule, task: TaskId) -> Decision {
    Decision::Custom {
        rule,
        task,
        value: 2.0,
        threshold: 1.0,
    }
}

#[test]
fn a_grant_has_its_cpu_its_time_and_the_delay_that_caused_it() {
    for guaranteed in [0, 1] {
        let mut m = Machine::new(1, 1);
        let task = m.lc(guaranteed);
        m.run(5, &[]);
        assert_eq!(m.runs(), []);
        m.run(1, &[task]);
        let [run] = m.runs()[..] else {
            panic!("{:?}", m.runs())
        };
        let (cpu, why) = (FIRST, queueing(LONG));
        assert_eq!(run.latest, Decision::Granted { task, cpu, why });
        assert_eq!((run.since, run.at, run.count), (m.now, m.now, 1));
    }
}

#[test]
fn a_cpu_that_is_handed_on_between_ticks_is_recorded_too() {
    let mut m = Machine::new(1, 1);
    let (leaver, heir) = (m.be(), m.be());
    m.run(1, &[leaver]);
    m.allocator.observe(heir, Nanos(7));
    m.yields(leaver, 0);
    latest!(m, Decision::Granted { task, why: Grounds::Queueing { delay: Nanos(7), .. }, .. } if task == heir);
}

#[test]
fn a_plain_tasks_grants_and_sheds_have_the_reasons_given_for_them() {
    let mut m = Machine::new(2, 1);
    let (task, used) = (m.plain(0, "0-1"), Share::from_millis(400));
    m.allocator.plead(task, Grounds::Usage { used, held: 0 });
    m.run(1, &[task]);
    m.assert_granted(task, Grounds::Usage { used, held: 0 });
    m.allocator
        .shed_because(task, Cause::Unused { used, held: 1 });
    m.assert_revoked(task, Cause::Unused { used, held: 1 });
    m.allocator.remove(task);
    let heir = m.plain(0, "0-1");
    m.run(1, &[heir]);
    m.assert_granted(heir, queueing(LONG));
}

#[test]
fn a_revocation_names_the_task_that_it_was_for() {
    let mut m = Machine::new(2, 1);
    let (first, second, service) = (m.be(), m.be(), m.lc(0));
    m.run(2, &[first]);
    m.run(1, &[second]);
    m.assert_revoked(
        first,
        Cause::Fairness {
            to: second,
            held: 2,
            against: 0,
        },
    );
    m.run(2, &[service]);
    let owner = m.lc(1);
    m.assert_revoked(service, Cause::Home { of: owner });

    let mut m = Machine::new(1, 1);
    let (_, job, guest) = (m.lc(1), m.be(), m.lc(0));
    m.run(1, &[job]);
    m.run(1, &[guest]);
    m.assert_revoked(job, Cause::Preempted { by: guest });
}

#[test]
fn a_borrower_that_loses_a_home_is_recorded_with_its_wait_or_as_kept_apart() {
    let mut m = Machine::new(1, 1);
    let (owner, job) = (m.lc(1), m.be());
    m.run(1, &[job]);
    m.allocator.woke(FIRST, m.now);
    m.allocator.set_gives_way(job, false);
    m.run(1, &[]);
    m.assert_revoked(
        job,
        Cause::Displaced {
            by: owner,
            waited: TICK,
            patience: Nanos::ZERO,
        },
    );

    let mut m = Machine::new(2, 1);
    let (_, job) = (m.plain(1, "0"), m.be());
    m.run(2, &[job]);
    m.allocator.set_gives_way(job, false);
    m.assert_revoked(job, Cause::Apart);
}

#[test]
fn a_stranger_that_clears_a_core_is_named() {
    let mut m = Machine::new(1, 2);
    let job = m.be();
    m.run(2, &[job]);
    let to = m.admit(TaskSpec::guaranteeing(0), |spec| {
        spec.trust_group = Some(TrustGroup(1))
    });
    m.run(1, &[to]);
    m.assert_revoked(job, Cause::Stranger { to });
}

#[test]
fn a_limit_and_a_fractional_maximum_are_told_apart() {
    let (mut m, max) = (Machine::new(3, 1), Share::from_millis(1500));
    let task = m.admit(TaskSpec::new(Class::Be), |spec| spec.max = Some(max));
    m.run(2, &[task]);
    let mut throttle = Throttle::new(Some(max), Nanos::ZERO, Nanos::ZERO).unwrap();
    let limit = throttle.step(Nanos::from_millis(2), Nanos::from_millis(4));
    m.allocator
        .throttle(task, limit.unwrap(), throttle.overdraft());
    m.assert_revoked(
        task,
        Cause::Overdrawn {
            by: Nanos::from_millis(1),
            max,
        },
    );
    m.run(5, &[task]);
    assert_eq!(m.running(task).len(), 1);
    m.allocator.set_limit(task, Some(0));
    m.assert_revoked(task, Cause::Limit { held: 1, cpus: 0 });
}

#[test]
fn a_dedicated_cpu_is_recorded_as_such() {
    let mut m = Machine::new(2, 1);
    let task = m.lc(0);
    m.allocator.dedicate(task, cpus("1"));
    m.assert_granted(task, Grounds::Dedicated);
}

#[test]
fn a_ban_is_recorded_once_with_the_age_of_the_request() {
    let mut m = Machine::new(1, 2);
    let (service, job) = (m.sensitive(0), m.be());
    m.request(0, 0);
    m.run(100, &[job]);
    let run = latest!(m, Decision::Banned { .. });
    let why = Trigger::Request {
        age: SIBLING_THRESHOLD,
        threshold: SIBLING_THRESHOLD,
    };
    let (cpu, evicted) = (CpuId(1), Some(job));
    assert_eq!(
        (run.latest, run.count),
        (
            Decision::Banned {
                service,
                cpu,
                evicted,
                why
            },
            1
        )
    );
}

#[test]
fn a_cap_is_recorded_with_the_traffic_from_when_it_falls_until_it_is_lifted() {
    let mut m = Machine::new(1, 1);
    m.hardware.background.insert(NodeId(0), 2 * SATURATION);
    let hog = m.hog(1);
    m.run(100, &[hog]);
    let saturated = SATURATION as f64 * 1e9;
    let near = |value: f64, wanted: f64| (value / wanted - 1.0).abs() < 0.05;
    latest!(m, Decision::Tightened { job, node: NodeId(0), cpus: 0, traffic, threshold, misses }
        if job == hog && near(traffic, 2.0 * saturated) && threshold == saturated && near(misses, 1e9 / 64.0));
    m.run(12_000, &[hog]);
    latest!(m, Decision::Reprieved { job, waited, patience, .. } if job == hog && waited >= patience);
    m.hardware.background.insert(NodeId(0), 5);
    m.run(3000, &[hog]);
    latest!(m, Decision::Relaxed { job, cpus: None, traffic: Some(traffic), .. } if job == hog && traffic < saturated);
}

#[test]
fn a_starved_job_and_an_unhelped_service_are_recorded_with_their_times() {
    let mut m = Machine::new(1, 1);
    let (lc, be) = (m.lc(0), m.be());
    m.run(11_000, &[lc, be]);
    latest!(m, Decision::Trickled { job, waited, patience } if job == be && waited >= patience);
    latest!(m, Decision::Unhelped { service, obstacle: Obstacle::NoCpu, total }
        if service == lc && total > Nanos::from_millis(100));
}

#[test]
fn a_hundred_thousand_grants_are_one_run_and_flush_nothing_out() {
    let mut m = Machine::new(1, 1);
    let (service, job) = (m.lc(0), m.be());
    m.allocator
        .record(m.now, Decision::Convicted { job, service });
    m.run(1, &[job]);
    m.bursts(service, 100_000);
    latest!(m, Decision::Convicted { .. });
    latest!(m, Decision::Granted { task, .. } if task == job);
    let run = latest!(m, Decision::Granted { .. });
    assert_eq!((run.count, run.at - run.since), (100_000, TICK * 99_999));
}

#[test]
fn tasks_that_come_and_go_neither_grow_the_log_nor_flush_out_other_kinds() {
    let mut m = Machine::new(1, 1);
    let job = m.be();
    m.allocator.record(m.now, Decision::Acquitted { job });
    for _ in 0..2 * MAX_RUNS {
        let service = m.lc(0);
        m.bursts(service, 1);
        m.allocator.remove(service);
    }
    assert!(m.runs().len() < 100);
    latest!(m, Decision::Acquitted { .. });
    assert_eq!(latest!(m, Decision::Granted { .. }).at, m.now);
}

#[test]
fn a_run_ends_after_a_quiet_second() {
    let mut m = Machine::new(1, 1);
    let service = m.lc(0);
    m.bursts(service, 3);
    m.now += Nanos::from_millis(1001);
    m.bursts(service, 2);
    assert!(m.runs().iter().map(|run| run.count).eq([3, 2]));
}

#[test]
fn a_task_does_not_inherit_the_decisions_of_its_id() {
    let mut m = Machine::new(1, 1);
    let (service, mut serials) = (m.lc(0), Vec::new());
    for _ in 0..2 {
        let job = m.be();
        assert_eq!(job, TaskId(1));
        serials.push(m.allocator.serial(job));
        m.now += TICK;
        m.allocator
            .record(m.now, Decision::Convicted { job, service });
        m.allocator.record(
            m.now,
            Decision::Banned {
                service,
                cpu: FIRST,
                evicted: Some(job),
                why: Trigger::Running,
            },
        );
        m.allocator.remove(job);
        m.allocator.record(m.now, Decision::Acquitted { job });
    }
    assert_ne!(serials[0], serials[1]);
    let service = m.allocator.serial(service);
    let wanted = serials
        .iter()
        .flat_map(|job| [(*job, Some(service)), (service, Some(*job))]);
    assert!(m.runs().iter().map(|run| run.tasks).eq(wanted));
}

#[test]
fn a_policys_own_rules_are_kept_apart() {
    let mut m = Machine::new(1, 1);
    let task = m.be();
    for rule in [&HALVED, &DOUBLED, &HALVED] {
        m.allocator.record(m.now, custom(rule, task));
    }
    let count = |rule| {
        let runs = m
            .runs()
            .into_iter()
            .filter(|run| run.latest == custom(rule, task));
        runs.map(|run| run.count).sum::<u64>()
    };
    assert_eq!([&HALVED, &DOUBLED].map(count), [2, 1]);
}
