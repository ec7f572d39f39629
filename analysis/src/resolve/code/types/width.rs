//! What an instruction's operand says about the data under it.

use iced_x86::MemorySize;

use super::dwarf::{Scalar, TypeKind};
use super::path::FieldPath;
use crate::resolve::code::step::Step;

/// The smallest vector register.
const VECTOR_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug)]
pub struct Width {
    /// 0 where the instruction does not say, as for a prefetch.
    pub bytes: u64,
    /// It computes with floats of this size. A move says nothing, since any data is copied that way.
    float_bytes: Option<u64>,
}

impl Width {
    pub const POINTER: Self = Self { bytes: 8, float_bytes: None };

    pub fn of(step: &Step) -> Option<Self> {
        let name = format!("{:?}", step.instruction.mnemonic()).to_lowercase();
        let bytes = if name.starts_with("prefetch") { 0 } else { step.operand()?.bytes as u64 };
        let element = step.instruction.memory_size().element_type();
        let computes = step.access().is_ambiguous() || name.contains("comis");
        let is_float = computes && matches!(element, MemorySize::Float32 | MemorySize::Float64);
        Some(Self { bytes, float_bytes: is_float.then(|| element.size() as u64) })
    }

    /// Whether a compiler would access the end of a path like this.
    pub fn suits(self, path: &FieldPath) -> bool {
        let (leaf, outer) = (path.leaf(), path.element());
        let (Some(leaf_bytes), Some(outer_bytes)) = (leaf.ty.size, outer.ty.size) else { return false };
        let may_be_float = |bytes| match leaf.ty.kind {
            // A complex number is two of them.
            TypeKind::Scalar(Scalar::Float) => leaf_bytes == bytes || leaf_bytes == 2 * bytes,
            TypeKind::Scalar(Scalar::Vector) | TypeKind::Record(_) => true,
            _ => false,
        };
        let is_float_right = self.float_bytes.is_none_or(may_be_float);
        let is_aligned = leaf.offset == 0 || leaf.offset + self.bytes <= leaf_bytes || leaf.ty.record().is_some();
        let is_within = match outer.ty.record() {
            // Wider words through a pointer to bytes are a cast to something else.
            _ if outer_bytes == 1 => self.bytes <= 1 || self.bytes >= VECTOR_BYTES,
            None => self.bytes.is_multiple_of(outer_bytes) || self.float_bytes.is_some(),
            Some(_) => {
                outer.offset + self.bytes <= outer_bytes || self.bytes >= VECTOR_BYTES || outer.ty.has_flexible_end()
            }
        };
        is_float_right && is_aligned && is_within
    }
}
