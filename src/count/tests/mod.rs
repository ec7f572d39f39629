//! Counting behind the test kernel, on the model machines.

mod exactness;
mod hosts;
mod topdown;
mod uncore;

use std::time::Duration;

use itertools::Itertools;
use memlat_fixtures::platform::Platform;
use memlat_reports::counts::{CountRow, Exactness};

use super::*;
use crate::error::Problem;
use crate::events::{Catalog, EventsDir};
use crate::kernel::Subject;
use crate::kernel::test_kernel::{Model, Opened, TestKernel};
use crate::workload::target::Found;

const COMMAND: Found = Found::Command(4242);
const SECOND: Duration = Duration::from_secs(1);
const SMT: &str = "sys/devices/system/cpu/smt/active";
const WATCHDOG: &str = "proc/sys/kernel/nmi_watchdog";

/// `what` is a list of events, or after `-m` of metrics.
fn plan<'a>(
    kernel: &TestKernel,
    model: &'a Model,
    options: CountOptions,
    what: &str,
) -> Result<CountPlan<'a>, Problem> {
    let catalog = Catalog::new(&model.machine, &EventsDir::default())?;
    let (events, metrics) = what.split_once("-m ").unwrap_or((what, ""));
    let list = |text: &str| Vec::from_iter((!text.is_empty()).then(|| text.to_owned()));
    CountPlan::new(kernel, &model.machine, CountSelection::new(&catalog, options, &list(events), &list(metrics))?)
}

/// The type and CPU of a group, and its members' configs.
type OpenGroup = (u32, Option<u32>, Vec<u64>);

struct Outcome {
    counts: Vec<CountRow>,
    /// The hardware groups of every pass.
    groups: Vec<OpenGroup>,
    notes: String,
}

/// Counts for two seconds, in which each event counts what `script` says.
fn count(model: &Model, options: CountOptions, what: &str, script: impl Fn(&Opened) -> u64) -> Outcome {
    let kernel = TestKernel::new(model);
    let plan = plan(&kernel, model, options, what).unwrap();
    let target = if options.is_machine_wide { Found::Machine } else { COMMAND };
    let (mut reading, mut groups) = (Readout::default(), Vec::new());
    for pass in 0..plan.passes() {
        let mut counters = Counters::open(&kernel, &plan, pass, &target).unwrap();
        counters.start().unwrap();
        kernel.scheduler().run(2 * SECOND, &script);
        reading.merge(counters.read());
        let open = kernel.scheduler().open_now();
        for (index, leader) in open.iter().filter(|(_, event)| event.leader.is_none() && event.attr.encoding.kind != 1)
        {
            let of_thread = matches!(leader.scope.subject, Subject::Thread(_));
            assert_eq!(leader.attr.pinned, options.overflow != Overflow::Scale);
            assert_eq!((leader.attr.inherit, leader.attr.enable_on_exec), (of_thread, of_thread));
            let members = open.iter().filter(|(own, event)| own == index || event.leader == Some(*index));
            let configs = members.map(|(_, event)| event.attr.encoding.config[0]).collect();
            groups.push((leader.attr.encoding.kind, leader.scope.cpu.map(|cpu| cpu.0), configs));
        }
    }
    let counts = plan.counts(&reading);
    Outcome { notes: notes(&plan, &counts).iter().join("\n"), counts, groups }
}

/// A script that gives each config its count. Any other hardware event is a mistake.
fn by_config(counts: &[(u64, u64)]) -> impl Fn(&Opened) -> u64 {
    |event| match counts.iter().find(|(config, _)| *config == event.attr.encoding.config[0]) {
        _ if event.attr.encoding.kind == 1 => 0,
        Some((_, count)) => *count,
        None => panic!("{:#x} should not be open", event.attr.encoding.config[0]),
    }
}

impl Outcome {
    /// The values of one name, to six decimals.
    fn values(&self, name: &str) -> Vec<Option<f64>> {
        let named = self.counts.iter().filter(|count| count.name == name);
        named.map(|count| count.number().map(|number| (number * 1e6).round() / 1e6)).collect()
    }

    fn statuses(&self) -> Vec<Exactness> {
        self.counts.iter().map(|count| count.status).collect()
    }
}

#[test]
fn each_model_offers_what_it_has_the_counters_for() {
    let expected = [
        ("nehalem-ep", "numa"),
        ("haswell-ep", "topdown numa bandwidth"),
        ("skylake-sp", "topdown numa bandwidth"),
        ("icelake-sp", "topdown numa bandwidth"),
        ("sapphire-rapids", "topdown numa bandwidth"),
        ("granite-rapids", "topdown numa bandwidth"),
        ("alder-lake", "topdown"),
        ("sierra-forest", "topdown numa bandwidth"),
        ("clearwater-forest", "numa bandwidth"),
        ("zen2", "numa"),
        ("zen3", "numa"),
        ("zen4", "topdown numa bandwidth"),
        ("zen5", "topdown numa bandwidth"),
    ];
    for (name, groups) in expected {
        let model = Model::new(name);
        let offered = availability(Some(&TestKernel::new(&model)), &model.machine);
        assert_eq!(
            offered.iter().filter(|(_, result)| result.is_ok()).map(|(group, _)| group).join(" "),
            groups,
            "{name}"
        );

        // With no arguments nothing is estimated, and whatever has no value is explained.
        let outcome = count(&model, CountOptions::default(), "", |_| 0);
        assert!(!outcome.statuses().contains(&Exactness::Estimate), "{name}");
        assert_eq!(outcome.values("page-faults"), [Some(0.0)], "{name}");
        assert!(
            outcome.notes.contains("Not measured") || !outcome.statuses().contains(&Exactness::NotCounted),
            "{name}"
        );
    }
}

#[test]
fn numa_splits_the_loads_by_who_served_them() {
    let intel = |[local, remote, hitm, forward]: [u64; 4]| vec![(local, 750), (remote, 250), (hitm, 30), (forward, 10)];
    let skylake = intel([0x1d3, 0x2d3, 0x4d3, 0x8d3]);
    let zen = vec![(0x843, 750), (0x4043, 250), (0x1043, 40)];
    let scripts = [
        ("nehalem-ep", vec![(0x200f, 750), (0x100f, 250), (0x1b7, 40)]),
        ("haswell-ep", intel([0x1d3, 0x4d3, 0x10d3, 0x20d3])),
        ("skylake-sp", skylake.clone()),
        ("icelake-sp", skylake.clone()),
        ("sapphire-rapids", skylake.clone()),
        ("granite-rapids", skylake),
        ("zen2", zen.clone()),
        ("zen3", zen.clone()),
        ("zen4", zen.clone()),
        ("zen5", zen),
    ];
    for (name, script) in scripts {
        let outcome = count(&Model::new(name), CountOptions::default(), "-m NUMA", by_config(&script));
        let values = ["local_dram_loads", "remote_dram_loads", "remote_cache_loads", "remote_share"]
            .map(|name| outcome.values(name));
        assert_eq!(values.concat(), [750.0, 250.0, 40.0, 0.25].map(Some), "{name}");
        assert_eq!(outcome.groups, [(4, None, script.iter().map(|event| event.0).collect())], "{name}");
    }
}

#[test]
fn a_hybrid_processor_counts_each_core_type_on_its_own_cpus() {
    let model = Model::new("alder-lake");
    let script = [(4 << 32, 700), (10 << 32, 300)];
    let outcome = count(&model, CountOptions::default(), "cycles", by_config(&script));
    assert_eq!(outcome.groups, [(0, Some(0), vec![4 << 32]), (0, Some(1), vec![10 << 32])]);
    assert_eq!((outcome.values("cycles"), outcome.statuses()), (vec![Some(1000.0)], vec![Exactness::Exact]));
    let per_box =
        count(&model, CountOptions { per: Some(Per::Box), ..CountOptions::default() }, "cycles", by_config(&script));
    assert_eq!(per_box.values("cycles"), [Some(300.0), Some(700.0)]);
}

#[test]
fn a_meter_leaves_the_sampler_a_counter_and_reads_each_interval_afresh() {
    let model = Model::new("skylake-sp");
    let kernel = TestKernel::new(&model);
    let open = |metrics: &str, aliases: &[&str]| {
        let sampled = aliases.iter().map(|name| model.machine.core_pmus()[0].alias(name).unwrap().unwrap()).collect();
        Meter::open(&kernel, &model.machine, &EventsDir::default(), &[metrics.to_owned()], &COMMAND, sampled)
    };
    let three = "hits=r1d1+r2d1+r4d1";
    assert!(open(three, &["mem-loads"]).is_ok());
    assert!(
        open(three, &["mem-loads", "mem-stores"]).is_err_and(|problem| problem.to_string().contains("sampling needs"))
    );
    let mut meter = open("numa,dram_read", &["mem-loads"]).unwrap();
    assert_eq!(meter.skipped()[0].0, "remote_cache_loads");
    meter.start().unwrap();
    for (lines, mebibytes) in [(1 << 14, 6.0), (1 << 15, 12.0)] {
        kernel.scheduler().run(SECOND, |_| lines);
        let read = meter.read_interval().into_iter().filter(|count| count.unit == "MiB/s".into());
        let read = read.map(|count| (count.place.socket, count.number())).collect_vec();
        assert_eq!(read, [(Some(0), Some(mebibytes)), (Some(1), Some(mebibytes))]);
    }
}

#[test]
fn metrics_that_never_end_are_refused() {
    let model = Model::new("zen3");
    let refusal = |metrics: &str| {
        plan(&TestKernel::new(&model), &model, CountOptions::default(), &format!("-m {metrics}")).unwrap_err().cause
    };
    assert!(refusal("a=b+1,b=a").contains("defined by itself"));
    assert!(
        refusal(&(0..40).map(|n| format!("m{n}=m{0}+m{0}", n + 1)).chain(["m40=1".to_owned()]).join(","))
            .contains("operands")
    );
    assert!(refusal(&(0..500).map(|n| format!("m{n}=m{}", n + 1)).join(",")).contains("nests"));
}

#[test]
#[ignore = "needs ../shared"]
fn every_listed_metric_binds_unless_the_model_lacks_its_pmu() {
    for name in ["haswell-ep", "skylake-sp", "icelake-sp", "sapphire-rapids", "granite-rapids"] {
        let model = Model::new(name);
        let catalog = Catalog::new(&model.machine, &crate::events::tests::shared_lists()).unwrap();
        let mut bound = 0;
        for metric in catalog.listed_metrics().unwrap() {
            match CountSelection::new(&catalog, CountOptions::default(), &[], std::slice::from_ref(&metric.name)) {
                Ok(_) => bound += 1,
                // TSC is an event of the msr PMU.
                Err(problem) => assert!(
                    problem.cause.starts_with("this machine has no ") || problem.cause.contains("\"TSC\""),
                    "{name}: {problem}"
                ),
            }
        }
        assert!(bound >= 15, "{name}: {bound}");
    }
}
