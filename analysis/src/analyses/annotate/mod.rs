//! Cost beside a function's source and instructions, or beside a type's fields.

mod choice;
mod function;
mod layout;
mod listing;
mod source;
mod usage;

pub use choice::NoMatch;
pub use function::{FunctionAnnotation, Instruction, SourceOptions};
pub use layout::{FieldUse, TypeAnnotation};
pub(crate) use source::checksums;
pub use source::{SourceFile, SourceLine, SourceState, source_text};
pub use usage::SampleUsage;
