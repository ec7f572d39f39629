//! Counts the turns of a short loop, such as one over three axes, which walks one element and not an array.

use iced_x86::ConditionCode;
use itertools::Itertools;

use super::evolution::{Evolution, Increment};
use super::sum::Sum;
use super::symbolic::{Symbolic, ValueOrigin};
use crate::resolve::code::function::{Function, Loop};
use crate::resolve::code::step::jump_target;

const MAX_TURNS: i64 = 32;
const MAX_BLOCKS: usize = 16;

/// What `value` is in a loop's first turn.
pub fn at_start(symbolic: &Symbolic, body: &Loop, value: &Sum) -> Sum {
    let mut start = value.clone();
    for &(id, factor) in &value.terms {
        let symbol = &symbolic.symbols[id];
        if let ValueOrigin::Carried { initial, .. } = &symbol.origin
            && let ([initial], true) = (&initial[..], symbol.block == body.header)
        {
            start = start.plus(factor.wrapping_neg(), &Sum::of(id)).plus(factor, initial);
        }
    }
    start
}

/// How often a loop's body runs, if the code fixes that at a few times.
pub fn few_turns(function: &Function, symbolic: &Symbolic, body: &Loop, evolution: &Evolution) -> Option<i64> {
    if body.blocks.len() > MAX_BLOCKS {
        return None;
    }
    let exit = body.blocks.iter().copied().filter(|&block| function.leaves(block, body)).exactly_one().ok()?;
    let difference = symbolic.compared[exit].as_ref()?;
    let Increment::By(change) = evolution.of(difference) else { return None };
    let before_equal = at_start(symbolic, body, difference).as_constant()?.checked_neg()?.checked_div(change)?;

    let jump = &function.steps[function.blocks[exit].steps.end - 1].instruction;
    let target = jump_target(jump).and_then(|target| function.index_of(target));
    let jumps_back = target.is_some_and(|step| body.contains(function.block_of(step)));
    let jumps_if_equal = {
        use ConditionCode::{ae, be, e, ge, le, ns};
        matches!(jump.condition_code(), e | le | be | ge | ae | ns)
    };
    // Unoptimised code tests at the top, before the body has run.
    let tests_first = exit == body.header && body.blocks.len() > 1;
    let turns = before_equal.checked_add(i64::from(jumps_back == jumps_if_equal) + i64::from(!tests_first))?;
    (1..=MAX_TURNS).contains(&turns).then_some(turns)
}
