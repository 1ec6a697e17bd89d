//! The bandwidth controller in a closed loop with the memory.

use crate::rig::*;
use cotenant_base::Nanos;
use cotenant_policy::PolicyName::Caladan;
use cotenant_sim::{Fault, Machine, Trouble};

#[test]
fn one_thread_that_passes_the_threshold_keeps_to_it_on_average() {
    for threshold in [4e9, 5e8] {
        let tasks = vec![job("stream-dram", Some(1))];
        let mut scenario = scenario(Caladan, Machine::default(), tasks, ms(50));
        scenario.bandwidth_threshold = Some(threshold as u64);
        let bandwidth = cotenant_sim::run(&scenario).unwrap().nodes[0].bandwidth;
        assert!(
            (0.7..1.02).contains(&(bandwidth / threshold)),
            "{bandwidth}"
        );
    }
}

#[test]
fn a_job_that_passes_the_threshold_by_itself_still_gets_its_minimum() {
    let mut tasks = vec![job("stream-dram", Some(1))];
    tasks[0].spec.min = "0.4".parse().ok();
    let mut scenario = scenario(Caladan, Machine::default(), tasks, ms(1000));
    scenario.bandwidth_threshold = Some(1_000_000);
    assert_near(
        cotenant_sim::run(&scenario).unwrap().tasks[0].cpus,
        0.4,
        0.05,
    );
}

#[test]
fn equal_jobs_with_one_thread_are_held_back_equally() {
    let tasks = vec![job("stream-dram", Some(1)); 12];
    let outcome = run(Caladan, Machine::default(), tasks, ms(200));
    assert_near(outcome.nodes[0].bandwidth, 24e9, 0.05);
    for task in &outcome.tasks {
        assert_near(task.throughput, outcome.batch_work() / 12.0, 0.15);
    }
}

#[test]
fn late_counters_do_not_put_the_blame_on_a_modest_job() {
    let tasks = vec![job("swaptions", None), job("stream-dram", None)];
    let mut scenario = scenario(Caladan, Machine::default(), tasks, ms(100));
    (scenario.faults).push(Fault::new(Trouble::LateSamples, Nanos::ZERO, Nanos::NEVER));
    assert!(cotenant_sim::run(&scenario).unwrap().tasks[0].cpus > 16.0);
}
