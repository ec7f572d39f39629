//! `memlat top`: the last few seconds of a recording that is still being made.
//!
//! The recorder fills a `window`, whose `history` keeps the mappings and tasks that its samples need. Each refresh makes
//! a recording of the window, and asks it the usual queries for the `screen` and its `table`. `navigation` says what to
//! ask. `interactive` has the terminal and `draw` lays the screen out on it, while `batch` prints plain text.

mod batch;
mod binaries;
mod draw;
mod history;
mod interactive;
mod live;
mod navigation;
mod screen;
mod session;
mod table;
#[cfg(test)]
mod tests;
mod window;

pub use live::Pace;
pub use session::{TopOptions, run};
