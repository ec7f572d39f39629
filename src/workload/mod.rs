//! Starts the user's command as if memlat were not there, and learns when it or the user wants to end.

mod child;
mod signals;

pub use child::{CannotRun, Running, Suspended, raise_own_limits};
pub use signals::{Interrupt, Signals};
