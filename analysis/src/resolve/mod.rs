//! Says what an address meant at a given time: its address space and mapping, its symbol, its object, and its code.

pub mod code;
pub(crate) mod code_ids;
pub(crate) mod footprint;
pub(crate) mod instructions;
pub mod objects;
pub mod patterns;
pub mod spaces;
pub mod symbols;
pub(crate) mod type_table;
