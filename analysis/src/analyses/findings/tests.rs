//! The rules of the findings, on generated recordings.

use std::io::Cursor;

use memlat_fixtures::{Format, PerfData, Sample, source};

use super::{Conclusion, Details, Finding, Findings, Kind, PlacementVerdict};
use crate::analyses::summary::Summary;
use crate::model::header::Header;
use crate::model::ids::{CpuId, NodeId, PAGE_BYTES};
use crate::model::sideband::{Count, FileId, MmapRecord, Origin, Protection, Sideband, Touch};
use crate::query::Scan;
use crate::recording::Recording;
use crate::tests::generated;

const GRID: u64 = 0x7000_0000_0000;

/// A thread, its node, the node of its pages, and its number of loads from DRAM.
type Flow = (u32, u32, u32, u64);

fn add_loads(file: &mut PerfData<Cursor<Vec<u8>>>, (tid, node, home, count): Flow) {
    for index in 0..count {
        let address = GRID + (index * 7919 * 4096) % (1 << 30);
        let (latency, source) = if node == home { (200, source::LOCAL_DRAM) } else { (400, source::REMOTE_DRAM) };
        let (cpu, physical) = (file.machine.nodes[node as usize].1[0], file.machine.physical(home, address));
        let sample = Sample { time: 10 + index, cpu, pid: 10, tid, address, physical, ..Sample::default() };
        file.sample(&Sample { latency, period: 100, source, ..sample });
    }
}

fn recording(flows: &[Flow]) -> Recording {
    generated(Format::default(), |file| {
        file.exec(1, 10, "solver");
        file.map(2, 10, GRID..GRID + (1 << 30), "rw-p", ("//anon", 0, 0));
        flows.iter().for_each(|&flow| add_loads(file, flow));
    })
}

fn findings(recording: &Recording, terms: &[&str]) -> Findings {
    let filter = terms.iter().map(|term| term.parse().unwrap()).collect();
    Summary::new(&Scan { filter, ..Scan::of(recording) }).findings
}

#[test]
fn a_finding_has_the_nodes_and_saves_the_extra_latency() {
    let found = findings(&recording(&[(10, 0, 0, 500), (11, 1, 0, 500)]), &[]);
    let [finding] = found.list.as_slice() else { panic!("{found:?}") };
    let Details::Placement(placement) = &finding.details else { panic!("{finding:?}") };
    assert_eq!((finding.kind, placement.home), (Kind::SharedByAll, NodeId(0)));
    assert_eq!((placement.readers.len(), placement.latencies), (2, Some((400.0, 200.0))));
    assert!((finding.saving - 1.0 / 3.0).abs() < 1e-9 && found.conclusions.is_empty(), "{found:?}");
}

#[test]
fn a_filter_leaves_a_saving_as_a_share_of_the_whole_run() {
    let recording = recording(&[(10, 0, 0, 500), (11, 1, 0, 500), (12, 0, 0, 1500)]);
    let [whole, narrowed] = [&[][..], &["thread!=12"]].map(|terms| findings(&recording, terms).list[0].saving);
    assert!((whole - 1.0 / 6.0).abs() < 1e-9 && (narrowed - whole).abs() < 1e-9, "{whole} {narrowed}");
}

#[test]
fn without_a_finding_the_conclusion_says_what_held_it_back() {
    let conclusions = |flows: &[Flow]| findings(&recording(flows), &[]).conclusions;
    assert_eq!(findings(&recording(&[(10, 0, 0, 500)]), &["thread=11"]).conclusions, [Conclusion::NoLoads]);
    let too_few = PlacementVerdict::TooFewSamples { samples: 12, remote: 1.0 };
    assert_eq!(conclusions(&[(10, 1, 0, 12)]), [Conclusion::Placement(too_few)]);
    let healthy = conclusions(&[(10, 0, 0, 500), (11, 1, 1, 500)]);
    assert!(matches!(healthy[..], [Conclusion::Placement(PlacementVerdict::MostlyLocal { remote: 0.0, .. })]));
}

/// A process with a second of CPU time that faults in `fillings` times the size of its buffer of 64 MiB.
fn faulting(fillings: u64, between: impl Fn(u64) -> Option<Sideband>) -> Vec<Finding> {
    const BYTES: u64 = 64 << 20;
    const PERIOD: u64 = 256;
    let buffer = MmapRecord {
        time: 1,
        pid: 10,
        start: GRID,
        end: GRID + BYTES,
        offset: 0,
        file: FileId::named(FileId::ANONYMOUS),
        build_id: None,
        protection: Protection::DATA,
        shared: false,
        origin: Origin::Kernel,
    };
    let mut sideband = vec![Sideband::Mmap(buffer), Sideband::CpuTime { nanos: 1_000_000_000 }];
    for filling in 0..fillings {
        let start = 1000 * (filling + 1);
        sideband.extend((0..BYTES / PAGE_BYTES / PERIOD).map(|step| {
            let (time, address) = (start + step, GRID + step * PERIOD * PAGE_BYTES);
            let (page_size, frames) = (Some(PAGE_BYTES), Vec::new());
            Sideband::Touch(Touch { time, pid: 10, tid: 10, cpu: CpuId(0), address, period: PERIOD, page_size, frames })
        }));
        sideband.extend(between(start + 500));
    }
    findings(&Recording::in_memory(Header::default(), sideband, []), &[]).list
}

#[test]
fn only_memory_that_is_filled_many_times_is_churn() {
    let churned = faulting(20, |_| None);
    let [Finding { details: Details::Churn(churn), .. }] = churned[..] else { panic!("{churned:?}") };
    assert_eq!((churn.bytes, churn.faulted_bytes), (64 << 20, 20 * (64 << 20)));
    assert!(churn.faults.abs_diff(19 * 16384) <= 1, "{churn:?}");
    assert_eq!(faulting(2, |_| None), []);
}

#[test]
fn faults_that_forks_or_balancing_cause_are_no_churn() {
    let fork =
        |time: u64| Some(Sideband::Fork { time, pid: time as u32, tid: time as u32, parent_pid: 10, parent_tid: 10 });
    assert_eq!(faulting(20, fork), []);
    let hints = Count { name: "numa_hint_faults".into(), socket: None, value: Some(15_000.0), unit: "pages".into() };
    assert_eq!(faulting(20, |time| Some(Sideband::Counts { time, values: vec![hints.clone()] })), []);
}
