//! Remembers which blocks the recorder knows, so that freeing any other costs one bit test.
//!
//! There is a bit for every 16 bytes of the heap, in a table per GiB. A fork copies the bits along with the blocks.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use super::system;

const ADDRESS_BITS: usize = 47;
const TABLE_BITS: usize = 30;
const GRAIN: usize = 16;
const WORDS: usize = (1 << TABLE_BITS) / GRAIN / 64;

type Table = [AtomicU64; WORDS];

static TABLES: [AtomicPtr<Table>; 1 << (ADDRESS_BITS - TABLE_BITS)] =
    [const { AtomicPtr::new(core::ptr::null_mut()) }; _];

/// The word and the bit for an address.
#[inline(always)]
fn place(address: usize) -> Option<(&'static AtomicU64, u64)> {
    // SAFETY: a table is never unmapped once it is listed.
    let table = unsafe { TABLES.get(address >> TABLE_BITS)?.load(Acquire).as_ref()? };
    Some((&table[address / GRAIN / 64 % WORDS], 1 << (address / GRAIN % 64)))
}

#[inline(always)]
pub fn contains(address: usize) -> bool {
    place(address).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

/// `None` if there is no memory for the bit.
pub fn insert(address: usize) -> Option<()> {
    let listed = TABLES.get(address >> TABLE_BITS)?;
    if listed.load(Acquire).is_null() {
        let table = system::map(size_of::<Table>(), None)?;
        if listed.compare_exchange(core::ptr::null_mut(), table as *mut Table, AcqRel, Acquire).is_err() {
            // SAFETY: another thread was faster, so nobody has seen this table.
            unsafe { system::call(system::MUNMAP, [table, size_of::<Table>()]) };
        }
    }
    place(address).map(|(word, bit)| _ = word.fetch_or(bit, Relaxed))
}

pub fn remove(address: usize) {
    if let Some((word, bit)) = place(address) {
        word.fetch_and(!bit, Relaxed);
    }
}
