//! Picks the slow loads out of all the operations that IBS samples.

use memlat_analysis::model::sample::{Access, Level, Op};

/// Of the two events that take turns, the index of the one with `l3missonly`.
const MISSES_EVENT: usize = 1;

/// Which of the hardware's samples go into the recording.
#[derive(Clone, Copy, Debug)]
pub struct IbsFilter {
    pub(super) ldlat: u64,
    pub(super) keeps_stores: bool,
    pub(super) takes_turns: bool,
}

impl IbsFilter {
    /// `event` is the index of the sample's event in the plan. `latency` includes the load's translation.
    pub fn keeps(self, event: usize, access: Access, latency: u64) -> bool {
        let is_load = access.op() == Some(Op::Load);
        let is_wanted =
            if is_load { latency > self.ldlat } else { self.keeps_stores && access.op() == Some(Op::Store) };
        // Only these are sure to pass the hardware's filter.
        let is_from_memory =
            is_load && matches!(access.level(), Some(Level::LocalDram | Level::RemoteDram | Level::Pmem | Level::Cxl));
        is_wanted && (!self.takes_turns || is_from_memory == (event == MISSES_EVENT))
    }

    /// What a kept sample stands for. Events that take turns each see half the operations.
    pub fn weight(self, period: u64) -> u64 {
        if self.takes_turns { (2 * period).min(u32::MAX.into()) } else { period }
    }
}
