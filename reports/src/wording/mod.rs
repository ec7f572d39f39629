//! Every sentence about a recording, one file a topic.
//!
//! `memlat-analysis` gives numbers and enums, and the functions here put them into words. Each renderer calls the same
//! ones, so text, JSON and HTML say the same. Names of code and data stand between backticks.

pub mod about;
pub mod annotate;
pub(crate) mod captions;
pub mod conclusions;
pub mod cpu_time;
pub mod diff;
pub mod findings;
pub mod latency;
pub mod names;
pub mod page;
pub mod shares;
pub mod sharing;
pub mod verdict;
pub mod warnings;
