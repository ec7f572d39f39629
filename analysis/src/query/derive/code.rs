//! The columns that name a sample's instruction and its callers.

use foldhash::HashMap;
use itertools::izip;

use crate::ids::Nanos;
use crate::name::Name;
use crate::recording::{FileId, Recording};
use crate::sample::{Batch, Column, from_id, to_id};
use crate::symbols::{Location, ModuleId, Site};
use crate::timeline::{Cursor, MappingId, SpaceId};

/// An instruction that a sample was at.
struct Code {
    location: Option<Location>,
    module: Option<Name>,
    /// Resolved when first needed, since that can open a binary.
    site: Option<Site>,
}

/// What one thread has learnt about instructions.
pub struct CodeColumns<'a> {
    recording: &'a Recording,
    /// From a value of [`Column::Mapping`] and an address to an index into `known`.
    index: HashMap<(u64, u64), u32>,
    known: Vec<Code>,
    /// Each row's index into `known`, once a column of the batch has needed it.
    pub rows: Vec<u32>,
    stacks: HashMap<Vec<u32>, Name>,
}

impl<'a> CodeColumns<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self { recording, index: HashMap::default(), known: Vec::new(), rows: Vec::new(), stacks: HashMap::default() }
    }

    pub fn compute(&mut self, column: Column, batch: &Batch, out: &mut Vec<u64>) {
        let (mut rows, mut cursor) = (std::mem::take(&mut self.rows), Cursor::default());
        let places = || izip!(&batch[Column::Space], &batch[Column::Time]);
        if rows.is_empty() {
            rows.resize(batch.len, 0);
            for (row, (&space, &time), &ip) in izip!(&mut rows, places(), &batch[Column::Ip]) {
                *row = self.find(&mut cursor, space, ip, time);
            }
        }
        out.clear();
        match column {
            Column::Module => out.extend(rows.iter().map(|&row| Name::to_column(self.known[row as usize].module))),
            Column::Function => out.extend(rows.iter().map(|&row| Name::to_column(self.site(row).function))),
            Column::SourceLine => out.extend(rows.iter().map(|&row| Name::to_column(self.site(row).line))),
            _ => {
                let mut stack = Vec::new();
                for (&row, (&space, &time), callers) in izip!(&rows, places(), batch.stacks()) {
                    // A return address is just past its call.
                    let calls = callers.iter().rev().map(|caller| caller.wrapping_sub(1));
                    stack.clear();
                    stack.extend(calls.map(|ip| self.find(&mut cursor, space, ip, time)).chain([row]));
                    out.push(Name::to_column(Some(self.stack_name(&stack))));
                }
            }
        }
        self.rows = rows;
    }

    #[inline(always)]
    fn find(&mut self, cursor: &mut Cursor, space: u64, ip: u64, time: Nanos) -> u32 {
        let recording = self.recording;
        let mapping = cursor.get(space, ip, time, |window| {
            from_id(recording.timeline().mapping_within(SpaceId(space as u32), ip, time, window).map(|id| id.0))
        });
        match self.index.get(&(mapping, ip)) {
            Some(&code) => code,
            None => self.learn(mapping, ip),
        }
    }

    #[cold]
    fn learn(&mut self, mapping: u64, ip: u64) -> u32 {
        let (timeline, id) = (self.recording.timeline(), to_id(mapping).map(MappingId));
        let location = timeline.location(id, ip);
        let module = match (location, id) {
            // perf maps each of the kernel's modules under its own name.
            (Some(Location { module: ModuleId::KERNEL, .. }), Some(id)) => {
                Some(Name::new(FileId::named(&timeline.mapping(id).name.text()).base_name()))
            }
            _ => location.map(|location| timeline.modules[location.module.index()].name),
        };
        self.known.push(Code { location, module, site: None });
        *self.index.entry((mapping, ip)).or_insert(self.known.len() as u32 - 1)
    }

    #[inline(always)]
    fn site(&mut self, code: u32) -> &Site {
        let Code { location, site, .. } = &mut self.known[code as usize];
        site.get_or_insert_with(|| location.map(|location| self.recording.symbols().site(location)).unwrap_or_default())
    }

    fn stack_name(&mut self, stack: &[u32]) -> Name {
        if let Some(&name) = self.stacks.get(stack) {
            return name;
        }
        let frame_name = |&code: &u32| match (self.site(code).inlined, self.known[code as usize].module) {
            (Some(functions), _) => functions.to_string(),
            (None, Some(module)) => format!("[{}]", module.text().trim_matches(['[', ']']).replace(';', ":")),
            (None, None) => "[unknown]".to_owned(),
        };
        let name = Name::new(&stack.iter().map(frame_name).collect::<Vec<_>>().join(";"));
        *self.stacks.entry(stack.to_vec()).or_insert(name)
    }
}
