//! What went wrong while recording, and what the samples cover. A `.mlat` file stores these as JSON.

use serde::{Deserialize, Serialize};

use crate::model::ids::{CpuId, Nanos};

/// Something that the recording lacks, and that changes how it must be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    /// Records of mappings and threads found a ring full.
    SidebandLost {
        /// How many.
        records: u64,
    },
    /// Samples of first touches found a ring full.
    FirstTouchesLost {
        /// How many.
        samples: u64,
    },
    /// The hardware's samples lack what they were asked for.
    EmptySamples {
        /// How many were taken.
        samples: u64,
        /// Whether any has an address.
        any_address: bool,
        /// Whether any has a latency.
        any_latency: bool,
    },
    /// The sampling event spent part of the time waiting for a hardware counter.
    CounterTaken {
        /// How much of the time it had one.
        running_percent: u8,
    },
    /// The timer's samples stand for much less than the CPU time that was used.
    Unsampled {
        /// The time without samples.
        nanos: Nanos,
        /// The time that could have had samples. It leaves out the kernel if that may not be sampled.
        of_nanos: Nanos,
        /// How many threads ended so soon after they began that a timer period is a large part of their life.
        short_threads: u64,
    },
    /// So many processes came and went that only some of them were kept, and the samples of those weigh more.
    ShortProcessesThinned {
        /// How many were left out.
        processes: u64,
    },
    /// The CPU went offline, which ends its events. They were opened again when it came back.
    CpuWasOffline {
        /// Which one.
        cpu: CpuId,
    },
    /// The CPU was offline at the start and came online later, so it has no events.
    CpuNotSampled {
        /// Which one.
        cpu: CpuId,
    },
}

/// How much of the target's work the recording covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Whether it runs from a command's start to that command's own end.
    pub is_whole_run: bool,
    /// The CPU time that has no samples although the timer was allowed to sample it. Only a source that measures CPU time
    /// can tell, and without the right to sample the kernel only for a whole run.
    pub unsampled_nanos: Option<Nanos>,
}
