//! Counting where the kernel is old, a module is missing, cores are off or a hypervisor is in the way.

use super::*;

fn refusal(platform: Platform, what: &str) -> String {
    let model = Model::of(platform);
    plan(&TestKernel::new(&model), &model, CountOptions::default(), what).unwrap_err().to_string()
}

#[test]
fn a_hybrid_model_without_e_cores_counts_on_its_p_cores() {
    let model = Model::of(Platform::named("alder-lake").without_e_cores());
    let outcome = count(&model, CountOptions::default(), "cycles,cpu/event=0x3c/", |_| 50);
    assert_eq!(outcome.statuses(), [Exactness::Exact; 2]);
    assert_eq!(outcome.values("cycles"), [Some(100.0)]);
}

#[test]
fn a_kernel_that_is_older_than_the_processor_is_named_as_the_cause() {
    for what in ["-m topdown", "-m bandwidth", "uncore_imc/event=5/"] {
        let message = refusal(Platform::named("granite-rapids").on_linux((6, 1)), what);
        assert!(message.starts_with("the kernel is older than this processor"), "{message}");
        assert!(!message.contains("modprobe") && !message.contains("--events-dir"), "{message}");
    }
}

#[test]
fn a_missing_memory_controller_has_the_remedy_that_fits() {
    let cases = [
        (Platform::named("zen4").without_uncore_driver(), "modprobe amd-uncore"),
        (Platform::named("zen4").on_linux((6, 1)), "Linux 6.7 or later"),
        (Platform::named("icelake-sp").without_uncore_driver(), "modprobe intel-uncore"),
        (Platform::named("zen4").in_guest(), "virtual machines do not see the uncore"),
    ];
    for (platform, remedy) in cases {
        let message = refusal(platform, "-m bandwidth");
        assert!(message.contains(remedy), "{message}");
    }
}

#[test]
fn clearwater_forest_counts_dram_by_offcore_response() {
    let script = |event: &Opened| match event.attr.encoding.config {
        [0x01b7, 0x7_8400_0001, 0] => 750,
        [0x01b7, 0x7_3000_0001, 0] => 250,
        [0x04d3 | 0x08d3, 0, 0] => 20,
        _ => 0,
    };
    let outcome = count(&Model::new("clearwater-forest"), CountOptions::default(), "-m numa", script);
    assert_eq!([outcome.values("remote_share"), outcome.values("remote_cache_loads")], [[Some(0.25)], [Some(40.0)]]);
}

#[test]
fn root_in_a_guest_gets_topdown_without_counting_the_sibling() {
    let platform = Platform::named("skylake-sp");
    for (platform, sees_siblings) in [(platform, true), (platform.in_guest(), false)] {
        let model = Model::of(platform).with(SMT, "1").with("proc/sys/kernel/perf_event_paranoid", "0");
        let kernel = TestKernel::new(&model);
        let options = CountOptions { overflow: Overflow::Scale, ..CountOptions::new(&kernel, &model.machine, true) };
        assert_eq!(options.sees_siblings, sees_siblings);
        assert!(plan(&kernel, &model, options, "-m topdown").is_ok());
    }
}

#[test]
fn a_host_that_lends_its_pmu_to_a_guest_still_counts() {
    let model = Model::new("granite-rapids");
    let mut kernel = TestKernel::new(&model);
    kernel.hosts_mediated_guest = true;
    let plan = plan(&kernel, &model, CountOptions::default(), "cycles,cas_count_read_sch0").unwrap();
    assert!(Counters::open(&kernel, &plan, 0, &COMMAND).is_ok());
}

#[test]
fn a_counter_that_never_moves_in_a_guest_is_not_called_exact() {
    let script = [(0x1d1, 9), (0x2d1, 0)];
    let platform = Platform::named("skylake-sp");
    let in_guest = count(&Model::of(platform.in_guest()), CountOptions::default(), "r1d1,r2d1", by_config(&script));
    assert_eq!(in_guest.statuses(), [Exactness::Exact, Exactness::Unconfirmed]);
    assert!(in_guest.notes.contains("Unconfirmed: r2d1"), "{}", in_guest.notes);
    let on_metal = count(&Model::of(platform), CountOptions::default(), "r1d1,r2d1", by_config(&script));
    assert_eq!(on_metal.statuses(), [Exactness::Exact; 2]);
}

#[test]
fn a_guest_that_switches_often_may_lose_time_between_its_clocks() {
    let model = Model::of(Platform::named("skylake-sp").in_guest().on_linux((6, 1)));
    let status_after = |switches: u64| {
        let kernel = TestKernel::new(&model);
        kernel.scheduler().hardware_clock_loss = 0.05;
        let plan = plan(&kernel, &model, CountOptions::default(), "cycles").unwrap();
        let mut counters = Counters::open(&kernel, &plan, 0, &COMMAND).unwrap();
        counters.start().unwrap();
        kernel.scheduler().run(SECOND, |_| switches);
        plan.counts(&counters.read())[0].status
    };
    assert_eq!([10_000, 10].map(status_after), [Exactness::Exact, Exactness::NotCounted]);
}
