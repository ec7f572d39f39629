//! What the fuzz targets share.

mod commands;
mod edits;
mod seeds;
mod story;

pub use commands::{open, run_commands};
pub use edits::edited_mlat;
pub use seeds::{recordings, seed};
pub use story::STORY;
