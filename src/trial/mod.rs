//! `memlat try`: measures changes that need no rebuild against the unchanged command.
//!
//! 1. `choice` reads a recording of the command, and picks from the `changes`.
//! 2. Each change makes a new command `line`, which is both what is run and what is printed.
//! 3. `race` interleaves the lines until the `statistics` are clear. `runner` times each run.
//! 4. `session` does all this in order, and then races the winners together.

mod changes;
mod choice;
mod line;
mod race;
mod runner;
mod session;
mod statistics;

pub use changes::Tweak;
pub use line::CommandLine;
pub use race::RaceBudget;
pub use session::{Ended, TrialConfig, run};
