//! Turns samples of page faults into the records that say which code placed each region of memory.

use std::collections::VecDeque;

use memlat_analysis::format::decode::VariableFields;
use memlat_analysis::model::ids::{CpuId, PAGE_BYTES};
use memlat_analysis::model::sample::{Batch, Column, to_id};
use memlat_analysis::model::sideband::Touch;

use crate::record::process::address_spaces::AddressSpaces;
use crate::record::setup::first_touch::PERIOD;
use crate::record::unwind::{Snapshot, Unwinder};

/// A stored touch stands for up to about this many faults.
const MAX_MERGED: u64 = 250;
/// Between two samples of a loop that fills in order.
const LONGEST_STEP: u64 = 2 * PERIOD * PAGE_BYTES;
/// Bytes of code. An unrolled loop faults at each of its stores in turn.
const LONGEST_LOOP: u64 = 256;
/// How many arrays a thread can fill side by side and still have its touches merged.
const MAX_STRETCHES: usize = 16;

/// Turns fault samples into side-band records. Each draining thread has its own.
#[derive(Default)]
pub struct FirstTouches {
    unwinder: Unwinder,
}

impl FirstTouches {
    /// `variable` has the registers and stack of each row of `batch`.
    pub fn touches<'a>(
        &mut self,
        batch: &Batch,
        variable: impl Iterator<Item = VariableFields<'a>>,
        spaces: &AddressSpaces,
    ) -> Vec<Touch> {
        let mut last: Option<(Snapshot, Vec<u64>)> = None;
        let mut frames = |snapshot: Snapshot<'a>| {
            last.take_if(|(last, _)| !last.is_like(&snapshot));
            let mut unwind =
                || [snapshot.instruction].into_iter().chain(self.unwinder.callers(snapshot, spaces)).collect();
            last.get_or_insert_with(|| (snapshot, unwind())).1.clone()
        };
        thin(variable.enumerate().filter_map(|(row, variable)| touch(batch, row, variable, spaces, &mut frames)))
    }
}

fn touch<'a>(
    batch: &Batch,
    row: usize,
    variable: VariableFields<'a>,
    spaces: &AddressSpaces,
    unwind: impl FnOnce(Snapshot<'a>) -> Vec<u64>,
) -> Option<Touch> {
    let value = |column| batch[column][row];
    let (pid, time, address) = (to_id(value(Column::Pid))?, value(Column::Time), value(Column::Address));
    // Files and shared memory have names already.
    if spaces.region(pid, address, time).is_some_and(|(_, region)| region.file.is_file()) {
        return None;
    }
    let frames = Snapshot::of_sample(pid, time, variable).map(unwind).unwrap_or_default();
    Some(Touch {
        time,
        pid,
        tid: to_id(value(Column::Tid))?,
        cpu: CpuId(to_id(value(Column::Cpu))?),
        address,
        period: PERIOD,
        page_size: Some(value(Column::PageSize)).filter(|&bytes| bytes > 0),
        frames,
    })
}

/// Whether one loop can have gone on from `before` to `after`. A touch stands only for faults of its own page size.
fn is_step(before: &Touch, after: &Touch) -> bool {
    let is_same_loop = || match (before.frames.split_first(), after.frames.split_first()) {
        (Some((one, callers)), Some((other, same))) => one.abs_diff(*other) <= LONGEST_LOOP && callers == same,
        (one, other) => one == other,
    };
    before.address.abs_diff(after.address) <= LONGEST_STEP
        && (before.tid, before.cpu, before.page_size) == (after.tid, after.cpu, after.page_size)
        && is_same_loop()
}

/// Of a loop that fills small pages in order it keeps both ends and a few in between, which stand for the rest.
fn thin(touches: impl Iterator<Item = Touch>) -> Vec<Touch> {
    let mut kept: Vec<Touch> = Vec::new();
    // The latest stretches, each as its last touch and whether that was a step from the one before.
    let mut stretches: VecDeque<(usize, bool)> = VecDeque::new();
    for touch in touches {
        match stretches.iter_mut().find(|(last, _)| is_step(&kept[*last], &touch)) {
            Some(&mut (last, true)) if kept[last].period < MAX_MERGED => {
                kept[last] = Touch { period: kept[last].period + touch.period, ..touch };
                continue;
            }
            Some(stretch) => *stretch = (kept.len(), true),
            None => {
                stretches.truncate(MAX_STRETCHES - 1);
                stretches.push_front((kept.len(), false));
            }
        }
        kept.push(touch);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_ends_of_each_stretch_and_the_count_of_faults() {
        let touch = |step: u64| Touch {
            time: step,
            pid: 1,
            tid: 1,
            cpu: CpuId(0),
            address: step * PERIOD * PAGE_BYTES,
            period: PERIOD,
            page_size: None,
            frames: vec![0x1000 + step % 4 * 8, 7],
        };
        let kept = thin((0..30).chain(500..504).map(touch));
        assert_eq!(Vec::from_iter(kept.iter().map(|touch| touch.time)), [0, 11, 22, 29, 500, 503]);
        assert_eq!(kept.iter().map(|touch| touch.period).sum::<u64>(), 34 * PERIOD);
        let two_arrays = thin((0..30).flat_map(|step| [step, step + 500]).map(touch));
        assert_eq!(Vec::from_iter(two_arrays.iter().map(|touch| touch.time)), [0, 500, 11, 511, 22, 522, 29, 529]);

        let into_huge_page =
            (0..9).map(|step| Touch { page_size: Some(if step < 8 { PAGE_BYTES } else { 2 << 20 }), ..touch(step) });
        assert_eq!(Vec::from_iter(thin(into_huge_page).iter().map(|touch| touch.period / PERIOD)), [1, 7, 1]);
    }
}
