//! Reads memory samples from `.mlat` and perf.data files and answers questions about them.
//!
//! Open a [`Recording`], make a [`query::Scan`] of it, and hand that to an analysis such as [`query::Breakdown`],
//! [`analyses::summary::Summary`], [`analyses::sharing::Sharing`] or [`analyses::diff::Diff`]. Each returns data; `memlat-reports` renders it.
//!
//! ```
//! use memlat_analysis::Recording;
//! use memlat_analysis::query::{Breakdown, Key, Scan};
//!
//! # let path = tempfile::NamedTempFile::new()?;
//! # memlat_fixtures::Solver { samples: 1000, ..Default::default() }.write(path.as_file());
//! let recording = Recording::open(path)?;
//! let slow = Scan { filter: ["latency>300".parse()?].into_iter().collect(), ..Scan::of(&recording) };
//! let by_home = Breakdown::new(&slow, &[Key::MemNode], None);
//! for (keys, sums, _) in by_home.rows() {
//!     println!("node {}: {} loads", keys[0], sums.samples);
//!     assert!(sums.mean() > Some(300.0));
//! }
//! # assert_eq!(by_home.rows().count(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - Samples stay on disk. Each query reads them again, in parallel on rayon's threads.
//! - Shares, means and percentiles are weighted by each sample's period. What is unknown is `None` or
//!   [`query::table::Value::Null`], never 0.
//! - A damaged file gives what it still holds, and [`query::Scan::defects`] says what it lacks. [`model::limits`] has the
//!   largest inputs that are accepted.
//! - A binary's debug information is mapped into memory. If that file is cut short meanwhile, the process gets SIGBUS,
//!   which the `memlat` command handles and a library must leave to its program.
#![warn(missing_docs)]

pub mod analyses;
pub mod format;
pub mod model;
pub mod query;
pub mod recording;
pub mod resolve;
#[cfg(test)]
mod tests;

pub use format::error::Error;
pub use recording::{Dataset, Recording};
