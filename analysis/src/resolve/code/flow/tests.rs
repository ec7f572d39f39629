//! The flow of known loops. Each line of code is its bytes and what they mean; `>` marks the instruction that is described.

use proptest::prelude::*;

use super::Flow;
use crate::model::instruction::{Advance, Motion, OperandFlow, Runs};
use crate::resolve::code::tests::{START, assemble, function};
use crate::resolve::code::{CodeBytes, Function};

/// Positions in the result are offsets into the code.
fn flow(code: &str) -> OperandFlow {
    let offset = assemble(code).1 as u64;
    Flow::new(function(code)).describe(START + offset, offset).unwrap().operand.unwrap()
}

fn linear(turn_bytes: i64, stride: u64, skips_lines: bool, runs: Runs) -> Motion {
    Motion::Linear { advance: Some(Advance { turn_bytes, stride, skips_lines }), runs }
}

#[test]
fn unrolling_is_taken_out_of_a_stride() {
    let two_fields = flow(
        "> 480307          1: add (%rdi),%rax
           034710          add 16(%rdi),%eax
           48038700010000  add 256(%rdi),%rax
           038710010000    add 272(%rdi),%eax
           4881c700020000  add $512,%rdi
           4839f7          cmp %rsi,%rdi
           75e1            jne 1b
           c3              ret",
    );
    assert_eq!((two_fields.motion, two_fields.used_bytes), (linear(512, 256, true, Runs::Counted), Some(12)));
    let vectors = flow(
        "  c5fd1004c7    1: vmovupd (%rdi,%rax,8),%ymm0
         > c5fd104cc720  vmovupd 32(%rdi,%rax,8),%ymm1
           c5fd58c1      vaddpd %ymm1,%ymm0,%ymm0
           4883e808      sub $8,%rax
           75eb          jne 1b
           c3            ret",
    );
    assert_eq!(
        (vectors.motion, vectors.used_bytes, vectors.stream),
        (linear(-64, 8, false, Runs::Counted), Some(8), 0)
    );
}

#[test]
fn a_short_loop_over_axes_is_part_of_the_walk_over_its_structs() {
    let with_limit = |limit: u8| {
        flow(&format!(
            "  31c0            1: xor %eax,%eax
             > f20f5804c7      2: addsd (%rdi,%rax,8),%xmm0
               48ffc0          inc %rax
               4883f8{limit:02x}        cmp $limit,%rax
               75f2            jne 2b
               4881c700040000  add $1024,%rdi
               ebe7            jmp 1b"
        ))
    };
    let (axes, row) = (with_limit(3), with_limit(100));
    assert_eq!((axes.motion, axes.used_bytes), (linear(1024, 1024, true, Runs::Nested), Some(24)));
    assert_eq!((row.motion, row.used_bytes), (linear(8, 8, false, Runs::Nested), Some(8)));
}

#[test]
fn vectors_that_are_loaded_for_one_lane_in_four_show_the_struct() {
    let one_field = flow(
        "> 0f1007      1: movups (%rdi),%xmm0
           0f104f10    movups 16(%rdi),%xmm1
           0f105720    movups 32(%rdi),%xmm2
           0f105f30    movups 48(%rdi),%xmm3
           0f14c1      unpcklps %xmm1,%xmm0
           0f14d3      unpcklps %xmm3,%xmm2
           660f14c2    unpcklpd %xmm2,%xmm0
           0f58f8      addps %xmm0,%xmm7
           4883c740    add $64,%rdi
           ebde        jmp 1b",
    );
    assert_eq!((one_field.motion, one_field.used_bytes), (linear(64, 16, false, Runs::Searching), Some(4)));
}

#[test]
fn a_step_in_a_register_is_linear_and_an_outer_loop_orders_the_runs() {
    let columns = flow(
        "  4889f8    1: mov %rdi,%rax
         > f20f5800  2: addsd (%rax),%xmm0
           4801f0    add %rsi,%rax
           4839d0    cmp %rdx,%rax
           72f4      jb 2b
           4883c708  add $8,%rdi
           ebeb      jmp 1b",
    );
    assert_eq!(columns.motion, Motion::Linear { advance: None, runs: Runs::Nested });
}

#[test]
fn a_counter_in_the_frame_is_a_counter() {
    let unoptimised = flow(
        "  4889e5    mov %rsp,%rbp
           8b45fc    1: mov -4(%rbp),%eax
           4898      cltq
           48c1e006  shl $6,%rax
           480345f0  add -16(%rbp),%rax
         > 8b00      mov (%rax),%eax
           8345fc01  addl $1,-4(%rbp)
           837dfc63  cmpl $99,-4(%rbp)
           7ee7      jle 1b
           c3        ret",
    );
    assert_eq!((unoptimised.motion, unoptimised.used_bytes), (linear(64, 64, false, Runs::Counted), Some(4)));
}

#[test]
fn a_list_feeds_itself_and_a_gather_is_fed_by_its_indexes() {
    let list = flow(
        "> 48034718  1: add 24(%rdi),%rax
           488b3f    mov (%rdi),%rdi
           4885ff    test %rdi,%rdi
           75f4      jne 1b",
    );
    assert_eq!((list.motion, list.used_bytes, list.feeders), (Motion::Irregular, Some(16), vec![list.stream]));
    let gather = flow(
        "  48630c86    1: movslq (%rsi,%rax,4),%rcx
         > f20f5804cf  addsd (%rdi,%rcx,8),%xmm0
           48ffc8      dec %rax
           75f2        jne 1b",
    );
    assert_eq!((gather.motion, gather.stream, gather.is_given_pointer), (Motion::Irregular, 4, false));
    assert_eq!(gather.feeders, [0]);
}

#[test]
fn a_binary_search_feeds_itself_through_the_flags() {
    let search = flow(
        "  488d0416  1: lea (%rsi,%rdx),%rax
           48d1e8    shr %rax
         > 3b0c87    cmp (%rdi,%rax,4),%ecx
           480f4cd0  cmovl %rax,%rdx
           480f4df0  cmovge %rax,%rsi
           ebec      jmp 1b",
    );
    let with_branches = flow(
        "  488d0416  1: lea (%rsi,%rdx),%rax
           48d1e8    shr %rax
         > 3b0c87    cmp (%rdi,%rax,4),%ecx
           7c09      jl 2f
           4889c6    mov %rax,%rsi
           4839d6    cmp %rdx,%rsi
           72ec      jb 1b
           c3        ret
           4889c2    2: mov %rax,%rdx
           4839d6    cmp %rdx,%rsi
           72e3      jb 1b
           c3        ret",
    );
    assert_eq!(
        [&search, &with_branches].map(|it| (it.is_independent, it.decides_a_branch)),
        [(false, false), (true, true)]
    );
    assert_eq!([search.feeders, with_branches.feeders], [[7], [7]]);
}

#[test]
fn a_string_is_searched_from_its_callers_pointer() {
    let length = flow(
        "  31c0      xor %eax,%eax
           48ffc0    1: inc %rax
         > 803c0700  cmpb $0,(%rdi,%rax)
           75f7      jne 1b
           c3        ret",
    );
    assert_eq!((length.motion, length.is_given_pointer), (linear(1, 1, false, Runs::Searching), true));
}

#[test]
fn an_element_that_a_callee_sees_may_be_used_whole() {
    let visit = flow(
        "> 8b03            1: mov (%rbx),%eax
           4889df          mov %rbx,%rdi
           e800100000      call elsewhere
           4881c300010000  add $256,%rbx
           ebed            jmp 1b",
    );
    assert_eq!((visit.motion, visit.used_bytes), (linear(256, 256, true, Runs::Searching), None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_instruction_of_any_bytes_is_described(mut bytes in prop::collection::vec(any::<u8>(), 0..120)) {
        bytes.extend([0x75, (-2 - bytes.len() as i8) as u8]);
        let flow = Flow::new(Function::decode(CodeBytes { start: START, bytes: &bytes }));
        for address in flow.function().steps.iter().map(|step| step.instruction.ip()) {
            prop_assert!(flow.describe(address, address).is_some());
        }
    }
}
