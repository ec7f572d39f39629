//! Renders the results of `memlat-analysis`. Nothing here computes a statistic.

pub mod charts;
pub mod counts;
pub mod csv;
pub mod escape;
pub mod export;
pub mod html;
pub mod json;
pub mod probe;
pub mod schema;
pub mod text;
pub mod trial;
pub mod wording;
