//! Measuring a service's CPU time a request.

use crate::puppet::{Puppet, as_nobody};
use crate::rig::*;
use crate::service::Service;
use cotenant_abi::protocol::{Reply, Request};
use cotenant_abi::status::{Signal, SpeedStatus};
use cotenant_abi::{client, service_times::ServiceTimes};
use cotenant_base::Nanos;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

const SERVICE: &str = "--class lc --no-real-time";

/// A daemon that uses paired pauses, and a batch job that sleeps.
fn with_job(options: &[&str]) -> Option<(Puppet, Rig)> {
    let cpus = two_cpus().filter(|_| have_root())?;
    let rig = Rig::new(cpus).started(&[&["--interference", "pauses"], options].concat());
    Some((Puppet::start(rig.run("job", "--class be")), rig))
}

fn have_bpf(rig: &Rig) -> bool {
    have("BPF", rig.status().tasks[0].signal == Signal::Bpf)
}

#[track_caller]
fn await_speed(rig: &Rig, name: &str, condition: impl Fn(&SpeedStatus) -> bool) -> SpeedStatus {
    let task = rig.await_task(name, "has the expected speed", |task| {
        task.speed.as_ref().is_some_and(&condition)
    });
    task.speed.unwrap()
}

#[track_caller]
fn await_count(rig: &Rig, count: u64) -> SpeedStatus {
    await_speed(rig, "service", |speed| speed.requests == Some(count))
}

#[track_caller]
fn await_excuse(rig: &Rig, name: &str, words: &str) {
    await_speed(rig, name, |speed| {
        speed.why.as_ref().is_some_and(|why| why.contains(words))
    });
}

fn speed(rig: &Rig) -> SpeedStatus {
    await_speed(rig, "service", |_| true)
}

/// Defines `work(seconds)`, which uses that much CPU time.
fn teach_work(puppet: &mut Puppet) {
    puppet.ask(r"exec('import time\ndef work(s):\n s += time.thread_time()\n while time.thread_time() < s: pass')");
}

fn service_times(rig: &Rig, name: &str) -> ServiceTimes {
    let request = Request::ServiceTimes { name: name.into() };
    match client::call(&rig.socket(), &request, None).unwrap().reply {
        Reply::ServiceTimes { times } => times,
        other => panic!("{other:?}"),
    }
}

#[test]
fn memcacheds_replies_are_counted_while_there_is_a_batch_job_and_its_wake_ups_are_not() {
    let Some((job, rig)) = with_job(&[]) else {
        return;
    };
    if !have_bpf(&rig) || !have("memcached", Path::new("/usr/bin/memcached").exists()) {
        return;
    }
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut memcached = rig.run("service", SERVICE);
    let words = format!("/usr/bin/memcached -u root -t 2 -l 127.0.0.1 -p {port}");
    let _memcached = Program::start(memcached.args(words.split(' ')));
    let mut stream = None;
    wait_until("memcached listens", || {
        stream = TcpStream::connect(("127.0.0.1", port)).ok();
        stream.is_some()
    });
    let stream = stream.unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(LIMIT)).unwrap();
    let mut lines = BufReader::new(&stream).lines();
    let mut ask = || {
        for piece in ["set k 0 0 1 noreply\r\nv\r\n", "get ", "absent\r\n"] {
            (&stream).write_all(piece.as_bytes()).unwrap();
        }
        assert_eq!(lines.next().unwrap().unwrap(), "END");
    };
    // It may have sent something while it started.
    let before = speed(&rig).requests.unwrap();
    (0..100).for_each(|_| ask());
    assert_eq!(await_count(&rig, before + 100).source, "sends");
    wait_until("the status has a time", || {
        ask();
        speed(&rig).time_per_request_us > Some(0.0)
    });
    assert!(rig.succeed("status").contains("CPU TIME A REQUEST"));

    let _careless = Puppet::start(rig.run("careless", &format!("{SERVICE} --max-slowdown off")));
    await_excuse(&rig, "careless", "off");
    let links = || {
        let fds = std::fs::read_dir(format!("/proc/{}/fd", rig.status().pid)).unwrap();
        let targets = fds.filter_map(|fd| std::fs::read_link(fd.ok()?.path()).ok());
        targets
            .filter(|target| target.to_string_lossy().contains("link"))
            .count()
    };
    let attached = links();
    drop(job);
    await_excuse(&rig, "service", "no batch job");
    assert_eq!(links(), attached - 1);
}

#[test]
fn calls_of_a_named_function_are_counted_in_the_tasks_processes_alone() {
    let Some((mut job, rig)) = with_job(&[]) else {
        return;
    };
    if !have_bpf(&rig)
        || !have(
            "uprobes",
            Path::new("/sys/bus/event_source/devices/uprobe").exists(),
        )
    {
        return;
    }
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", job.pid)).unwrap();
    let libc = maps
        .split_whitespace()
        .find(|word| word.contains("/libc.so"))
        .unwrap();
    let counter = format!("function:getppid@{libc}");
    let mut service =
        Puppet::start(rig.run("service", &format!("{SERVICE} --reply-counter {counter}")));
    let calls = |count| format!("len([os.getppid() for _ in range({count})])");
    wait_until("the probe is in place", || {
        service.ask(&calls(1)) > 0 && speed(&rig).requests > Some(0)
    });
    let before = speed(&rig).requests.unwrap();
    job.ask(&calls(5));
    service.ask(&calls(40));
    service.ask("threading.Thread(target=os.getppid).start()");
    assert_eq!(await_count(&rig, before + 41).source, counter);
    let child = r"exec('if not os.fork():\n signal.alarm(LIMIT)\n p = select.poll()\n p.register(0, 0)\n while not p.poll(5): os.getppid()\n os._exit(0)')";
    service.ask(child);
    await_speed(&rig, "service", |speed| speed.requests > Some(before + 60));

    // This one is in the program, which is not yet Python when the task begins.
    let mut own = Puppet::start(rig.run(
        "own",
        &format!("{SERVICE} --reply-counter function:PyRun_StringFlags"),
    ));
    let _lost = Puppet::start(rig.run(
        "lost",
        &format!("{SERVICE} --reply-counter function:absent"),
    ));
    await_excuse(&rig, "lost", "no such function");
    wait_until("the program's own function counts", || {
        own.ask("__import__('ctypes').pythonapi.PyRun_SimpleString(b'0')");
        await_speed(&rig, "own", |_| true).requests > Some(0)
    });
}

#[test]
fn a_number_in_a_file_counts_replies_with_bpf_and_without() {
    for options in [&[][..], &["--no-bpf"]] {
        let Some((_job, rig)) = with_job(options) else {
            return;
        };
        let path = rig.folder.path().join("count");
        let options = format!("{SERVICE} --reply-counter file:{}", path.display());
        let mut service = Puppet::start(rig.run("service", &options));
        teach_work(&mut service);
        await_excuse(&rig, "service", "No such file");
        let mut publish = |bytes: &str| {
            service.ask(&format!(
                "open('new', 'wb').write({bytes}) and os.rename('new', 'count')"
            ));
        };
        publish("b'1000\\n'");
        await_count(&rig, 0);
        publish("(1010).to_bytes(8, 'little')");
        await_count(&rig, 10);
        // Emptying it does no harm, and a count that starts again is not a step back.
        std::fs::write(&path, "").unwrap();
        await_excuse(&rig, "service", "no whole number");
        publish("b'0'");
        await_count(&rig, 10);
        service.ask("exec('fd = os.open(\"count\", os.O_WRONLY)')");
        let mut count = 0;
        wait_until("a request is seen to cost its 500 µs", || {
            let range = format!("range({count}, {count} + 100)");
            service.ask(&format!(
                "len([work(0.0005) or os.pwrite(fd, b'%d' % n, 0) for n in {range}])"
            ));
            count += 100;
            (speed(&rig).time_per_request_us).is_some_and(|time| (450.0..1000.0).contains(&time))
        });
    }
}

#[test]
fn a_service_that_cannot_be_measured_is_in_the_log_once() {
    let Some((_job, rig)) = with_job(&["--no-bpf"]) else {
        return;
    };
    let _service = Puppet::start(rig.run("service", SERVICE));
    let _other = Puppet::start(rig.run("other", "--class lc --reply-counter function:main"));
    await_excuse(&rig, "other", "takes BPF");
    assert_eq!(
        rig.log()
            .matches("the speed of service cannot be measured")
            .count(),
        1
    );
}

#[test]
fn a_user_can_name_no_counter_that_the_user_could_not_read() {
    let Some((_job, mut rig)) = with_job(&["--no-bpf", "--lc-group", &NOBODY.to_string()]) else {
        return;
    };
    let folder = rig.folder.path().to_owned();
    std::fs::create_dir(folder.join("closed")).unwrap();
    for (name, mode) in [("open", 0o644), ("private", 0o640), ("closed/open", 0o644)] {
        std::fs::write(folder.join(name), "7").unwrap();
        std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    std::fs::set_permissions(folder.join("closed"), PermissionsExt::from_mode(0o700)).unwrap();
    symlink("open", folder.join("link")).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(folder.join("pipe"))
            .status()
            .unwrap()
            .success()
    );
    rig.switch_user(Some(NOBODY));
    let service = Puppet::start(as_nobody());
    let attach = format!(
        "attach --pid {} --name service {SERVICE} --reply-counter",
        service.pid
    );
    for (name, why) in [
        ("private", "Permission denied"),
        ("closed/open", "Permission denied"),
        ("closed/absent", "Permission denied"),
        ("link", "not a regular file"),
        ("pipe", "not a regular file"),
        ("/proc/self/stat", "not a regular file"),
    ] {
        rig.succeed(&format!("{attach} file:{}", folder.join(name).display()));
        await_excuse(&rig, "service", why);
        rig.succeed("detach service");
    }
    assert_fails(
        rig.attempt(&format!("{attach} function:main")),
        1,
        "only root",
    );
    assert_fails(rig.attempt(&format!("{attach} file:open")), 2, "absolute");
    assert_fails(
        rig.attempt("run --class be --reply-counter file:/a -- true"),
        2,
        "only an LC task",
    );
    rig.succeed(&format!("{attach} file:{}/open", folder.display()));
    await_count(&rig, 0);
}

#[test]
fn a_config_names_a_counter() {
    let Some(cpus) = two_cpus() else { return };
    let (mut rig, service) = (Rig::new(cpus), Puppet::start(Puppet::unmanaged()));
    let folder = rig.folder.path().to_owned();
    let counter = format!("file:{}/count", folder.display());
    let task = format!("[[task]]\npid_file = 'service.pid'\nreply_counter = '{counter}'\nclass = ");
    std::fs::write(folder.join("service.pid"), service.pid.to_string()).unwrap();
    std::fs::write(folder.join("count"), "1").unwrap();
    std::fs::write(folder.join("bad.toml"), format!("{task}'be'")).unwrap();
    std::fs::write(folder.join("good.toml"), format!("{task}'lc'")).unwrap();
    assert_fails(rig.attempt("check bad.toml"), 2, "only an LC task");
    assert!(rig.succeed("check good.toml").contains(&counter));
    rig.start_daemon(&[
        "--config",
        "good.toml",
        "--interference",
        "pauses",
        "--no-bpf",
    ]);
    let _job = Puppet::start(rig.run("job", "--class be"));
    assert_eq!(await_count(&rig, 0).source, counter);
}

#[test]
fn requests_are_timed_on_demand_for_both_kinds_of_service_and_only_for_their_owner() {
    let Some((_job, mut rig)) = with_job(&[]) else {
        return;
    };
    let _service = Service::start(&rig, 0, 4);
    await_speed(&rig, "service", |speed| {
        speed.source == "runtime:turns" && speed.time_per_request_us.is_some()
    });
    assert_eq!(service_times(&rig, "service").count(), 0);
    wait_until("turns are timed", || {
        service_times(&rig, "service").count() >= 8
    });

    if !have_bpf(&rig) {
        return;
    }
    let mut plain = Puppet::start(rig.run("plain", SERVICE));
    teach_work(&mut plain);
    wait_until("requests are timed from their wake-up", || {
        let before = service_times(&rig, "plain");
        plain.ask("len([time.sleep(0.02) or work(0.002) for _ in range(5)])");
        let median = service_times(&rig, "plain").since(&before).quantile(0.6);
        median
            .is_some_and(|time| (Nanos::from_micros(1700)..Nanos::from_millis(20)).contains(&time))
    });
    rig.switch_user(Some(NOBODY));
    for name in ["service", "plain"] {
        assert_fails(
            rig.attempt(&format!("calibrate --task {name}")),
            1,
            "another user's task",
        );
    }
}
