//! How a function's symbols change from one turn of a loop to the next.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::sum::{Sum, SymbolId};
use super::symbolic::{Symbolic, ValueOrigin};
use crate::resolve::code::function::{Function, Loop};

/// What a turn of the loop adds to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Increment {
    By(i64),
    /// The same in every turn, but known only when the program runs.
    ByVariable,
    Irregular,
}

impl Increment {
    pub const NONE: Self = Self::By(0);

    fn plus(self, factor: i64, other: Self) -> Self {
        match (self, other) {
            (Self::Irregular, _) | (_, Self::Irregular) => Self::Irregular,
            (Self::By(own), Self::By(other)) => Self::By(own.wrapping_add(factor.wrapping_mul(other))),
            _ => Self::ByVariable,
        }
    }
}

/// The changes in one loop.
pub struct Evolution {
    /// For the symbols that get their value inside the loop. The others do not change.
    changes: HashMap<SymbolId, Increment>,
}

impl Evolution {
    pub fn new(function: &Function, symbolic: &Symbolic, body: &Loop) -> Self {
        let own = body.blocks.iter().flat_map(|&block| symbolic.defined[block].clone()).sorted_unstable().collect_vec();
        let stores = function.steps_of(body).filter(|&step| function.steps[step].stores.is_some());
        let stored: HashSet<&Sum> = stores.filter_map(|step| symbolic.addresses[step].as_ref()).collect();
        let mut evolution = Self { changes: own.iter().map(|&symbol| (symbol, Increment::Irregular)).collect() };
        // A symbol comes after its inputs, but a carried one before its next value. So the first pass finds what is
        // invariant, the second the counters, and the third a register that holds a counter's earlier value.
        for _ in 0..3 {
            for &id in &own {
                let symbol = &symbolic.symbols[id];
                let is_invariant = match &symbol.origin {
                    ValueOrigin::Loaded(step) => symbolic.addresses[*step]
                        .as_ref()
                        .is_some_and(|address| evolution.of(address) == Increment::NONE && !stored.contains(address)),
                    ValueOrigin::Computed(inputs) => {
                        inputs.iter().all(|&input| evolution.of_symbol(input) == Increment::NONE)
                    }
                    ValueOrigin::Outside
                    | ValueOrigin::Merged { .. }
                    | ValueOrigin::Product(..)
                    | ValueOrigin::Carried { .. } => false,
                };
                let change = match &symbol.origin {
                    _ if is_invariant => Increment::NONE,
                    ValueOrigin::Product(left, right) => match (evolution.of(left), evolution.of(right)) {
                        (Increment::NONE, Increment::NONE) => Increment::NONE,
                        (Increment::Irregular, _) | (_, Increment::Irregular) => Increment::Irregular,
                        (Increment::NONE, _) | (_, Increment::NONE) => Increment::ByVariable,
                        _ => Increment::Irregular,
                    },
                    ValueOrigin::Carried { next, .. } if symbol.block == body.header => evolution.carried(id, next),
                    _ => Increment::Irregular,
                };
                evolution.changes.insert(id, change);
            }
        }
        evolution
    }

    fn carried(&self, symbol: SymbolId, next: &[Sum]) -> Increment {
        let [next] = next else { return Increment::Irregular };
        if !next.symbols().contains(&symbol) {
            return self.of(next);
        }
        let added = next.plus(-1, &Sum::of(symbol));
        match added.as_constant() {
            Some(constant) => Increment::By(constant),
            None if !added.symbols().contains(&symbol) && self.of(&added) == Increment::NONE => Increment::ByVariable,
            None => Increment::Irregular,
        }
    }

    pub fn of_symbol(&self, symbol: SymbolId) -> Increment {
        self.changes.get(&symbol).copied().unwrap_or(Increment::NONE)
    }

    pub fn of(&self, sum: &Sum) -> Increment {
        sum.terms.iter().fold(Increment::NONE, |change, &(symbol, factor)| change.plus(factor, self.of_symbol(symbol)))
    }
}
