//! Reads types and variables from DWARF.
//!
//! Nothing is read before it is asked for, so the cost follows the sampled code and not the size of the binary.

mod entries;
mod location;
mod names;
mod sections;
mod type_reader;
mod types;
mod unit_index;
mod variables;

pub use location::{Operation, Piece};
pub use sections::{DebugFile, Sections};
pub use type_reader::DebugInfo;
pub use types::{Container, Member, Record, Scalar, Type, TypeKind};
pub use variables::Variable;
