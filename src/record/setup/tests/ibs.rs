use super::*;

fn ibs(config1: u64) -> Attr {
    Attr { precise_ip: 0, rate: Some(Rate::Frequency(10_000)), ..leader(11, 1 << 19, config1) }
}

#[test]
fn only_zen_5_applies_a_threshold_in_hardware() {
    for (name, ldlat) in ["zen2", "zen3", "zen4", "zen5"].into_iter().cartesian_product([30, 200, 4000]) {
        let in_hardware = if (name, ldlat) == ("zen5", 200) { 200 } else { 0 };
        let request = Request { ldlat: Some(ldlat), ..Request::default() };
        assert_eq!(as_root(name, Source::Ibs, &request), on_both_cpus(&[vec![ibs(in_hardware)]]), "{name} {ldlat}");
    }
}

#[test]
fn ibs_keeps_only_slow_loads_and_rounds_its_period() {
    use memlat_analysis::model::sample::{Access, Op};
    let model = Model::new("zen3");
    let request = Request { rate: Some(Rate::Period(1000)), ..Request::default() };
    let plan = fit(&model, &TestKernel::new(&model), Source::Ibs, &request).unwrap();
    assert_eq!(plan.sampling_events().next().unwrap().attr.rate, Some(Rate::Period(1008)));
    let keep = plan.design.keep.unwrap();
    let kept = [(Op::Load, 31), (Op::Load, 30), (Op::Store, 0), (Op::Other, 99)]
        .map(|(op, latency)| keep(Access::new(op), latency));
    assert_eq!(kept, [true, false, false, false]);
}

#[test]
fn a_plain_user_gets_ibs_only_with_the_software_filter() {
    let (zen4, zen5) = (Model::new("zen4"), Model::new("zen5"));
    let [older, newer] = [&zen4, &zen5].map(|model| {
        let mut kernel = TestKernel::new(model);
        kernel.paranoid = 2;
        kernel
    });
    let encoding = Encoding { kind: 11, config: [1 << 19, 0, 1] };
    let expected =
        Attr { encoding, sample_type: FIELDS & !bits::PHYS_ADDR, exclude_kernel: true, exclude_hv: true, ..ibs(0) };
    assert_eq!(open(&zen5, &newer, Source::Ibs, &Request::default()), on_both_cpus(&[vec![expected]]));
    let (plan, obstacle) =
        Planner { kernel: &older, machine: &zen4.machine, subject: WORKLOAD }.choose(&Request::default()).unwrap();
    assert_eq!(plan.design.source, Source::Timer);
    assert!(obstacle.unwrap().to_string().contains("EACCES"));
}
