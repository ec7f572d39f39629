//! Writes every register and stack slot of a function, at every instruction, as a sum of symbols.
//!
//! An address then reads `table + 48 * index + 16`, however the compiler computed it. It knows nothing about types.

mod flow;
mod induction;
mod linear;
mod machine;

use std::collections::BTreeSet;

pub use flow::ControlFlow;
use induction::Inductions;
use itertools::Itertools;
use linear::Holder;
pub use linear::{Linear, Meeting, Unknown, ValueId, gcd};
pub use machine::Link;
use machine::{Evaluator, State, ValueTable};

use crate::resolve::code::function::Function;

/// Each pass finds the registers that one more level of loops changes. Real code needs three or four.
const MAX_PASSES: usize = 12;
/// A function with more loads, stores and merged values than this gets no types, which bounds the time that it takes.
const MAX_LINKS: usize = 100_000;
const STACK_POINTER: usize = 4;

pub struct Values {
    pub flow: ControlFlow,
    table: ValueTable,
    /// Before each step.
    states: Vec<Option<State>>,
    /// Of each step's memory operand.
    addresses: Vec<Option<Linear>>,
    /// With their positions, in the order of `flow`.
    links: Vec<(usize, Link)>,
    inductions: Inductions,
}

impl Values {
    /// `None` for control flow too tangled to settle.
    pub fn new(function: &Function) -> Option<Self> {
        let mut values = Self {
            flow: ControlFlow::new(function),
            table: ValueTable::default(),
            states: vec![None; function.steps.len() + 1],
            addresses: vec![None; function.steps.len()],
            links: Vec::new(),
            inductions: Inductions::default(),
        };
        let mut changed_by_loops = vec![BTreeSet::new(); values.flow.steps.len()];
        (0..MAX_PASSES).map_while(|_| values.pass(function, &mut changed_by_loops)).find(|&is_settled| is_settled)?;
        values.inductions = Inductions::find(&values.table, &values.links);
        Some(values)
    }

    /// Runs every block once. At the head of a loop it assumes that only the holders in `changed_by_loops` change. If
    /// that turns out false, it adds the others there and returns false. It gives up beyond [`MAX_LINKS`].
    fn pass(&mut self, function: &Function, changed_by_loops: &mut [BTreeSet<Holder>]) -> Option<bool> {
        self.links.clear();
        let mut exits: Vec<Option<State>> = vec![None; self.flow.steps.len()];
        let mut merges = Vec::new();
        for block in self.flow.order.clone() {
            if self.links.len() > MAX_LINKS {
                return None;
            }
            let steps = self.flow.steps[block].clone();
            let earlier = self.flow.earlier(block).filter_map(|from| exits[from].as_ref()).collect_vec();
            let mut state = earlier.first().map_or_else(|| self.unknown_state(steps.start), |&first| first.clone());
            let differs = |holder: &Holder| earlier.iter().any(|other| other.get(*holder) != state.get(*holder));
            let merged = state.holders().filter(|holder| changed_by_loops[block].contains(holder) || differs(holder));
            for holder in merged.collect_vec() {
                let meeting = Meeting::Block(steps.start as u32, holder);
                // The function's first block can head a loop. Its first input then comes from no block.
                let inputs = Vec::from_iter(earlier.is_empty().then(|| (state.get(holder), steps.start)));
                merges.push((self.links.len(), block, holder));
                self.links.push((steps.start, Link::Merged { meeting, inputs }));
                state.set(holder, self.table.symbol(Unknown::Merged(meeting)));
            }
            for position in steps {
                self.states[position] = Some(state.clone());
                let Some(step) = function.steps.get(position) else { break };
                let mut machine =
                    Evaluator { table: &mut self.table, state: &mut state, position, links: &mut self.links };
                self.addresses[position] = step.operand().and_then(|operand| machine.address(&operand));
                machine.run(step);
            }
            exits[block] = Some(state);
        }
        let exit = |block: usize, holder| exits[block].as_ref()?.get(holder);
        for (link, block, holder) in merges {
            if let Link::Merged { inputs, .. } = &mut self.links[link].1 {
                let from = self.flow.predecessors[block].iter().sorted_by_key(|&&from| self.flow.ranks[from]);
                inputs.extend(
                    from.map(|&from| (exit(from, holder), self.flow.steps[from].end - 1))
                        .unique_by(|&(input, _)| input),
                );
            }
        }
        let mut is_settled = true;
        for (block, changed) in changed_by_loops.iter_mut().enumerate() {
            let Some(head) = &self.states[self.flow.steps[block].start] else { continue };
            for &end in
                self.flow.predecessors[block].iter().filter(|&&from| self.flow.ranks[from] >= self.flow.ranks[block])
            {
                for holder in head.holders().filter(|&holder| exit(end, holder) != head.get(holder)) {
                    is_settled &= !changed.insert(holder);
                }
            }
        }
        Some(is_settled)
    }

    /// The state in a block that nothing leads to.
    fn unknown_state(&mut self, position: usize) -> State {
        let registers = std::array::from_fn(|register| {
            self.table.symbol(match (position, register) {
                (0, _) => entry_symbol(register),
                (_, STACK_POINTER) => Unknown::Frame(Some(!(position as u32))),
                _ => Unknown::Result(!(position as u32), register as u8),
            })
        });
        State { registers, slots: Default::default() }
    }

    pub fn get(&self, value: ValueId) -> Linear {
        self.expand(&self.table[value])
    }

    /// The same sum, with what loops advance written as steps.
    pub fn expand(&self, linear: &Linear) -> Linear {
        self.inductions.expand(linear)
    }

    /// The address that the instruction at a position accesses.
    pub fn address_at(&self, position: usize) -> Option<Linear> {
        Some(self.expand(self.addresses[position].as_ref()?))
    }

    /// What a register holds before the instruction at a position. It is not yet [expanded](Self::expand).
    pub fn register_at(&self, position: usize, register: usize) -> Option<&Linear> {
        Some(&self.table[self.states[position].as_ref()?.registers[register]])
    }

    /// What a load from an address would give before the instruction at a position. Neither is expanded.
    pub fn load_at(&mut self, position: usize, address: Linear) -> Option<Linear> {
        let is_slot = machine::is_slot(&address);
        let address = self.table.intern(address);
        match is_slot {
            true => Some(self.table[self.states[position].as_ref()?.get(Holder::Slot(address))?].clone()),
            false => Some(Linear::symbol(Unknown::Loaded(address))),
        }
    }

    /// The links that can tell the types of the addresses at some positions, in the order of the flow.
    pub fn links_behind(&self, positions: &[usize]) -> Vec<(usize, Link)> {
        // These stand for many variables, whose types are declared.
        let pointers = |sum: Linear| {
            sum.anchors().filter(|anchor| !matches!(anchor, Unknown::Frame(_) | Unknown::Image)).collect_vec()
        };
        let typed_by = |link: &Link| match *link {
            Link::Memory { value, .. } | Link::Returned { value, .. } => pointers(self.get(value)),
            // A merged value that became steps occurs nowhere.
            Link::Merged { meeting, .. } => vec![Unknown::Merged(meeting)],
        };
        let all = self.links.iter().enumerate();
        let mut by_symbol = all
            .flat_map(|(index, (_, link))| typed_by(link).into_iter().map(move |symbol| (symbol, index)))
            .into_group_map();
        let mut wanted =
            positions.iter().filter_map(|&position| self.address_at(position)).flat_map(pointers).collect_vec();
        let mut needed = BTreeSet::new();
        while let Some(symbol) = wanted.pop() {
            for index in by_symbol.remove(&symbol).into_iter().flatten().filter(|&index| needed.insert(index)) {
                match &self.links[index].1 {
                    Link::Memory { address, .. } => wanted.extend(pointers(self.get(*address))),
                    Link::Merged { inputs, .. } => {
                        wanted.extend(
                            inputs.iter().filter_map(|&(input, _)| input).flat_map(|input| pointers(self.get(input))),
                        );
                    }
                    Link::Returned { .. } => {}
                }
            }
        }
        needed.into_iter().map(|index| self.links[index].clone()).collect()
    }
}

/// What a register holds when the function is entered.
pub fn entry_symbol(register: usize) -> Unknown {
    if register == STACK_POINTER { Unknown::Frame(None) } else { Unknown::Argument(register as u8) }
}
