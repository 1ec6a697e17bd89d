//! Paired pauses on stock programs. The service burns more CPU time a reply for as long as the job
//! runs, so the harm is there on any hardware.

use crate::rig::*;
use cotenant_abi::explanation::Explanation;
use cotenant_base::CpuId;
use cotenant_host::sched::cpu_time;
use std::os::unix::fs::FileExt;

fn start(rig: &Rig, role: &str, class: &str, cpu: CpuId) -> Program {
    let mut command = rig.run(role, class);
    command.args([
        "taskset",
        "--cpu-list",
        &cpu.to_string(),
        "/usr/bin/python3",
        "-ISc",
    ]);
    let limit = (2 * LIMIT.as_secs()).to_string();
    let mut program =
        Program::start(command.args([include_str!("pauses.py"), role, "shared", &limit]));
    program.line();
    program
}

/// How long ago the daemon last made this kind of decision about the job.
fn age(rig: &Rig, kind: &str) -> Option<f64> {
    let explanation: Explanation =
        serde_json::from_str(&rig.succeed("explain job --json")).unwrap();
    let mut latest_first = explanation.decisions.iter().rev();
    latest_first
        .find(|entry| entry.kind == kind)
        .map(|entry| entry.ago_us)
}

#[test]
fn a_job_is_paused_for_as_long_as_it_slows_a_service_on_another_cpu() {
    let Some([low, high]) = two_cpus().filter(|_| have_root()) else {
        return;
    };
    let rig = Rig::new([low, high]).started(&["--interference", "pauses"]);
    let shared = std::fs::File::create(rig.folder.path().join("shared")).unwrap();
    let set_harmful = |on: bool| {
        shared
            .write_all_at(&u64::from(on).to_ne_bytes(), 8)
            .unwrap()
    };
    set_harmful(true);
    let _service = start(&rig, "service", "--class lc --guaranteed 1 --max 1", high);
    let _job = start(&rig, "job", "--class be --max 1 --allow-stop", low);
    wait_until("the job is convicted", || age(&rig, "convicted").is_some());
    let job = rig.await_task("job", "is paused", |task| task.paused);
    assert!(rig.succeed("explain job").contains("service"));

    set_harmful(false);
    wait_until("it has been left alone for 300 ms", || {
        age(&rig, "blamed").is_none_or(|age| age > 300_000.0)
    });
    rig.await_task("job", "runs", |task| !task.paused);
    let before = cpu_time(job.pid).unwrap();
    wait_until("it gets CPU time", || cpu_time(job.pid).unwrap() > before);
}
