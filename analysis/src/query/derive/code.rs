//! The columns that name a sample's instruction and its callers.

use foldhash::HashMap;
use itertools::{Itertools, izip};

use super::places::{find_mappings, questions};
use crate::model::name::Name;
use crate::model::sample::{Access, Batch, Column, Op, to_id};
use crate::model::sideband::FileId;
use crate::model::vector;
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

/// How many calls deep a function is taken to get between a sample and its interrupt.
const MAX_SKID_CALLS: usize = 2;

/// The columns that follow from a sample's instruction.
#[derive(Clone, Copy)]
pub enum OfCode {
    Module,
    Function,
    SourceLine,
    Stack,
    Instruction,
    Disassembly,
    Profile,
    Location,
    Type,
    Field,
    FieldSize,
    Writes,
}

/// What one thread has learnt about instructions. Each list is indexed by an instruction's number, and is filled
/// only once a column needs it, since that can open a binary. Separate lists keep each look-up in the cache.
pub struct CodeColumns<'a> {
    recording: &'a Recording,
    /// From a value of [`Column::Mapping`] and an address to the instruction's number.
    numbers: HashMap<(u64, u64), u32>,
    locations: Vec<Option<Location>>,
    modules: Vec<Option<Name>>,
    sites: Vec<Site>,
    instructions: Vec<Option<Name>>,
    disassemblies: Vec<Option<Name>>,
    profiles: Vec<[u32; 2]>,
    types: Vec<Typed>,
    /// Known only for those that were sampled as loads.
    modifies: Vec<Option<bool>>,
    /// The number of each row's instruction, once a column of the batch has needed it.
    pub rows: Vec<u64>,
    stacks: HashMap<Vec<u64>, Name>,
}

/// Extends a list to every instruction that has a location so far.
fn filled<'l, T>(list: &'l mut Vec<T>, locations: &[Option<Location>], find: impl Fn(Location) -> Option<T>) -> &'l [T]
where
    T: Default,
{
    list.extend(locations[list.len()..].iter().map(|location| location.and_then(&find).unwrap_or_default()));
    list
}

/// Replaces `out` with a value from each row's entry in `list`.
#[inline]
fn look_up<T>(rows: &[u64], list: &[T], out: &mut Vec<u64>, value: impl Fn(&T) -> u64) {
    out.clear();
    out.extend(rows.iter().map(|&row| value(&list[row as usize])));
}

impl<'a> CodeColumns<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self {
            recording,
            numbers: HashMap::default(),
            locations: Vec::new(),
            modules: Vec::new(),
            sites: Vec::new(),
            instructions: Vec::new(),
            disassemblies: Vec::new(),
            profiles: Vec::new(),
            types: Vec::new(),
            modifies: Vec::new(),
            rows: Vec::new(),
            stacks: HashMap::default(),
        }
    }

    pub fn compute(&mut self, column: OfCode, batch: &Batch, out: &mut Vec<u64>) {
        let mut rows = std::mem::take(&mut self.rows);
        if rows.is_empty() {
            self.find(questions(batch, [Column::Space], Column::Ip), &mut rows);
        }
        let name = |name: &Option<Name>| Name::to_column(*name);
        let accesses = &batch[Column::Access];
        match column {
            OfCode::Module => look_up(&rows, &self.modules, out, name),
            OfCode::Function => look_up(&rows, self.sites(), out, |site| name(&site.function)),
            OfCode::SourceLine => look_up(&rows, self.sites(), out, |site| name(&site.line)),
            OfCode::Stack => self.name_stacks(batch, &rows, out),
            OfCode::Instruction => look_up(&rows, self.instructions(), out, name),
            OfCode::Disassembly => look_up(&rows, self.disassemblies(), out, name),
            OfCode::Location => look_up(&rows, &self.locations, out, |&location| pack_location(location)),
            OfCode::Type => self.look_up_types(&rows, accesses, out, |typed| typed.ty),
            OfCode::Field => self.look_up_types(&rows, accesses, out, |typed| typed.field),
            OfCode::FieldSize => self.look_up_types(&rows, accesses, out, |typed| typed.field_size),
            OfCode::Profile => {
                let patterns = self.recording.patterns.get();
                let profiles = filled(&mut self.profiles, &self.locations, |at| Some(patterns?.ids(at)));
                let id = |(&row, &access)| profiles[row as usize][usize::from(has_wide_stride(Access(access)))];
                out.clear();
                out.extend(izip!(&rows, accesses).map(id).map(u64::from));
            }
            OfCode::Writes => {
                self.modifies.resize(self.locations.len(), None);
                out.clear();
                out.extend(izip!(&rows, accesses).map(|(&row, &access)| u64::from(self.writes(row, Access(access)))));
            }
        }
        self.rows = rows;
    }

    /// Replaces `out` with the number of each instruction.
    fn find(&mut self, instructions: Questions<1>, out: &mut Vec<u64>) {
        find_mappings(self.recording.spaces(), instructions, out);
        for (slot, &ip) in out.iter_mut().zip(instructions.addresses) {
            *slot = self.numbers.get(&(*slot, ip)).copied().unwrap_or_else(|| self.learn(*slot, ip)).into();
        }
    }

    fn name_stacks(&mut self, batch: &Batch, rows: &[u64], out: &mut Vec<u64>) {
        let depths = || batch[Column::StackDepth].iter().map(|&depth| depth as usize);
        let [space_ids, times] = [Column::Space, Column::Time].map(|column| {
            izip!(&batch[column], depths()).flat_map(|(&value, depth)| std::iter::repeat_n(value, depth)).collect_vec()
        });
        // A return address is just past its call.
        let calls = batch.frames.iter().map(|caller| caller.wrapping_sub(1)).collect_vec();
        let (mut callers, mut stack) = (Vec::new(), Vec::new());
        self.find(Questions { keys: [&space_ids], addresses: &calls, times: &times }, &mut callers);
        self.sites();
        out.clear();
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
    fn callers_before_interrupt<'s>(&self, sampled: u64, interrupted: &'s [u64]) -> &'s [u64] {
        let Some(function) = self.sites[sampled as usize].function else {
            return interrupted.get(1..).unwrap_or_default();
        };
        let mut innermost = interrupted.iter().take(MAX_SKID_CALLS + 1);
        match innermost.position(|&frame| self.sites[frame as usize].function == Some(function)) {
            Some(own_frame) => &interrupted[own_frame + 1..],
            None => interrupted,
        }
    }

    #[cold]
    fn learn(&mut self, mapping: u64, ip: u64) -> u32 {
        let (spaces, id) = (self.recording.spaces(), to_id(mapping).map(MappingId));
        let location = spaces.location(id, ip);
        let module = match (location, id) {
            // perf maps each of the kernel's modules under its own name.
            (Some(Location { module: ModuleId::KERNEL, .. }), Some(id)) => {
                Some(spaces.names.intern(FileId::named(&spaces.names.text(spaces.mapping(id).name)).base_name()))
            }
            _ => location.map(|location| spaces.modules[location.module.index()].name),
        };
        self.locations.push(location);
        self.modules.push(module);
        *self.numbers.entry((mapping, ip)).or_insert(self.locations.len() as u32 - 1)
    }

    fn sites(&mut self) -> &[Site] {
        filled(&mut self.sites, &self.locations, |at| Some(self.recording.symbols().site(at)))
    }

    fn instructions(&mut self) -> &[Option<Name>] {
        let (modules, names) = (&self.recording.spaces().modules, self.recording.names());
        let text = |at: Location| format!("{}+{:#x}", names.text(modules[at.module.index()].name), at.offset);
        filled(&mut self.instructions, &self.locations, |at| Some(Some(names.intern(&text(at)))))
    }

    fn disassemblies(&mut self) -> &[Option<Name>] {
        let (recording, names) = (self.recording, self.recording.names());
        let text = |at| recording.instruction(at).map(|info| names.intern(&info.disassembly));
        filled(&mut self.disassemblies, &self.locations, |at| Some(text(at)))
    }

    fn look_up_types(&mut self, rows: &[u64], accesses: &[u64], out: &mut Vec<u64>, value: impl Fn(&Typed) -> u64) {
        let table = self.recording.types.get();
        look_up(rows, filled(&mut self.types, &self.locations, |at| Some(table?.at(at))), out, value);
        // A timer sample that fell before an instruction was not at its data.
        vector::combine(
            out,
            accesses,
            |value, access| if Access::OP.of(access) == Op::Other as u64 { 0 } else { value },
        );
    }

    #[inline]
    fn writes(&mut self, code: u64, access: Access) -> bool {
        let (location, writes) = (&self.locations[code as usize], &mut self.modifies[code as usize]);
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
        let frame_name = |&code: &u64| match (self.sites[code as usize].inlined, self.modules[code as usize]) {
            (Some(functions), _) => names.text(functions).to_string(),
            (None, Some(module)) => format!("[{}]", names.text(module).trim_matches(['[', ']']).replace(';', ":")),
            (None, None) => "[unknown]".to_owned(),
        };
        let name = names.intern(&stack.iter().map(frame_name).collect::<Vec<_>>().join(";"));
        *self.stacks.entry(stack.to_vec()).or_insert(name)
    }
}
