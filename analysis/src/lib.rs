//! Reads memory samples from `.mlat` and perf.data files and answers questions about them.
//!
//! Open a [`Recording`], make a [`query::Scan`] of it, and hand that to an analysis such as [`query::Breakdown`].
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

pub use error::Error;
pub use recording::Recording;
