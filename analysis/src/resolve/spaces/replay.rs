//! What the kernel's records of mappings, forks and execs do to processes and their address spaces.
//!
//! There is one replay. A report runs it over a whole recording and keeps every state; the
//! recorder runs it as the records arrive and keeps only the present.

use std::ops::Range;

use super::ranges::Ranges;
use crate::model::ids::{Nanos, Pid, Tid};
use crate::model::sideband::{MmapRecord, Sideband};

/// Smaller neighbours count as one mapping: they are an allocator's arena growing, not the program's arrays.
pub const STANDALONE_BYTES: u64 = 4 << 20;
/// An inaccessible mapping up to this size, right below another, is a stack's guard.
pub const GUARD_BYTES: u64 = 1 << 20;

/// A thread of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskIds {
    /// The process.
    pub pid: Pid,
    /// The thread. The first thread has its process's id.
    pub tid: Tid,
}

/// What a record does to one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskChange<'a> {
    /// It is a new thread in its parent's address space, and has its parent's name.
    ThreadStarted {
        /// The thread that started it.
        parent: TaskIds,
    },
    /// It is a new process, with a copy of its parent's address space and name.
    Forked {
        /// The thread that started it.
        parent: TaskIds,
    },
    /// It runs the program of this name, in an empty address space.
    Executed(&'a str),
    /// It took this name.
    Renamed(&'a str),
    /// It ended. The process goes on if it has other threads.
    Exited,
    /// Its process mapped memory, or changed a mapping's protection.
    Mapped(&'a MmapRecord),
}

/// What `record` changes, when and in which task.
pub fn change_of(record: &Sideband) -> Option<(Nanos, TaskIds, TaskChange<'_>)> {
    let (pid, tid, change) = match *record {
        Sideband::Mmap(ref map) if map.start < map.end => (map.pid, map.pid, TaskChange::Mapped(map)),
        Sideband::Comm { pid, tid, ref name, exec: true, .. } => (pid, tid, TaskChange::Executed(name)),
        Sideband::Comm { pid, tid, ref name, .. } => (pid, tid, TaskChange::Renamed(name)),
        Sideband::Fork { pid, tid, parent_pid, parent_tid, .. } => {
            let parent = TaskIds { pid: parent_pid, tid: parent_tid };
            (
                pid,
                tid,
                if pid == parent_pid { TaskChange::ThreadStarted { parent } } else { TaskChange::Forked { parent } },
            )
        }
        Sideband::Exit { pid, tid, .. } => (pid, tid, TaskChange::Exited),
        _ => return None,
    };
    Some((record.time(), TaskIds { pid, tid }, change))
}

/// Whether a record puts a copy in the place of part of the main program's code, as programs do to get it into huge pages.
/// The code is still the program's, so such a record is ignored. A library's addresses may have been freed for other code.
pub fn moves_code(map: &MmapRecord, program_code: &Range<u64>) -> bool {
    let is_scratch = !map.file.is_file() || map.file.path.ends_with(" (deleted)") && map.offset == 0;
    is_scratch && program_code.start <= map.start && map.end <= program_code.end
}

/// Whether a record can be the main program's code, which is the first file that an exec maps executable.
pub fn is_binary_code(map: &MmapRecord) -> bool {
    map.protection.is_executable() && !map.holds_generated_code() && map.file.is_file()
}

/// What [`split`] must know about a range that was reported earlier.
pub struct Earlier {
    /// It is anonymous memory with the name and protection of the new record.
    pub is_alike: bool,
    /// It consists of several mappings.
    pub is_merged: bool,
}

/// A record's range, divided into what was there before and what is new.
pub struct RangeSplit<'a, T> {
    /// The earlier range at its low end.
    pub below: Option<&'a T>,
    /// Empty if the earlier ranges cover it all.
    pub new: Range<u64>,
    /// The earlier range at its high end.
    pub above: Option<&'a T>,
}

/// The kernel merges neighbouring anonymous mappings and reports only the merged range, so two large arrays would read as
/// one. What is new in such a record is the part that the earlier ranges at its two ends do not cover.
pub fn split<'a, T: Clone>(
    map: &MmapRecord,
    ranges: &'a Ranges<T>,
    inspect: impl Fn(&T) -> Earlier,
) -> RangeSplit<'a, T> {
    let is_brk_or_stack = matches!(&*map.file.path, "[heap]" | "[stack]");
    let merged_at = |address| {
        ranges.get(address).filter(|(range, value)| {
            let Earlier { is_alike, is_merged } = inspect(value);
            let is_inside = map.start <= range.start && range.end <= map.end;
            // One mapping reported again in full was unmapped and mapped anew.
            let is_replaced = *range == (map.start..map.end) && !is_merged;
            is_alike && (is_brk_or_stack || is_inside && !is_replaced)
        })
    };
    let (below, above) = (merged_at(map.start), merged_at(map.end - 1));
    RangeSplit {
        new: below.map_or(map.start, |(range, _)| range.end)..above.map_or(map.end, |(range, _)| range.start),
        below: below.map(|(_, value)| value),
        above: above.map(|(_, value)| value),
    }
}
