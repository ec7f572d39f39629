//! A question about the samples, and its answer.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use rayon::prelude::*;

use super::group_table::{GroupTable, Kept};
use super::{Condition, GroupKey, Spread, Sums};
use crate::model::sample::{Column, Columns};

/// What to group by, and which samples.
#[derive(Clone)]
pub struct Query {
    pub(super) columns: Vec<Column>,
    pub(super) conditions: Vec<Condition>,
    pub(super) kept: Kept,
}

impl Query {
    /// Sums every sample by these columns.
    pub fn by(columns: &[Column]) -> Self {
        Self { columns: columns.to_vec(), conditions: Vec::new(), kept: Kept::default() }
    }

    /// Sums every sample by the columns of a typed key.
    pub fn of<K: GroupKey>() -> Self {
        Self::by(&[]).and_by(&K::columns())
    }

    /// Selects no sample. It holds the place of a query that a source cannot answer.
    pub(crate) fn nothing() -> Self {
        Self::by(&[]).only(Condition::one_of(Column::Period, []))
    }

    /// Groups by these columns too, unless it does already.
    pub fn and_by(mut self, columns: &[Column]) -> Self {
        self.columns = self.columns.iter().chain(columns).copied().unique_by(|&column| column as u32).collect();
        self
    }

    /// Takes only the samples that meet `condition`.
    pub fn only(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Keeps each group's latencies too, for percentiles and histograms.
    pub fn with_spread(self) -> Self {
        Self { kept: Kept { spread: true, ..self.kept }, ..self }
    }

    /// Sums the latency of the whole instruction too, beside the cache's.
    pub fn with_instruction_latency(self) -> Self {
        Self { kept: Kept { instruction_latency: true, ..self.kept }, ..self }
    }

    pub(super) fn needs(&self) -> Columns {
        let tested = self.conditions.iter().map(|condition| condition.column);
        let summed = [Column::Latency, Column::Period];
        let kept = self.kept.instruction_latency.then_some(Column::InstructionLatency);
        self.columns.iter().copied().chain(tested).chain(summed).chain(kept).collect()
    }
}

/// The result of a [`Query`]. The order of the groups depends on thread timing, so sort before showing them.
pub struct Groups {
    pub(super) columns: Vec<Column>,
    /// At least one. No key is in two of them.
    pub(super) tables: Vec<GroupTable>,
}

/// One of some [`Groups`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GroupId {
    table: u32,
    index: u32,
}

impl Groups {
    /// The same samples, grouped by only the first `columns` columns.
    pub(crate) fn coarsened(&self, columns: usize) -> Self {
        let mut coarse = GroupTable::new(columns, self.tables[0].kept);
        self.tables.iter().for_each(|table| coarse.absorb(table));
        Self { columns: self.columns[..columns].to_vec(), tables: vec![coarse] }
    }

    /// These samples and those of `finer`, whose columns start with the same ones.
    pub(crate) fn with(&self, finer: &Self) -> Self {
        let mut both = self.coarsened(self.tables[0].width);
        finer.tables.iter().for_each(|table| both.tables[0].absorb(table));
        both
    }

    /// How many groups there are.
    pub fn len(&self) -> usize {
        self.tables.iter().map(GroupTable::len).sum()
    }

    /// Whether no sample was selected.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every group.
    pub fn ids(&self) -> impl Iterator<Item = GroupId> + Clone {
        (0..self.tables.len()).flat_map(|table| self.ids_in(table))
    }

    /// Every group, in parts that threads can take.
    pub(super) fn parts(&self) -> impl ParallelIterator<Item = impl Iterator<Item = GroupId>> {
        (0..self.tables.len()).into_par_iter().map(|table| self.ids_in(table))
    }

    fn ids_in(&self, table: usize) -> impl Iterator<Item = GroupId> + Clone + use<> {
        (0..self.tables[table].len() as u32).map(move |index| GroupId { table: table as u32, index })
    }

    /// A group's values, in the order of the query's columns.
    #[inline]
    pub(super) fn key(&self, group: GroupId) -> &[u64] {
        self.tables[group.table as usize].key(group.index as usize)
    }

    /// A group's sums.
    #[inline]
    pub fn sums(&self, group: GroupId) -> &Sums {
        &self.tables[group.table as usize].sums[group.index as usize]
    }

    /// A group's latencies. There are none unless the query [asked for them](Query::with_spread).
    #[inline]
    pub fn spread(&self, group: GroupId) -> &Spread {
        static NONE: LazyLock<Spread> = LazyLock::new(Spread::default);
        self.tables[group.table as usize].spreads.get(group.index as usize).unwrap_or_else(|| &NONE)
    }

    /// A group's sums of its instructions' latencies, if the query [asked for them](Query::with_instruction_latency).
    pub fn instruction_sums(&self, group: GroupId) -> Option<&Sums> {
        self.tables[group.table as usize].instruction_sums.get(group.index as usize)
    }

    /// Puts the [instructions' sums](Self::instruction_sums) in the place of the usual ones.
    pub(crate) fn of_instruction_latency(mut self) -> Self {
        for table in self.tables.iter_mut().filter(|table| table.kept.instruction_latency) {
            std::mem::swap(&mut table.sums, &mut table.instruction_sums);
        }
        self
    }

    /// Reads a typed key from any group. The key may name the query's columns in any order, and need not name all.
    /// A column that the query did not group by is unknown.
    pub fn key_reader<K: GroupKey>(&self) -> impl Fn(GroupId) -> K + Clone {
        let position = |wanted: &Column| self.columns.iter().position(|column| column == wanted);
        let positions = K::columns().iter().map(position).collect_vec();
        move |group| {
            let values = self.key(group);
            let mut positions = positions.iter();
            K::read(&mut || positions.next().copied().flatten().map_or(0, |at| values[at]))
        }
    }

    /// Each group's [typed key](Self::key_reader) and sums. A key with fewer columns than the query can repeat.
    pub fn typed<K: GroupKey>(&self) -> impl Iterator<Item = (K, &Sums)> + Clone {
        let read = self.key_reader();
        self.ids().map(move |group| (read(group), self.sums(group)))
    }

    /// Merges the groups whose typed keys `coarser` maps to the same value, and drops those that it maps to none.
    pub fn merge_by<K: GroupKey, C: Ord>(&self, coarser: impl Fn(K) -> Option<C>) -> BTreeMap<C, (Sums, Spread)> {
        let read = self.key_reader();
        self.merge(|group| coarser(read(group)))
    }

    /// The sums of all groups.
    pub fn total(&self) -> Sums {
        self.tables.par_iter().map(|table| table.sums.iter().sum()).collect::<Vec<Sums>>().iter().sum()
    }

    fn merge<K: Ord>(&self, coarser: impl Fn(GroupId) -> Option<K>) -> BTreeMap<K, (Sums, Spread)> {
        let mut merged: BTreeMap<K, (Sums, Spread)> = BTreeMap::new();
        for group in self.ids() {
            let Some(key) = coarser(group) else { continue };
            let (sums, spread) = merged.entry(key).or_default();
            *sums += self.sums(group);
            if self.tables[0].kept.spread {
                spread.merge(self.spread(group));
            }
        }
        merged
    }
}
