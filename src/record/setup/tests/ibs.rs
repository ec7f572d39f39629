use memlat_analysis::model::sample::{Access, Level, Op};

use super::*;

const COUNT_OPERATIONS: u64 = 1 << 19;
const L3_MISS_ONLY: u64 = 1 << 16;

fn ibs(config: u64, config1: u64) -> Attr {
    let attr = leader(11, COUNT_OPERATIONS | config, config1);
    Attr { precise_ip: 0, rate: Some(Rate::Frequency(10_000)), sample_type: FIELDS | bits::RAW, ..attr }
}

fn load(level: Level) -> Access {
    Access::new(Op::Load).with_level(Some(level))
}

#[test]
fn each_generation_filters_in_hardware_what_it_can() {
    let taking_turns = vec![vec![ibs(0, 0)], vec![ibs(L3_MISS_ONLY, 0)]];
    let cases = [
        ("zen2", 30, vec![vec![ibs(0, 0)]]),
        ("zen3", 200, vec![vec![ibs(0, 0)]]),
        ("zen4", 30, taking_turns.clone()),
        ("zen4", 200, vec![vec![ibs(L3_MISS_ONLY, 0)]]),
        ("zen5", 30, taking_turns),
        ("zen5", 200, vec![vec![ibs(L3_MISS_ONLY, 200)]]),
        ("zen5", 4000, vec![vec![ibs(L3_MISS_ONLY, 0)]]),
    ];
    for (name, ldlat, groups) in cases {
        let request = Request { ldlat: Some(ldlat), ..Request::default() };
        assert_eq!(as_root(name, Source::Ibs, &request), on_both_cpus(&groups), "{name} {ldlat}");
    }
}

#[test]
fn a_fixed_period_is_rounded_and_keeps_every_slow_load_at_its_weight() {
    let model = Model::new("zen4");
    let request = Request { rate: Some(Rate::Period(1000)), ..Request::default() };
    let plan = fit(&model, &TestKernel::new(&model), Source::Ibs, &request).unwrap();
    assert_eq!(plan.sampling_events().map(|event| event.attr.rate).collect_vec(), [Some(Rate::Period(1008))]);
    let filter = plan.design.filter.unwrap();
    let samples = [
        (load(Level::LocalDram), 31),
        (load(Level::L3), 30),
        (Access::new(Op::Store), 0),
        (Access::new(Op::Other), 99),
    ];
    assert_eq!(samples.map(|(access, latency)| filter.keeps(0, access, latency)), [true, false, false, false]);
    assert_eq!(filter.weight(1008), 1008);
}

/// Generated: of a million operations, 1 in 100 hits the L3 and 1 in 250 goes to DRAM.
#[test]
fn events_that_take_turns_find_more_misses_and_keep_the_shares() {
    let model = Model::new("zen4");
    let filter =
        fit(&model, &TestKernel::new(&model), Source::Ibs, &Request::default()).unwrap().design.filter.unwrap();
    let level_of = |operation: u64| match operation % 500 {
        0..2 => Level::LocalDram,
        2..7 => Level::L3,
        _ => Level::L1,
    };
    let (mut weights, mut memory_samples) = ([0; 2], 0);
    // Each event has half the run. The second passes only misses, so its period is short for the same rate.
    for (event, period) in [(0, 251), (1, 1)] {
        let tagged = (0..500_000).step_by(period).map(level_of);
        for level in tagged.filter(|&level| event == 0 || level == Level::LocalDram) {
            if filter.keeps(event, load(level), if level == Level::L1 { 0 } else { 100 }) {
                weights[usize::from(level == Level::LocalDram)] += filter.weight(period as u64);
                memory_samples += u32::from(level == Level::LocalDram);
            }
        }
    }
    assert!(weights[0].abs_diff(10_000) < 600 && weights[1] == 4000, "{weights:?}");
    assert_eq!(memory_samples, 2000, "one event alone would have found 16");
}

#[test]
fn a_plain_user_gets_ibs_only_with_the_software_filter() {
    let [older, newer] = [(6, 12), (6, 14)].map(|linux| Model::of(Platform::named("zen3").on_linux(linux)));
    let mut kernel = TestKernel::new(&newer);
    kernel.paranoid = 2;
    let expected = Attr {
        encoding: Encoding { kind: 11, config: [COUNT_OPERATIONS, 0, 1] },
        sample_type: (FIELDS | bits::RAW) & !bits::PHYS_ADDR,
        exclude_kernel: true,
        exclude_hv: true,
        ..ibs(0, 0)
    };
    assert_eq!(open(&newer, &kernel, Source::Ibs, &Request::default()), on_both_cpus(&[vec![expected]]));

    let mut kernel = TestKernel::new(&older);
    kernel.paranoid = 2;
    let planner = Planner { kernel: &kernel, machine: &older.machine, subject: WORKLOAD };
    let (plan, obstacle) = planner.choose(&Request::default()).unwrap();
    assert_eq!(plan.design.source, Source::Timer);
    assert!(obstacle.unwrap().to_string().contains("EACCES"));
}

#[test]
fn before_linux_6_2_root_samples_whole_cpus() {
    for (linux, has_lost_counts) in [((6, 1), true), ((5, 15), false)] {
        let model = Model::of(Platform::named("zen3").on_linux(linux));
        let choose = |paranoid, subject| {
            let mut kernel = TestKernel::new(&model);
            kernel.paranoid = paranoid;
            Planner { kernel: &kernel, machine: &model.machine, subject }.choose(&Request::default()).unwrap()
        };
        let (plan, _) = choose(-1, WORKLOAD);
        assert_eq!((plan.design.source, plan.support.lost_counts), (Source::Ibs, has_lost_counts));
        let subjects = plan.design.groups.iter().map(|group| plan.design.subject_of(group, WORKLOAD)).collect_vec();
        assert_eq!(subjects, [Subject::Everything, WORKLOAD, WORKLOAD]);

        let (plan, _) = choose(-1, Subject::Everything);
        assert!(plan.design.source == Source::Ibs && !plan.design.samples_whole_cpus);
        assert!(choose(-1, Subject::Cgroup(3)).1.unwrap().cause.contains("cannot follow a cgroup"));
        assert!(choose(1, WORKLOAD).1.unwrap().to_string().contains("EACCES"));
    }
}
