//! Comparisons of generated recordings.

use super::{Basis, Diff, DiffSubject, Figure, Gate, GateVerdict, Obstacle, SubjectKind};
use crate::analyses::summary::TimeClass;
use crate::model::header::{Header, Source};
use crate::model::ids::{CpuId, NodeId};
use crate::model::memory_speed::MemorySpeed;
use crate::model::sample::{Access, Batch, Column, Op, from_id};
use crate::model::sideband::Sideband;
use crate::model::topology::{Node, Topology};
use crate::query::Scan;
use crate::{Dataset, Recording};

const MILLISECOND: u64 = 1_000_000;
const PID: u32 = 7;

/// One busy thread on one node, for so many milliseconds in user code and then in the kernel.
#[derive(Clone, Copy)]
struct Generated {
    user: u64,
    kernel: u64,
    exits: bool,
    rank: Option<u32>,
}

fn run(user: u64, kernel: u64) -> Generated {
    Generated { user, kernel, exits: true, rank: None }
}

impl Generated {
    fn recording(&self) -> Recording {
        let mut batch = Batch::default();
        for tick in 0..self.user + self.kernel {
            let op = if tick < self.user { Op::Other } else { Op::Kernel };
            batch.push(&[
                (Column::Time, (tick + 1) * MILLISECOND),
                (Column::Pid, from_id(Some(PID))),
                (Column::Period, MILLISECOND),
                (Column::Access, Access::new(op).0),
            ]);
        }
        let time = (self.user + self.kernel) * MILLISECOND;
        let exec = Sideband::Comm { time: 1, pid: PID, tid: PID, name: "generated".into(), exec: true };
        let mut sideband = vec![exec, Sideband::Clock { time }, Sideband::CpuTime { nanos: time }];
        sideband.extend(self.exits.then_some(Sideband::Exit { time, pid: PID, tid: PID }));
        let topology = Topology { nodes: vec![Node::new(NodeId(0), vec![CpuId(0)])], ..Topology::default() };
        let header = Header { source: Source::Timer, start: Some(0), rank: self.rank, topology, ..Header::default() };
        Recording::in_memory(header, sideband, [&batch])
    }
}

fn compare(before: &[Generated], after: &[Generated], work: &[f64]) -> Diff {
    let dataset = Dataset::new(before.iter().chain(after).map(Generated::recording)).unwrap();
    let (before, after) = dataset.recordings().split_at(before.len());
    let [before, after] = [before, after].map(|recordings| Scan { recordings, ..Scan::new(&dataset) });
    if work.is_empty() { Diff::new(&before, &after) } else { Diff::per_work(&before, &after, work).unwrap() }
}

fn judge<'a>(diff: &'a Diff, rule: &str) -> GateVerdict<'a> {
    rule.parse::<Gate>().unwrap().judge(diff)
}

fn clear(diff: &Diff) -> Vec<(DiffSubject, Figure)> {
    let changes = diff.changes.iter().filter(|change| change.is_clear() && change.subject.kind() <= SubjectKind::Class);
    changes.map(|change| (change.subject.clone(), change.figure)).collect()
}

#[test]
fn a_program_that_got_faster_everywhere_shows_it_in_seconds() {
    let diff = compare(&[run(1000, 1000)], &[run(500, 500)], &[]);
    let cpu = diff.overall(Figure::CpuSeconds).unwrap();
    assert_eq!((cpu.before, cpu.after, clear(&diff).len()), (Some(2.0), Some(1.0), 4));
    assert_eq!(judge(&diff, "cpu_seconds>+10%"), GateVerdict::Passed);
    assert!(matches!(
        judge(&compare(&[run(500, 500)], &[run(1000, 1000)], &[]), "cpu_seconds>+10%"),
        GateVerdict::Failed(_)
    ));
}

#[test]
fn only_the_class_that_changed_is_marked() {
    let diff = compare(&[run(1000, 1000)], &[run(1000, 100)], &[]);
    assert_eq!(clear(&diff)[2..], [(DiffSubject::Class(Some(TimeClass::Kernel)), Figure::CpuSeconds)]);
}

#[test]
fn stretches_of_time_are_compared_only_by_their_work() {
    let stretch = |user| [Generated { exits: false, ..run(user, 0) }];
    let diff = compare(&stretch(1000), &stretch(3000), &[]);
    assert_eq!((diff.basis, diff.clear_changes()), (Basis::Unknown, 0));
    assert_eq!(judge(&diff, "cpu_seconds>+10%"), GateVerdict::Unknown(Obstacle::UnknownWork));

    assert_eq!(compare(&stretch(1000), &stretch(3000), &[10.0, 30.0]).clear_changes(), 0);
    let slower = compare(&stretch(1000), &stretch(1000), &[100.0, 50.0]);
    assert!(matches!(judge(&slower, "cpu_seconds>+10%"), GateVerdict::Failed(change) if change.after == Some(2.0)));
}

#[test]
fn several_runs_show_a_change_that_one_cannot() {
    assert_eq!(compare(&[run(1000, 0)], &[run(1080, 0)], &[]).clear_changes(), 0);
    let diff = compare(&[995, 1000, 1005].map(|user| run(user, 0)), &[1075, 1085].map(|user| run(user, 0)), &[]);
    assert!(diff.has_measured_spread() && diff.overall(Figure::CpuSeconds).unwrap().is_clear());
}

#[test]
fn the_ranks_of_a_job_are_one_run() {
    let ranks = [0, 1, 0, 1].map(|rank| Generated { rank: Some(rank), ..run(100, 0) });
    let diff = compare(&ranks, &ranks[..2], &[]);
    assert_eq!(diff.sides.each_ref().map(|side| side.runs), [2, 1]);
    let seconds = [Figure::CpuSeconds, Figure::WallSeconds].map(|figure| diff.overall(figure).unwrap().after);
    assert_eq!(seconds, [Some(0.2), Some(0.1)]);
}

#[test]
fn one_node_has_no_node_figures_and_passes_a_rule_about_them() {
    let diff = compare(&[run(100, 0)], &[run(100, 0)], &[]);
    assert_eq!(diff.overall(Figure::RemoteShare), None);
    assert_eq!(judge(&diff, "remote_share>+0.05"), GateVerdict::Passed);
}

/// A second of loads all over 12 MiB, after which the probe found a cache of this size.
fn scattered(cache_bytes: u64) -> Recording {
    let (mut batch, mut random) = (Batch::default(), fastrand::Rng::with_seed(cache_bytes));
    for tick in 1..=1000 {
        batch.push(&[
            (Column::Time, tick * MILLISECOND),
            (Column::Pid, from_id(Some(PID))),
            (Column::Period, MILLISECOND),
            (Column::Access, Access::new(Op::Load).0),
            (Column::Address, (1 << 30) + random.u64(..12 << 20)),
        ]);
    }
    let speed = Sideband::MemorySpeed(MemorySpeed { cache_bytes, ..MemorySpeed::default() });
    let header = Header { source: Source::Timer, start: Some(0), ..Header::default() };
    Recording::in_memory(header, vec![speed, Sideband::Clock { time: 1000 * MILLISECOND }], [&batch])
}

#[test]
fn what_the_probes_found_does_not_make_identical_runs_differ() {
    let dataset = Dataset::new([4 << 20, 32 << 20].map(scattered)).unwrap();
    let [before, after] = [0, 1].map(|at| Scan { recordings: &dataset.recordings()[at..=at], ..Scan::new(&dataset) });
    let diff = Diff::new(&before, &after);
    let memory = diff.overall(Figure::MemoryShare).unwrap();
    assert!(memory.before > Some(0.95) && memory.after > Some(0.95), "{memory:?}");
    assert_eq!(diff.clear_changes(), 0);
}
