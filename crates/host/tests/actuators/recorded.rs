//! Reading resctrl trees that were recorded elsewhere.

use crate::rig::assert_says;
use cotenant_host::resctrl::{Allotment, Resctrl};
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

/// The recordings are not part of the project, so their absence is a skip even in CI.
#[test]
fn every_recorded_tree_is_understood() {
    let archive = "../../../shared/data/resctrl/intel-trees.tar.gz";
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join(archive);
    if !archive.exists() {
        let why = format!("there is no {}", archive.display());
        let _ = writeln!(
            io::stderr(),
            "skipped every_recorded_tree_is_understood: {why}"
        );
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(archive).arg("-C").arg(folder.path());
    assert!(tar.status().unwrap().success());
    assert_eq!(folder.path().read_dir().unwrap().count(), 5);
    let tree = |name| Resctrl::at(&folder.path().join(format!("resctrl.{name}"))).unwrap();
    let line = |name, value| format!("{name}:0={value};1={value};2={value};3={value}\n");

    let full = tree("full").plan(4).unwrap();
    assert_eq!(full.lc.schemata, line("L3", "f") + &line("MB", "100"));
    assert_eq!(full.be.schemata, line("L3", "ffff0") + &line("MB", "100"));
    assert!(full.domains.iter().all(|it| full.lc.mib(it) == Some(11.0)));
    assert!(full.warnings[0].contains("2 of the BE ways"));
    assert!(full.warnings[1].contains("non_goresctrl.Group"));

    let l2 = tree("l2").plan(2).unwrap();
    assert_eq!((l2.cache, &*l2.be.schemata), ("L2", "L2:0=fc;1=fc\n"));
    assert_eq!(l2.lc.mib(&l2.domains[1]), Some(0.25));
    assert!(l2.warnings.is_empty() && !tree("l2").limits_bandwidth());

    // Its root has 9 of the 20 ways, and its `size` tells only of the first domain.
    let cdp = tree("nomb.cdp").plan(4).unwrap();
    assert_eq!(
        cdp.be.schemata,
        line("L3CODE", "ffff0") + &line("L3DATA", "ffff0")
    );
    let sizes = Vec::from_iter(cdp.domains.iter().map(|it| cdp.lc.mib(it)));
    assert_eq!(sizes, [Some(11.0), None, None, None]);

    let half = Allotment {
        ways: None,
        bandwidth_percent: Some(50),
    };
    for (name, is_relative, value) in [("nol3", true, "50"), ("nol3.mbps", false, "4000")] {
        let resctrl = tree(name);
        assert_eq!(
            (resctrl.ways(), resctrl.limits_bandwidth()),
            (None, is_relative)
        );
        assert_says(resctrl.plan(1), "only bandwidth");
        let schemata = resctrl.with_peak_bandwidth(8000 << 20).schemata(&half);
        assert_eq!(schemata, line("MB", value));
    }
}
