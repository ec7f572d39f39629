//! Runs a function once on symbols, which gives every address as a [`Sum`].
//!
//! The state is a list of cells: the registers, the flags, and the variables in the frame or at fixed addresses. Blocks
//! run in reverse postorder, so each starts from what its predecessors left. At the head of a loop, each cell that the
//! loop writes gets a [`ValueOrigin::Carried`] symbol, and once all blocks have run, that learns its value in the next turn.
//! Arithmetic in 32 bits is taken not to overflow.

use std::ops::Range;

use foldhash::fast::RandomState;
use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use indexmap::IndexSet;
use itertools::Itertools;
use smallvec::SmallVec;

use super::sum::{Sum, SymbolId, Terms};
use crate::resolve::code::function::Function;
use crate::resolve::code::step::{Operand, Step, slot};

const FIRST_VECTOR_CELL: usize = 16;
const FLAGS_CELL: usize = FIRST_VECTOR_CELL + 32;
const FIRST_VARIABLE_CELL: usize = FLAGS_CELL + 1;
/// Further variables are treated as any other memory.
const MAX_VARIABLES: usize = 200;
/// A longer sum is no address, and would make a long chain of additions quadratic.
const MAX_TERMS: usize = 8;
const CALLER_SAVED: [Register; 9] = {
    use Register::*;
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
};
const ARGUMENTS: [Register; 4] = [Register::RDI, Register::RSI, Register::RDX, Register::RCX];

/// A value that is no sum of other values.
pub struct Atom {
    /// Where it gets its value.
    pub block: usize,
    pub origin: ValueOrigin,
}

pub enum ValueOrigin {
    /// It was there when the code was entered, or a call left it.
    Outside,
    /// This step loaded it.
    Loaded(usize),
    Product(Sum, Sum),
    /// Any other arithmetic on these.
    Computed(Vec<SymbolId>),
    /// One of several values, chosen by the flags in `deciders`.
    Merged {
        values: Vec<Sum>,
        deciders: Vec<SymbolId>,
    },
    /// A cell at the head of a loop: one of `initial` in the first turn, and one of `next` in the others.
    Carried {
        initial: Vec<Sum>,
        next: Vec<Sum>,
        deciders: Vec<SymbolId>,
    },
}

pub struct Symbolic {
    pub symbols: Vec<Atom>,
    /// By block: the symbols that get their value there.
    pub defined: Vec<Range<SymbolId>>,
    /// By step: the address of its operand. A variable has none.
    pub addresses: Vec<Option<Sum>>,
    /// By block: the flags when it ends.
    pub flags: Vec<Sum>,
    /// By block: the number whose sign those flags hold, such as the difference of a comparison's operands.
    pub compared: Vec<Option<Sum>>,
    /// Each call's step, with each of its first arguments.
    pub arguments: Vec<(usize, Terms)>,
}

/// The cells that one step reads and writes, apart from the registers of its address.
#[derive(Default)]
struct Effects {
    read: SmallVec<[usize; 4]>,
    written: SmallVec<[usize; 4]>,
    /// The cell that its memory operand is.
    variable: Option<usize>,
}

/// Each cell's value, as an index into the list of distinct sums.
type State = Vec<u32>;

struct SymbolicRun<'a> {
    function: &'a Function,
    effects: Vec<Effects>,
    cells: usize,
    sums: IndexSet<Sum, RandomState>,
    /// By block.
    exits: Vec<Option<State>>,
    block: usize,
    result: Symbolic,
}

fn cell(register: Register) -> Option<usize> {
    slot(register).or_else(|| register.is_vector_register().then(|| FIRST_VECTOR_CELL + register.number()))
}

fn is_call(step: &Step) -> bool {
    matches!(step.instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

/// The effects of each step, and how many cells there are.
fn effects(function: &Function) -> (Vec<Effects>, usize) {
    let sets_frame_pointer = |step: &Step| {
        let instruction = &step.instruction;
        (instruction.mnemonic(), instruction.op0_register(), instruction.op1_register())
            == (Mnemonic::Mov, Register::RBP, Register::RSP)
    };
    let has_frame_pointer = function.steps.iter().any(sets_frame_pointer);
    let mut variables = IndexSet::<_, RandomState>::default();
    let mut factory = InstructionInfoFactory::new();
    let mut all = Vec::with_capacity(function.steps.len());
    for step in &function.steps {
        let mut effects = Effects::default();
        for used in factory.info(&step.instruction).used_registers() {
            let Some(cell) = cell(used.register()).filter(|_| used.register() != Register::RSP) else { continue };
            if !matches!(used.access(), OpAccess::Write | OpAccess::None) {
                effects.read.push(cell);
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::None) {
                effects.written.push(cell);
            }
        }
        effects.read.extend((step.instruction.rflags_read() != 0).then_some(FLAGS_CELL));
        effects.written.extend((step.instruction.rflags_modified() != 0).then_some(FLAGS_CELL));
        if is_call(step) {
            effects.written.extend(CALLER_SAVED.into_iter().filter_map(slot).chain([FIRST_VECTOR_CELL, FLAGS_CELL]));
        } else if let Some(Operand { base, index: Register::None, displacement, .. }) = step.operand()
            && (matches!(base, Register::RSP | Register::RIP) || base == Register::RBP && has_frame_pointer)
            && !step.instruction.is_stack_instruction()
        {
            if variables.len() < MAX_VARIABLES {
                variables.insert((base, displacement));
            }
            effects.variable = variables.get_index_of(&(base, displacement)).map(|index| FIRST_VARIABLE_CELL + index);
            effects.written.extend(effects.variable.filter(|_| step.stores.is_some()));
        }
        all.push(effects);
    }
    (all, FIRST_VARIABLE_CELL + variables.len())
}

impl Symbolic {
    pub fn new(function: &Function) -> Self {
        let (effects, cells) = effects(function);
        let blocks = function.blocks.len();
        let result = Self {
            symbols: Vec::new(),
            defined: vec![0..0; blocks],
            addresses: vec![None; function.steps.len()],
            flags: vec![Sum::default(); blocks],
            compared: vec![None; blocks],
            arguments: Vec::new(),
        };
        let mut run = SymbolicRun {
            function,
            effects,
            cells,
            sums: IndexSet::default(),
            exits: vec![None; blocks],
            block: 0,
            result,
        };
        // Code that is entered from nowhere known shares one set of unknown values.
        let outside: State = (0..cells).map(|_| run.define(ValueOrigin::Outside)).collect();
        let mut carried = Vec::new();
        for &block in &function.order {
            run.block = block;
            let first_symbol = run.result.symbols.len();
            let mut state = run.enter(&outside, &mut carried);
            for step in function.blocks[block].steps.clone() {
                run.execute(step, &mut state);
            }
            run.result.flags[block] = run.sum(state[FLAGS_CELL]).clone();
            run.result.defined[block] = first_symbol..run.result.symbols.len();
            run.exits[block] = Some(state);
        }
        for (symbol, cell, latches) in carried {
            let (values, flags) = run.arriving(&latches, cell);
            if let ValueOrigin::Carried { next, deciders, .. } = &mut run.result.symbols[symbol].origin {
                (*next, *deciders) = (values, flags);
            }
        }
        run.result
    }
}

impl SymbolicRun<'_> {
    fn sum(&self, index: u32) -> &Sum {
        &self.sums[index as usize]
    }

    fn keep(&mut self, sum: Sum) -> u32 {
        if sum.terms.len() > MAX_TERMS {
            return self.define(ValueOrigin::Computed(sum.symbols().collect()));
        }
        self.sums.insert_full(sum).0 as u32
    }

    fn symbol(&mut self, origin: ValueOrigin) -> Sum {
        self.result.symbols.push(Atom { block: self.block, origin });
        Sum::of(self.result.symbols.len() - 1)
    }

    fn define(&mut self, origin: ValueOrigin) -> u32 {
        let symbol = self.symbol(origin);
        self.keep(symbol)
    }

    /// The distinct values that some blocks leave in a cell, and if they differ, the flags that choose among them.
    fn arriving(&self, from: &[usize], cell: usize) -> (Vec<Sum>, Vec<SymbolId>) {
        let values = from.iter().filter_map(|&block| Some(self.exits[block].as_ref()?[cell]));
        let values = values.sorted_unstable().dedup().map(|value| self.sum(value).clone()).collect_vec();
        let blocks = &self.function.blocks;
        let with_those_above = |&block: &usize| {
            let above = |&block: &usize| blocks[block].predecessors.iter().copied().exactly_one().ok();
            std::iter::successors(Some(block), above).take(4)
        };
        let branches = from.iter().filter(|_| values.len() > 1).flat_map(with_those_above);
        let branches = branches.filter(|&block| blocks[block].successors.len() > 1);
        let deciders = branches.flat_map(|block| self.result.flags[block].symbols()).collect();
        (values, deciders)
    }

    /// The state in which the current block starts. Adds its carried symbols to `carried`,
    /// each with its cell and the blocks that close the loop.
    fn enter(&mut self, outside: &State, carried: &mut Vec<(SymbolId, usize, Vec<usize>)>) -> State {
        let function = self.function;
        let block = &function.blocks[self.block];
        let (earlier, latches): (Vec<usize>, Vec<usize>) =
            block.predecessors.iter().partition(|&&from| self.exits[from].is_some());
        let mut is_carried = vec![false; self.cells];
        if let Some(body) = block.innermost_loop.map(|index| &function.loops[index]).filter(|_| !latches.is_empty()) {
            for &cell in function.steps_of(body).flat_map(|step| &self.effects[step].written) {
                is_carried[cell] = true;
            }
        }
        let mut state = earlier.iter().find_map(|&from| self.exits[from].as_ref()).unwrap_or(outside).clone();
        for (cell, value) in state.iter_mut().enumerate() {
            if is_carried[cell] {
                let initial =
                    if earlier.is_empty() { vec![self.sum(*value).clone()] } else { self.arriving(&earlier, cell).0 };
                carried.push((self.result.symbols.len(), cell, latches.clone()));
                *value = self.define(ValueOrigin::Carried { initial, next: Vec::new(), deciders: Vec::new() });
            } else if earlier.iter().flat_map(|&from| &self.exits[from]).any(|exit| exit[cell] != *value) {
                let (values, deciders) = self.arriving(&earlier, cell);
                *value = self.define(ValueOrigin::Merged { values, deciders });
            }
        }
        state
    }

    fn address(&mut self, operand: &Operand, state: &State) -> Sum {
        let value = |register| cell(register).map(|cell| self.sum(state[cell]).clone()).unwrap_or_default();
        let (base, mut index) = (value(operand.base), value(operand.index));
        if operand.index.is_vector_register() {
            // Its lanes differ, whatever is known of the register as a whole.
            index = self.symbol(ValueOrigin::Computed(index.symbols().collect()));
        }
        let displacement =
            if operand.is_32_bit { i64::from(operand.displacement as i32) } else { operand.displacement as i64 };
        base.plus(operand.scale as i64, &index).plus(1, &Sum::constant(displacement))
    }

    fn execute(&mut self, index: usize, state: &mut State) {
        let step = &self.function.steps[index];
        let Effects { read, written, variable } = std::mem::take(&mut self.effects[index]);
        let operand = step.operand().filter(|_| variable.is_none());
        let is_on_stack = step.instruction.is_stack_instruction() && operand.is_some_and(|it| it.base == Register::RSP);
        self.result.addresses[index] = operand.filter(|_| !is_on_stack).map(|operand| self.address(&operand, state));
        let loaded = step.loads.map(|_| match variable {
            Some(cell) => self.sum(state[cell]).clone(),
            None => self.symbol(if is_on_stack { ValueOrigin::Outside } else { ValueOrigin::Loaded(index) }),
        });

        if is_call(step) {
            for cell in ARGUMENTS.into_iter().filter_map(slot) {
                self.result.arguments.push((index, self.sum(state[cell]).terms.clone()));
            }
            for &cell in &written {
                state[cell] = self.define(ValueOrigin::Outside);
            }
        } else if !written.is_empty() {
            let exact = self.exact_result(step, loaded.as_ref(), state).map(|sum| self.keep(sum));
            if written.contains(&FLAGS_CELL) {
                self.result.compared[self.block] = exact.map(|sum| self.sum(sum).clone());
            }
            let is_cdqe = step.instruction.mnemonic() == Mnemonic::Cdqe;
            let target = cell(if is_cdqe { Register::RAX } else { step.instruction.op0_register() }).or(variable);
            let mut other = None;
            let mut results = SmallVec::<[(usize, u32); 4]>::new();
            for &cell in &written {
                let value = exact.filter(|_| target == Some(cell)).unwrap_or_else(|| {
                    *other.get_or_insert_with(|| {
                        let inputs = read.iter().map(|&cell| self.sum(state[cell])).chain(&loaded);
                        self.define(ValueOrigin::Computed(inputs.flat_map(Sum::symbols).collect()))
                    })
                });
                results.push((cell, value));
            }
            for (cell, value) in results {
                state[cell] = value;
            }
        }
        self.effects[index] = Effects { read, written, variable };
    }

    /// The new value of the first operand, or the difference that a comparison takes, if it is linear in the others or their product.
    fn exact_result(&mut self, step: &Step, loaded: Option<&Sum>, state: &State) -> Option<Sum> {
        use Mnemonic::*;
        let instruction = &step.instruction;
        let bytes = match instruction.op0_kind() {
            _ if instruction.mnemonic() == Cdqe => return Some(self.sum(state[slot(Register::RAX)?]).clone()),
            OpKind::Register => instruction.op0_register().size(),
            _ => instruction.memory_size().size(),
        };
        let operand = |number: u32| match instruction.op_kind(number) {
            OpKind::Register => {
                let register = Some(instruction.op_register(number)).filter(|register| register.size() >= 4)?;
                Some(self.sum(state[cell(register)?]).clone())
            }
            OpKind::Memory => loaded.cloned(),
            _ => {
                let value = instruction.try_immediate(number).ok()?;
                Some(Sum::constant(if bytes == 4 { i64::from(value as i32) } else { value as i64 }))
            }
        };
        // The inputs are the last two operands, whether there are two or three.
        let last = instruction.op_count().checked_sub(1).filter(|_| bytes >= 4)?;
        let (left, right) = (|| operand(last.checked_sub(1)?), || operand(last));
        match instruction.mnemonic() {
            Mov | Movsxd | Movsx | Movzx | Movq | Vmovq => right(),
            Pop => loaded.cloned(),
            Lea => Some(self.address(&Operand::explicit(instruction), state)),
            Add => Some(left()?.plus(1, &right()?)),
            Sub | Cmp => Some(left()?.plus(-1, &right()?)),
            Xor if left()? == right()? => Some(Sum::default()),
            Inc => Some(right()?.plus(1, &Sum::constant(1))),
            Dec => Some(right()?.plus(-1, &Sum::constant(1))),
            Neg => Some(right()?.times(-1)),
            Shl | Sal => Some(left()?.times(1 << (right()?.as_constant()? & 63))),
            Imul => {
                let (left, right) = (left()?, right()?);
                Some(match (left.as_constant(), right.as_constant()) {
                    (Some(factor), _) => right.times(factor),
                    (_, Some(factor)) => left.times(factor),
                    (None, None) => self.symbol(ValueOrigin::Product(left, right)),
                })
            }
            _ => None,
        }
    }
}
