//! Sees through a vectorised loop over an array of structs.
//!
//! GCC reads a few fields of each struct by loading every byte of several structs, and shuffling the lanes that it
//! wants into one vector for each field. The loads alone look like a dense sweep. The vectors that reach the
//! arithmetic tell how much of it is used.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use iced_x86::{Instruction, OpKind};

use crate::resolve::code::step::Step;

const SHUFFLES: [&str; 6] = ["perm", "shuf", "unpck", "blend", "align", "pack"];
const MOVES: [&str; 3] = ["movup", "movap", "movdq"];

/// The structs that one turn works on.
#[derive(Debug, PartialEq, Eq)]
pub struct Picked {
    pub elements: u64,
    pub used_bytes: u64,
}

/// What a vector register holds of the array.
#[derive(Clone, Copy)]
enum Content {
    Loaded,
    /// The result of the shuffle at this step.
    Shuffled(usize),
}

fn is_one_of(instruction: &Instruction, parts: &[&str]) -> bool {
    let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
    parts.iter().any(|part| name.contains(part))
}

/// Follows the vector loads of a stream through one block. Returns `None` unless all that it uses of them is shuffled.
pub fn picked(steps: &[Step], block: Range<usize>, is_in_stream: impl Fn(usize) -> bool) -> Option<Picked> {
    let mut contents: HashMap<usize, Content> = HashMap::default();
    let (mut used, mut lanes) = (HashSet::default(), None);
    for index in block {
        let Step { instruction, loads, .. } = &steps[index];
        let vector = |operand: u32| {
            let register = instruction.op_register(operand);
            (instruction.op_kind(operand) == OpKind::Register && register.is_vector_register())
                .then(|| register.number())
        };
        let (is_move, is_shuffle) = (is_one_of(instruction, &MOVES), is_one_of(instruction, &SHUFFLES));
        // The first operand is an input too in SSE's forms, in a fused multiply-add and in a two-table permutation.
        let reads_first =
            !is_move && (instruction.op_count() < 3 || is_one_of(instruction, &["fm", "fnm", "t2", "i2"]));
        let registers = (u32::from(!reads_first)..instruction.op_count()).filter_map(vector);
        let from_memory = (loads.is_some() && is_in_stream(index)).then_some(Content::Loaded);
        let inputs: Vec<Content> =
            registers.filter_map(|number| contents.get(&number).copied()).chain(from_memory).collect();
        let result = match inputs.first() {
            None => None,
            Some(_) if is_shuffle => Some(Content::Shuffled(index)),
            Some(&content) if is_move && vector(0).is_some() => Some(content),
            Some(_) => {
                for input in inputs {
                    let Content::Shuffled(shuffle) = input else { return None };
                    used.insert(shuffle);
                }
                lanes = lanes.or(Some(instruction.memory_size()).filter(|size| size.is_packed()));
                None
            }
        };
        if let Some(target) = vector(0) {
            match result {
                Some(content) => contents.insert(target, content),
                None => contents.remove(&target),
            };
        }
    }
    let lanes = lanes?;
    Some(Picked { elements: lanes.element_count() as u64, used_bytes: (used.len() * lanes.element_size()) as u64 })
}
