//! Answers that are built from queries. They hold numbers and enums; `memlat-reports` words them.

pub mod chart_data;
pub mod convert;
pub mod counts;
pub mod diff;
pub mod findings;
pub mod plots;
pub mod probe;
pub mod remote;
pub mod sharing;
pub mod summary;
