//! Samples for other tools. The tables keep the recordings' order, and their memory does not grow with them.

mod csv;
mod folded;
mod parquet;
mod parquet_chunk;
mod pprof;
mod pprof_messages;

pub use self::csv::csv;
pub use self::folded::folded;
pub use self::parquet::parquet;
pub use self::pprof::pprof;
