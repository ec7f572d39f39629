use super::super::channel::size_class;
use super::*;

const PARENT: Pid = 1;
const CHILD: Pid = 2;

/// A block of 100 bytes. The one frame of its stack is `site`.
fn large(address: u64, site: u64) -> HeapEvent {
    HeapEvent::Allocate { addresses: address..address + 100, weight: 1, slot: StackSlot::Large(site) }
}

fn small(address: u64, site: u64) -> HeapEvent {
    HeapEvent::Allocate { addresses: address..address + 32, weight: 64, slot: StackSlot::Small(site) }
}

fn sample(address: u64) -> HeapEvent {
    HeapEvent::Sample { address, instruction: 7 }
}

/// Replays the steps at times 1, 2 and so on, after the parent's exec.
fn replay(steps: impl IntoIterator<Item = (Pid, HeapEvent)>) -> Replay {
    let mut replay = Replay::default();
    let exec = (PARENT, HeapEvent::Exec { program: "solver".into() });
    for (time, (pid, step)) in (0..).zip([exec].into_iter().chain(steps)) {
        replay.apply(time, pid, step, &mut |(StackSlot::Large(site) | StackSlot::Small(site))| [site].into());
    }
    replay
}

fn recorded<const N: usize>(steps: [HeapEvent; N]) -> Vec<Sideband> {
    replay(steps.map(|step| (PARENT, step))).finish(0).sideband
}

fn allocated(time: Nanos, pid: Pid, address: u64, site: u64) -> Sideband {
    Sideband::Allocate { time, pid, address, size: 100, frames: vec![site], held: 100 }
}

fn freed(time: Nanos, address: u64) -> Sideband {
    Sideband::Free { time, pid: PARENT, address }
}

#[test]
fn only_sampled_blocks_are_recorded_and_each_once() {
    let free = |address| HeapEvent::Free { address };
    let steps = [large(1000, 1), large(2000, 2), sample(2099), free(1000), sample(2000), free(2000), sample(2000)];
    assert_eq!(recorded(steps), [allocated(2, PARENT, 2000, 2), freed(6, 2000)]);
}

#[test]
fn a_block_whose_free_went_unseen_ends_when_any_other_takes_its_place() {
    for other in [large(950, 2), small(1040, 2), HeapEvent::Left] {
        let sideband = recorded([large(1000, 1), sample(1099), other, sample(1099)]);
        assert_eq!(sideband, [allocated(1, PARENT, 1000, 1), freed(3, 1000)]);
    }
}

#[test]
fn a_child_inherits_blocks_only_if_it_reports() {
    for (then, expected) in
        [(HeapEvent::ChildReports, vec![allocated(2, CHILD, 1000, 1)]), (HeapEvent::ThreadStart, vec![])]
    {
        let steps = [
            (PARENT, large(1000, 1)),
            (CHILD, HeapEvent::Fork { parent: PARENT }),
            (PARENT, HeapEvent::Free { address: 1000 }),
            (CHILD, then),
            (CHILD, sample(1000)),
            (PARENT, sample(1000)),
        ];
        assert_eq!(replay(steps).finish(0).sideband, expected);
    }
}

#[test]
fn a_block_ends_when_bypassing_code_uses_it_or_its_mapping_is_replaced() {
    let plug_in = || HeapEvent::Map { addresses: 500..600, is_code: true };
    for end in
        [HeapEvent::Sample { address: 1000, instruction: 550 }, HeapEvent::Map { addresses: 984..9000, is_code: false }]
    {
        let sideband = recorded([large(1000, 1), HeapEvent::Bypassed, plug_in(), sample(1000), end, sample(1000)]);
        assert_eq!(sideband, [allocated(1, PARENT, 1000, 1), freed(5, 1000)]);
    }
    let ordinary = recorded([large(1000, 1), plug_in(), HeapEvent::Sample { address: 1000, instruction: 550 }]);
    assert_eq!(ordinary, [allocated(1, PARENT, 1000, 1)]);
}

#[test]
fn small_blocks_are_summed_up_by_instruction() {
    let sideband = recorded([small(1000, 1), small(2000, 1), sample(1000), sample(1008), sample(2000), sample(3000)]);
    let [Sideband::SmallBlocks(used)] = &sideband[..] else { panic!("{sideband:?}") };
    let [stack] = &used.stacks[..] else { panic!("{used:?}") };
    assert_eq!((used.instruction, used.samples, &stack.frames[..]), (7, 4, &[1][..]));
    assert_eq!((stack.blocks, stack.estimated_samples, stack.estimated_bytes), (2, 3 * 64, 2 * 32 * 64));
}

#[test]
fn only_a_size_that_churns_is_thinned_and_only_while_it_does() {
    let churn = (0..1000).flat_map(|_| [small(1000, 1), HeapEvent::Free { address: 1000 }]);
    let mut thinning = replay(churn.map(|step| (PARENT, step))).outcome.thinning;
    // That is 100,000 frees a second, or ten times the limit.
    let halvings = Vec::from_iter(thinning.adjust(10_000_000).unwrap());
    assert_eq!((halvings[size_class(32)], halvings.iter().sum::<u8>()), (4, 4));
    assert_eq!(thinning.adjust(20_000_000).unwrap().max(), Some(3));
}

#[test]
fn unknown_processes_and_programs_without_the_library_are_counted() {
    let outcome = replay([(9, large(1000, 1)), (PARENT, HeapEvent::ThreadEnd)]).finish(0);
    assert_eq!((outcome.strays, Vec::from_iter(outcome.programs_without_library)), (1, vec!["solver".to_owned()]));
    assert!(replay([(PARENT, HeapEvent::LibraryLoaded)]).finish(9).programs_without_library.is_empty());
}
