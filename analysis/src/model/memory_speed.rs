//! What the machine's caches and memory gave a short probe once the workload had ended.

use serde::{Deserialize, Serialize};

/// Measured figures. In a virtual machine they can be far below what the processor advertises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemorySpeed {
    /// The most data that stayed in the caches.
    pub cache_bytes: u64,
    /// The time of a load that missed them.
    pub latency_nanos: f64,
    /// How fast one thread read from memory.
    pub one_thread_bytes_per_second: f64,
    /// How fast `threads` threads did together.
    pub all_threads_bytes_per_second: f64,
    /// One for each CPU that the workload was allowed.
    pub threads: u32,
}
