//! Reads memory samples from `.mlat` and perf.data files and answers questions about them.
//!
//! Open a [`Recording`], make a [`query::Scan`] of it, and hand that to an analysis such as [`query::Breakdown`],
//! [`summary::Summary`], [`sharing::Sharing`] or [`diff::Diff`]. Each returns data; `memlat-reports` renders it.
//!
//! ```
//! use memlat_analysis::Recording;
//! use memlat_analysis::query::{Breakdown, Key, Scan};
//!
//! # let path = tempfile::NamedTempFile::new()?;
//! # memlat_fixtures::Solver { samples: 1000, ..Default::default() }.write(path.as_file());
//! let recordings = [Recording::open(path)?];
//! let slow = Scan { filter: ["latency>300".parse()?].into_iter().collect(), ..Scan::new(&recordings) };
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
//!   [`table::Value::Null`], never 0.
//! - A damaged file gives what it still holds, and [`Recording::defects`] says what it lacks. [`limits`] has the
//!   largest inputs that are accepted.
#![warn(missing_docs)]

mod bytes;
pub mod chart_data;
pub mod counts;
pub mod decode;
pub mod diff;
mod error;
pub mod findings;
mod footprint;
pub mod id_list;
pub mod ids;
pub mod limits;
mod memo;
pub mod mlat;
pub mod name;
pub mod objects;
mod perf_data;
pub mod plots;
pub mod probe;
pub mod processor;
pub mod quantity;
pub mod query;
pub mod recording;
pub mod remote;
pub mod sample;
pub mod sharing;
pub mod summary;
pub mod symbols;
pub mod table;
#[cfg(test)]
mod tests;
mod timeline;
pub mod topology;
mod vector;

pub use error::Error;
pub use recording::Recording;
