//! What the sampled addresses of an instruction say about its type.

use super::dwarf::DebugInfo;
use super::path::FieldPath;
use super::values::gcd;

/// The data addresses that were sampled at one instruction, each less the instruction's own address. For a variable in
/// the same binary, that distance does not depend on where the binary was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SampledAddresses {
    /// How many samples were at a load or a store, with an address or without.
    pub samples: u64,
    /// The lowest and the highest.
    bounds: Option<(i64, i64)>,
    /// The largest number that divides all their differences.
    stride: u64,
}

impl SampledAddresses {
    pub fn add(&mut self, ip: u64, address: u64) {
        let distance = address.wrapping_sub(ip) as i64;
        self.merge(Self { bounds: Some((distance, distance)), ..Self::default() });
    }

    pub fn merge(&mut self, other: Self) {
        self.samples += other.samples;
        match (self.bounds, other.bounds) {
            (Some((low, high)), Some((other_low, other_high))) => {
                self.stride = gcd(gcd(other.stride, low.abs_diff(other_low)), self.stride);
                self.bounds = Some((low.min(other_low), high.max(other_high)));
            }
            (None, _) => (self.bounds, self.stride) = (other.bounds, other.stride),
            (_, None) => {}
        }
    }

    /// Where they fall, if all are at one field of one variable of the binary. `instruction` is its address in the file.
    pub(super) fn in_global(&self, info: &DebugInfo, instruction: u64) -> Option<Vec<FieldPath>> {
        let (low, high) = self.bounds?;
        let low = instruction.checked_add_signed(low)?;
        let (start, ty) = info.global_at(low)?;
        if instruction.checked_add_signed(high)? - start >= ty.size? {
            return None;
        }
        let path = FieldPath::descend(&ty, low - start, Vec::from_iter((self.stride > 0).then_some(self.stride)))?;
        // An array of bytes is usually a pool, from which values of other types are carved.
        (!path.ends_in_bytes()).then(|| vec![path])
    }
}
