//! Writes every register and stack slot of a function, at every instruction, as a sum of symbols.
//!
//! An address then reads `table + 48 * index + 16`, however the compiler computed it. It knows nothing about types.

mod flow;
mod induction;
mod linear;
mod machine;

use std::collections::BTreeSet;

pub use flow::Flow;
use induction::Inductions;
use itertools::Itertools;
use linear::Holder;
pub use linear::{Linear, Meeting, Symbol, Value, gcd};
pub use machine::Link;
use machine::{Machine, State, Table};

use crate::resolve::code::function::Function;

/// Each pass finds the registers that one more level of loops changes. Real code needs three or four.
const MAX_PASSES: usize = 12;
const STACK_POINTER: usize = 4;

pub struct Values {
    pub flow: Flow,
    table: Table,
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
            flow: Flow::new(function),
            table: Table::default(),
            states: vec![None; function.steps.len()],
            addresses: vec![None; function.steps.len()],
            links: Vec::new(),
            inductions: Inductions::default(),
        };
        let mut changed_by_loops = vec![BTreeSet::new(); function.blocks.len()];
        (0..MAX_PASSES).find(|_| values.pass(function, &mut changed_by_loops))?;
        values.inductions = Inductions::find(&values.table, &values.links);
        Some(values)
    }

    /// Runs every block once. At the head of a loop it assumes that only the holders in `changed_by_loops` change. If
    /// that turns out false, it adds the others there and returns false.
    fn pass(&mut self, function: &Function, changed_by_loops: &mut [BTreeSet<Holder>]) -> bool {
        self.links.clear();
        let mut exits: Vec<Option<State>> = vec![None; function.blocks.len()];
        let mut merges = Vec::new();
        for block in self.flow.order.clone() {
            let steps = function.blocks[block].steps.clone();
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
                state.set(holder, self.table.symbol(Symbol::Merged(meeting)));
            }
            for position in steps {
                self.states[position] = Some(state.clone());
                let mut machine =
                    Machine { table: &mut self.table, state: &mut state, position, links: &mut self.links };
                self.addresses[position] =
                    function.steps[position].operand().and_then(|operand| machine.address(&operand));
                machine.run(&function.steps[position]);
            }
            exits[block] = Some(state);
        }
        let exit = |block: usize, holder| exits[block].as_ref()?.get(holder);
        for (link, block, holder) in merges {
            if let Link::Merged { inputs, .. } = &mut self.links[link].1 {
                let from = self.flow.predecessors[block].iter().sorted_by_key(|&&from| self.flow.ranks[from]);
                inputs.extend(from.map(|&from| (exit(from, holder), function.blocks[from].steps.end - 1)));
            }
        }
        let mut is_settled = true;
        for (block, changed) in changed_by_loops.iter_mut().enumerate() {
            let Some(head) = &self.states[function.blocks[block].steps.start] else { continue };
            for &end in
                self.flow.predecessors[block].iter().filter(|&&from| self.flow.ranks[from] >= self.flow.ranks[block])
            {
                for holder in head.holders().filter(|&holder| exit(end, holder) != head.get(holder)) {
                    is_settled &= !changed.insert(holder);
                }
            }
        }
        is_settled
    }

    /// The state in a block that nothing leads to.
    fn unknown_state(&mut self, position: usize) -> State {
        let registers = std::array::from_fn(|register| {
            self.table.symbol(match (position, register) {
                (0, _) => entry_symbol(register),
                (_, STACK_POINTER) => Symbol::Frame(Some(!(position as u32))),
                _ => Symbol::Result(!(position as u32), register as u8),
            })
        });
        State { registers, slots: Default::default() }
    }

    pub fn get(&self, value: Value) -> Linear {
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
            false => Some(Linear::symbol(Symbol::Loaded(address))),
        }
    }

    /// What the instructions show about types. Merged values that became steps need no link.
    pub fn links(&self) -> impl Iterator<Item = &(usize, Link)> {
        let is_rewritten = |link: &Link| matches!(link, Link::Merged { meeting, .. } if self.inductions.has(*meeting));
        self.links.iter().filter(move |(_, link)| !is_rewritten(link))
    }
}

/// What a register holds when the function is entered.
pub fn entry_symbol(register: usize) -> Symbol {
    if register == STACK_POINTER { Symbol::Frame(None) } else { Symbol::Argument(register as u8) }
}
