//! Describes a function's instructions as a recording stores them.

use std::cell::OnceCell;

use foldhash::HashMap;
use itertools::Itertools;

use super::evolution::{Evolution, Increment};
use super::lanes::{self, Picked};
use super::layout;
use super::sum::{Sum, Terms};
use super::symbolic::Symbolic;
use crate::model::instruction::{Advance, InstructionInfo, Motion, OperandFlow, Runs};
use crate::resolve::code::function::Function;
use crate::resolve::code::step::{Step, repeats};

/// A function with the origins of its addresses worked out.
pub struct Flow {
    pub(super) function: Function,
    pub(super) symbolic: Symbolic,
    /// By loop.
    pub(super) evolutions: Vec<OnceCell<Evolution>>,
    /// The steps whose addresses differ only by a constant, by that constant.
    pub(super) neighbours: HashMap<Terms, Vec<(i64, usize)>>,
}

impl Flow {
    /// Takes time in proportion to the function's length and the depth of its loops.
    pub fn new(function: Function) -> Self {
        let symbolic = Symbolic::new(&function);
        let mut neighbours: HashMap<Terms, Vec<(i64, usize)>> = HashMap::default();
        for (step, address) in symbolic.addresses.iter().enumerate() {
            if let Some(Sum { constant, terms }) = address {
                neighbours.entry(terms.clone()).or_default().push((*constant, step));
            }
        }
        neighbours.values_mut().for_each(|steps| steps.sort_unstable());
        Self { evolutions: function.loops.iter().map(|_| OnceCell::new()).collect(), function, symbolic, neighbours }
    }

    /// The function itself.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// Describes the instruction at `address`. `offset` is its position in the description, and the positions of other
    /// instructions count from there.
    pub fn describe(&self, address: u64, offset: u64) -> Option<InstructionInfo> {
        let step = self.function.index_of(address)?;
        let position =
            |step: usize| self.function.steps[step].instruction.ip().wrapping_sub(address).wrapping_add(offset);
        let head = |index: usize| position(self.function.blocks[self.function.loops[index].header].steps.start);
        Some(InstructionInfo {
            offset,
            disassembly: self.function.steps[step].disassembly(),
            loop_head: self.loops_around(step).find(|&index| self.few_turns(index).is_none()).map(head),
            operand: self.operand(step, &position),
        })
    }

    /// The loop in which a step's address advances linearly, and whether a register holds its step.
    pub(in crate::resolve::code) fn linear_loop(&self, step: usize) -> Option<(usize, bool)> {
        let (index, change) = self.moving_loop(step).filter(|&(_, change)| change != Increment::Irregular)?;
        Some((index, change == Increment::ByVariable))
    }

    fn is_written_back(&self, step: usize) -> bool {
        let Some(loaded) = self.function.steps[step].loads else { return false };
        let rest = &self.function.steps[step..self.function.blocks[self.function.block_of(step)].steps.end];
        let keeps_address = |later: &Step| !later.written.slots().any(|slot| loaded.registers().contains(slot));
        rest.iter().take_while_inclusive(|later| keeps_address(later)).skip(1).any(|later| later.stores == Some(loaded))
    }

    fn operand(&self, step: usize, position: &dyn Fn(usize) -> u64) -> Option<OperandFlow> {
        let own = &self.function.steps[step];
        let bytes = own.operand().map(|operand| operand.bytes.max(own.instruction.memory_size().size()) as u64)?;
        let plain = OperandFlow {
            motion: Motion::Invariant,
            bytes,
            value_bytes: self.value_bytes(step).unwrap_or(bytes),
            writes: own.stores.is_some(),
            is_written_back: self.is_written_back(step),
            stream: position(step),
            ..OperandFlow::default()
        };
        let Some(address) = self.symbolic.addresses[step].as_ref().filter(|address| !address.terms.is_empty()) else {
            return Some(plain);
        };
        let walk = self.walk(step);
        let stream = self.stream(step);
        let touched = self.touched(address, &stream, walk.as_ref());
        let mut used_bytes = Some(layout::covered_bytes(&touched));
        let motion = match walk.as_ref().map(|walk| (walk, walk.change)) {
            _ if repeats(&own.instruction) => {
                let advance = Advance { turn_bytes: bytes as i64, stride: bytes, skips_lines: false };
                used_bytes = Some(bytes);
                Motion::Linear { advance: Some(advance), runs: Runs::Counted }
            }
            Some((walk, Increment::By(turn_bytes))) => {
                let (mut advance, mut used) = layout::advance(turn_bytes, &touched, plain.value_bytes);
                if let Some(Picked { elements, used_bytes }) =
                    self.picked(step, &stream).filter(|_| used == advance.stride)
                {
                    let stride = turn_bytes.unsigned_abs() / elements.max(1);
                    if 2 * used_bytes <= stride {
                        (advance.stride, used) = (stride, used_bytes);
                    }
                }
                used_bytes = Some(used);
                Motion::Linear { advance: Some(advance), runs: self.runs(walk) }
            }
            Some((walk, Increment::ByVariable)) => Motion::Linear { advance: None, runs: self.runs(walk) },
            // An address that no loop moves may still be another in each call.
            Some((_, Increment::Irregular)) | None => Motion::Irregular,
        };
        Some(OperandFlow {
            motion,
            stream: position(self.first_of_stream(step)),
            used_bytes: used_bytes.filter(|_| walk.as_ref().is_some_and(|walk| !self.escapes(address, walk))),
            turn_instructions: walk.as_ref().map_or(0, |walk| self.turn_instructions(step, walk)),
            feeders: self.feeders(address).map(position).collect(),
            is_given_pointer: self.is_given_pointer(address),
            is_independent: walk.is_some_and(|walk| self.is_independent(address, walk.index)),
            decides_a_branch: self.decides_a_branch(step),
            ..plain
        })
    }

    fn picked(&self, step: usize, stream: &[(i64, usize)]) -> Option<Picked> {
        let block = self.function.blocks[self.function.block_of(step)].steps.clone();
        let has_vectors = stream.iter().any(|&(_, member)| self.bytes(member) >= 16);
        let is_in_stream = |other| stream.iter().any(|&(_, member)| member == other);
        has_vectors.then(|| lanes::picked(&self.function.steps, block, is_in_stream)).flatten()
    }

    pub(super) fn bytes(&self, step: usize) -> u64 {
        self.function.steps[step].operand().map_or(0, |operand| operand.bytes as u64)
    }

    /// The size of a vector's lanes. A move does not know it, so the arithmetic in the same block says.
    pub(in crate::resolve::code) fn value_bytes(&self, step: usize) -> Option<u64> {
        let lane_bytes = |step: usize| {
            let instruction = &self.function.steps[step].instruction;
            let is_move = format!("{:?}", instruction.mnemonic()).to_lowercase().contains("mov");
            let size = instruction.memory_size();
            (size.is_packed() && !is_move).then(|| size.element_size() as u64)
        };
        let instruction = &self.function.steps[step].instruction;
        if !instruction.memory_size().is_packed() {
            return Some(instruction.memory_size().size() as u64).filter(|&bytes| bytes > 0);
        }
        let block = &self.function.blocks[self.function.block_of(step)].steps;
        (step..block.end).chain((block.start..step).rev()).take(32).find_map(lane_bytes)
    }
}
