//! Pins the exact events of every source on every modelled processor, behind a kernel that refuses what the real one does.

use itertools::Itertools;
use memlat_analysis::format::decode::bits;
use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::ids::CpuId;
use nix::errno::Errno;

use super::Request;
use crate::kernel::test_kernel::{Model, Opened, TestKernel};
use crate::kernel::{Attr, Encoding, Kernel, Scope, Subject};
use crate::problem::Problem;
use crate::record::setup::group::open_group;
use crate::record::setup::plan::{Plan, Planner};

const WORKLOAD: Subject = Subject::Thread(1234);
const FIELDS: u64 = bits::IDENTIFIER
    | bits::IP
    | bits::TID
    | bits::TIME
    | bits::ADDR
    | bits::CPU
    | bits::PERIOD
    | bits::REGS_USER
    | bits::DATA_SRC
    | bits::WEIGHT_STRUCT
    | bits::PHYS_ADDR
    | bits::DATA_PAGE_SIZE;

/// A leader as root gets it from a current kernel, with default options.
fn leader(kind: u32, config: u64, config1: u64) -> Attr {
    Attr {
        encoding: Encoding { kind, config: [config, config1, 0] },
        rate: Some(Rate::Frequency(4000)),
        sample_type: FIELDS,
        read_format: bits::FORMAT_LOST,
        precise_ip: 2,
        disabled: true,
        enable_on_exec: true,
        inherit: true,
        timestamps: true,
        sample_regs_user: 1 << 7,
        ..Attr::default()
    }
}

fn member(attr: Attr) -> Attr {
    Attr { disabled: false, enable_on_exec: false, ..attr }
}

fn fit(model: &Model, kernel: &TestKernel, source: Source, request: &Request) -> Result<Plan, Problem> {
    Planner { kernel, machine: &model.machine, subject: WORKLOAD }.fit(source, request)
}

/// Plans and opens a source, and returns each of its own groups with its CPU.
fn open(model: &Model, kernel: &TestKernel, source: Source, request: &Request) -> Vec<(u32, Vec<Attr>)> {
    let plan = fit(model, kernel, source, request).unwrap();
    let tried = kernel.opened().len();
    for group in plan.design.groups.iter().filter(|group| group.events[0].role.is_the_sources()) {
        for &cpu in &group.cpus {
            open_group(kernel, group, Scope { subject: WORKLOAD, cpu: Some(cpu) }, true).unwrap();
        }
    }
    let opened = kernel.opened().split_off(tried);
    let group =
        |events: &[Opened]| (events[0].scope.cpu.unwrap().0, events.iter().map(|event| event.attr.clone()).collect());
    opened.chunk_by(|_, next| next.leader.is_some()).map(group).collect()
}

fn on_both_cpus(groups: &[Vec<Attr>]) -> Vec<(u32, Vec<Attr>)> {
    groups.iter().flat_map(|group| [0, 1].map(|cpu| (cpu, group.clone()))).collect()
}

fn as_root(name: &str, source: Source, request: &Request) -> Vec<(u32, Vec<Attr>)> {
    let model = Model::new(name);
    open(&model, &TestKernel::new(&model.machine), source, request)
}

#[test]
#[ignore = "needs ../shared"]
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
    let behind_auxiliary = vec![leader(4, 0x8203, 0), member(loads.clone())];
    assert_eq!(
        as_root("sapphire-rapids", Source::Pebs, &with_stores),
        on_both_cpus(&[behind_auxiliary, stores.clone()])
    );
    assert_eq!(as_root("granite-rapids", Source::Pebs, &with_stores), on_both_cpus(&[vec![loads], stores]));
}

#[test]
#[ignore = "needs ../shared"]
fn a_hybrid_processor_gets_one_group_per_core_type() {
    let one_node = |attr: Attr| Attr { sample_type: FIELDS & !bits::PHYS_ADDR, ..attr };
    let expected = [
        (0, vec![one_node(leader(4, 0x8203, 0)), member(one_node(leader(4, 0x01cd, 30)))]),
        (1, vec![one_node(leader(10, 0x05d0, 30))]),
    ];
    assert_eq!(as_root("alder-lake", Source::Pebs, &Request::default()), expected);
}

#[test]
#[ignore = "needs ../shared"]
fn the_threshold_and_period_are_exactly_as_asked() {
    let request = Request { ldlat: Some(64), rate: Some(Rate::Period(1009)), ..Request::default() };
    let expected = Attr { rate: request.rate, sample_type: FIELDS & !bits::PERIOD, ..leader(4, 0x01cd, 64) };
    assert_eq!(as_root("skylake-sp", Source::Pebs, &request), on_both_cpus(&[vec![expected]]));
}

#[test]
#[ignore = "needs ../shared"]
fn an_older_kernel_loses_only_what_it_lacks() {
    let model = Model::new("skylake-sp");
    let plain_weight = FIELDS & !bits::WEIGHT_STRUCT | bits::WEIGHT;
    let cases = [
        ((5, 15), FIELDS),
        ((5, 11), plain_weight),
        ((5, 4), plain_weight & !bits::DATA_PAGE_SIZE),
        ((4, 9), plain_weight & !bits::DATA_PAGE_SIZE & !bits::PHYS_ADDR),
    ];
    for (version, sample_type) in cases {
        let mut kernel = TestKernel::new(&model.machine);
        kernel.version = version;
        let expected = Attr { sample_type, read_format: 0, ..leader(4, 0x01cd, 30) };
        assert_eq!(
            open(&model, &kernel, Source::Pebs, &Request::default()),
            on_both_cpus(&[vec![expected]]),
            "{version:?}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_plain_user_gives_up_the_kernel_and_physical_addresses() {
    let model = Model::new("icelake-sp");
    let mut kernel = TestKernel::new(&model.machine);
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
#[ignore = "needs ../shared"]
fn a_mistake_in_the_options_does_not_fall_back_to_the_timer() {
    let choose = |name, request: Request| {
        let model = Model::new(name);
        let planner = Planner { kernel: &TestKernel::new(&model.machine), machine: &model.machine, subject: WORKLOAD };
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
#[ignore = "needs ../shared"]
fn the_test_kernel_refuses_what_the_hardware_does() {
    let model = Model::new("alder-lake");
    let kernel = TestKernel::new(&model.machine);
    let refusal = |attr: Attr, cpu| kernel.open(&attr, Scope { subject: WORKLOAD, cpu: Some(CpuId(cpu)) }, None).err();
    assert_eq!(refusal(leader(4, 0x01cd, 30), 0), Some(Errno::ENODATA));
    assert_eq!(refusal(Attr { precise_ip: 3, ..leader(4, 0x01cd, 30) }, 0), Some(Errno::EINVAL));
    assert_eq!(refusal(leader(10, 0x05d0, 30), 0), Some(Errno::ENOENT));
}

fn ibs(config1: u64) -> Attr {
    Attr { precise_ip: 0, rate: Some(Rate::Frequency(10_000)), ..leader(11, 1 << 19, config1) }
}

#[test]
#[ignore = "needs ../shared"]
fn only_zen_5_applies_a_threshold_in_hardware() {
    for (name, ldlat) in ["zen3", "zen4", "zen5"].into_iter().cartesian_product([30, 200, 4000]) {
        let in_hardware = if (name, ldlat) == ("zen5", 200) { 200 } else { 0 };
        let request = Request { ldlat: Some(ldlat), ..Request::default() };
        assert_eq!(as_root(name, Source::Ibs, &request), on_both_cpus(&[vec![ibs(in_hardware)]]), "{name} {ldlat}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn ibs_keeps_only_slow_loads_and_rounds_its_period() {
    use memlat_analysis::model::sample::{Access, Op};
    let model = Model::new("zen3");
    let request = Request { rate: Some(Rate::Period(1000)), ..Request::default() };
    let plan = fit(&model, &TestKernel::new(&model.machine), Source::Ibs, &request).unwrap();
    assert_eq!(plan.sampling_events().next().unwrap().attr.rate, Some(Rate::Period(1008)));
    let keep = plan.design.keep.unwrap();
    let kept = [(Op::Load, 31), (Op::Load, 30), (Op::Store, 0), (Op::Other, 99)]
        .map(|(op, latency)| keep(Access::new(op), latency));
    assert_eq!(kept, [true, false, false, false]);
}

#[test]
#[ignore = "needs ../shared"]
fn a_plain_user_gets_ibs_only_with_the_software_filter() {
    let (zen4, zen5) = (Model::new("zen4"), Model::new("zen5"));
    let [older, newer] = [&zen4, &zen5].map(|model| {
        let mut kernel = TestKernel::new(&model.machine);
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
