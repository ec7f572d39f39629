//! Says what an address meant at a given time: its address space and mapping, its symbol, and its object.

pub mod objects;
pub(crate) mod spaces;
pub mod symbols;
