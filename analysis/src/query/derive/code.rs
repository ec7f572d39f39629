//! The columns that name a sample's instruction.

use foldhash::HashMap;
use itertools::izip;
use strum::EnumCount;

use super::places::{find_mappings, questions};
use crate::model::name::Name;
use crate::model::sample::{Access, Batch, Column, Op, to_id};
use crate::model::sideband::FileId;
use crate::model::vector;
use crate::query::typed::FromColumn;
use crate::recording::Recording;
use crate::resolve::code_ids::{SampledCode, code_id, is_wide};
use crate::resolve::patterns::has_wide_stride;
use crate::resolve::spaces::{MappingId, Questions};
use crate::resolve::symbols::{Location, ModuleId};

/// How many bits of [`Column::CodeLocation`] hold the offset. Those above hold the module.
const OFFSET_BITS: u32 = 36;
/// Marks a value that has not been looked up.
const UNASKED: u64 = u64::MAX;

fn pack_location(location: Location) -> Option<u64> {
    let is_in_file = location.module != ModuleId::KERNEL && location.offset >> OFFSET_BITS == 0;
    is_in_file.then_some(u64::from(location.module.0) << OFFSET_BITS | location.offset)
}

impl FromColumn for Option<Location> {
    fn from_column(raw: u64) -> Self {
        let (module, offset) = (ModuleId((raw >> OFFSET_BITS) as u32), raw & ((1 << OFFSET_BITS) - 1));
        (raw != 0).then_some(Location { module, offset })
    }
}

/// What follows from a value of [`Column::CodeId`].
#[derive(Clone, Copy, EnumCount)]
pub enum OfCode {
    Module,
    Function,
    SourceLine,
    Instruction,
    Disassembly,
    Profile,
    Location,
    Type,
    Field,
    FieldSize,
    /// 1 if it writes what it loads.
    Modifies,
}

impl OfCode {
    /// As the column holds it. That can open a binary.
    pub fn value(self, recording: &Recording, id: u64) -> u64 {
        self.of(recording, recording.code_ids.get(id), id)
    }

    /// The same, given what the id stands for.
    pub fn of(self, recording: &Recording, SampledCode { location, module }: SampledCode, id: u64) -> u64 {
        let names = recording.names();
        let typed = |at| recording.types.get().map(|types| types.at(at)).unwrap_or_default();
        let name_at = |at: Location| {
            let module = names.text(recording.spaces().modules[at.module.index()].name);
            names.intern(&format!("{module}+{:#x}", at.offset))
        };
        location.map_or(0, |at| match self {
            Self::Module => Name::to_column(module),
            Self::Function => Name::to_column(recording.symbols().site(at).function),
            Self::SourceLine => Name::to_column(recording.symbols().site(at).line),
            Self::Instruction => Name::to_column(Some(name_at(at))),
            Self::Disassembly => Name::to_column(recording.instruction(at).map(|info| names.intern(&info.disassembly))),
            Self::Profile => recording.patterns.get().map_or(0, |all| all.ids(at)[usize::from(is_wide(id))].into()),
            Self::Location => pack_location(at).unwrap_or(0),
            Self::Type => typed(at).ty,
            Self::Field => typed(at).field,
            Self::FieldSize => typed(at).field_size,
            // Every source reports `add %rax,(%rdi)` as a load. Of a separate load and store, the load waits.
            Self::Modifies => {
                let info = recording.instruction(at);
                let operand = info.as_ref().and_then(|info| info.operand.as_ref());
                operand.is_some_and(|operand| operand.writes || operand.is_written_back).into()
            }
        })
    }
}

/// What one thread has learnt about instructions.
pub struct CodeColumns<'a> {
    recording: &'a Recording,
    /// From a value of [`Column::Mapping`] and an address to the instruction's number.
    numbers: HashMap<(u64, u64), u32>,
    /// By [`OfCode`] and id. Separate lists keep each look-up in the cache.
    values: [Vec<u64>; OfCode::COUNT],
}

impl<'a> CodeColumns<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self { recording, numbers: HashMap::default(), values: Default::default() }
    }

    /// Replaces `out` with [`Column::CodeId`].
    pub fn ids(&mut self, batch: &Batch, out: &mut Vec<u64>) {
        self.find(questions(batch, [Column::Space], Column::Ip), out);
        vector::combine(out, &batch[Column::Access], |id, access| id | code_id(0, has_wide_stride(Access(access))));
    }

    /// Replaces `out` with the id of each instruction, as if no stride were wide.
    pub fn find(&mut self, instructions: Questions<1>, out: &mut Vec<u64>) {
        find_mappings(self.recording.spaces(), instructions, out);
        for (slot, &ip) in out.iter_mut().zip(instructions.addresses) {
            let number = self.numbers.get(&(*slot, ip)).copied().unwrap_or_else(|| self.learn(*slot, ip));
            *slot = code_id(number, false);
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
        let number = self.recording.code_ids.number(SampledCode { location, module });
        *self.numbers.entry((mapping, ip)).or_insert(number)
    }

    #[inline]
    fn value(&mut self, of: OfCode, id: u64) -> u64 {
        let known = self.values[of as usize].get(id as usize).copied().filter(|&value| value != UNASKED);
        known.unwrap_or_else(|| self.ask(of, id))
    }

    #[cold]
    fn ask(&mut self, of: OfCode, id: u64) -> u64 {
        let (values, index) = (&mut self.values[of as usize], id as usize);
        values.resize(values.len().max(index + 1), UNASKED);
        values[index] = of.value(self.recording, id);
        values[index]
    }

    /// Replaces `out` with a value of each row's instruction.
    pub fn look_up(&mut self, of: OfCode, batch: &Batch, out: &mut Vec<u64>) {
        out.clear();
        out.extend(batch[Column::CodeId].iter().map(|&id| self.value(of, id)));
    }

    /// The same for a value of its data.
    pub fn look_up_data(&mut self, of: OfCode, batch: &Batch, out: &mut Vec<u64>) {
        self.look_up(of, batch, out);
        // A timer sample that fell before an instruction was not at its data.
        let at_data = |value, access| if Access::OP.of(access) == Op::Other as u64 { 0 } else { value };
        vector::combine(out, &batch[Column::Access], at_data);
    }

    /// Replaces `out` with [`Column::Writes`].
    pub fn writes(&mut self, batch: &Batch, out: &mut Vec<u64>) {
        out.clear();
        out.extend(izip!(&batch[Column::CodeId], &batch[Column::Access]).map(
            |(&id, &access)| match Access(access).op() {
                _ if Access(access).is_locked() => 1,
                Some(Op::Store | Op::Atomic) => 1,
                Some(Op::Load) => self.value(OfCode::Modifies, id),
                _ => 0,
            },
        ));
    }
}
