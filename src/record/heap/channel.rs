//! The memory that the preloaded library shares with the recorder. Both are compiled with this file.
//!
//! A writer never waits. Each slot has its own state, so a writer that is stopped or killed holds up only that slot:
//!
//! ```text
//! EMPTY --writer--> WRITING --writer--> FULL --reader--> EMPTY
//! ```
#![allow(unsafe_code, dead_code, reason = "each side uses its own half")]

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// Enough for the standard library's frames in unoptimised Rust, and makes a slot 2 KiB.
pub const LARGE_STACK_BYTES: usize = 1976;
/// Small blocks are many, and copying the stack is most of what a report costs. This makes a slot 1 KiB.
pub const SMALL_STACK_BYTES: usize = 952;
/// On average one small block in this many is sampled, unless the recorder [thins](Channel::thinning) them further.
pub const SMALL_PERIOD: u32 = 32;
pub const SIZE_CLASSES: usize = 64;
const EMPTY: u32 = 0;
const WRITING: u32 = 1;
const FULL: u32 = 2;
/// How many slots a writer tries while it finds them in other writers' hands.
const ATTEMPTS: usize = 8;

/// A class for each 16 bytes up to 512, and then for each power of two.
pub fn size_class(size: u64) -> usize {
    if size < 512 { size as usize / 16 } else { (23 + size.ilog2() as usize).min(SIZE_CLASSES - 1) }
}

/// The recorder writes this over [`Self::BLANK`] in its copy of the library.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Settings {
    pub library: SharedFile,
    pub channel: SharedFile,
    /// Every block of this size or more is reported.
    pub large_bytes: u64,
}

/// Where a file of the recorder's can be opened, and how to tell that the path still leads to it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SharedFile {
    /// Ends with a zero.
    pub path: [u8; 64],
    pub device: u64,
    pub inode: u64,
}

impl Settings {
    pub const BLANK: Self = {
        let path = *b"memlat puts the path of a file here............................\0";
        let file = SharedFile { path, device: 0, inode: 0 };
        Self { library: file, channel: file, large_bytes: u64::MAX }
    };

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it is made of integers, with no padding.
        unsafe { core::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) }
    }
}

pub const LARGE_SLOTS: usize = 1 << 14;
pub const SMALL_SLOTS: usize = 1 << 14;
/// More than for allocations, since a dropped allocation costs one name and a dropped free costs all.
pub const NOTICE_SLOTS: usize = 1 << 17;

/// Starts as zeros. Any bytes are a valid one.
#[repr(C)]
pub struct Channel {
    /// Not 0 once the recording has ended.
    pub closed: AtomicU64,
    /// When a process last handed the library's path to a new program.
    pub last_exec: AtomicU64,
    /// By [`size_class`]: how many times to halve the share of small blocks that are sampled.
    pub thinning: [AtomicU8; SIZE_CLASSES],
    pub large: Queue<WithStack<LARGE_STACK_BYTES>, LARGE_SLOTS>,
    /// Apart from the large ones, so that a burst of them crowds none of those out.
    pub small: Queue<WithStack<SMALL_STACK_BYTES>, SMALL_SLOTS>,
    pub notices: Queue<Notice, NOTICE_SLOTS>,
}

/// Anything but an allocation.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Notice {
    pub time: u64,
    pub address: u64,
    pub pid: u32,
    /// One of the constants. An enum would not be valid for any bytes.
    pub kind: u32,
}

impl Notice {
    /// The block at the address is about to be freed.
    pub const FREE: u32 = 0;
    /// This process was just forked, and will report the frees of the blocks that it inherited.
    pub const FORKED: u32 = 1;
    /// The process is about to load a library whose calls of the allocator bypass this one.
    pub const BYPASSED: u32 = 2;
    /// The process reports nothing more, because it needs the channel's room to lock its memory.
    pub const LEFT: u32 = 3;
}

#[repr(C)]
pub struct Allocation {
    pub time: u64,
    pub address: u64,
    pub size: u64,
    pub pid: u32,
    /// How many blocks it stands for.
    pub weight: u32,
    pub instruction: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// How much of the stack was copied.
    pub stack_bytes: u64,
}

#[repr(C)]
pub struct WithStack<const BYTES: usize> {
    pub allocation: Allocation,
    pub stack: [u8; BYTES],
}

#[repr(C, align(64))]
pub struct Queue<T, const SLOTS: usize> {
    slots: [Slot<T>; SLOTS],
    /// How many turns writers have taken. Each turn is at the next slot.
    turns: AtomicU64,
    pub dropped: AtomicU64,
    readers: AtomicU64,
}

#[repr(C)]
struct Slot<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: a slot's state gives its value either to one writer or to the reader.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T, const SLOTS: usize> Queue<T, SLOTS> {
    /// Has `write` fill a slot, and returns whether there was one.
    #[inline(always)]
    pub fn push(&self, write: impl FnOnce(&mut T)) -> bool {
        for _ in 0..ATTEMPTS {
            let slot = &self.slots[self.turns.fetch_add(1, Relaxed) as usize % SLOTS];
            match slot.state.compare_exchange(EMPTY, WRITING, Acquire, Relaxed) {
                Ok(_) => {
                    // SAFETY: nobody else uses a slot while it is being written.
                    write(unsafe { &mut *slot.value.get() });
                    slot.state.store(FULL, Release);
                    return true;
                }
                Err(WRITING) => {}
                Err(_) => break,
            }
        }
        self.dropped.fetch_add(1, Release);
        false
    }

    /// The queue's one reader, for the first caller.
    pub fn reader(&self) -> Option<Reader<'_, T, SLOTS>> {
        (self.readers.fetch_add(1, Relaxed) == 0).then_some(Reader(self))
    }
}

/// The right to empty a queue's slots. Emptying needs it exclusively, so no slot is emptied while it is being read.
pub struct Reader<'a, T, const SLOTS: usize>(&'a Queue<T, SLOTS>);

impl<T, const SLOTS: usize> Reader<'_, T, SLOTS> {
    pub fn turns(&self) -> u64 {
        self.0.turns.load(Acquire)
    }

    pub fn dropped(&self) -> u64 {
        self.0.dropped.load(Acquire)
    }

    /// The slot of this turn, if it is full.
    pub fn get(&self, turn: u64) -> Option<&T> {
        let slot = &self.0.slots[turn as usize % SLOTS];
        // SAFETY: no writer touches a full slot, and it stays full while `self` is borrowed.
        (slot.state.load(Acquire) == FULL).then(|| unsafe { &*slot.value.get() })
    }

    /// Gives the slot of this turn back to the writers, if it is full.
    pub fn release(&mut self, turn: u64) {
        let state = &self.0.slots[turn as usize % SLOTS].state;
        if state.load(Relaxed) == FULL {
            state.store(EMPTY, Release);
        }
    }
}
