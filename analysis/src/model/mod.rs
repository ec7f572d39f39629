//! The plain types that everything else is made of. Nothing here imports another layer.

mod file_id;
pub mod generation;
pub mod header;
pub mod id_list;
pub mod ids;
pub mod instruction;
pub mod layout;
pub mod limits;
pub mod losses;
pub(crate) mod memo;
pub mod memory_speed;
pub mod name;
pub mod policy;
pub mod processor;
pub mod quantity;
pub mod sample;
pub mod sideband;
pub mod statistics;
pub mod topology;
pub(crate) mod vector;
pub mod warning;
