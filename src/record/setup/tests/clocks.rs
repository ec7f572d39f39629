//! The running time of the sampling events, and the frequency of the cores.

use std::time::Duration;

use super::*;
use crate::kernel::Event;
use crate::record::setup::running_time::{Times, running_share};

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
