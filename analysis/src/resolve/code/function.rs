//! A function's instructions, in basic blocks and loops.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic};
use itertools::Itertools;

use super::listing::CodeBytes;
use super::step::{Step, falls_through, jump_target};

/// A decoded function, or the stretch of code around an address where no function's bounds are known.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// By address.
    pub steps: Vec<Step>,
    /// By address.
    pub blocks: Vec<BasicBlock>,
    /// Each comes after the loops that contain it.
    pub loops: Vec<Loop>,
    /// Every block, in reverse postorder: after all its predecessors but those that close a loop.
    pub order: Vec<usize>,
}

/// Instructions that run one after another. A call does not end a block.
#[derive(Clone, Debug, Default)]
pub struct BasicBlock {
    /// Indexes into [`Function::steps`].
    pub steps: Range<usize>,
    /// The blocks that lead here. Jumps through a table, exceptions and jumps from other functions leave no trace, so
    /// a block that has none is entered in one of those ways.
    pub predecessors: Vec<usize>,
    /// The blocks that it leads to.
    pub successors: Vec<usize>,
    /// An index into [`Function::loops`].
    pub innermost_loop: Option<usize>,
}

/// Blocks that lead back to one of them.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The block by which it is entered.
    pub header: usize,
    /// Ascending, with the header and the blocks of inner loops.
    pub blocks: Vec<usize>,
    /// The loop around it.
    pub parent: Option<usize>,
}

impl Loop {
    /// Whether a block is part of it.
    pub fn contains(&self, block: usize) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }
}

impl Function {
    /// Decodes all of `code`, whose first byte is the function's entry.
    pub fn decode(code: CodeBytes) -> Self {
        Self::new(code.decode_from(code.start))
    }

    /// Decodes `reach` bytes on each side of an instruction. That may take in parts of other functions.
    pub fn around(code: CodeBytes, instruction: u64, reach: u64) -> Self {
        Self::new(code.decode_around(instruction, reach))
    }

    fn new(instructions: impl IntoIterator<Item = Instruction>) -> Self {
        let mut factory = InstructionInfoFactory::new();
        let steps = instructions.into_iter().map(|instruction| Step::new(instruction, &mut factory)).collect();
        let mut function = Self { steps, ..Self::default() };
        function.find_blocks();
        function.connect_blocks();
        function.find_loops();
        function
    }

    /// The addresses of its code.
    pub fn range(&self) -> Range<u64> {
        match (self.steps.first(), self.steps.last()) {
            (Some(first), Some(last)) => first.instruction.ip()..last.instruction.next_ip(),
            _ => 0..0,
        }
    }

    /// The index of the step that begins at an address.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&address, |step| step.instruction.ip()).ok()
    }

    /// The block that holds the step with this index.
    pub fn block_of(&self, step: usize) -> usize {
        self.blocks.partition_point(|block| block.steps.end <= step)
    }

    /// The innermost loop that holds the step with this index.
    pub fn loop_of(&self, step: usize) -> Option<usize> {
        self.blocks.get(self.block_of(step))?.innermost_loop
    }

    /// The indexes of a loop's steps, with those of its inner loops.
    pub fn steps_of<'a>(&'a self, body: &'a Loop) -> impl Iterator<Item = usize> + 'a {
        body.blocks.iter().flat_map(|&block| self.blocks[block].steps.clone())
    }

    /// Whether a block can go on to one outside a loop.
    pub fn leaves(&self, block: usize, body: &Loop) -> bool {
        self.blocks[block].successors.iter().any(|&to| !body.contains(to))
    }

    fn find_blocks(&mut self) {
        let mut starts = vec![0, self.steps.len()];
        for (index, Step { instruction, .. }) in self.steps.iter().enumerate() {
            let target = jump_target(instruction);
            starts.extend(target.and_then(|target| self.index_of(target)));
            if target.is_some() || !continues(instruction) {
                starts.push(index + 1);
            }
        }
        let bounds = starts.into_iter().sorted_unstable().dedup().tuple_windows();
        self.blocks = bounds.map(|(start, end)| BasicBlock { steps: start..end, ..BasicBlock::default() }).collect();
    }

    fn connect_blocks(&mut self) {
        let mut is_jumped_to = vec![false; self.blocks.len()];
        let mut targets = Vec::new();
        for block in &self.blocks {
            let target = jump_target(&self.steps[block.steps.end - 1].instruction);
            let target = target.and_then(|target| self.index_of(target)).map(|step| self.block_of(step));
            if let Some(target) = target {
                is_jumped_to[target] = true;
            }
            targets.push(target);
        }
        let mut is_run_into = true;
        for (from, target) in targets.into_iter().enumerate() {
            let steps = &self.steps[self.blocks[from].steps.clone()];
            // The padding that aligns a loop after a jump never runs, and must not count as a way into the loop.
            let is_padding = !is_run_into
                && !is_jumped_to[from]
                && steps.iter().all(|step| step.instruction.mnemonic() == Mnemonic::Nop);
            is_run_into = !is_padding && steps.last().is_some_and(|last| continues(&last.instruction));
            let next = (is_run_into && from + 1 < self.blocks.len()).then_some(from + 1);
            for to in next.into_iter().chain(target).dedup() {
                self.blocks[from].successors.push(to);
                self.blocks[to].predecessors.push(from);
            }
        }
    }

    /// Searches depth first. An edge to a block whose visit is still under way closes a loop, and the loop's body is
    /// what that visit found and can reach the edge.
    fn find_loops(&mut self) {
        let visits = self.search();
        let is_within = |inner: usize, outer: usize| visits[outer].contains(&visits[inner].start);
        for header in self.order.clone() {
            let predecessors = &self.blocks[header].predecessors;
            let mut pending = predecessors.iter().copied().filter(|&from| is_within(from, header)).collect_vec();
            if pending.is_empty() {
                continue;
            }
            let index = self.loops.len();
            let parent = self.blocks[header].innermost_loop.replace(index);
            let mut blocks = vec![header];
            while let Some(block) = pending.pop() {
                if is_within(block, header) && self.blocks[block].innermost_loop.replace(index) != Some(index) {
                    blocks.push(block);
                    pending.extend(&self.blocks[block].predecessors);
                }
            }
            blocks.sort_unstable();
            self.loops.push(Loop { header, blocks, parent });
        }
    }

    /// Fills `order`, and returns for each block the numbers of the blocks that its visit found, its own first.
    fn search(&mut self) -> Vec<Range<usize>> {
        let count = self.blocks.len();
        let mut visits: Vec<Option<Range<usize>>> = vec![None; count];
        let mut found = 0;
        let entries = (0..count).filter(|&block| block == 0 || self.blocks[block].predecessors.is_empty());
        for root in entries.chain(0..count) {
            let mut path = vec![(root, 0)];
            if visits[root].is_some() {
                continue;
            }
            while let Some((block, next)) = path.pop() {
                if next == 0 {
                    visits[block] = Some(found..found);
                    found += 1;
                }
                match self.blocks[block].successors.get(next) {
                    Some(&successor) => {
                        path.push((block, next + 1));
                        path.extend(visits[successor].is_none().then_some((successor, 0)));
                    }
                    None => {
                        visits[block] = visits[block].take().map(|visit| visit.start..found);
                        self.order.push(block);
                    }
                }
            }
        }
        self.order.reverse();
        visits.into_iter().flatten().collect()
    }
}

/// Whether the next instruction in memory can follow it, if need be after a call has returned.
fn continues(instruction: &Instruction) -> bool {
    falls_through(instruction) || matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}
