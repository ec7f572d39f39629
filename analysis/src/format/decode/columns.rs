//! Reads located samples into a batch, one column at a time.

use itertools::Itertools;
use smallvec::SmallVec;

use super::ibs::IbsOp;
use super::layout::{SampleField, SampleLayout};
use super::{Decoder, Row, bits, data_source};
use crate::model::ids::{NodeId, PhysAddr};
use crate::model::limits;
use crate::model::memo::Memo;
use crate::model::sample::{Access, Batch, Column, Columns, Op, from_id};
use crate::model::topology::{PhysicalMemory, Topology};

/// What a sample itself can tell about its page's home.
#[derive(Clone, Debug)]
pub enum Homes {
    /// Only this node has memory.
    Only(NodeId),
    /// The physical address decides, where there is one.
    Physical(PhysicalMemory),
}

impl Homes {
    /// The rule for a machine. Its memory blocks are read only if they are needed.
    pub fn new(topology: &Topology, blocks: impl FnOnce() -> PhysicalMemory) -> Self {
        topology.only_memory_node().map_or_else(|| Self::Physical(blocks()), Self::Only)
    }
}

/// What one thread remembers between calls of [`Decoder::fill`].
#[derive(Default)]
pub struct Scratch {
    accesses: Memo<Access>,
}

/// Of a latency or a period.
const LARGEST: u64 = u32::MAX as u64;
/// In `PERF_SAMPLE_WEIGHT_STRUCT`, the 32 bits of the cache latency are followed by 16 of the instruction's.
const VAR2_SHIFT: u32 = 32;
/// The kernel writes -1 for an id that it does not have.
const NO_ID: u64 = u64::MAX;
/// So few records stay in the first-level cache while one column after another is read from them.
const ROWS_AT_ONCE: usize = 192;
/// A data source leaves its highest byte unused, so that can say what its event knows: an operation, and a flag for AMD.
const EVENT_OP_SHIFT: u32 = 61;
const EVENT_IS_AMD: u64 = 1 << 60;

#[inline]
fn id_column(word: u64) -> u64 {
    (word as u32).wrapping_add(1).into()
}

/// How to read a field from the samples of one event: `word & kept | added`.
#[derive(Clone, Copy, PartialEq)]
struct FieldReader {
    offset: u32,
    kept: u64,
    added: u64,
}

impl FieldReader {
    fn new(layout: &SampleLayout, field: SampleField, if_absent: u64) -> Self {
        let format = &layout.format;
        let (kept, added) = match field {
            SampleField::Weight if format.has(bits::WEIGHT_STRUCT) => (LARGEST, 0),
            SampleField::DataSource => {
                let op = format.op.map_or(0, |op| op as u64) << EVENT_OP_SHIFT;
                (EVENT_IS_AMD - 1, op | if format.is_amd { EVENT_IS_AMD } else { 0 })
            }
            SampleField::Period if !layout.has(field) => (0, format.period),
            _ => (u64::MAX, 0),
        };
        match layout.offset(field) {
            Some(offset) => Self { offset: offset as u32, kept, added },
            None => Self { offset: 0, kept: 0, added: added | if_absent },
        }
    }

    #[inline(always)]
    fn of(self, bytes: &[u8], row: Row, field: SampleField) -> u64 {
        row.word(bytes, field, self.offset) & self.kept | self.added
    }
}

/// From a data source with its event's marks.
fn access(source: u64) -> Access {
    let (access, event_op) =
        (data_source::decode(source, source & EVENT_IS_AMD != 0), Op::from_repr(source >> EVENT_OP_SHIFT));
    // Many kernels call the stores of Intel's E-cores loads.
    access.with_op(event_op.filter(|&op| op == Op::Store).or(access.op()).or(event_op).unwrap_or(Op::Other))
}

/// Some samples, and the events that took them.
struct Records<'a> {
    bytes: &'a [u8],
    rows: &'a [Row],
    first_event: u32,
    /// From the first event to the last.
    layouts: &'a [SampleLayout],
}

impl Records<'_> {
    /// One row's `field`, or 0 if its event has none.
    fn word(&self, row: Row, field: SampleField) -> u64 {
        let offset = self.layouts[(row.event - self.first_event) as usize].offset(field);
        offset.map_or(0, |offset| row.word(self.bytes, field, offset as u32))
    }

    /// Hands each row's `field` to `set`, with the row's place in `out`.
    #[inline(always)]
    fn gather(&self, field: SampleField, if_absent: u64, out: &mut [u64], mut set: impl FnMut(&mut u64, u64)) {
        let readers: SmallVec<[FieldReader; 4]> =
            self.layouts.iter().map(|layout| FieldReader::new(layout, field, if_absent)).collect();
        let (bytes, places) = (self.bytes, out.iter_mut().zip(self.rows));
        match readers.iter().all_equal_value() {
            Ok(&FieldReader { kept: 0, added, .. }) => places.for_each(|(slot, _)| set(slot, added)),
            Ok(&reader) => places.for_each(|(slot, &row)| set(slot, reader.of(bytes, row, field))),
            Err(_) => places.for_each(|(slot, &row)| {
                set(slot, readers[(row.event - self.first_event) as usize].of(bytes, row, field));
            }),
        }
    }
}

impl Decoder {
    /// Replaces the content of `batch` with the stored `columns` of these rows.
    pub fn fill(&self, bytes: &[u8], rows: &[Row], columns: Columns, scratch: &mut Scratch, batch: &mut Batch) {
        batch.len = rows.len();
        batch.frames.clear();
        columns.stored().iter().for_each(|column| batch[column].resize(rows.len(), 0));
        let mut frames = std::mem::take(&mut batch.frames);
        for (start, rows) in (0..).step_by(ROWS_AT_ONCE).zip(rows.chunks(ROWS_AT_ONCE)) {
            let (first_event, last_event) = match self.layouts.len() {
                1 => (0, 0),
                _ => rows.iter().fold((u32::MAX, 0), |(first, last), row| (first.min(row.event), last.max(row.event))),
            };
            let layouts = &self.layouts[first_event as usize..=last_event as usize];
            let records = Records { bytes, rows, first_event, layouts };
            for column in columns.stored().iter() {
                self.fill_column(&records, column, scratch, &mut batch[column][start..][..rows.len()], &mut frames);
            }
            if layouts.iter().any(|layout| layout.format.is_amd && layout.format.has(bits::RAW)) {
                self.add_ibs_registers(&records, columns, batch, start);
            }
        }
        batch.frames = frames;
    }

    /// Corrects the rows from `start` on with what their IBS registers say.
    fn add_ibs_registers(&self, records: &Records, columns: Columns, batch: &mut Batch, start: usize) {
        for (index, &row) in (start..).zip(records.rows) {
            let Some(op) = IbsOp::read(self.variable(records.bytes, row).raw) else { continue };
            let mut set = |column, value| {
                if columns.contains(column) {
                    batch[column][index] = value;
                }
            };
            if op.is_prefetch() {
                set(Column::Access, Access::new(Op::Other).0);
                set(Column::Latency, 0);
                continue;
            }
            set(Column::InstructionLatency, op.whole_latency());
            // A kernel that decodes the registers itself may know newer processors than memlat does.
            if data_source::names_op(records.word(row, SampleField::DataSource)) {
                continue;
            }
            let home = match &self.homes {
                Homes::Only(node) => Some(*node),
                Homes::Physical(memory) => {
                    op.physical_address().and_then(|physical| memory.node_of(PhysAddr(physical)))
                }
            };
            set(Column::Access, op.access().0);
            set(Column::Latency, op.miss_latency());
            set(Column::Address, op.address().unwrap_or(0));
            set(Column::Home, from_id(op.address().and(home)));
        }
    }

    fn fill_column(
        &self,
        records: &Records,
        column: Column,
        scratch: &mut Scratch,
        out: &mut [u64],
        frames: &mut Vec<u64>,
    ) {
        let &Records { bytes, rows, layouts, .. } = records;
        let copy = |slot: &mut u64, value| *slot = value;
        match column {
            Column::Time => records.gather(SampleField::Time, 0, out, copy),
            Column::Cpu => {
                records.gather(SampleField::Cpu, NO_ID, out, |slot, cpu| *slot = id_column(cpu));
                if layouts.iter().any(|layout| !layout.has(SampleField::Cpu)) {
                    for (slot, &row) in out.iter_mut().zip(rows).filter(|(slot, _)| **slot == 0) {
                        *slot = from_id(self.id(bytes, row).and_then(|id| self.streams.get(&id)?.cpu));
                    }
                }
            }
            Column::Pid => records.gather(SampleField::Task, NO_ID, out, |slot, task| *slot = id_column(task)),
            Column::Tid => records.gather(SampleField::Task, NO_ID, out, |slot, task| *slot = id_column(task >> 32)),
            Column::Ip => records.gather(SampleField::Ip, 0, out, copy),
            Column::Address => records.gather(SampleField::Address, 0, out, copy),
            Column::Latency => records.gather(SampleField::Weight, 0, out, |slot, weight| *slot = weight.min(LARGEST)),
            Column::InstructionLatency => records.gather(SampleField::WeightVar2, 0, out, |slot, weight| {
                *slot = u64::from((weight >> VAR2_SHIFT) as u16)
            }),
            Column::Period => {
                records.gather(SampleField::Period, 0, out, |slot, period| *slot = period.clamp(1, LARGEST))
            }
            Column::Access => records.gather(SampleField::DataSource, 0, out, |slot, source| {
                *slot = scratch.accesses.get(source, || access(source)).0;
            }),
            Column::Home => {
                match &self.homes {
                    Homes::Only(node) => out.fill(from_id(Some(*node))),
                    Homes::Physical(memory) => records.gather(SampleField::Physical, 0, out, |slot, physical| {
                        *slot = from_id(memory.node_of(PhysAddr(physical)));
                    }),
                }
                // An empty record has no page.
                records.gather(SampleField::Address, 1, out, |slot, address| *slot *= u64::from(address != 0));
            }
            Column::PageSize => records.gather(SampleField::PageSize, 0, out, copy),
            Column::StackDepth if layouts.iter().any(|layout| layout.format.has(bits::CALLCHAIN)) => {
                for (depth, &row) in out.iter_mut().zip(rows) {
                    let before = frames.len();
                    let variable = self.variable(bytes, row);
                    let mut chain = variable.call_chain();
                    let ip = records.word(row, SampleField::Ip);
                    // PEBS and IBS name the sampled instruction, but the chain starts where the interrupt came, a little
                    // later. See `Batch::frames` for how that is stored.
                    let interrupted = chain.next().filter(|&first| first != ip && ip != 0);
                    let head = interrupted.into_iter().flat_map(|address| [ip, address + 1]);
                    frames.extend(head.chain(chain).take(limits::STACK_FRAMES));
                    *depth = (frames.len() - before) as u64;
                }
            }
            _ => out.fill(0),
        }
    }
}
