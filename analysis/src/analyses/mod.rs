//! Answers that are built from queries. They hold numbers and enums; `memlat-reports` words them.

pub mod annotate;
pub mod call_tree;
pub mod convert;
pub mod cube;
pub mod diff;
pub mod findings;
pub mod heat;
pub mod history;
pub mod hotness;
pub mod node_grid;
pub mod provenance;
pub mod remote;
pub mod runtime;
pub mod sharing;
pub mod strips;
pub mod summary;
