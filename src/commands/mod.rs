//! One file per subcommand: its arguments, and the steps that it takes.

pub mod annotate;
pub mod completions;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod input;
pub mod list;
pub mod plot;
pub mod probe;
pub mod record;
pub mod report;
pub mod scenario;
pub mod sharing;
pub mod stat;
mod target;
pub mod top;
pub mod trial;
