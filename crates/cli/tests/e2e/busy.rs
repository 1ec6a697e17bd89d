//! What a runtime does when the daemon is busy. A stand-in gives the answers, in a set order.

use crate::rig::*;
use cotenant_abi::protocol::{self, Inbox, Reply, Request};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

/// Is busy for two requests, and refuses the next.
fn start_stand_in(rig: &Rig) {
    fs::create_dir_all(rig.socket().parent().unwrap()).unwrap();
    let listener = UnixListener::bind(rig.socket()).unwrap();
    fs::set_permissions(rig.socket(), Permissions::from_mode(0o666)).unwrap();
    let busy = || Reply::Busy {
        message: "not now".into(),
    };
    let message = "not ever".into();
    std::thread::spawn(move || {
        for reply in [busy(), busy(), Reply::Error { message }] {
            let (mut connection, _) = listener.accept().unwrap();
            let _: Request = Inbox::default().receive(&connection, usize::MAX).unwrap();
            connection.write_all(&protocol::encode(&reply)).unwrap();
        }
    });
}

#[test]
fn a_runtime_serves_meanwhile_and_still_reports_a_later_refusal() {
    let (rig, log) = (Rig::on_one_cpu(), tempfile::NamedTempFile::new().unwrap());
    start_stand_in(&rig);
    let mut cache = Cache::start(rig.command(&[]).stderr(File::create(&log).unwrap()));
    let said = || fs::read_to_string(&log).unwrap();
    wait_until("it reports the refusal", || said().contains("not ever"));
    assert!(said().contains("not now"), "{}", said());
    cache.assert_serves();
}

#[test]
fn a_runtime_asks_again_for_its_queues() {
    let mut rig = Rig::on_one_cpu();
    // Root would set them up itself.
    rig.switch_user(rustix::process::geteuid().is_root().then_some(NOBODY));
    start_stand_in(&rig);
    let mut cache = rig.command(&["workload", "kv", "--listen", "127.0.0.1:0"]);
    // With an address that is not the host's, it cannot do without them.
    cache.env("COTENANT_XDP", "absent0,address=192.0.2.9/24");
    assert_fails(cache.output(), 1, "not ever");
}
