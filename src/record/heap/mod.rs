//! `record --heap`. The `shim` is preloaded into the command (`preload`) and reports large blocks through the `channel`.
//! Each round replays those reports in the order of their times, with the round's samples, against the live `blocks`.

mod blocks;
mod channel;
mod preload;
// build.rs compiles it. This line lets rustfmt find it.
#[cfg(false)]
mod shim;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Acquire;

use anyhow::{Context, Result};
use blocks::{Blocks, Frames};
use channel::{Event, Queue};
use foldhash::HashMap;
use itertools::Itertools;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::quantity::counted;
use memlat_analysis::model::sideband::Sideband;
pub use preload::Preload;
use preload::{LIBRARY, LIBRARY_NAME};

use super::unwind::{Snapshot, Unwinder};
use crate::record::clock::now;
use crate::record::process::address_spaces::AddressSpaces;
use crate::record::process::homes::Sighting;
use crate::target::Target;

/// The channel holds 16,384 allocations, so at this pace it takes four million a second.
pub const ROUND_INTERVAL: Nanos = 4_000_000;
const MAX_PROGRAMS_LISTED: usize = 5;
const WITHOUT_HEAP: &str = "its memory is named by first touch";

/// What to start the command with, or else the remark that says why `--heap` cannot apply.
pub fn prepare(smallest: u64, target: &Target) -> Result<Result<Preload, String>> {
    Ok(match target {
        _ if LIBRARY.is_empty() => {
            Err(format!("--heap had no effect: it needs a memlat built for x86-64 with glibc; {WITHOUT_HEAP}"))
        }
        Target::Command => Ok(Preload::new(smallest).context("cannot prepare the library that --heap preloads")?),
        _ => Err(format!(
            "--heap had no effect: it cannot be added to a process that is already running; {WITHOUT_HEAP}"
        )),
    })
}

enum Step {
    Allocate { address: u64, size: u64, turn: u64 },
    Free { address: u64 },
    Sample { address: u64 },
    Exec { program: String },
    Fork { parent: Pid },
    ThreadStart,
    ThreadEnd,
    LibraryLoaded,
}

struct Process {
    blocks: Blocks,
    threads: usize,
    /// The program's name, until it has loaded the library.
    lacks_library: Option<String>,
}

/// Finds the full slots of one queue.
#[derive(Default)]
struct Cursor {
    next_turn: u64,
    /// Slots whose turn has been taken, but which have not been read.
    waiting: Vec<u64>,
}

impl Cursor {
    /// The slots with an event from before `horizon`. The caller releases them.
    fn take<T, const SLOTS: usize>(
        &mut self,
        queue: &Queue<T, SLOTS>,
        horizon: Nanos,
        event_of: impl Fn(&T) -> Event,
    ) -> Vec<(u64, Event)> {
        let turns = queue.turns.load(Acquire);
        self.waiting
            .extend((self.next_turn.max(turns.saturating_sub(SLOTS as u64))..turns).map(|turn| turn % SLOTS as u64));
        self.next_turn = turns;
        self.waiting.sort_unstable();
        self.waiting.dedup();
        let mut taken = Vec::new();
        self.waiting.retain(|&turn| {
            let event = queue.read(turn, &event_of).filter(|event| event.time < horizon);
            taken.extend(event.map(|event| (turn, event)));
            event.is_none()
        });
        taken
    }
}

pub struct Heap<'a> {
    preload: &'a Preload,
    cursors: [Cursor; 2],
    /// What is not yet before the horizon.
    steps: Vec<(Nanos, Pid, Step)>,
    horizon: Nanos,
    processes: HashMap<Pid, Process>,
    unwinder: Unwinder,
    dropped_frees: u64,
    /// The free of a block from before this may have been dropped.
    trusted_since: Nanos,
    /// Allocations of processes that the recorder does not know by that id.
    strays: u64,
    any_allocation: bool,
    programs_without: BTreeSet<String>,
}

impl<'a> Heap<'a> {
    pub fn new(preload: &'a Preload, spaces: &mut AddressSpaces) -> Result<Self> {
        spaces.files.offer(preload.library.try_clone()?);
        Ok(Self {
            preload,
            cursors: Default::default(),
            steps: Vec::new(),
            horizon: 0,
            processes: HashMap::default(),
            unwinder: Unwinder::default(),
            dropped_frees: 0,
            trusted_since: 0,
            strays: 0,
            any_allocation: false,
            programs_without: BTreeSet::new(),
        })
    }

    /// Takes a round's notes and samples, and returns the notes of the blocks that were sampled.
    /// `horizon` is when the round began: all that happened before it is in the rings and the channel.
    pub fn round(
        &mut self,
        horizon: Nanos,
        notes: &[Sideband],
        samples: impl Iterator<Item = Sighting>,
        spaces: &AddressSpaces,
    ) -> Vec<Sideband> {
        let channel = self.preload.channel();
        let mut noted = Vec::new();
        self.allow_for_dropped_frees(&mut noted);
        self.horizon = horizon;
        self.steps.extend(notes.iter().filter_map(step_of));
        let allocations = self.cursors[0].take(&channel.allocations, horizon, |allocation| allocation.event);
        self.any_allocation |= !allocations.is_empty();
        for &(turn, Event { time, pid, address, .. }) in &allocations {
            let size =
                channel.allocations.read(turn, |allocation| allocation.size).filter(|_| time >= self.trusted_since);
            self.steps.extend(size.map(|size| (time, pid, Step::Allocate { address, size, turn })));
        }
        for (turn, Event { time, pid, address, .. }) in self.cursors[1].take(&channel.frees, horizon, |&event| event) {
            channel.frees.release(turn);
            self.steps.push((time, pid, Step::Free { address }));
        }
        self.steps.extend(samples.map(|(pid, address, time)| (time, pid, Step::Sample { address })));
        self.steps.sort_by_key(|&(time, ..)| time);
        let later = self.steps.split_off(self.steps.partition_point(|&(time, ..)| time < horizon));
        let mut unsettled = Vec::new();
        for (time, pid, step) in std::mem::replace(&mut self.steps, later) {
            match step {
                Step::Allocate { address, .. } => unsettled.push((pid, address)),
                Step::Fork { .. } => self.settle(&mut unsettled, spaces),
                _ => {}
            }
            self.replay(time, pid, step, spaces, &mut noted);
        }
        self.settle(&mut unsettled, spaces);
        allocations.iter().for_each(|&(turn, _)| channel.allocations.release(turn));
        noted
    }

    /// Any block might be the one that was freed, so all lose their names from the last round on.
    fn allow_for_dropped_frees(&mut self, noted: &mut Vec<Sideband>) {
        let dropped = self.preload.channel().frees.dropped.load(Acquire);
        if std::mem::replace(&mut self.dropped_frees, dropped) != dropped {
            self.trusted_since = now();
            self.processes.values_mut().for_each(|process| process.blocks.free_all(self.horizon, noted));
        }
    }

    fn replay(&mut self, time: Nanos, pid: Pid, step: Step, spaces: &AddressSpaces, noted: &mut Vec<Sideband>) {
        match (step, self.processes.get_mut(&pid)) {
            (Step::Exec { program }, _) => {
                self.end(pid);
                let blocks = Blocks::new(pid, time);
                self.processes.insert(pid, Process { blocks, threads: 1, lacks_library: Some(program) });
            }
            (Step::Fork { parent }, _) => {
                self.end(pid);
                let blocks = self.processes.get(&parent).map(|parent| parent.blocks.fork(pid, time));
                self.processes.extend(blocks.map(|blocks| (pid, Process { blocks, threads: 1, lacks_library: None })));
            }
            (Step::Allocate { .. }, None) => self.strays += 1,
            (_, None) => {}
            // Its clock is not the recorder's.
            (Step::Allocate { .. }, Some(process)) if time < process.blocks.started() => self.strays += 1,
            (Step::Allocate { address, size, turn }, Some(process)) => {
                process.blocks.allocate(time, address, size, turn, noted)
            }
            (Step::Free { address }, Some(process)) => process.blocks.free(time, address, noted),
            (Step::Sample { address }, Some(process)) => {
                noted.extend(
                    process.blocks.sample(address, |turn| unwind(self.preload, &mut self.unwinder, turn, spaces)),
                );
            }
            (Step::LibraryLoaded, Some(process)) => process.lacks_library = None,
            (Step::ThreadStart, Some(process)) => process.threads += 1,
            (Step::ThreadEnd, Some(Process { threads: 1, .. })) => self.end(pid),
            (Step::ThreadEnd, Some(process)) => process.threads -= 1,
        }
    }

    fn end(&mut self, pid: Pid) {
        self.programs_without.extend(self.processes.remove(&pid).and_then(|process| process.lacks_library));
    }

    /// Unwinds the stacks of the blocks that are still there, before their slots are given back.
    fn settle(&mut self, unsettled: &mut Vec<(Pid, u64)>, spaces: &AddressSpaces) {
        for (pid, address) in unsettled.drain(..) {
            if let Some(process) = self.processes.get_mut(&pid) {
                process.blocks.settle(address, |turn| unwind(self.preload, &mut self.unwinder, turn, spaces));
            }
        }
    }

    /// Ends the reports, and says what they missed.
    pub fn remarks(mut self) -> Vec<String> {
        self.preload.close();
        // One that has only just started may not have got to the library yet.
        let running =
            self.processes.drain().filter(|(_, process)| process.blocks.started() + preload::LOADING_TIME < now());
        self.programs_without.extend(running.filter_map(|(_, process)| process.lacks_library));
        let causes = "is static or setuid, has malloc built in, or has lost LD_PRELOAD";
        let mut remarks = Vec::new();
        if !self.programs_without.is_empty() {
            let mut names = self.programs_without.iter().map(|name| format!("{name:?}"));
            let listed = names.by_ref().take(MAX_PROGRAMS_LISTED).join(", ");
            let rest = if names.len() > 0 { format!(" and {} more", names.len()) } else { String::new() };
            remarks.push(format!(
                "--heap had no effect on {listed}{rest}: a program that is static or setuid, or is started without \
                 LD_PRELOAD, does not load the library; {WITHOUT_HEAP}"
            ));
        } else if !self.any_allocation {
            remarks
                .push(format!("--heap saw no block as large as --heap-min: there was none, or the program {causes}"));
        }
        let dropped = self.preload.channel().allocations.dropped.load(Acquire);
        if dropped > 0 {
            let blocks = counted(dropped, "block");
            remarks
                .push(format!("--heap could not keep up, and left {blocks} without a name; try a larger --heap-min"));
        }
        if self.dropped_frees > 0 {
            let frees = counted(self.dropped_frees, "free");
            remarks.push(format!(
                "--heap missed {frees}, so all blocks lost their names at that moment; try a larger --heap-min"
            ));
        }
        if self.strays > 0 {
            let blocks = counted(self.strays, "block");
            remarks.push(format!(
                "--heap left {blocks} without a name, in processes with another pid namespace or clock, or whose start was lost"
            ));
        }
        remarks
    }
}

fn step_of(note: &Sideband) -> Option<(Nanos, Pid, Step)> {
    let (pid, step) = match *note {
        Sideband::Comm { pid, exec: true, ref name, .. } => (pid, Step::Exec { program: name.clone() }),
        Sideband::Fork { pid, parent_pid, .. } if pid == parent_pid => (pid, Step::ThreadStart),
        Sideband::Fork { pid, parent_pid, .. } => (pid, Step::Fork { parent: parent_pid }),
        Sideband::Exit { pid, .. } => (pid, Step::ThreadEnd),
        Sideband::Mmap(ref map) if map.file.base_name().ends_with(LIBRARY_NAME) => (map.pid, Step::LibraryLoaded),
        _ => return None,
    };
    Some((note.time(), pid, step))
}

/// The return addresses of the allocation in a slot.
fn unwind(preload: &Preload, unwinder: &mut Unwinder, turn: u64, spaces: &AddressSpaces) -> Frames {
    let frames = preload.channel().allocations.read(turn, |allocation| {
        let &channel::Allocation { event, instruction, stack_pointer, frame_pointer, ref stack, .. } = allocation;
        let stack = stack.get(..event.stack_bytes as usize).unwrap_or_default();
        let snapshot = Snapshot { pid: event.pid, time: event.time, instruction, stack_pointer, frame_pointer, stack };
        unwinder.frames(snapshot, spaces)
    });
    frames.into_iter().flatten().skip(1).collect()
}
