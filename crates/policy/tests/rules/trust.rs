//! Trust groups.

use crate::rig::{Machine, cpus, grant, losers, revoke};
use cotenant_base::{Class, CpuId, TaskId, TaskSpec, TrustGroup};
use cotenant_policy::{Command, Kind, Refusal};

fn within(group: u32, mut spec: TaskSpec) -> TaskSpec {
    spec.trust_group = Some(TrustGroup(group));
    spec
}

impl Machine {
    fn lc_of(&mut self, group: u32, guaranteed: u32) -> TaskId {
        self.admit(within(group, TaskSpec::guaranteeing(guaranteed)), |_| {})
    }

    fn be_of(&mut self, group: u32) -> TaskId {
        self.admit(within(group, TaskSpec::new(Class::Be)), |_| {})
    }

    /// Each task's mean number of CPUs over 400 ms, and the CPUs revoked in that time.
    fn contend(&mut self, tasks: &[TaskId]) -> (Vec<f64>, usize) {
        let (mut shares, mut revoked) = (vec![0.0; tasks.len()], 0);
        for _ in 0..2000 {
            revoked += losers(&self.run(20, tasks)).len();
            for (share, task) in shares.iter_mut().zip(tasks) {
                *share += self.running(*task).len() as f64 / 2000.0;
            }
        }
        (shares, revoked)
    }
}

#[test]
fn the_homes_of_a_trust_group_fill_whole_cores() {
    let mut m = Machine::new(2, 2);
    let (a, b, c) = (m.lc_of(1, 1), m.lc_of(2, 2), m.lc_of(1, 1));
    let homes = [a, b, c].map(|task| m.allocator.homes(task));
    assert_eq!(homes, ["3", "0,2", "1"].map(cpus));
}

#[test]
fn a_guarantee_that_would_share_a_core_with_a_strangers_is_refused() {
    let mut m = Machine::new(2, 2);
    let first = m.lc(1);
    let spec = within(1, TaskSpec::guaranteeing(3));
    let (wanted, trusted) = (3, 2);
    let refusal = Refusal::Distrusted { wanted, trusted };
    assert_eq!(m.allocator.admit(spec), Err(refusal));
    m.allocator.remove(first);
    assert!(m.allocator.admit(spec).is_ok());
}

#[test]
fn a_core_is_shared_within_a_group_only() {
    let mut m = Machine::new(1, 2);
    let (lc, friend, stranger, ungrouped) = (m.lc_of(1, 1), m.be_of(1), m.be_of(2), m.be());
    m.run(1, &[lc]);
    assert_eq!(m.run(100, &[stranger, ungrouped]), []);
    assert_eq!(m.run(1, &[stranger, friend]), [grant(friend, 0)]);
}

#[test]
fn a_yielded_cpu_does_not_go_to_a_stranger_of_the_sibling() {
    let mut m = Machine::new(1, 2);
    let (lc, stranger) = (m.lc_of(1, 2), m.be_of(2));
    m.run(2, &[lc]);
    m.allocator.observe(stranger, crate::rig::LONG);
    assert_eq!(m.yields(lc, 0), []);
    assert_eq!(m.yields(lc, 1), [grant(stranger, 1)]);
}

#[test]
fn a_service_evicts_strangers_from_the_whole_core_before_it_runs() {
    for guaranteed in [0, 1] {
        let mut m = Machine::new(1, 2);
        let (lc, be) = (m.lc_of(1, guaranteed), m.be_of(2));
        m.run(2, &[be]);
        let expected = [revoke(be, 0), revoke(be, 1), grant(lc, 1)];
        assert_eq!(m.run(1, &[lc, be]), expected);
    }
}

#[test]
fn an_owner_that_wakes_by_itself_evicts_strangers_of_either_class() {
    for spec in [TaskSpec::new(Class::Be), TaskSpec::guaranteeing(0)] {
        let mut m = Machine::new(1, 2);
        let (_, stranger) = (m.lc_of(1, 1), m.admit(spec, |_| {}));
        m.run(2, &[stranger]);
        m.allocator.woke(CpuId(1), m.now);
        assert_eq!(m.commands(), [revoke(stranger, 0), revoke(stranger, 1)]);
    }
}

#[test]
fn a_service_never_evicts_a_stranger_from_its_home() {
    let mut m = Machine::new(1, 2);
    let (owner, stranger) = (m.lc_of(1, 1), m.lc_of(2, 0));
    m.run(2, &[owner]);
    assert_eq!(m.run(5000, &[stranger]), []);
}

#[test]
fn a_displaced_borrower_is_evicted_with_the_service_that_it_waits_under() {
    let mut m = Machine::new(1, 2);
    let (_, lc, be) = (m.lc_of(1, 1), m.lc_of(2, 0), m.be_of(2));
    m.run(2, &[be]);
    assert_eq!(m.run(1, &[lc]), [grant(lc, 0)]);
    m.allocator.woke(CpuId(1), m.now);
    assert_eq!(m.commands(), [revoke(be, 0), revoke(lc, 0), revoke(be, 1)]);
}

#[test]
fn a_plain_service_keeps_strangers_off_its_core_even_while_it_is_idle() {
    let mut m = Machine::new(2, 2);
    let stranger = m.be_of(1);
    m.run(4, &[stranger]);
    m.plain(1, "0-3");
    assert_eq!(m.commands(), [revoke(stranger, 1), revoke(stranger, 3)]);
    assert_eq!(m.run(100, &[stranger]), []);
}

#[test]
fn a_lease_keeps_strangers_off_its_core() {
    let mut m = Machine::new(1, 2);
    let spec = within(1, TaskSpec::guaranteeing(0));
    let plain = m.allocator.admit_as(spec, Kind::Plain, cpus("0-1"));
    let (plain, stranger, friend) = (plain.unwrap(), m.be_of(2), m.be_of(1));
    assert_eq!(m.run(1, &[plain]), [grant(plain, 1)]);
    m.allocator.dozed(CpuId(1));
    assert_eq!(m.run(100, &[stranger]), []);
    assert_eq!(m.run(2, &[friend]).len(), 2);
}

#[test]
fn a_trickle_stops_when_a_stranger_is_admitted() {
    let mut m = Machine::new(1, 1);
    let (lc, task) = (m.lc(1), m.be());
    m.run(1, &[lc]);
    let trickle = |on| [Command::Trickle { task, on }];
    assert_eq!(m.run(11_000, &[task]), trickle(true));
    m.be_of(1);
    assert_eq!(m.run(11_000, &[task]), trickle(false));
}

#[test]
fn distrusting_batch_jobs_take_long_and_even_turns() {
    for (cores, cpus_per_core, jobs) in [(1, 2, 2), (3, 2, 2), (2, 2, 3), (3, 4, 2)] {
        let mut m = Machine::new(cores, cpus_per_core);
        let tasks: Vec<_> = (0..jobs).map(|group| m.be_of(group)).collect();
        let (shares, revoked) = m.contend(&tasks);
        let fair = f64::from(cores * cpus_per_core) / f64::from(jobs);
        let even = |share: &f64| (share / fair - 1.0).abs() < 0.1;
        assert!(shares.iter().all(even), "{cores} cores: {shares:?}");
        assert!(revoked < 200 * cpus_per_core as usize, "{revoked} revoked");
    }
}

#[test]
fn a_wake_is_awaited_while_a_stranger_holds_any_cpu_of_the_core() {
    for (group, awaited) in [(1, false), (2, true)] {
        let mut m = Machine::new(1, 2);
        let (_, be) = (m.lc_of(1, 1), m.be_of(group));
        m.run(2, &[be]);
        m.yields(be, 1);
        assert_eq!(m.allocator.awaits_wake(CpuId(1)), awaited);
    }
}

#[test]
fn an_owner_may_not_wake_unasked_beside_a_stranger_or_on_a_banned_home() {
    for (threads, group, may) in [(2, 1, true), (2, 2, false), (1, 2, true)] {
        let mut m = Machine::new(1, threads);
        let (_, be, home) = (m.lc_of(1, 1), m.be_of(group), CpuId(threads - 1));
        m.run(2, &[be]);
        assert_eq!(m.allocator.may_wake_unasked(home), may);
        m.allocator.set_banned(home, true);
        assert!(m.allocator.closes_cpus() && !m.allocator.may_wake_unasked(home));
        m.allocator.woke(home, m.now);
        assert!(m.allocator.may_wake_unasked(home));
    }
}

#[test]
fn among_strangers_a_task_lodges_only_on_cores_that_its_group_holds() {
    let mut m = Machine::new(2, 2);
    let (lc, friend) = (m.lc_of(1, 1), m.be_of(1));
    m.run(1, &[lc]);
    assert!(!m.allocator.closes_cpus());
    m.allocator.set_banned(CpuId(1), true);
    assert_eq!(m.allocator.lodgings(friend), cpus("0,2,3"));
    let stranger = m.be_of(2);
    assert_eq!(m.allocator.lodgings(friend), cpus("3"));
    assert!(m.allocator.lodgings(stranger).is_empty());
}

#[test]
fn turns_stay_long_when_a_core_is_taken_from_several_tasks_at_once() {
    let mut m = Machine::new(1, 2);
    let veteran = m.be_of(1);
    m.run(3000, &[veteran]);
    let rival = m.be_of(2);
    m.run(1000, &[veteran, rival]);
    let newcomer = m.be_of(1);
    let (shares, revoked) = m.contend(&[veteran, rival, newcomer]);
    assert!(revoked < 400, "{revoked} revoked");
    assert!(shares.iter().all(|share| *share > 0.55), "{shares:?}");
}

#[test]
fn a_task_that_can_run_only_beside_a_stranger_gets_turns() {
    let mut m = Machine::new(1, 2);
    let tasks = ["0", "1"].map(|cpu| {
        let spec = within(cpu.parse().unwrap(), TaskSpec::new(Class::Be));
        m.allocator.admit_as(spec, Kind::Native, cpus(cpu)).unwrap()
    });
    let (shares, revoked) = m.contend(&tasks);
    assert!(shares.iter().all(|share| *share > 0.45), "{shares:?}");
    assert!(revoked < 100, "{revoked} revoked");
}

#[test]
fn a_guarantee_is_met_anew_when_a_stranger_breaks_a_ban_beside_it() {
    let mut m = Machine::new(2, 2);
    let (stranger, task) = (m.lc_of(1, 1), m.lc_of(2, 1));
    (cpus("0,2,3").iter()).for_each(|cpu| m.allocator.set_banned(cpu, true));
    m.run(1, &[stranger, task]);
    assert_eq!((m.running(stranger), m.running(task)), (vec![3], vec![2]));
}
