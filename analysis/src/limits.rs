//! The largest inputs that memlat accepts. They bound what a damaged file can make it allocate.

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
/// How many times its own size compressed data may grow to. Real recordings stay under 100.
pub const EXPANSION: u64 = 1000;
/// How deep brackets, conditions and references to other metrics may nest in a metric's expression.
pub const EXPRESSION_DEPTH: usize = 128;
/// Operands in one metric, once the metrics that it refers to are written out.
pub const EXPRESSION_OPERANDS: usize = 1 << 18;
/// Bytes in one file of an event list. Intel's largest has under 8 MiB.
pub const EVENT_LIST_BYTES: u64 = 64 << 20;
