//! Finds the elements in the bytes that one turn of a loop touches.
//!
//! A loop that is unrolled four times advances by four elements, and touches the same offsets in each of them. So the
//! stride is the smallest part of the step after which the offsets repeat.

use itertools::Itertools;

use crate::model::ids::LINE_BYTES;
use crate::model::instruction::Advance;

/// One access of a turn, relative to any other.
#[derive(Clone, Copy, Debug)]
pub struct Touched {
    pub offset: i64,
    pub bytes: u64,
}

/// How a loop advances that adds `turn_bytes` to these accesses, and how many bytes of each element they use.
/// Where they use every byte, the elements are values of `value_bytes`.
pub fn advance(turn_bytes: i64, touched: &[Touched], value_bytes: u64) -> (Advance, u64) {
    let turn = turn_bytes.unsigned_abs().clamp(1, i64::MAX as u64);
    let offsets = touched.iter().map(|it| it.offset.rem_euclid(turn as i64) as u64).sorted_unstable().dedup();
    let offsets = offsets.collect_vec();
    let repeats_after =
        |period: &u64| offsets.iter().all(|offset| offsets.binary_search(&((offset + period) % turn)).is_ok());
    let copies = (1..=offsets.len() as u64).rev().filter(|&copies| turn.is_multiple_of(copies));
    let period = copies.map(|copies| turn / copies).find(repeats_after).unwrap_or(turn);

    // Each access counts twice, a period apart, so that one that runs over the element's end covers its start too.
    let in_element = touched.iter().map(|it| (it.offset.rem_euclid(period as i64), it.bytes));
    let twice =
        in_element.flat_map(|(offset, bytes)| [offset - period as i64, offset].map(|offset| Touched { offset, bytes }));
    let (mut unused, mut widest_gap, mut end) = (0, 0, i128::MIN);
    for Touched { offset, bytes } in twice.sorted_unstable_by_key(|it| it.offset) {
        if offset >= 0 {
            let gap = (i128::from(offset) - end).max(0) as u64;
            unused += gap;
            widest_gap = widest_gap.max(gap);
        }
        end = end.max(i128::from(offset) + i128::from(bytes));
    }
    let stride = if unused == 0 { value_bytes.clamp(1, period) } else { period };
    let used = if unused == 0 { stride } else { period.saturating_sub(unused) };
    (Advance { turn_bytes, stride, skips_lines: widest_gap >= LINE_BYTES }, used)
}

/// How many distinct bytes some accesses cover.
pub fn covered_bytes(touched: &[Touched]) -> u64 {
    let (mut covered, mut end) = (0, i128::MIN);
    for it in touched.iter().sorted_unstable_by_key(|it| it.offset) {
        let own_end = i128::from(it.offset) + i128::from(it.bytes);
        covered += (own_end - end.max(it.offset.into())).max(0) as u64;
        end = end.max(own_end);
    }
    covered
}
