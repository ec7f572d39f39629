//! What one instruction does to the registers and stack slots, as sums of symbols.

use std::collections::BTreeMap;
use std::rc::Rc;

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};
use indexmap::IndexSet;

use super::linear::{Holder, Linear, Meeting, Unknown, ValueId};
use crate::resolve::code::step::{Operand, Step, slot};

pub const WORD: i64 = 8;
const RAX: usize = 0;
const RDX: usize = 2;
const RSP: usize = 4;
const RBP: usize = 5;
/// `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
const ARGUMENTS: [usize; 6] = [7, 6, 2, 1, 8, 9];
/// A longer sum is a hash or a polynomial, and not an address.
pub const MAX_TERMS: usize = 8;
/// Each slot costs time wherever paths meet. Variables in further slots still have their declared types.
const MAX_SLOTS: usize = 96;
/// A callee that is given an address in the frame is taken to write this much there.
const ESCAPED_BYTES: i64 = 32;

/// The values that a function computes, each stored once.
#[derive(Default)]
pub struct ValueTable(IndexSet<Linear, foldhash::fast::RandomState>);

impl ValueTable {
    pub fn intern(&mut self, linear: Linear) -> ValueId {
        ValueId(self.0.insert_full(linear).0 as u32)
    }

    pub fn symbol(&mut self, symbol: Unknown) -> ValueId {
        self.intern(Linear::symbol(symbol))
    }
}

impl std::ops::Index<ValueId> for ValueTable {
    type Output = Linear;

    fn index(&self, value: ValueId) -> &Linear {
        &self.0[value.0 as usize]
    }
}

/// What the registers and the stack hold between two instructions.
#[derive(Clone)]
pub struct State {
    pub registers: [ValueId; 16],
    /// By address. Most instructions leave them alone, so states share them.
    pub slots: Rc<BTreeMap<ValueId, ValueId>>,
}

impl State {
    pub fn get(&self, holder: Holder) -> Option<ValueId> {
        match holder {
            Holder::Register(register) => Some(self.registers[usize::from(register)]),
            Holder::Slot(address) => self.slots.get(&address).copied(),
        }
    }

    pub fn set(&mut self, holder: Holder, value: ValueId) {
        match holder {
            Holder::Register(register) => self.registers[usize::from(register)] = value,
            Holder::Slot(address) if self.slots.len() >= MAX_SLOTS && !self.slots.contains_key(&address) => {}
            Holder::Slot(address) => drop(Rc::make_mut(&mut self.slots).insert(address, value)),
        }
    }

    pub fn holders(&self) -> impl Iterator<Item = Holder> {
        (0..16).map(Holder::Register).chain(self.slots.keys().copied().map(Holder::Slot))
    }
}

/// What an instruction shows about types.
#[derive(Clone, Debug)]
pub enum Link {
    /// A pointer-sized value was loaded from an address, or stored there.
    Memory { address: ValueId, value: ValueId },
    /// The function at an address returned a value.
    Returned { callee: u64, value: ValueId },
    /// A merged value is one of these, each as it was at a position. `None` is a slot that one path did not write.
    Merged { meeting: Meeting, inputs: Vec<(Option<ValueId>, usize)> },
}

/// Runs the instruction at one position.
pub struct Evaluator<'a> {
    pub table: &'a mut ValueTable,
    pub state: &'a mut State,
    pub position: usize,
    pub links: &'a mut Vec<(usize, Link)>,
}

impl Evaluator<'_> {
    /// The address of a memory operand. Thread-local ones have none.
    pub fn address(&self, operand: &Operand) -> Option<Linear> {
        if matches!(operand.segment, Register::FS | Register::GS) {
            return None;
        }
        let part = |register: Register| match register {
            Register::None => Linear::default(),
            Register::RIP => Linear::symbol(Unknown::Image),
            // The indices of a gather.
            _ => self.register(register).unwrap_or_else(|| self.number()),
        };
        let displacement =
            if operand.is_32_bit { (operand.displacement as i32).into() } else { operand.displacement as i64 };
        Some(part(operand.base).plus_times(operand.scale as i64, &part(operand.index)).offset(displacement))
    }

    pub fn run(&mut self, step: &Step) {
        let instruction = &step.instruction;
        match instruction.mnemonic() {
            Mnemonic::Call => return self.call(instruction),
            Mnemonic::Leave => self.state.registers[RSP] = self.state.registers[RBP],
            Mnemonic::Xchg if instruction.op0_register().is_gpr64() && instruction.op1_register().is_gpr64() => {
                let [one, other] = [instruction.op0_register(), instruction.op1_register()].map(|it| it.number());
                return self.state.registers.swap(one, other);
            }
            Mnemonic::Cdqe => return,
            _ => {}
        }
        let result = self.result(step).filter(|result| result.terms.len() <= MAX_TERMS);
        if let Some(operand) = step.stores {
            self.store(step, &operand, result.clone());
        }
        let target = slot(instruction.op0_register()).filter(|_| instruction.op0_kind() == OpKind::Register);
        let stack_change =
            if instruction.mnemonic() == Mnemonic::Leave { WORD } else { instruction.stack_pointer_increment().into() };
        for register in step.written.slots() {
            let value = match &result {
                _ if register == RSP && stack_change != 0 => {
                    self.table[self.state.registers[RSP]].clone().offset(stack_change)
                }
                Some(result) if target == Some(register) => result.clone(),
                _ if register == RSP => Linear::symbol(Unknown::Frame(Some(self.position as u32))),
                _ if target == Some(register) && !instruction.op0_register().is_gpr64() => self.number(),
                _ => self.unknown(register),
            };
            self.state.registers[register] = self.table.intern(value);
        }
    }

    fn number(&self) -> Linear {
        Linear::symbol(Unknown::Number(self.position as u32))
    }

    fn unknown(&self, register: usize) -> Linear {
        Linear::symbol(Unknown::Result(self.position as u32, register as u8))
    }

    /// Index arithmetic does not overflow, so 32 bits are as good as 64. Of a narrower register only a flag is followed.
    fn register(&self, register: Register) -> Option<Linear> {
        let value = &self.table[self.state.registers[slot(register)?]];
        let is_flag = || value.constant == 0 && matches!(*value.terms, [(Unknown::Flag(_), 1)]);
        (register.size() >= 4 || is_flag()).then(|| value.clone())
    }

    /// The value of an instruction's operand.
    fn read(&mut self, step: &Step, operand: u32) -> Option<Linear> {
        let instruction = &step.instruction;
        match instruction.op_kind(operand) {
            OpKind::Register => self.register(instruction.op_register(operand)),
            OpKind::Memory => self.load(&step.loads?),
            OpKind::Immediate32 => Some(Linear::constant((instruction.immediate32() as i32).into())),
            _ => instruction.try_immediate(operand).ok().map(|number| Linear::constant(number as i64)),
        }
    }

    fn load(&mut self, operand: &Operand) -> Option<Linear> {
        if operand.bytes as i64 != WORD {
            return Some(self.number());
        }
        let address = self.address(operand)?;
        let is_slot = is_slot(&address);
        let address = self.table.intern(address);
        let value = match self.state.slots.get(&address) {
            Some(&value) => value,
            // Slots are reused, so what one holds is not named by its address.
            None if is_slot => self.table.intern(self.unknown(RSP)),
            None => self.table.symbol(Unknown::Loaded(address)),
        };
        if is_slot && !self.state.slots.contains_key(&address) {
            self.state.set(Holder::Slot(address), value);
        }
        self.links.push((self.position, Link::Memory { address, value }));
        Some(self.table[value].clone())
    }

    fn store(&mut self, step: &Step, operand: &Operand, value: Option<Linear>) {
        let Some(address) = self.address(operand) else { return };
        let is_slot = is_slot(&address);
        if is_slot {
            self.forget(&address, if operand.bytes == 0 { i64::MAX } else { operand.bytes as i64 });
        }
        let is_word = operand.bytes as i64 == WORD && step.instruction.mnemonic() != Mnemonic::Push;
        if let Some(value) = value.filter(|_| is_word) {
            // Something else may overwrite a null pointer or a zero through the slot's address, unseen.
            let is_followed = is_slot && value.as_constant() != Some(0);
            let (address, value) = (self.table.intern(address), self.table.intern(value));
            if is_followed {
                self.state.set(Holder::Slot(address), value);
            }
            self.links.push((self.position, Link::Memory { address, value }));
        }
    }

    /// Forgets the slots that overlap some bytes of the frame.
    fn forget(&mut self, start: &Linear, bytes: i64) {
        let overlaps = |slot: &ValueId| {
            let slot = &self.table[*slot];
            slot.terms == start.terms && (1 - WORD..bytes).contains(&slot.constant.wrapping_sub(start.constant))
        };
        if self.state.slots.keys().any(overlaps) {
            Rc::make_mut(&mut self.state.slots).retain(|slot, _| !overlaps(slot));
        }
    }

    /// Code reads another register after a call only if the compiler knows that the callee keeps it.
    fn call(&mut self, instruction: &Instruction) {
        for register in ARGUMENTS {
            let argument = self.table[self.state.registers[register]].clone();
            if is_slot(&argument) {
                self.forget(&argument, ESCAPED_BYTES);
            }
        }
        for register in [RAX, RDX] {
            self.state.registers[register] = self.table.intern(self.unknown(register));
        }
        if instruction.flow_control() == FlowControl::Call {
            let (callee, value) = (instruction.near_branch_target(), self.state.registers[RAX]);
            self.links.push((self.position, Link::Returned { callee, value }));
        }
    }

    /// What an instruction writes to its first operand.
    fn result(&mut self, step: &Step) -> Option<Linear> {
        use Mnemonic::*;
        let instruction = &step.instruction;
        let is_on_itself =
            instruction.op0_register() == instruction.op1_register() && instruction.op0_register().is_gpr();
        let is_conditional = instruction.condition_code() != ConditionCode::None;
        let is_wide = instruction.op0_kind() == OpKind::Memory || instruction.op0_register().size() >= 4;
        match instruction.mnemonic() {
            _ if is_conditional && instruction.flow_control() != FlowControl::Next => None,
            _ if is_conditional && instruction.op_count() == 1 => {
                Some(Linear::symbol(Unknown::Flag(self.position as u32)))
            }
            _ if !is_wide => None,
            _ if is_conditional => self.choose(step),
            Mov | Movsxd | Movzx => self.read(step, 1),
            Lea => self.address(&Operand::explicit(instruction)),
            Xor | Sub if is_on_itself => Some(Linear::default()),
            Add => Some(self.read(step, 0)?.plus(&self.read(step, 1)?)),
            Sub => Some(self.read(step, 0)?.minus(&self.read(step, 1)?)),
            Inc => Some(self.read(step, 0)?.offset(1)),
            Dec => Some(self.read(step, 0)?.offset(-1)),
            Neg => Some(self.read(step, 0)?.times(-1)),
            Not => Some(self.read(step, 0)?.times(-1).offset(-1)),
            Shl | Sal => match self.read(step, 1).and_then(|bits| bits.as_constant()) {
                Some(bits) => Some(self.read(step, 0)?.times(1 << (bits & 63))),
                None => Some(self.number()),
            },
            Imul if instruction.op_count() > 1 => {
                let last = instruction.op_count() - 1;
                let (one, other) = (self.read(step, last - 1)?, self.read(step, last)?);
                Some(match (one.as_constant(), other.as_constant()) {
                    (_, Some(factor)) => one.times(factor),
                    (Some(factor), _) => other.times(factor),
                    _ => self.number().times(one.divisor().wrapping_mul(other.divisor()) as i64),
                })
            }
            And => self.masked(step),
            Or => {
                // Compilers add with `or` where they know that the bits are clear.
                let (value, bits) = (self.read(step, 0)?, self.read(step, 1)?.as_constant()?);
                (0..power_of_two_in(value.divisor())).contains(&bits).then(|| value.offset(bits))
            }
            Shr | Sar | Shrx | Sarx | Shlx | Xor | Rol | Ror | Rorx | Movsx | Tzcnt | Bsf | Bsr | Lzcnt | Popcnt
            | Bzhi => Some(self.number()),
            _ => None,
        }
    }

    fn masked(&mut self, step: &Step) -> Option<Linear> {
        let (value, mask) = (self.read(step, 0)?, self.read(step, 1)?);
        // A mask that keeps the high bits aligns a pointer or strips its tag.
        let keeps_pointer = mask.as_constant().is_some_and(|mask| !(0..1 << 40).contains(&mask));
        if keeps_pointer && step.instruction.op0_register().is_gpr64() && value.anchors().next().is_some() {
            return None;
        }
        if mask.as_constant() == Some(1) {
            return Some(Linear::symbol(Unknown::Flag(self.position as u32)));
        }
        Some(self.number().times(power_of_two_in(value.divisor()).max(power_of_two_in(mask.divisor()))))
    }

    fn choose(&mut self, step: &Step) -> Option<Linear> {
        let meeting = Meeting::ConditionalMove(self.position as u32);
        let inputs =
            [self.read(step, 0)?, self.read(step, 1)?].map(|input| (Some(self.table.intern(input)), self.position));
        self.links.push((self.position, Link::Merged { meeting, inputs: inputs.to_vec() }));
        Some(Linear::symbol(Unknown::Merged(meeting)))
    }
}

/// Whether an address is a fixed place in the frame.
pub fn is_slot(address: &Linear) -> bool {
    matches!(*address.terms, [(Unknown::Frame(_), 1)])
}

/// The largest power of two that divides a number, up to a size that no element has.
fn power_of_two_in(number: u64) -> i64 {
    1 << number.trailing_zeros().min(32)
}
