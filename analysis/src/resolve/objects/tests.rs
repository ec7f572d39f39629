//! The rules for first touches and heap blocks, on generated records.

use std::ops::Range;
use std::sync::Arc;

use super::*;
use crate::model::ids::{CpuId, NodeId, PAGE_BYTES};
use crate::model::name::Names;
use crate::model::sideband::{
    FileId, MmapRecord, ModuleNames, NamedCode, Placement, Protection, Residency, Sideband, Touch,
};
use crate::model::sideband::{SmallBlockStack, SmallBlocks};
use crate::resolve::spaces::tests::{MIB, anonymous, fork, map};
use crate::resolve::symbols::ByBuildId;

const SECOND: Nanos = 1_000_000_000;
const STRINGS: [&str; 5] = ["fill", "other", "lines", "a.c:1", "a.c:2"];
/// The program's first instructions: each one's function and line among [`STRINGS`].
const CODE: [(u32, Option<u32>); 4] = [(0, None), (1, None), (2, Some(3)), (2, Some(4))];
const FILL: u64 = 0;
const OTHER: u64 = 1;
const LINE_1: u64 = 2;
const LINE_2: u64 = 3;

struct Resolved {
    spaces: Spaces,
    symbols: Symbols,
    objects: Objects,
}

impl Resolved {
    fn object(&self, address: u64, time: Nanos) -> Object {
        let space = self.spaces.tasks.space(1, time);
        let place = (space, self.spaces.mapping_at(space, address, time));
        let id = self.objects.within((&self.spaces, &self.symbols), place, address, time, &mut Window::default());
        self.objects.get(&self.symbols, id.unwrap()).unwrap()
    }

    /// The name, or only the code in it.
    fn creator(&self, address: u64, time: Nanos) -> String {
        self.spaces.names.text(self.object(address, time).name).rsplit(" by ").next().unwrap().to_owned()
    }
}

/// Process 1 with a program that has [`CODE`] at its first bytes, 64 MiB of memory at 100 MiB, and a heap at 200 MiB.
fn recording(balances_pages: bool, records: impl IntoIterator<Item = Sideband>) -> Resolved {
    let named = |(offset, (function, line))| NamedCode { offset, function: Some(function), line, ..Default::default() };
    let mut sideband = vec![
        Sideband::Mmap(MmapRecord { protection: Protection::CODE, ..map(1, 1, 1..2, "/program") }),
        Sideband::Names(ModuleNames {
            file: FileId::named("/program"),
            strings: STRINGS.map(str::to_owned).into(),
            code: (0..).zip(CODE).map(named).collect(),
            ..Default::default()
        }),
        anonymous(1, 100..164),
        Sideband::Mmap(map(1, 1, 200..300, "[heap]")),
    ];
    sideband.extend(records);
    sideband.sort_by_key(Sideband::time);
    let names = Names::default();
    let spaces = Spaces::new(&sideband, &names);
    let symbols = Symbols::new(&spaces.modules, &sideband, Arc::new(ByBuildId::new(Vec::new())), &names);
    let objects = Objects::new(Evidence { sideband: &sideband, spaces: &spaces, symbols: &symbols, balances_pages });
    Resolved { spaces, symbols, objects }
}

fn touch(time: Nanos, code: u64, address: u64, period: u64, page_size: u64) -> Sideband {
    let frames = vec![MIB + code];
    Sideband::Touch(Touch { time, pid: 1, tid: 1, cpu: CpuId(0), address, period, page_size: Some(page_size), frames })
}

/// One sampled fault in each MiB.
fn fill(time: Nanos, code: u64, mibs: Range<u64>) -> impl Iterator<Item = Sideband> {
    let address = move |mib| mib * MIB + (1 + code) * PAGE_BYTES;
    mibs.map(move |mib| touch(time + mib, code, address(mib), MIB / PAGE_BYTES, PAGE_BYTES))
}

/// Who is said to have made the middle of each of these MiB.
fn fillers<const N: usize>(recording: &Resolved, time: Nanos, mibs: [u64; N]) -> [String; N] {
    mibs.map(|mib| recording.creator(mib * MIB + MIB / 2, time))
}

/// A block with its range in MiB, and the calls that allocated it.
fn allocate(time: Nanos, mibs: Range<u64>, calls: &[u64]) -> Sideband {
    let (address, size) = (mibs.start * MIB, (mibs.end - mibs.start) * MIB);
    let frames = calls.iter().map(|code| MIB + code + 1).collect();
    Sideband::Allocate { time, pid: 1, address, size, frames, held: size }
}

#[test]
fn two_functions_share_a_mapping_and_what_lies_between_them_has_no_name() {
    let recording = recording(false, fill(10, FILL, 100..130).chain(fill(SECOND, OTHER, 130..150)));
    assert_eq!(fillers(&recording, 9 * SECOND, [101, 129, 140, 160]), ["fill", "[anon]", "other", "[anon]"]);
}

#[test]
fn one_huge_fault_names_only_as_far_as_it_can_stand_for() {
    let huge = |mib| touch(10, FILL, mib * MIB, 13, 2 * MIB);
    assert_eq!(fillers(&recording(false, [huge(112), huge(138)]), SECOND, [100, 130, 163]), ["fill"; 3]);
    assert_eq!(fillers(&recording(false, [huge(112)]), SECOND, [100, 130]), ["fill", "[anon]"]);
}

#[test]
fn faults_after_a_fork_or_from_balancing_rename_nothing() {
    let after_fork = fill(10, FILL, 100..164).chain([fork(500, 1, 2)]).chain(fill(1000, OTHER, 100..164));
    let balanced = fill(10, FILL, 100..164).chain(fill(SECOND, OTHER, 100..164));
    for recording in [recording(false, after_fork), recording(true, balanced)] {
        assert_eq!(fillers(&recording, 9 * SECOND, [100, 130, 162]), ["fill"; 3]);
        assert_eq!(recording.objects.placed.len(), 64);
    }
}

#[test]
fn memory_that_is_mapped_anew_takes_its_new_fillers_name() {
    let sideband = fill(10, FILL, 100..164).chain([anonymous(SECOND, 100..164)]).chain(fill(SECOND, OTHER, 100..164));
    let recording = recording(true, sideband);
    assert_eq!([SECOND - 1, 2 * SECOND].map(|time| fillers(&recording, time, [130])), [["fill"], ["other"]]);
}

#[test]
fn arrays_that_one_function_fills_have_each_their_own_line() {
    let recording = recording(false, [fill(10, LINE_1, 200..230), fill(10, LINE_2, 230..234)].into_iter().flatten());
    assert_eq!(fillers(&recording, SECOND, [210, 231]), ["lines (a.c:1)", "lines (a.c:2)"]);
}

#[test]
fn memory_where_callers_take_turns_is_named_after_none_of_them() {
    let address = |turn: u64| 200 * MIB + (1 + 23 * turn) * PAGE_BYTES;
    for (callers, name) in [([FILL, OTHER], "[heap]"), ([LINE_1, LINE_2], "lines")] {
        let turns = (0..90).map(|turn| touch(10, callers[usize::from(turn % 3 == 0)], address(turn), 23, PAGE_BYTES));
        let recording = recording(false, turns);
        assert!((0..90).all(|turn| recording.creator(address(turn), SECOND) == name));
    }
}

#[test]
fn pages_that_an_orderly_loop_skipped_are_not_its_own() {
    let recording = recording(false, fill(10, FILL, 200..210).chain(fill(10, FILL, 211..220)));
    assert_eq!(fillers(&recording, SECOND, [205, 210, 215]), ["fill", "[heap]", "fill"]);
}

#[test]
fn large_blocks_of_one_site_are_told_apart_by_their_callers_and_then_by_number() {
    let blocks = [
        allocate(10, 200..210, &[FILL, LINE_1]),
        allocate(11, 210..215, &[FILL, LINE_2]),
        allocate(12, 220..228, &[FILL, LINE_2]),
        Sideband::Free { time: 13, pid: 1, address: 210 * MIB },
        allocate(14, 230..233, &[FILL, LINE_2]),
    ];
    let recording = recording(false, blocks);
    let names = ["fill from lines (a.c:1)", "[heap]", "fill from lines (a.c:2) #2", "fill from lines (a.c:2)"];
    assert_eq!(fillers(&recording, SECOND, [200, 210, 220, 230]), names);
    assert_eq!([220, 230].map(|mib| recording.object(mib * MIB, SECOND).bytes), [Some(8 * MIB), Some(5 * MIB)]);
}

#[test]
fn the_chunks_of_a_pool_stay_one_object() {
    let recording = recording(false, (200..240).map(|mib| allocate(10, mib..mib + 1, &[FILL])));
    assert_eq!(fillers(&recording, SECOND, [200, 239]), ["fill"; 2]);
    assert_eq!(recording.object(200 * MIB, SECOND).bytes, Some(40 * MIB));
}

#[test]
fn small_blocks_have_a_name_only_where_an_instructions_known_blocks_agree() {
    let name = |samples, stacks: &[(u64, u64)]| {
        let stack = |&(code, blocks): &(u64, u64)| SmallBlockStack {
            frames: vec![MIB + code + 1],
            blocks,
            estimated_samples: 64 * blocks,
            estimated_bytes: MIB,
        };
        let used = SmallBlocks { time: 9, pid: 1, instruction: 7, samples, stacks: stacks.iter().map(stack).collect() };
        let Resolved { spaces, objects, .. } = recording(false, [Sideband::SmallBlocks(used)]);
        let space = spaces.tasks.space(1, 9);
        let heap = objects.whole[spaces.mapping_at(space, 200 * MIB, 9).unwrap().index()];
        assert_eq!(
            [objects.used_by(space, 8, heap), objects.used_by(space, 7, objects.kernel)],
            [heap, objects.kernel]
        );
        spaces.names.text(objects.list.get(objects.used_by(space, 7, heap)).unwrap().name).to_string()
    };
    assert_eq!(name(640, &[(LINE_1, 10)]), "[heap] allocated by lines (a.c:1)");
    assert_eq!(name(640, &[(LINE_1, 5), (LINE_2, 5)]), "[heap] allocated by lines");
    assert_eq!(name(640, &[(FILL, 9), (OTHER, 1)]), "[heap]");
    assert_eq!(name(128, &[(FILL, 2)]), "[heap]");
    assert_eq!(name(6400, &[(FILL, 10)]), "[heap]");
}

#[test]
fn a_size_is_what_is_resident_or_was_filled_later() {
    let size = |resident: Option<u64>, touches: Vec<Sideband>| {
        let residency = |mibs| Residency {
            start: 100 * MIB,
            end: 164 * MIB,
            policy: None,
            resident_bytes: [(NodeId(0), mibs * MIB)].into(),
            huge_bytes: None,
        };
        let mappings = Vec::from_iter(resident.map(residency));
        let look = Placement { time: 5, pid: 1, cpus: Vec::new(), nodes: Vec::new(), policy: None, mappings };
        let recording = recording(false, touches.into_iter().chain([Sideband::Placement(look)]));
        recording.object(163 * MIB, SECOND).bytes.unwrap() / MIB
    };
    let part = || fill(10, FILL, 100..120).collect();
    assert_eq!(
        [size(Some(5), vec![]), size(Some(5), part()), size(Some(60), vec![]), size(None, part())],
        [5, 20, 64, 64]
    );
    // Of the 32 faults that fill it with huge pages, one in 23 is sampled.
    assert_eq!(size(Some(5), vec![touch(10, FILL, 144 * MIB, 23, 2 * MIB)]), 64);
}

#[test]
fn a_managed_heap_is_one_object_whoever_touched_it() {
    let jvm =
        Sideband::Mmap(MmapRecord { protection: Protection::CODE, ..map(2, 1, 2..3, "/jdk/lib/server/libjvm.so") });
    let go = GO_HEAP_START / MIB;
    for (runtime, start, name) in [(Some(jvm), 28_000, "[Java heap]"), (None, go, "[Go heap]"), (None, 28_000, "fill")]
    {
        let parts = [anonymous(3, start..start + 64), anonymous(4, start + 100..start + 164)];
        let recording = recording(false, runtime.into_iter().chain(parts).chain(fill(10, FILL, start..start + 64)));
        assert_eq!(fillers(&recording, SECOND, [start + 9, 130]), [name, "[anon]"]);
        assert_eq!(
            recording.object((start + 9) * MIB, SECOND).bytes,
            Some(if name == "fill" { 64 } else { 128 } * MIB)
        );
    }
}

#[test]
fn the_programs_code_stays_its_own_when_a_copy_takes_its_place() {
    let copy = |mibs| Sideband::Mmap(MmapRecord { protection: Protection::CODE, ..map(5, 1, mibs, FileId::ANONYMOUS) });
    let library = Sideband::Mmap(MmapRecord { protection: Protection::CODE, ..map(2, 1, 5..6, "/plug-in.so") });
    let Resolved { spaces, .. } = recording(false, [library, copy(1..2), copy(5..6)]);
    let module = |mib| spaces.location_at(spaces.tasks.space(1, 9), mib * MIB, 9).unwrap().module;
    assert_eq!([1, 5].map(|mib| &*spaces.modules[module(mib).index()].file.path), ["/program", FileId::JIT]);
}
