//! Minor page faults: where pages are placed, on any machine.

use memlat_analysis::model::header::{Rate, Source};
use memlat_analysis::model::sample::Op;
use perf_event_open_sys::bindings::PERF_COUNT_SW_PAGE_FAULTS_MIN;

use super::{Design, Role, Setting};
use crate::kernel::Encoding;

pub fn design(setting: Setting) -> Design {
    // This event fires after the fault, so its physical address is the new page. `page-faults` fires before it.
    let encoding = Encoding::software(PERF_COUNT_SW_PAGE_FAULTS_MIN);
    let attr = setting.address_attr(encoding, setting.request.rate.unwrap_or(Rate::Period(1)));
    Design::new(Source::Faults, vec![setting.alone("minor-faults", attr, Role::Samples(Op::Fault))])
}
