//! Reads the channel's queues.

use anyhow::{Context, Result};
use memlat_analysis::model::ids::{Nanos, Pid};

use super::blocks::StackSlot;
use super::channel::{Allocation, Channel, LARGE_SLOTS, NOTICE_SLOTS, Notice, Queue, Reader, SMALL_SLOTS};
use super::replay::Step;
use crate::record::unwind::Snapshot;

/// Finds the full slots of one queue.
struct Cursor<'a, T, const SLOTS: usize> {
    reader: Reader<'a, T, SLOTS>,
    next_turn: u64,
    /// Slots whose turn a writer has taken, but which have not been read.
    waiting: Vec<u64>,
    /// Slots that have been read, but not given back.
    taken: Vec<u64>,
}

impl<'a, T, const SLOTS: usize> Cursor<'a, T, SLOTS> {
    fn new(queue: &'a Queue<T, SLOTS>) -> Result<Self> {
        let reader = queue.reader().context("the channel of --heap has a reader already")?;
        Ok(Self { reader, next_turn: 0, waiting: Vec::new(), taken: Vec::new() })
    }

    /// The full slots for which `is_due` holds, with their turns.
    fn take(&mut self, is_due: impl Fn(&T) -> bool) -> impl Iterator<Item = (u64, &T)> {
        let turns = self.reader.turns();
        let new = self.next_turn.max(turns.saturating_sub(SLOTS as u64))..turns;
        self.next_turn = turns;
        self.waiting.extend(new.map(|turn| turn % SLOTS as u64));
        self.waiting.sort_unstable();
        self.waiting.dedup();
        self.taken.extend(self.waiting.extract_if(.., |turn| self.reader.get(*turn).is_some_and(&is_due)));
        self.taken.iter().filter_map(|&turn| Some((turn, self.reader.get(turn)?)))
    }

    fn release(&mut self) {
        for turn in self.taken.drain(..) {
            self.reader.release(turn);
        }
    }
}

pub struct Inbox<'a> {
    large: Cursor<'a, Allocation, LARGE_SLOTS>,
    small: Cursor<'a, Allocation, SMALL_SLOTS>,
    notices: Cursor<'a, Notice, NOTICE_SLOTS>,
    /// How many small blocks had found no slot by the last round.
    small_dropped: u64,
}

impl<'a> Inbox<'a> {
    pub fn new(channel: &'a Channel) -> Result<Self> {
        Ok(Self {
            large: Cursor::new(&channel.large)?,
            small: Cursor::new(&channel.small)?,
            notices: Cursor::new(&channel.notices)?,
            small_dropped: 0,
        })
    }

    /// The reports from before `horizon`. Their slots stay full until [`Self::release`].
    pub fn take(&mut self, horizon: Nanos) -> impl Iterator<Item = (Nanos, Pid, Step)> {
        let is_due = move |allocation: &Allocation| allocation.time < horizon;
        let large = self.large.take(is_due).map(|(turn, allocation)| (StackSlot::Large(turn), allocation));
        // After a burst that filled the queue, the small blocks in it also stand for those that found no room.
        let dropped = self.small.reader.dropped();
        let in_burst = dropped.wrapping_sub(std::mem::replace(&mut self.small_dropped, dropped));
        let small = self.small.take(is_due).map(|(turn, allocation)| (StackSlot::Small(turn), allocation));
        let allocations =
            large.chain(small).map(move |(slot, &Allocation { time, pid, address, size, weight, .. })| {
                let weight = match slot {
                    StackSlot::Large(_) => weight,
                    StackSlot::Small(_) => (f64::from(weight) * (1.0 + in_burst as f64 / SMALL_SLOTS as f64)) as u32,
                };
                (time, pid, Step::Allocate { addresses: address..address.saturating_add(size.max(1)), weight, slot })
            });
        let notices = self.notices.take(move |notice| notice.time < horizon).filter_map(|(_, notice)| {
            let step = match notice.kind {
                Notice::FREE => Step::Free { address: notice.address },
                Notice::FORKED => Step::ChildReports,
                Notice::BYPASSED => Step::Bypassed,
                Notice::LEFT => Step::Left,
                _ => return None,
            };
            Some((notice.time, notice.pid, step))
        });
        allocations.chain(notices)
    }

    /// The thread that made an allocation, as it was inside the library.
    pub fn snapshot(&self, slot: StackSlot) -> Option<Snapshot<'_>> {
        let &Allocation { time, pid, instruction, stack_pointer, frame_pointer, stack_bytes, ref stack, .. } =
            match slot {
                StackSlot::Large(turn) => self.large.reader.get(turn)?,
                StackSlot::Small(turn) => self.small.reader.get(turn)?,
            };
        let stack = stack.get(..stack_bytes as usize)?;
        Some(Snapshot { pid, time, instruction, stack_pointer, frame_pointer, stack })
    }

    pub fn release(&mut self) {
        self.large.release();
        self.small.release();
        self.notices.release();
    }
}
