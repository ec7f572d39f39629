//! The first pass over perf.data: collects the side-band records and cuts the records into chunks.
//!
//! Nothing marks where a record starts, so each thread guesses the first one in its stripe of the file. A guess counts
//! only if the stripe before ends exactly there; otherwise the stripe is read again. The result is that of one serial pass.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use itertools::Itertools;
use rayon::prelude::*;

use crate::format::bytes::{self, Bytes};
use crate::format::decode::record::{self, RecordHeader};
use crate::format::decode::{Decoder, Row, Scratch};
use crate::model::ids::{CpuId, Nanos};
use crate::model::limits;
use crate::model::sample::{Access, Batch, Column, Columns, Op};
use crate::model::sideband::Sideband;
use crate::model::vector;

const STRIPE_BYTES: u64 = if cfg!(test) { 1 << 12 } else { 8 << 20 };
/// Small enough to stay in the second-level cache between the read and the decoding.
const CHUNK_BYTES: usize = 256 << 10;
/// The ids of 8,192 CPUs take half of this.
const LEADING_BYTES: u64 = 512 << 10;
/// So many plausible headers in a row are rarely chance.
const CONVINCING_RUN: usize = 16;
/// A guess starts this far before its stripe. Bytes within a sample can read as a header that leads to a real record, and
/// by the stripe's start such a false run has joined the true one.
const RUN_UP_BYTES: u64 = if cfg!(test) { 256 } else { 64 << 10 };

/// Whole records.
pub struct Chunk {
    pub start: u64,
    pub bytes: usize,
    /// Pairs of an event and how many samples of it the chunk holds.
    pub samples: Vec<(u32, u32)>,
}

#[derive(Default)]
pub struct Index {
    start: u64,
    /// Where the first record that was not read starts.
    pub end: u64,
    /// Nothing after `end` can be read.
    is_stuck: bool,
    pub chunks: Vec<Chunk>,
    pub sideband: Vec<Sideband>,
    pub cpus_of_ids: Vec<(u64, CpuId)>,
    /// The first and the last sample's time.
    pub times: Option<(Nanos, Nanos)>,
    /// By event.
    pub has_memory_samples: Vec<bool>,
    pub saw_compressed: bool,
    pub unreadable: u64,
}

/// The records of a file, cut into stripes, with the index of each stripe that some thread has walked.
pub struct Stripes {
    file: File,
    records: Range<u64>,
    decoder: Decoder,
    events: usize,
    /// The inner `None` is a stripe in which no record seemed to start.
    walked: Vec<OnceLock<Option<Index>>>,
}

/// Takes the bytes of a chunk and the samples in them.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &mut Vec<Row>);

impl Stripes {
    pub fn new(file: File, records: Range<u64>, decoder: Decoder, events: usize) -> Self {
        let count = (records.end - records.start).div_ceil(STRIPE_BYTES);
        Self { file, records, decoder, events, walked: (0..count).map(|_| OnceLock::new()).collect() }
    }

    pub fn count(&self) -> usize {
        self.walked.len()
    }

    pub fn walker(&self) -> Walker<'_> {
        Walker::new(&self.file, self.records.end, &self.decoder, self.events)
    }

    fn range(&self, stripe: usize) -> Range<u64> {
        let start = self.records.start + stripe as u64 * STRIPE_BYTES;
        start..self.records.end.min(start + STRIPE_BYTES)
    }

    /// Indexes a stripe from where its first record seems to start, and shows its samples to `visit` on the way.
    pub fn walk(&self, walker: &mut Walker, stripe: usize, visit: Visitor) -> io::Result<()> {
        let range = self.range(stripe);
        let start = if stripe == 0 { Some(range.start) } else { walker.guess_start(range.start)? };
        let index = start.map(|start| walker.walk(start..range.end, visit)).transpose()?;
        self.walked[stripe].get_or_init(|| index);
        Ok(())
    }

    /// The CPU of each id, which perf writes before the first sample.
    pub fn leading_cpus_of_ids(&self) -> io::Result<Vec<(u64, CpuId)>> {
        let end = self.records.end.min(self.records.start + LEADING_BYTES);
        Ok(self.walker().walk(self.records.start..end, &mut |_, _| {})?.cpus_of_ids)
    }

    /// Walks the stripes that are left and joins all. The flag says whether earlier visitors saw exactly the samples
    /// of the whole index: they walked every stripe, and every guess was right.
    pub fn into_index(mut self) -> io::Result<(Index, bool)> {
        let left = (0..self.count()).filter(|&stripe| self.walked[stripe].get().is_none()).collect_vec();
        left.par_iter()
            .try_for_each_init(|| self.walker(), |walker, &stripe| self.walk(walker, stripe, &mut |_, _| {}))?;
        let mut was_visited = left.is_empty();

        let has_memory_samples = vec![false; self.events];
        let mut index = Index { end: self.records.start, has_memory_samples, ..Index::default() };
        let mut walker = None;
        for (stripe, guess) in std::mem::take(&mut self.walked).into_iter().enumerate() {
            if index.is_stuck {
                was_visited = false;
                break;
            }
            let part = match guess.into_inner().flatten() {
                Some(part) if part.start == index.end => part,
                guess => {
                    let walker = walker.get_or_insert_with(|| self.walker());
                    let part = walker.walk(index.end..self.range(stripe).end, &mut |_, _| {})?;
                    was_visited &= part.chunks.is_empty() && guess.is_none_or(|guess| guess.chunks.is_empty());
                    part
                }
            };
            index.append(part);
        }
        Ok((index, was_visited))
    }
}

impl Index {
    fn append(&mut self, part: Self) {
        (self.end, self.is_stuck) = (part.end, part.is_stuck);
        self.chunks.extend(part.chunks);
        self.sideband.extend(part.sideband);
        self.cpus_of_ids.extend(part.cpus_of_ids);
        self.add_times(part.times);
        self.has_memory_samples.iter_mut().zip(part.has_memory_samples).for_each(|(has, found)| *has |= found);
        self.saw_compressed |= part.saw_compressed;
        self.unreadable += part.unreadable;
    }

    fn add_times(&mut self, times: Option<(Nanos, Nanos)>) {
        self.times = self.times.into_iter().chain(times).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    /// Takes in a record that is not a sample.
    fn add_other(&mut self, record: &[u8], decoder: &Decoder) {
        self.sideband.extend(decoder.sideband(record));
        if let Some((RecordHeader { kind: record::ID_INDEX, .. }, mut body)) = RecordHeader::split(record) {
            let entries = body.u64().and_then(|count| body.words(count.checked_mul(4)?)).unwrap_or_default();
            let cpus = bytes::words(entries).tuples().map(|(id, _index, cpu, _tid)| (id, cpu));
            self.cpus_of_ids
                .extend(cpus.filter(|&(_, cpu)| cpu < limits::CPUS.into()).map(|(id, cpu)| (id, CpuId(cpu as u32))));
        }
    }
}

/// One thread's buffers.
pub struct Walker<'a> {
    file: &'a File,
    end: u64,
    decoder: &'a Decoder,
    counts: Vec<u32>,
    buffer: Vec<u8>,
    rows: Vec<Row>,
    scratch: Scratch,
    batch: Batch,
}

impl<'a> Walker<'a> {
    fn new(file: &'a File, end: u64, decoder: &'a Decoder, events: usize) -> Self {
        let (counts, buffer) = (vec![0; events], vec![0; CHUNK_BYTES]);
        Self {
            file,
            end,
            decoder,
            counts,
            buffer,
            rows: Vec::new(),
            scratch: Scratch::default(),
            batch: Batch::default(),
        }
    }

    /// Fills the buffer from `at`, and returns how much it holds.
    fn load(&mut self, at: u64) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(at).min(CHUNK_BYTES as u64) as usize;
        self.file.read_at(&mut self.buffer[..wanted], at)
    }

    /// Where the first record from `stripe_start` on seems to start.
    fn guess_start(&mut self, stripe_start: u64) -> io::Result<Option<u64>> {
        let from = stripe_start - RUN_UP_BYTES;
        let loaded = self.load(from)?;
        let is_convincing = |&start: &usize| {
            let mut rest = Bytes(&self.buffer[start..loaded]);
            (0..CONVINCING_RUN).all(|_| {
                let is_plausible =
                    |header: &RecordHeader| (1..128).contains(&header.kind) && header.size >= RecordHeader::BYTES;
                RecordHeader::read(rest.0).filter(is_plausible).and_then(|header| rest.take(header.size)).is_some()
            })
        };
        let next = |&start: &usize| {
            let header = RecordHeader::read(self.buffer[..loaded].get(start..)?)?;
            (header.size >= RecordHeader::BYTES).then_some(start + header.size)
        };
        let starts = std::iter::successors((0..loaded.min(record::MAX_BYTES)).find(is_convincing), next);
        Ok(starts.map(|start| from + start as u64).find(|&start| start >= stripe_start))
    }

    /// Indexes the records that start within `range`.
    fn walk(&mut self, range: Range<u64>, visit: Visitor) -> io::Result<Index> {
        let has_memory_samples = vec![false; self.counts.len()];
        let mut index = Index { start: range.start, end: range.start, has_memory_samples, ..Index::default() };
        while index.end < range.end && !index.is_stuck {
            let loaded = self.load(index.end)?;
            let limit = (range.end - index.end) as usize;
            self.rows.clear();
            let split = self
                .decoder
                .split(&self.buffer[..loaded], limit, &mut self.rows, |record| index.add_other(record, self.decoder));
            if !self.rows.is_empty() {
                let samples = self.survey(&mut index);
                index.chunks.push(Chunk { start: index.end, bytes: loaded.min(split.next as usize), samples });
                visit(&self.buffer, &mut self.rows);
            }
            index.end = index.end.saturating_add(split.next);
            index.is_stuck = split.is_corrupt || split.next == 0;
            index.saw_compressed |= split.saw_compressed;
            index.unreadable += split.unreadable;
        }
        Ok(index)
    }

    /// Notes the times and kinds of the samples just split, and returns how many each event has.
    fn survey(&mut self, index: &mut Index) -> Vec<(u32, u32)> {
        self.counts.fill(0);
        match self.counts.as_mut_slice() {
            [only] => *only = self.rows.len() as u32,
            counts => self.rows.iter().for_each(|row| counts[row.event as usize] += 1),
        }
        let is_undecided = self.counts.iter().zip(&index.has_memory_samples).any(|(&count, &has)| count > 0 && !has);
        let columns = Columns::of(if is_undecided { &[Column::Time, Column::Access] } else { &[Column::Time] });
        self.decoder.fill(&self.buffer, &self.rows, columns, &mut self.scratch, &mut self.batch);

        let extremes = |(first, last): (Nanos, Nanos), time: Nanos| (first.min(time.wrapping_sub(1)), last.max(time));
        let (before_first, last) = vector::fold(&self.batch[Column::Time], (Nanos::MAX, 0), extremes);
        index.add_times((last > 0).then(|| (before_first + 1, last)));
        for (row, &access) in self.rows.iter().zip(&self.batch[Column::Access]).take_while(|_| is_undecided) {
            index.has_memory_samples[row.event as usize] |= Access(access).op() != Some(Op::Other);
        }
        (0..).zip(self.counts.iter().copied()).filter(|&(_, count)| count > 0).collect()
    }
}
