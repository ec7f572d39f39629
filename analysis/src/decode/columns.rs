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

/// The kernel writes -1 for an id that it does not have.
#[inline]
fn id_column(word: Option<u64>) -> u64 {
    word.map_or(0, |word| (word as u32).wrapping_add(1).into())
}

impl Decoder {
    /// Replaces the content of `batch` with the stored `columns` of these rows.
    pub fn fill(&self, bytes: &[u8], rows: &[Row], columns: Columns, scratch: &mut Scratch, batch: &mut Batch) {
        batch.clear();
        batch.len = rows.len();
        let format = |row: Row| &self.layouts[row.event as usize].format;
        let read = |row, field| self.read(bytes, row, field);
        for column in columns.stored().iter() {
            let mut values = std::mem::take(&mut batch[column]);
            macro_rules! each {
                (|$row:ident| $value:expr) => {
                    values.extend(rows.iter().map(|&$row| $value))
                };
            }
            match column {
                Column::Time => each!(|row| read(row, Field::Time).unwrap_or(0)),
                Column::Cpu => each!(|row| match read(row, Field::Cpu) {
                    None => from_id(read(row, Field::Id).and_then(|id| self.streams.get(&id)?.cpu)),
                    cpu => id_column(cpu),
                }),
                Column::Pid => each!(|row| id_column(read(row, Field::Task))),
                Column::Tid => each!(|row| id_column(read(row, Field::Task).map(|task| task >> 32))),
                Column::Ip => each!(|row| read(row, Field::Ip).unwrap_or(0)),
                Column::Address => each!(|row| read(row, Field::Address).unwrap_or(0)),
                Column::Latency => each!(|row| {
                    let weight = read(row, Field::Weight).unwrap_or(0);
                    // The structure's other members are the instruction's latencies, not the load's.
                    if format(row).has(bits::WEIGHT_STRUCT) { weight & 0xffff_ffff } else { weight.min(0xffff_ffff) }
                }),
                Column::Period => {
                    each!(|row| read(row, Field::Period).unwrap_or(format(row).period).clamp(1, 0xffff_ffff))
                }
                Column::Access => each!(|row| {
                    let source = read(row, Field::DataSource).unwrap_or(0);
                    let access = scratch.accesses.get(source, || data_source::decode(source));
                    if access.op().is_some() { access.0 } else { access.0 | format(row).op.unwrap_or(Op::Other) as u64 }
                }),
                Column::Home => each!(|row| {
                    let home = match &self.homes {
                        Homes::Only(node) => Some(*node),
                        Homes::Physical(memory) => {
                            read(row, Field::Physical).and_then(|at| memory.node_of(PhysAddr(at)))
                        }
                    };
                    from_id(home.filter(|_| read(row, Field::Address) != Some(0)))
                }),
                Column::PageSize => each!(|row| read(row, Field::PageSize).unwrap_or(0)),
                Column::StackDepth => each!(|row| self.push_callers(bytes, row, &mut batch.frames)),
                derived => unreachable!("{derived:?} is not stored"),
            }
            batch[column] = values;
        }
    }

    #[inline]
    fn push_callers(&self, bytes: &[u8], row: Row, frames: &mut Vec<u64>) -> u64 {
        if !self.layouts[row.event as usize].format.has(bits::CALLCHAIN) {
            return 0;
        }
        let before = frames.len();
        // The first entry is the sampled instruction itself.
        frames.extend(self.variable(bytes, row).call_chain().skip(1).take(limits::STACK_FRAMES));
        (frames.len() - before) as u64
    }
}
