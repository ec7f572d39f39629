//! The one decoder of the kernel's perf records. Live rings and perf.data files both pass through it.
//!
//! [`Decoder::split`] hops over the records and notes where each sample lies. [`Decoder::fill`] then reads only the
//! columns that were asked for.

pub mod bits;
mod columns;
mod data_source;
mod ibs;
mod layout;
pub(crate) mod record;
mod side_records;

pub use columns::{Homes, Scratch};
use foldhash::HashMap;
pub use layout::{EventFormat, VariableFields};
use layout::{SampleField, SampleLayout};
use record::RecordHeader;

use crate::format::bytes::Bytes;
use crate::model::ids::CpuId;
use crate::model::sideband::Sideband;

/// Where one sample lies in the bytes that were split.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The fields before those of variable length.
    head: u32,
    /// The fields after them.
    tail: u32,
    /// Which of the decoder's events took it.
    pub event: u32,
}

impl Row {
    /// The word at `offset` in the part of the record that `field` belongs to.
    #[inline(always)]
    fn word(self, bytes: &[u8], field: SampleField, offset: u32) -> u64 {
        word_at(bytes, if field.is_in_tail() { self.tail } else { self.head } as usize + offset as usize)
    }
}

/// 0 past the end.
#[inline(always)]
fn word_at(bytes: &[u8], start: usize) -> u64 {
    bytes.get(start..start + 8).and_then(<[u8]>::as_array).map_or(0, |word| u64::from_le_bytes(*word))
}

/// One opened instance of an event.
#[derive(Clone, Copy, Debug)]
struct EventInstance {
    event: u32,
    cpu: Option<CpuId>,
}

/// How far [`Decoder::split`] came.
#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    /// Where the first record that it did not take starts. Data that trails a record can put this past the end.
    pub next: u64,
    /// It stopped at something that is not a record.
    pub is_corrupt: bool,
    /// It passed perf's compressed records.
    pub saw_compressed: bool,
    /// Samples that were too short, or of an unknown event.
    pub unreadable: u64,
}

/// Decodes the records of a fixed set of events.
#[derive(Clone, Debug)]
pub struct Decoder {
    layouts: Vec<SampleLayout>,
    streams: HashMap<u64, EventInstance>,
    homes: Homes,
}

impl Decoder {
    /// A decoder for these events, of which there must be at least one.
    pub fn new(events: &[EventFormat], homes: Homes) -> Self {
        assert!(!events.is_empty());
        Self { layouts: events.iter().map(SampleLayout::new).collect(), streams: HashMap::default(), homes }
    }

    /// Tells it which event the records with this id belong to.
    pub fn add_id(&mut self, id: u64, event: usize) {
        self.streams.insert(id, EventInstance { event: event as u32, cpu: None });
    }

    /// Tells it the CPU of an id, for samples that do not carry theirs.
    pub(crate) fn set_cpu(&mut self, id: u64, cpu: CpuId) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.cpu = Some(cpu);
        }
    }

    /// Adds a row for each sample in `bytes`, and hands every other record to `other`.
    ///
    /// It takes the whole records that start before `limit`.
    pub fn split(&self, bytes: &[u8], limit: usize, rows: &mut Vec<Row>, mut other: impl FnMut(&[u8])) -> Split {
        let mut split = Split::default();
        let mut at = 0;
        while at < limit {
            let Some(header) = bytes.get(at..).and_then(RecordHeader::read) else { break };
            split.is_corrupt = header.size < RecordHeader::BYTES;
            let Some(record) = bytes.get(at..at + header.size).filter(|_| !split.is_corrupt) else { break };
            if header.kind == record::SAMPLE {
                match self.locate(record, at) {
                    Some(first) => at = self.take_run(bytes, limit, first, header.size, rows),
                    None => (split.unreadable, at) = (split.unreadable + 1, at + header.size),
                }
            } else {
                std::hint::cold_path();
                split.saw_compressed |= record::is_compressed(header.kind);
                at = at.saturating_add(record::trailing_bytes(record)).saturating_add(header.size);
                other(record);
            }
        }
        split.next = at as u64;
        split
    }

    /// Where a sample says which event took it, if that needs saying. All events of one recording agree on the place.
    #[inline(always)]
    fn id_offset(&self) -> Option<usize> {
        self.layouts[0].offset(SampleField::Id).filter(|_| self.layouts.len() > 1)
    }

    #[inline(always)]
    fn locate(&self, record: &[u8], at: usize) -> Option<Row> {
        let event = match self.id_offset() {
            Some(offset) => self.streams.get(&Bytes(record.get(offset..)?).u64()?)?.event,
            None => 0,
        };
        let tail = self.layouts[event as usize].tail_offset(record)?;
        Some(Row { head: at as u32, tail: (at + tail) as u32, event })
    }

    /// Adds `row` and the samples right after it that have its size and id, and returns where they end. Those need no
    /// locating, and taking the size for granted lets the processor run ahead of the loads of the headers.
    #[inline(always)]
    fn take_run(&self, bytes: &[u8], limit: usize, row: Row, size: usize, rows: &mut Vec<Row>) -> usize {
        let (start, id_offset) = (row.head as usize, self.id_offset());
        let marks = |record: &[u8]| {
            (word_at(record, 0) & RecordHeader::KIND_AND_SIZE, id_offset.map_or(0, |offset| word_at(record, offset)))
        };
        let (first, rest) = bytes[start..bytes.len().min(limit.saturating_add(size - 1))].split_at(size);
        let is_alike = |record: &&[u8]| marks(record) == marks(first);
        // Asking once beforehand spares a lone sample the division in `chunks_exact`.
        let goes_on = self.layouts[row.event as usize].has_fixed_end() && is_alike(&rest);
        let count = 1 + if goes_on { rest.chunks_exact(size).take_while(is_alike).count() } else { 0 };
        let shifts = (0..count as u32).map(|index| index * size as u32);
        rows.extend(shifts.map(|shift| Row { head: row.head + shift, tail: row.tail + shift, ..row }));
        start + count * size
    }

    /// The id of the opened event that took a sample, or that its thread inherited it from.
    pub fn id(&self, bytes: &[u8], row: Row) -> Option<u64> {
        Some(row.word(bytes, SampleField::Id, self.layouts[row.event as usize].offset(SampleField::Id)? as u32))
    }

    /// A sample's call chain, registers and copy of the stack.
    pub fn variable<'a>(&self, bytes: &'a [u8], row: Row) -> VariableFields<'a> {
        let record = Bytes(&bytes[row.head as usize..row.tail as usize]);
        self.layouts[row.event as usize].variable(record).map(|(parts, _)| parts).unwrap_or_default()
    }

    /// What a record other than a sample says, if memlat has a use for it.
    pub fn sideband(&self, record: &[u8]) -> Option<Sideband> {
        // Only a closing identifier can tell events with different layouts apart here.
        let last_word = record.last_chunk().map(|word| u64::from_le_bytes(*word));
        let stream =
            last_word.filter(|_| self.layouts[0].format.has(bits::IDENTIFIER)).and_then(|id| self.streams.get(&id));
        side_records::sideband(record, &self.layouts[stream.map_or(0, |stream| stream.event as usize)].format)
    }
}

#[cfg(test)]
mod tests;
