//! Verdicts on generated samples.

use super::{Line, Sharing, Verdict};
use crate::Recording;
use crate::model::header::{Header, Source};
use crate::model::processor::{Processor, Signature};
use crate::model::sample::{Access, Batch, Column, Level, Op, Snoop, from_id};
use crate::model::sideband::Sideband;
use crate::query::Scan;

const PROCESS: u32 = 10;
const LINE: u64 = 0x7000_0000;
const MILLISECOND: u64 = 1_000_000;
const SKYLAKE: (&str, u32, u32) = ("GenuineIntel", 6, 85);
const SAPPHIRE_RAPIDS: (&str, u32, u32) = ("GenuineIntel", 6, 143);
const ZEN_4: (&str, u32, u32) = ("AuthenticAMD", 25, 17);

/// One thread's samples at one offset of the line, a millisecond apart.
#[derive(Clone, Copy)]
struct Run {
    thread: u32,
    cpu: u32,
    offset: u64,
    access: Access,
    first_millisecond: u64,
    samples: u64,
}

fn run(thread: u32, offset: u64, access: Access) -> Run {
    Run { thread, cpu: thread, offset, access, first_millisecond: 1, samples: 100 }
}

fn verdicts(source: Source, processor: (&str, u32, u32), runs: &[Run]) -> Vec<Verdict> {
    lines(source, processor, runs).iter().map(|line| line.verdict).collect()
}

fn lines(source: Source, (vendor, family, model): (&str, u32, u32), runs: &[Run]) -> Vec<Line> {
    let mut batch = Batch::default();
    for run in runs {
        for sample in 0..run.samples {
            batch.push(&[
                (Column::Time, (run.first_millisecond + sample) * MILLISECOND),
                (Column::Pid, from_id(Some(PROCESS))),
                (Column::Tid, from_id(Some(PROCESS + run.thread))),
                (Column::Cpu, from_id(Some(run.cpu))),
                (Column::Address, LINE + run.offset),
                (Column::Access, run.access.0),
            ]);
        }
    }
    let signature = Some(Signature { vendor: vendor.to_owned(), family, model, stepping: 0 });
    let header = Header { source, start: Some(0), processor: Processor { name: None, signature }, ..Header::default() };
    let exec = Sideband::Comm { time: 0, pid: PROCESS, tid: PROCESS, name: "server".to_owned(), exec: true };
    let recording = Recording::in_memory(header, vec![exec], [&batch]);
    Sharing::new(&Scan::of(&recording), 1).lines
}

fn hitm(level: Level) -> Access {
    Access::new(Op::Load).with_level(Some(level)).with_snoop(Some(Snoop::Hitm))
}

#[test]
fn readers_of_their_own_offsets_need_proof_of_a_write() {
    let readers = |level| [0, 1, 2].map(|thread| run(thread, 8 * u64::from(thread), hitm(level)));
    assert_eq!(verdicts(Source::Pebs, SKYLAKE, &readers(Level::L3)), [Verdict::False]);
    assert_eq!(verdicts(Source::Pebs, SAPPHIRE_RAPIDS, &readers(Level::L3)), [Verdict::Unclear]);
    assert_eq!(verdicts(Source::Pebs, SAPPHIRE_RAPIDS, &readers(Level::RemoteCache)), [Verdict::False]);
    let with_stores = [readers(Level::L3).as_slice(), &[run(0, 0, Access::new(Op::Store))]].concat();
    assert_eq!(verdicts(Source::Pebs, SAPPHIRE_RAPIDS, &with_stores), [Verdict::False]);
}

#[test]
fn a_lone_threads_own_dirty_lines_are_not_contended() {
    assert_eq!(verdicts(Source::Ibs, ZEN_4, &[run(0, 0, hitm(Level::L3))]), []);
    let with_another = [run(0, 0, hitm(Level::L3)), run(1, 0, Access::new(Op::Store))];
    assert_eq!(verdicts(Source::Ibs, ZEN_4, &with_another), [Verdict::True]);
}

#[test]
fn the_timer_judges_plain_stores_and_a_writer_beside_a_reader() {
    let [load, store, atomic] = [Op::Load, Op::Store, Op::Atomic].map(Access::new);
    let judged = |runs: &[Run]| verdicts(Source::Timer, ZEN_4, runs);
    assert_eq!(judged(&[run(0, 0, store), run(1, 8, store)]), [Verdict::False]);
    assert_eq!(judged(&[run(0, 0, store), run(1, 0, store)]), [Verdict::True]);
    assert_eq!(judged(&[run(0, 0, load), run(1, 8, atomic)]), [Verdict::False]);
    assert_eq!(judged(&[run(0, 8, load), run(1, 8, store)]), [Verdict::True]);
    assert_eq!(judged(&[run(0, 0, atomic), run(1, 0, atomic), run(2, 32, store)]), [Verdict::Mixed]);
    let glance = Run { samples: 2, ..run(0, 8, load) };
    assert_eq!(judged(&[run(0, 0, store), run(1, 8, store), glance]), [Verdict::False]);
}

#[test]
fn a_mixed_line_is_cured_by_its_greater_part() {
    let [load, atomic] = [Op::Load, Op::Atomic].map(Access::new);
    let beside_a_counter = |samples| {
        let readers = (2..5).map(|thread| Run { samples, ..run(thread, 8, load) });
        let runs: Vec<Run> = readers.chain([run(0, 0, atomic), run(1, 0, atomic)]).collect();
        let line = lines(Source::Timer, ZEN_4, &runs).remove(0);
        (line.verdict, line.leading_verdict())
    };
    assert_eq!([30, 100].map(beside_a_counter), [(Verdict::Mixed, Verdict::True), (Verdict::Mixed, Verdict::Mixed)]);
}

#[test]
fn the_timer_needs_a_writer_and_two_cpus_at_one_time() {
    let [load, store] = [Op::Load, Op::Store].map(Access::new);
    let judged = |runs: &[Run]| verdicts(Source::Timer, ZEN_4, runs);
    assert_eq!(judged(&[run(0, 0, load), run(1, 8, load)]), []);
    assert_eq!(judged(&[run(0, 0, store), Run { cpu: 0, ..run(1, 8, store) }]), []);
    assert_eq!(judged(&[run(0, 0, store), Run { first_millisecond: 200, ..run(1, 8, store) }]), []);
    assert_eq!(judged(&[run(0, 0, store), run(1, 8, store.with_base_only(true))]), []);
}
