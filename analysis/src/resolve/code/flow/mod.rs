//! Follows each address back through a function: how it moves in its loop, and which loads it waits for.
//!
//! `symbolic` runs the function once on symbols in place of numbers. `evolution` works out how those symbols change
//! from one turn of a loop to the next. From both, `walk` finds the loop that moves an address, with `turns` to unroll a
//! short loop, and `dependence` the loads that it waits for. `operand` makes of those what a recording stores, with
//! `layout` and `lanes` to take the unrolling and the vectorising out of a loop's step.

mod dependence;
mod evolution;
mod lanes;
pub(super) mod layout;
mod operand;
mod sum;
mod symbolic;
#[cfg(test)]
mod tests;
mod turns;
mod walk;

pub use operand::Flow;
