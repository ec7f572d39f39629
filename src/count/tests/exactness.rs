use super::*;

/// Six events, of which a core counts four at once.
const SIX: &str = "r1d1,r2d1,r4d1,r8d1,r10d1,r20d1";

fn overflow(overflow: Overflow) -> CountOptions {
    CountOptions { overflow, ..CountOptions::default() }
}

fn refusal(model: &Model, options: CountOptions, what: &str) -> String {
    plan(&TestKernel::new(model), model, options, what).unwrap_err().to_string()
}

#[test]
fn an_overfull_set_is_refused_then_counted_in_passes_or_estimated() {
    let twelve = (1..=12).map(|umask| format!("r{umask:x}d1")).join(",");
    let models = [
        "nehalem-ep",
        "haswell-ep",
        "skylake-sp",
        "icelake-sp",
        "sapphire-rapids",
        "granite-rapids",
        "alder-lake",
        "zen3",
        "zen4",
        "zen5",
    ];
    for name in models {
        let model = Model::new(name);
        let message = refusal(&model, CountOptions::default(), &twelve);
        assert!(["do not all fit", "--passes", "--scale"].iter().all(|part| message.contains(part)), "{message}");
        let each = if name == "alder-lake" { 1800.0 } else { 900.0 };

        let passes = count(&model, overflow(Overflow::Passes), &twelve, |_| 900);
        assert_eq!(passes.statuses(), [Exactness::Exact; 12], "{name}");
        assert!(passes.counts.iter().all(|count| count.number() == Some(each)), "{name}");

        let scaled = count(&model, overflow(Overflow::Scale), &twelve, |_| 900);
        assert_eq!(scaled.statuses(), [Exactness::Estimate; 12], "{name}");
        assert!(scaled.counts.iter().all(|count| count.number() == Some(each)), "{name}: {:?}", scaled.counts);
        assert!(scaled.counts.iter().all(|count| (count.coverage.unwrap() - 1.0 / 3.0).abs() < 1e-6), "{name}");
    }
}

#[test]
fn scale_estimates_nothing_that_fits() {
    let outcome = count(&Model::new("skylake-sp"), overflow(Overflow::Scale), "cycles,r1d1", |_| 7);
    assert_eq!(outcome.statuses(), [Exactness::Exact; 2]);
}

#[test]
fn braces_stay_in_one_pass_and_a_metric_across_passes_says_so() {
    let model = Model::new("skylake-sp");
    let outcome = count(&model, overflow(Overflow::Passes), "{r1d1,r2d1,r4d1},{r1d1,r8d1}", |_| 1);
    assert_eq!(outcome.groups, [(4, None, vec![0x1d1, 0x2d1, 0x4d1]), (4, None, vec![0x1d1, 0x8d1])]);
    assert!(refusal(&model, overflow(Overflow::Passes), &format!("{{{SIX}}}")).contains("between the braces"));
    let outcome = count(&model, overflow(Overflow::Passes), &format!("-m sum={}", SIX.replace(',', "+")), |_| 5);
    assert_eq!((outcome.values("sum"), outcome.statuses()), (vec![Some(30.0)], vec![Exactness::AcrossPasses]));
}

#[test]
fn offcore_masks_are_limited() {
    let events = |masks: u64| (1..=masks).map(|mask| format!("cpu/event=0xb7,umask=1,offcore_rsp={mask}/")).join(",");
    for (name, most) in [("nehalem-ep", 1), ("skylake-sp", 2)] {
        let model = Model::new(name);
        let outcome = count(&model, CountOptions::default(), &events(most), |event| event.attr.encoding.config[1]);
        assert!(outcome.counts.iter().map(CountRow::number).eq((1..=most).map(|mask| Some(mask as f64))));
        assert!(refusal(&model, CountOptions::default(), &events(most + 1)).contains("two offcore response masks"));
    }
}

#[test]
fn a_group_that_opens_but_would_never_run_is_refused_before_the_start() {
    let model = Model::new("zen4");
    assert!(refusal(&model, CountOptions::default(), SIX).contains("nmi_watchdog=0"));
    let model = model.with(WATCHDOG, "0");
    assert_eq!(count(&model, CountOptions::default(), SIX, |_| 1).statuses(), [Exactness::Exact; 6]);

    let kernel = TestKernel::new(&model);
    kernel.scheduler().taken = 6;
    assert_eq!(
        plan(&kernel, &model, overflow(Overflow::Scale), "cycles").unwrap_err().cause,
        "no counter is free for cycles"
    );
}

#[test]
fn a_group_that_loses_its_counters_has_no_value() {
    let cases = [
        (Overflow::Refuse, false, 1),
        (Overflow::Refuse, true, 1),
        (Overflow::Refuse, true, 0),
        (Overflow::Scale, false, 0),
    ];
    for (name, (mode, fails_in_children, good_seconds)) in
        itertools::iproduct!(["skylake-sp", "alder-lake", "zen5"], cases)
    {
        let model = Model::new(name);
        let kernel = TestKernel::new(&model);
        let plan = plan(&kernel, &model, overflow(mode), "r1d1,page-faults").unwrap();
        let mut counters = Counters::open(&kernel, &plan, 0, &COMMAND).unwrap();
        counters.start().unwrap();
        kernel.scheduler().run(good_seconds * SECOND, |_| good_seconds.into());
        kernel.scheduler().fails_in_children = fails_in_children;
        kernel.scheduler().taken = 8;
        kernel.scheduler().run(SECOND, |_| 1);
        let counts = plan.counts(&counters.read());
        assert_eq!((counts[0].number(), counts[0].status), (None, Exactness::NotCounted), "{name} {mode:?}");
        assert!(counts[1].is_exact());
        assert!(notes(&plan, &counts)[0].cause.starts_with("Not counted all the time, so without a value: r1d1."));
    }
}

#[test]
fn without_rights_the_kernel_is_left_out_and_nothing_reads_zero_for_it() {
    let model = Model::new("skylake-sp").with("proc/sys/kernel/perf_event_paranoid", "2");
    let mut kernel = TestKernel::new(&model);
    kernel.paranoid = 2;
    for forbidden in ["context-switches", "cycles:k", "-m bandwidth"] {
        assert!(plan(&kernel, &model, CountOptions::default(), forbidden).unwrap_err().to_string().contains("EACCES"));
    }
    let plan = plan(&kernel, &model, CountOptions::default(), "").unwrap();
    let mut counters = Counters::open(&kernel, &plan, 0, &COMMAND).unwrap();
    counters.start().unwrap();
    kernel.scheduler().run(SECOND, |_| 3);
    let counts = plan.counts(&counters.read());
    let value = |name| counts.iter().find(|count| count.name == name).unwrap().number();
    assert_eq!(
        ["page-faults", "local_dram_loads", "cpu-migrations", "dram_read"].map(value),
        [Some(3.0), Some(3.0), None, None]
    );
    assert!(plan.is_user_only);
}

#[test]
fn counters_that_are_lost_late_in_a_long_run_give_no_interval_of_zero() {
    let model = Model::new("skylake-sp");
    let kernel = TestKernel::new(&model);
    let plan = plan(&kernel, &model, CountOptions::default(), "r1d1").unwrap();
    let mut counters = Counters::open(&kernel, &plan, 0, &COMMAND).unwrap();
    counters.start().unwrap();
    let mut interval = |seconds: u32| {
        kernel.scheduler().run(seconds * SECOND, |_| 7);
        plan.counts(&counters.read())[0].number()
    };
    assert_eq!([1000, 1].map(&mut interval), [Some(7.0); 2]);
    kernel.scheduler().fails_in_children = true;
    kernel.scheduler().taken = 8;
    assert_eq!([1, 1].map(&mut interval), [None; 2]);
}
