//! Finds the instruction that a timer sample was waiting for, and its data's address, from the sampled registers.
//!
//! An interrupt is taken when the oldest instruction retires, so a sample lands just after the one that the core was
//! waiting for. `site` finds that instruction. If it overwrote its own address, `registers` or `feedback` recover it.
//! `turn` runs its loop on, for the stride.

mod feedback;
mod registers;
mod site;
#[cfg(test)]
mod tests;
mod turn;

pub use registers::Registers;
pub use site::{Attribution, ProcessView, SampleSite};
pub use turn::{LOOP_REACH, Turn};
