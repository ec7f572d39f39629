//! Describes a function's instructions as a recording stores them.

use std::cell::OnceCell;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::evolution::{Evolution, Increment};
use super::lanes::{self, Picked};
use super::layout::{self, Touched};
use super::sum::{Sum, SymbolId, Terms};
use super::symbolic::{Symbolic, ValueOrigin};
use crate::model::ids::{LINE_BYTES, PAGE_BYTES};
use crate::model::instruction::{Advance, InstructionInfo, Motion, OperandFlow, Runs};
use crate::resolve::code::function::Function;
use crate::resolve::code::step::{Step, is_prefetch, repeats};

/// How many streams are listed as an address's feeders, and how many symbols are looked at to find them.
const MAX_FEEDERS: usize = 6;
const MAX_ANCESTORS: usize = 200;

/// A function with the origins of its addresses worked out.
pub struct Flow {
    function: Function,
    symbolic: Symbolic,
    /// By loop.
    evolutions: Vec<OnceCell<Evolution>>,
    /// The steps whose addresses differ only by a constant, by that constant.
    neighbours: HashMap<Terms, Vec<(i64, usize)>>,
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
            loop_head: self.function.loop_of(step).map(head),
            operand: self.operand(step, &position),
        })
    }

    /// The loop in which a step's address advances linearly, and whether a register holds its step.
    pub(in crate::resolve::code) fn linear_loop(&self, step: usize) -> Option<(usize, bool)> {
        let (index, change) = self.moving_loop(step).filter(|&(_, change)| change != Increment::Irregular)?;
        Some((index, change == Increment::ByVariable))
    }

    fn evolution(&self, index: usize) -> &Evolution {
        self.evolutions[index]
            .get_or_init(|| Evolution::new(&self.function, &self.symbolic, &self.function.loops[index]))
    }

    /// The innermost loop in which a step's address changes, and how it does.
    fn moving_loop(&self, step: usize) -> Option<(usize, Increment)> {
        let address = self.symbolic.addresses[step].as_ref()?;
        let outwards = std::iter::successors(self.function.loop_of(step), |&index| self.function.loops[index].parent);
        outwards.map(|index| (index, self.evolution(index).of(address))).find(|&(_, change)| change != Increment::NONE)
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
        let moving = self.moving_loop(step);
        let stream = self.stream(step);
        let touched = stream.iter().map(|&(offset, step)| Touched { offset, bytes: self.bytes(step) }).collect_vec();
        let mut used_bytes = Some(layout::covered_bytes(&touched));
        let motion = match moving {
            _ if repeats(&own.instruction) => {
                let advance = Advance { turn_bytes: bytes as i64, stride: bytes, skips_lines: false };
                used_bytes = Some(bytes);
                Motion::Linear { advance: Some(advance), runs: Runs::Counted }
            }
            Some((index, Increment::By(turn_bytes))) => {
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
                Motion::Linear { advance: Some(advance), runs: self.runs(address, index) }
            }
            Some((index, Increment::ByVariable)) => Motion::Linear { advance: None, runs: self.runs(address, index) },
            // An address that no loop moves may still be another in each call.
            Some((_, Increment::Irregular)) | None => Motion::Irregular,
        };
        let feeders = self.feeders(address).into_iter().map(|load| position(self.first_of_stream(load)));
        Some(OperandFlow {
            motion,
            stream: position(self.first_of_stream(step)),
            used_bytes: used_bytes.filter(|_| moving.is_some_and(|(index, _)| !self.escapes(address, index))),
            turn_instructions: moving.map_or(0, |(index, _)| self.turn_instructions(step, index)),
            feeders: feeders.unique().take(MAX_FEEDERS).collect(),
            is_given_pointer: self.is_given_pointer(address),
            ..plain
        })
    }

    /// Counts the loop's head and the step's own block. Any other may be skipped.
    fn turn_instructions(&self, step: usize, index: usize) -> u64 {
        let blocks = [self.function.loops[index].header, self.function.block_of(step)];
        blocks.into_iter().dedup().map(|block| self.function.blocks[block].steps.len() as u64).sum()
    }

    fn picked(&self, step: usize, stream: &[(i64, usize)]) -> Option<Picked> {
        let block = self.function.blocks[self.function.block_of(step)].steps.clone();
        let has_vectors = stream.iter().any(|&(_, member)| self.bytes(member) >= 16);
        let is_in_stream = |other| stream.iter().any(|&(_, member)| member == other);
        has_vectors.then(|| lanes::picked(&self.function.steps, block, is_in_stream)).flatten()
    }

    fn bytes(&self, step: usize) -> u64 {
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

    /// The accesses that go with this step's: the same address but for a constant, and within one turn of each other.
    /// Each is its constant and its step.
    fn stream(&self, step: usize) -> Vec<(i64, usize)> {
        let Some(address) = &self.symbolic.addresses[step] else { return Vec::new() };
        let moving = self.moving_loop(step);
        let width = match moving {
            Some((_, Increment::By(turn_bytes))) => turn_bytes.unsigned_abs().max(LINE_BYTES),
            _ => PAGE_BYTES,
        };
        let is_beside = |other: usize| match moving {
            Some((index, Increment::By(_) | Increment::ByVariable)) => {
                self.function.loops[index].contains(self.function.block_of(other))
            }
            Some((_, Increment::Irregular)) | None => true,
        };
        let mut stream: Vec<(i64, usize)> = Vec::new();
        for &(constant, other) in self.neighbours[&address.terms].iter().filter(|&&(_, other)| is_beside(other)) {
            if stream.first().is_some_and(|&(first, _)| constant.abs_diff(first) >= width) {
                if stream.iter().any(|&(_, member)| member == step) {
                    break;
                }
                stream.clear();
            }
            // A prefetch runs ahead of the element that the turn works on.
            if other == step || !is_prefetch(&self.function.steps[other].instruction) {
                stream.push((constant, other));
            }
        }
        stream
    }

    fn first_of_stream(&self, step: usize) -> usize {
        self.stream(step).into_iter().map(|(_, member)| member).min().unwrap_or(step)
    }

    /// Whether the loop reaches the element in ways that its stream does not show: in a call, or by a further index.
    fn escapes(&self, address: &Sum, index: usize) -> bool {
        let (function, body) = (&self.function, &self.function.loops[index]);
        let holds_address = |terms: &Terms| address.terms.iter().all(|term| terms.contains(term));
        let mut arguments = self.symbolic.arguments.iter().filter(|(call, _)| body.contains(function.block_of(*call)));
        let mut others = function.steps_of(body).filter_map(|step| self.symbolic.addresses[step].as_ref());
        let inner_blocks = body.blocks.iter().filter(|&&block| block != body.header);
        let mut inner_symbols =
            inner_blocks.flat_map(|&block| &self.symbolic.symbols[self.symbolic.defined[block].clone()]);
        arguments.any(|(_, terms)| holds_address(terms))
            || others.any(|other| other.terms != address.terms && holds_address(&other.terms))
            || inner_symbols.any(|symbol| match &symbol.origin {
                ValueOrigin::Carried { initial, .. } => initial.iter().any(|value| holds_address(&value.terms)),
                _ => false,
            })
    }

    fn runs(&self, address: &Sum, index: usize) -> Runs {
        let body = &self.function.loops[index];
        let mut start = address.clone();
        for &(id, factor) in &address.terms {
            let symbol = &self.symbolic.symbols[id];
            if let ValueOrigin::Carried { initial, .. } = &symbol.origin
                && let ([initial], true) = (&initial[..], symbol.block == body.header)
            {
                start = start.plus(factor.wrapping_neg(), &Sum::of(id)).plus(factor, initial);
            }
        }
        if body.parent.is_some_and(|parent| self.evolution(parent).of(&start) != Increment::Irregular) {
            return Runs::Nested;
        }
        let is_regular = |&input: &SymbolId| self.evolution(index).of_symbol(input) != Increment::Irregular;
        let leaves = |&&block: &&usize| self.function.blocks[block].successors.iter().any(|&to| !body.contains(to));
        let tests = body.blocks.iter().filter(leaves).flat_map(|&block| self.symbolic.flags[block].symbols());
        let is_count = |flags: SymbolId| match &self.symbolic.symbols[flags].origin {
            ValueOrigin::Computed(inputs) => inputs.iter().all(is_regular),
            _ => false,
        };
        // A limit on a search, as `memcmp` has, says little about where it ends.
        if tests.map(is_count).dedup().eq([true]) { Runs::Counted } else { Runs::Searching }
    }

    /// The loads that an address depends on, the nearest first.
    fn feeders(&self, address: &Sum) -> Vec<usize> {
        let mut pending: VecDeque<SymbolId> = address.symbols().collect();
        let (mut seen, mut loads) = (HashSet::default(), Vec::new());
        while let Some(id) = pending.pop_front().filter(|_| seen.len() < MAX_ANCESTORS && loads.len() < 3 * MAX_FEEDERS)
        {
            if !seen.insert(id) {
                continue;
            }
            match &self.symbolic.symbols[id].origin {
                ValueOrigin::Outside => {}
                ValueOrigin::Loaded(step) => {
                    loads.push(*step);
                    pending.extend(self.symbolic.addresses[*step].iter().flat_map(Sum::symbols));
                }
                ValueOrigin::Product(left, right) => pending.extend(left.symbols().chain(right.symbols())),
                ValueOrigin::Computed(inputs) => pending.extend(inputs),
                ValueOrigin::Merged { values, deciders } => {
                    pending.extend(values.iter().flat_map(Sum::symbols).chain(deciders.iter().copied()));
                }
                ValueOrigin::Carried { initial, next, deciders } => {
                    pending.extend(next.iter().chain(initial).flat_map(Sum::symbols).chain(deciders.iter().copied()));
                }
            }
        }
        loads
    }

    fn is_given_pointer(&self, address: &Sum) -> bool {
        let is_counter = |id: SymbolId| match &self.symbolic.symbols[id].origin {
            ValueOrigin::Carried { initial, next, .. } => {
                initial.iter().all(|value| value.terms.is_empty())
                    && next.iter().all(|next| next.terms == Sum::of(id).terms)
            }
            _ => false,
        };
        let (mut pending, mut is_given) = (vec![address], false);
        for _ in 0..MAX_ANCESTORS {
            let Some(sum) = pending.pop() else { break };
            if sum.terms.is_empty() {
                continue;
            }
            let Ok(&(id, 1)) = sum.terms.iter().filter(|term| !is_counter(term.0)).exactly_one() else { return false };
            match &self.symbolic.symbols[id].origin {
                ValueOrigin::Outside => is_given = true,
                ValueOrigin::Merged { values, .. } | ValueOrigin::Carried { initial: values, .. } => {
                    pending.extend(values)
                }
                ValueOrigin::Loaded(_) => {}
                ValueOrigin::Product(..) | ValueOrigin::Computed(_) => return false,
            }
        }
        is_given
    }
}
