//! Finds the loop that turns a load's result into its next address, as in a list walk or an index chase.
//!
//! A loaded pointer alone says nothing about where it was loaded from. But if it comes back to the same load, it is an
//! address of the same data.

use std::collections::VecDeque;

use iced_x86::{InstructionInfoFactory, Register};

use super::registers::{Memory, Registers};
use crate::resolve::code::listing::Listing;
use crate::resolve::code::step::{Operand, Step, falls_through, jump_target};

/// How many instructions are looked at, over all paths.
const BUDGET: usize = 600;

/// The way from a load to its next turn, or to the next copy of it in an unrolled loop.
pub struct Feedback {
    steps: Vec<Step>,
    next: Operand,
}

/// How a value comes from the load's result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Descent {
    Direct,
    /// Through copies of the load, the first of which is this step of the path.
    ThroughCopy(usize),
}

#[derive(Clone, Default)]
struct LoopPath {
    steps: Vec<Step>,
    registers: [Option<Descent>; 16],
    variables: Vec<(Operand, Descent)>,
}

impl LoopPath {
    fn descent_of_address(&self, place: &Operand) -> Option<Descent> {
        place.registers().slots().filter_map(|slot| self.registers[slot]).max()
    }

    fn take(&mut self, step: Step, load: &Operand) {
        let computed = step.read.slots().filter_map(|slot| self.registers[slot]).max();
        let descent = match step.loads.map(|place| (place, self.descent_of_address(&place))) {
            Some((place, Some(descent))) => {
                let has_own_base = |place: &Operand| place.index != Register::None;
                let is_copy = (place.scale, place.displacement, place.bytes)
                    == (load.scale, load.displacement, load.bytes)
                    && has_own_base(&place) == has_own_base(load)
                    && (!has_own_base(load) || place.base == load.base);
                let first_copy =
                    if descent == Descent::Direct { Descent::ThroughCopy(self.steps.len()) } else { descent };
                is_copy.then_some(first_copy)
            }
            Some((place, None)) => {
                computed.or(self.variables.iter().find(|(known, _)| *known == place).map(|&(_, descent)| descent))
            }
            None => computed,
        };
        step.written.slots().for_each(|slot| self.registers[slot] = descent);
        if let Some(place) = step.stores {
            self.variables.retain(|(known, _)| *known != place);
            self.variables.extend(descent.map(|descent| (place, descent)));
        }
        self.steps.push(step);
    }
}

impl Feedback {
    pub fn find(load: &Step, listing: &Listing, factory: &mut InstructionInfoFactory) -> Option<Self> {
        let place = load.loads?;
        let mut start = LoopPath::default();
        load.written.slots().for_each(|slot| start.registers[slot] = Some(Descent::Direct));
        let mut paths = VecDeque::from([(load.instruction.next_ip(), start)]);
        for _ in 0..BUDGET {
            let (position, mut path) = paths.pop_front()?;
            if position == load.instruction.ip() {
                match path.descent_of_address(&place) {
                    Some(Descent::Direct) => return Some(Self { steps: path.steps, next: place }),
                    Some(Descent::ThroughCopy(copy)) => {
                        return Some(Self { next: path.steps[copy].loads?, steps: path.steps[..copy].to_vec() });
                    }
                    None => continue,
                }
            }
            let is_new = |_: &_| path.steps.iter().all(|step| step.instruction.ip() != position);
            let Some(instruction) = listing.at(position).filter(is_new) else { continue };
            path.take(Step::new(instruction, factory), &place);
            if path.registers.iter().all(Option::is_none) && path.variables.is_empty() {
                continue;
            }
            paths.extend(jump_target(&instruction).map(|target| (target, path.clone())));
            paths.extend(falls_through(&instruction).then_some((instruction.next_ip(), path)));
        }
        None
    }

    /// The next address, given the registers just after the load.
    pub fn address(&self, values: &Registers) -> Option<u64> {
        let mut memory = Memory::default();
        self.steps.iter().fold(*values, |values, step| values.after(step, &mut memory)).address(&self.next)
    }
}
