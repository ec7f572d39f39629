//! Finds the few costliest of millions of groups, without holding the sums and latencies of the others.
//!
//! The first pass keeps only each group's key and cost. Those are appended to one of many lists, chosen by hash, and a
//! list is merged whenever it has tripled; one list fits the cache, where a single table would miss it for every
//! sample. The second pass adds up the groups that won, and everything else as one rest.

use std::cmp::Ordering;
use std::sync::{Mutex, PoisonError};

use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::group_table::{GroupTable, hash, hash_rows};
use super::{Groups, Query, Scan, Spread, Sums};
use crate::model::sample::{Batch, Column};
use crate::recording::Recording;

/// Below this, one pass with whole groups is quick whatever their number.
const MIN_SAMPLES: u64 = if cfg!(test) { 4096 } else { 400_000 };
/// The groups count as many if a third of this many first samples each start a new one.
const PEEKED_SAMPLES: usize = if cfg!(test) { 2048 } else { 32_768 };
const MAX_LIMIT: usize = 10_000;
const LISTS: usize = 256;
/// A thread hands over this many entries of a list at once.
const HANDED_OVER: usize = if cfg!(test) { 4 } else { 96 };
const MIN_MERGED: usize = if cfg!(test) { 8 } else { 8192 };
/// The bits of the filter that spares most samples a look into the table of winners.
const FILTER_BITS: usize = 1 << 16;

/// The groups beyond the limit, together.
#[derive(Clone, Default)]
pub struct Rest {
    /// How many groups they are.
    pub groups: usize,
    /// Their sums.
    pub sums: Sums,
    /// Their latencies.
    pub spread: Spread,
}

/// Orders the keys of groups that cost the same.
pub(super) type TieBreak<'a> = &'a (dyn Fn(&[u64], &[u64]) -> Ordering + Sync);

/// The `limit` costliest groups and the rest, or `None` where [`Scan::run`] is the quicker way to them.
pub(super) fn find(scan: &Scan, query: &Query, limit: usize, tie_break: TieBreak) -> Option<(Groups, Rest)> {
    let find = match query.columns.len() {
        1 => find_with_width::<1>,
        2 => find_with_width::<2>,
        3 => find_with_width::<3>,
        4 => find_with_width::<4>,
        _ => return None,
    };
    if limit > MAX_LIMIT || !has_many_groups(scan, query) {
        return None;
    }
    let (groups, rest) = find(scan, query, limit, tie_break);
    // Costs are latencies only if some sample has one, which is not known before they have all been read.
    let has_latency = groups.total().has_latency() || rest.sums.has_latency();
    (has_latency == scan.source().tells_latency()).then_some((groups, rest))
}

fn has_many_groups(scan: &Scan, query: &Query) -> bool {
    if scan.recordings.iter().map(Recording::samples).sum::<u64>() < MIN_SAMPLES {
        return false;
    }
    let (mut distinct, mut hashes, mut samples) = (HashSet::default(), Vec::new(), 0);
    scan.peek(query.needs(), PEEKED_SAMPLES, |batch| {
        hash_rows(batch, &query.columns, &mut hashes);
        distinct.extend(hashes.iter().copied());
        samples += batch.len;
    });
    3 * distinct.len() >= samples
}

fn find_with_width<const WIDTH: usize>(
    scan: &Scan,
    query: &Query,
    limit: usize,
    tie_break: TieBreak,
) -> (Groups, Rest) {
    let order = |a: &KeyCost<WIDTH>, b: &KeyCost<WIDTH>| b.cost.cmp(&a.cost).then_with(|| tie_break(&a.key, &b.key));
    let best_of = |slots: &mut Vec<u32>, mut list: CostList<WIDTH>| {
        list.merge(slots);
        (list.entries.len(), list.entries.into_iter().k_smallest_by(limit, order).collect_vec())
    };
    let (counts, best): (Vec<usize>, Vec<_>) = costs(scan, query).into_par_iter().map_init(Vec::new, best_of).unzip();
    let mut winners = GroupTable::new(WIDTH, query.kept);
    for entry in best.into_iter().flatten().k_smallest_by(limit, order) {
        winners.group_of(entry.key.into_iter());
    }
    let others = counts.iter().sum::<usize>() - winners.len();
    let (winners, rest) = add_up(scan, query, &winners);
    (Groups { columns: query.columns.clone(), tables: vec![winners] }, Rest { groups: others, ..rest })
}

#[derive(Clone, Copy)]
struct KeyCost<const WIDTH: usize> {
    key: [u64; WIDTH],
    cost: u64,
}

/// Entries in which a key can repeat until they are merged.
#[derive(Default)]
struct CostList<const WIDTH: usize> {
    entries: Vec<KeyCost<WIDTH>>,
    /// How many were left by the last merge.
    merged: usize,
}

impl<const WIDTH: usize> CostList<WIDTH> {
    fn take(&mut self, more: &mut Vec<KeyCost<WIDTH>>, slots: &mut Vec<u32>) {
        self.entries.append(more);
        if self.entries.len() >= MIN_MERGED.max(3 * self.merged) {
            self.merge(slots);
        }
    }

    /// Leaves one entry for each key. `slots` is room for an open-addressed table of positions.
    fn merge(&mut self, slots: &mut Vec<u32>) {
        const EMPTY: u32 = u32::MAX;
        slots.clear();
        slots.resize((3 * self.entries.len()).next_power_of_two(), EMPTY);
        let (mask, mut kept) = (slots.len() - 1, 0);
        for index in 0..self.entries.len() {
            let entry = self.entries[index];
            let mut slot = hash(entry.key.into_iter()) as usize & mask;
            while slots[slot] != EMPTY && self.entries[slots[slot] as usize].key != entry.key {
                slot = (slot + 1) & mask;
            }
            if slots[slot] == EMPTY {
                slots[slot] = kept as u32;
                self.entries[kept] = entry;
                kept += 1;
            } else {
                let cost = &mut self.entries[slots[slot] as usize].cost;
                *cost = cost.saturating_add(entry.cost);
            }
        }
        self.entries.truncate(kept);
        self.merged = kept;
    }
}

/// The first pass.
fn costs<const WIDTH: usize>(scan: &Scan, query: &Query) -> Vec<CostList<WIDTH>> {
    let lists: Vec<Mutex<CostList<WIDTH>>> = (0..LISTS).map(|_| Mutex::default()).collect();
    let lock = |list: usize| lists[list].lock().unwrap_or_else(PoisonError::into_inner);
    let by_latency = scan.source().tells_latency();
    let start = || (vec![Vec::new(); LISTS], Vec::new());
    let left_over = scan.fold_query(query, start, |(waiting, slots), batch, rows| {
        let columns: [&[u64]; WIDTH] = std::array::from_fn(|at| &batch[query.columns[at]][..batch.len]);
        let (latencies, periods) = (&batch[Column::Latency], &batch[Column::Period]);
        for row in rows.iter().map(|&row| row as usize) {
            let key = columns.map(|column| column[row]);
            let cost = periods[row] * if by_latency { latencies[row] } else { 1 };
            // The slots of a merge use the low bits.
            let list = (hash(key.into_iter()) >> (u64::BITS - LISTS.ilog2())) as usize;
            waiting[list].push(KeyCost { key, cost });
            if waiting[list].len() == HANDED_OVER {
                lock(list).take(&mut waiting[list], slots);
            }
        }
    });
    for (waiting, _) in left_over {
        for (list, entries) in waiting.into_iter().enumerate() {
            lock(list).entries.extend(entries);
        }
    }
    lists.into_iter().map(|list| list.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
}

/// The second pass: the groups of `winners`, which has no samples yet, and all others as one.
fn add_up(scan: &Scan, query: &Query, winners: &GroupTable) -> (GroupTable, Rest) {
    let mut may_win = vec![false; FILTER_BITS];
    for group in 0..winners.len() {
        may_win[hash(winners.key(group).iter().copied()) as usize % FILTER_BITS] = true;
    }
    let start = || (winners.clone(), Rest::default(), Vec::new());
    let parts = scan.fold_query(query, start, |(table, rest, hashes), batch, rows| {
        hash_rows(batch, &query.columns, hashes);
        let (latencies, periods) = (&batch[Column::Latency], &batch[Column::Period]);
        let mut sums = rest.sums;
        for row in rows.iter().map(|&row| row as usize) {
            let (latency, period) = (latencies[row] as u32, periods[row] as u32);
            if may_win[hashes[row] as usize % FILTER_BITS]
                && let Some(group) = table.find(hashes[row], key_of(batch, &query.columns, row))
            {
                table.add(std::iter::once((group, latency, period)));
                let instruction = || (group, batch[Column::InstructionLatency][row] as u32, period);
                table.add_instructions(std::iter::once_with(instruction));
            } else {
                sums.add(latency, period);
                rest.spread.add(latency, period);
            }
        }
        rest.sums = sums;
    });
    let (mut all, mut rest) = (winners.clone(), Rest::default());
    for (table, part, _) in parts {
        all.absorb(&table);
        rest.sums += &part.sums;
        rest.spread.merge(&part.spread);
    }
    (all, rest)
}

fn key_of(batch: &Batch, columns: &[Column], row: usize) -> impl Iterator<Item = u64> + Clone {
    columns.iter().map(move |&column| batch[column][row])
}
