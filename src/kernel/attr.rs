//! What memlat asks of the kernel for one event, in a form that tests can compare.

use memlat_analysis::format::decode::bits;
pub use memlat_analysis::model::header::Rate;
use perf_event_open_sys::bindings::perf_event_attr;

pub use crate::machine::Encoding;

/// The fields of `perf_event_attr` that memlat uses, under the kernel's names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    pub encoding: Encoding,
    /// `None` counts without sampling.
    pub rate: Option<Rate>,
    pub sample_type: u64,
    pub read_format: u64,
    pub precise_ip: u8,
    pub disabled: bool,
    pub enable_on_exec: bool,
    pub inherit: bool,
    pub pinned: bool,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_idle: bool,
    pub exclude_guest: bool,
    /// Reports every mapping, fork, exec, rename and exit.
    pub track_tasks: bool,
    /// Stamps every record, on CLOCK_MONOTONIC. All events of a group or a ring must agree on this.
    pub timestamps: bool,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
}

impl Attr {
    pub(super) fn to_raw(&self) -> perf_event_attr {
        // An older kernel accepts a longer structure as long as the part that it does not know is zero.
        let size = size_of::<perf_event_attr>() as u32;
        let mut raw = perf_event_attr { size, type_: self.encoding.kind, ..Default::default() };
        [raw.config, raw.config1, raw.config2] = self.encoding.config;
        raw.sample_period = self.rate.map_or(0, |(Rate::Period(number) | Rate::Frequency(number))| number);
        raw.set_freq(matches!(self.rate, Some(Rate::Frequency(_))).into());
        raw.sample_type = self.sample_type;
        raw.read_format = self.read_format;
        raw.set_precise_ip(self.precise_ip.into());
        raw.set_disabled(self.disabled.into());
        raw.set_enable_on_exec(self.enable_on_exec.into());
        raw.set_inherit(self.inherit.into());
        raw.set_pinned(self.pinned.into());
        raw.set_exclude_user(self.exclude_user.into());
        raw.set_exclude_kernel(self.exclude_kernel.into());
        // Without this a call chain needs the right to see the kernel, even from an event that excludes it.
        raw.set_exclude_callchain_kernel((self.exclude_kernel && self.sample_type & bits::CALLCHAIN != 0).into());
        raw.set_exclude_hv(self.exclude_hv.into());
        raw.set_exclude_idle(self.exclude_idle.into());
        raw.set_exclude_guest(self.exclude_guest.into());
        if self.track_tasks {
            raw.set_mmap(1);
            raw.set_mmap2(1);
            raw.set_mmap_data(1);
            raw.set_comm(1);
            raw.set_comm_exec(1);
            raw.set_task(1);
        }
        if self.timestamps {
            raw.set_sample_id_all(1);
            raw.set_use_clockid(1);
            raw.clockid = libc::CLOCK_MONOTONIC;
        }
        raw.sample_regs_user = self.sample_regs_user;
        raw.sample_stack_user = self.sample_stack_user;
        raw
    }
}
