//! Generated samples of loops whose code and walk are known.

use fastrand::Rng;

use super::*;
use crate::model::ids::Nanos;
use crate::model::instruction::{Advance, Motion, OperandFlow, Runs};
use crate::model::sample::{Access, LoopRemainder, Op, Reach, Wait};
use crate::resolve::symbols::ModuleId;

const ARRAY: u64 = 0x7f00_0000_0000;
const ARRAY_BYTES: u64 = 1 << 30;
const PERIOD: Nanos = 1_000_000;
const SPEED: MemorySpeed = MemorySpeed {
    cache_bytes: 16 << 20,
    latency_nanos: 100.0,
    one_thread_bytes_per_second: 20e9,
    all_threads_bytes_per_second: 40e9,
    threads: 4,
};

/// An instruction: its code, and its access and its offset into the array in the sample with a given number.
struct Sampled {
    flow: Option<OperandFlow>,
    at: Box<dyn FnMut(u64) -> (Access, u64)>,
}

fn load(flow: OperandFlow, mut offset: impl FnMut(u64) -> u64 + 'static) -> Sampled {
    Sampled { flow: Some(flow), at: Box::new(move |sample| (Access::new(Op::Load), offset(sample))) }
}

fn scattered(spacing: u64) -> impl FnMut(u64) -> u64 {
    let mut random = Rng::with_seed(spacing);
    move |_| random.u64(..ARRAY_BYTES / spacing) * spacing
}

/// Advances at a rate in GB/s, and is sampled at any element.
fn sweep(rate: f64, spacing: u64) -> impl FnMut(u64) -> u64 {
    let mut random = Rng::with_seed(spacing);
    move |sample| ((sample as f64 * rate * 1e6) as u64 % ARRAY_BYTES / spacing + random.u64(..64)) * spacing
}

fn irregular(feeders: &[u64]) -> OperandFlow {
    OperandFlow { bytes: 8, used_bytes: Some(8), feeders: feeders.to_vec(), ..OperandFlow::default() }
}

fn linear(stride: Option<u64>) -> OperandFlow {
    let advance = stride.map(|stride| Advance { turn_bytes: stride as i64, stride, skips_lines: stride >= 72 });
    OperandFlow { motion: Motion::Linear { advance, runs: Runs::Counted }, ..irregular(&[]) }
}

/// Samples the instructions of one loop in turn. Their offsets are their indexes.
fn patterns(mut instructions: Vec<Sampled>, threads: u64) -> Patterns {
    let mut observations = Vec::new();
    for (thread, sample) in (0..threads).cartesian_product(0..600) {
        let offset = sample % instructions.len() as u64;
        let (access, within) = (instructions[offset as usize].at)(sample);
        observations.push(Observation {
            location: Location { module: ModuleId(1), offset },
            thread,
            cpu: thread,
            time: sample * PERIOD,
            nanos: Some(PERIOD),
            access,
            address: Some(ARRAY + 2 * offset * ARRAY_BYTES + within),
            region: offset,
            is_cached: false,
        });
    }
    let describe = |Location { offset, .. }| {
        let operand = OperandFlow { stream: offset, ..instructions[offset as usize].flow.clone()? };
        Some(Arc::new(InstructionInfo { offset, loop_head: Some(0), operand: Some(operand), ..Default::default() }))
    };
    Patterns::new(observations, describe, Some(&SPEED))
}

fn profiles(instructions: Vec<Sampled>) -> Vec<Profile> {
    patterns(instructions, 1).profiles
}

fn profile(instruction: Sampled) -> Profile {
    profiles(vec![instruction]).remove(0)
}

#[test]
fn a_field_keeps_its_offset_and_a_column_does_not() {
    let field = profile(load(linear(Some(256)), sweep(30.0, 256)));
    assert_eq!((field.pattern, field.stride, field.element_bytes), (Some(Pattern::Strided), Some(256), Some(256)));
    assert!((29e9..31e9).contains(&field.bytes_per_second.unwrap()));
    assert!((7e9..8e9).contains(&field.loop_bytes_per_second.unwrap()));
    let column = profile(load(linear(Some(32768)), scattered(8)));
    assert_eq!((column.pattern, column.stride, column.element_bytes), (Some(Pattern::Strided), Some(32768), Some(8)));
}

#[test]
fn one_routine_has_a_profile_for_rows_and_one_for_columns() {
    let mut offset = scattered(8);
    let at = move |sample| (Access::new(Op::Load).with_stride(Some([8, 4000][sample as usize / 300])), offset(sample));
    let found = profiles(vec![Sampled { flow: Some(linear(None)), at: Box::new(at) }]);
    let found = found.iter().map(|it| (it.pattern, it.stride)).collect_vec();
    assert_eq!(found, [(Some(Pattern::Sequential), Some(8)), (Some(Pattern::Strided), Some(4000))]);
}

#[test]
fn an_address_is_a_chase_only_if_a_slow_load_feeds_it() {
    let found = profiles(vec![
        load(linear(Some(8)), sweep(0.1, 8)),
        load(irregular(&[0]), scattered(8)),
        load(irregular(&[1, 0]), scattered(32)),
        load(irregular(&[3]), scattered(64)),
        load(irregular(&[99]), scattered(16)),
    ]);
    use Pattern::{Chase, Random, Sequential};
    assert_eq!(found.iter().filter_map(|it| it.pattern).collect_vec(), [Sequential, Random, Chase, Chase, Random]);
}

#[test]
fn addresses_overrule_the_code_and_serve_without_it() {
    let in_order = profile(load(irregular(&[0]), sweep(5.0, 64)));
    assert_eq!((in_order.pattern, in_order.stride), (Some(Pattern::Sequential), Some(64)));
    assert_eq!(profile(load(irregular(&[0]), |_| 40)).pattern, Some(Pattern::Fixed));
    let without_code = |sampled| profile(Sampled { flow: None, ..sampled }).pattern;
    assert_eq!(without_code(load(irregular(&[]), sweep(30.0, 192))), Some(Pattern::Strided));
    assert_eq!(without_code(load(irregular(&[]), scattered(8))), None);
}

#[test]
fn a_rarely_sampled_load_on_the_way_of_a_sweep_is_part_of_it() {
    let (mut offset, mut observations) = (sweep(30.0, 8), Vec::new());
    for sample in 0..1000 {
        let location = Location { module: ModuleId(1), offset: u64::from(sample % 55 == 0) };
        let (address, access) = (Some(ARRAY + offset(sample)), Access::new(Op::Load));
        let (time, nanos) = (sample * PERIOD, Some(PERIOD));
        observations.push(Observation {
            location,
            thread: 1,
            cpu: 1,
            time,
            nanos,
            access,
            address,
            region: 1,
            is_cached: false,
        });
    }
    let patterns = Patterns::new(observations, |_| None, None);
    assert_eq!(patterns.profiles[1].pattern, Some(Pattern::Sequential));
}

#[test]
fn short_copies_from_all_over_are_no_sweep() {
    let copies = |run| {
        let mut offset = scattered(8);
        let at = move |sample| (Access::new(Op::Load).with_run(Some(run)), offset(sample));
        profile(Sampled { flow: Some(linear(Some(8))), at: Box::new(at) }).pattern
    };
    assert_eq!(
        [copies(LoopRemainder::Short), copies(LoopRemainder::Long)],
        [Some(Pattern::Random), Some(Pattern::Sequential)]
    );
}

#[test]
fn a_sweep_waits_if_it_stalls_at_new_lines_or_nears_the_bandwidth() {
    let waiting = |sampled, threads| patterns(vec![sampled], threads).profiles[0].waiting.surely;
    assert!(waiting(load(linear(Some(8)), sweep(1.0, 8)), 1) < 0.05);
    assert!(waiting(load(linear(Some(8)), sweep(1.0, 64)), 1) > 0.9);
    let vectors = |rate| load(OperandFlow { bytes: 64, ..linear(Some(64)) }, sweep(rate, 64));
    assert_eq!(waiting(vectors(2.0), 1), 0.0);
    assert!(waiting(vectors(19.0), 1) > 0.85);
    assert!(waiting(vectors(2.0), 16) > 0.95);
    // Near the bandwidth, only stores make a loop wait in the middle of a line.
    let narrow = |writes| load(OperandFlow { writes, bytes: 16, ..linear(Some(16)) }, sweep(18.0, 16));
    assert!(waiting(narrow(false), 1) < 0.1 && waiting(narrow(true), 1) > 0.6);
    // At 3.5 billion turns a second, the loop has no time left to wait in.
    assert!(waiting(load(linear(Some(8)), sweep(28.0, 64)), 1) < 0.2);
}

#[test]
fn a_scattered_walk_waits_even_if_its_data_may_just_fit_the_last_cache() {
    let wait = |sampled| patterns(vec![sampled], 1).profiles[0].wait(Access::new(Op::Load), Some(Reach::Unclear), 0.5);
    let within = |bytes: u64| {
        let mut offset = scattered(64);
        load(irregular(&[]), move |sample| offset(sample) % bytes)
    };
    assert_eq!([16 << 20, 1 << 20].map(|bytes| wait(within(bytes))), [Wait::Yes, Wait::Maybe]);
    assert_eq!(wait(load(linear(Some(8)), sweep(1.0, 64))), Wait::Maybe);
}

#[test]
fn the_work_that_goes_on_during_a_miss_is_no_wait() {
    let waiting = |op, flow| {
        let mut offset = scattered(8);
        let at = Box::new(move |sample| (Access::new(op), offset(sample)));
        (100.0 * profile(Sampled { flow: Some(flow), at }).waiting.surely).round()
    };
    let of_length = |turn_instructions, feeders: &[u64]| OperandFlow { turn_instructions, ..irregular(feeders) };
    assert_eq!([4, 90].map(|length| waiting(Op::Load, of_length(length, &[]))), [96.0, 92.0]);
    assert_eq!([4, 90].map(|length| waiting(Op::Store, of_length(length, &[]))), [96.0, 45.0]);
    let search = |is_independent| OperandFlow { is_independent, decides_a_branch: true, ..of_length(9, &[0]) };
    assert_eq!([true, false].map(|is_independent| waiting(Op::Load, search(is_independent))), [85.0, 100.0]);
}

#[test]
fn a_quick_walk_by_columns_waits_less_than_a_slow_one() {
    const ROW_BYTES: u64 = 1 << 17;
    let waiting = |columns_per_sample: u64| {
        let mut row = scattered(ROW_BYTES);
        let offset = move |sample| row(sample) + sample * columns_per_sample * 8 % ROW_BYTES;
        profile(load(linear(Some(ROW_BYTES)), offset)).waiting.surely
    };
    // 71 columns of 8,192 rows in a millisecond leave 1.7 ns for an access, a fifth of which a cached line takes too.
    assert!((0.77..0.82).contains(&waiting(71)), "{}", waiting(71));
    assert!(waiting(7) > 0.97);
}

fn store(flow: OperandFlow) -> Sampled {
    let mut offset = scattered(8);
    Sampled {
        flow: Some(OperandFlow { writes: true, ..flow }),
        at: Box::new(move |_| (Access::new(Op::Store), offset(0))),
    }
}

#[test]
fn scattered_stores_are_no_chase_and_hold_up_the_rest_of_their_loop() {
    let counter = || load(OperandFlow { motion: Motion::Invariant, ..irregular(&[]) }, |_| 0);
    let flow = || OperandFlow { turn_instructions: 9, is_given_pointer: true, ..irregular(&[]) };
    let waits =
        |found: &[Profile]| [0.1, 0.5].map(|lot| found[1].wait(Access::new(Op::Load), Some(Reach::Cached), lot));
    let stores = profiles(vec![store(flow()), counter()]);
    assert_eq!((stores[0].pattern, waits(&stores)), (Some(Pattern::Random), [Wait::No, Wait::HeldUp]));
    let loads = profiles(vec![load(flow(), scattered(8)), counter()]);
    assert_eq!((loads[0].pattern, waits(&loads)), (Some(Pattern::Chase), [Wait::No; 2]));
}

#[test]
fn a_called_store_holds_up_the_code_that_is_sampled_in_turn_with_it() {
    let (mut random, mut offset) = (Rng::with_seed(1), scattered(8));
    // The store and its caller take turns at first, and a third instruction runs by itself afterwards.
    let sampled = |sample: u64| {
        let at = if sample < 600 { random.u64(..2) } else { 2 };
        Observation {
            location: Location { module: ModuleId(1), offset: at },
            thread: 1,
            cpu: 0,
            time: sample * PERIOD,
            nanos: Some(PERIOD),
            access: Access::new(if at == 0 { Op::Store } else { Op::Other }),
            address: (at == 0).then(|| ARRAY + offset(sample)),
            region: 0,
            is_cached: at != 0,
        }
    };
    let describe = |Location { offset, .. }| {
        let operand = (offset == 0).then(|| OperandFlow { writes: true, ..irregular(&[]) });
        Some(Arc::new(InstructionInfo { offset, operand, ..Default::default() }))
    };
    let found = Patterns::new((0..900).map(sampled).collect(), describe, Some(&SPEED)).profiles;
    assert_eq!(found.iter().map(|it| it.loop_id).collect_vec(), [Some(0), Some(0), None]);
    assert!((0.9..1.0).contains(&found[1].held_up), "{}", found[1].held_up);
}
