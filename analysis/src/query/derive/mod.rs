//! Computes the derived columns of a batch. Each is defined here, once.

mod code;
mod places;
mod stacks;
mod walks;

use code::CodeColumns;
pub(super) use code::OfCode;
pub(crate) use places::LINE_BUCKETS;
use places::OfPlace;
use stacks::Stacks;
use strum::IntoEnumIterator;
pub(super) use walks::{DATA_SAMPLE_COLUMNS, data_sample};

use crate::model::header::Source;
use crate::model::ids::{LINE_BYTES, Nanos, NodeId, PAGE_BYTES};
use crate::model::memo::Memo;
use crate::model::name::Name;
use crate::model::sample::{Access, Batch, Column, Columns, Level, Reach, Wait, from_id, to_id};
use crate::model::vector::{self, map_into};
use crate::recording::Recording;

/// A load that finds its line already on the way, usually for a prefetcher, is not told where the line comes from. If it
/// waits this long, that is memory. An L3 hit takes up to about 130 cycles on the largest servers.
const MEMORY_LIKE_CYCLES: u64 = 200;

/// The columns that a derived column is computed from.
fn inputs(column: Column, source: Source) -> &'static [Column] {
    use Column::*;
    match column {
        Elapsed => &[Time],
        Interval => &[Elapsed],
        Op | Level | Snoop | Tlb => &[Access],
        Page | Line if source.measures_cpu_time() => &[Address, Access],
        Addressed | Page | Line => &[Address],
        CpuNode => &[Cpu],
        Locality => &[CpuNode, Home],
        Space => &[Pid, Time],
        Process => &[Space],
        Thread | Command => &[Pid, Tid, Time],
        CodeId => &[Space, Ip, Access],
        Module | Function | SourceLine | Instruction | Disassembly | CodeLocation => &[CodeId],
        Type | Field | FieldSize | Writes | Profile => &[CodeId],
        Stack => &[CodeId, StackDepth],
        Mapping if source.measures_cpu_time() => &[Space, Address, Access],
        Mapping => &[Space, Address],
        MappingName | MappingStart | MappingEnd | Object | Owner | OwnedLine => &[Mapping],
        ObjectName => &[Object],
        Offset => &[Object, Access],
        LineBucket => &[Access, Mapping],
        Reach if source.measures_cpu_time() => &DATA_SAMPLE_COLUMNS,
        Reach => &[Level, Latency],
        Pattern | Stride => &[Profile],
        Wait if source.measures_cpu_time() => &[Access, Time, Reach, Profile],
        Wait => &[Reach],
        HomeMatters => &[Access, Reach, Wait],
        Time | Cpu | Pid | Tid | Ip | Address | Latency | Period | Access | Home | PageSize | StackDepth => &[],
        InstructionLatency | Recording | Host | Rank => &[],
    }
}

/// The columns, and all that they need.
pub(super) fn with_inputs(wanted: Columns, source: Source) -> Columns {
    let add = |all: Columns, column| if all.contains(column) { all | Columns::of(inputs(column, source)) } else { all };
    Column::iter().rev().fold(wanted, add)
}

/// Whether the columns follow from a sample and the machine alone: no side-band record, start or name decides them.
pub(super) fn needs_only_samples(wanted: Columns, source: Source) -> bool {
    let all = with_inputs(wanted, source);
    let others = [Column::Host, Column::Elapsed, Column::Space, Column::Thread, Column::Command];
    !others.into_iter().any(|column| all.contains(column))
}

pub(super) struct Deriver<'a> {
    recording: &'a Recording,
    index: usize,
    interval: Nanos,
    offset_step: u64,
    /// Those that were asked for, and all that they need.
    pub columns: Columns,
    /// By the value of [`Column::Cpu`].
    cpu_nodes: Vec<u64>,
    localities: Memo<u64>,
    object_names: Memo<Option<Name>>,
    /// By the value of [`Column::Profile`].
    patterns: Vec<u64>,
    strides: Vec<u64>,
    code: CodeColumns<'a>,
    stacks: Stacks<'a>,
}

impl<'a> Deriver<'a> {
    pub fn new(recording: &'a Recording, index: usize, wanted: Columns, interval: Nanos) -> Self {
        let topology = &recording.header.topology;
        // Where only one node has CPUs, a sample need not say which CPU took it.
        let only_node = itertools::Itertools::exactly_one(topology.cpu_nodes()).ok();
        let mut cpu_nodes = vec![from_id(only_node.map(|node| node.id))];
        for (cpu, node) in
            topology.nodes.iter().flat_map(|node| node.cpus.iter().map(|&cpu| (from_id(Some(cpu)) as usize, node.id)))
        {
            cpu_nodes.resize(cpu_nodes.len().max(cpu + 1), 0);
            cpu_nodes[cpu] = from_id(Some(node));
        }
        let mut columns = with_inputs(wanted, recording.header.source);
        if columns.contains(Column::Object) && recording.objects().depend_on_instruction() {
            columns = columns | Columns::of(&[Column::Ip]);
        }
        Self {
            recording,
            index,
            interval: interval.max(1),
            offset_step: 1,
            columns,
            cpu_nodes,
            localities: Memo::default(),
            object_names: Memo::default(),
            patterns: Vec::new(),
            strides: Vec::new(),
            code: CodeColumns::new(recording),
            stacks: Stacks::new(recording),
        }
    }

    pub fn with_offset_step(self, bytes: u64) -> Self {
        Self { offset_step: bytes.max(1), ..self }
    }

    pub fn derive(&mut self, batch: &mut Batch) {
        self.derive_some(batch, self.columns);
    }

    /// Each of `columns` must have its inputs among them or in the batch.
    pub fn derive_some(&mut self, batch: &mut Batch, columns: Columns) {
        for column in columns.derived().iter() {
            let mut values = std::mem::take(&mut batch[column]);
            self.compute(column, batch, &mut values);
            batch[column] = values;
            if column == Column::Mapping && self.recording.header.source.measures_cpu_time() {
                walks::correct_bases(self.recording, batch);
            }
        }
    }

    /// Replaces the content of `out`.
    fn compute(&mut self, column: Column, batch: &Batch, out: &mut Vec<u64>) {
        let recording = self.recording;
        let header = &recording.header;
        let (accesses, addresses) = (&batch[Column::Access], &batch[Column::Address]);
        match column {
            Column::Recording => constant(batch, out, self.index as u64),
            Column::Host => {
                constant(batch, out, Name::to_column(header.host.as_deref().map(|host| recording.names().intern(host))))
            }
            Column::Rank => constant(batch, out, from_id(header.rank)),
            Column::Elapsed => match header.start {
                Some(start) => {
                    map_into(&batch[Column::Time], out, move |time| time.saturating_sub(start).saturating_add(1))
                }
                None => constant(batch, out, 0),
            },
            Column::Interval => {
                let step = self.interval;
                map_into(&batch[Column::Elapsed], out, move |elapsed| elapsed - elapsed.saturating_sub(1) % step);
            }
            Column::Op => map_into(accesses, out, |access| Access::OP.of(access)),
            Column::Level => map_into(accesses, out, |access| Access::LEVEL.of(access)),
            Column::Snoop => map_into(accesses, out, |access| Access::SNOOP.of(access)),
            Column::Tlb => map_into(accesses, out, |access| Access::TLB.of(access)),
            Column::Addressed => map_into(addresses, out, |address| u64::from(address != 0)),
            Column::Page | Column::Line => {
                let within = if column == Column::Page { PAGE_BYTES - 1 } else { LINE_BYTES - 1 };
                map_into(addresses, out, move |address| if address == 0 { 0 } else { (address & !within) + 1 });
                if header.source.measures_cpu_time() {
                    vector::combine(out, accesses, |unit, access| if Access(access).is_base_only() { 0 } else { unit });
                }
            }
            Column::CpuNode => {
                let nodes = self.cpu_nodes.as_slice();
                map_into(&batch[Column::Cpu], out, move |cpu| nodes.get(cpu as usize).copied().unwrap_or(0));
            }
            Column::Locality => {
                let locality = |from, home| header.topology.locality(to_id(from).map(NodeId), NodeId(to_id(home)?));
                out.clear();
                out.extend(batch[Column::CpuNode].iter().zip(&batch[Column::Home]).map(|(&from, &home)| {
                    self.localities
                        .get(from << 32 ^ home, || from_id(locality(from, home).map(|locality| locality as u32)))
                }));
            }
            Column::Reach => match header.source {
                Source::Faults => constant(batch, out, Reach::Memory as u64),
                Source::Timer => walks::estimated_reaches(recording, batch, out),
                Source::Pebs | Source::Ibs => {
                    // Two bits for each level make a table that fits a register.
                    let reaches: u64 = Level::iter().map(|level| (level.reach() as u64) << (2 * level as u64)).sum();
                    out.clone_from(&batch[Column::Level]);
                    vector::combine(out, &batch[Column::Latency], move |level, latency| {
                        let is_in_flight = (level == Level::Lfb as u64) | (level == Level::L2Mhb as u64);
                        let waits_like_memory = is_in_flight & (latency >= MEMORY_LIKE_CYCLES);
                        if waits_like_memory { Reach::Memory as u64 } else { reaches >> (2 * level % 64) & 3 }
                    });
                }
            },
            Column::HomeMatters => {
                let has_nodes = header.topology.nodes.len() > 1;
                // A line that came from another core is a matter of sharing.
                map_into(accesses, out, move |access| {
                    let is_from_memory =
                        (Access::SNOOP.of(access) == 0) & (Access::LEVEL.of(access) != Level::RemoteCache as u64);
                    u64::from(has_nodes & is_from_memory)
                });
                vector::combine(out, &batch[Column::Wait], |may, wait| may & u64::from(wait == Wait::Yes as u64));
                vector::combine(out, &batch[Column::Reach], |may, reach| {
                    may & u64::from(reach == Reach::Memory as u64)
                });
            }
            Column::Pattern => walks::of_profiles(recording, batch, &mut self.patterns, out, |it| {
                it.pattern.map(|pattern| pattern as u64)
            }),
            Column::Stride => walks::of_profiles(recording, batch, &mut self.strides, out, |it| it.stride),
            Column::Wait if header.source.measures_cpu_time() => walks::estimated_waits(recording, batch, out),
            Column::Wait => walks::measured_waits(batch, out),
            Column::Module => self.code.look_up(OfCode::Module, batch, out),
            Column::Function => self.code.look_up(OfCode::Function, batch, out),
            Column::SourceLine => self.code.look_up(OfCode::SourceLine, batch, out),
            Column::Stack => self.stacks.compute(&mut self.code, batch, out),
            Column::CodeId => self.code.ids(batch, out),
            Column::Instruction => self.code.look_up(OfCode::Instruction, batch, out),
            Column::Disassembly => self.code.look_up(OfCode::Disassembly, batch, out),
            Column::Profile => self.code.look_up(OfCode::Profile, batch, out),
            Column::CodeLocation => self.code.look_up(OfCode::Location, batch, out),
            Column::Type => self.code.look_up_data(OfCode::Type, batch, out),
            Column::Field => self.code.look_up_data(OfCode::Field, batch, out),
            Column::FieldSize => self.code.look_up_data(OfCode::FieldSize, batch, out),
            Column::Writes => self.code.writes(batch, out),
            Column::Offset => places::offsets(recording, batch, self.offset_step, out),
            Column::ObjectName => {
                let name = |object| recording.object(object).map(|object| object.name);
                out.clear();
                out.extend(
                    batch[Column::Object]
                        .iter()
                        .map(|&object| Name::to_column(self.object_names.get(object, || name(object)))),
                );
            }
            Column::Space => places::compute(recording, OfPlace::Space, batch, out),
            Column::Process => places::compute(recording, OfPlace::Process, batch, out),
            Column::Thread => places::compute(recording, OfPlace::Thread, batch, out),
            Column::Command => places::compute(recording, OfPlace::Command, batch, out),
            Column::Mapping => places::compute(recording, OfPlace::Mapping, batch, out),
            Column::MappingName => places::compute(recording, OfPlace::MappingName, batch, out),
            Column::MappingStart => places::compute(recording, OfPlace::MappingStart, batch, out),
            Column::MappingEnd => places::compute(recording, OfPlace::MappingEnd, batch, out),
            Column::Object => places::compute(recording, OfPlace::Object, batch, out),
            Column::Owner => places::compute(recording, OfPlace::Owner, batch, out),
            Column::OwnedLine => places::compute(recording, OfPlace::OwnedLine, batch, out),
            Column::LineBucket => places::compute(recording, OfPlace::LineBucket, batch, out),
            // These come from the file.
            Column::Time
            | Column::Cpu
            | Column::Pid
            | Column::Tid
            | Column::Ip
            | Column::Address
            | Column::Latency
            | Column::Period
            | Column::Access
            | Column::Home
            | Column::PageSize
            | Column::StackDepth
            | Column::InstructionLatency => {}
        }
    }
}

fn constant(batch: &Batch, out: &mut Vec<u64>, value: u64) {
    out.clear();
    out.resize(batch.len, value);
}
