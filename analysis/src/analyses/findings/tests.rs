//! The rules of the findings, on generated recordings.

use std::io::Cursor;

use memlat_fixtures::{Format, PerfData, Sample, source};

use super::{Conclusion, Details, Findings, Kind, PlacementVerdict};
use crate::analyses::summary::Summary;
use crate::model::ids::NodeId;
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
    assert_eq!(conclusions(&[]), [Conclusion::NoLoads]);
    let too_few = PlacementVerdict::TooFewSamples { samples: 12, remote: 1.0 };
    assert_eq!(conclusions(&[(10, 1, 0, 12)]), [Conclusion::Placement(too_few)]);
    let healthy = conclusions(&[(10, 0, 0, 500), (11, 1, 1, 500)]);
    assert!(matches!(healthy[..], [Conclusion::Placement(PlacementVerdict::MostlyLocal { remote: 0.0, .. })]));
}
