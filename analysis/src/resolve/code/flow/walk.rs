//! Finds the loop that moves an address, the accesses that move with it, and what they touch of each element.

use itertools::Itertools;

use super::Flow;
use super::evolution::{Evolution, Increment};
use super::layout::Touched;
use super::sum::{Sum, SymbolId, Terms};
use super::symbolic::ValueOrigin;
use super::turns;
use crate::model::ids::{LINE_BYTES, PAGE_BYTES};
use crate::model::instruction::Runs;
use crate::resolve::code::step::is_prefetch;

/// Short loops are unrolled into at most this many accesses.
const MAX_COPIES: usize = 256;

/// The loop that moves an address from element to element, with the short loops inside it unrolled.
pub(super) struct Walk {
    pub index: usize,
    pub change: Increment,
    /// The address in the first turn of those short loops.
    start: Sum,
    /// Its offset from there in each of their turns.
    copies: Vec<i64>,
    short_headers: Vec<usize>,
}

impl Flow {
    /// The innermost first.
    pub(super) fn loops_around(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.function.loop_of(step), |&index| self.function.loops[index].parent)
    }

    /// The turns of a short loop that lies inside another.
    pub(super) fn few_turns(&self, index: usize) -> Option<i64> {
        let body = Some(&self.function.loops[index]).filter(|body| body.parent.is_some())?;
        turns::few_turns(&self.function, &self.symbolic, body, self.evolution(index))
    }

    /// The innermost loop in which a step's address changes, and how it does.
    pub(super) fn moving_loop(&self, step: usize) -> Option<(usize, Increment)> {
        let address = self.symbolic.addresses[step].as_ref()?;
        let mut changes = self.loops_around(step).map(|index| (index, self.evolution(index).of(address)));
        changes.find(|&(_, change)| change != Increment::NONE)
    }

    pub(super) fn walk(&self, step: usize) -> Option<Walk> {
        let ((index, change), start) = (self.moving_loop(step)?, self.symbolic.addresses[step].clone()?);
        let mut walk = Walk { index, change, start, copies: vec![0], short_headers: Vec::new() };
        while let Increment::By(bytes) = walk.change
            && let Some(turns) = self.few_turns(walk.index).filter(|&it| it as usize * walk.copies.len() <= MAX_COPIES)
            && let body = &self.function.loops[walk.index]
            && let Some(parent) = body.parent
            && let start = turns::at_start(&self.symbolic, body, &walk.start)
            && let change @ Increment::By(..=-1 | 1..) = self.evolution(parent).of(&start)
        {
            let copies = (0..turns).cartesian_product(walk.copies);
            let copies = copies.map(|(turn, offset)| offset.wrapping_add(turn.wrapping_mul(bytes))).collect();
            walk.short_headers.push(body.header);
            walk = Walk { index: parent, change, start, copies, ..walk };
        }
        Some(walk)
    }

    /// What one turn touches of an element: with the stream, and beside the short loops that the stream is in.
    pub(super) fn touched(&self, address: &Sum, stream: &[(i64, usize)], walk: Option<&Walk>) -> Vec<Touched> {
        let at = |(offset, step): (i64, usize)| Touched { offset, bytes: self.bytes(step) };
        let Some(walk) = walk.filter(|walk| !walk.short_headers.is_empty()) else {
            return stream.iter().copied().map(at).collect();
        };
        let shift = walk.start.constant.wrapping_sub(address.constant);
        let unrolled = stream.iter().cartesian_product(&walk.copies);
        let unrolled = unrolled.map(|(&(offset, step), &copy)| (offset.wrapping_add(shift).wrapping_add(copy), step));
        let beside = self.neighbours.get(&walk.start.terms).into_iter().flatten().copied();
        let beside = beside.filter(|&(_, step)| self.function.loops[walk.index].contains(self.function.block_of(step)));
        unrolled.chain(beside).map(at).collect()
    }

    /// Counts the loop's head and the step's own block. Any other may be skipped.
    pub(super) fn turn_instructions(&self, step: usize, walk: &Walk) -> u64 {
        let (head, own) = (self.function.loops[walk.index].header, self.function.block_of(step));
        let length = |block: usize| self.function.blocks[block].steps.len();
        (length(own) * walk.copies.len() + if head == own { 0 } else { length(head) }) as u64
    }

    /// The accesses that go with this step's: the same address but for a constant, and within one turn of each other.
    /// Each is its constant and its step.
    pub(super) fn stream(&self, step: usize) -> Vec<(i64, usize)> {
        let Some(address) = &self.symbolic.addresses[step] else { return Vec::new() };
        let moving = self.walk(step).map(|walk| (walk.index, walk.change));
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

    pub(super) fn first_of_stream(&self, step: usize) -> usize {
        self.stream(step).into_iter().map(|(_, member)| member).min().unwrap_or(step)
    }

    /// Whether the loop reaches the element in ways that its stream does not show: in a call, or by a further index.
    pub(super) fn escapes(&self, address: &Sum, walk: &Walk) -> bool {
        let (function, body) = (&self.function, &self.function.loops[walk.index]);
        let is_own = |other: &Sum| other.terms == address.terms || other.terms == walk.start.terms;
        let holds_address = |terms: &Terms| walk.start.terms.iter().all(|term| terms.contains(term));
        let mut arguments = self.symbolic.arguments.iter().filter(|(call, _)| body.contains(function.block_of(*call)));
        let mut others = function.steps_of(body).filter_map(|step| self.symbolic.addresses[step].as_ref());
        let inner_blocks =
            body.blocks.iter().filter(|&&block| block != body.header && !walk.short_headers.contains(&block));
        let mut inner_symbols =
            inner_blocks.flat_map(|&block| &self.symbolic.symbols[self.symbolic.defined[block].clone()]);
        arguments.any(|(_, terms)| holds_address(terms))
            || others.any(|other| !is_own(other) && holds_address(&other.terms))
            || inner_symbols.any(|symbol| match &symbol.origin {
                ValueOrigin::Carried { initial, .. } => initial.iter().any(|value| holds_address(&value.terms)),
                _ => false,
            })
    }

    pub(super) fn runs(&self, walk: &Walk) -> Runs {
        let (index, body) = (walk.index, &self.function.loops[walk.index]);
        let start = turns::at_start(&self.symbolic, body, &walk.start);
        let starts_regularly = body.parent.is_some_and(|it| self.evolution(it).of(&start) != Increment::Irregular);
        if starts_regularly || !walk.short_headers.is_empty() {
            return Runs::Nested;
        }
        let is_regular = |&input: &SymbolId| self.evolution(index).of_symbol(input) != Increment::Irregular;
        let leaves = |&&block: &&usize| self.function.leaves(block, body);
        let tests = body.blocks.iter().filter(leaves).flat_map(|&block| self.symbolic.flags[block].symbols());
        let is_count = |flags: SymbolId| match &self.symbolic.symbols[flags].origin {
            ValueOrigin::Computed(inputs) => inputs.iter().all(is_regular),
            _ => false,
        };
        // A limit on a search, as `memcmp` has, says little about where it ends.
        if tests.map(is_count).dedup().eq([true]) { Runs::Counted } else { Runs::Searching }
    }

    fn evolution(&self, index: usize) -> &Evolution {
        self.evolutions[index]
            .get_or_init(|| Evolution::new(&self.function, &self.symbolic, &self.function.loops[index]))
    }
}
