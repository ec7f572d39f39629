//! Disjoint address ranges with a value each, in a map that is cheap to copy.
//!
//! A fork copies an address space, and most children change little of it. So the ranges are kept in sorted chunks that
//! copies share, and a change copies only the chunks that it touches.

use std::ops::Range;
use std::sync::Arc;

/// A chunk that grows past this is split.
const MAX_CHUNK: usize = 32;

type Chunk<T> = Arc<Vec<(Range<u64>, T)>>;

/// A new range replaces the parts of older ones that it covers. Neighbours are never joined.
#[derive(Clone, Debug)]
pub struct Ranges<T> {
    /// Ascending, and none is empty.
    chunks: Arc<Vec<Chunk<T>>>,
    len: usize,
}

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self { chunks: Arc::default(), len: 0 }
    }
}

impl<T: Clone> Ranges<T> {
    /// How many ranges there are.
    pub fn count(&self) -> usize {
        self.len
    }

    /// All ranges, ascending.
    pub fn iter(&self) -> impl Iterator<Item = &(Range<u64>, T)> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    /// The range that holds `address`.
    pub fn get(&self, address: u64) -> Option<&(Range<u64>, T)> {
        self.last_up_to(address).filter(|(range, _)| address < range.end)
    }

    /// The last range that starts at or below `address`.
    pub fn last_up_to(&self, address: u64) -> Option<&(Range<u64>, T)> {
        let chunk = self.chunks[..self.chunks.partition_point(|chunk| chunk[0].0.start <= address)].last()?;
        chunk[..chunk.partition_point(|(range, _)| range.start <= address)].last()
    }

    /// Adds a range that is not empty, and calls `covered` with each part of an older one that it replaces.
    pub fn insert(&mut self, new: Range<u64>, value: T, mut covered: impl FnMut(Range<u64>, &T)) {
        let chunks = Arc::make_mut(&mut self.chunks);
        if chunks.is_empty() {
            chunks.push(Arc::default());
        }
        // Gather everything that the new range can touch in the chunk where it begins.
        let first = chunks[1..].partition_point(|chunk| chunk[0].0.start <= new.start);
        let later = chunks[first + 1..].partition_point(|chunk| chunk[0].0.start < new.end);
        let absorbed: Vec<Chunk<T>> = chunks.drain(first + 1..first + 1 + later).collect();
        let chunk = Arc::make_mut(&mut chunks[first]);
        chunk.extend(absorbed.iter().flat_map(|other| other.iter().cloned()));

        let from = chunk.partition_point(|(range, _)| range.end <= new.start);
        let to = chunk.partition_point(|(range, _)| range.start < new.end);
        let (mut left_below, mut left_above) = (None, None);
        for (old, old_value) in &chunk[from..to] {
            covered(old.start.max(new.start)..old.end.min(new.end), old_value);
            if old.start < new.start {
                left_below = Some((old.start..new.start, old_value.clone()));
            }
            if old.end > new.end {
                left_above = Some((new.end..old.end, old_value.clone()));
            }
        }
        self.len = self.len + 1 + usize::from(left_below.is_some()) + usize::from(left_above.is_some()) - (to - from);
        chunk.splice(from..to, left_below.into_iter().chain([(new, value)]).chain(left_above));

        if chunk.len() > MAX_CHUNK {
            let upper = chunk.split_off(chunk.len() / 2);
            chunks.insert(first + 1, Arc::new(upper));
        }
    }

    /// Keeps only the ranges that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&Range<u64>, &T) -> bool) {
        let kept: Vec<_> = self.iter().filter(|(range, value)| keep(range, value)).cloned().collect();
        self.len = kept.len();
        self.chunks = Arc::new(kept.chunks(MAX_CHUNK / 2).map(|chunk| Arc::new(chunk.to_vec())).collect());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn agrees_with_an_array_and_leaves_copies_alone(
            inserted in prop::collection::vec((0..300_u64, prop_oneof![20 => 1..4_u64, 1 => 1..200_u64]), 0..200),
        ) {
            let mut ranges = Ranges::default();
            let mut expected = vec![None; 500];
            let mut copy = (ranges.clone(), expected.clone());
            for (value, &(start, length)) in inserted.iter().enumerate() {
                let mut covered = vec![None; length as usize];
                ranges.insert(start..start + length, value, |part, &old| {
                    covered[(part.start - start) as usize..(part.end - start) as usize].fill(Some(old));
                });
                let place = &mut expected[start as usize..][..length as usize];
                prop_assert_eq!(&covered[..], &place[..]);
                place.fill(Some(value));
                if value == inserted.len() / 2 {
                    copy = (ranges.clone(), expected.clone());
                }
            }
            for (ranges, expected) in [(ranges, expected), copy] {
                let found: Vec<_> = (0..500).map(|address| ranges.get(address).map(|(_, value)| *value)).collect();
                prop_assert_eq!(found, expected);
                prop_assert_eq!(ranges.count(), ranges.iter().count());
            }
        }
    }
}
