use super::*;

/// It leads the loads on Golden Cove, and must hardly ever take a sample.
fn auxiliary() -> Attr {
    Attr { rate: Some(Rate::Period(0x7fff_ffff)), sample_type: FIELDS & !bits::PERIOD, ..leader(4, 0x8203, 0) }
}

fn obstacle(platform: Platform) -> String {
    let model = Model::of(platform);
    let planner = Planner { kernel: &TestKernel::new(&model), machine: &model.machine, subject: WORKLOAD };
    let (plan, obstacle) = planner.choose(&Request::default()).unwrap();
    assert_eq!(plan.design.source, Source::Timer);
    obstacle.unwrap().cause
}

#[test]
fn each_intel_server_gets_its_own_loads_and_stores() {
    let loads = leader(4, 0x01cd, 30);
    let with_stores = Request { stores: true, ..Request::default() };
    assert_eq!(as_root("nehalem-ep", Source::Pebs, &Request::default()), on_both_cpus(&[vec![leader(4, 0x100b, 30)]]));
    for name in ["haswell-ep", "skylake-sp", "icelake-sp"] {
        assert_eq!(
            as_root(name, Source::Pebs, &with_stores),
            on_both_cpus(&[vec![loads.clone()], vec![leader(4, 0x82d0, 0)]]),
            "{name}"
        );
    }
    let stores = vec![leader(4, 0x02cd, 0)];
    let behind_auxiliary = vec![auxiliary(), member(loads.clone())];
    assert_eq!(
        as_root("sapphire-rapids", Source::Pebs, &with_stores),
        on_both_cpus(&[behind_auxiliary, stores.clone()])
    );
    assert_eq!(as_root("granite-rapids", Source::Pebs, &with_stores), on_both_cpus(&[vec![loads], stores]));
    for name in ["sierra-forest", "clearwater-forest"] {
        let expected = on_both_cpus(&[vec![leader(4, 0x05d0, 30)], vec![leader(4, 0x06d0, 0)]]);
        assert_eq!(as_root(name, Source::Pebs, &with_stores), expected, "{name}");
    }
}

#[test]
fn a_hybrid_processor_gets_one_group_per_core_type() {
    let one_node = |attr: Attr| Attr { sample_type: attr.sample_type & !bits::PHYS_ADDR, ..attr };
    let expected = [
        (0, vec![one_node(auxiliary()), member(one_node(leader(4, 0x01cd, 30)))]),
        (1, vec![one_node(leader(10, 0x05d0, 30))]),
    ];
    assert_eq!(as_root("alder-lake", Source::Pebs, &Request::default()), expected);
}

#[test]
fn the_threshold_and_period_are_exactly_as_asked() {
    let request = Request { ldlat: Some(64), rate: Some(Rate::Period(1009)), ..Request::default() };
    let expected = Attr { rate: request.rate, sample_type: FIELDS & !bits::PERIOD, ..leader(4, 0x01cd, 64) };
    assert_eq!(as_root("skylake-sp", Source::Pebs, &request), on_both_cpus(&[vec![expected]]));
}

#[test]
fn an_older_kernel_loses_only_what_it_lacks() {
    let plain_weight = FIELDS & !bits::WEIGHT_STRUCT | bits::WEIGHT;
    let cases = [
        ((5, 15), FIELDS),
        ((5, 11), plain_weight),
        ((5, 4), plain_weight & !bits::DATA_PAGE_SIZE),
        ((4, 9), plain_weight & !bits::DATA_PAGE_SIZE & !bits::PHYS_ADDR),
    ];
    for (version, sample_type) in cases {
        let model = Model::of(Platform::named("skylake-sp").on_linux(version));
        let kernel = TestKernel::new(&model);
        let expected = Attr { sample_type, read_format: TIMES, ..leader(4, 0x01cd, 30) };
        assert_eq!(
            open(&model, &kernel, Source::Pebs, &Request::default()),
            on_both_cpus(&[vec![expected]]),
            "{version:?}"
        );
    }
}

#[test]
fn a_plain_user_gives_up_the_kernel_and_physical_addresses() {
    let model = Model::new("icelake-sp");
    let mut kernel = TestKernel::new(&model);
    kernel.paranoid = 2;
    let expected = Attr {
        sample_type: FIELDS & !bits::PHYS_ADDR,
        exclude_kernel: true,
        exclude_hv: true,
        ..leader(4, 0x01cd, 30)
    };
    assert_eq!(open(&model, &kernel, Source::Pebs, &Request::default()), on_both_cpus(&[vec![expected]]));
}

#[test]
fn a_mistake_in_the_options_does_not_fall_back_to_the_timer() {
    let choose = |name, request: Request| {
        let model = Model::new(name);
        let planner = Planner { kernel: &TestKernel::new(&model), machine: &model.machine, subject: WORKLOAD };
        planner.choose(&request).map(|(plan, _)| plan.design.source).map_err(|problem| problem.to_string())
    };
    assert_eq!(
        ["haswell-ep", "zen4"].map(|name| choose(name, Request::default())),
        [Ok(Source::Pebs), Ok(Source::Ibs)]
    );
    let short = Request { rate: Some(Rate::Period(8)), ..Request::default() };
    assert!(choose("haswell-ep", short.clone()).unwrap_err().contains("--period 32"));
    assert!(choose("zen4", short).unwrap_err().contains("at least 144"));
    assert!(
        choose("nehalem-ep", Request { stores: true, ..Request::default() })
            .unwrap_err()
            .contains("cannot sample stores")
    );
}

#[test]
fn the_test_kernel_refuses_what_the_hardware_does() {
    let model = Model::new("alder-lake");
    let kernel = TestKernel::new(&model);
    let refusal = |attr: Attr, cpu| kernel.open(&attr, Scope { subject: WORKLOAD, cpu: Some(CpuId(cpu)) }, None).err();
    assert_eq!(refusal(leader(4, 0x01cd, 30), 0), Some(Errno::ENODATA));
    assert_eq!(refusal(Attr { precise_ip: 3, ..leader(4, 0x01cd, 30) }, 0), Some(Errno::EINVAL));
    assert_eq!(refusal(leader(10, 0x05d0, 30), 0), Some(Errno::ENOENT));
}

#[test]
fn a_hybrid_model_without_e_cores_samples_its_p_cores() {
    let model = Model::of(Platform::named("alder-lake").without_e_cores());
    let groups = open(&model, &TestKernel::new(&model), Source::Pebs, &Request::default());
    let loads = groups.iter().map(|(cpu, events)| (*cpu, events[1].encoding)).collect_vec();
    assert_eq!(loads, [0, 1].map(|cpu| (cpu, Encoding { kind: 4, config: [0x01cd, 30, 0] })));
}

#[test]
fn the_first_event_since_boot_can_be_precise() {
    let model = Model::new("skylake-sp").with("sys/bus/event_source/devices/cpu/caps/max_precise", "0");
    let groups = open(&model, &TestKernel::new(&model), Source::Pebs, &Request::default());
    assert_eq!(groups, on_both_cpus(&[vec![leader(4, 0x01cd, 30)]]));
}

#[test]
fn the_event_that_perf_mem_uses_opens_on_every_generation() {
    const TYPED: &str = "cpu/mem-loads,ldlat=30/P";
    for platform in Platform::all().filter(|platform| platform.processor.core.max_precise > 0) {
        let model = Model::of(platform);
        let events = sampling_events(&model.machine, &EventsDir::default(), TYPED).unwrap();
        let request = Request {
            events: events.into_iter().map(|event| (TYPED.to_owned(), event)).collect(),
            ..Request::default()
        };
        let plan = fit(&model, &TestKernel::new(&model), Source::Pebs, &request).unwrap();
        assert!(plan.sampling_events().all(|event| event.attr.precise_ip == 2), "{}", platform.processor.name);
        assert_eq!(plan.design.ldlat, Some(30));
    }
}

#[test]
fn a_missing_load_event_is_blamed_on_the_right_party() {
    let old_kernel = obstacle(Platform::named("granite-rapids").on_linux((6, 1)));
    assert!(old_kernel.starts_with("the kernel is older than this processor"), "{old_kernel}");
    assert!(obstacle(Platform::named("skylake-sp").in_guest()).contains("does not pass PEBS through"));
    assert!(
        obstacle(Platform::named("icelake-sp").in_guest()).contains("a register that the hypervisor does not pass")
    );
}

#[test]
fn a_host_that_lends_its_pmu_to_a_guest_samples_only_itself() {
    let model = Model::new("granite-rapids");
    let mut kernel = TestKernel::new(&model);
    kernel.hosts_mediated_guest = true;
    let expected = Attr { exclude_guest: true, ..leader(4, 0x01cd, 30) };
    assert_eq!(open(&model, &kernel, Source::Pebs, &Request::default()), on_both_cpus(&[vec![expected]]));
}
