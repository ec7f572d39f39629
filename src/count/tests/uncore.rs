use super::*;

const LINES_PER_MIB: u64 = 1 << 14;

fn socket(event: &Opened) -> u64 {
    event.scope.cpu.map_or(0, |cpu| cpu.0.into())
}

#[test]
fn bandwidth_is_summed_over_the_boxes_of_each_socket() {
    // The model, its channels, the configs that read and that write, and its link's config and flits per line.
    let models: [(_, u32, &[u64], &[u64], _); 5] = [
        ("haswell-ep", 4, &[0x0304], &[0x0c04], (0x0200, 8)),
        ("skylake-sp", 6, &[0x0304], &[0x0c04], (0x0f02, 9)),
        ("icelake-sp", 8, &[0x0f04], &[0x3004], (0x0f02, 9)),
        ("sapphire-rapids", 8, &[0xcf05], &[0xf005], (0x0f02, 9)),
        ("granite-rapids", 12, &[0xcf05, 0xcf06], &[0xf005, 0xf006], (0x0f02, 9)),
    ];
    for (name, channels, reads, writes, (link, flits)) in models {
        let outcome = count(&Model::new(name), CountOptions::default(), "-m bandwidth", |event| {
            let config = event.attr.encoding.config[0];
            let per_line = if config == link {
                5 * flits
            } else if reads.contains(&config) {
                100
            } else {
                10
            };
            per_line * LINES_PER_MIB * (1 + socket(event))
        });
        let per_socket = |first: f64| [Some(first), Some(2.0 * first)];
        let counters = f64::from(channels) * reads.len() as f64;
        assert_eq!(outcome.values("dram_read"), per_socket(50.0 * counters), "{name}");
        assert_eq!(outcome.values("dram_write"), per_socket(5.0 * counters), "{name}");
        assert_eq!(outcome.values("link_sent"), per_socket(5.0), "{name}");

        let boxes = (20..20 + channels)
            .map(|kind| (kind, [reads, writes].concat()))
            .chain([(40, vec![link]), (41, vec![link])]);
        let expected = boxes.flat_map(|(kind, configs)| [0, 1].map(|cpu| (kind, Some(cpu), configs.clone())));
        assert_eq!(outcome.groups.into_iter().sorted().collect_vec(), expected.collect_vec(), "{name}");
    }
}

#[test]
fn each_amd_controller_is_opened_on_its_own_socket() {
    for name in ["zen4", "zen5"] {
        let outcome = count(&Model::new(name), CountOptions::default(), "-m bandwidth", |event| {
            LINES_PER_MIB * u64::from(event.attr.encoding.kind)
        });
        assert_eq!(
            outcome.groups,
            [(20, 0), (21, 0), (22, 1), (23, 1)].map(|(kind, cpu)| (kind, Some(cpu), vec![0x10a, 0x20a]))
        );
        assert_eq!(outcome.values("dram_read"), [Some(20.5), Some(22.5)]);
    }
}

#[test]
fn an_alias_has_its_scale_and_unit_and_can_be_shown_per_box() {
    let model = Model::new("granite-rapids");
    let script = |event: &Opened| LINES_PER_MIB * (u64::from(event.attr.encoding.kind - 20) + 100 * socket(event));
    let summed = count(&model, CountOptions::default(), "CAS_COUNT_READ_SCH0", script);
    assert_eq!(summed.values("CAS_COUNT_READ_SCH0"), [Some(66.0), Some(1266.0)]);
    assert!(summed.counts.iter().all(|count| count.unit == "MiB".into() && count.is_machine_wide && count.is_exact()));

    let per_box = count(
        &model,
        CountOptions { per: Some(Per::Box), ..CountOptions::default() },
        "imc/cas_count_read_sch0,name=read/",
        script,
    );
    assert_eq!(per_box.values("read"), (0..12).chain(100..112).map(|value| Some(value.into())).collect_vec());
    assert_eq!(per_box.counts[10].place.pmu, Some((10, "uncore_imc_10".to_owned())));
    assert_eq!(count(&model, CountOptions::default(), "uncore_imc_1/event=1/", script).groups.len(), 2);
}

#[test]
fn constants_follow_the_place_and_a_mixed_metric_is_a_total() {
    let metrics =
        "-m each=imc@event=1@ / source_count(imc@event=1@) / #num_packages,mixed=imc@event=1@ / cycles / #num_packages";
    let outcome = count(&Model::new("skylake-sp"), CountOptions::default(), metrics, |_| 10);
    assert_eq!(outcome.values("each"), [Some(10.0); 2]);
    assert_eq!(outcome.values("mixed"), [Some(6.0)]);
}

#[test]
fn an_unknown_processor_gets_what_sysfs_names() {
    let model =
        Model::new("granite-rapids").with("proc/cpuinfo", "vendor_id: GenuineIntel\ncpu family: 19\nmodel: 1\n");
    assert_eq!(
        count(&model, CountOptions::default(), "-m bandwidth", |_| LINES_PER_MIB).values("dram_read"),
        [Some(12.0); 2]
    );
    let script = |event: &Opened| if event.attr.encoding.config[0] == 0x400 { 400 } else { 100 };
    assert_eq!(count(&model, CountOptions::default(), "-m topdown", script).values("retiring"), [Some(0.25)]);
}
