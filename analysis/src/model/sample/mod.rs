//! Samples, as batches of columns.

mod access;
mod batch;
mod column;
mod pattern;

pub use access::{Access, Level, Op, Reach, Snoop, Tlb};
pub use batch::Batch;
pub use column::{Column, Columns, from_id, to_id};
pub use pattern::{LoopRemainder, Pattern, Wait};
