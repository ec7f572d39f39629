//! The passes over a recording that some columns need before their first value: its footprint, patterns and types.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::derive::{self, DATA_SAMPLE_COLUMNS, Deriver, OfCode};
use crate::model::memo::SPREAD;
use crate::model::sample::{Access, Batch, Column, Columns, Op, Reach};
use crate::model::sideband::Sideband;
use crate::recording::Recording;
use crate::resolve::code::types::SampledAddresses;
use crate::resolve::code_ids::{code_id, number_in};
use crate::resolve::footprint::Footprint;
use crate::resolve::patterns::{Observation, Patterns};
use crate::resolve::spaces::SpaceId;
use crate::resolve::symbols::Location;
use crate::resolve::type_table::TypeTable;

/// Of a larger recording, about this many samples decide the footprint.
const FOOTPRINT_SAMPLES: u64 = 1 << 20;
/// The same for the patterns. These must follow one another, so they are stretches from at least this many chunks.
const PATTERN_SAMPLES: u64 = 1 << 17;
const PATTERN_CHUNKS: usize = 32;
/// Only so many instructions get a pattern, the most sampled first. Each costs the analysis of its function.
const PATTERN_INSTRUCTIONS: usize = 1 << 14;

/// Runs the passes that these columns need. A thread of a scan must not start them.
pub(super) fn prepare(recording: &Recording, wanted: Columns) {
    let source = recording.header.source;
    let columns = derive::with_inputs(wanted, source);
    let reads_code = [Column::Writes, Column::Disassembly].into_iter().any(|column| columns.contains(column));
    if reads_code && !recording.sideband().iter().any(|record| matches!(record, Sideband::Instructions(_))) {
        analyse_code(recording);
    }
    let needs_patterns = columns.contains(Column::Profile);
    if source.measures_cpu_time() && (needs_patterns || columns.contains(Column::Reach)) {
        recording.footprint.get_or_init(|| footprint(recording));
    }
    if needs_patterns {
        recording.patterns.get_or_init(|| patterns(recording));
    }
    if [Column::Type, Column::Field, Column::FieldSize].into_iter().any(|column| columns.contains(column)) {
        types(recording);
    }
}

/// A thread of a scan must not call it.
pub(crate) fn types(recording: &Recording) -> &TypeTable {
    let (modules, symbols) = (&recording.spaces().modules, recording.symbols());
    recording.types.get_or_init(|| TypeTable::new(modules, recording.sideband(), symbols, || sampled_code(recording)))
}

/// The value of [`Column::Profile`] for one of [`Column::CodeId`]. A thread of a scan must not call it.
pub(crate) fn profile_of(recording: &Recording, code: u64) -> u64 {
    if recording.patterns.get().is_none() {
        prepare(recording, Columns::of(&[Column::Profile]));
    }
    OfCode::Profile.value(recording, code)
}

/// Collects what `each` adds for the batches of some chunks, up to the batch with which a chunk has given `most_rows`.
fn collect<T: Send>(
    recording: &Recording,
    columns: Columns,
    chunks: Vec<usize>,
    most_rows: usize,
    each: impl Fn(&Batch, &mut Vec<T>) + Sync,
) -> Vec<T> {
    let start = || (recording.store.reader(), Deriver::new(recording, 0, columns, 1));
    let parts = chunks.into_par_iter().map_init(start, |(reader, deriver), chunk| {
        let (mut found, mut rows) = (Vec::new(), 0);
        // The scan that follows reports an unreadable chunk.
        let _ = reader.read(chunk, deriver.columns, &mut |batch| {
            if rows < most_rows {
                rows += batch.len;
                deriver.derive(batch);
                each(batch, &mut found);
            }
        });
        found
    });
    parts.flatten_iter().collect()
}

/// Analyses every sampled instruction, in order and on all threads. A scan would meet them in no order, and decode
/// each function again and again.
pub(crate) fn analyse_code(recording: &Recording) {
    recording.analysed_code.get_or_init(|| {
        recording.instructions().learn(recording.symbols(), sampled_code(recording).iter().map(|&(at, _)| at));
    });
}

fn footprint(recording: &Recording) -> Footprint {
    let one_in = recording.samples().div_ceil(FOOTPRINT_SAMPLES).max(1);
    let columns = Columns::of(&DATA_SAMPLE_COLUMNS) | Columns::of(&[Column::Time, Column::Tid]);
    let chunks = (0..recording.store.chunks().len()).collect();
    let visits = collect(recording, columns, chunks, usize::MAX, |batch, visits| {
        let times = batch[Column::Time].iter();
        for row in times.positions(|time| (time.wrapping_mul(SPREAD) >> 32).is_multiple_of(one_in)) {
            let [thread, time, address] = [Column::Tid, Column::Time, Column::Address].map(|column| batch[column][row]);
            visits.extend(derive::data_sample(recording, batch, row).and_then(|it| it.timed(thread, time, address)));
        }
    });
    let measured = recording.memory_speed().map(|speed| speed.cache_bytes);
    Footprint::estimate(visits, measured, recording.header.topology.last_level_cache_bytes)
}

fn patterns(recording: &Recording) -> Patterns {
    use Column::{Address, Cpu, Ip, Mapping, Period, Space, Tid, Time};
    let (all_chunks, samples) = (recording.store.chunks().len(), recording.samples());
    let one_in = samples.div_ceil(PATTERN_SAMPLES).max(1) as usize;
    let chunks = (0..all_chunks).step_by(one_in.min(all_chunks / PATTERN_CHUNKS).max(1)).collect_vec();
    let most_rows = if one_in == 1 { usize::MAX } else { PATTERN_SAMPLES as usize / chunks.len().max(1) };
    let read = [Space, Ip, Tid, Cpu, Time, Period, Address, Mapping];
    let columns = Columns::of(&read) | Columns::of(&[Column::Access, Column::Reach]);
    let has_cpu_time = recording.header.source.measures_cpu_time();
    let spaces = recording.spaces();
    let mut observations = collect(recording, columns, chunks, most_rows, |batch, observations| {
        for (row, &access, &reach) in izip!(0..batch.len, &batch[Column::Access], &batch[Column::Reach]) {
            let [space, ip, thread, cpu, time, period, address, mapping] = read.map(|column| batch[column][row]);
            let Some(location) = spaces.location_at(SpaceId(space as u32), ip, time) else { continue };
            let access = Access(access);
            observations.push(Observation {
                location,
                thread,
                cpu,
                time,
                nanos: has_cpu_time.then_some(period),
                access,
                address: Some(address).filter(|&address| address != 0 && !access.is_base_only()),
                region: space << 32 | mapping,
                is_cached: reach == Reach::Cached as u64,
            });
        }
    });
    let kept = most_sampled(&observations);
    observations.retain(|it| kept.contains(&it.location));
    recording.instructions().learn(recording.symbols(), kept.into_iter());
    Patterns::new(observations, |location| recording.instruction(location), recording.memory_speed())
}

fn most_sampled(observations: &[Observation]) -> HashSet<Location> {
    let mut counts: HashMap<Location, usize> = HashMap::default();
    observations.iter().for_each(|it| *counts.entry(it.location).or_default() += 1);
    let ranked =
        counts.into_iter().k_smallest_relaxed_by_key(PATTERN_INSTRUCTIONS, |&(at, count)| (Reverse(count), at));
    ranked.map(|(at, _)| at).collect()
}

/// Every sampled instruction in order, with the addresses that it loaded or stored. A thread of a scan must not call it.
pub(crate) fn sampled_code(recording: &Recording) -> &[(Location, SampledAddresses)] {
    recording.sampled_code.get_or_init(|| {
        let threads = rayon::current_num_threads();
        let parts: Vec<_> = (0..threads).into_par_iter().map(|first| by_number(recording, first, threads)).collect();
        let located = |(number, addresses): (u32, Option<SampledAddresses>)| {
            addresses.and_then(|it| Some((recording.code_ids.get(code_id(number, false)).location?, it)))
        };
        let mut all = parts.into_iter().flat_map(|part| (0..).zip(part).filter_map(located)).collect_vec();
        all.par_sort_unstable_by_key(|&(at, _)| at);
        all.dedup_by(|(at, addresses), (kept_at, kept)| {
            let is_same = at == kept_at;
            if is_same {
                kept.merge(*addresses);
            }
            is_same
        });
        all
    })
}

/// The addresses of each instruction that was sampled in every so many chunks, by its number.
fn by_number(recording: &Recording, first_chunk: usize, step: usize) -> Vec<Option<SampledAddresses>> {
    const READ: [Column; 4] = [Column::CodeId, Column::Ip, Column::Address, Column::Access];
    let (mut reader, mut deriver) = (recording.store.reader(), Deriver::new(recording, 0, Columns::of(&READ), 1));
    let mut sampled: Vec<Option<SampledAddresses>> = Vec::new();
    for chunk in (first_chunk..recording.store.chunks().len()).step_by(step) {
        let _ = reader.read(chunk, deriver.columns, &mut |batch| {
            deriver.derive(batch);
            let [ids, ips, addresses, accesses] = READ.map(|column| &batch[column]);
            sampled.resize(ids.iter().max().map_or(0, |&id| number_in(id) + 1).max(sampled.len()), None);
            for (&id, &ip, &address, &access) in izip!(ids, ips, addresses, accesses) {
                let (known, access) = (sampled[number_in(id)].get_or_insert_default(), Access(access));
                if access.is_load() || access.op() == Some(Op::Store) {
                    known.samples += 1;
                    if address != 0 && !access.is_base_only() {
                        known.add(ip, address);
                    }
                }
            }
        });
    }
    sampled
}
