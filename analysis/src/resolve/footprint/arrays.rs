//! Finds the array behind a timer sample that has only a base: its load overwrote the index, or was a gather.
//!
//! A base need not lie in the memory that the load reads. A large zeroed variable begins in the last page of its
//! binary's file and goes on in an anonymous mapping, and Fortran, which counts from 1, points just before an array.

use std::ops::Range;

use crate::model::ids::{Nanos, PAGE_BYTES};
use crate::resolve::spaces::{Mapping, MappingId, SpaceId, Spaces};
use crate::resolve::symbols::Symbols;

/// The widest element that an index register can step over.
const MAX_SCALE: u64 = 8;

/// What is known of an array's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArraySize {
    About(u64),
    AtMost(u64),
}

/// An array's base, as one process saw it.
#[derive(Clone, Copy)]
pub(crate) struct ArrayBase<'a> {
    pub spaces: &'a Spaces,
    pub symbols: &'a Symbols,
    pub space: SpaceId,
    pub time: Nanos,
    pub address: u64,
    pub mapping: MappingId,
}

/// Which variable a base belongs to.
#[derive(Debug, PartialEq, Eq)]
enum BaseOwner {
    Is(Range<u64>),
    /// It lies near the end of one, so it may be another's whose indexes do not start at 0.
    Doubtful,
    None,
}

/// `at` gives the extent of the variable at an address, if there is one.
fn variable(base: u64, at: impl Fn(u64) -> Option<Range<u64>>) -> BaseOwner {
    let next = (1..=MAX_SCALE).find_map(|ahead| at(base.checked_add(ahead)?).filter(|next| next.start > base));
    match (at(base), next) {
        (Some(own), Some(_)) if own.start == base => BaseOwner::Doubtful,
        (_, Some(next)) => BaseOwner::Is(next),
        (Some(own), None) if base < own.start.midpoint(own.end) => BaseOwner::Is(own),
        (Some(_), None) => BaseOwner::Doubtful,
        (None, None) => BaseOwner::None,
    }
}

impl ArrayBase<'_> {
    fn mapping(&self) -> &Mapping {
        self.spaces.mapping(self.mapping)
    }

    fn variable(&self) -> BaseOwner {
        let Some(image) = self.mapping().image else { return BaseOwner::None };
        variable(self.address, |address| {
            let (found, extent) = self.symbols.global_at(image.module, address.wrapping_sub(image.start));
            found.map(|_| image.start.wrapping_add(extent.start)..image.start.wrapping_add(extent.end))
        })
    }

    /// An address that names the array, and the mapping that holds most of it. `None` if the array is in doubt.
    pub fn corrected(&self) -> Option<(u64, MappingId)> {
        match self.variable() {
            BaseOwner::Is(extent) => {
                let mapping = self.spaces.mapping_at(self.space, extent.start.midpoint(extent.end), self.time);
                Some((self.address.max(extent.start), mapping.unwrap_or(self.mapping)))
            }
            BaseOwner::Doubtful => None,
            BaseOwner::None => Some((self.address, self.mapping)),
        }
    }

    pub fn size(&self) -> ArraySize {
        let mapping = self.mapping();
        if let BaseOwner::Is(extent) = self.variable() {
            return ArraySize::About(extent.end.wrapping_sub(extent.start));
        }
        if mapping.image.is_some() {
            // Without symbols, it may be any of the binary's variables, the zeroed ones after this mapping included.
            let next = self.spaces.mapping_at(self.space, mapping.range.end, self.time);
            let next = next.map(|id| self.spaces.mapping(id));
            let zeroed = next.filter(|next| mapping.protection.is_writable() && next.image == mapping.image);
            return ArraySize::AtMost(mapping.bytes().saturating_add(zeroed.map_or(0, Mapping::bytes)));
        }
        let has_its_own_mapping = !mapping.is_arena && self.address.wrapping_sub(mapping.range.start) < PAGE_BYTES;
        if has_its_own_mapping { ArraySize::About(mapping.bytes()) } else { ArraySize::AtMost(mapping.bytes()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_belongs_to_the_array_that_it_begins_or_points_just_before() {
        let variables = [1000..9000, 9000..1_000_000, 1_000_000..1_000_008, 1_000_008..2_000_000, 2_000_032..3_000_000];
        let of = |base| variable(base, |address| variables.iter().find(|it| it.contains(&address)).cloned());
        assert_eq!(of(1000), BaseOwner::Is(1000..9000));
        assert_eq!(of(9016), BaseOwner::Is(9000..1_000_000));
        assert_eq!(of(8992), BaseOwner::Is(9000..1_000_000));
        assert_eq!(of(2_000_028), BaseOwner::Is(2_000_032..3_000_000));
        assert_eq!([of(8000), of(1_000_000), of(500)], [BaseOwner::Doubtful, BaseOwner::Doubtful, BaseOwner::None]);
    }
}
