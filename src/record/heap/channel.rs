//! The memory that the preloaded library shares with the recorder. Both are compiled with this file.
//!
//! A writer never waits. Each slot has its own state, so a writer that is stopped or killed holds up only that slot:
//!
//! ```text
//! EMPTY --writer--> WRITING --writer--> FULL --recorder--> EMPTY
//! ```
#![allow(unsafe_code, dead_code, reason = "each side uses its own half")]

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Enough for the standard library's frames in unoptimised Rust, and makes a slot 2 KiB.
pub const STACK_BYTES: usize = 1984;
const EMPTY: u32 = 0;
const WRITING: u32 = 1;
const FULL: u32 = 2;
/// How many slots a writer tries while it finds them in other writers' hands.
const ATTEMPTS: usize = 8;

/// The recorder writes this over [`Self::BLANK`] in its copy of the library.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Settings {
    pub library: Place,
    pub channel: Place,
    pub smallest: u64,
}

/// Where a file of the recorder's can be opened. Once the recorder has gone, the path may lead to another file.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Place {
    /// Ends with a zero.
    pub path: [u8; 40],
    pub device: u64,
    pub inode: u64,
}

impl Settings {
    pub const BLANK: Self = {
        let place = Place { path: *b"memlat puts the path of a file here....\0", device: 0, inode: 0 };
        Self { library: place, channel: place, smallest: u64::MAX }
    };

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it is made of integers, with no padding.
        unsafe { core::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) }
    }
}

/// Starts as zeros. Any bytes are a valid one.
#[repr(C)]
pub struct Channel {
    /// Not 0 once the recording has ended.
    pub closed: AtomicU64,
    /// When a process last handed the library's path to a new program.
    pub last_exec: AtomicU64,
    pub allocations: Queue<Allocation, { 1 << 14 }>,
    /// Longer, since a dropped allocation costs one name and a dropped free costs all.
    pub frees: Queue<Event, { 1 << 17 }>,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Event {
    pub time: u64,
    pub address: u64,
    pub pid: u32,
    /// How much of an allocation's `stack` is filled.
    pub stack_bytes: u32,
}

#[repr(C)]
pub struct Allocation {
    pub event: Event,
    pub size: u64,
    pub instruction: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    pub stack: [u8; STACK_BYTES],
}

#[repr(C, align(64))]
pub struct Queue<T, const SLOTS: usize> {
    slots: [Slot<T>; SLOTS],
    /// How many turns writers have taken. Each turn is at the next slot.
    pub turns: AtomicU64,
    pub dropped: AtomicU64,
}

#[repr(C)]
struct Slot<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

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

    /// Shows `read` the slot of this turn, if it is full. Only the recorder calls this and [`Self::release`].
    pub fn read<R>(&self, turn: u64, read: impl FnOnce(&T) -> R) -> Option<R> {
        let slot = &self.slots[turn as usize % SLOTS];
        // SAFETY: no writer touches a full slot.
        (slot.state.load(Acquire) == FULL).then(|| read(unsafe { &*slot.value.get() }))
    }

    pub fn release(&self, turn: u64) {
        self.slots[turn as usize % SLOTS].state.store(EMPTY, Release);
    }
}
