//! Decodes x86-64 machine code. It needs no symbols, and serves the timer, access patterns, types and `annotate`.
//!
//! A binary's [`Text`], or any [`CodeBytes`] read from a process, decodes into a [`Function`]: [`Step`]s in basic blocks and
//! loops. [`sampled`] works from a timer sample's registers, and [`Flow`] follows each address round its loop.

mod flow;
mod function;
mod listing;
pub mod sampled;
mod step;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod types;

pub use flow::Flow;
pub use function::{BasicBlock, Function, Loop};
pub use listing::{CodeBytes, FAR, NEAR};
pub use step::{Operand, RegisterSet, Step, jump_target, slot};
pub use text::Text;
