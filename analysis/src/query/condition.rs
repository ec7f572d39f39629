//! Tests on a sample's columns, applied a batch at a time.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;

use crate::memo::Memo;
use crate::sample::{Batch, Column};

/// A test on one column.
#[derive(Clone)]
pub struct Condition {
    pub(super) column: Column,
    test: Test,
}

#[derive(Clone)]
enum Test {
    /// One bit for each accepted value below 64.
    Mask(u64),
    Range(RangeInclusive<u64>),
    Function(Arc<dyn Fn(u64) -> bool + Send + Sync>),
}

impl Condition {
    /// The column has one of these values.
    pub fn one_of(column: Column, values: impl IntoIterator<Item = u64>) -> Self {
        let values: HashSet<u64> = values.into_iter().collect();
        match values.iter().try_fold(0, |mask, &value| (value < 64).then(|| mask | 1 << value)) {
            Some(mask) => Self { column, test: Test::Mask(mask) },
            None => Self::satisfying(column, move |value| values.contains(&value)),
        }
    }

    /// The column lies in this range.
    pub fn within(column: Column, range: RangeInclusive<u64>) -> Self {
        Self { column, test: Test::Range(range) }
    }

    /// The column is not unknown.
    pub fn known(column: Column) -> Self {
        Self::within(column, 1..=u64::MAX)
    }

    /// The column passes a test, whose answers are remembered.
    pub fn satisfying(column: Column, test: impl Fn(u64) -> bool + Send + Sync + 'static) -> Self {
        Self { column, test: Test::Function(Arc::new(test)) }
    }
}

/// Applies conditions for one thread.
pub(super) struct Selector<'a> {
    conditions: Vec<(&'a Condition, Option<Memo<bool>>)>,
    rows: Vec<u32>,
}

impl<'a> Selector<'a> {
    pub fn new(conditions: &'a [Condition]) -> Self {
        Self { conditions: conditions.iter().map(|condition| (condition, None)).collect(), rows: Vec::new() }
    }

    /// Those of the `candidates` that meet every condition.
    pub fn select(&mut self, batch: &Batch, candidates: impl Iterator<Item = u32>) -> &[u32] {
        let rows = &mut self.rows;
        rows.clear();
        rows.extend(candidates);
        for (condition, memo) in &mut self.conditions {
            let values = &batch[condition.column];
            match &condition.test {
                &Test::Mask(mask) => keep(rows, values, |value| mask.unbounded_shr(value.min(64) as u32) & 1 == 1),
                Test::Range(range) => keep(rows, values, |value| (value >= *range.start()) & (value <= *range.end())),
                Test::Function(test) => {
                    let memo = memo.get_or_insert_default();
                    keep(rows, values, |value| memo.get(value, || test(value)));
                }
            }
        }
        rows
    }
}

/// `Vec::retain` without the branch, which would mispredict on mixed samples.
#[inline]
fn keep(rows: &mut Vec<u32>, values: &[u64], mut accepts: impl FnMut(u64) -> bool) {
    let slots = rows.as_mut_slice();
    let mut kept = 0;
    for index in 0..slots.len() {
        let row = slots[index];
        slots[kept] = row;
        kept += usize::from(accepts(values[row as usize]));
    }
    rows.truncate(kept);
}
