//! Making resctrl groups, allotting to them and reading their counters.

use crate::rig::{Rig, assert_says};
use cotenant_host::resctrl::{Allotment, BE_GROUP, Error, Group, LC_GROUP, Resctrl};
use cotenant_resctrl_stand_in::Hardware;

const NAME: &str = "cotenant-test";

fn allotment(ways: Option<u64>, bandwidth_percent: Option<u8>) -> Allotment {
    Allotment {
        ways,
        bandwidth_percent,
    }
}

#[test]
fn a_host_without_resctrl_is_told_what_it_lacks() {
    let rig = Rig::new();
    assert_says(Resctrl::open(&rig.host), "CONFIG_X86_CPU_RESCTRL");
    std::fs::create_dir_all(rig.path("sys/fs/resctrl")).unwrap();
    assert_says(Resctrl::open(&rig.host), "mount -t resctrl");
    rig.write("sys/fs/resctrl/info/L3_MON/num_rmids", "8");
    assert_says(Resctrl::open(&rig.host), "neither cache nor bandwidth");
    rig.write("sys/fs/resctrl/schemata", "L3:0=ff;1");
    assert_says(Resctrl::open(&rig.host), "\"L3:0=ff;1\" is not of the form");
}

#[test]
fn what_the_hardware_rounds_is_read_back() {
    let Some((rig, _stand_in)) = Rig::with(Hardware::intel().true_step(25)) else {
        return;
    };
    let given = rig.group(NAME).set(&allotment(None, Some(30))).unwrap();
    assert_eq!(given.bandwidth_percent, Some(50));
}

#[test]
fn a_limit_goes_in_steps_and_a_refusal_is_quoted() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let group = rig.group(NAME);
    let steps = rig.resctrl().bandwidth_steps().unwrap();
    assert_eq!(steps, [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]);
    for (asked, given) in [(0, Some(10)), (95, None), (200, None), (41, Some(50))] {
        let got = group.set(&allotment(Some(0x30), Some(asked))).unwrap();
        assert_eq!(got, allotment(Some(0x30), given));
    }
    let refused = |mask| group.set(&allotment(Some(mask), None));
    assert_says(refused(0b101), "non-consecutive 1-bits");
    assert_says(refused(0x800), "Mask out of range");
    assert_eq!(stand_in.schemata(NAME), "L3:0=30;1=30\nMB:0=50;1=50\n");

    let everything = Allotment::default();
    assert_eq!(group.set(&everything).unwrap(), everything);
    assert_eq!(stand_in.schemata(NAME), stand_in.schemata(""));
    group.close(&rig.journal).unwrap();
    assert_eq!((stand_in.groups().len(), rig.entries()), (0, 0));
}

#[test]
fn on_amd_ids_have_gaps_and_unlimited_is_not_100() {
    let Some((rig, stand_in)) = Rig::with(Hardware::amd()) else {
        return;
    };
    assert!(rig.read("sys/fs/resctrl/schemata").contains("\n  MB:"));
    let resctrl = rig.resctrl();
    let ids = Vec::from_iter(resctrl.domains().iter().map(|domain| domain.id));
    assert_eq!(ids, Vec::from_iter((0..8).chain(16..24)));
    assert_eq!(resctrl.lc_ways().unwrap(), 1..=15);
    assert!(!resctrl.limits_bandwidth());
    let blind = rig.group("cotenant-blind");
    assert_says(blind.set(&allotment(None, Some(50))), "peak is not known");
    assert_says(blind.set(&allotment(Some(0), None)), "no ways");

    let resctrl = resctrl.with_peak_bandwidth(40_000_000_000);
    let group = Group::create(&resctrl, &rig.journal, NAME).unwrap();
    let half = allotment(Some(0xff00), Some(50));
    assert_eq!(group.set(&half).unwrap(), half);
    let has = |name: &str, value: &str| {
        let cells = Vec::from_iter(ids.iter().map(|id| format!("{id}={value}")));
        let line = format!("{name}:{}", cells.join(";"));
        stand_in.schemata(NAME).lines().any(|other| other == line)
    };
    assert!(has("MB", "160") && has("L3", "ff00") && has("SMBA", "2048"));
    group.set(&allotment(None, Some(0))).unwrap();
    assert!(has("MB", "1"));
    group.set(&allotment(None, Some(100))).unwrap();
    assert!(has("MB", "2048") && has("L3", "ffff"));
}

#[test]
fn with_cdp_both_masks_are_set() {
    let Some((rig, stand_in)) = Rig::with(Hardware::cdp()) else {
        return;
    };
    let group = rig.group(NAME);
    group.set(&allotment(Some(7), None)).unwrap();
    assert_eq!(stand_in.schemata(NAME), "L3CODE:0=7;1=7\nL3DATA:0=7;1=7\n");
    assert_says(group.set(&allotment(None, Some(50))), "no MB resource");
}

#[test]
fn a_host_with_only_mb_limits_bandwidth_and_plans_nothing() {
    let Some((rig, stand_in)) = Rig::with(Hardware::bandwidth_only()) else {
        return;
    };
    let group = rig.group(NAME);
    group.set(&allotment(None, Some(30))).unwrap();
    assert_eq!(stand_in.schemata(NAME), "MB:0=30;1=30\n");
    assert_says(group.set(&allotment(Some(1), None)), "only bandwidth");
    assert_says(rig.resctrl().plan(2), "only bandwidth");
}

#[test]
fn with_mba_mbps_a_limit_is_in_megabytes_and_lifting_it_does_not_overflow() {
    let Some((rig, stand_in)) = Rig::with(Hardware::mba_mbps()) else {
        return;
    };
    let resctrl = rig.resctrl().with_peak_bandwidth(20_000 << 20);
    let group = Group::create(&resctrl, &rig.journal, NAME).unwrap();
    let quarter = allotment(None, Some(25));
    assert_eq!(group.set(&quarter).unwrap(), quarter);
    assert!(stand_in.schemata(NAME).ends_with("MB:0=5000;1=5000\n"));
    let everything = Allotment::default();
    assert_eq!(group.set(&everything).unwrap(), everything);
    assert!(stand_in.schemata(NAME).ends_with(";1=4294967290\n"));
}

#[test]
fn a_domain_that_goes_offline_is_left_out() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let group = rig.group(NAME);
    stand_in.unplug(0);
    group.set(&allotment(Some(1), None)).unwrap();
    assert_eq!(stand_in.schemata(NAME), "L3:1=1\nMB:1=100\n");
}

#[test]
fn counters_are_summed_and_unavailable_is_not_zero() {
    let Some((rig, stand_in)) = Rig::with(Hardware::amd()) else {
        return;
    };
    let group = rig.group(NAME);
    assert_eq!((group.occupancy(), group.traffic()), (Some(0), Some(0)));
    stand_in.set_counter(NAME, "llc_occupancy", Some(1_000_003));
    stand_in.set_counter(NAME, "mbm_total_bytes", Some(77));
    assert_eq!(group.traffic(), Some(77));
    stand_in.set_counter_in(NAME, 17, "mbm_total_bytes", None);
    let counts = (group.occupancy(), group.traffic());
    assert_eq!(counts, (Some(1_000_003), None));
}

#[test]
fn when_others_have_every_class_or_id_nothing_of_theirs_is_taken() {
    for (hardware, spare, why) in [
        (Hardware::intel(), 0, "Out of CLOSIDs"),
        (Hardware::intel().monitoring_ids(3), 5, "Out of RMIDs"),
    ] {
        let Some((rig, stand_in)) = Rig::with(hardware) else {
            return;
        };
        let (others, resctrl) = (stand_in.fill_classes(spare), rig.resctrl());
        let create = |name: &str| Group::create(&resctrl, &rig.journal, name);
        assert_eq!(resctrl.room(), Some(0));
        assert!(matches!(create(NAME), Err(Error::Full { .. })));
        assert_says(create(NAME), why);
        for name in [&others[0], "cotenant-/../other"] {
            assert_says(create(name), "cannot name a resctrl group");
            assert_says(Group::adopt(&resctrl, &rig.journal, name), "is not a group");
        }
        assert_eq!((stand_in.groups(), rig.entries()), (others, 0));
    }
}

#[test]
fn a_group_that_exists_is_not_taken_over() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    std::fs::create_dir(stand_in.folder().join(NAME)).unwrap();
    assert_says(Group::create(&rig.resctrl(), &rig.journal, NAME), "exists");
    rig.restore();
    assert_eq!(stand_in.groups(), [NAME]);
}

#[test]
fn a_plan_goes_around_exclusive_ways_and_names_who_else_fills_its_own() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    for (group, mask) in [(".", "7fc"), ("theirs", "3"), ("loose", "7fc")] {
        let folder = format!("sys/fs/resctrl/{group}");
        std::fs::create_dir_all(rig.path(&folder)).unwrap();
        let masks = format!("L3:0={mask};1={mask}");
        std::fs::write(rig.path(&folder).join("schemata"), masks + "\n").unwrap();
    }
    rig.write("sys/fs/resctrl/theirs/mode", "exclusive");
    let resctrl = rig.resctrl();
    assert_says(resctrl.plan(9), "choose from 1 to 8");
    let plan = resctrl.plan(8).unwrap();
    assert_eq!((plan.lc.mask, plan.be.mask), (0x3fc, 0x400));
    assert_eq!(plan.lc.mib(&plan.domains[1]), Some(16.0));
    let warnings = plan.warnings.join("\n");
    for words in ["1 of the LC ways", "as they are: loose\n", "7fc of 7ff"] {
        assert!(warnings.contains(words), "{warnings}");
    }
    resctrl.apply(&rig.journal, &plan, &[], &[]).unwrap();
    assert_eq!(stand_in.schemata("cotenant-be"), plan.be.schemata);
    let overlapping = rig.group(NAME).set(&allotment(Some(6), None));
    assert_says(overlapping, "Overlaps with exclusive group");
    rig.restore();
    assert_eq!(stand_in.groups(), ["loose", "theirs"]);
}

#[test]
fn our_groups_get_nothing_that_the_root_was_denied_for_anothers_sake() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    rig.write("sys/fs/resctrl/database/schemata", "L3:0=780;1=780");
    rig.write("sys/fs/resctrl/schemata", "L3:0=7f;1=7f\nMB:0=30;1=100");
    let plan = rig.resctrl().plan(4).unwrap();
    assert_eq!(plan.be.schemata, "L3:0=70;1=70\nMB:0=30;1=100\n");
    rig.group(NAME).set(&allotment(None, Some(50))).unwrap();
    assert_eq!(stand_in.schemata(NAME), "L3:0=7f;1=7f\nMB:0=30;1=50\n");
}

#[test]
fn applying_again_keeps_the_operators_mode_and_bandwidth_limit() {
    let Some((rig, stand_in)) = Rig::with(Hardware::intel()) else {
        return;
    };
    let apply = |ways| {
        let resctrl = rig.resctrl().for_partition();
        let plan = resctrl.plan(ways).unwrap();
        resctrl.apply(&rig.journal, &plan, &[], &[]).unwrap();
        plan.warnings.join("\n")
    };
    apply(3);
    rig.write("sys/fs/resctrl/schemata", "L3:0=7f8;1=7f8");
    rig.write("sys/fs/resctrl/cotenant-lc/mode", "exclusive");
    rig.write("sys/fs/resctrl/cotenant-be/schemata", "MB:1=20");
    assert!(apply(2).contains("cotenant-be keeps its bandwidth limit"));
    assert_eq!(stand_in.schemata(LC_GROUP), "L3:0=3;1=3\nMB:0=100;1=100\n");
    assert_eq!(
        stand_in.schemata(BE_GROUP),
        "L3:0=7fc;1=7fc\nMB:0=100;1=20\n"
    );
    assert_eq!(rig.resctrl().usable_ways().unwrap(), 0x7fc);
}
