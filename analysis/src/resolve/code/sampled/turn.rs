//! Runs a sampled loop for two more turns, to learn what only the registers know: the size of a step that is held in
//! one, and how soon the loop ends.

use std::collections::VecDeque;

use foldhash::HashMap;
use iced_x86::Mnemonic;

use super::registers::{Memory, Registers};
use super::site::ProcessView;
use crate::model::sample::{Access, LoopRemainder};
use crate::resolve::code::flow::Flow;
use crate::resolve::code::flow::layout::{self, Touched};
use crate::resolve::code::function::{Function, Loop};
use crate::resolve::code::listing::CodeBytes;
use crate::resolve::code::step::{Operand, Step};

/// How many bytes are decoded on each side of the sampled instruction.
pub const LOOP_REACH: u64 = 1024;

/// The way once round the loop in which an instruction's address advances linearly.
pub struct Turn {
    /// The instruction itself comes last. Each step has whether its flags decide that the loop ends.
    steps: Vec<(Step, bool)>,
    value_bytes: u64,
    has_variable_step: bool,
}

/// What one turn computed, by step.
struct Trace {
    addresses: Vec<Option<u64>>,
    /// For a test that ends the loop: how far its operands are from being equal.
    distances: Vec<Option<i64>>,
}

impl Turn {
    /// Finds it for the instruction at `position`.
    pub fn find(code: CodeBytes, position: u64) -> Option<Self> {
        let flow = Flow::new(Function::around(code, position, LOOP_REACH));
        let function = flow.function();
        let own = function.index_of(position)?;
        let (index, has_variable_step) = flow.linear_loop(own)?;
        let body = &function.loops[index];
        let block = function.block_of(own);
        let steps_of = |block: usize| function.blocks[block].steps.clone();
        let between = shortest_cycle(function, body, block)?.into_iter().flat_map(steps_of);
        let path = (own + 1..steps_of(block).end).chain(between).chain(steps_of(block).start..=own);
        let ends_loop = |step: usize| {
            let block = function.block_of(step);
            let last_test = steps_of(block).rfind(|&step| function.steps[step].instruction.rflags_modified() != 0);
            last_test == Some(step) && function.leaves(block, body)
        };
        // A call returns with the stack pointer that it found.
        let kept = path.filter(|&step| function.steps[step].instruction.mnemonic() != Mnemonic::Call);
        let steps = kept.map(|step| (function.steps[step], ends_loop(step))).collect();
        let bytes = function.steps[own].operand()?.bytes as u64;
        Some(Self { steps, value_bytes: flow.value_bytes(own).unwrap_or(bytes), has_variable_step })
    }

    /// The instruction's position.
    pub fn position(&self) -> Option<u64> {
        self.steps.last().map(|(step, _)| step.instruction.ip())
    }

    /// Adds the stride and the rest of the run to an access, given the registers just after the instruction.
    pub fn complete(&self, access: Access, after: &Registers, process: &dyn ProcessView) -> Access {
        let on_stack = |operand: &Operand, address| process.on_stack(address, operand.bytes);
        let memory = &mut Memory::seen_through(&on_stack);
        let mut registers = *after;
        let (first, second) = (self.trace(&mut registers, memory), self.trace(&mut registers, memory));
        let advance_of = |step: usize| Some(second.addresses[step]?.wrapping_sub(first.addresses[step]?) as i64);
        let own = self.steps.len() - 1;
        let Some(turn_bytes) = advance_of(own).filter(|&bytes| bytes != 0) else { return access };

        let turns_left = |(first, second): (&Option<i64>, &Option<i64>)| {
            u64::try_from((*first)?.checked_div((*first)?.wrapping_sub((*second)?))?).ok()
        };
        let turns = first.distances.iter().zip(&second.distances).filter_map(turns_left).min();
        let access =
            access.with_run(turns.map(|turns| LoopRemainder::of(turns.saturating_mul(turn_bytes.unsigned_abs()))));
        if !self.has_variable_step {
            return access;
        }
        let beside = |step: usize| {
            let offset = first.addresses[step]?.wrapping_sub(first.addresses[own]?) as i64;
            let is_near = offset.unsigned_abs() / 2 <= turn_bytes.unsigned_abs();
            let bytes = self.steps[step].0.operand()?.bytes as u64;
            (advance_of(step) == Some(turn_bytes) && is_near).then_some(Touched { offset, bytes })
        };
        let touched: Vec<Touched> = (0..self.steps.len()).filter_map(beside).collect();
        let (advance, _) = layout::advance(turn_bytes, &touched, self.value_bytes);
        access.with_stride(u32::try_from(advance.stride).ok())
    }

    fn trace(&self, registers: &mut Registers, memory: &mut Memory) -> Trace {
        let mut trace = Trace { addresses: Vec::new(), distances: Vec::new() };
        for (step, ends_loop) in &self.steps {
            trace.addresses.push(step.operand().and_then(|operand| registers.address(&operand)));
            trace.distances.push(ends_loop.then(|| registers.tested(step, memory)).flatten());
            *registers = registers.after(step, memory);
        }
        trace
    }
}

/// The fewest blocks of a loop that lead from one of them back to it, without that one.
fn shortest_cycle(function: &Function, body: &Loop, block: usize) -> Option<Vec<usize>> {
    let mut reached_from = HashMap::default();
    let mut pending = VecDeque::from([block]);
    while !reached_from.contains_key(&block) {
        let from = pending.pop_front()?;
        for &to in function.blocks[from].successors.iter().filter(|&&to| body.contains(to)) {
            reached_from.entry(to).or_insert_with(|| {
                pending.push_back(to);
                from
            });
        }
    }
    let backwards = std::iter::successors(Some(block), |later| reached_from.get(later).copied());
    let mut cycle: Vec<usize> = backwards.skip(1).take_while(|&earlier| earlier != block).collect();
    cycle.reverse();
    Some(cycle)
}
