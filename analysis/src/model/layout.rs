//! What a recording stores about the types of its data, so that it reads the same once the binaries are gone.
//!
//! The names here are part of the file format.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::file_id::FileId;

/// The types that some sampled instructions of one binary access.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleTypes {
    /// The binary.
    pub file: FileId,
    /// Whether its debug information was found. If not, a later report looks for it again.
    pub has_debug_info: bool,
    /// What `accesses` refer to.
    pub layouts: Vec<Layout>,
    /// The instructions whose type is known.
    pub accesses: Vec<TypedAccess>,
}

/// Where in a type one instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypedAccess {
    /// The instruction's offset in the file.
    pub instruction: u64,
    /// An index into [`ModuleTypes::layouts`].
    pub layout: usize,
    /// An index into [`Layout::fields`], if the instruction always accesses one field.
    pub field: Option<usize>,
}

/// A type and its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// As the source spells it, without `struct`.
    pub name: String,
    /// In bytes.
    pub size: u64,
    /// It belongs to a standard or container library, so the user cannot rearrange it.
    pub is_library: bool,
    /// By offset. A field that is a record is followed by its own fields. A scalar type has none.
    pub fields: Vec<FieldLayout>,
}

/// A field of a type, at any depth.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct FieldLayout {
    /// `price`, `header.next` or `slots[].key`.
    pub path: String,
    /// The name of its own type.
    pub type_name: String,
    /// From the start of the whole type. Within an array it is that of the first element's field.
    pub offset: u64,
    /// In bytes. `None` for an array that runs on past the end of the type.
    pub size: Option<u64>,
    /// How many fields it lies within.
    pub depth: u32,
}

impl FieldLayout {
    /// Whether it holds the byte at an offset of the whole type.
    pub fn holds(&self, offset: u64) -> bool {
        offset.checked_sub(self.offset).is_some_and(|within| self.size.is_none_or(|size| within < size))
    }
}

impl Layout {
    /// The index of the innermost field at an offset. In a union that has several there, it is the union itself.
    pub fn field_at(&self, offset: u64) -> Option<usize> {
        let only_one_at = |depth| {
            self.fields.iter().positions(|field| field.depth == depth && field.holds(offset)).exactly_one().ok()
        };
        (0..).map_while(only_one_at).last()
    }
}
