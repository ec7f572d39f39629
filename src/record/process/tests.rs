//! Generated records go through the recorder's replay, and what it writes is read back as a report would.

use std::ops::Range;

use memlat_analysis::Recording;
use memlat_analysis::model::header::Header;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sample::{Batch, Column, Columns, from_id};
use memlat_analysis::model::sideband::{FileId, MmapRecord, Origin, Protection, Sideband};
use memlat_analysis::query::Scan;

use super::address_spaces::AddressSpaces;
use super::homes::Lookups;
use super::needs::Needs;
use crate::machine::numa;

const MIB: u64 = 1 << 20;

fn map(time: Nanos, pid: Pid, range: Range<u64>, path: &str) -> Sideband {
    Sideband::Mmap(MmapRecord {
        time,
        pid,
        start: range.start,
        end: range.end,
        offset: 0,
        file: FileId::named(path),
        build_id: None,
        protection: Protection::DATA,
        shared: false,
        origin: Origin::Kernel,
    })
}

fn name(time: Nanos, pid: Pid, tid: Pid, name: &str, exec: bool) -> Sideband {
    Sideband::Comm { time, pid, tid, name: name.to_owned(), exec }
}

fn fork(time: Nanos, parent: Pid, pid: Pid, tid: Pid) -> Sideband {
    Sideband::Fork { time, pid, tid, parent_pid: parent, parent_tid: parent }
}

/// A recorder that writes nothing unasked.
struct Recorder {
    spaces: AddressSpaces,
    all: Vec<Sideband>,
    needs: Needs,
    samples: Batch,
}

impl Recorder {
    fn new() -> Self {
        let spaces = AddressSpaces::with_allowance(0);
        let mut recorder = Self { spaces, all: Vec::new(), needs: Needs::default(), samples: Batch::default() };
        recorder.round([name(1, 1, 1, "first", true)], []);
        recorder
    }

    /// Each sample is a time, a process, a thread and an address.
    fn round(
        &mut self,
        records: impl IntoIterator<Item = Sideband>,
        samples: impl IntoIterator<Item = (Nanos, Pid, Pid, u64)>,
    ) {
        for record in records {
            self.spaces.apply(&record, &mut self.needs.records);
            self.all.push(record);
        }
        let mut batch = Batch::default();
        for (time, pid, tid, address) in samples {
            let (pid, tid) = (from_id(Some(pid)), from_id(Some(tid)));
            batch.push(&[(Column::Time, time), (Column::Pid, pid), (Column::Tid, tid), (Column::Address, address)]);
        }
        self.needs.samples(&self.spaces, &batch, 0..Nanos::MAX);
        self.samples.append(&batch, 0..batch.len);
        self.spaces.forget(Nanos::MAX, Nanos::MAX, &mut self.needs.records);
    }

    /// The command, the object and its size for each sample, which must be the same as with all the records.
    #[track_caller]
    fn report(&self) -> Vec<(String, String, Option<u64>)> {
        let read = |records: &[Sideband]| {
            let recording = Recording::in_memory(Header::default(), records.to_vec(), [&self.samples]);
            describe(&recording)
        };
        let report = read(&self.needs.records);
        assert_eq!(report, read(&self.all));
        report
    }
}

fn describe(recording: &Recording) -> Vec<(String, String, Option<u64>)> {
    let add = |rows: &mut Vec<_>, batch: &Batch, _: &[u32]| {
        rows.extend((0..batch.len).map(|row| (batch[Column::Command][row], batch[Column::Object][row])));
    };
    let rows = Scan::of(recording).fold(Columns::of(&[Column::Command, Column::Object]), Vec::new, add).concat();
    let text = |name| recording.names().text_of(name).map(|text| text.to_string()).unwrap_or_default();
    let describe = |(command, object)| {
        let object = recording.object(object);
        let name = memlat_analysis::model::name::Name::from_column(command);
        (text(name), text(object.map(|object| object.name)), object.and_then(|object| object.bytes))
    };
    rows.into_iter().map(describe).collect()
}

#[test]
fn of_many_mappings_at_one_address_only_the_sampled_ones_are_written() {
    let mut recorder = Recorder::new();
    let files = (10..1000).map(|time| map(2 * time, 1, MIB..2 * MIB, &format!("/data/{time}")));
    recorder.round(files, [(201, 1, 1, MIB), (1001, 1, 1, MIB)]);
    assert_eq!(Vec::from_iter(recorder.report().into_iter().map(|row| row.1)), ["/data/100", "/data/500"]);
    assert_eq!(recorder.needs.records.len(), 3);
}

#[test]
fn a_sampled_array_keeps_its_size_and_costs_nothing_while_its_neighbour_comes_and_goes() {
    let mut recorder = Recorder::new();
    let anonymous = |time, start| map(time, 1, start..100 * MIB, FileId::ANONYMOUS);
    recorder.round([anonymous(2, 90 * MIB), anonymous(3, 70 * MIB)], []);
    for time in (10..5000).step_by(10) {
        recorder.round([anonymous(time, 69 * MIB), anonymous(time + 2, 69 * MIB)], [(time + 1, 1, 1, 75 * MIB)]);
    }
    assert!(recorder.report().iter().all(|row| row.2 == Some(20 * MIB)));
    assert!(recorder.needs.records.len() <= 5, "{:?}", recorder.needs.records);
}

#[test]
fn a_child_brings_its_fork_and_its_parents_mapping_and_others_leave_nothing() {
    let mut recorder = Recorder::new();
    recorder.round([map(2, 1, MIB..2 * MIB, "/inherited")], []);
    for time in (10..5000).step_by(10) {
        // Every child has the same id.
        let life = [
            fork(time, 1, 2, 2),
            name(time + 2, 2, 2, &format!("child{time}"), true),
            map(time + 3, 2, MIB..2 * MIB, "/own"),
            Sideband::Exit { time: time + 5, pid: 2, tid: 2 },
        ];
        let samples = [(101, 2, 2, MIB), (204, 2, 2, MIB)].into_iter().filter(|sample| sample.0 / 10 == time / 10);
        recorder.round(life, samples);
    }
    let report = Vec::from_iter(recorder.report().into_iter().map(|row| (row.0, row.1)));
    assert_eq!(report, [("first".into(), "/inherited".into()), ("child200".into(), "/own".into())]);
    assert!(recorder.needs.records.len() <= 8 && recorder.spaces.processes.len() == 1);
}

#[test]
fn a_thread_needs_records_only_for_a_name_of_its_own_or_an_id_that_had_one() {
    let mut recorder = Recorder::new();
    let exit = |time, tid| Sideband::Exit { time, pid: 1, tid };
    recorder.round([fork(10, 1, 1, 5), exit(12, 5)], [(11, 1, 5, 0)]);
    assert_eq!(recorder.needs.records.len(), 1);
    let renamed = [fork(20, 1, 1, 5), name(21, 1, 5, "query", false), name(23, 1, 5, "idle", false), exit(25, 5)];
    recorder.round(renamed, [(22, 1, 5, 0), (24, 1, 5, 0)]);
    recorder.round([fork(30, 1, 1, 5), exit(32, 5)], [(31, 1, 5, 0)]);
    assert_eq!(Vec::from_iter(recorder.report().into_iter().map(|row| row.0)), ["first", "query", "idle", "first"]);
}

#[test]
fn a_home_is_taken_back_if_the_memory_was_replaced_before_the_asking() {
    let pid = std::process::id();
    let mut region = numa::Region::new(2 * MIB as usize, numa::Pages::Base).unwrap();
    region.words_mut().fill(1);
    let (low, high) = (region.address(), region.address() + MIB);
    let Ok(nodes) = numa::page_nodes(pid, &[low]) else {
        return eprintln!("skipped: move_pages is not allowed");
    };
    let mut spaces = AddressSpaces::default();
    spaces.apply(&map(1, pid, low..high + MIB, FileId::ANONYMOUS), &mut Vec::new());
    let mut batch = Batch::default();
    for address in [low, high] {
        batch.push(&[(Column::Time, 2), (Column::Pid, from_id(Some(pid))), (Column::Address, address)]);
    }
    let mut lookups = Lookups::new(None);
    lookups.ask(&mut batch, &spaces);
    assert!(!batch[Column::Home].contains(&0));
    spaces.apply(&map(3, pid, high..high + MIB, "/other"), &mut Vec::new());
    lookups.verify(&mut batch, &spaces);
    assert_eq!(batch[Column::Home], [from_id(nodes[0]), 0]);
}
