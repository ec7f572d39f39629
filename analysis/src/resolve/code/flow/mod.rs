//! Follows each address back through a function: how it moves in its loop, and which loads it waits for.
//!
//! `symbolic` runs the function once on symbols in place of numbers. `evolution` works out how those symbols change
//! from one turn of a loop to the next. `operand` turns both into what a recording stores, with `layout` and
//! `lanes` to take the unrolling and the vectorising out of a loop's step.

mod evolution;
mod lanes;
pub(super) mod layout;
mod operand;
mod sum;
mod symbolic;
#[cfg(test)]
mod tests;

pub use operand::Flow;
