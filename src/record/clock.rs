//! The clock that stamps every record.

use std::time::Duration;

use memlat_analysis::model::ids::Nanos;
use nix::time::ClockId;

pub fn now() -> Nanos {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |time| Duration::from(time).as_nanos() as Nanos)
}
