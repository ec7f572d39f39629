//! The recorder. Each folder imports only from those that follow it in this list.
//!
//! - `session` sets a recording up and decides when it stops. `run` is what happens in between, `outlet` passes its records to
//!   the sink, and `coverage` says at the end how much of the CPU time has samples.
//! - `drain` empties the kernel's rings in rounds, and passes the samples on.
//! - `setup` fits a source's events to this kernel and user, and opens them with one ring per CPU.
//! - `heap` follows the command's allocations.
//! - `sources` says which events each source needs, and what its samples mean.
//! - `unwind` finds the callers in a copy of a stack.
//! - `process` keeps up with the recorded processes: their mappings, their binaries and where their pages are.

mod clock;
mod coverage;
mod drain;
mod heap;
mod memory_probe;
mod outlet;
mod process;
mod run;
mod session;
pub mod setup;
pub mod sources;
mod unwind;

pub use clock::now;
pub use drain::destination::Destination;
pub use drain::file::FileSink;
pub use drain::sink::{Beginning, RecordSink};
pub use run::Totals;
pub use session::Session;
pub use setup::config::Config;
