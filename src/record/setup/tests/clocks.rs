//! The running time of the sampling events, and the frequency of the cores.

use std::time::Duration;

use super::*;
use crate::kernel::Event;
use crate::record::setup::core_frequency::CoreFrequency;
use crate::record::setup::running_time::{Times, running_share};
use crate::workload::target::Found;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_sampling_event_that_gets_no_counter_is_noticed() {
    for (name, source) in [("skylake-sp", Source::Pebs), ("alder-lake", Source::Pebs), ("zen4", Source::Ibs)] {
        let model = Model::new(name);
        let kernel = TestKernel::new(&model);
        let plan = fit(&model, &kernel, source, &Request::default()).unwrap();
        let mut opened = Vec::new();
        for group in plan.design.groups.iter().filter(|group| group.samples()) {
            for scope in group.cpus.iter().map(|&cpu| Scope { subject: WORKLOAD, cpu: Some(cpu) }) {
                opened.push((scope, open_group(&kernel, group, scope, true).unwrap()));
            }
        }
        let share = || {
            running_share(opened.iter().map(|(scope, events)| {
                let mut words = [0; 4];
                events[0].read(&mut words).unwrap();
                (*scope, Times { enabled: words[1], running: words[2] })
            }))
        };
        kernel.scheduler().run(SECOND, |_| 1);
        assert_eq!(share(), Some(1.0), "{name}");
        kernel.scheduler().taken = 8;
        kernel.scheduler().run(3 * SECOND, |_| 1);
        assert_eq!(share(), Some(0.25), "{name}");
    }
}

/// The modelled TSC ticks at 2 GHz.
#[test]
fn the_frequency_is_measured_by_whatever_this_user_may_use() {
    let cases = [
        ("zen4", -1, false, Some(3_000_000_000)),
        ("sapphire-rapids", 1, false, Some(3_000_000_000)),
        ("sapphire-rapids", 2, true, Some(3_000_000_000)),
        ("sapphire-rapids", 2, false, None),
        ("zen5", 2, true, None),
        ("alder-lake", -1, true, None),
    ];
    for (name, paranoid, may_take_counters, expected) in cases {
        let model = Model::new(name);
        let mut kernel = TestKernel::new(&model);
        kernel.paranoid = paranoid;
        let planner = Planner { kernel: &kernel, machine: &model.machine, subject: WORKLOAD };
        let (plan, _) = planner.choose(&Request::default()).unwrap();
        let frequency = CoreFrequency::start(&kernel, &model.machine, &plan, &Found::Command(1234), may_take_counters);
        // APERF is the first register after the TSC, and `cycles` is the first generic event.
        let is_actual =
            |event: &Opened| matches!((event.attr.encoding.kind, event.attr.encoding.config[0]), (12, 1) | (0, 0));
        kernel.scheduler().run(SECOND, |event| if is_actual(event) { 1500 } else { 1000 });
        assert_eq!(frequency.and_then(CoreFrequency::hertz), expected, "{name} at paranoid {paranoid}");
    }
}
