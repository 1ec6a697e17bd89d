use super::*;

/// Intel's events all have this scale and unit.
fn intel(tree: &Tree, name: &str, number: u32, mask: &str, events: &[(&str, &str)]) {
    tree.pmu(name, number, &[("cpumask", mask)]);
    for (event, terms) in events {
        let [event, scale, unit] = ["", ".scale", ".unit"].map(|e| format!("events/{event}{e}"));
        let files = [
            (&*event, *terms),
            (&scale, "6.103515625e-5"),
            (&unit, "MiB"),
        ];
        tree.pmu(name, number, &files);
    }
}

fn amd(family: u32, model: u32) -> Tree {
    let tree = Tree::new();
    let info = format!(
        "processor\t: 0\nvendor_id\t: AuthenticAMD\ncpu family\t: {family}\nmodel\t\t: {model}\n\
         model name\t: AMD EPYC"
    );
    let cpu = [
        ("format/event", "config:0-7,32-35"),
        ("events/cache-misses", "event=0x64,umask=0x09"),
    ];
    tree.put("proc/cpuinfo", &info).pmu("cpu", 4, &cpu);
    tree
}

/// Each channel's PMU type, `config` and node.
fn channels(tree: &Tree, machine: &Topology) -> Vec<(u32, u64, u32)> {
    let channels = tree.catalog(machine).channels.unwrap();
    assert!(channels.iter().all(|c| c.bytes_per_count == 64.0));
    let short = |c: &Channel| (c.event.pmu_type, c.event.config[0], c.node.0);
    channels.iter().map(short).collect()
}

const CAS: [(&str, &str); 2] = [
    ("cas_count_read", "event=0x04,umask=0x03"),
    ("cas_count_write", "event=0x04,umask=0x0c"),
];
const FREE_RUNNING: [(&str, &str); 2] = [
    ("read", "event=0xff,umask=0x20"),
    ("write", "event=0xff,umask=0x21"),
];

#[test]
fn a_servers_channels_count_once_for_the_node_of_their_package() {
    let tree = Tree::new();
    intel(&tree, "uncore_imc_0", 20, "2,6", &CAS);
    intel(&tree, "uncore_imc_3", 23, "6", &CAS);
    intel(&tree, "uncore_imc_free_running_0", 30, "2,6", &FREE_RUNNING);
    let machine = machine(&[[2, 33, 0], [4, 33, 0], [6, 2, 1]]);
    let expected = [
        (20, 0x304, 33),
        (20, 0x304, 2),
        (20, 0xc04, 33),
        (20, 0xc04, 2),
        (23, 0x304, 2),
        (23, 0xc04, 2),
    ];
    assert_eq!(channels(&tree, &machine), expected);
}

#[test]
fn every_other_intel_controller_gives_its_reads_and_writes() {
    let client = [("data_reads", "event=0x01"), ("data_writes", "event=0x02")];
    let newer = [
        ("data_total", "event=0xff,umask=0x10"),
        ("data_read", "event=0xff,umask=0x20"),
        ("data_write", "event=0xff,umask=0x30"),
    ];
    let halves = [
        ("cas_count_read_sch0", "event=0x05,umask=0xcf"),
        ("cas_count_read_sch1", "event=0x06,umask=0xcf"),
        ("cas_count_write_sch0", "event=0x05,umask=0xf0"),
        ("cas_count_write_sch1", "event=0x06,umask=0xf0"),
    ];
    for (name, events, configs) in [
        ("uncore_imc", &client[..], &[1, 2][..]),
        ("uncore_imc_free_running_1", &newer, &[0x20ff, 0x30ff]),
        ("uncore_imc_free_running", &FREE_RUNNING, &[0x20ff, 0x21ff]),
        ("uncore_imc_11", &halves, &[0xcf05, 0xcf06, 0xf005, 0xf006]),
    ] {
        let tree = Tree::new();
        intel(&tree, "uncore_imc_0", 8, "0", &[]);
        intel(&tree, name, 9, "0", events);
        let expected = Vec::from_iter(configs.iter().map(|config| (9, *config, 0)));
        assert_eq!(channels(&tree, &machine(&[[0; 3]])), expected, "{name}");
    }
}

#[test]
fn a_package_of_several_nodes_needs_a_die_for_each() {
    let (tree, split) = (Tree::new(), machine(&[[0, 0, 0], [1, 1, 0]]));
    intel(&tree, "uncore_imc_0", 20, "0", &CAS);
    assert_says(tree.catalog(&split).channels, "nodes 0 and 1 share");
    let apart = machine(&[[0, 0, 0], [1, 1, 1]]);
    assert_says(tree.catalog(&apart).channels, "node 1 has no counter");
    intel(&tree, "uncore_imc_0", 20, "0-1", &CAS);
    assert_eq!(
        channels(&tree, &split)[..2],
        [(20, 0x304, 0), (20, 0x304, 1)]
    );
}

#[test]
fn amd_has_the_data_fabric_up_to_zen_3_and_then_the_controllers() {
    let fabric = [("cpumask", "0"), ("format/event", "config:0-7,32-35,59-60")];
    let (milan, genoa, one) = (amd(25, 1), amd(25, 17), machine(&[[0; 3]]));
    milan.pmu("amd_df", 11, &fabric);
    let configs = [0x3807, 0x3847, 0x3887, 0x38c7];
    let configs = configs.into_iter().chain(configs.map(|low| 1 << 32 | low));
    let expected = Vec::from_iter(configs.map(|config| (11, config, 0)));
    assert_eq!(channels(&milan, &one), expected);

    genoa.pmu("amd_df", 11, &fabric);
    assert_says(genoa.catalog(&one).channels, "no known memory controller");
    genoa.pmu("amd_umc_0", 12, &[("cpumask", "0")]);
    genoa.pmu("amd_umc_12", 24, &[("cpumask", "1")]);
    let two = machine(&[[0, 0, 0], [1, 1, 1]]);
    assert_eq!(channels(&genoa, &two), [(12, 0x0a, 0), (24, 0x0a, 1)]);
}

#[test]
fn amds_misses_are_fills_from_memory_and_l2s_are_never_taken_for_traffic() {
    for (family, model, configs, last_level) in [
        (23, 0x01, &[0x0964][..], false),
        (23, 0x31, &[0x4843, 0x485a, 0xff72], true),
        (25, 0x21, &[0x4844, 0xff72], true),
        (25, 0x11, &[0x4844, 0x1f72], true),
        (26, 0x02, &[1 << 32 | 0x4865], true),
        (27, 0x00, &[0x0964], false),
    ] {
        let catalog = amd(family, model).catalog(&machine(&[[0; 3]]));
        let misses = &catalog.cores().unwrap().kinds[0].misses;
        assert_eq!(Vec::from_iter(misses.iter().map(|e| e.config[0])), configs);
        assert_eq!(catalog.describes(Source::CacheMisses).is_ok(), last_level);
    }
}

#[test]
fn each_kind_of_core_has_its_own_pmu() {
    let (tree, misses) = (
        Tree::new(),
        ("events/cache-misses", "event=0x2e,umask=0x41"),
    );
    tree.pmu("cpu_core", 4, &[("cpus", "0-11"), misses]);
    tree.pmu("cpu_atom", 10, &[("cpus", "12-19"), misses]);
    let cores = tree.catalog(&machine(&[[0; 3]])).cores.unwrap();
    for (cpu, number) in [(11, 4), (12, 10)] {
        let event = &cores.kind_of(CpuId(cpu)).unwrap().misses[0];
        assert_eq!((event.pmu_type, event.config[0]), (number, 0x412e));
    }
    assert_says(cores.kind_of(CpuId(20)), "CPU 20");
}

#[test]
fn terms_are_spread_over_their_fields_or_refused() {
    let tree = Tree::new();
    let formats = [
        ("format/odd", "config1:1,6-10,44"),
        ("format/inv", "config:23"),
        ("format/far", "config3:0-7"),
        ("format/wide", "config:0-64"),
    ];
    tree.pmu("some", 7, &formats);
    let pmu = &pmu::list(tree.0.path())[0];
    let config = pmu.raw("event=0x23,inv,odd=0x43,config2=9").unwrap().config;
    assert_eq!(config, [0x80_0023, 1 << 44 | 1 << 6 | 1 << 1, 9]);
    for (terms, why) in [
        ("event=0x100", "cannot be encoded"),
        ("event=?", "cannot be encoded"),
        ("core=1", "format/core"),
        ("far=1", "not understood"),
        ("wide=1", "not understood"),
    ] {
        assert_says(pmu.raw(terms), why);
    }
}

#[test]
fn a_unit_or_scale_that_is_not_of_bytes_is_refused() {
    for (ending, text) in [("unit", "Joules"), ("scale", "-1"), ("scale", "NaN")] {
        let (tree, file) = (Tree::new(), format!("events/cas_count_read.{ending}"));
        intel(&tree, "uncore_imc_0", 20, "0", &CAS);
        tree.pmu("uncore_imc_0", 20, &[(&file, text)]);
        assert_says(tree.catalog(&machine(&[[0; 3]])).channels, text);
    }
}

#[test]
fn a_machine_with_no_counters_gives_a_reason_for_each_source() {
    let catalog = Tree::new().catalog(&machine(&[[0; 3]]));
    for words in ["memory controller", "on the cores", "not mounted"] {
        assert_says(Monitor::best(&catalog), words);
    }
}
