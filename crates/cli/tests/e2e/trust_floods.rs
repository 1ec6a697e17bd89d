//! An ordinary user who floods the socket holds up neither root, other users, nor the chores.

use crate::rig::*;
use crate::rogue::{cast, part, register, repeat, say_ready};
use cotenant_abi::client::CallError;
use cotenant_abi::protocol::{self, Request};
use cotenant_abi::target::Target;
use cotenant_abi::{Region, client, now};
use cotenant_base::{Class, Nanos, TaskSpec};
use cotenant_host::Host;
use cotenant_host::sched::Thread;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Flood {
    /// Connections that say nothing, or half of something.
    Idle,
    /// Connections that close at once.
    Fleeting,
    /// Registering and leaving, launching, attaching and detaching, one after another.
    Cycles,
    /// Requests that scan the processes, without waiting for the answers.
    Volleys,
    /// No flood, but one launch, which has to succeed.
    Once,
}

fn pour(flood: Flood, socket: &Path) -> ! {
    let (spec, own) = (TaskSpec::new(Class::Be), Thread::current());
    let (name, (_, file)) = (format!("{flood:?}"), Region::create(1).unwrap());
    let attach = |pid| Request::Attach {
        name: Some(name.clone()),
        target: Target::Pid(pid),
        spec,
        reply_counter: None,
    };
    let launch = Request::Launch {
        name: name.clone(),
        spec,
        reply_counter: None,
    };
    let detach = Request::Detach { name: name.clone() };
    let mut held = std::collections::VecDeque::new();
    let mut hold = |line: &[u8], most| {
        let mut connection = UnixStream::connect(socket).unwrap();
        let _ = connection.write_all(line);
        held.push_back(connection);
        held.drain(..held.len().saturating_sub(most));
    };
    if let Flood::Idle = flood {
        (0..600).for_each(|count| hold(&b"{\"version\""[..count % 2 * 10], 600));
    }
    if let Flood::Once = flood {
        client::call(socket, &launch, None).unwrap();
    }
    say_ready();
    repeat(|| match flood {
        Flood::Idle | Flood::Once => std::thread::park(),
        Flood::Fleeting => hold(b"", 0),
        Flood::Cycles => {
            drop(register(socket, &name, spec, &[own.tid], &file));
            for request in [&launch, &detach, &attach(own.pid), &detach] {
                drop(client::call(socket, request, None));
            }
        }
        Flood::Volleys => hold(&protocol::encode(&attach(1)), 900),
    })
}

/// Starts a process for each line, and ends them with its input.
const FORKER: &str =
    "trap '' TERM; while read -r _; do sleep 60 & all=\"$all $!\"; done; kill -9 $all";

#[test]
fn a_flood_holds_up_nobody_else_and_does_not_fill_the_log() {
    if let Some((flood, socket)) = part() {
        pour(flood, &socket);
    }
    if !have_root() {
        return;
    }
    let rig = Rig::on_one_cpu().started(&[]);
    let mut cache = Cache::start(&mut rig.run_own("kv", "--class lc --guaranteed 1"));
    let mut shell = Program::start(rig.run("shell", "--class be").args(["sh", "-c", FORKER]));
    rig.await_task("shell", "is there", |_| true);
    let daemon = Thread::main_of(rig.status().pid);
    // A wait is measured in the control thread's CPU time, which the machine's load does not stretch.
    let worked = || Host::this().usage(daemon).unwrap().ran;
    let lines = || rig.log().lines().count();
    let floods = [Flood::Idle, Flood::Fleeting, Flood::Volleys, Flood::Cycles];
    for (flood, round) in floods.into_iter().zip(1..) {
        let (began, earlier) = (now(), lines());
        let _flood = cast(&rig, &flood, NOBODY - round as u32, None);
        // It takes a chore to notice a new process.
        writeln!(shell.child.stdin.as_mut().unwrap()).unwrap();
        let (mut answers, mut worst) = (0, Nanos::ZERO);
        wait_until("the new process is noticed", || {
            let before = worked();
            let processes = rig.status().tasks[1].processes;
            (answers, worst) = (answers + 1, worst.max(worked() - before));
            cache.assert_serves();
            answers >= 5 && processes > round
        });
        assert!(worst < Nanos::from_millis(500), "{flood:?}: {worst}");
        cast(&rig, &Flood::Once, NOBODY, None);

        if let Flood::Cycles = flood {
            // Five requests make six lines. A hundred are on credit, and ten more come each second.
            wait_until("its credit is spent", || lines() >= earlier + 145);
            let most = 130.0 + 12.0 * (now() - began).0 as f64 / 1e9;
            assert!(
                (lines() - earlier) as f64 <= most,
                "{} of {most}",
                lines() - earlier
            );
        }
    }
}

#[test]
fn a_runtime_that_starts_in_a_flood_serves_and_registers_later() {
    let rig = Rig::on_one_cpu().started(&[]);
    let connect = |_| UnixStream::connect(rig.socket()).unwrap();
    let mut flood = Vec::new();
    wait_until("the daemon is busy", || {
        flood = Vec::from_iter((0..256).map(connect));
        let answer = client::call(&rig.socket(), &Request::Status, None);
        matches!(answer, Err(CallError::Busy(_)))
    });
    let mut cache = Cache::start(&mut rig.command(&[]));
    cache.assert_serves();
    drop(flood);
    wait_until("there is room", || {
        client::call(&rig.socket(), &Request::Status, None).is_ok()
    });
    wait_until("it has registered", || rig.status().tasks.len() == 1);
}
