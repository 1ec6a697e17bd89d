//! A service that a job slows on any hardware, for as long as the job runs at all.

use crate::rig::*;
use cotenant_abi::isolation::CurbStatus;

/// Starts both under the daemon, each with more options. Returns each with its pid.
pub fn start_pair(rig: &Rig, options: &str) -> [(Program, i32); 2] {
    let folder = rig.folder.path();
    std::fs::write(folder.join("shared"), [0; 8]).unwrap();
    std::fs::write(folder.join("requests"), "0\n").unwrap();
    let counter = folder.join("requests").display().to_string();
    let service = format!("--class lc --guaranteed 1 --max 1 --reply-counter file:{counter}");
    [("service", &*service), ("job", "--class be")].map(|(role, class)| {
        let mut command = rig.run(role, format!("{class} {options}").trim());
        let limit = (2 * LIMIT.as_secs()).to_string();
        command.args([
            "/usr/bin/python3",
            "-ISc",
            include_str!("victim.py"),
            role,
            &limit,
        ]);
        let mut program = Program::start(&mut command);
        let pid = program.line().trim().parse().unwrap();
        (program, pid)
    })
}

pub fn curbs(rig: &Rig, name: &str) -> CurbStatus {
    let mut tasks = rig.status().isolation.tasks.into_iter();
    tasks.find(|task| task.name == name).unwrap_or_default()
}
