//! The columns that name a sample's instruction and its callers.

use foldhash::HashMap;
use itertools::{Itertools, izip};

use super::places::{find_mappings, questions};
use crate::model::name::Name;
use crate::model::sample::{Access, Batch, Column, Op, to_id};
use crate::model::sideband::FileId;
use crate::query::typed::FromColumn;
use crate::recording::Recording;
use crate::resolve::patterns::has_wide_stride;
use crate::resolve::spaces::{MappingId, Questions};
use crate::resolve::symbols::{Location, ModuleId, Site};
use crate::resolve::type_table::Typed;

/// How many bits of [`Column::CodeLocation`] hold the offset. Those above hold the module.
const OFFSET_BITS: u32 = 36;

fn pack_location(location: Option<Location>) -> u64 {
    let in_file = location.filter(|at| at.module != ModuleId::KERNEL && at.offset >> OFFSET_BITS == 0);
    in_file.map_or(0, |at| u64::from(at.module.0) << OFFSET_BITS | at.offset)
}

/// What a value of [`Column::CodeLocation`] stands for.
pub fn unpack_location(value: u64) -> Option<Location> {
    let (module, offset) = (ModuleId((value >> OFFSET_BITS) as u32), value & ((1 << OFFSET_BITS) - 1));
    (value != 0).then_some(Location { module, offset })
}

impl FromColumn for Option<Location> {
    fn from_column(raw: u64) -> Self {
        unpack_location(raw)
    }
}

/// An instruction that a sample was at.
struct Code {
    location: Option<Location>,
    module: Option<Name>,
    /// Resolved when first needed, since that can open a binary.
    site: Option<Site>,
    /// The values of [`Column::Instruction`] and [`Column::Disassembly`], once they are needed.
    texts: Option<[u64; 2]>,
    /// The ids of its profiles, once they are needed.
    profiles: Option<[u32; 2]>,
    /// Its type and whether it writes, once they are needed.
    typed: Option<Typed>,
    writes: Option<bool>,
}

/// How many calls deep a function is taken to get between a sample and its interrupt.
const MAX_SKID_CALLS: usize = 2;

/// What one thread has learnt about instructions.
pub struct CodeColumns<'a> {
    recording: &'a Recording,
    /// From a value of [`Column::Mapping`] and an address to an index into `known`.
    index: HashMap<(u64, u64), u64>,
    known: Vec<Code>,
    /// Each row's index into `known`, once a column of the batch has needed it.
    pub rows: Vec<u64>,
    stacks: HashMap<Vec<u64>, Name>,
}

impl<'a> CodeColumns<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self { recording, index: HashMap::default(), known: Vec::new(), rows: Vec::new(), stacks: HashMap::default() }
    }

    pub fn compute(&mut self, column: Column, batch: &Batch, out: &mut Vec<u64>) {
        let mut rows = std::mem::take(&mut self.rows);
        if rows.is_empty() {
            self.find(questions(batch, [Column::Space], Column::Ip), &mut rows);
        }
        out.clear();
        match column {
            Column::Module => out.extend(rows.iter().map(|&row| Name::to_column(self.known[row as usize].module))),
            Column::Function => out.extend(rows.iter().map(|&row| Name::to_column(self.site(row).function))),
            Column::Instruction => out.extend(rows.iter().map(|&row| self.texts(row)[0])),
            Column::Disassembly => out.extend(rows.iter().map(|&row| self.texts(row)[1])),
            Column::Profile => {
                out.extend(
                    izip!(&rows, &batch[Column::Access]).map(|(&row, &access)| self.profile(row, Access(access))),
                );
            }
            Column::CodeLocation => {
                out.extend(rows.iter().map(|&row| pack_location(self.known[row as usize].location)))
            }
            Column::Type => out.extend(self.types(&rows, batch).map(|typed| typed.ty)),
            Column::Field => out.extend(self.types(&rows, batch).map(|typed| typed.field)),
            Column::FieldSize => out.extend(self.types(&rows, batch).map(|typed| typed.field_size)),
            Column::Writes => {
                let accesses = izip!(&rows, &batch[Column::Access]);
                out.extend(accesses.map(|(&row, &access)| u64::from(self.writes(row, Access(access)))));
            }
            Column::SourceLine => out.extend(rows.iter().map(|&row| Name::to_column(self.site(row).line))),
            _ => self.name_stacks(batch, &rows, out),
        }
        self.rows = rows;
    }

    /// Replaces `out` with an index into `known` for each instruction.
    fn find(&mut self, instructions: Questions<1>, out: &mut Vec<u64>) {
        find_mappings(self.recording.timeline(), instructions, out);
        for (slot, &ip) in out.iter_mut().zip(instructions.addresses) {
            *slot = self.index.get(&(*slot, ip)).copied().unwrap_or_else(|| self.learn(*slot, ip));
        }
    }

    fn name_stacks(&mut self, batch: &Batch, rows: &[u64], out: &mut Vec<u64>) {
        let depths = || batch[Column::StackDepth].iter().map(|&depth| depth as usize);
        let [spaces, times] = [Column::Space, Column::Time].map(|column| {
            izip!(&batch[column], depths()).flat_map(|(&value, depth)| std::iter::repeat_n(value, depth)).collect_vec()
        });
        // A return address is just past its call.
        let calls = batch.frames.iter().map(|caller| caller.wrapping_sub(1)).collect_vec();
        let (mut callers, mut stack) = (Vec::new(), Vec::new());
        self.find(Questions { keys: [&spaces], addresses: &calls, times: &times }, &mut callers);
        let mut callers = callers.as_slice();
        let mut frames = batch.frames.as_slice();
        for (&row, &ip, depth) in izip!(rows, &batch[Column::Ip], depths()) {
            let mut own_callers = callers.split_off(..depth).unwrap_or_default();
            if frames.split_off(..depth).unwrap_or_default().first() == Some(&ip) {
                own_callers = self.callers_before_interrupt(row, own_callers.get(1..).unwrap_or_default());
            }
            stack.clear();
            stack.extend(own_callers.iter().rev().chain([&row]));
            out.push(Name::to_column(Some(self.stack_name(&stack))));
        }
    }

    /// The callers of a sampled instruction, from the stack of an interrupt that came a little later. By then its
    /// function may have called others, or returned.
    fn callers_before_interrupt<'s>(&mut self, sampled: u64, interrupted: &'s [u64]) -> &'s [u64] {
        let Some(function) = self.site(sampled).function else { return interrupted.get(1..).unwrap_or_default() };
        let mut innermost = interrupted.iter().take(MAX_SKID_CALLS + 1);
        match innermost.position(|&frame| self.site(frame).function == Some(function)) {
            Some(own_frame) => &interrupted[own_frame + 1..],
            None => interrupted,
        }
    }

    #[cold]
    fn learn(&mut self, mapping: u64, ip: u64) -> u64 {
        let (timeline, id) = (self.recording.timeline(), to_id(mapping).map(MappingId));
        let location = timeline.location(id, ip);
        let module = match (location, id) {
            // perf maps each of the kernel's modules under its own name.
            (Some(Location { module: ModuleId::KERNEL, .. }), Some(id)) => {
                Some(timeline.names.intern(FileId::named(&timeline.names.text(timeline.mapping(id).name)).base_name()))
            }
            _ => location.map(|location| timeline.modules[location.module.index()].name),
        };
        self.known.push(Code { location, module, site: None, texts: None, profiles: None, typed: None, writes: None });
        *self.index.entry((mapping, ip)).or_insert(self.known.len() as u64 - 1)
    }

    #[inline(always)]
    fn site(&mut self, code: u64) -> &Site {
        let Code { location, site, .. } = &mut self.known[code as usize];
        site.get_or_insert_with(|| location.map(|location| self.recording.symbols().site(location)).unwrap_or_default())
    }

    fn texts(&mut self, code: u64) -> [u64; 2] {
        let Code { location, texts, .. } = &mut self.known[code as usize];
        let (recording, names) = (self.recording, self.recording.names());
        *texts.get_or_insert_with(|| {
            let Some(location) = *location else { return [0; 2] };
            let module = names.text(recording.timeline().modules[location.module.index()].name);
            let disassembly = recording.instruction(location).map(|info| names.intern(&info.disassembly));
            [Some(names.intern(&format!("{module}+{:#x}", location.offset))), disassembly].map(Name::to_column)
        })
    }

    #[inline]
    fn profile(&mut self, code: u64, access: Access) -> u64 {
        let Code { location, profiles, .. } = &mut self.known[code as usize];
        let ids = profiles.get_or_insert_with(|| {
            self.recording.patterns.get().zip(*location).map(|(all, location)| all.ids(location)).unwrap_or_default()
        });
        ids[usize::from(has_wide_stride(access))].into()
    }

    /// A timer sample that fell before an instruction was not at its data.
    fn types(&mut self, rows: &[u64], batch: &Batch) -> impl Iterator<Item = Typed> {
        izip!(rows, &batch[Column::Access]).map(|(&row, &access)| match Access(access).op() {
            Some(Op::Other) => Typed::default(),
            _ => self.typed(row),
        })
    }

    #[inline]
    fn typed(&mut self, code: u64) -> Typed {
        let Code { location, typed, .. } = &mut self.known[code as usize];
        *typed.get_or_insert_with(|| {
            self.recording.types.get().zip(*location).map(|(all, location)| all.at(location)).unwrap_or_default()
        })
    }

    #[inline]
    fn writes(&mut self, code: u64, access: Access) -> bool {
        let Code { location, writes, .. } = &mut self.known[code as usize];
        // Every source reports `add %rax,(%rdi)` as a load, and of a separate load and store it is the load that waits.
        let modifies =
            || self.recording.instruction((*location)?)?.operand.as_ref().map(|it| it.writes || it.is_written_back);
        access.is_locked()
            || matches!(access.op(), Some(Op::Store | Op::Atomic))
            || access.op() == Some(Op::Load) && *writes.get_or_insert_with(|| modifies() == Some(true))
    }

    fn stack_name(&mut self, stack: &[u64]) -> Name {
        if let Some(&name) = self.stacks.get(stack) {
            return name;
        }
        let names = self.recording.names();
        let frame_name = |&code: &u64| match (self.site(code).inlined, self.known[code as usize].module) {
            (Some(functions), _) => names.text(functions).to_string(),
            (None, Some(module)) => format!("[{}]", names.text(module).trim_matches(['[', ']']).replace(';', ":")),
            (None, None) => "[unknown]".to_owned(),
        };
        let name = names.intern(&stack.iter().map(frame_name).collect::<Vec<_>>().join(";"));
        *self.stacks.entry(stack.to_vec()).or_insert(name)
    }
}
