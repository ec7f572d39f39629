//! What one instruction does to memory and to the registers.

use crate::model::sample::{Access, Op};
use iced_x86::{
    CodeSize, ConditionCode, FlowControl, Formatter, GasFormatter, Instruction, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register, UsedMemory,
};

/// How the names of slow arithmetic begin, after any `V`. Such an instruction can be the last to finish with its operand
/// long since loaded.
const SLOW_ARITHMETIC: [&str; 25] = [
    "addp", "adds", "subp", "subs", "mul", "imul", "div", "idiv", "sqrt", "rsqrt", "rcp", "minp", "mins", "maxp",
    "maxs", "hadd", "dp", "fm", "fnm", "fadd", "fsub", "fdiv", "pclmul", "aes", "crc32",
];

// The bits of RFLAGS that conditional jumps test.
const CF: u64 = 1 << 0;
const PF: u64 = 1 << 2;
const ZF: u64 = 1 << 6;
const SF: u64 = 1 << 7;
const OF: u64 = 1 << 11;

/// A set of general registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u16);

impl RegisterSet {
    /// Whether it holds the register with this [`slot`].
    pub fn contains(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }

    /// The [`slot`] of each of its registers.
    pub fn slots(self) -> impl Iterator<Item = usize> {
        (0..16).filter(move |&slot| self.contains(slot))
    }

    fn of(registers: impl Iterator<Item = Register>) -> Self {
        Self(registers.filter_map(slot).fold(0, |set, slot| set | 1 << slot))
    }
}

/// The number of the 64-bit register that a general register is part of.
pub fn slot(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

/// A memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// `FS` for a thread-local variable.
    pub segment: Register,
    /// `RIP` says that the displacement is a position in the code.
    pub base: Register,
    /// A general register, a vector register in a gather or scatter, or `None`.
    pub index: Register,
    /// What the index is multiplied by.
    pub scale: u64,
    /// In two's complement.
    pub displacement: u64,
    /// How much is read or written. It is 0 for a repeated string instruction.
    pub bytes: usize,
    /// The address is computed in 32 bits.
    pub is_32_bit: bool,
}

impl Operand {
    /// The operand that is written out in the instruction.
    pub fn explicit(instruction: &Instruction) -> Self {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        Self {
            segment: instruction.segment_prefix(),
            base,
            index,
            scale: instruction.memory_index_scale().into(),
            displacement: instruction.memory_displacement64(),
            bytes: instruction.memory_size().size(),
            is_32_bit: base.is_gpr32() || index.is_gpr32(),
        }
    }

    fn used(instruction: &Instruction, memory: &UsedMemory) -> Self {
        let is_relative = instruction.is_ip_rel_memory_operand() && memory.base() == Register::None;
        Self {
            segment: memory.segment(),
            base: if is_relative { Register::RIP } else { memory.base() },
            index: memory.index(),
            scale: memory.scale().into(),
            displacement: memory.displacement(),
            bytes: memory.memory_size().size(),
            is_32_bit: memory.address_size() == CodeSize::Code32,
        }
    }

    /// The general registers that its address is made of.
    pub fn registers(&self) -> RegisterSet {
        RegisterSet::of([self.base, self.index].into_iter())
    }
}

/// An instruction with its effects.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// As it was decoded.
    pub instruction: Instruction,
    /// The general registers that it reads, those in its addresses included.
    pub read: RegisterSet,
    /// The general registers that it may write. For a call, that leaves out what the callee writes.
    pub written: RegisterSet,
    /// The memory that it reads or prefetches.
    pub loads: Option<Operand>,
    /// The memory that it writes.
    pub stores: Option<Operand>,
}

impl Step {
    pub(super) fn new(instruction: Instruction, factory: &mut InstructionInfoFactory) -> Self {
        use OpAccess::*;
        let reads = |access| matches!(access, Read | CondRead | ReadWrite | ReadCondWrite);
        let writes = |access| matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite);
        let info = factory.info(&instruction);
        let registers = |is_wanted: &dyn Fn(OpAccess) -> bool| {
            let wanted = info.used_registers().iter().filter(|used| is_wanted(used.access()));
            RegisterSet::of(wanted.map(|used| used.register()))
        };
        let place = |is_wanted: &dyn Fn(OpAccess) -> bool| {
            let wanted = info.used_memory().iter().find(|memory| is_wanted(memory.access()));
            wanted.map(|memory| Operand::used(&instruction, memory))
        };
        Self {
            instruction,
            read: registers(&reads),
            written: registers(&writes),
            loads: place(&reads).or_else(|| is_prefetch(&instruction).then(|| Operand::explicit(&instruction))),
            stores: place(&writes),
        }
    }

    /// What time spent here counts as.
    pub fn access(&self) -> Access {
        let mnemonic = self.instruction.mnemonic();
        match (self.loads, self.stores) {
            _ if mnemonic == Mnemonic::Pause => Access::new(Op::Spin),
            (Some(_), Some(_)) if self.instruction.has_lock_prefix() || mnemonic == Mnemonic::Xchg => {
                Access::new(Op::Atomic).with_locked(true)
            }
            (Some(_), _) => {
                let name = format!("{mnemonic:?}").to_lowercase();
                let is_slow = SLOW_ARITHMETIC.iter().any(|start| name.trim_start_matches('v').starts_with(start));
                Access::new(Op::Load).with_ambiguous(is_slow)
            }
            (None, Some(_)) => Access::new(Op::Store),
            (None, None) => Access::new(Op::Other),
        }
    }

    /// The operand whose address a sample here gets.
    pub fn operand(&self) -> Option<Operand> {
        use Mnemonic::{Bt, Btc, Btr, Bts};
        // A bit number in a register reaches beyond the operand, as an index that is not among its registers.
        let is_bit_string = matches!(self.instruction.mnemonic(), Bt | Btc | Btr | Bts)
            && self.instruction.op1_kind() == OpKind::Register;
        self.loads.or(self.stores).filter(|_| !is_bit_string)
    }

    /// The instruction in AT&T syntax, as objdump and perf print it.
    pub fn disassembly(&self) -> String {
        let mut formatter = GasFormatter::new();
        let options = formatter.options_mut();
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_branch_leading_zeros(false);
        options.set_rip_relative_addresses(true);
        let mut text = String::new();
        formatter.format(&self.instruction, &mut text);
        text
    }

    /// Whether an Intel core retires it as one with a conditional jump that follows.
    pub(super) fn fuses_with_a_jump(&self) -> bool {
        use Mnemonic::{Add, And, Cmp, Sub, Test};
        let has_immediate = self.instruction.try_immediate(1).is_ok();
        matches!(self.instruction.mnemonic(), Cmp | Test | Add | Sub | And)
            && self.loads.is_some_and(|place| place.base != Register::RIP)
            && self.stores.is_none()
            && !has_immediate
    }
}

/// Whether the next instruction in memory can be the next to run. After a call, that is a return.
pub fn falls_through(instruction: &Instruction) -> bool {
    // Zeros that pad generated code decode as `add %al,(%rax)`.
    let is_padding = instruction.code() == iced_x86::Code::Add_rm8_r8
        && (instruction.memory_base(), instruction.op1_register(), instruction.len())
            == (Register::RAX, Register::AL, 2);
    matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch) && !is_padding
}

/// Where a direct jump leads.
pub fn jump_target(instruction: &Instruction) -> Option<u64> {
    matches!(instruction.flow_control(), FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch)
        .then(|| instruction.near_branch_target())
}

/// A prefetch counts as a load: it waits for the page tables, and for room among the misses in flight.
pub fn is_prefetch(instruction: &Instruction) -> bool {
    use Mnemonic::{Prefetch, Prefetchnta, Prefetcht0, Prefetcht1, Prefetcht2, Prefetchw};
    matches!(instruction.mnemonic(), Prefetch | Prefetchw | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2)
}

/// Whether an interrupt can find it half done.
pub fn repeats(instruction: &Instruction) -> bool {
    instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix())
}

/// Whether a conditional jump is taken under these flags, if they decide it.
pub fn is_taken(jump: &Instruction, flags: u64) -> Option<bool> {
    condition_holds(jump, flags).filter(|_| jump.is_jcc_short_or_near())
}

/// The same for any instruction that tests a condition.
pub fn condition_holds(instruction: &Instruction, flags: u64) -> Option<bool> {
    use ConditionCode as C;
    let [carry, parity, zero, sign, overflow] = [CF, PF, ZF, SF, OF].map(|flag| flags & flag != 0);
    let (holds, is_negated) = match instruction.condition_code() {
        C::None => return None,
        code @ (C::o | C::no) => (overflow, code == C::no),
        code @ (C::b | C::ae) => (carry, code == C::ae),
        code @ (C::e | C::ne) => (zero, code == C::ne),
        code @ (C::be | C::a) => (carry || zero, code == C::a),
        code @ (C::s | C::ns) => (sign, code == C::ns),
        code @ (C::p | C::np) => (parity, code == C::np),
        code @ (C::l | C::ge) => (sign != overflow, code == C::ge),
        code @ (C::le | C::g) => (zero || sign != overflow, code == C::g),
    };
    Some(holds != is_negated)
}
