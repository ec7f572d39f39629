//! What was recorded, where and how. A `.mlat` file stores this as JSON.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use crate::model::ids::Nanos;
use crate::model::processor::Processor;
use crate::model::topology::Topology;

/// What took the samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    /// Intel's precise events.
    #[default]
    Pebs,
    /// AMD's instruction-based sampling.
    Ibs,
    /// The CPU clock, with the address computed from the registers.
    Timer,
    /// Minor page faults.
    Faults,
}

impl Source {
    /// Whether a sample can have a latency.
    pub fn tells_latency(self) -> bool {
        self.needs_pmu()
    }

    /// Whether a sample can say which cache or memory served it, and whether it missed the TLB.
    pub fn tells_level(self) -> bool {
        self.needs_pmu()
    }

    /// Whether a sample can say that its line came from another core.
    pub fn tells_snoop(self) -> bool {
        self.needs_pmu()
    }

    /// Whether samples show how data is used. A page fault shows only where it was placed.
    pub fn tells_use(self) -> bool {
        self != Self::Faults
    }

    /// Whether a sample's period is CPU time in nanoseconds, so that the samples account for all of the run.
    pub fn measures_cpu_time(self) -> bool {
        self == Self::Timer
    }

    /// Whether a PMU takes the samples.
    pub fn needs_pmu(self) -> bool {
        matches!(self, Self::Pebs | Self::Ibs)
    }
}

/// What the hardware times. Latencies of different kinds cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum LatencyKind {
    /// PEBS up to Ice Lake: from the load's dispatch until its data arrives.
    WholeLoad,
    /// Later PEBS: the cache access alone, though the threshold tests the whole instruction.
    CacheAccess,
    /// IBS: from the L1 miss until the data arrives.
    L1Miss,
    /// The recording does not name its processor.
    Unidentified,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rate {
    /// One sample every so many events.
    Period(u64),
    /// So many samples a second; the kernel adapts the period.
    Frequency(u64),
}

/// A sampled event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventInfo {
    /// As perf would write it.
    pub name: String,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
    /// How often it was sampled.
    pub rate: Rate,
}

/// Everything that is known when a recording starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    /// What took the samples.
    pub source: Source,
    /// The events whose samples the recording holds.
    pub events: Vec<EventInfo>,
    /// Only loads slower than this many cycles were sampled.
    pub ldlat: Option<u64>,
    /// Whether time in the kernel was sampled too.
    pub sampled_kernel: bool,
    /// Whether perf took the samples.
    pub from_perf: bool,
    /// The command that ran, or what was attached to.
    pub target: Option<String>,
    /// The words of the command that ran. There are none if the recorder attached, and perf's files do not say.
    pub command: Option<Vec<String>>,
    /// The variables that tuned the command's allocator, each as `NAME=VALUE`.
    pub allocator_settings: Vec<String>,
    /// When sampling began. `None` if the samples have no times.
    pub start: Option<Nanos>,
    /// The machine's name.
    pub host: Option<String>,
    /// The MPI or Slurm rank.
    pub rank: Option<u32>,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// The processor.
    pub processor: Processor,
    /// The nodes and CPUs.
    pub topology: Topology,
    /// The transparent huge page mode: `always`, `madvise` or `never`.
    pub huge_pages: Option<String>,
    /// The value of `kernel.numa_balancing`.
    pub numa_balancing: Option<u32>,
}

impl Header {
    /// What a sample's latency measures, if the source has one.
    pub fn latency_kind(&self) -> Option<LatencyKind> {
        match self.source {
            Source::Pebs if !self.processor.is_intel() => Some(LatencyKind::Unidentified),
            Source::Pebs if self.processor.has_split_latency() => Some(LatencyKind::CacheAccess),
            Source::Pebs => Some(LatencyKind::WholeLoad),
            Source::Ibs => Some(LatencyKind::L1Miss),
            Source::Timer | Source::Faults => None,
        }
    }

    /// Whether a sample can have the latency of its whole instruction beside that of the cache access.
    pub fn may_have_instruction_latency(&self) -> bool {
        match self.source {
            Source::Pebs => self.processor.has_split_latency(),
            // The registers that it comes from are not in perf's usual recordings.
            Source::Ibs => !self.from_perf,
            Source::Timer | Source::Faults => false,
        }
    }

    /// Whether the kernel may have faulted and moved pages by itself.
    pub fn balances_pages(&self) -> bool {
        self.numa_balancing != Some(0) && self.topology.nodes.len() > 1
    }
}
