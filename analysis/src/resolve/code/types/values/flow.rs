//! A function's blocks in the order in which values flow through them, and which of them dominate which.

use std::ops::Range;

use iced_x86::{FlowControl, Mnemonic};
use itertools::Itertools;

use crate::resolve::code::function::Function;

/// It has one block more than the function, which holds no instruction. Every jump through a table leads there, and it
/// leads to all their targets. An interpreter would otherwise have an edge from each of its handlers to each other.
pub struct ControlFlow {
    /// The positions of each block. The added one has the position after the last step.
    pub steps: Vec<Range<usize>>,
    /// Every block comes after those that lead to it, but for the ends of loops.
    pub order: Vec<usize>,
    /// Each block's place in `order`.
    pub ranks: Vec<usize>,
    pub predecessors: Vec<Vec<usize>>,
    /// Each block's immediate dominator.
    dominators: Vec<Option<usize>>,
}

impl ControlFlow {
    pub fn new(function: &Function) -> Self {
        let successors = with_jump_tables(function);
        let (mut order, mut predecessors) = (Vec::new(), vec![Vec::new(); successors.len()]);
        let mut roots = vec![None; successors.len()];
        // Code that the entry does not lead to handles exceptions, or is where a cold part returns. Nothing is known in
        // it, so its edges into the rest are dropped: they would only blur what holds on the paths that run.
        for root in 0..successors.len() {
            let mut finished = Vec::new();
            let mut path = Vec::from_iter(roots[root].is_none().then_some((root, 0)));
            roots[root].get_or_insert(root);
            while let Some((block, taken)) = path.pop() {
                let Some(&next) = successors[block].get(taken) else {
                    finished.push(block);
                    continue;
                };
                path.push((block, taken + 1));
                if roots[next].is_none() {
                    roots[next] = Some(root);
                    path.push((next, 0));
                }
                if roots[next] == Some(root) {
                    predecessors[next].push(block);
                }
            }
            order.extend(finished.into_iter().rev());
        }
        let mut ranks = vec![0; order.len()];
        for (rank, &block) in order.iter().enumerate() {
            ranks[block] = rank;
        }
        let end = function.steps.len();
        let steps =
            function.blocks.iter().map(|block| block.steps.clone()).chain(std::iter::once(end..end + 1)).collect();
        let mut flow = Self { steps, dominators: vec![None; order.len()], order, ranks, predecessors };
        flow.find_dominators();
        flow
    }

    /// The predecessors that are not the end of a loop.
    pub fn earlier(&self, block: usize) -> impl Iterator<Item = usize> {
        self.predecessors[block].iter().copied().filter(move |&from| self.ranks[from] < self.ranks[block])
    }

    /// One pass is exact unless a loop has two entries.
    fn find_dominators(&mut self) {
        for rank in 0..self.order.len() {
            let common = |mut one: usize, mut other: usize| {
                while one != other {
                    let later = if self.ranks[one] > self.ranks[other] { &mut one } else { &mut other };
                    let Some(dominator) = self.dominators[*later] else { break };
                    *later = dominator;
                }
                one
            };
            let block = self.order[rank];
            self.dominators[block] = self.earlier(block).reduce(common);
        }
    }

    /// The blocks that every path to `block` passes.
    pub fn dominators_of(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.dominators[block], |&block| self.dominators[block])
    }
}

/// The successors of each block. A jump through a register is taken to lead to every block that nothing else leads to.
fn with_jump_tables(function: &Function) -> Vec<Vec<usize>> {
    let steps = |block: usize| &function.steps[function.blocks[block].steps.clone()];
    let is_padding = |block: usize| {
        block != 0
            && function.blocks[block].predecessors.is_empty()
            && steps(block).iter().all(|step| matches!(step.instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3))
    };
    let is_unreached =
        |&block: &usize| !is_padding(block) && function.blocks[block].predecessors.iter().all(|&from| is_padding(from));
    let targets = (1..function.blocks.len()).filter(is_unreached).collect_vec();
    let successors = |block: usize| match steps(block).last().map(|step| step.instruction) {
        _ if is_padding(block) => Vec::new(),
        Some(last) if last.flow_control() == FlowControl::IndirectBranch && !last.is_ip_rel_memory_operand() => {
            vec![function.blocks.len()]
        }
        _ => function.blocks[block].successors.iter().copied().unique().collect(),
    };
    let mut all = (0..function.blocks.len()).map(successors).collect_vec();
    let has_table = all.iter().flatten().contains(&function.blocks.len());
    all.push(if has_table { targets } else { Vec::new() });
    all
}
