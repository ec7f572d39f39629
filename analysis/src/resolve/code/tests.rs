//! Blocks and loops of known code. Each line of code is its bytes and what they mean.

use std::fs::File;

use proptest::prelude::*;

use super::{CodeBytes, Function, Text};

pub(super) const START: u64 = 0x1000;

/// The bytes of some lines of code, and the offset of the line that begins with `>`.
pub(super) fn assemble(code: &str) -> (Vec<u8>, usize) {
    let (mut bytes, mut marked) = (Vec::new(), 0);
    for line in code.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if line.starts_with('>') {
            marked = bytes.len();
        }
        let digits = line.trim_start_matches(['>', ' ']).split(' ').next().unwrap();
        bytes.extend((0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()));
    }
    (bytes, marked)
}

pub(super) fn function(code: &str) -> Function {
    Function::decode(CodeBytes { start: START, bytes: &assemble(code).0 })
}

#[test]
fn nested_loops_know_their_blocks_and_parents() {
    let nested = function(
        "31c0        xor %eax,%eax
         31c9        1: xor %ecx,%ecx
         e800100000  2: call elsewhere
         ffc1        inc %ecx
         75f7        jne 2b
         ffc0        inc %eax
         75f1        jne 1b
         c3          ret",
    );
    let loops: Vec<_> = nested.loops.iter().map(|it| (it.header, it.blocks.clone(), it.parent)).collect();
    assert_eq!(loops, [(1, vec![1, 2, 3], None), (2, vec![2], Some(0))]);
    assert_eq!([0, 1, 2, 5, 7].map(|step| nested.loop_of(step)), [None, Some(0), Some(1), Some(0), None]);
    assert_eq!(nested.order, [0, 1, 2, 3, 4]);
}

#[test]
fn a_loop_that_is_entered_at_its_test_begins_there_and_padding_leads_nowhere() {
    let rotated = function(
        "eb05    jmp 2f
         0f1f00  nopl (%rax)
         ffc1    1: inc %ecx
         39d1    2: cmp %edx,%ecx
         75fa    jne 1b
         c3      ret",
    );
    assert_eq!((rotated.loops[0].header, &rotated.loops[0].blocks[..]), (3, &[2, 3][..]));
    assert_eq!(rotated.blocks[2].predecessors, [3]);
}

#[test]
fn instructions_read_as_in_objdump() {
    let steps = function("f20f5844c810 addsd\n488b0500010000 mov").steps;
    assert_eq!(steps[0].disassembly(), "addsd 0x10(%rax,%rcx,8),%xmm0");
    assert_eq!(steps[1].disassembly(), "mov 0x100(%rip),%rax");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_binary_gives_the_function_at_its_entry_point() {
    let path = std::env::current_exe().unwrap();
    let text = Text::new(File::open(&path).unwrap()).unwrap();
    let cache = object::ReadCache::new(File::open(path).unwrap());
    let entry = object::Object::entry(&object::File::parse(&cache).unwrap());
    let start = text.function_at(entry).unwrap();
    assert_eq!(Some(start.range()), text.bounds_at(entry + 1));
    assert!(start.range().start == entry && start.steps.len() < 30);
    assert_eq!(text.address_of(text.offset_of(entry).unwrap()), Some(entry));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_give_blocks_that_are_each_visited_once(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        let function = Function::decode(CodeBytes { start: START, bytes: &bytes });
        let mut order = function.order.clone();
        order.sort_unstable();
        prop_assert_eq!(order, Vec::from_iter(0..function.blocks.len()));
        prop_assert_eq!(function.blocks.iter().map(|block| block.steps.len()).sum::<usize>(), function.steps.len());
    }
}
