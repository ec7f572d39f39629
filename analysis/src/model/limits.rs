//! The largest inputs that memlat accepts. They bound what a damaged file can make it allocate.

use crate::model::quantity::count;

/// CPU ids are below this. The kernel's own limit is 8,192.
pub const CPUS: u32 = 1 << 15;
/// Node ids are below this. The kernel's own limit is 1,024.
pub const NODES: u32 = 1 << 12;
/// Physical memory blocks are numbered below this: 512 TiB at the smallest block size.
pub const MEMORY_BLOCKS: u64 = 1 << 22;
/// Events in one recording.
pub const EVENTS: usize = 1 << 12;
/// Bytes in one `.mlat` block or perf.data header section, stored or decompressed.
pub const BLOCK_BYTES: usize = 64 << 20;
/// Samples in one `.mlat` block.
pub const BLOCK_SAMPLES: usize = 1 << 16;
/// Steps of time in one chart.
pub const CHART_STEPS: u64 = 2000;
/// Frames kept of one call stack.
pub const STACK_FRAMES: usize = 127;
/// Rows and columns that a node matrix shows.
pub const MATRIX_NODES: usize = 256;
/// The bytes that compressed data may grow to. Real recordings stay under 100 times their size.
pub const EXPANDED_BYTES: GrowingLimit = GrowingLimit { what: "bytes", free: BLOCK_BYTES as u64, per_byte: 1000 };
/// The side-band records (mappings, forks and so on) that compressed data may hold. They all stay in memory.
pub const EXPANDED_SIDEBAND: GrowingLimit = GrowingLimit { what: "side-band records", free: 1 << 20, per_byte: 1 };
/// How deep brackets, conditions and references to other metrics may nest in a metric's expression.
pub const EXPRESSION_DEPTH: usize = 128;
/// Operands in one metric, once the metrics that it refers to are written out.
pub const EXPRESSION_OPERANDS: usize = 1 << 18;
/// Bytes in one file of an event list. Intel's largest has under 8 MiB.
pub const EVENT_LIST_BYTES: u64 = 64 << 20;

/// A limit that grows with the input, so that a small file cannot cost what a large one does.
#[derive(Clone, Copy, Debug)]
pub struct GrowingLimit {
    what: &'static str,
    /// So many are allowed at any size.
    pub free: u64,
    /// So many more for each stored byte.
    pub per_byte: u64,
}

/// Compressed data that holds more than its [`GrowingLimit`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("it unpacks to more than {} {} plus {} for each stored byte", count(.0.free), .0.what, .0.per_byte)]
pub(crate) struct Exceeded(GrowingLimit);

impl GrowingLimit {
    pub(crate) fn check(self, found: u64, stored_bytes: u64) -> Result<(), Exceeded> {
        let allowed = stored_bytes.saturating_mul(self.per_byte).saturating_add(self.free);
        if found <= allowed { Ok(()) } else { Err(Exceeded(self)) }
    }
}
