//! What works on this machine for this user, and the proof that it does.

mod checks;
mod nodes;
pub mod self_test;

pub use checks::{Check, checks};
pub use nodes::{describe_layout, node_table};
