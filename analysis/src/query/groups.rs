//! Sums samples by the values of some columns.

use std::collections::BTreeMap;

use hashbrown::HashTable;

use super::{Condition, Spread, Sums};
use crate::memo::SPREAD;
use crate::sample::{Batch, Column, Columns};

/// What to group by, and which samples.
#[derive(Clone)]
pub struct Query {
    columns: Vec<Column>,
    pub(super) conditions: Vec<Condition>,
    keeps_spread: bool,
}

impl Query {
    /// Sums every sample by these columns.
    pub fn by(columns: &[Column]) -> Self {
        Self { columns: columns.to_vec(), conditions: Vec::new(), keeps_spread: false }
    }

    /// Takes only the samples that meet `condition`.
    pub fn only(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Keeps each group's latencies too, for percentiles and histograms.
    pub fn with_spread(self) -> Self {
        Self { keeps_spread: true, ..self }
    }

    pub(super) fn needs(&self) -> Columns {
        let tested = self.conditions.iter().map(|condition| condition.column);
        self.columns.iter().copied().chain(tested).chain([Column::Latency, Column::Period]).collect()
    }
}

/// The result of a [`Query`]. The order of the groups depends on thread timing, so sort before showing them.
pub struct Groups {
    columns: Vec<Column>,
    keeps_spread: bool,
    /// Values per key: the columns', then zeros.
    stride: usize,
    keys: Vec<u64>,
    sums: Vec<Sums>,
    spreads: Vec<Spread>,
    table: HashTable<u32>,
}

/// Keys are padded to one of a few widths, so that hashing and comparing them compile to straight code.
const STRIDES: [usize; 8] = [1, 2, 3, 4, 6, 8, 12, 48];

macro_rules! with_stride {
    ($groups:ident.$method:ident($($argument:expr),*)) => {
        match $groups.stride {
            1 => $groups.$method::<1>($($argument),*),
            2 => $groups.$method::<2>($($argument),*),
            3 => $groups.$method::<3>($($argument),*),
            4 => $groups.$method::<4>($($argument),*),
            6 => $groups.$method::<6>($($argument),*),
            8 => $groups.$method::<8>($($argument),*),
            12 => $groups.$method::<12>($($argument),*),
            _ => $groups.$method::<48>($($argument),*),
        }
    };
}

#[inline]
fn hash(key: &[u64]) -> u64 {
    key.iter().fold(SPREAD, |hash, value| {
        let product = u128::from(hash ^ value) * u128::from(SPREAD);
        (product >> 64) as u64 ^ product as u64
    })
}

impl Groups {
    pub(super) fn new(query: &Query) -> Self {
        let stride = STRIDES.into_iter().find(|&stride| stride >= query.columns.len());
        Self {
            columns: query.columns.clone(),
            keeps_spread: query.keeps_spread,
            stride: stride.expect("a query names each column at most once"),
            keys: Vec::new(),
            sums: Vec::new(),
            spreads: Vec::new(),
            table: HashTable::new(),
        }
    }

    #[inline(always)]
    fn group_of<const N: usize>(&mut self, key: [u64; N]) -> usize {
        let keys = self.keys.as_chunks::<N>().0;
        let is_match =
            |&group: &u32| keys[group as usize].iter().zip(key).fold(0, |differs, (a, b)| differs | a ^ b) == 0;
        match self.table.find(hash(&key), is_match) {
            Some(&group) => group as usize,
            None => self.insert(key),
        }
    }

    #[cold]
    fn insert<const N: usize>(&mut self, key: [u64; N]) -> usize {
        let group = self.sums.len();
        self.keys.extend(key);
        self.sums.push(Sums::default());
        self.spreads.extend(self.keeps_spread.then(Spread::default));
        let keys = self.keys.as_chunks::<N>().0;
        self.table.insert_unique(hash(&key), group as u32, |&group| hash(&keys[group as usize]));
        group
    }

    pub(super) fn add(&mut self, batch: &Batch, rows: &[u32]) {
        with_stride!(self.add_rows(batch, rows));
    }

    fn add_rows<const N: usize>(&mut self, batch: &Batch, rows: &[u32]) {
        static PADDING: [u64; Batch::ROWS] = [0; Batch::ROWS];
        let values = |column: Option<&Column>| &column.map_or(&PADDING[..], |&column| &batch[column])[..batch.len];
        let columns: [&[u64]; N] = std::array::from_fn(|index| values(self.columns.get(index)));
        let (latencies, periods) = (values(Some(&Column::Latency)), values(Some(&Column::Period)));
        for &row in rows {
            let row = row as usize;
            let group = self.group_of::<N>(std::array::from_fn(|index| columns[index][row]));
            let (latency, period) = (latencies[row] as u32, periods[row] as u32);
            self.sums[group].add(latency, period);
            if let Some(spread) = self.spreads.get_mut(group) {
                spread.add(latency, period);
            }
        }
    }

    pub(super) fn merge(self, other: Self) -> Self {
        let (mut larger, smaller) = if self.len() >= other.len() { (self, other) } else { (other, self) };
        with_stride!(larger.absorb(&smaller));
        larger
    }

    /// The same samples, grouped by only the first `columns` columns.
    pub fn coarsened(&self, columns: usize) -> Self {
        let mut coarse = Self::new(&Query { keeps_spread: self.keeps_spread, ..Query::by(&self.columns[..columns]) });
        with_stride!(coarse.absorb(self));
        coarse
    }

    fn absorb<const N: usize>(&mut self, other: &Self) {
        for index in 0..other.len() {
            let key = &other.key(index)[..self.columns.len()];
            let group = self.group_of::<N>(std::array::from_fn(|column| key.get(column).copied().unwrap_or(0)));
            self.sums[group] += &other.sums[index];
            if let Some(spread) = self.spreads.get_mut(group) {
                spread.merge(&other.spreads[index]);
            }
        }
    }

    /// How many groups there are.
    pub fn len(&self) -> usize {
        self.sums.len()
    }

    /// Whether no sample was selected.
    pub fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }

    /// A group's values, in the order of the query's columns.
    #[inline]
    pub fn key(&self, group: usize) -> &[u64] {
        &self.keys[group * self.stride..][..self.columns.len()]
    }

    /// A group's sums.
    #[inline]
    pub fn sums(&self, group: usize) -> &Sums {
        &self.sums[group]
    }

    /// A group's latencies. The query must have asked for them.
    pub fn spread(&self, group: usize) -> &Spread {
        &self.spreads[group]
    }

    /// Each group's key and sums.
    pub fn iter(&self) -> impl Iterator<Item = (&[u64], &Sums)> + Clone {
        (0..self.len()).map(|group| (self.key(group), self.sums(group)))
    }

    /// The sums of all groups.
    pub fn total(&self) -> Sums {
        self.sums.iter().sum()
    }

    /// Merges the groups that `coarser` maps to the same key, and drops those that it maps to none.
    pub fn roll_up<K: Ord>(&self, coarser: impl Fn(&[u64]) -> Option<K>) -> BTreeMap<K, (Sums, Spread)> {
        let mut merged: BTreeMap<K, (Sums, Spread)> = BTreeMap::new();
        for group in 0..self.len() {
            let Some(key) = coarser(self.key(group)) else { continue };
            let (sums, spread) = merged.entry(key).or_default();
            *sums += self.sums(group);
            if let Some(own) = self.spreads.get(group) {
                spread.merge(own);
            }
        }
        merged
    }
}
