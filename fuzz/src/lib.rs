//! What the fuzz targets share.

mod commands;
mod edits;
mod story;

pub use commands::{open, run_commands};
pub use edits::edited_mlat;
pub use story::{STORY, perf_data};
