//! The one decoder of the kernel's perf records. Live rings and perf.data files both pass through it.
//!
//! [`Decoder::split`] hops over the records and notes where each sample lies. [`Decoder::fill`] then reads only the
//! columns that were asked for.

pub mod bits;
mod columns;
mod data_source;
mod layout;
pub(crate) mod record;
mod side_records;

pub use columns::{Homes, Scratch};
use foldhash::HashMap;
pub use layout::{EventFormat, Variable};
use layout::{Field, Layout};
use record::RecordHeader;

use crate::bytes::Bytes;
use crate::ids::CpuId;
use crate::recording::Note;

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
    /// A field that the row's event has at `offset`. [`Decoder::split`] has checked that it lies within the record.
    #[inline(always)]
    fn word(self, bytes: &[u8], field: Field, offset: usize) -> u64 {
        let start = if field.is_in_tail() { self.tail } else { self.head } as usize + offset;
        u64::from_le_bytes(*bytes[start..start + 8].as_array().expect("the slice has eight bytes"))
    }
}

/// One opened instance of an event.
#[derive(Clone, Copy, Debug)]
struct Stream {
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
    layouts: Vec<Layout>,
    streams: HashMap<u64, Stream>,
    homes: Homes,
}

impl Decoder {
    /// A decoder for these events, of which there must be at least one.
    pub fn new(events: &[EventFormat], homes: Homes) -> Self {
        assert!(!events.is_empty());
        Self { layouts: events.iter().map(Layout::new).collect(), streams: HashMap::default(), homes }
    }

    /// Tells it which event the records with this id belong to.
    pub fn add_id(&mut self, id: u64, event: usize) {
        self.streams.insert(id, Stream { event: event as u32, cpu: None });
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
                // Taking the next record to be of this size lets the processor run ahead of the loads of the headers.
                let is_alike = |record: &&[u8]| {
                    RecordHeader::read(record).is_some_and(|next| (next.kind, next.size) == (header.kind, header.size))
                };
                for record in
                    bytes[at..].chunks_exact(header.size).take((limit - at).div_ceil(header.size)).take_while(is_alike)
                {
                    match self.locate(record, at) {
                        Some(row) => rows.push(row),
                        None => split.unreadable += 1,
                    }
                    at += header.size;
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

    #[inline(always)]
    fn locate(&self, record: &[u8], at: usize) -> Option<Row> {
        // All events of one recording keep their id in the same place.
        let event = match self.layouts.as_slice() {
            [first, _, ..] if first.has(Field::Id) => self.streams.get(&first.read_head(record, Field::Id)?)?.event,
            _ => 0,
        };
        let tail = self.layouts[event as usize].tail_offset(record)?;
        Some(Row { head: at as u32, tail: (at + tail) as u32, event })
    }

    /// The id of the opened event that took a sample, or that its thread inherited it from.
    pub fn id(&self, bytes: &[u8], row: Row) -> Option<u64> {
        self.read(bytes, row, Field::Id)
    }

    #[inline(always)]
    fn read(&self, bytes: &[u8], row: Row, field: Field) -> Option<u64> {
        Some(row.word(bytes, field, self.layouts[row.event as usize].offset(field)?))
    }

    /// A sample's call chain, registers and copy of the stack.
    pub fn variable<'a>(&self, bytes: &'a [u8], row: Row) -> Variable<'a> {
        let record = Bytes(&bytes[row.head as usize..row.tail as usize]);
        self.layouts[row.event as usize].variable(record).map(|(parts, _)| parts).unwrap_or_default()
    }

    /// What a record other than a sample says, if memlat has a use for it.
    pub fn note(&self, record: &[u8]) -> Option<Note> {
        // Only a closing identifier can tell events with different layouts apart here.
        let last_word = record.last_chunk().map(|word| u64::from_le_bytes(*word));
        let stream =
            last_word.filter(|_| self.layouts[0].format.has(bits::IDENTIFIER)).and_then(|id| self.streams.get(&id));
        side_records::note(record, &self.layouts[stream.map_or(0, |stream| stream.event as usize)].format)
    }
}

#[cfg(test)]
mod tests;
