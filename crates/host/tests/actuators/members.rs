//! Which threads a resctrl group takes in, and where they go afterwards.

use crate::rig::{Rig, assert_says};
use cotenant_host::Host;
use cotenant_host::resctrl::{Allotment, BE_GROUP, Error, Group, LC_GROUP};
use cotenant_host::sched::Thread;
use cotenant_resctrl_stand_in::Hardware;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

/// A shell that forks when it is told to. All of it ends when its input does.
struct Shell(Child);

impl Shell {
    fn start() -> Self {
        let script = "read _ && sh -c 'echo $$; read _'; read _";
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(Stdio::piped());
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn pid(&self) -> i32 {
        self.0.id() as i32
    }

    fn fork(&mut self) -> i32 {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        lines.next().unwrap().unwrap().parse().unwrap()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        drop(self.0.wait());
    }
}

#[test]
fn membership_is_by_thread_and_one_that_has_gone_is_no_error() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let ((report, reports), (_stay, stays)) = (mpsc::channel(), mpsc::channel::<()>());
    std::thread::spawn(move || (report.send(Thread::current().tid), stays.recv()));
    let (tid, gone) = (reports.recv().unwrap(), Shell::start().pid());
    let group = rig.group("cotenant-a");
    assert_eq!(group.enter_threads(&[gone, 0, tid]).unwrap(), [0; 0]);
    assert_eq!(stand_in.members("cotenant-a"), [tid]);

    let other = rig.group(&format!("cotenant-{}-b", std::process::id()));
    assert!(other.enter(tid).unwrap());
    group.release(&[tid]).unwrap();
    assert_eq!(other.members().unwrap(), [tid]);
    other.release(&[gone, tid]).unwrap();
    assert!(stand_in.members("").contains(&tid));
}

#[test]
fn a_thread_in_another_tools_group_stays_there_also_after_a_crash() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let theirs = ["theirs", "mon_groups/watched", "cotenant-0-be"];
    let (shells, free) = (theirs.map(|_| Shell::start()), Shell::start());
    let pids = shells.each_ref().map(Shell::pid);
    for (name, pid) in theirs.iter().zip(pids) {
        rig.write(&format!("sys/fs/resctrl/{name}/tasks"), &pid.to_string());
    }
    let group = rig.group("cotenant-a");
    let offered = [&pids[..], &[free.pid()]].concat();
    assert_eq!(group.enter_threads(&offered).unwrap(), pids);
    assert_eq!(stand_in.members("cotenant-a"), [free.pid()]);
    group.release(&pids).unwrap();

    drop(group);
    rig.restore();
    assert_eq!(stand_in.groups(), ["cotenant-0-be", "theirs"]);
    for (name, pid) in theirs.iter().zip(pids) {
        assert_eq!(stand_in.members(name), [pid]);
    }
    assert!(stand_in.members("").contains(&free.pid()));
}

#[test]
fn undoing_an_adoption_sends_back_our_members_and_their_children_and_no_others() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let [mut ours, mut early, late, borrowed] = [(); 4].map(|()| Shell::start());
    let (resctrl, operator) = (rig.resctrl(), Rig::new());
    let plan = resctrl.plan(3).unwrap();
    let apply = |shell: &Shell| {
        let process = Host::this().process(shell.pid()).unwrap();
        (resctrl.apply(&operator.journal, &plan, &[], &[process])).unwrap();
    };
    apply(&early);
    apply(&borrowed);
    let group = Group::adopt(&resctrl, &rig.journal, BE_GROUP).unwrap();
    assert_says(group.set(&Allotment::default()), "partition apply");
    group.enter_threads(&[ours.pid(), early.pid()]).unwrap();
    apply(&late);
    let (our_child, their_child) = (ours.fork(), early.fork());
    group.release(&[early.pid()]).unwrap();
    assert!(rig.group("cotenant-own").enter(borrowed.pid()).unwrap());
    let members = stand_in.members(BE_GROUP);
    assert!(members.contains(&our_child) && !members.contains(&borrowed.pid()));

    rig.restore();
    let mut expected = [early.pid(), late.pid(), borrowed.pid(), their_child];
    expected.sort();
    assert_eq!(stand_in.members(BE_GROUP), expected);
    assert_eq!(stand_in.schemata(BE_GROUP), plan.be.schemata);
    assert_eq!(stand_in.groups(), [BE_GROUP, LC_GROUP]);

    // The partition may be removed under the one who has adopted it.
    assert_eq!(operator.entries(), 2);
    operator.restore();
    group.close(&rig.journal).unwrap();
    assert!(stand_in.groups().is_empty());
}

#[test]
fn a_partition_that_fails_halfway_leaves_what_was_there() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let (others, resctrl) = (stand_in.fill_classes(1), rig.resctrl());
    let apply = |plan| resctrl.apply(&rig.journal, plan, &[], &[]);
    let (first, second) = (resctrl.plan(3).unwrap(), resctrl.plan(5).unwrap());
    assert!(matches!(apply(&first), Err(Error::Full { .. })));
    assert_eq!((stand_in.groups(), rig.entries()), (others.clone(), 0));

    std::fs::remove_dir(stand_in.folder().join(&others[0])).unwrap();
    apply(&first).unwrap();
    let mut bad = second;
    bad.be.schemata = "L3:0=520\n".into();
    assert_says(apply(&bad), "non-consecutive");
    assert_eq!(stand_in.schemata(LC_GROUP), first.lc.schemata);
    assert_eq!(stand_in.schemata(BE_GROUP), first.be.schemata);
    assert_eq!(rig.entries(), 2);
}

#[test]
fn children_that_were_there_before_follow_their_parent_unless_they_are_named() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let (mut shell, resctrl) = (Shell::start(), rig.resctrl());
    let [parent, child] = [shell.pid(), shell.fork()].map(|pid| Host::this().process(pid).unwrap());
    let plan = resctrl.plan(2).unwrap();
    resctrl.apply(&rig.journal, &plan, &[parent], &[]).unwrap();
    assert!(stand_in.members(LC_GROUP).contains(&child.pid));
    (resctrl.apply(&rig.journal, &plan, &[parent], &[child])).unwrap();
    assert_eq!(stand_in.members(BE_GROUP), [child.pid]);
}
