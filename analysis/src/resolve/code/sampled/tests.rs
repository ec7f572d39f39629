//! Samples at known instructions. Each line of code is its bytes and what they mean; `>` marks the sampled address.

use std::ops::Range;

use crate::model::sample::{Access, LoopRemainder, Op};
use iced_x86::Register::{self, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
use proptest::prelude::*;

use super::registers::Registers;
use super::site::{Attribution, ProcessView, SampleSite};
use super::turn::Turn;
use crate::resolve::code::listing::CodeBytes;
use crate::resolve::code::tests::{START, assemble};

const CODE_START: u64 = 0x5555_0000_0000;
const ARRAY: u64 = 0x7f00_0000_0000;
const ARRAY_BYTES: u64 = 1 << 30;
const FRAME: u64 = 0x7ffc_0000_0000;
const THREAD_POINTER: u64 = 0x7f80_0000_0000;
/// What a register holds unless a test says otherwise. No address can be made of it.
const JUNK: u64 = 0x5a5a_5a5a_5a5a_5a5a;
const ZERO: u64 = 1 << 6;
const BACKWARDS: u64 = 1 << 10;

#[derive(Debug, PartialEq)]
enum Found {
    Exact(u64),
    Inferred(u64),
    BaseOnly(u64),
    Unknown,
}
use Found::*;

#[derive(Clone, Default)]
struct Sample {
    bytes: Vec<u8>,
    sampled: usize,
    flags: u64,
    fuses: bool,
    stack: Vec<(u64, u64)>,
    memory: Vec<(u64, u64)>,
}

impl ProcessView for Sample {
    fn mapping(&self, address: u64) -> Option<Range<u64>> {
        Some(ARRAY..ARRAY + ARRAY_BYTES).filter(|array| array.contains(&address))
    }

    fn on_stack(&self, address: u64, _bytes: usize) -> Option<u64> {
        self.stack.iter().find(|word| word.0 == address).map(|word| word.1)
    }

    fn in_memory(&self, address: u64, _bytes: usize) -> Option<u64> {
        self.memory.iter().find(|word| word.0 == address).map(|word| word.1)
    }

    fn in_red_zone(&self, _address: u64, _bytes: usize) -> Option<u64> {
        None
    }
}

fn at(code: &str) -> Sample {
    let (bytes, sampled) = assemble(code);
    Sample { bytes, sampled, ..Sample::default() }
}

/// A sample just after one instruction.
fn after(instruction: &str) -> Sample {
    at(&format!("{instruction}\n> c3"))
}

impl Sample {
    fn with_flags(&self, flags: u64) -> Self {
        Self { flags, ..self.clone() }
    }

    fn on_intel(&self) -> Self {
        Self { fuses: true, ..self.clone() }
    }

    /// The stride and the rest of the run.
    fn progress(&self, registers: &[(Register, u64)]) -> (Option<u32>, Option<LoopRemainder>) {
        let mut general = [Some(JUNK); 16];
        for &(register, value) in registers {
            general[register.number()] = Some(value);
        }
        let Attribution { position, access, .. } = self.read(registers);
        let turn = Turn::find(CodeBytes { start: START, bytes: &self.bytes }, position).unwrap();
        let access = turn.complete(access, &Registers { general, ..Registers::default() }, self);
        (access.stride(), access.run())
    }

    fn read(&self, registers: &[(Register, u64)]) -> Attribution {
        let mut general = [Some(JUNK); 16];
        registers.iter().for_each(|&(register, value)| general[register.number()] = Some(value));
        let site =
            SampleSite::decode(CodeBytes { start: START, bytes: &self.bytes }, START + self.sampled as u64, self.fuses);
        let thread_pointer = site.is_thread_local().then_some(THREAD_POINTER);
        site.read(
            &Registers { general, flags: self.flags, has_conditions: true, code_start: CODE_START, thread_pointer },
            self,
        )
    }

    fn address(&self, registers: &[(Register, u64)]) -> Found {
        let Attribution { access, address, .. } = self.read(registers);
        address.map_or(Unknown, |address| match (access.is_inferred(), access.is_base_only()) {
            (false, _) => Exact(address),
            (true, false) => Inferred(address),
            (true, true) => BaseOnly(address),
        })
    }

    fn op(&self) -> Op {
        self.read(&[]).access.op().unwrap()
    }
}

#[test]
fn every_kind_of_operand_has_its_address() {
    let registers = [(RDI, ARRAY), (RCX, 10), (RSP, ARRAY + 800), (RSI, ARRAY + 0x12_3456)];
    for (instruction, address) in [
        ("8b448f08 mov 8(%rdi,%rcx,4),%eax", Exact(ARRAY + 48)),
        ("488b04cd00106000 mov 0x601000(,%rcx,8),%rax", Exact(0x60_1050)),
        ("8b0500010000 mov 0x100(%rip),%eax", Exact(CODE_START + START + 0x106)),
        ("64488b0425f0ffffff mov %fs:-16,%rax", Exact(THREAD_POINTER - 16)),
        ("65488b042510000000 mov %gs:16,%rax", Unknown),
        ("678b06 mov (%esi),%eax", Exact(0x12_3456)),
        ("c5fe6f44cfe0 vmovdqu -32(%rdi,%rcx,8),%ymm0", Exact(ARRAY + 48)),
        ("62f17c48104f02 vmovups 128(%rdi),%zmm1", Exact(ARRAY + 128)),
        ("c4e26d90048f vpgatherdd %ymm2,(%rdi,%ymm1,4),%ymm0", BaseOnly(ARRAY)),
        ("c4e2ed91040d00000000 vpgatherqq %ymm2,(,%ymm1,1),%ymm0", Unknown),
        ("0f184f40 prefetcht0 64(%rdi)", Exact(ARRAY + 64)),
        ("5b pop %rbx", Exact(ARRAY + 792)),
        ("53 push %rbx", Exact(ARRAY + 800)),
        ("480fa30f bt %rcx,(%rdi)", Unknown),
        ("8b03 mov (%rbx),%eax", Unknown),
    ] {
        assert_eq!(after(instruction).address(&registers), address, "{instruction}");
    }
}

#[test]
fn instructions_fall_into_classes() {
    let (load, slow) = (Access::new(Op::Load), Access::new(Op::Load).with_ambiguous(true));
    let atomic = Access::new(Op::Atomic).with_locked(true);
    for (instruction, access) in [
        ("48830701 addq $1,(%rdi)", load),
        ("f20f1007 movsd (%rdi),%xmm0", load),
        ("c5fdfe07 vpaddd (%rdi),%ymm0,%ymm0", load),
        ("f20f5807 addsd (%rdi),%xmm0", slow),
        ("c4e2f5b807 vfmadd231pd (%rdi),%ymm1,%ymm0", slow),
        ("48f737 divq (%rdi)", slow),
        ("8907 mov %eax,(%rdi)", Access::new(Op::Store)),
        ("f0ff07 lock incl (%rdi)", atomic),
        ("8707 xchg %eax,(%rdi)", atomic),
        ("f390 pause", Access::new(Op::Spin)),
        ("488d07 lea (%rdi),%rax", Access::new(Op::Other)),
        ("0f1f07 nopl (%rdi)", Access::new(Op::Other)),
        ("ff17 call *(%rdi)", Access::new(Op::Other)),
        ("ff27 jmp *(%rdi)", Access::new(Op::Other)),
        ("0000 padding", Access::new(Op::Other)),
    ] {
        assert_eq!(after(instruction).read(&[(RDI, ARRAY)]).access, access, "{instruction}");
    }
}

#[test]
fn the_sample_moves_to_the_load_even_after_bytes_that_are_no_code() {
    let sample = at(&format!("{} data\n8b07 mov (%rdi),%eax\n> c3", "48b8".repeat(300) + &"90".repeat(20)));
    let attribution = sample.read(&[(RDI, ARRAY)]);
    assert_eq!((attribution.position, attribution.address), (START + 620, Some(ARRAY)));
    // The constant ends in the bytes of that load.
    assert_eq!(after("b800008b07 mov $0x078b0000,%eax").op(), Op::Other);
}

#[test]
fn a_string_instruction_is_sampled_at_itself_until_it_ends() {
    let registers = |count| [(RSI, ARRAY + 800), (RDI, ARRAY + 8000), (RCX, count)];
    let copy = at("
        90      nop
      > f348a5  rep movsq");
    assert_eq!((copy.op(), copy.address(&registers(5))), (Op::Load, Exact(ARRAY + 800)));
    assert_eq!(copy.address(&registers(0)), Unknown);
    let fill = at("
        90    nop
      > f3aa  rep stosb");
    assert_eq!((fill.op(), fill.address(&registers(5))), (Op::Store, Exact(ARRAY + 8000)));
    let done = after("f348a5 rep movsq");
    assert_eq!(done.address(&registers(0)), Exact(ARRAY + 792));
    assert_eq!(done.with_flags(BACKWARDS).address(&registers(0)), Exact(ARRAY + 808));
}

#[test]
fn a_branch_target_has_an_address_only_if_the_flags_rule_the_branch_out() {
    let join = at("
        7402  je 1f
        8b07  mov (%rdi),%eax
      > c3    1: ret");
    assert_eq!(join.address(&[(RDI, ARRAY)]), Exact(ARRAY));
    assert_eq!(join.with_flags(ZERO).address(&[(RDI, ARRAY)]), Unknown);
    let unoptimised = at("
        eb02  jmp 1f
        8b07  mov (%rdi),%eax
      > c3    1: ret");
    assert_eq!(unoptimised.address(&[(RDI, ARRAY)]), Unknown);
    let head = at("
        8b07  mov (%rdi),%eax
      > ffc9  1: dec %ecx
        75fc  jne 1b");
    assert_eq!((head.op(), head.with_flags(ZERO).op()), (Op::Other, Op::Load));
}

#[test]
fn a_jump_from_far_away_counts_too() {
    let code = |jump| format!("8b07 mov (%rdi),%eax\n> c3\n{}\n{jump}", "90".repeat(5000));
    assert_eq!(at(&code("e972ecffff jmp to the sample")).address(&[(RDI, ARRAY)]), Unknown);
    assert_eq!(at(&code("e970ecffff jmp to the load")).address(&[(RDI, ARRAY)]), Exact(ARRAY));
}

#[test]
fn a_fused_comparison_is_found_behind_its_jump_on_intel_only() {
    let not_taken = at("
        3b07  cmp (%rdi),%eax
        7401  je 1f
      > 90    nop
        c3    1: ret");
    assert_eq!(not_taken.op(), Op::Other);
    assert_eq!(not_taken.on_intel().address(&[(RDI, ARRAY)]), Exact(ARRAY));
    let taken = at("
        3b07  cmp (%rdi),%eax
        7402  je 1f
        c3    ret
        90    nop
      > c3    1: ret");
    assert_eq!(taken.on_intel().with_flags(ZERO).address(&[(RDI, ARRAY)]), Exact(ARRAY));
    assert_eq!(taken.on_intel().op(), Op::Other);
    let search = at("
        90        nop
        ffc0      inc %eax
      > 4883c704  1: add $4,%rdi
        3b07      cmp (%rdi),%eax
        75f8      jne 1b");
    assert_eq!(search.on_intel().address(&[(RDI, ARRAY)]), Inferred(ARRAY));
    let unfusable = at("
        833f01  cmpl $1,(%rdi)
        7401    je 1f
      > 90      nop
        c3      1: ret");
    assert_eq!(unfusable.on_intel().op(), Op::Other);
}

#[test]
fn an_overwritten_address_is_recomputed_from_what_survives() {
    let masked = at("
        4889d0  mov %rdx,%rax
        4821f0  and %rsi,%rax
        8b0487  mov (%rdi,%rax,4),%eax
      > c3      ret");
    assert_eq!(masked.address(&[(RDI, ARRAY), (RDX, 0x1234), (RSI, 0xff)]), Inferred(ARRAY + 4 * 0x34));
    let remainder = at("
        4889c8    mov %rcx,%rax
        31d2      xor %edx,%edx
        48f7f6    div %rsi
        48ffc1    inc %rcx
        488b14d7  mov (%rdi,%rdx,8),%rdx
      > c3        ret");
    assert_eq!(remainder.address(&[(RDI, ARRAY), (RCX, 1004), (RSI, 100)]), Inferred(ARRAY + 24));
    let copied = at("
        4889c3    mov %rax,%rbx
        488b4010  mov 16(%rax),%rax
      > c3        ret");
    assert_eq!(copied.address(&[(RBX, ARRAY)]), Inferred(ARRAY + 16));
    let joined = at("
        7403    je 1f
        4889d8  mov %rbx,%rax
        488b00  1: mov (%rax),%rax
      > c3      ret");
    let address = |flags| joined.with_flags(flags).address(&[(RBX, ARRAY), (RAX, ARRAY)]);
    assert_eq!([ZERO, 0].map(address), [Unknown, Inferred(ARRAY)]);
}

#[test]
fn a_pointer_in_a_field_counts_if_the_load_gives_the_same_value_again() {
    let bucket = at("
        488b4740  mov 64(%rdi),%rax
        488b04d0  mov (%rax,%rdx,8),%rax
      > c3        ret");
    let bucket = Sample { memory: vec![(0x60_0040, ARRAY), (ARRAY + 80, 77)], ..bucket };
    let loading = |value| bucket.address(&[(RDI, 0x60_0000), (RDX, 10), (RAX, value)]);
    assert_eq!([77, 78].map(loading), [Inferred(ARRAY + 80), Unknown]);
}

#[test]
fn a_local_variable_counts_only_as_it_was_sampled() {
    let element = at("
        488b45f8  mov -8(%rbp),%rax
        4801d0    add %rdx,%rax
        8b00      mov (%rax),%eax
      > c3        ret");
    let advanced = at("
        488b45f8    mov -8(%rbp),%rax
        488345f804  addq $4,-8(%rbp)
        8b00        mov (%rax),%eax
      > c3          ret");
    let (words, registers) =
        (vec![(FRAME - 8, ARRAY), (ARRAY + 40, 77)], [(RBP, FRAME), (RSP, FRAME - 32), (RDX, 40), (RAX, 77)]);
    assert_eq!(Sample { stack: words.clone(), ..element.clone() }.address(&registers), Inferred(ARRAY + 40));
    assert_eq!(Sample { stack: words.clone(), ..advanced }.address(&registers), Unknown);
    assert_eq!(Sample { memory: words, ..element }.address(&registers), Unknown);
}

#[test]
fn a_chase_gets_its_next_address_and_stays_in_its_array() {
    let plain = at("
        8b0487  1: mov (%rdi,%rax,4),%eax
      > ffc9    dec %ecx
        75f9    jne 1b");
    let unrolled = at("
        8b0487  1: mov (%rdi,%rax,4),%eax
      > 89c2    mov %eax,%edx
        8b0497  mov (%rdi,%rdx,4),%eax
        8b0487  mov (%rdi,%rax,4),%eax
        ffc9    dec %ecx
        75f1    jne 1b");
    for chase in [plain, unrolled] {
        assert_eq!(chase.address(&[(RDI, ARRAY), (RAX, 100)]), Inferred(ARRAY + 400));
        assert_eq!(chase.address(&[(RDI, ARRAY), (RAX, u32::MAX.into())]), BaseOnly(ARRAY));
    }
    let two_arrays = at("
        8b0487  1: mov (%rdi,%rax,4),%eax
      > 8b0486  mov (%rsi,%rax,4),%eax
        ebf8    jmp 1b");
    assert_eq!(two_arrays.address(&[(RDI, ARRAY), (RSI, ARRAY + 8000), (RAX, 100)]), BaseOnly(ARRAY));
}

#[test]
fn a_list_walk_gets_its_next_node() {
    let plain = at("
        488b4008  1: mov 8(%rax),%rax
      > 4885c0    test %rax,%rax
        75f7      jne 1b");
    let unrolled = at("
        488b4008  1: mov 8(%rax),%rax
      > 488b5008  mov 8(%rax),%rdx
        488b4208  mov 8(%rdx),%rax
        ebf2      jmp 1b");
    let unoptimised = at("
        488b45f8  1: mov -8(%rbp),%rax
        488b4008  mov 8(%rax),%rax
      > 488945f8  mov %rax,-8(%rbp)
        8345f401  addl $1,-12(%rbp)
        837df463  cmpl $99,-12(%rbp)
        7eea      jle 1b");
    for walk in [plain, unrolled, unoptimised] {
        assert_eq!(walk.address(&[(RAX, ARRAY), (RBP, FRAME)]), Inferred(ARRAY + 8));
        assert_eq!(walk.address(&[(RAX, 0), (RBP, FRAME)]), Unknown);
    }
}

#[test]
fn a_loaded_pointer_is_not_the_address_of_its_load() {
    let table = at("
        488b06    1: mov (%rsi),%rax
        488b00    mov (%rax),%rax
      > 488b00    mov (%rax),%rax
        4883c608  add $8,%rsi
        ebf1      jmp 1b");
    assert_eq!(table.address(&[(RAX, ARRAY), (RSI, ARRAY)]), Unknown);
    let two_kinds_of_node = at("
        488b00    1: mov (%rax),%rax
      > 488b4008  mov 8(%rax),%rax
        ebf7      jmp 1b");
    assert_eq!(two_kinds_of_node.address(&[(RAX, ARRAY)]), Unknown);
    let offset_or_pointer = after("8b0438 mov (%rax,%rdi),%eax");
    assert_eq!(offset_or_pointer.address(&[(RDI, ARRAY)]), BaseOnly(ARRAY));
    assert_eq!(offset_or_pointer.address(&[(RDI, 0x60_0000)]), Unknown);
}

#[test]
fn registers_give_the_stride_of_an_unrolled_loop_and_how_soon_it_ends() {
    let column = at("
        f20f5807    1: addsd (%rdi),%xmm0
      > f20f580c37  addsd (%rdi,%rsi),%xmm1
        488d3c77    lea (%rdi,%rsi,2),%rdi
        4883c102    add $2,%rcx
        4839d1      cmp %rdx,%rcx
        7cea        jl 1b
        c3          ret");
    let with = |stride, count| column.progress(&[(RDI, ARRAY), (RSI, stride), (RCX, 0), (RDX, count)]);
    assert_eq!(with(32768, 4096), (Some(32768), Some(LoopRemainder::Long)));
    assert_eq!(with(8, 4096), (Some(8), Some(LoopRemainder::Long)));
    assert_eq!(with(8, 10), (Some(8), Some(LoopRemainder::Short)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_give_a_class_and_a_nearby_instruction(bytes in prop::collection::vec(any::<u8>(), 60), value: u64) {
        for sampled in 0..bytes.len() {
            let sample = Sample { bytes: bytes.clone(), sampled, flags: value, fuses: value % 2 == 0, ..Sample::default() };
            let attribution = sample.read(&[(RAX, value), (RCX, 0), (RDI, ARRAY)]);
            prop_assert!(attribution.access.op().is_some() && (START..START + 60).contains(&attribution.position));
        }
    }
}

#[test]
fn the_flags_decide_a_clamped_index() {
    const SIGN: u64 = 1 << 7;
    let clamped = at("4885c9 test %rcx,%rcx
        780b js to the load
        488d14cf lea (%rdi,%rcx,8),%rdx
        4839cd cmp %rcx,%rbp
        480f4ed6 cmovle %rsi,%rdx
        488b12 mov (%rdx),%rdx
        > c3");
    let address = |flags| clamped.with_flags(flags).address(&[(RDI, ARRAY), (RCX, 10), (RSI, ARRAY + 800)]);
    assert_eq!([0, ZERO, SIGN].map(address), [Inferred(ARRAY + 80), Inferred(ARRAY + 800), Unknown]);

    let compared_since = after("480f4ed6 cmovle %rsi,%rdx\n4839cd cmp %rcx,%rbp\n488b12 mov (%rdx),%rdx");
    assert_eq!(compared_since.with_flags(ZERO).address(&[(RSI, ARRAY)]), Unknown);
}
