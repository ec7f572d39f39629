//! Adds a query's samples to their groups.
//!
//! Each thread has a table of its own, small enough for its cache. Keys that find no room there go to tables that the
//! threads share, chosen by hash, so millions of groups are held once. Those samples wait until there are enough for one
//! shared table to stay in the cache while they are added.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;
use smallvec::SmallVec;

use super::group_table::{GroupTable, hash, hash_rows};
use super::packed::{PackedIndex, Seen, UNSEEN, Variations};
use super::{Groups, Query};
use crate::model::sample::{Batch, Column};

const MAX_OWN_GROUPS: usize = if cfg!(test) { 64 } else { 1 << 15 };
const SHARED_TABLES: usize = 512;
/// Where a query selects less than one row in this many, a pass over whole columns costs more than it saves.
const SPARSE: usize = 16;
const MIN_WAITING: usize = if cfg!(test) { 4 } else { 256 };

/// Takes bits of the hash that the tables themselves do not use.
fn shared_table_of(hash: u64) -> usize {
    (hash >> 40) as usize % SHARED_TABLES
}

/// What all threads of one query have in common.
pub struct SharedTables<'a> {
    query: &'a Query,
    tables: OnceLock<Vec<Mutex<GroupTable>>>,
}

/// The samples for one shared table.
#[derive(Clone, Default)]
struct PendingSamples {
    /// For each, its key and then a word with its latency and period. Its instruction's latency may follow in another.
    words: Vec<u64>,
    /// How many groups the table had when this thread last saw it.
    groups: usize,
}

/// One thread's part of a query.
pub struct Tally<'a> {
    shared: &'a SharedTables<'a>,
    own: GroupTable,
    packed: PackedIndex,
    /// By shared table. Empty until the own one is full.
    waiting: Vec<PendingSamples>,
    /// For the batch at hand: each row's hash, and the rows of the own table with their groups.
    hashes: Vec<u64>,
    rows: Vec<u32>,
    groups: Vec<u32>,
}

impl<'a> SharedTables<'a> {
    pub fn new(query: &'a Query) -> Self {
        Self { query, tables: OnceLock::new() }
    }

    fn empty_table(&self) -> GroupTable {
        GroupTable::new(self.query.columns.len(), self.query.kept)
    }

    fn words_per_sample(&self) -> usize {
        self.query.columns.len() + 1 + usize::from(self.query.kept.instruction_latency)
    }

    fn table(&self, number: usize) -> MutexGuard<'_, GroupTable> {
        let tables = self.tables.get_or_init(|| (0..SHARED_TABLES).map(|_| Mutex::new(self.empty_table())).collect());
        tables[number].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, number: usize, waiting: &mut PendingSamples) {
        let mut table = self.table(number);
        let (width, samples) = (table.width, waiting.words.chunks_exact(self.words_per_sample()));
        let groups: Vec<u32> = samples.clone().map(|sample| table.group_of(sample[..width].iter().copied())).collect();
        let with_word = |at: usize| {
            let unpack = move |(&group, sample): (&u32, &[u64])| (group, (sample[at] >> 32) as u32, sample[at] as u32);
            groups.iter().zip(samples.clone()).map(unpack)
        };
        table.add(with_word(width));
        table.add_instructions(with_word(width + 1));
        waiting.words.clear();
        waiting.groups = table.len();
    }

    pub fn tally(&'a self) -> Tally<'a> {
        Tally {
            shared: self,
            own: self.empty_table(),
            packed: PackedIndex::default(),
            waiting: Vec::new(),
            hashes: Vec::new(),
            rows: Vec::new(),
            groups: Vec::new(),
        }
    }

    /// Joins the threads' parts.
    pub fn finish(&self, tallies: Vec<Tally>) -> Groups {
        if tallies.iter().all(|tally| tally.waiting.is_empty()) {
            let merge = |a: GroupTable, b: GroupTable| {
                let (mut larger, smaller) = if a.len() >= b.len() { (a, b) } else { (b, a) };
                larger.absorb(&smaller);
                larger
            };
            return Groups {
                columns: self.query.columns.clone(),
                tables: vec![tallies.into_par_iter().map(|tally| tally.own).reduce(|| self.empty_table(), merge)],
            };
        }
        tallies.into_par_iter().for_each(|Tally { own, waiting, .. }| {
            waiting.into_par_iter().enumerate().for_each(|(number, mut waiting)| self.add(number, &mut waiting));
            for group in 0..own.len() {
                self.table(shared_table_of(hash(own.key(group).iter().copied()))).absorb_one(&own, group);
            }
        });
        let take = |number| std::mem::replace(&mut *self.table(number), self.empty_table());
        Groups { columns: self.query.columns.clone(), tables: (0..SHARED_TABLES).map(take).collect() }
    }
}

impl Tally<'_> {
    pub fn add(&mut self, batch: &Batch, rows: &[u32], variations: &mut Variations) {
        if rows.is_empty() {
            return;
        }
        let Self { shared, own, packed, waiting, hashes, groups, .. } = self;
        let columns: SmallVec<[&[u64]; 16]> = shared.query.columns.iter().map(|&column| &*batch[column]).collect();
        let key = |row: u32| columns.iter().map(move |column| column[row as usize]);
        let (latencies, periods) = (&batch[Column::Latency][..batch.len], &batch[Column::Period][..batch.len]);
        let instruction_latencies = &batch[Column::InstructionLatency];
        groups.clear();
        let is_sparse = rows.len() * SPARSE < batch.len;
        let may_pack = !is_sparse && own.len() < MAX_OWN_GROUPS;
        let packed = if may_pack { packed.pack(batch, &shared.query.columns, variations) } else { None };
        let rows = if let Some((keys, seen)) = packed {
            match seen {
                Seen::Direct(slots) => groups.extend(rows.iter().map(|&row| {
                    let slot = &mut slots[keys[row as usize] as usize];
                    if *slot == UNSEEN {
                        std::hint::cold_path();
                        *slot = own.group_of(key(row));
                    }
                    *slot
                })),
                Seen::Hashed(known) => groups.extend(rows.iter().map(|&row| {
                    known.get(&keys[row as usize]).copied().unwrap_or_else(|| {
                        std::hint::cold_path();
                        *known.entry(keys[row as usize]).or_insert(own.group_of(key(row)))
                    })
                })),
            }
            rows
        } else {
            if !is_sparse {
                hash_rows(batch, &shared.query.columns, hashes);
            }
            self.rows.clear();
            for &row in rows {
                let hash = if is_sparse { hash(key(row)) } else { hashes[row as usize] };
                let found = own.find(hash, key(row));
                if let Some(group) = found.or_else(|| (own.len() < MAX_OWN_GROUPS).then(|| own.insert(hash, key(row))))
                {
                    self.rows.push(row);
                    groups.push(group);
                } else {
                    if waiting.is_empty() {
                        waiting.resize(SHARED_TABLES, PendingSamples::default());
                    }
                    let words = &mut waiting[shared_table_of(hash)].words;
                    words.extend(key(row));
                    words.push(latencies[row as usize] << 32 | periods[row as usize]);
                    if own.kept.instruction_latency {
                        words.push(instruction_latencies[row as usize] << 32 | periods[row as usize]);
                    }
                }
            }
            &self.rows
        };
        let samples = rows.iter().zip(&*groups).map(|(&row, &group)| (group, row as usize));
        own.add(samples.clone().map(|(group, row)| (group, latencies[row] as u32, periods[row] as u32)));
        own.add_instructions(
            samples.map(|(group, row)| (group, instruction_latencies[row] as u32, periods[row] as u32)),
        );
        // All threads together keep back about two samples for each group.
        let threads = rayon::current_num_threads();
        for (number, waiting) in waiting.iter_mut().enumerate() {
            if waiting.words.len() >= MIN_WAITING.max(2 * waiting.groups / threads) * shared.words_per_sample() {
                shared.add(number, waiting);
            }
        }
    }
}
