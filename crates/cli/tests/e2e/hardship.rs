//! A host that lets the daemon down: each trouble gets a clear message, and nothing is lost.

use crate::puppet::*;
use crate::rig::*;
use cotenant_abi::protocol::{self, Inbox, Reply, Request};
use cotenant_host::Host;
use cotenant_host::cgroup::Tree;
use cotenant_host::sched::{SchedClass, cpu_time};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// A busy job that is frozen nine tenths of the time.
struct Job {
    puppet: Puppet,
    spinner: i32,
    cgroups: String,
}

impl Job {
    fn start(rig: &Rig) -> Self {
        let mut puppet = Puppet::start(Puppet::unmanaged());
        let spinner = puppet.ask("spinner()");
        let cgroups = cgroups_of(spinner);
        rig.succeed(&format!(
            "attach --class be --name job --max 0.1 --pid {}",
            puppet.pid
        ));
        let job = Self {
            puppet,
            spinner,
            cgroups,
        };
        job.await_pause();
        job
    }

    #[track_caller]
    fn await_pause(&self) {
        wait_until("the job is frozen", || is_frozen(self.spinner));
    }

    #[track_caller]
    fn await_work(&self) {
        let before = cpu_time(self.spinner).unwrap();
        wait_until("the job runs", || cpu_time(self.spinner).unwrap() > before);
    }

    fn is_restored(&self) -> bool {
        is_untouched(self.puppet.pid) && cgroups_of(self.spinner) == self.cgroups
    }
}

fn pid(rig: &Rig) -> i32 {
    rig.daemon.as_ref().unwrap().pid()
}

/// Returns whether the daemon succeeded.
fn stop(rig: &mut Rig) -> bool {
    let mut daemon = rig.daemon.take().unwrap();
    daemon.signal(Signal::TERM);
    daemon.child.wait().unwrap().success()
}

/// Starts the daemon in a mount namespace of its own, after a script.
fn start_apart(rig: &mut Rig, script: &str) {
    let daemon = rig.daemon_command(&[]);
    let mut command = Command::new("unshare");
    command.args([
        "--mount",
        "sh",
        "-ec",
        &format!("{script}; exec \"$@\""),
        "sh",
    ]);
    command.arg(daemon.get_program()).args(daemon.get_args());
    command
        .env("COTENANT_SOCKET", rig.socket())
        .current_dir(&rig.folder);
    end_with_this_thread(&mut command);
    rig.start_daemon_by(command);
}

fn entries(rig: &Rig) -> Vec<PathBuf> {
    let files = std::fs::read_dir(rig.state().join("cotenant-journal")).unwrap();
    files.map(|file| file.unwrap().path()).collect()
}

#[test]
fn a_running_daemon_restores_the_host_though_its_journal_is_torn_or_deleted() {
    if !have_root() {
        return;
    }
    for is_deleted in [false, true] {
        let mut rig = Rig::on_one_cpu().started(&[]);
        let job = Job::start(&rig);
        rig.suspend_daemon();
        match is_deleted {
            true => std::fs::remove_dir_all(rig.state()).unwrap(),
            false => {
                (entries(&rig).iter()).for_each(|file| std::fs::write(file, "{\"ver").unwrap())
            }
        }
        rig.resume_daemon();
        job.await_work();
        assert!(stop(&mut rig) && job.is_restored());
        assert!(is_deleted || rig.journal_entries() == 0);
    }
}

#[test]
fn a_deleted_journal_is_written_again_and_survives_a_crash() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu().started(&[]);
    let job = Job::start(&rig);
    rig.suspend_daemon();
    std::fs::remove_dir_all(rig.state()).unwrap();
    rig.resume_daemon();
    wait_until("tasks are taken on again", || {
        rig.attempt("run --class be -- true")
            .unwrap()
            .status
            .success()
    });
    rig.kill_daemon_and_guardian();
    rig.succeed("restore --state-dir state");
    assert!(job.is_restored());
}

#[test]
fn a_second_daemon_refuses_a_process_that_the_first_has() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu().started(&[]);
    let job = Job::start(&rig);
    let second = ["daemon", "--socket", "b.sock", "--state-dir", "b"];
    let _second = Program::start(&mut rig.command(&second));
    wait_until("it listens", || {
        rig.attempt("status --socket b.sock")
            .unwrap()
            .status
            .success()
    });
    let attach = format!("attach --socket b.sock --class be --pid {}", job.puppet.pid);
    assert_fails(rig.attempt(&attach), 1, "managed by another daemon");
    assert!(stop(&mut rig) && job.is_restored());
    rig.succeed(&attach);
}

#[test]
fn another_programs_socket_is_never_replaced() {
    let rig = Rig::on_one_cpu();
    let _log = std::os::unix::net::UnixDatagram::bind(rig.socket()).unwrap();
    assert_fails(
        rig.daemon_command(&[]).output(),
        1,
        "listening there already",
    );
    assert!(rig.socket().exists());
}

#[test]
fn after_a_crash_a_torn_entry_is_named_and_kept_unless_it_predates_the_boot() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu().started(&[]);
    let job = Job::start(&rig);
    rig.kill_daemon_and_guardian();
    let torn = rig.state().join("cotenant-journal/99999.json");
    std::fs::write(&torn, "{\"version\":1,\"bo").unwrap();
    assert_fails(rig.attempt("restore --state-dir state"), 1, "99999.json");
    assert!(job.is_restored());
    assert_eq!(entries(&rig), std::slice::from_ref(&torn));
    let file = std::fs::File::open(torn).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    rig.succeed("restore --state-dir state");
    assert_eq!(rig.journal_entries(), 0);
}

#[test]
fn on_a_full_disk_nothing_unrecorded_is_done_and_all_resumes_with_space() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu();
    start_apart(
        &mut rig,
        "mkdir state; mount -t tmpfs -o size=256k,mode=755 small state",
    );
    let (job, other) = (Job::start(&rig), Puppet::start(Puppet::unmanaged()));
    let seen = Path::new(&format!("/proc/{}/root", pid(&rig)))
        .join(rig.state().strip_prefix("/").unwrap());
    let filler = seen.join("filler");
    wait_until("the daemon finds the disk full", || {
        let mut file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(&filler)
            .unwrap();
        std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
        rig.log().contains("No space left")
    });
    let attach = format!("attach --class be --pid {}", other.pid);
    assert_fails(rig.attempt(&attach), 1, "cannot write the journal");
    assert!(is_untouched(other.pid) && !is_frozen(job.spinner));
    std::fs::remove_file(filler).unwrap();
    job.await_pause();
    rig.succeed(&attach);
    assert!(stop(&mut rig) && job.is_restored() && is_untouched(other.pid));
}

#[test]
fn a_log_that_cannot_be_written_stops_nothing() {
    let mut rig = Rig::on_one_cpu();
    let full = std::fs::File::options().write(true).open("/dev/full");
    rig.daemon = Some(Program::start(
        rig.daemon_command(&[]).stderr(full.unwrap()),
    ));
    wait_until("a job has run", || {
        rig.attempt("run --class be -- true")
            .unwrap()
            .status
            .success()
    });
    assert!(stop(&mut rig));
}

fn limit_descriptors(pid: i32, most: u64) {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit {
        current: Some(most),
        maximum,
    };
    prlimit(Pid::from_raw(pid), Resource::Nofile, limit).unwrap();
}

#[test]
fn as_descriptors_run_out_newcomers_are_refused_and_no_task_is_dropped() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu().started(&[]);
    let (job, daemon) = (Job::start(&rig), pid(&rig));
    let mut cache = Cache::start(&mut rig.run_own("kv", "--class lc"));
    rig.await_task("kv", "has registered", |task| task.native);
    let open = std::fs::read_dir(format!("/proc/{daemon}/fd"))
        .unwrap()
        .count() as u64;

    limit_descriptors(daemon, open + 32);
    assert_fails(rig.attempt("run --class be -- true"), 1, "for another task");
    assert_eq!(rig.status().tasks.len(), 2);
    limit_descriptors(daemon, open);
    rig.await_log("short of descriptors");
    assert_fails(rig.attempt("status"), 1, "ulimit -n");
    limit_descriptors(daemon, 3);
    rig.await_log("no descriptors left");
    job.await_work();
    cache.assert_serves();

    limit_descriptors(daemon, open + 1000);
    rig.await_log("has descriptors again");
    assert_eq!(rig.status().tasks.len(), 2);
    job.await_pause();
    limit_descriptors(daemon, 3);
    assert!(stop(&mut rig) && job.is_restored() && is_untouched(cache.program.pid()));
    assert_eq!(rig.journal_entries(), 0);
}

#[test]
fn a_restore_that_lacks_descriptors_strikes_out_only_what_it_has_undone() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu().started(&[]);
    let job = Job::start(&rig);
    rig.kill_daemon_and_guardian();
    let succeeds_with = |most| {
        let mut restore = rig.command(&["restore", "--state-dir", "state"]);
        let limit = Rlimit {
            current: Some(most),
            maximum: Some(most),
        };
        let lower = move || Ok(rustix::process::setrlimit(Resource::Nofile, limit)?);
        // SAFETY: the closure makes one system call.
        unsafe { restore.pre_exec(lower) };
        let output = restore.output().unwrap();
        let said = text(&output.stderr);
        assert!(
            output.status.success() || said.contains("open files"),
            "{said}"
        );
        output.status.success()
    };
    let enough = (4..20).find(|most| succeeds_with(*most)).unwrap();
    assert!(enough > 4 && job.is_restored() && rig.journal_entries() == 0);
}

/// A script that covers each cgroup tree with a read-only view of itself.
fn make_cgroups_read_only() -> String {
    let trees = Host::this().trees();
    let mounts = [Tree::Unified, Tree::CPU, Tree::FREEZER].map(|tree| trees.mount(tree));
    let cover = |mount: &Path| format!("mount -o bind,ro {mount:?} {mount:?};");
    mounts.into_iter().flatten().map(cover).collect::<String>() + "true"
}

#[test]
fn with_read_only_cgroups_it_says_so_and_manages_without() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu();
    start_apart(&mut rig, &make_cgroups_read_only());
    rig.await_log("are read-only");
    let mut job = Puppet::start(Puppet::unmanaged());
    let (spinner, attach) = (
        job.ask("spinner()"),
        format!("attach --class be --max 0.1 --pid {}", job.pid),
    );
    assert_fails(rig.attempt(&attach), 1, "--allow-stop");
    assert!(is_untouched(job.pid));
    rig.succeed(&(attach + " --allow-stop"));
    wait_until("it is stopped", || Host::this().is_stopped(spinner));
    assert!(all_have(job.pid, rig.cpus, SchedClass::IDLE));
    assert!(stop(&mut rig) && is_untouched(job.pid) && rig.journal_entries() == 0);
}

#[test]
fn a_frozen_job_is_thawed_though_the_cgroups_have_become_read_only() {
    if !have_root() {
        return;
    }
    let mut rig = Rig::on_one_cpu();
    start_apart(&mut rig, "true");
    let job = Job::start(&rig);
    rig.catch_daemon("the job is frozen", || is_frozen(job.spinner));
    let mut cover = Command::new("nsenter");
    cover.args(["--mount", "--target", &pid(&rig).to_string(), "sh", "-ec"]);
    assert!(
        cover
            .arg(make_cgroups_read_only())
            .status()
            .unwrap()
            .success()
    );
    rig.resume_daemon();
    job.await_work();
    rig.await_log("are read-only");
    assert!(!stop(&mut rig) && !is_frozen(job.spinner));
    rig.await_log("`cotenant restore` tries again");
    rig.succeed("restore --state-dir state");
    assert!(job.is_restored());
}

#[test]
fn a_suspended_daemon_is_continued_by_its_guardian_with_its_tasks() {
    if !have_root() {
        return;
    }
    let rig = Rig::on_one_cpu().started(&[]);
    let job = Job::start(&rig);
    rig.catch_daemon("the job is frozen", || is_frozen(job.spinner));
    rig.signal_guardian(Signal::CONT);
    rig.await_log("was suspended");
    job.await_work();
    job.await_pause();
    assert_eq!(rig.status().tasks.len(), 1);
}

#[test]
fn a_request_that_waited_through_a_long_suspension_is_answered() {
    let rig = Rig::on_one_cpu().started(&[]);
    let mut connection = UnixStream::connect(rig.socket()).unwrap();
    // Connections are accepted in order, so the daemon has that one after this.
    rig.status();
    rig.suspend_daemon();
    let request = protocol::encode(&Request::Status);
    connection.write_all(&request).unwrap();
    // Longer than a client is given to send its request.
    std::thread::sleep(Duration::from_millis(5100));
    rig.resume_daemon();
    let reply = Inbox::default().receive(&connection, usize::MAX).unwrap();
    assert!(matches!(reply, Reply::Status { .. }), "{reply:?}");
}
