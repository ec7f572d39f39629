//! Remembers which blocks the recorder knows, so that freeing any other costs one bit test.
//!
//! There is a bit for every 16 bytes of the heap, in a table for each zone of 128 MiB. A hash table lists the zones. A fork
//! copies the bits along with the blocks.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::system::{self, PAGE_BYTES};

const ADDRESS_BITS: u32 = 47;
const ZONE_BITS: u32 = 27;
const GRAIN: usize = 16;
const WORDS: usize = (1 << ZONE_BITS) / GRAIN / 64;
/// Enough for a TiB.
const ZONE_SLOTS: usize = 1 << 13;
const MAX_PROBES: usize = 64;

type Table = [AtomicU64; WORDS];

/// Each is 0, or a table's page number above a zone's number.
static ZONES: [AtomicUsize; ZONE_SLOTS] = [const { AtomicUsize::new(0) }; _];
const NUMBER_BITS: u32 = 24;
/// The program has called `mlockall`, which may lock new tables too.
pub static MUST_UNLOCK: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn slot(zone: usize, probe: usize) -> &'static AtomicUsize {
    let hash = (zone as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - ZONE_SLOTS.ilog2());
    &ZONES[(hash as usize + probe) % ZONE_SLOTS]
}

#[inline(always)]
fn is_of_zone(entry: usize, zone: usize) -> bool {
    entry % (1 << NUMBER_BITS) == zone
}

#[inline(always)]
fn table_of(entry: usize) -> usize {
    (entry >> NUMBER_BITS) * PAGE_BYTES
}

/// The word and the bit for an address, given its zone's entry.
#[inline(always)]
fn bit(entry: usize, address: usize) -> (&'static AtomicU64, u64) {
    // SAFETY: a listed table is mapped.
    let table = unsafe { &*(table_of(entry) as *const Table) };
    (&table[address / GRAIN / 64 % WORDS], 1 << (address / GRAIN % 64))
}

/// False only if the block is not tracked. It looks at one slot, so that `free` needs no loop.
#[inline(always)]
pub fn may_contain(address: usize) -> bool {
    let zone = address >> ZONE_BITS;
    match slot(zone, 0).load(Acquire) {
        0 => false,
        entry if is_of_zone(entry, zone) => {
            let (word, bit) = bit(entry, address);
            word.load(Relaxed) & bit != 0
        }
        _ => true,
    }
}

fn find(address: usize) -> Option<(&'static AtomicU64, u64)> {
    let zone = address >> ZONE_BITS;
    let mut entries = (0..MAX_PROBES).map(|probe| slot(zone, probe).load(Acquire)).take_while(|&entry| entry != 0);
    entries.find(|&entry| is_of_zone(entry, zone)).map(|entry| bit(entry, address))
}

pub fn contains(address: usize) -> bool {
    find(address).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

/// `None` if there is no room for the bit.
pub fn insert(address: usize) -> Option<()> {
    let (word, bit) = find(address).or_else(|| add_zone(address))?;
    word.fetch_or(bit, Relaxed);
    Some(())
}

#[cold]
fn add_zone(address: usize) -> Option<(&'static AtomicU64, u64)> {
    let zone = (address >> ADDRESS_BITS == 0).then_some(address >> ZONE_BITS)?;
    let table = system::map(size_of::<Table>(), None)?;
    if MUST_UNLOCK.load(Relaxed) {
        system::unlock(table, size_of::<Table>());
    }
    let entry = (table / PAGE_BYTES) << NUMBER_BITS | zone;
    for probe in 0..MAX_PROBES {
        match slot(zone, probe).compare_exchange(0, entry, AcqRel, Acquire) {
            Ok(_) => return Some(bit(entry, address)),
            Err(other) if is_of_zone(other, zone) => break,
            Err(_) => {}
        }
    }
    // SAFETY: it was not listed, so nobody has seen it.
    unsafe { system::unmap(table, size_of::<Table>()) };
    find(address)
}

/// Returns whether the block was tracked.
pub fn remove(address: usize) -> bool {
    let is_set = |(word, bit): &(&AtomicU64, u64)| word.load(Relaxed) & bit != 0;
    find(address).filter(is_set).map(|(word, bit)| word.fetch_and(!bit, Relaxed)).is_some()
}

/// The address and size of each table.
pub fn mappings() -> impl Iterator<Item = (usize, usize)> {
    let entries = ZONES.iter().map(|slot| slot.load(Acquire)).filter(|&entry| entry != 0);
    entries.map(|entry| (table_of(entry), size_of::<Table>()))
}

/// Takes every table off the list.
pub fn forget_all() {
    for slot in &ZONES {
        slot.store(0, Relaxed);
    }
}
