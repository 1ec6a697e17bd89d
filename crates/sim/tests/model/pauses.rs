//! Paired pauses in a closed loop with the memory, the cache and a stranger.

use crate::rig::*;
use cotenant_base::{Nanos, Slowdown};
use cotenant_policy::PolicyName::Caladan;
use cotenant_sim::{Fault, Length, Machine, Outcome, Scenario, Task, Trouble};

/// memcached on a small machine with no counters, beside jobs that start a little later.
fn beside(jobs: &[(&str, u32)]) -> Scenario {
    let late = |(name, max): &(&str, u32)| {
        let mut job: Task = job(name, Some(*max));
        job.start = ms(20);
        job
    };
    let mut tasks = vec![service("memcached", 1, 1e5)];
    tasks.extend(jobs.iter().map(late));
    let mut machine = machine(12, 1);
    machine.counters = false;
    scenario(Caladan, machine, tasks, ms(1500))
}

fn with_and_without_pauses(mut scenario: Scenario) -> [Outcome; 2] {
    [None, Some(Slowdown::OFF)].map(|most| {
        scenario.tasks[0].spec.max_slowdown = most;
        cotenant_sim::run(&scenario).unwrap()
    })
}

fn stranger(burst: Nanos) -> Fault {
    let factor = 4.0;
    Fault::new(Trouble::Stranger { factor, burst }, ms(10), Nanos::NEVER)
}

#[test]
fn a_stream_is_narrowed_and_a_modest_job_is_left_alone() {
    let mut scenario = beside(&[("stream-dram", 8), ("swaptions", 2)]);
    scenario.duration = ms(4000);
    let [with, without] = with_and_without_pauses(scenario);
    let bandwidth = [&with, &without].map(|outcome| outcome.nodes[0].bandwidth);
    assert!(bandwidth[0] < 0.75 * bandwidth[1], "{bandwidth:?}");
    assert!(with.tasks[1].cpus > 1.0, "{}", with.tasks[1].cpus);
    assert!(with.tasks[2].throughput > 0.95 * without.tasks[2].throughput);
}

#[test]
fn a_stranger_slows_a_service_and_costs_a_harmless_job_next_to_nothing() {
    let quiet = cotenant_sim::run(&beside(&[("sums", 8)])).unwrap();
    for burst in [ms(2), ms(20), ms(200)] {
        let mut scenario = beside(&[("sums", 8)]);
        scenario.faults.push(stranger(burst));
        let [with, without] = with_and_without_pauses(scenario);
        assert!(with.tasks[0].latency.p99_us > quiet.tasks[0].latency.p99_us);
        // A run this short includes the savings that tests start with.
        assert!(with.batch_work() > 0.9 * without.batch_work(), "{burst}");
    }
}

#[test]
fn a_cache_that_is_slow_to_refill_is_waited_for() {
    let mut scenario = beside(&[("stream-dram", 1)]);
    scenario.tasks[0].workload.phases[0].profile.uncached_misses = 6.0;
    (scenario.machine.refill, scenario.duration) = (ms(30), ms(4000));
    let outcome = cotenant_sim::run(&scenario).unwrap();
    let last = outcome.tasks[1].series.iter().rev().take(20);
    assert!(last.map(|window| window.cpus).sum::<f64>() < 20.0 * 0.2);
}

/// The bundled scenario `gc`, with one collection early on and a quarter of the requests.
#[test]
fn a_collection_costs_neither_the_tail_nor_much_batch_work() {
    let run = |counters| {
        let mut collector = job("swaptions-gc", None);
        collector.workload.phases[0].length = Length::Work(ms(20_000));
        let tasks = vec![service("memcached", 2, 2e5), collector];
        let mut scenario = scenario(Caladan, Machine::default(), tasks, ms(2500));
        scenario.machine.counters = counters;
        cotenant_sim::run(&scenario).unwrap()
    };
    let [with, without] = [true, false].map(run);
    let tail = |outcome: &Outcome| outcome.tasks[0].latency.p999_us.unwrap();
    assert!(tail(&without) < 1.2 * tail(&with));
    let kept = without.batch_work() / with.batch_work();
    assert!((0.8..1.0).contains(&kept), "{kept}");
}

#[test]
fn absurd_readings_leave_nobody_paused() {
    let mut scenario = beside(&[("sums", 8)]);
    (scenario.faults).push(Fault::new(Trouble::AbsurdSamples, ms(100), Nanos::NEVER));
    let [with, without] = with_and_without_pauses(scenario);
    assert!(with.batch_work() > 0.9 * without.batch_work());
}
