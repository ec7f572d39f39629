//! `-g`: finds the user's part of each call stack by unwinding, so that it needs no frame pointers.
//!
//! The kernel gives its own part, and a chain that it made by following frame pointers. That chain is used only where the
//! unwinder cannot go on: in code without tables, such as Go's or a JVM's, and beyond the copy of the stack.

use memlat_analysis::format::decode::VariableFields;
use memlat_analysis::model::ids::VirtAddr;
use memlat_analysis::model::limits::STACK_FRAMES;
use memlat_analysis::model::sample::{Batch, Column, to_id};

use crate::record::process::address_spaces::AddressSpaces;
use crate::record::unwind::{End, Snapshot, Unwinder, Unwound};

#[derive(Default)]
pub struct CallStacks {
    unwinder: Unwinder,
}

impl CallStacks {
    /// Replaces the frames of `batch`. `variable` has the registers, stack and chain of each of its rows.
    pub fn unwind<'a>(
        &mut self,
        batch: &mut Batch,
        variable: impl Iterator<Item = VariableFields<'a>>,
        spaces: &AddressSpaces,
    ) {
        let decoded = std::mem::take(&mut batch.frames);
        let mut decoded = &decoded[..];
        for (row, variable) in variable.enumerate() {
            let by_kernel = decoded.split_off(..batch[Column::StackDepth][row] as usize).unwrap_or_default();
            let pid = to_id(batch[Column::Pid][row]);
            let Some(snapshot) = pid.and_then(|pid| Snapshot::of_sample(pid, batch[Column::Time][row], variable))
            else {
                batch.frames.extend(by_kernel);
                continue;
            };
            // The decoder's frames end with the callers of the user's instruction.
            let user_callers = variable.call_chain().skip_while(|&entry| VirtAddr(entry).is_kernel()).skip(1);
            let chain: Vec<u64> = user_callers.collect();
            let inner = match snapshot.instruction == batch[Column::Ip][row] {
                true => &[],
                false => &by_kernel[..by_kernel.len().saturating_sub(chain.len())],
            };
            let walk = self.unwinder.walk(snapshot, spaces, STACK_FRAMES);
            let is_code = |address: &&u64| {
                spaces
                    .region(snapshot.pid, **address, snapshot.time)
                    .is_some_and(|(_, it)| it.protection.is_executable())
            };
            let outer = continuation(&walk, &snapshot, &chain).iter().take_while(is_code);
            let before = batch.frames.len();
            batch.frames.extend(inner.iter().chain(&walk.callers).chain(outer).take(STACK_FRAMES));
            batch[Column::StackDepth][row] = (batch.frames.len() - before) as u64;
        }
    }
}

/// The part of the frame-pointer chain that comes after the walk, if the two can be shown to meet.
fn continuation<'a>(walk: &Unwound, snapshot: &Snapshot, chain: &'a [u64]) -> &'a [u64] {
    // With recursion an address is in the chain as often as in the walk.
    let position = |address: u64, earlier: &[u64]| {
        let repeats = earlier.iter().filter(|&&frame| frame == address).count();
        chain.iter().enumerate().filter(|&(_, &frame)| frame == address).nth(repeats).map(|(index, _)| index)
    };
    let after_last_caller = || {
        let (&last, earlier) = walk.callers.split_last()?;
        Some(position(last, earlier)? + 1)
    };
    let start = match walk.end {
        End::Outermost => None,
        End::NoTable { frame_pointer: Some(pointer) } if pointer == snapshot.frame_pointer => Some(0),
        End::NoTable { frame_pointer } => after_last_caller().or_else(|| {
            let return_address = snapshot.word(frame_pointer?.checked_add(8)?)?;
            position(return_address, &walk.callers)
        }),
        End::OutOfStack => after_last_caller().or(walk.is_at_sampled_frame_pointer.then_some(0)),
    };
    start.map_or(&[], |start| &chain[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chain_goes_on_only_where_it_meets_the_walk() {
        let stack = [0, 0, 30, 0].map(u64::to_le_bytes).concat();
        let snapshot =
            Snapshot { pid: 1, time: 1, instruction: 5, stack_pointer: 800, frame_pointer: 900, stack: &stack };
        let rest = |callers: &[u64], end| {
            let walk = Unwound { callers: callers.to_vec(), end, is_at_sampled_frame_pointer: false };
            continuation(&walk, &snapshot, &[10, 20, 20, 30, 40])
        };
        let no_table = |pointer| End::NoTable { frame_pointer: Some(pointer) };
        assert_eq!(rest(&[7], no_table(900)), [10, 20, 20, 30, 40]);
        assert_eq!(rest(&[7], no_table(808)), [30, 40]);
        assert_eq!(rest(&[10, 20, 20], End::OutOfStack), [30, 40]);
        assert_eq!([rest(&[7], End::OutOfStack), rest(&[7], no_table(3)), rest(&[10], End::Outermost)], [[0; 0]; 3]);
    }
}
