//! The rules for first touches, on generated notes.

use std::ops::Range;

use memlat_fixtures::{Format, Machine, PerfData, Sample};

use super::*;
use crate::format::mlat::Writer;
use crate::model::header::Header;
use crate::model::ids::{CpuId, PAGE_BYTES};
use crate::model::sideband::{MmapRecord, ModuleNames, NamedCode, Protection, Touch};
use crate::resolve::spaces::tests::{MIB, anonymous, fork, map};

const SECOND: Nanos = 1_000_000_000;
const FUNCTIONS: [&str; 2] = ["fill", "other"];
const FILL: u64 = 0;
const OTHER: u64 = 1;

/// Process 1 with a program that has [`FUNCTIONS`] at its first bytes, and 64 MiB of memory at 100 MiB.
fn recording(balances: bool, notes: impl IntoIterator<Item = Sideband>) -> Recording {
    let mut blank = PerfData::new(tempfile::tempfile().unwrap(), Machine::regular(2, 1), Format::default());
    blank.sample(&Sample { address: 1, latency: 1, ..Sample::default() });
    let header =
        Header { numa_balancing: Some(balances.into()), ..Recording::from_file(blank.finish()).unwrap().header };
    let named = |index: u32| NamedCode {
        offset: index.into(),
        function: Some(index),
        line: None,
        inlined: None,
        is_runtime: false,
    };
    let code = (0..FUNCTIONS.len() as u32).map(named).collect();
    let names = ModuleNames {
        file: FileId::named("/program"),
        strings: FUNCTIONS.map(str::to_owned).into(),
        code,
        globals: Vec::new(),
    };
    let code = MmapRecord { protection: Protection::CODE, ..map(1, 1, 1..2, "/program") };
    let notes =
        Vec::from_iter([Sideband::Mmap(code), Sideband::Names(names), anonymous(1, 100..164)].into_iter().chain(notes));
    let file = tempfile::tempfile().unwrap();
    let mut writer = Writer::new(&file, &header).unwrap();
    writer.notes(&notes).unwrap();
    writer.finish().unwrap();
    Recording::from_file(file).unwrap()
}

fn touch(time: Nanos, function: u64, address: u64, period: u64, page_size: u64) -> Sideband {
    let frames = vec![MIB + function];
    Sideband::Touch(Touch { time, pid: 1, tid: 1, cpu: CpuId(0), address, period, page_size: Some(page_size), frames })
}

/// One sampled fault in each MiB.
fn fill(time: Nanos, function: u64, mibs: Range<u64>) -> impl Iterator<Item = Sideband> {
    let address = move |mib| mib * MIB + (1 + function) * PAGE_BYTES;
    mibs.map(move |mib| touch(time + mib, function, address(mib), MIB / PAGE_BYTES, PAGE_BYTES))
}

/// Who is said to have first touched the middle of each of these MiB.
fn fillers<const N: usize>(recording: &Recording, time: Nanos, mibs: [u64; N]) -> [String; N] {
    let timeline = recording.timeline();
    mibs.map(|mib| {
        let (space, address) = (timeline.tasks.space(1, time), mib * MIB + MIB / 2);
        let id = recording.object_at(space, address, time).unwrap();
        recording
            .names()
            .text(recording.object(id).unwrap().name)
            .trim_start_matches("[anon] first touched by ")
            .to_owned()
    })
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
        assert_eq!(recording.objects().placed.len(), 64);
    }
}

#[test]
fn memory_that_is_mapped_anew_takes_its_new_fillers_name() {
    let notes = fill(10, FILL, 100..164).chain([anonymous(SECOND, 100..164)]).chain(fill(SECOND, OTHER, 100..164));
    let recording = recording(true, notes);
    assert_eq!([SECOND - 1, 2 * SECOND].map(|time| fillers(&recording, time, [130])), [["fill"], ["other"]]);
}
