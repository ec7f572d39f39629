//! Turns the variables of the debug information into claims about a function's values.

use std::ops::Range;
use std::rc::Rc;

use super::claims::{Claim, Claims, Grounds, Surroundings};
use super::dwarf::{Container, DebugInfo, Operation, Piece, Type, TypeKind, Variable};
use super::path::FieldPath;
use super::values::{Linear, Unknown, Values, entry_symbol};
use crate::resolve::code::function::Function;

const POINTER_BYTES: u64 = 8;

/// What the pointer at the end of a path points to. A hash table's has one array on each side.
pub fn targets(info: &DebugInfo, path: &FieldPath) -> Vec<(Rc<Type>, Surroundings)> {
    let leaf = path.leaf();
    let TypeKind::Pointer { target, is_reference } = leaf.ty.kind else { return Vec::new() };
    let Some(declared) = target.and_then(|target| info.ty(target)).filter(|_| leaf.offset == 0) else {
        return Vec::new();
    };
    let is_base_of =
        |node: &Rc<Type>| node.record().is_some_and(|node| node.bases.iter().any(|(_, base)| base.is_same(&declared)));
    let held = match path.container() {
        Some(Container::Buffer(element)) => {
            return Vec::from_iter(info.ty(element).map(|element| (element, Surroundings::Pointer)));
        }
        Some(Container::SwissTable(element)) => {
            let elements = info.ty(element).map(|element| (element, Surroundings::Below));
            return [(declared, Surroundings::Above)].into_iter().chain(elements).collect();
        }
        Some(Container::Linked(node)) => info.ty(node).filter(is_base_of),
        None => None,
    };
    vec![(held.unwrap_or(declared), if is_reference { Surroundings::Single } else { Surroundings::Pointer })]
}

pub fn claims(info: &DebugInfo, function: &Function, values: &mut Values) -> Claims {
    let mut claims = Claims::default();
    for variable in info.variables(function.range().start) {
        let positions = positions(function, values, &variable.code);
        for piece in &variable.pieces {
            for (ty, extent, offset) in placed(info, &variable, piece) {
                // A register keeps its place in a range while its value changes.
                let mut runs: Vec<(Linear, Range<usize>)> = Vec::new();
                for position in positions.clone() {
                    let Some(value) = evaluate(&piece.operations, position, values) else { continue };
                    match runs.last_mut() {
                        Some((last, run)) if *last == value && run.end == position => run.end += 1,
                        _ => runs.push((value, position..position + 1)),
                    }
                }
                for (value, site) in runs {
                    let address = values.expand(&value).offset(offset);
                    claims.add(Claim {
                        address,
                        ty: ty.clone(),
                        extent,
                        evidence: Grounds::Declared,
                        sites: vec![site],
                    });
                }
            }
        }
    }
    claims
}

/// The types that lie at what a piece's operations compute, each with its distance from there.
fn placed(info: &DebugInfo, variable: &Variable, piece: &Piece) -> Vec<(Rc<Type>, Surroundings, i64)> {
    let part = || FieldPath::descend(&variable.ty, piece.offset, Vec::new());
    match piece.bytes {
        bytes if piece.is_value => {
            let pointer = part().filter(|_| bytes.is_none_or(|bytes| bytes == POINTER_BYTES));
            pointer.iter().flat_map(|path| targets(info, path)).map(|(ty, extent)| (ty, extent, 0)).collect()
        }
        None => vec![(variable.ty.clone(), Surroundings::Single, 0)],
        // Only this piece is there, so it is claimed as a pointer of its own, which keeps what its container knows.
        Some(POINTER_BYTES) => {
            Vec::from_iter(part().and_then(|path| Some((path.as_lone_pointer()?, Surroundings::Single, 0))))
        }
        Some(bytes) => {
            let whole = part().and_then(|path| {
                path.levels.into_iter().find(|level| level.offset == 0 && level.ty.size == Some(bytes))
            });
            Vec::from_iter(whole.map(|level| (level.ty, Surroundings::Single, 0)))
        }
    }
}

fn positions(function: &Function, values: &Values, code: &Range<u64>) -> Range<usize> {
    let first_from = |address| function.steps.partition_point(|step| step.instruction.ip() < address);
    if !code.is_empty() {
        return first_from(code.start)..first_from(code.end);
    }
    // Where paths meet, an empty range may belong to the end of only one of them.
    let is_unambiguous = |&position: &usize| {
        let block = function.block_of(position);
        function.blocks[block].steps.start != position || values.flow.predecessors[block].len() <= 1
    };
    function.index_of(code.start).filter(is_unambiguous).map_or(0..0, |position| position..position + 1)
}

fn evaluate(operations: &[Operation], position: usize, values: &mut Values) -> Option<Linear> {
    let mut stack: Vec<Linear> = Vec::with_capacity(2);
    // No instruction has this position, so the number equals none of theirs.
    let number = || Linear::symbol(Unknown::Number(u32::MAX));
    for &operation in operations {
        let result = match operation {
            Operation::Register(register) => values.register_at(position, register)?.clone(),
            Operation::EntryRegister(register) => Linear::symbol(entry_symbol(register)),
            Operation::Constant(constant) => Linear::constant(constant),
            Operation::Address(address) => Linear::symbol(Unknown::Image).offset(address as i64),
            Operation::Add => stack.pop()?.plus(&stack.pop()?),
            Operation::Subtract => stack.pop()?.times(-1).plus(&stack.pop()?),
            Operation::Multiply => match (stack.pop()?, stack.pop()?) {
                (factor, other) | (other, factor) if factor.terms.is_empty() => other.times(factor.constant),
                (one, other) => number().times(one.divisor().wrapping_mul(other.divisor()) as i64),
            },
            Operation::ShiftLeft => {
                let bits = stack.pop()?.as_constant()?;
                stack.pop()?.times(1 << (bits & 63))
            }
            Operation::Negate => stack.pop()?.times(-1),
            Operation::Not => stack.pop()?.times(-1).offset(-1),
            Operation::Load => values.load_at(position, stack.pop()?)?,
            Operation::Number(operands) => {
                stack.truncate(stack.len().checked_sub(operands)?);
                number()
            }
        };
        stack.push(result);
    }
    stack.pop()
}
