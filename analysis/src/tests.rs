//! What the crate's tests share.

use std::io::{Cursor, Write};

use memlat_fixtures::{Format, Machine, PerfData};
use proptest::test_runner::{Config, RngSeed};

use crate::Error;
use crate::Recording;
use crate::model::sample::{Batch, Columns};
use crate::query::Scan;

/// The same few cases on every run, so that CI is quick and cannot flake.
pub fn seeded() -> Config {
    Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn open(bytes: &[u8]) -> Result<Recording, Error> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    Recording::from_file(file)
}

/// A generated perf.data file of a machine with two nodes of two CPUs.
pub fn generated(format: Format, fill: impl FnOnce(&mut PerfData<Cursor<Vec<u8>>>)) -> Recording {
    let mut file = PerfData::new(Cursor::new(Vec::new()), Machine::regular(2, 4), format);
    fill(&mut file);
    open(file.finish().get_ref()).unwrap()
}

/// Every stored column, in the file's order.
pub fn all_samples(recording: &Recording) -> Batch {
    scanned(&Scan::of(recording))
}

pub fn scanned(scan: &Scan) -> Batch {
    let mut all = Batch::default();
    let gather = |part: Batch| {
        all.append(&part, 0..part.len);
        Ok::<(), ()>(())
    };
    let append = |part: &mut Batch, batch: &Batch, _: &[u32]| part.append(batch, 0..batch.len);
    scan.in_order(Columns::STORED, Batch::default, append, |part| part, gather).unwrap();
    all
}
