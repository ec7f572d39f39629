//! Finds memory that is given back to the kernel and faulted in again.
//!
//! The kernel reports no unmapping, so this is told from the faults alone: a stretch of addresses in which they placed
//! several times its size must have been emptied in between.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::baseline::Baseline;
use super::details::{Churn, Details};
use super::finding::{Code, Finding, Kind, Measure};
use crate::model::ids::{PAGE_BYTES, Pid};
use crate::model::sideband::{Sideband, Touch};
use crate::recording::Recording;
use crate::resolve::objects::{CodeSite, commonest_caller};
use crate::resolve::spaces::SpaceId;

/// A page that is read and then written faults twice without any churn.
const MIN_FILLINGS: u64 = 3;
/// One sampled fault of a huge page stands for dozens of megabytes, so a few can overstate a small mapping.
const MIN_SAMPLED_FAULTS: u64 = 8;
/// The repeated faults must take this part of the CPU time.
const MIN_COST: f64 = 0.08;
/// A fault also slows the instructions after it. Removing the faults of the programs in `bench/findings` saved up to this
/// many times their share of the kernel's time.
const AFTERMATH: f64 = 1.1;
/// For sources that do not measure time: a fault with its zeroing and freeing takes at least about this long.
const NANOS_PER_FAULT: f64 = 500.0;
const ZEROED_BYTES_PER_NANO: f64 = 10.0;

/// The sampled faults in some addresses.
#[derive(Clone, Copy, Default)]
struct Faults {
    sampled: u64,
    count: f64,
    bytes: f64,
}

impl Faults {
    fn of(touch: &Touch) -> Self {
        let count = touch.period as f64;
        Self { sampled: 1, count, bytes: count * touch.page_size.unwrap_or(PAGE_BYTES) as f64 }
    }

    fn plus(self, other: Self) -> Self {
        Self { sampled: self.sampled + other.sampled, count: self.count + other.count, bytes: self.bytes + other.bytes }
    }

    fn estimated_nanos(self) -> f64 {
        self.count * NANOS_PER_FAULT + self.bytes / ZEROED_BYTES_PER_NANO
    }
}

/// Mappings of one process that overlap each other, over the time between two of its forks.
struct Stretch {
    recording: usize,
    space: SpaceId,
    pid: Pid,
    range: Range<u64>,
    faults: Faults,
}

impl Stretch {
    fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The faults beyond those that fill it once, if it was filled several times.
    fn repeated(&self) -> Option<Faults> {
        let Faults { sampled, count, bytes } = self.faults;
        let fillings = bytes / self.bytes().max(1) as f64;
        let part = 1.0 - 1.0 / fillings;
        let is_churned = fillings >= MIN_FILLINGS as f64 && sampled >= MIN_SAMPLED_FAULTS;
        is_churned.then_some(Faults { sampled, count: count * part, bytes: bytes * part })
    }
}

fn stretches(index: usize, recording: &Recording) -> Vec<Stretch> {
    let spaces = recording.spaces();
    let mut by_mapping: BTreeMap<_, (Pid, Faults)> = BTreeMap::new();
    for record in recording.sideband() {
        let Sideband::Touch(touch) = record else { continue };
        let space = spaces.tasks.space(touch.pid, touch.time);
        let mapping = spaces.mapping_at(space, touch.address, touch.time).map(|id| spaces.mapping(id));
        let Some(Range { start, end }) = mapping.filter(|it| it.is_anonymous()).map(|it| it.range.clone()) else {
            continue;
        };
        // After each fork, every written page faults once more to be copied.
        let epoch = (space, spaces.tasks.last_fork(space, touch.time));
        let (_, faults) = by_mapping.entry((epoch, start, end)).or_insert((touch.pid, Faults::default()));
        *faults = faults.plus(Faults::of(touch));
    }
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut last_epoch = None;
    for ((epoch, start, end), (pid, faults)) in by_mapping {
        let is_same_epoch = last_epoch.replace(epoch) == Some(epoch);
        match stretches.last_mut().filter(|last| is_same_epoch && start < last.range.end) {
            Some(last) => (last.range.end, last.faults) = (last.range.end.max(end), last.faults.plus(faults)),
            None => {
                stretches.push(Stretch { recording: index, space: epoch.0, pid, range: start..end.max(start), faults })
            }
        }
    }
    stretches
}

/// The faults that NUMA balancing caused on the whole machine. They repeat too, and are no fault of the program's.
fn balancing_faults(recording: &Recording) -> f64 {
    let counts = recording.sideband().iter().flat_map(|record| match record {
        Sideband::Counts { values, .. } => values.as_slice(),
        _ => &[],
    });
    counts.filter(|count| count.name == "numa_hint_faults").filter_map(|count| count.value).sum()
}

pub(super) fn finding(baseline: &Baseline) -> Option<Finding> {
    let recordings = baseline.scan.recordings;
    // A filter selects samples, and these faults are none.
    if !baseline.scan.filter.terms.is_empty() {
        return None;
    }
    let stretches =
        recordings.iter().enumerate().flat_map(|(index, recording)| stretches(index, recording)).collect_vec();
    let all = stretches.iter().map(|stretch| stretch.faults).reduce(Faults::plus)?;
    let churned = stretches.iter().filter(|stretch| stretch.repeated().is_some()).collect_vec();
    let repeated = churned.iter().filter_map(|stretch| stretch.repeated()).reduce(Faults::plus)?;
    let balancing = recordings.iter().map(balancing_faults).fold(0.0, f64::max);
    let own_part = 1.0 - balancing / repeated.count;

    let part_of_faults = own_part * repeated.estimated_nanos() / all.estimated_nanos();
    let cpu_nanos: Option<u64> = recordings.iter().map(Recording::cpu_time).sum();
    let saving = match baseline.fault_time {
        Some(share) => share * part_of_faults,
        None => (own_part * repeated.estimated_nanos() / cpu_nanos.filter(|&nanos| nanos > 0)? as f64).min(1.0),
    };
    if saving < MIN_COST || own_part < 0.5 {
        return None;
    }
    let worst = churned.iter().max_by(|a, b| a.faults.estimated_nanos().total_cmp(&b.faults.estimated_nanos()))?;
    let of_process =
        churned.iter().filter(|it| (it.recording, it.space) == (worst.recording, worst.space)).collect_vec();
    let share = repeated.count / all.count;
    Some(Finding {
        kind: Kind::PageFaultChurn,
        data: None,
        code: toucher(&recordings[worst.recording], worst),
        process: Some(worst.pid),
        runtime: baseline.runtime(worst.recording, Some(worst.pid)),
        measure: Measure::of_count(repeated.sampled, share, all.sampled),
        saving: (saving * AFTERMATH).min(1.0),
        details: Details::Churn(Churn {
            bytes: of_process.iter().unique_by(|stretch| stretch.range.start).map(|stretch| stretch.bytes()).sum(),
            faulted_bytes: of_process.iter().map(|stretch| stretch.faults.bytes).sum::<f64>() as u64,
            faults: repeated.count as u64,
            fault_time: baseline.fault_time,
        }),
    })
}

/// The program's own code behind most of a stretch's faults.
fn toucher(recording: &Recording, stretch: &Stretch) -> Option<Code> {
    let placed = recording.objects().placed.iter();
    let caller = commonest_caller(
        placed.filter(|fault| fault.space == stretch.space && stretch.range.contains(&fault.address)),
    )?;
    let names = recording.names();
    Some(match caller.site(recording.spaces()) {
        CodeSite::Named { function, line } => {
            Code { function: Some(names.text(function)), source_line: names.text_of(line), module: None }
        }
        CodeSite::Stripped { module, .. } => Code { module: Some(names.text(module)), ..Code::default() },
    })
}
