//! What is known of the registers at one point in the code, and how an instruction changes it, forwards and backwards.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::resolve::code::step::{Operand, Step, condition_holds, slot};

const DIRECTION_FLAG: u64 = 1 << 10;
const RAX: usize = 0;
const RDX: usize = 2;
const RSP: usize = 4;
const RBP: usize = 5;
const RSI: usize = 6;
const RDI: usize = 7;

/// The registers at one point in the code. `None` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    /// By [`slot`].
    pub general: [Option<u64>; 16],
    /// As sampled. Steps do not change them.
    pub flags: u64,
    /// Whether their conditions hold at this point too, since no step on the way has set them.
    pub has_conditions: bool,
    /// A position in the code plus this is its address.
    pub code_start: u64,
    /// The base of the FS segment.
    pub thread_pointer: Option<u64>,
}

/// Reads a number at an operand's address.
pub type Peek<'a> = &'a dyn Fn(&Operand, u64) -> Option<u64>;

/// What is known of memory.
#[derive(Default)]
pub struct Memory<'a> {
    /// What steps have stored: address, size and value. Unoptimised code keeps every variable in memory.
    stored: Vec<(u64, usize, u64)>,
    peek: Option<Peek<'a>>,
}

impl<'a> Memory<'a> {
    pub fn seen_through(peek: Peek<'a>) -> Self {
        Self { stored: Vec::new(), peek: Some(peek) }
    }

    fn load(&self, place: &Operand, address: u64) -> Option<u64> {
        let stored = self.stored.iter().find(|&&(start, bytes, _)| (start, bytes) == (address, place.bytes));
        stored.map(|&(.., value)| value).or_else(|| self.peek?(place, address))
    }

    fn store(&mut self, address: Option<u64>, bytes: usize, value: Option<u64>) {
        let is_apart = |start: u64, &(other, other_bytes, _): &(u64, usize, u64)| {
            other.wrapping_sub(start) >= bytes as u64 && start.wrapping_sub(other) >= other_bytes as u64
        };
        // A size of 0 is a string's, which could be any.
        self.stored.retain(|entry| bytes > 0 && address.is_some_and(|start| is_apart(start, entry)));
        self.stored.extend(address.zip(value).map(|(address, value)| (address, bytes, value)));
    }
}

fn truncated(value: u64, bytes: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * bytes.clamp(1, 8))
}

fn signed(value: u64, bytes: usize) -> i64 {
    let unused = 64 - 8 * bytes.clamp(1, 8);
    (value << unused) as i64 >> unused
}

fn operand_bytes(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    }
}

impl Registers {
    pub(super) fn get(&self, register: Register) -> Option<u64> {
        match register {
            Register::None => Some(0),
            Register::RIP => Some(self.code_start),
            Register::AH | Register::CH | Register::DH | Register::BH => {
                Some(self.general[slot(register)?]? >> 8 & 0xff)
            }
            _ => Some(truncated(self.general[slot(register)?]?, register.size())),
        }
    }

    pub(super) fn address(&self, place: &Operand) -> Option<u64> {
        let segment = match place.segment {
            Register::FS => self.thread_pointer?,
            Register::GS => return None,
            _ => 0,
        };
        let indexed = self.get(place.index)?.wrapping_mul(place.scale);
        let offset = self.get(place.base)?.wrapping_add(indexed).wrapping_add(place.displacement);
        Some(segment.wrapping_add(truncated(offset, if place.is_32_bit { 4 } else { 8 })))
    }

    fn operand(&self, step: &Step, operand: u32, memory: &Memory) -> Option<u64> {
        match step.instruction.op_kind(operand) {
            OpKind::Register => self.get(step.instruction.op_register(operand)),
            OpKind::Memory => step.loads.and_then(|place| memory.load(&place, self.address(&place)?)),
            _ => step.instruction.try_immediate(operand).ok(),
        }
    }

    /// The new value of the first operand, for the arithmetic that compilers use in addresses.
    fn result(&self, step: &Step, memory: &Memory) -> Option<u64> {
        use Mnemonic::*;
        let instruction = &step.instruction;
        let operand = |number| self.operand(step, number, memory);
        // The inputs are the last two operands, whether there are two or three.
        let last = instruction.op_count().checked_sub(1)?;
        let (left, right) = (|| operand(last.checked_sub(1)?), || operand(last));
        let bytes = operand_bytes(instruction, 0);
        let count = || Some(right()? as u32 & if bytes == 8 { 63 } else { 31 });
        let is_with_itself = last == 1
            && instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        let value = match instruction.mnemonic() {
            Mov | Movzx => right()?,
            // Only a conditional move has a condition and two operands.
            _ if let Some(moves) = condition_holds(instruction, self.flags).filter(|_| last == 1) => {
                if moves { right() } else { left() }.filter(|_| self.has_conditions)?
            }
            Movsx | Movsxd => signed(right()?, operand_bytes(instruction, 1)) as u64,
            Lea => self.address(&Operand { segment: Register::None, ..Operand::explicit(instruction) })?,
            Xor | Sub if is_with_itself => 0,
            Add => left()?.wrapping_add(right()?),
            Sub => left()?.wrapping_sub(right()?),
            Imul => left()?.wrapping_mul(right()?),
            And => left()? & right()?,
            Andn => !left()? & right()?,
            Or => left()? | right()?,
            Xor => left()? ^ right()?,
            Inc => right()?.wrapping_add(1),
            Dec => right()?.wrapping_sub(1),
            Neg => right()?.wrapping_neg(),
            Not => !right()?,
            Shl | Sal | Shlx => left()? << count()?,
            Shr | Shrx => left()? >> count()?,
            Sar | Sarx => (signed(left()?, bytes) >> count()?) as u64,
            _ => return None,
        };
        Some(truncated(value, bytes))
    }

    /// What a step that sets the flags compares with 0: the difference of a comparison's operands, or else its result.
    pub(super) fn tested(&self, step: &Step, memory: &Memory) -> Option<i64> {
        let operand = |number| self.operand(step, number, memory);
        let value = match step.instruction.mnemonic() {
            Mnemonic::Cmp => operand(0)?.wrapping_sub(operand(1)?),
            Mnemonic::Test => operand(0)? & operand(1)?,
            _ => self.result(step, memory)?,
        };
        Some(signed(value, operand_bytes(&step.instruction, 0)))
    }

    /// RAX and RDX after an unsigned multiplication or division, which is how a remainder is taken.
    fn wide_result(&self, step: &Step, memory: &Memory) -> Option<[u64; 2]> {
        let bytes = Some(operand_bytes(&step.instruction, 0)).filter(|&bytes| bytes >= 4)?;
        let half = |slot: usize| Some(u128::from(truncated(self.general[slot]?, bytes)));
        let operand = u128::from(self.operand(step, 0, memory)?);
        let halves = if step.instruction.mnemonic() == Mnemonic::Mul {
            let product = half(RAX)? * operand;
            [product, product >> (8 * bytes)]
        } else {
            let dividend = half(RDX)? << (8 * bytes) | half(RAX)?;
            [dividend.checked_div(operand)?, dividend % operand]
        };
        Some(halves.map(|half| truncated(half as u64, bytes)))
    }

    /// What is known once `step` has run.
    pub(super) fn after(&self, step: &Step, memory: &mut Memory) -> Self {
        let instruction = &step.instruction;
        let mut after = self.without_results(step);
        let result = self.result(step, memory);
        match (instruction.mnemonic(), slot(instruction.op0_register())) {
            (Mnemonic::Cdqe, _) => after.general[RAX] = self.general[RAX].map(|value| signed(value, 4) as u64),
            (Mnemonic::Mul | Mnemonic::Div, _) => {
                let halves = self.wide_result(step, memory);
                [after.general[RAX], after.general[RDX]] = [0, 1].map(|half| Some(halves?[half]));
            }
            // A narrower result leaves the rest of its register as it was.
            (_, Some(slot)) if step.written.contains(slot) && instruction.op0_register().size() >= 4 => {
                after.general[slot] = result;
            }
            _ => {}
        }
        if let Some(place) = step.stores {
            memory.store(self.address(&place), place.bytes, result);
        }
        after
    }

    /// What is known of the moment before `step` ran.
    pub(super) fn before(&self, step: &Step) -> Self {
        let instruction = &step.instruction;
        let mut before = self.without_results(step);
        let mut undo =
            |slot: usize, added: u64| before.general[slot] = self.general[slot].map(|now| now.wrapping_sub(added));
        let target = Some(instruction.op0_register()).filter(|register| register.is_gpr64()).and_then(slot);
        let source = || match instruction.op1_kind() {
            OpKind::Register if slot(instruction.op1_register()) == target => None,
            _ => self.operand(step, 1, &Memory::default()).filter(|_| step.loads.is_none()),
        };
        match (instruction.mnemonic(), target) {
            _ if instruction.is_string_instruction() => {
                let bytes = instruction.memory_size().size() as u64;
                let added = if self.flags & DIRECTION_FLAG == 0 { bytes } else { bytes.wrapping_neg() };
                [RSI, RDI].into_iter().filter(|&slot| step.written.contains(slot)).for_each(|slot| undo(slot, added));
            }
            (Mnemonic::Push | Mnemonic::Pop, _) if target != Some(RSP) => {
                undo(RSP, i64::from(instruction.stack_pointer_increment()) as u64);
            }
            (Mnemonic::Leave, _) => before.general[RBP] = self.general[RSP].map(|now| now.wrapping_sub(8)),
            (Mnemonic::Add, Some(target)) => source().into_iter().for_each(|added| undo(target, added)),
            (Mnemonic::Sub, Some(target)) => source().into_iter().for_each(|taken| undo(target, taken.wrapping_neg())),
            (Mnemonic::Inc, Some(target)) => undo(target, 1),
            (Mnemonic::Dec, Some(target)) => undo(target, u64::MAX),
            // A copy that survives tells what the original was.
            (Mnemonic::Mov, Some(target)) if instruction.op1_register().is_gpr64() => {
                let original = &mut before.general[instruction.op1_register().number()];
                *original = original.or(self.general[target]);
            }
            (Mnemonic::Lea, Some(target))
                if instruction.memory_base().is_gpr64() && instruction.memory_index() == Register::None =>
            {
                let base = &mut before.general[instruction.memory_base().number()];
                *base = base.or(self.general[target].map(|sum| sum.wrapping_sub(instruction.memory_displacement64())));
            }
            _ => {}
        }
        before
    }

    fn without_results(&self, step: &Step) -> Self {
        let mut rest = *self;
        step.written.slots().for_each(|slot| rest.general[slot] = None);
        rest.has_conditions &= step.instruction.rflags_modified() == 0
            && !matches!(step.instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
        rest
    }

    /// The same, with more known from the steps that led here, the latest first. `memory` is as they left it.
    pub(super) fn completed_by(&self, history: &[Step], memory: &mut Memory) -> Self {
        let Some((step, earlier)) = history.split_first() else { return *self };
        // Before a store, memory may have held something else.
        let peek = memory.peek.take_if(|_| step.stores.is_some());
        let mut completed = self.before(step).completed_by(earlier, memory).after(step, memory);
        memory.peek = memory.peek.or(peek);
        for (value, known) in completed.general.iter_mut().zip(self.general) {
            *value = known.or(*value);
        }
        completed.has_conditions = self.has_conditions;
        completed
    }
}
