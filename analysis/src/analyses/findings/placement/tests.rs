//! The placement findings, on generated recordings of two nodes.

use std::io::Cursor;

use memlat_fixtures::{Format, Machine, PerfData, Sample, bits, source};

use crate::analyses::findings::{
    Conclusion, Details, Findings, Kind, PlacementFacts, PlacementVerdict, Readership, RemoteCause,
};
use crate::analyses::summary::Summary;
use crate::model::ids::NodeId;
use crate::query::Scan;
use crate::tests::open;

const GRID: u64 = 0x7000_0000_0000;
const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const BYTES: u64 = 128 * MIB;

/// Threads that read arrays at random. Functions of an offset give a page's readers and its home.
struct Program {
    /// How many mappings the bytes are divided into.
    arrays: u64,
    /// The node of each thread.
    threads: &'static [u32],
    reads: fn(node: u32, offset: u64) -> bool,
    home: fn(offset: u64) -> u32,
    page_size: u64,
    samples: u64,
    /// The data source of every load, if it is not DRAM.
    source: Option<u64>,
}

const SHARED: Program = Program {
    arrays: 1,
    threads: &[0, 1],
    reads: |_, _| true,
    home: |_| 0,
    page_size: 4 * KIB,
    samples: 600,
    source: None,
};

fn half(offset: u64) -> u32 {
    (2 * offset / BYTES) as u32
}

impl Program {
    fn findings(&self) -> Findings {
        let format = Format { sample_type: bits::USUAL | bits::DATA_PAGE_SIZE, ..Format::default() };
        let mut file = PerfData::new(Cursor::new(Vec::new()), Machine::regular(2, 4), format);
        file.exec(1, 10, "solver");
        // A gap after each array keeps the mappings apart.
        let array_bytes = BYTES / self.arrays;
        let address_of = |offset: u64| GRID + offset + offset / array_bytes * 2 * MIB;
        for start in (0..self.arrays).map(|array| address_of(array * array_bytes)) {
            file.map(2, 10, start..start + array_bytes, "rw-p", ("//anon", 0, 0));
        }
        let mut random = fastrand::Rng::with_seed(7);
        for (time, (tid, &node)) in (10..10 + self.samples).zip((10..).zip(self.threads).cycle()) {
            let mut offsets = std::iter::repeat_with(|| random.u64(..BYTES));
            let offset = offsets.find(|&offset| (self.reads)(node, offset)).unwrap();
            let (address, home) = (address_of(offset), (self.home)(offset));
            let (latency, dram) = if node == home { (220, source::LOCAL_DRAM) } else { (400, source::REMOTE_DRAM) };
            let physical = file.machine.physical(home, address);
            let sample = Sample { time, cpu: 2 * node, pid: 10, tid, address, physical, latency, ..Sample::default() };
            file.sample(&Sample {
                period: 100,
                source: self.source.unwrap_or(dram),
                page_size: self.page_size,
                ..sample
            });
        }
        Summary::new(&Scan::of(&open(file.finish().get_ref()).unwrap())).findings
    }

    /// The kinds and details of the findings about placement.
    fn placements(&self) -> Vec<(Kind, PlacementFacts)> {
        let of_placement = |finding: crate::analyses::findings::Finding| match finding.details {
            Details::Placement(placement) => Some((finding.kind, placement)),
            _ => None,
        };
        self.findings().list.into_iter().filter_map(of_placement).collect()
    }

    #[track_caller]
    fn only_placement(&self) -> (Kind, PlacementFacts) {
        let [placement] = self.placements().try_into().unwrap();
        placement
    }
}

#[test]
fn who_reads_which_pages_is_told_from_few_samples_and_from_many() {
    for samples in [150, 600, 200_000] {
        assert_eq!(Program { samples, ..SHARED }.only_placement().1.readership, Readership::Whole, "{samples}");
        let split = Program { samples, reads: |node, offset| node == half(offset), ..SHARED };
        assert_eq!(split.only_placement().1.readership, Readership::Parts, "{samples}");
    }
}

#[test]
fn parts_that_lie_on_the_other_node_are_a_mismatched_partition() {
    let split = Program { reads: |node, offset| node == half(offset), ..SHARED };
    assert_eq!(Program { home: |offset| 1 - half(offset), ..split }.only_placement().0, Kind::MismatchedPartition);
    assert_eq!(Program { home: half, ..split }.placements(), []);
}

#[test]
fn blocks_that_are_smaller_than_a_huge_page_share_it() {
    let blocks = Program {
        reads: |node, offset| u64::from(node) == offset / (256 * KIB) % 2,
        home: |offset| (offset / (2 * MIB)).count_ones() % 2,
        page_size: 2 * MIB,
        ..SHARED
    };
    assert_eq!(blocks.only_placement().0, Kind::SharedHugePages);
    // One thread can win the race for every huge page.
    assert_eq!(Program { home: |_| 0, ..blocks }.only_placement().0, Kind::SharedHugePages);
    assert_eq!(Program { reads: |_, _| true, ..blocks }.placements(), []);
}

#[test]
fn many_small_arrays_are_one_finding() {
    let (kind, placement) = Program { arrays: 32, ..SHARED }.only_placement();
    assert_eq!((kind, placement.others), (Kind::SharedByAll, 31));
}

#[test]
fn a_prefetched_stream_on_one_node_is_judged_by_its_pages() {
    let stream = Program { threads: &[1], source: Some(source::LFB), ..SHARED };
    let (kind, placement) = stream.only_placement();
    assert_eq!((kind, placement.home), (Kind::Misplaced, NodeId(0)));
    assert_eq!(Program { source: Some(source::L3), ..stream }.placements(), []);
}

#[test]
fn a_binding_is_advised_only_if_it_costs_no_cores() {
    let alone = Program { threads: &[1, 1], ..SHARED };
    assert_eq!(alone.only_placement().1.bind_to, Some(NodeId(1)));
    // Each node reads its own array, and both arrays lie on node 0.
    let (kind, placement) =
        Program { arrays: 2, reads: |node, offset| node == half(offset), ..SHARED }.only_placement();
    assert_eq!((kind, placement.bind_to), (Kind::Misplaced, None));
}

#[test]
fn data_that_is_spread_and_read_by_all_is_called_that() {
    let conclusions = Program { home: half, ..SHARED }.findings().conclusions;
    let is_explained = |conclusion: &Conclusion| {
        matches!(
            conclusion,
            Conclusion::Placement(PlacementVerdict::NoCause { cause: RemoteCause::SpreadAndShared, .. })
        )
    };
    assert!(conclusions.iter().any(is_explained), "{conclusions:?}");
}
