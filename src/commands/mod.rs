//! One file per subcommand: its arguments, and the steps that it takes.

pub mod completions;
pub mod probe;
pub mod scenario;
