//! Tests on a sample's columns, applied a batch at a time.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use foldhash::HashSet;

use crate::model::memo::{Memo, SPREAD};
use crate::model::name::Names;
use crate::model::sample::{Batch, Column};
use crate::model::vector::vectorized;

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
    /// The hash of the value is at most this.
    HashUpTo(u64),
    Function(Arc<Predicate>),
}

type Predicate = dyn Fn(u64, &Names) -> bool + Send + Sync;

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

    /// About one sample in `count`, chosen by its time, so that every pass chooses the same ones.
    pub fn one_in(count: u64) -> Self {
        Self { column: Column::Time, test: Test::HashUpTo(u64::MAX / count.max(1)) }
    }

    /// The column passes a test, whose answers are remembered.
    pub fn satisfying(column: Column, test: impl Fn(u64) -> bool + Send + Sync + 'static) -> Self {
        Self::with_names(column, move |value, _| test(value))
    }

    /// The same, for a test that needs the text of a name.
    pub fn with_names(column: Column, test: impl Fn(u64, &Names) -> bool + Send + Sync + 'static) -> Self {
        Self { column, test: Test::Function(Arc::new(test)) }
    }

    /// Functions cannot be compared, so they always differ.
    fn is_same(&self, other: &Self) -> bool {
        self.column == other.column
            && match (&self.test, &other.test) {
                (Test::Mask(own), Test::Mask(other)) | (Test::HashUpTo(own), Test::HashUpTo(other)) => own == other,
                (Test::Range(own), Test::Range(other)) => own == other,
                _ => false,
            }
    }
}

/// One bit for each row of a batch.
#[derive(Clone, Copy)]
pub(super) struct RowMask([u64; Batch::ROWS / 64]);

impl RowMask {
    pub fn all(rows: usize) -> Self {
        Self(std::array::from_fn(|word| !u64::MAX.unbounded_shl(rows.saturating_sub(word * 64).min(64) as u32)))
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Keeps the rows whose value passes. It has no branch that mixed samples could make mispredict.
    #[inline]
    fn keep(&mut self, values: &[u64], mut accepts: impl FnMut(u64) -> bool) {
        vectorized(
            #[inline(always)]
            || {
                for (word, values) in self.0.iter_mut().zip(values.chunks(64)) {
                    let mut accepted = 0;
                    for (bit, &value) in values.iter().enumerate() {
                        accepted |= u64::from(accepts(value)) << (bit % 64);
                    }
                    *word &= accepted;
                }
            },
        );
    }

    /// The numbers of the rows, written into `buffer` unless they are simply the first ones.
    pub fn rows<'a>(&self, buffer: &'a mut [u32; Batch::ROWS]) -> &'a [u32] {
        static FIRST: LazyLock<Vec<u32>> = LazyLock::new(|| (0..Batch::ROWS as u32).collect());
        vectorized(
            #[inline(always)]
            move || {
                let count = self.count();
                if self.0 == Self::all(count).0 {
                    return &FIRST[..count];
                }
                let mut rest = &mut buffer[..];
                for (first, mut word) in (0..).step_by(64).zip(self.0) {
                    for row in rest.split_off_mut(..word.count_ones() as usize).unwrap_or_default() {
                        *row = first + word.trailing_zeros();
                        word &= word.wrapping_sub(1);
                    }
                }
                &buffer[..count]
            },
        )
    }
}

/// Applies one condition for one thread.
pub(super) struct Selector<'a> {
    pub condition: &'a Condition,
    memo: Option<Memo<bool>>,
    names: &'a Names,
}

impl<'a> Selector<'a> {
    pub fn new(condition: &'a Condition, names: &'a Names) -> Self {
        Self { condition, memo: None, names }
    }

    /// Those of the `rows` that meet the condition.
    pub fn select(&mut self, batch: &Batch, mut rows: RowMask) -> RowMask {
        let values = &batch[self.condition.column];
        match &self.condition.test {
            Test::Mask(0) => return RowMask::all(0),
            &Test::Mask(mask) => rows.keep(values, move |value| (value < 64) & (mask >> (value % 64) & 1 == 1)),
            Test::Range(range) => {
                let (low, high) = (*range.start(), *range.end());
                rows.keep(values, move |value| (value >= low) & (value <= high));
            }
            &Test::HashUpTo(most) => rows.keep(values, move |value| value.wrapping_mul(SPREAD) <= most),
            Test::Function(test) => {
                let memo = self.memo.get_or_insert_default();
                rows.keep(values, |value| memo.get(value, || test(value, self.names)));
            }
        }
        rows
    }
}

/// Applies the conditions of several queries for one thread, and tests those that they share only once.
pub(super) struct Selectors<'a> {
    /// Each with the rows of the batch at hand that meet it, once a query has asked.
    distinct: Vec<(Selector<'a>, Option<RowMask>)>,
    /// By query: indexes into `distinct`.
    of_queries: Vec<Vec<usize>>,
}

impl<'a> Selectors<'a> {
    pub fn new(queries: impl Iterator<Item = &'a [Condition]>, names: &'a Names) -> Self {
        let mut distinct: Vec<(Selector, Option<RowMask>)> = Vec::new();
        let mut index_of = |condition: &'a Condition| {
            distinct.iter().position(|(known, _)| known.condition.is_same(condition)).unwrap_or_else(|| {
                distinct.push((Selector::new(condition, names), None));
                distinct.len() - 1
            })
        };
        let of_queries = queries.map(|conditions| conditions.iter().map(&mut index_of).collect()).collect();
        Self { distinct, of_queries }
    }

    pub fn start_batch(&mut self) {
        self.distinct.iter_mut().for_each(|(_, rows)| *rows = None);
    }

    /// Those of the `rows` that meet every condition of a query.
    pub fn select(&mut self, query: usize, batch: &Batch, mut rows: RowMask) -> RowMask {
        for &index in &self.of_queries[query] {
            if rows.0.iter().all(|&word| word == 0) {
                break;
            }
            let (selector, known) = &mut self.distinct[index];
            let met = known.get_or_insert_with(|| selector.select(batch, RowMask::all(batch.len)));
            rows.0.iter_mut().zip(met.0).for_each(|(word, met)| *word &= met);
        }
        rows
    }
}
