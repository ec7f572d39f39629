//! The numbers that name an event to the kernel.

use perf_event_open_sys::bindings::PERF_TYPE_SOFTWARE;

/// Which event of which PMU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Encoding {
    /// The PMU's `type`.
    pub kind: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
}

impl Encoding {
    pub const fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0] }
    }

    /// One of the kernel's `PERF_COUNT_SW_*` events.
    pub const fn software(event: u32) -> Self {
        Self::new(PERF_TYPE_SOFTWARE, event as u64)
    }
}
