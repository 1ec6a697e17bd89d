//! A service that a job slows on any hardware, for as long as the job runs at all.

use crate::rig::*;

fn start(rig: &Rig, role: &str, options: &str) -> (Program, i32) {
    let (mut command, limit) = (rig.run(role, options.trim()), 2 * LIMIT.as_secs());
    command.args(["/usr/bin/python3", "-ISc", include_str!("victim.py")]);
    let mut program = Program::start(command.args([role, &limit.to_string()]));
    let pid = program.line().trim().parse().unwrap();
    (program, pid)
}

/// It comes first, and has 16 MiB when this returns.
pub fn start_job(rig: &Rig, options: &str) -> (Program, i32) {
    std::fs::write(rig.folder.path().join("shared"), [0; 8]).unwrap();
    start(rig, "job", &format!("--class be {options}"))
}

pub fn start_service(rig: &Rig, options: &str) -> (Program, i32) {
    let counter = rig.folder.path().join("requests");
    std::fs::write(&counter, "0\n").unwrap();
    let class = "--class lc --guaranteed 1 --max 1 --reply-counter";
    start(
        rig,
        "service",
        &format!("{class} file:{} {options}", counter.display()),
    )
}
