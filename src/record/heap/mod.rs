//! `record --heap`. The `shim` is preloaded into the command (`preload`) and reports blocks through the `channel`. Each round
//! takes those reports from the `inbox` and puts them in order with the round's samples, for the `replay`.

mod blocks;
mod channel;
mod inbox;
mod preload;
mod replay;
mod small;
// build.rs compiles it. This line lets rustfmt find it.
#[cfg(false)]
mod shim;

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::{Context, Result};
use blocks::StackSlot;
use inbox::Inbox;
use itertools::{Itertools, izip};
use memlat_analysis::format::decode::Row;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::quantity::counted;
use memlat_analysis::model::sample::{Batch, Column, to_id};
use memlat_analysis::model::sideband::{FileId, Sideband};
pub use preload::Preload;
use preload::{LIBRARY, LIBRARY_NAME, LOADING_TIME};
use replay::{HeapEvent, Replay, Replayed};

use super::unwind::Unwinder;
use crate::record::clock::now;
use crate::record::process::address_spaces::AddressSpaces;
use crate::workload::target::Target;

/// At this pace the channel takes four million large blocks a second.
pub const ROUND_INTERVAL: Nanos = 4_000_000;
const MAX_PROGRAMS_LISTED: usize = 5;
const WITHOUT_HEAP: &str = "its memory is named by first touch";

/// What to start the command with, or else the remark that says why `--heap` cannot apply.
pub fn prepare(large_bytes: u64, target: &Target) -> Result<Result<Preload, String>> {
    Ok(match target {
        _ if LIBRARY.is_empty() => {
            Err(format!("--heap had no effect: it needs a memlat built for x86-64 with glibc; {WITHOUT_HEAP}"))
        }
        Target::Command => Ok(Preload::new(large_bytes).context("cannot prepare the library that --heap preloads")?),
        _ => Err(format!(
            "--heap had no effect: it cannot be added to a process that is already running; {WITHOUT_HEAP}"
        )),
    })
}

fn is_library(file: &FileId) -> bool {
    file.base_name().ends_with(LIBRARY_NAME)
}

/// Drops the `rows` of a batch that were sampled in the library, whose work and data are memlat's and not the program's.
/// Returns whether there were any.
pub fn drop_own_samples(batch: &Batch, rows: &mut Vec<Row>, spaces: &AddressSpaces) -> bool {
    let mut samples = izip!(&batch[Column::Pid], &batch[Column::Ip], &batch[Column::Time]);
    rows.retain(|_| {
        let code = samples.next().and_then(|(&pid, &ip, &time)| spaces.region(to_id(pid)?, ip, time));
        code.is_none_or(|(_, region)| !is_library(&region.file))
    });
    rows.len() < batch.len
}

pub struct Heap<'a> {
    preload: &'a Preload,
    inbox: Inbox<'a>,
    /// What is not yet before the horizon.
    steps: Vec<(Nanos, Pid, HeapEvent)>,
    horizon: Nanos,
    replay: Replay,
    unwinder: Unwinder,
    dropped_notices: u64,
    /// The free of a block from before this may have been dropped.
    trusted_since: Nanos,
    any_allocation: bool,
}

impl<'a> Heap<'a> {
    pub fn new(preload: &'a Preload, spaces: &mut AddressSpaces) -> Result<Self> {
        spaces.files.offer(preload.library.try_clone()?);
        Ok(Self {
            preload,
            inbox: Inbox::new(preload.channel())?,
            steps: Vec::new(),
            horizon: 0,
            replay: Replay::default(),
            unwinder: Unwinder::default(),
            dropped_notices: 0,
            trusted_since: 0,
            any_allocation: false,
        })
    }

    /// Takes a round's records and samples, and returns the records of the blocks that were sampled.
    /// `horizon` is when the round began: all that happened before it is in the rings and the channel.
    pub fn round<'b>(
        &mut self,
        horizon: Nanos,
        sideband: &[Sideband],
        batches: impl Iterator<Item = &'b Batch>,
        spaces: &AddressSpaces,
    ) -> Vec<Sideband> {
        self.allow_for_dropped_notices();
        self.horizon = horizon;
        self.steps.extend(sideband.iter().filter_map(step_of));
        for (time, pid, step) in self.inbox.take(horizon) {
            let is_allocation = matches!(step, HeapEvent::Allocate { .. });
            self.any_allocation |= is_allocation;
            if !is_allocation || time >= self.trusted_since {
                self.steps.push((time, pid, step));
            }
        }
        self.steps.extend(batches.flat_map(samples_of));
        self.steps.sort_by_key(|&(time, ..)| time);

        let mut unwind = |slot: StackSlot| {
            self.inbox.snapshot(slot).map(|snapshot| self.unwinder.callers(snapshot, spaces)).unwrap_or_default().into()
        };
        let due = self.steps.partition_point(|&(time, ..)| time < horizon);
        for (time, pid, step) in self.steps.drain(..due) {
            self.replay.apply(time, pid, step, &mut unwind);
        }
        self.replay.settle(&mut unwind);
        self.inbox.release();

        let halvings = self.replay.outcome.thinning.adjust(horizon);
        for (halvings, shared) in halvings.into_iter().flatten().zip(&self.preload.channel().thinning) {
            shared.store(halvings, Relaxed);
        }
        std::mem::take(&mut self.replay.outcome.sideband)
    }

    /// Any block might be the one that was freed, so all lose their names from the last round on.
    fn allow_for_dropped_notices(&mut self) {
        let dropped = self.preload.channel().notices.dropped.load(Acquire);
        if std::mem::replace(&mut self.dropped_notices, dropped) != dropped {
            self.trusted_since = now();
            self.replay.drop_all_blocks(self.horizon);
        }
    }

    /// Ends the reports. Returns the last records, and remarks on what the reports missed.
    pub fn finish(mut self) -> Vec<Sideband> {
        self.preload.close();
        let outcome = std::mem::take(&mut self.replay).finish(now().saturating_sub(LOADING_TIME));
        let remarks = self.remarks(&outcome).into_iter().map(|text| Sideband::Remark { text });
        outcome.sideband.into_iter().chain(remarks).collect()
    }

    fn remarks(&self, outcome: &Replayed) -> Vec<String> {
        let mut remarks = Vec::new();
        if !outcome.programs_without_library.is_empty() {
            let mut names = outcome.programs_without_library.iter().map(|name| format!("{name:?}"));
            let listed = names.by_ref().take(MAX_PROGRAMS_LISTED).join(", ");
            let rest = if names.len() > 0 { format!(" and {} more", names.len()) } else { String::new() };
            remarks.push(format!(
                "--heap had no effect on {listed}{rest}: a program that is static or setuid, or is started without \
                 LD_PRELOAD, does not load the library; {WITHOUT_HEAP}"
            ));
        } else if !self.any_allocation && outcome.processes_that_left == 0 {
            remarks.push("--heap saw no block: the program allocated none, or has malloc built in".to_owned());
        }
        if outcome.processes_that_left > 0 {
            remarks.push(
                "--heap stopped in a process that called mlockall, to stay within its limit; try a larger `ulimit -l`"
                    .to_owned(),
            );
        }
        let dropped = self.preload.channel().large.dropped.load(Acquire);
        if dropped > 0 {
            let blocks = counted(dropped, "block");
            remarks
                .push(format!("--heap could not keep up, and left {blocks} without a name; try a larger --heap-min"));
        }
        if self.dropped_notices > 0 {
            let frees = counted(self.dropped_notices, "free");
            remarks.push(format!(
                "--heap missed {frees}, so all blocks lost their names at that moment; try a larger --heap-min"
            ));
        }
        if outcome.strays > 0 {
            let blocks = counted(outcome.strays, "block");
            remarks.push(format!(
                "--heap left {blocks} without a name, in processes with another pid namespace or clock, or whose start was lost"
            ));
        }
        remarks
    }
}

fn step_of(record: &Sideband) -> Option<(Nanos, Pid, HeapEvent)> {
    let (pid, step) = match *record {
        Sideband::Comm { pid, exec: true, ref name, .. } => (pid, HeapEvent::Exec { program: name.clone() }),
        Sideband::Fork { pid, parent_pid, .. } if pid == parent_pid => (pid, HeapEvent::ThreadStart),
        Sideband::Fork { pid, parent_pid, .. } => (pid, HeapEvent::Fork { parent: parent_pid }),
        Sideband::Exit { pid, .. } => (pid, HeapEvent::ThreadEnd),
        Sideband::Mmap(ref map) if is_library(&map.file) => (map.pid, HeapEvent::LibraryLoaded),
        Sideband::Mmap(ref map) => {
            (map.pid, HeapEvent::Map { addresses: map.start..map.end, is_code: map.protection.is_executable() })
        }
        _ => return None,
    };
    Some((record.time(), pid, step))
}

fn samples_of(batch: &Batch) -> impl Iterator<Item = (Nanos, Pid, HeapEvent)> {
    let rows = izip!(&batch[Column::Time], &batch[Column::Pid], &batch[Column::Address], &batch[Column::Ip]);
    rows.filter(|&(_, _, &address, _)| address != 0).filter_map(|(&time, &pid, &address, &instruction)| {
        Some((time, to_id(pid)?, HeapEvent::Sample { address, instruction }))
    })
}
