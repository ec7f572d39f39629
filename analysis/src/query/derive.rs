//! Computes the derived columns of a batch. Each is defined here, once.

use foldhash::HashMap;
use strum::IntoEnumIterator;

use crate::footprint::Footprint;
use crate::ids::{LINE_BYTES, Nanos, NodeId, PAGE_BYTES, VirtAddr};
use crate::memo::{Memo, SPREAD};
use crate::name::Name;
use crate::recording::{FileId, Recording, Source};
use crate::sample::{Access, Batch, Column, Columns, Level, Reach, from_id, to_id};
use crate::symbols::{Location, ModuleId, Site};
use crate::timeline::{Mapping, MappingId, SpaceId};

/// How many values [`Column::LineBucket`] takes.
pub(crate) const LINE_BUCKETS: u64 = 1 << 10;

/// The columns that a derived column is computed from.
fn inputs(column: Column, source: Source) -> &'static [Column] {
    use Column::*;
    match column {
        Elapsed => &[Time],
        Interval => &[Elapsed],
        Op | Level | Snoop | Tlb | Ambiguous => &[Access],
        Page | Line if source == Source::Timer => &[Address, Access],
        Addressed | Page | Line => &[Address],
        CpuNode => &[Cpu],
        Locality => &[CpuNode, Home],
        Space => &[Pid, Time],
        Process => &[Space],
        Thread | Command => &[Pid, Tid, Time],
        Module | Function | SourceLine => &[Space, Ip],
        Stack => &[Space, Ip, StackDepth],
        Mapping => &[Space, Address],
        MappingName | MappingStart | MappingEnd | Object | Owner | OwnedLine => &[Mapping],
        ObjectName => &[Object],
        LineBucket => &[Owner, OwnedLine],
        Reach if source == Source::Timer => &Footprint::COLUMNS,
        Reach => &[Level],
        _ => &[],
    }
}

/// Runs the passes that some columns need beforehand. A thread of a scan must not start another.
pub(super) fn prepare(recording: &Recording, columns: Columns) {
    if columns.contains(Column::Reach) && recording.header.source == Source::Timer {
        recording.footprint.get_or_init(|| Footprint::estimate(recording));
    }
}

/// An instruction that a sample was at.
struct Code {
    location: Option<Location>,
    module: Option<Name>,
    /// Resolved when first needed, since that can open a binary.
    site: Option<Site>,
}

/// What one thread has learnt about instructions.
struct CodeCache<'a> {
    recording: &'a Recording,
    index: HashMap<(Option<MappingId>, u64), u32>,
    known: Vec<Code>,
}

impl CodeCache<'_> {
    #[inline]
    fn find(&mut self, mapping: Option<MappingId>, ip: u64) -> u32 {
        *self.index.entry((mapping, ip)).or_insert_with(|| {
            let timeline = self.recording.timeline();
            let location = timeline.location(mapping, ip);
            let module = match (location, mapping) {
                // perf maps each of the kernel's modules under its own name.
                (Some(Location { module: ModuleId::KERNEL, .. }), Some(id)) => {
                    Some(Name::new(FileId::named(&timeline.mapping(id).name.text()).base_name()))
                }
                _ => location.map(|location| timeline.modules[location.module.index()].name),
            };
            self.known.push(Code { location, module, site: None });
            self.known.len() as u32 - 1
        })
    }

    #[inline]
    fn site(&mut self, code: u32) -> Site {
        let Code { location, site, .. } = &mut self.known[code as usize];
        *site
            .get_or_insert_with(|| location.map(|location| self.recording.symbols().site(location)).unwrap_or_default())
    }

    fn frame_name(&mut self, code: u32) -> String {
        match (self.site(code).inlined, self.known[code as usize].module) {
            (Some(functions), _) => functions.to_string(),
            (None, Some(module)) => format!("[{}]", module.text().trim_matches(['[', ']']).replace(';', ":")),
            (None, None) => "[unknown]".to_owned(),
        }
    }
}

pub(super) struct Deriver<'a> {
    recording: &'a Recording,
    index: usize,
    interval: Nanos,
    /// Those that were asked for, and all that they need.
    pub columns: Columns,
    /// By the value of [`Column::Cpu`].
    cpu_nodes: Vec<u64>,
    localities: Memo<u64>,
    object_names: Memo<Option<Name>>,
    code: CodeCache<'a>,
    /// Each row's index into `code`, once a column of the batch has needed it.
    code_rows: Vec<u32>,
    stacks: HashMap<Vec<u32>, Name>,
}

impl<'a> Deriver<'a> {
    pub fn new(recording: &'a Recording, index: usize, wanted: Columns, interval: Nanos) -> Self {
        let with_inputs = |columns: Columns, column| match columns.contains(column) {
            true => columns | Columns::of(inputs(column, recording.header.source)),
            false => columns,
        };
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
        Self {
            recording,
            index,
            interval: interval.max(1),
            columns: Column::iter().rev().fold(wanted, with_inputs),
            cpu_nodes,
            localities: Memo::default(),
            object_names: Memo::default(),
            code: CodeCache { recording, index: HashMap::default(), known: Vec::new() },
            code_rows: Vec::new(),
            stacks: HashMap::default(),
        }
    }

    pub fn derive(&mut self, batch: &mut Batch) {
        self.code_rows.clear();
        for column in self.columns.derived().iter() {
            let mut values = std::mem::take(&mut batch[column]);
            values.clear();
            self.compute(column, batch, &mut values);
            batch[column] = values;
        }
    }

    fn compute(&mut self, column: Column, batch: &Batch, out: &mut Vec<u64>) {
        /// Fills `out` from some columns of each row.
        macro_rules! each {
            (|$($value:ident: $input:ident),+| $result:expr) => {
                out.extend(itertools::izip!($(batch[Column::$input].iter().copied()),+).map(#[allow(unused_parens)] |($($value),+)| $result))
            };
        }
        let recording = self.recording;
        let header = &recording.header;
        let unit = |address: u64, bytes: u64| if address == 0 { 0 } else { address - address % bytes + 1 };
        let id = |value: u64| (value as u32).wrapping_sub(1);
        match column {
            Column::Recording => out.resize(batch.len, self.index as u64),
            Column::Host => out.resize(batch.len, Name::to_column(header.host.as_deref().map(Name::new))),
            Column::Rank => out.resize(batch.len, from_id(header.rank)),
            Column::Elapsed => {
                each!(|time: Time| header.start.map_or(0, |start| time.saturating_sub(start).saturating_add(1)))
            }
            Column::Interval => each!(|elapsed: Elapsed| elapsed - elapsed.saturating_sub(1) % self.interval),
            Column::Op => each!(|access: Access| Access::OP.of(access)),
            Column::Level => each!(|access: Access| Access::LEVEL.of(access)),
            Column::Snoop => each!(|access: Access| Access::SNOOP.of(access)),
            Column::Tlb => each!(|access: Access| Access::TLB.of(access)),
            Column::Ambiguous => each!(|access: Access| Access::AMBIGUOUS.of(access)),
            Column::Addressed => each!(|address: Address| u64::from(address != 0)),
            Column::Page | Column::Line if header.source == Source::Timer => {
                let bytes = if column == Column::Page { PAGE_BYTES } else { LINE_BYTES };
                each!(|address: Address, access: Access| if Access(access).is_base_only() {
                    0
                } else {
                    unit(address, bytes)
                });
            }
            Column::Page => each!(|address: Address| unit(address, PAGE_BYTES)),
            Column::Line => each!(|address: Address| unit(address, LINE_BYTES)),
            Column::CpuNode => each!(|cpu: Cpu| self.cpu_nodes.get(cpu as usize).copied().unwrap_or(0)),
            Column::Locality => each!(|from: CpuNode, home: Home| self.localities.get(from << 32 ^ home, || {
                let locality =
                    to_id(home).and_then(|home| header.topology.locality(to_id(from).map(NodeId), NodeId(home)));
                from_id(locality.map(|locality| locality as u32))
            })),
            Column::Reach => {
                match (header.source, recording.footprint.get()) {
                    (Source::Faults, _) => out.resize(batch.len, Reach::Memory as u64),
                    (Source::Timer, Some(footprint)) => out.extend((0..batch.len).map(|row| {
                        Footprint::load(recording, batch, row).map_or(0, |load| footprint.reach(&load) as u64)
                    })),
                    _ => {
                        let by_level: [u64; 32] = std::array::from_fn(|level| {
                            Level::from_repr(level as u64).map_or(0, |level| level.reach() as u64)
                        });
                        each!(|level: Level| by_level[level as usize % 32]);
                    }
                }
            }
            Column::Module | Column::Function | Column::SourceLine | Column::Stack => {
                self.compute_code(column, batch, out)
            }
            _ => {
                let timeline = recording.timeline();
                let tasks = &timeline.tasks;
                let mapping = |value: u64| to_id(value).map(|id| timeline.mapping(MappingId(id)));
                match column {
                    Column::Space => each!(|pid: Pid, time: Time| u64::from(tasks.space(id(pid), time).0)),
                    Column::Process => {
                        each!(|pid: Pid, space: Space| pid << 32
                            | Name::to_column(tasks.process_name(SpaceId(space as u32))))
                    }
                    Column::Thread => each!(|pid: Pid, tid: Tid, time: Time| tid << 32
                        | Name::to_column(tasks.thread_name(id(pid), id(tid), time))),
                    Column::Command => {
                        each!(|pid: Pid, tid: Tid, time: Time| Name::to_column(tasks.command(id(pid), id(tid), time)))
                    }
                    Column::Mapping => each!(|space: Space, address: Address, time: Time| {
                        from_id(
                            timeline
                                .mapping_at(SpaceId(space as u32), address, time)
                                .filter(|_| address != 0)
                                .map(|id| id.0),
                        )
                    }),
                    Column::MappingName => {
                        let kernel = Name::new(FileId::KERNEL);
                        each!(|id: Mapping, address: Address| {
                            Name::to_column(
                                mapping(id)
                                    .map(|mapping| mapping.name)
                                    .or(VirtAddr(address).is_kernel().then_some(kernel)),
                            )
                        });
                    }
                    Column::MappingStart => each!(|id: Mapping| mapping(id).map_or(0, |mapping| mapping.range.start)),
                    Column::MappingEnd => each!(|id: Mapping| mapping(id).map_or(0, |mapping| mapping.range.end)),
                    Column::Object => {
                        let (objects, names) = (recording.objects(), (timeline, recording.symbols()));
                        each!(|space: Space, id: Mapping, address: Address, time: Time| {
                            objects
                                .at(names, SpaceId(space as u32), to_id(id).map(MappingId), address, time)
                                .unwrap_or(0)
                        });
                    }
                    Column::ObjectName => each!(|object: Object| {
                        Name::to_column(
                            self.object_names.get(object, || recording.object(object).map(|object| object.name)),
                        )
                    }),
                    Column::Owner => each!(|pid: Pid, space: Space, id: Mapping, address: Address| owner(
                        pid,
                        space,
                        mapping(id),
                        address
                    )),
                    Column::OwnedLine => each!(|id: Mapping, address: Address| {
                        let shared = mapping(id).filter(|mapping| mapping.shared.is_some());
                        let within = shared.map_or(address, |mapping| {
                            address.wrapping_sub(mapping.range.start).wrapping_add(mapping.offset)
                        });
                        if address == 0 { 0 } else { within / LINE_BYTES + 1 }
                    }),
                    Column::LineBucket => each!(|owner: Owner, line: OwnedLine| {
                        (owner.wrapping_mul(SPREAD) ^ line).wrapping_mul(SPREAD) >> (u64::BITS - LINE_BUCKETS.ilog2())
                    }),
                    stored => unreachable!("{stored:?} is not derived"),
                }
            }
        }
    }

    fn compute_code(&mut self, column: Column, batch: &Batch, out: &mut Vec<u64>) {
        let (timeline, code) = (self.recording.timeline(), &mut self.code);
        let places = itertools::izip!(&batch[Column::Space], &batch[Column::Time])
            .map(|(&space, &time)| (SpaceId(space as u32), time));
        if self.code_rows.is_empty() {
            let found = places
                .clone()
                .zip(&batch[Column::Ip])
                .map(|((space, time), &ip)| code.find(timeline.mapping_at(space, ip, time), ip));
            self.code_rows.extend(found);
        }
        let rows = self.code_rows.iter().copied();
        match column {
            Column::Module => out.extend(rows.map(|row| Name::to_column(code.known[row as usize].module))),
            Column::Function => out.extend(rows.map(|row| Name::to_column(code.site(row).function))),
            Column::SourceLine => out.extend(rows.map(|row| Name::to_column(code.site(row).line))),
            _ => {
                let mut stack = Vec::new();
                for (row, (space, time), callers) in itertools::izip!(rows, places, batch.stacks()) {
                    // A return address is just past its call.
                    let calls = callers.iter().rev().map(|caller| caller.wrapping_sub(1));
                    stack.clear();
                    stack.extend(calls.map(|ip| code.find(timeline.mapping_at(space, ip, time), ip)).chain([row]));
                    let name = self.stacks.get(&stack).copied().unwrap_or_else(|| {
                        let name =
                            Name::new(&stack.iter().map(|&frame| code.frame_name(frame)).collect::<Vec<_>>().join(";"));
                        *self.stacks.entry(stack.clone()).or_insert(name)
                    });
                    out.push(Name::to_column(Some(name)));
                }
            }
        }
    }
}

/// See [`Column::Owner`]. The two highest bits say which kind the rest numbers.
#[inline]
fn owner(pid: u64, space: u64, mapping: Option<&Mapping>, address: u64) -> u64 {
    match mapping.and_then(|mapping| mapping.shared) {
        _ if VirtAddr(address).is_kernel() => 1 << 62,
        Some(shared) => 2 << 62 | u64::from(shared),
        // Processes that the notes do not mention have one space, but not one memory.
        None if space == u64::from(SpaceId::UNKNOWN.0) => 3 << 62 | pid,
        None => space,
    }
}
