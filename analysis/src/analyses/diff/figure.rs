//! What is compared, and how much identical runs may differ in it.

use strum::{Display, EnumString, IntoStaticStr};

use crate::model::header::Source;
use crate::query::Sums;
use crate::query::table::Unit;

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Figure {
    /// CPU time.
    CpuSeconds,
    /// The length of the run.
    WallSeconds,
    /// The latency of all the loads that the samples stand for.
    LatencyCycles,
    /// The number of minor faults.
    Faults,
    /// See [`Traffic::remote_share`](crate::analyses::remote::Traffic::remote_share).
    RemoteShare,
    /// The share of the loads that left the local caches.
    MemoryShare,
    /// The mean latency.
    LatencyMean,
    /// The median latency.
    LatencyP50,
    /// The 90th percentile of latency.
    LatencyP90,
    /// The 99th percentile of latency.
    LatencyP99,
    /// A part's share of the loads.
    Share,
    /// A part's share of the latency.
    LatencyShare,
}

/// How far two identical runs may differ beyond their sampling errors. They get other pages, cores and neighbours,
/// which no single run can show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tolerance {
    /// A smaller change is never clear.
    pub floor: f64,
    /// It stands in for the spread between runs, unless there are enough runs to measure that.
    pub spread: f64,
}

impl Figure {
    /// Those of a whole run.
    pub const OVERALL: [Self; 10] = [
        Self::CpuSeconds,
        Self::WallSeconds,
        Self::LatencyCycles,
        Self::Faults,
        Self::RemoteShare,
        Self::MemoryShare,
        Self::LatencyMean,
        Self::LatencyP50,
        Self::LatencyP90,
        Self::LatencyP99,
    ];

    /// What its numbers mean.
    pub fn unit(self) -> Unit {
        match self {
            Self::CpuSeconds | Self::WallSeconds => Unit::Seconds,
            Self::Faults => Unit::Number,
            Self::RemoteShare | Self::MemoryShare | Self::Share | Self::LatencyShare => Unit::Share,
            Self::LatencyCycles | Self::LatencyMean | Self::LatencyP50 | Self::LatencyP90 | Self::LatencyP99 => {
                Unit::Cycles
            }
        }
    }

    /// Whether it grows with the work that a run did.
    pub fn is_amount(self) -> bool {
        matches!(self, Self::CpuSeconds | Self::WallSeconds | Self::LatencyCycles | Self::Faults)
    }

    /// The amount that a source's samples add up to.
    pub(super) fn amount_sampled_by(source: Source) -> Self {
        if source.measures_cpu_time() {
            Self::CpuSeconds
        } else if source.tells_latency() {
            Self::LatencyCycles
        } else {
            Self::Faults
        }
    }

    /// What some samples add to an amount or a share.
    pub(super) fn measure(self, sums: &Sums) -> f64 {
        match self {
            Self::CpuSeconds => sums.weight as f64 / 1e9,
            Self::LatencyCycles | Self::LatencyShare => sums.weighted_latency as f64,
            _ => sums.weight as f64,
        }
    }

    pub(super) fn exists_for(self, source: Source) -> bool {
        match self {
            Self::CpuSeconds | Self::WallSeconds | Self::RemoteShare | Self::Share => true,
            Self::LatencyCycles | Self::Faults => self == Self::amount_sampled_by(source),
            Self::MemoryShare => source.tells_use(),
            Self::LatencyMean | Self::LatencyP50 | Self::LatencyP90 | Self::LatencyP99 | Self::LatencyShare => {
                source.tells_latency()
            }
        }
    }

    /// The allowance for a figure of about `value`. The amount of a part also gives that of the `whole` run.
    ///
    /// These are judgements. docs/comparing.md says what they were tried on.
    pub(super) fn allowance(self, value: f64, whole: Option<f64>) -> Tolerance {
        match (self, whole) {
            _ if self.unit() == Unit::Share => Tolerance { floor: 0.02, spread: 0.15 * value.min(1.0 - value) },
            (_, Some(whole)) => Tolerance { floor: 0.02 * whole, spread: 0.25 * value },
            // Starting a process varies by some milliseconds, and any neighbour can make a run wait.
            (Self::CpuSeconds, None) => Tolerance { floor: 0.01 * value, spread: 0.15 * value + 0.01 },
            (Self::WallSeconds, None) => Tolerance { floor: 0.01 * value, spread: 0.3 * value + 0.03 },
            (Self::LatencyCycles | Self::Faults, None) => Tolerance { floor: 0.01 * value, spread: 0.15 * value },
            (_, None) => Tolerance { floor: 0.01 * value, spread: 0.09 * value },
        }
    }
}
