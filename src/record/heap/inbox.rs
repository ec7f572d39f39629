//! Reads the channel's queues.

use anyhow::{Context, Result};
use memlat_analysis::model::ids::{Nanos, Pid};

use super::blocks::StackSlot;
use super::channel::{
    Allocation, Channel, LARGE_SLOTS, LARGE_STACK_BYTES, NOTICE_SLOTS, Notice, Queue, Reader, SMALL_SLOTS,
    SMALL_STACK_BYTES, WithStack,
};
use super::replay::HeapEvent;
use crate::record::unwind::Snapshot;

/// Finds the full slots of one queue.
struct QueueCursor<'a, T, const SLOTS: usize> {
    reader: Reader<'a, T, SLOTS>,
    next_turn: u64,
    /// Slots whose turn a writer has taken, but which have not been read.
    waiting: Vec<u64>,
    /// Slots that have been read, but not given back.
    taken: Vec<u64>,
}

impl<'a, T, const SLOTS: usize> QueueCursor<'a, T, SLOTS> {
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
    large: QueueCursor<'a, WithStack<LARGE_STACK_BYTES>, LARGE_SLOTS>,
    small: QueueCursor<'a, WithStack<SMALL_STACK_BYTES>, SMALL_SLOTS>,
    notices: QueueCursor<'a, Notice, NOTICE_SLOTS>,
    /// How many small blocks had found no slot by the last round.
    small_dropped: u64,
}

impl<'a> Inbox<'a> {
    pub fn new(channel: &'a Channel) -> Result<Self> {
        Ok(Self {
            large: QueueCursor::new(&channel.large)?,
            small: QueueCursor::new(&channel.small)?,
            notices: QueueCursor::new(&channel.notices)?,
            small_dropped: 0,
        })
    }

    /// The reports from before `horizon`. Their slots stay full until [`Self::release`].
    pub fn take(&mut self, horizon: Nanos) -> impl Iterator<Item = (Nanos, Pid, HeapEvent)> {
        // After a burst that filled the queue, the small blocks in it also stand for those that found no room.
        let dropped = self.small.reader.dropped();
        let in_burst = dropped.wrapping_sub(std::mem::replace(&mut self.small_dropped, dropped));
        let small_scale = 1.0 + in_burst as f64 / SMALL_SLOTS as f64;
        let large = self.large.take(move |slot| slot.allocation.time < horizon);
        let large = large.map(|(turn, slot)| step_of(&slot.allocation, StackSlot::Large(turn), 1.0));
        let small = self.small.take(move |slot| slot.allocation.time < horizon);
        let small = small.map(move |(turn, slot)| step_of(&slot.allocation, StackSlot::Small(turn), small_scale));
        let notices = self.notices.take(move |notice| notice.time < horizon).filter_map(|(_, notice)| {
            let step = match notice.kind {
                Notice::FREE => HeapEvent::Free { address: notice.address },
                Notice::FORKED => HeapEvent::ChildReports,
                Notice::BYPASSED => HeapEvent::Bypassed,
                Notice::LEFT => HeapEvent::Left,
                _ => return None,
            };
            Some((notice.time, notice.pid, step))
        });
        large.chain(small).chain(notices)
    }

    /// The thread that made an allocation, as it was inside the library.
    pub fn snapshot(&self, slot: StackSlot) -> Option<Snapshot<'_>> {
        match slot {
            StackSlot::Large(turn) => snapshot_of(self.large.reader.get(turn)?),
            StackSlot::Small(turn) => snapshot_of(self.small.reader.get(turn)?),
        }
    }

    pub fn release(&mut self) {
        self.large.release();
        self.small.release();
        self.notices.release();
    }
}

fn step_of(allocation: &Allocation, slot: StackSlot, scale: f64) -> (Nanos, Pid, HeapEvent) {
    let &Allocation { time, pid, address, size, weight, .. } = allocation;
    let addresses = address..address.saturating_add(size.max(1));
    (time, pid, HeapEvent::Allocate { addresses, weight: (f64::from(weight) * scale) as u32, slot })
}

fn snapshot_of<const BYTES: usize>(slot: &WithStack<BYTES>) -> Option<Snapshot<'_>> {
    let Allocation { time, pid, instruction, stack_pointer, frame_pointer, stack_bytes, .. } = slot.allocation;
    Some(Snapshot {
        pid,
        time,
        instruction,
        stack_pointer,
        frame_pointer,
        stack: slot.stack.get(..stack_bytes as usize)?,
    })
}
