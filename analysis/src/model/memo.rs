//! A fixed-size cache for a pure function of a column's value.

const SLOT_BITS: u32 = 12;

/// Multiplying by this spreads any key's bits into the high ones.
pub(crate) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Each key has one slot and evicts whatever was in it, so a hit costs one comparison.
pub(crate) struct Memo<V>(Box<[Option<(u64, V)>; 1 << SLOT_BITS]>);

impl<V: Copy> Default for Memo<V> {
    fn default() -> Self {
        Self(Box::new([None; 1 << SLOT_BITS]))
    }
}

impl<V: Copy> Memo<V> {
    #[inline]
    pub fn get(&mut self, key: u64, compute: impl FnOnce() -> V) -> V {
        match &mut self.0[(key.wrapping_mul(SPREAD) >> (u64::BITS - SLOT_BITS)) as usize] {
            Some((known, value)) if *known == key => *value,
            slot => {
                std::hint::cold_path();
                slot.insert((key, compute())).1
            }
        }
    }
}
