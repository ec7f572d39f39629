use std::ops::Range;

use super::*;
use crate::model::ids::Pid;
use crate::model::sideband::{Origin, Protection};

pub(crate) const MIB: u64 = 1 << 20;

/// A mapping of process `pid`, with its range in MiB.
pub(crate) fn map(time: Nanos, pid: Pid, range: Range<u64>, path: &str) -> MmapRecord {
    MmapRecord {
        time,
        pid,
        start: range.start * MIB,
        end: range.end * MIB,
        offset: 0,
        file: FileId::named(path),
        build_id: None,
        protection: Protection::DATA,
        shared: false,
        origin: Origin::Kernel,
    }
}

pub(crate) fn anonymous(time: Nanos, range: Range<u64>) -> Sideband {
    Sideband::Mmap(map(time, 1, range, FileId::ANONYMOUS))
}

pub(crate) fn fork(time: Nanos, parent: Pid, pid: Pid) -> Sideband {
    Sideband::Fork { time, pid, tid: pid, parent_pid: parent, parent_tid: parent }
}

fn spaces(sideband: &[Sideband]) -> Spaces {
    Spaces::new(sideband, &Names::default())
}

fn mapping(spaces: &Spaces, pid: Pid, mib: u64, time: Nanos) -> Option<&Mapping> {
    spaces.mapping_at(spaces.tasks.space(pid, time), mib * MIB, time).map(|id| spaces.mapping(id))
}

#[test]
fn an_address_follows_fork_exec_and_the_reuse_of_a_process_id() {
    let file = |time, pid, path| Sideband::Mmap(map(time, pid, 10..20, path));
    let spaces = spaces(&[
        file(1, 1, "/first"),
        fork(10, 1, 2),
        file(20, 1, "/second"),
        Sideband::Comm { time: 30, pid: 2, tid: 2, name: "other".into(), exec: true },
        file(40, 2, "/third"),
        Sideband::Exit { time: 50, pid: 2, tid: 2 },
        fork(60, 1, 2),
    ]);
    let path = |pid, time| mapping(&spaces, pid, 15, time).map(|mapping| &*mapping.file.path);
    assert_eq!([path(1, 15), path(1, 45)], [Some("/first"), Some("/second")]);
    assert_eq!([25, 35, 45, 65].map(|time| path(2, time)), [Some("/first"), None, Some("/third"), Some("/second")]);
}

#[test]
fn large_neighbours_stay_apart_and_small_ones_are_one_arena() {
    let ranges = |sideband: &[Sideband], places: [u64; 2]| {
        let spaces = spaces(sideband);
        places.map(|mib| mapping(&spaces, 1, mib, 9).map(|found| found.range.start / MIB..found.range.end / MIB))
    };
    assert_eq!(ranges(&[anonymous(1, 90..100), anonymous(2, 80..100)], [85, 95]), [Some(80..90), Some(90..100)]);
    assert_eq!(ranges(&[anonymous(1, 99..100), anonymous(2, 98..100)], [98, 99]), [Some(98..100), Some(98..100)]);
}

#[test]
fn a_guard_counts_whether_it_is_left_over_or_added_later() {
    let guard = |time, range| {
        Sideband::Mmap(MmapRecord { protection: Protection::NONE, ..map(time, 1, range, FileId::ANONYMOUS) })
    };
    let is_guarded = |sideband: &[Sideband]| mapping(&spaces(sideband), 1, 15, 9).unwrap().is_guarded;
    assert!(is_guarded(&[guard(1, 10..19), anonymous(2, 11..19)]));
    assert!(is_guarded(&[anonymous(1, 10..19), guard(2, 10..11)]));
    assert!(!is_guarded(&[guard(1, 1..19), anonymous(2, 11..19)]));
    assert!(!is_guarded(&[anonymous(1, 10..19), guard(2, 12..13)]));
}

#[test]
fn shared_memory_stays_the_same_after_it_is_unlinked() {
    let shared = |pid, path, inode| {
        Sideband::Mmap(MmapRecord {
            file: FileId { inode, ..FileId::named(path) },
            shared: true,
            ..map(1, pid, 10..20, "")
        })
    };
    let sideband = [shared(1, "/dev/shm/a", 5), shared(2, "/dev/shm/a (deleted)", 5), shared(3, "/dev/shm/a", 6)];
    let spaces = spaces(&sideband);
    assert_eq!([1, 2, 3].map(|pid| mapping(&spaces, pid, 15, 9).unwrap().shared), [Some(0), Some(0), Some(1)]);
}
