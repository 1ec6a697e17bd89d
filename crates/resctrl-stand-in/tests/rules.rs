//! The stand-in refuses what Linux refuses, so that a test against it proves something.

use cotenant_resctrl_stand_in::{Hardware, StandIn};
use std::fs;

#[test]
fn it_refuses_what_linux_refuses_and_leaves_nothing_mounted() {
    let root = tempfile::tempdir().unwrap();
    let Some(stand_in) = StandIn::mount_or_skip(root.path(), Hardware::intel()) else {
        return;
    };
    let mount = stand_in.folder().to_owned();
    let read = |file: &str| fs::read_to_string(mount.join(file)).unwrap();
    let write = |file: &str, text: &str| fs::write(mount.join(file), text);
    for group in ["a", "b"] {
        fs::create_dir(mount.join(group)).unwrap();
    }
    for group in ["schemata", "b/schemata"] {
        write(group, "L3:0=7fc;1=7fc\n").unwrap();
    }
    write("a/schemata", "L3:0=3;1=3\n MB:1=41\n").unwrap();
    assert_eq!(read("a/schemata"), "L3:0=003;1=003\nMB:0=100;1= 50\n");
    write("a/mode", "exclusive\n").unwrap();
    for (text, status) in [
        ("L3:0=4", "ok"),
        ("L3:2=4\n", "ok"),
        ("L3\n", "Missing ':'"),
        ("L2:0=4\n", "Unknown or unsupported resource name 'L2'"),
        ("L3:0=4;0=4\n", "Duplicate domain 0"),
        ("L3:0=4;1=0\n", "Mask out of range"),
        ("L3:0=800\n", "Mask out of range"),
        ("L3:0=14\n", "The mask 14 has non-consecutive 1-bits"),
        ("L3:0=6\n", "Overlaps with exclusive group"),
        ("L3:0=4\nMB:0=5\n", "MB value 5 out of range [10,100]"),
    ] {
        let error = write("b/schemata", text).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EINVAL), "{text}");
        assert_eq!(read("info/last_cmd_status").trim(), status);
        assert_eq!(stand_in.schemata("b"), "L3:0=7fc;1=7fc\nMB:0=100;1=100\n");
    }
    let errno = |result: std::io::Result<()>| result.unwrap_err().raw_os_error().unwrap();
    assert_eq!(errno(write("b/tasks", "2147483647\n")), libc::ESRCH);
    assert_eq!(errno(write("b/tasks", "1,2\n")), libc::EINVAL);
    assert_eq!(errno(write("b/new", "")), libc::EACCES);
    assert_eq!(errno(fs::remove_dir(mount.join("info"))), libc::EPERM);
    assert_eq!(stand_in.fill_classes(0).len(), 5);
    assert_eq!(errno(fs::create_dir(mount.join("c"))), libc::ENOSPC);
    assert_eq!(read("info/last_cmd_status"), "Out of CLOSIDs\n");

    let pid = std::process::id() as i32;
    write("b/tasks", &pid.to_string()).unwrap();
    assert!(stand_in.members("b").contains(&pid));
    fs::remove_dir(mount.join("b")).unwrap();
    assert!(stand_in.members("").contains(&pid));

    let _still_open = fs::File::open(mount.join("tasks")).unwrap();
    drop(stand_in);
    assert_eq!(fs::read_dir(&mount).unwrap().count(), 0);
}
