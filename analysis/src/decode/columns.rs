//! Reads located samples into a batch, one column at a time.

use super::layout::Field;
use super::{Decoder, Row, bits, data_source};
use crate::ids::{NodeId, PhysAddr};
use crate::limits;
use crate::memo::Memo;
use crate::sample::{Access, Batch, Column, Columns, Op, from_id};
use crate::topology::{PhysicalMemory, Topology};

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
/// The kernel writes -1 for an id that it does not have.
const NO_ID: u64 = u64::MAX;

#[inline]
fn id_column(word: u64) -> u64 {
    (word as u32).wrapping_add(1).into()
}

impl Decoder {
    /// Replaces the content of `batch` with the stored `columns` of these rows.
    pub fn fill(&self, bytes: &[u8], rows: &[Row], columns: Columns, scratch: &mut Scratch, batch: &mut Batch) {
        batch.len = rows.len();
        batch.frames.clear();
        for column in columns.stored().iter() {
            let mut values = std::mem::take(&mut batch[column]);
            values.resize(rows.len(), 0);
            match column {
                Column::StackDepth if self.layouts.iter().any(|layout| layout.format.has(bits::CALLCHAIN)) => {
                    values
                        .iter_mut()
                        .zip(rows)
                        .for_each(|(depth, &row)| *depth = self.push_callers(bytes, row, &mut batch.frames));
                }
                _ => self.fill_column(bytes, rows, column, scratch, &mut values),
            }
            batch[column] = values;
        }
    }

    fn fill_column(&self, bytes: &[u8], rows: &[Row], column: Column, scratch: &mut Scratch, out: &mut [u64]) {
        let format = |row: Row| &self.layouts[row.event as usize].format;
        match column {
            Column::Time => self.gather(bytes, rows, Field::Time, out, |time, _| time.unwrap_or(0)),
            Column::Cpu => self.gather(bytes, rows, Field::Cpu, out, |cpu, row| match cpu {
                Some(cpu) => id_column(cpu),
                None => from_id(self.id(bytes, row).and_then(|id| self.streams.get(&id)?.cpu)),
            }),
            Column::Pid => self.gather(bytes, rows, Field::Task, out, |task, _| id_column(task.unwrap_or(NO_ID))),
            Column::Tid => self.gather(bytes, rows, Field::Task, out, |task, _| id_column(task.unwrap_or(NO_ID) >> 32)),
            Column::Ip => self.gather(bytes, rows, Field::Ip, out, |ip, _| ip.unwrap_or(0)),
            Column::Address => self.gather(bytes, rows, Field::Address, out, |address, _| address.unwrap_or(0)),
            Column::Latency => self.gather(bytes, rows, Field::Weight, out, |weight, row| {
                // The structure's other members are the instruction's latencies, not the load's.
                let own_bits = if format(row).has(bits::WEIGHT_STRUCT) { LARGEST } else { u64::MAX };
                (weight.unwrap_or(0) & own_bits).min(LARGEST)
            }),
            Column::Period => self.gather(bytes, rows, Field::Period, out, |period, row| {
                period.unwrap_or_else(|| format(row).period).clamp(1, LARGEST)
            }),
            Column::Access => self.gather(bytes, rows, Field::DataSource, out, |source, row| {
                let source = source.unwrap_or(0);
                let access = scratch.accesses.get(source, || data_source::decode(source, format(row).is_amd));
                // Many kernels call the stores of Intel's E-cores loads.
                let event_op = format(row).op;
                access
                    .with_op(event_op.filter(|&op| op == Op::Store).or(access.op()).or(event_op).unwrap_or(Op::Other))
                    .0
            }),
            Column::Home => self.gather(bytes, rows, Field::Physical, out, |physical, row| {
                let home = match &self.homes {
                    Homes::Only(node) => Some(*node),
                    Homes::Physical(memory) => physical.and_then(|at| memory.node_of(PhysAddr(at))),
                };
                from_id(home.filter(|_| self.read(bytes, row, Field::Address) != Some(0)))
            }),
            Column::PageSize => self.gather(bytes, rows, Field::PageSize, out, |size, _| size.unwrap_or(0)),
            _ => out.fill(0),
        }
    }

    /// Sets each value from its row's `field`, which an event may lack.
    #[inline(always)]
    fn gather(
        &self,
        bytes: &[u8],
        rows: &[Row],
        field: Field,
        out: &mut [u64],
        mut convert: impl FnMut(Option<u64>, Row) -> u64,
    ) {
        // The events of one recording nearly always agree on the field's place, so this is one tight loop.
        let offset_of = |row: &Row| self.layouts[row.event as usize].offset(field);
        let mut done = 0;
        while let Some(offset) = rows.get(done).map(offset_of) {
            let run = out[done..]
                .iter_mut()
                .zip(&rows[done..])
                .take_while(|(_, row)| self.layouts.len() == 1 || offset_of(row) == offset);
            done += match offset {
                Some(offset) => {
                    run.map(|(value, &row)| *value = convert(Some(row.word(bytes, field, offset)), row)).count()
                }
                None => run.map(|(value, &row)| *value = convert(None, row)).count(),
            };
        }
    }

    #[inline]
    fn push_callers(&self, bytes: &[u8], row: Row, frames: &mut Vec<u64>) -> u64 {
        let before = frames.len();
        // The first entry is the sampled instruction itself.
        frames.extend(self.variable(bytes, row).call_chain().skip(1).take(limits::STACK_FRAMES));
        (frames.len() - before) as u64
    }
}
