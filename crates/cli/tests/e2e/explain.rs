//! `cotenant explain`.

use crate::puppet::*;
use crate::rig::*;
use cotenant_abi::explanation::{Entry, Explanation};

fn explain(rig: &Rig, words: &str) -> Explanation {
    serde_json::from_str(&rig.succeed(&format!("explain --json {words}"))).unwrap()
}

#[track_caller]
fn await_decision(rig: &Rig, task: &str, condition: impl Fn(&Entry) -> bool) -> Entry {
    let mut found = None;
    wait_until(&format!("a decision about {task}"), || {
        found = explain(rig, task).decisions.into_iter().find(&condition);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn with_nothing_to_tell_it_says_so_and_bad_input_is_refused() {
    let rig = Rig::on_one_cpu().started(&["--no-real-time"]);
    assert_eq!(
        rig.succeed("explain"),
        "The daemon has made no decisions yet.\n"
    );
    assert_eq!(explain(&rig, "--last 5").decisions, []);
    assert_fails(rig.attempt("explain web"), 1, "no task \"web\"");
    assert_fails(rig.attempt("explain --last 0"), 2, "--last");
}

#[test]
fn a_runtimes_grant_is_explained_to_any_user_by_its_queueing_delay() {
    let mut rig = Rig::on_one_cpu().started(&["--no-real-time"]);
    let _job = compute(&mut rig.run_own("job", "--class be"));
    let is_queued = |entry: &Entry| entry.signal == "queueing_delay";
    let entry = await_decision(&rig, "job", is_queued);
    assert_eq!(
        (&*entry.kind, entry.cpu),
        ("granted", rig.cpus.iter().next())
    );
    assert!(
        entry.value > Some(0.0) && entry.threshold.is_some(),
        "{entry:?}"
    );
    assert_eq!(explain(&rig, "--last 1").decisions.len(), 1);
    if rustix::process::geteuid().is_root() {
        rig.switch_user(Some(NOBODY));
    }
    let line = format!(" ago  Granted CPU {} to job because", rig.cpus);
    assert!(rig.succeed("explain").contains(&line));
}

#[test]
fn a_fractional_maximum_is_explained_by_the_overdraft() {
    let rig = Rig::on_one_cpu().started(&["--no-real-time"]);
    let mut command = rig.run("job", "--class be --max 0.01");
    let spin = format!("while ((SECONDS < {})); do :; done", LIMIT.as_secs());
    let _job = Program::start(command.args(["bash", "-c", &spin]));
    rig.await_task("job", "is admitted", |_| true);
    let entry = await_decision(&rig, "job", |entry| entry.signal == "overdraft");
    assert!(entry.value > Some(0.0), "{entry:?}");
    assert!(entry.sentence.contains("its maximum of 0.01 CPUs"));
}

#[test]
fn an_observer_does_not_credit_a_task_with_what_it_would_have_done_for_the_last() {
    let rig = Rig::on_one_cpu().started(&["--observe"]);
    let old = Puppet::start(rig.run("old", "--class be"));
    await_decision(&rig, "old", |entry| entry.kind == "granted");
    drop(old);
    wait_until("it has left", || rig.status().tasks.is_empty());
    let before = explain(&rig, "old").decisions;
    let _new = Puppet::start(rig.run("new", "--class be"));
    let entry = await_decision(&rig, "new", |entry| entry.kind == "granted");
    assert!(entry.sentence.starts_with("Would have granted") && !entry.tasks[0].gone);

    let after = explain(&rig, "old");
    let sentences =
        |entries: &[Entry]| Vec::from_iter(entries.iter().map(|it| it.sentence.clone()));
    assert_eq!(sentences(&after.decisions), sentences(&before));
    assert!(after.observing && before.iter().all(|it| it.sentence.contains("old (gone)")));
}
