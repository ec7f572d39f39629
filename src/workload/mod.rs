//! Starts the user's command as if memlat were not there, and learns when it or the user wants to end.

mod child;
mod descriptors;
pub mod rank;
mod signals;
mod status;
pub mod target;

pub use child::{CannotRun, Running, Suspended, Usage, raise_own_limits, restore_inherited_in};
pub use descriptors::release_inherited_descriptors;
pub use signals::{Interrupt, Signals, was_asked_to_stop};
pub use status::Status;
