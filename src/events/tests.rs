//! Names against the model machines and Intel's lists.

use std::path::Path;

use itertools::Itertools;

use super::syntax::parse_event;
use super::*;
use crate::error::Problem;
use crate::kernel::test_kernel::Model;

pub fn shared_lists() -> EventsDir {
    EventsDir { events_dir: Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/events")) }
}

fn resolve(model: &Model, dir: &EventsDir, text: &str) -> Result<Resolved, Problem> {
    Catalog::new(&model.machine, dir)?.resolve(&parse_event(text)?, Lookup::default())
}

/// MEMLAT_EVENTS_DIR can name other lists, such as perf's, to check what they have of the other generations.
#[test]
#[ignore = "needs ../shared"]
fn every_list_loads_and_agrees_with_the_built_in_table() {
    let other_lists = std::env::var_os("MEMLAT_EVENTS_DIR");
    let dir = other_lists.as_ref().map_or_else(shared_lists, |dir| EventsDir { events_dir: Some(dir.into()) });
    // One model of each generation that has rows.
    let servers = [0x1a, 0x2e, 0x2c, 0x2d, 0x3e, 0x3f, 0x4f, 0x55, 0x6a, 0x8f, 0xad, 0xaf, 0xdd];
    let desktops = [0x3a, 0x3c, 0x3d, 0x4e, 0x7d, 0x97];
    let intel = servers.into_iter().chain(desktops).map(|model| ("GenuineIntel", 6, model));
    let amd = [(23, 0x31), (25, 0x01), (25, 0x11), (26, 0x02)].map(|(family, model)| ("AuthenticAMD", family, model));
    let (mut model, hybrid, mut checked, mut differences) =
        (Model::new("skylake-sp"), Model::new("alder-lake"), 0, Vec::new());
    for (vendor, family, number) in intel.chain(amd) {
        let cpuinfo = format!("vendor_id: {vendor}\ncpu family: {family}\nmodel: {number}\nstepping: 4\n");
        model = model.with("proc/cpuinfo", &cpuinfo);
        let catalog = Catalog::new(if number == 0x97 { &hybrid.machine } else { &model.machine }, &dir).unwrap();
        listing::all(&catalog).unwrap();
        let listed = catalog.listed_events().unwrap();
        let terms = |event: &Definition| {
            let set = event.terms.iter().filter(|term| term.value != Some(0));
            set.map(|term| (term.name.replace("offcore_rsp", "config1"), term.value)).sorted().collect_vec()
        };
        for own in catalog.built_in.events.iter().filter(|own| listed.iter().any(|event| event.pmu == own.pmu)) {
            // Intel numbers Nehalem's only offcore register in the names, and perf does not.
            let is_same = |event: &&Definition| {
                event.name.replace("_0.", ".").eq_ignore_ascii_case(&own.name) && event.pmu == own.pmu
            };
            let theirs = listed.iter().copied().find(is_same);
            if theirs.map_or(other_lists.is_none(), |theirs| terms(theirs) != terms(own)) {
                differences.push(format!("{vendor}-{number:X} {}: {:?}", own.name, theirs.map(terms)));
            }
            checked += 1;
        }
    }
    assert_eq!(differences, [""; 0]);
    assert!(checked >= 90, "{checked}");
}

#[test]
#[ignore = "needs ../shared"]
fn events_resolve_as_perf_users_type_them() {
    let cases = [
        ("skylake-sp", "CYCLES", (0, 0, 0), 1),
        ("skylake-sp", "llc-load-misses:u", (3, 0x10002, 0), 1),
        ("skylake-sp", "R81D0", (4, 0x81d0, 0), 1),
        ("skylake-sp", "cpu/r81d0,cmask=1/", (4, 0x100_81d0, 0), 1),
        ("skylake-sp", "Mem-Loads", (4, 0x1cd, 3), 1),
        ("skylake-sp", "cpu/ldlat=30,mem-loads/", (4, 0x1cd, 30), 1),
        ("skylake-sp", "CPU/EVENT=0xB7,UMASK=1,OFFCORE_RSP=0x4001/", (4, 0x1b7, 0x4001), 1),
        ("skylake-sp", "cpu/uops_issued.any,cmask=1,inv/", (4, 0x180_010e, 0), 1),
        ("skylake-sp", "uops_issued.any/cmask=1/", (4, 0x100_010e, 0), 1),
        ("skylake-sp", "cpu_clk_unhalted.thread_any", (4, 0x20_003c, 0), 1),
        ("skylake-sp", "cpu_clk_unhalted.ref_tsc", (4, 0x300, 0), 1),
        ("nehalem-ep", "CPU_CLK_UNHALTED.REF", (4, 0x300, 0), 1),
        ("haswell-ep", "offcore_response.demand_data_rd.llc_miss.remote_hit_forward", (4, 0x1b7, 0x8_3fc0_0001), 1),
        ("icelake-sp", "UNC_M_HCLOCKTICKS", (20, 0xff, 0), 8),
        ("sapphire-rapids", "uncore_imc/cas_count_read/", (20, 0xcf05, 0), 8),
        ("alder-lake", "cpu_atom/mem-loads/", (10, 0x5d0, 3), 1),
        ("alder-lake", "INST_RETIRED.ANY", (10, 0xc0, 0), 2),
        ("zen4", "cpu/event=0x1a0,umask=1/", (4, 0x1_0000_01a0, 0), 1),
    ];
    for (name, text, expected, pmus) in cases {
        let event = resolve(&Model::new(name), &shared_lists(), text).unwrap();
        let Encoding { kind, config } = event.source.placed()[0].encoding;
        assert_eq!(((kind, config[0], config[1]), event.source.placed().len()), (expected, pmus), "{text}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_bad_event_names_its_fault() {
    let model = Model::new("skylake-sp");
    let cases = [
        ("mem_load_retired.l3_mis", "MEM_LOAD_RETIRED.L3_MISS"),
        ("cpu/event=0x1b7/", "event=0x1b7 does not fit the 8 bits"),
        ("cpu/evnt=1/", "no term \"evnt\""),
        ("cpu/mem-lods/", "mem-loads"),
        ("cas_count_read:u", "cannot tell user from kernel"),
        ("cycles:z", "unknown modifier :z"),
        ("UNC_CHA_CLOCKTICKS", "no uncore_cha PMU"),
        ("gpu/event=1/", "no gpu PMU"),
    ];
    for (text, expected) in cases {
        let message = resolve(&model, &shared_lists(), text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn a_sampled_event_is_given_for_each_core_type() {
    let model = Model::new("alder-lake");
    let events = sampling_events(&model.machine, &EventsDir::default(), "cpu/mem-loads,ldlat=50/upp").unwrap();
    let found =
        events.iter().map(|event| (&*event.pmu.name, event.encoding.config, event.exclude_kernel, event.precise));
    assert!(found.eq([("cpu_core", [0x1cd, 50, 0], true, Some(2)), ("cpu_atom", [0x5d0, 50, 0], true, Some(2))]));
    assert!(sampling_events(&model.machine, &EventsDir::default(), "page-faults").is_err());
}

#[test]
fn a_scale_is_split_from_its_unit() {
    let parse = |text| Scale::parse(text).map(|scale| (scale.factor, scale.unit.to_string()));
    assert_eq!(parse("7.11E-06Bytes"), Some((7.11e-6, "Bytes".to_owned())));
    assert_eq!(parse("1events"), Some((1.0, "events".to_owned())));
    assert_eq!(parse("100%"), Some((1.0, "share".to_owned())));
    assert_eq!(parse("µs"), None);
}

#[test]
fn a_star_stands_for_anything() {
    let fitting = ["Sched:Sched_Switch", "sched:*", "*:*switch", "s*d*d*", "*"];
    let others = ["sched", "sched:*x", "*wake*", "sched:sched_switch*h"];
    assert!(fitting.iter().all(|pattern| fits_pattern("sched:sched_switch", pattern)));
    assert!(!others.iter().any(|pattern| fits_pattern("sched:sched_switch", pattern)));
}
