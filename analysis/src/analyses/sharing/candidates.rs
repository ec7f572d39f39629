//! The first pass: which lines may be contended at all.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::line::{Line, LineId};
use crate::model::header::Source;
use crate::model::ids::{Pid, Tid, VirtAddr};
use crate::model::name::Name;
use crate::model::sample::{Access, Column, Level, Op, Snoop};
use crate::model::sideband::Sideband;
use crate::query::{Condition, Query, Scan, Task};

crate::group_key! {
    struct Candidate {
        /// The line's address plus 1.
        line: u64 = Line,
        process: Task = Process,
        thread: Option<Tid> = Tid,
        object: Option<Name> = ObjectName,
        access: Access = Access,
        writes: bool = Writes,
    }

    struct Thread {
        recording: usize = Recording,
        process: Option<Pid> = Pid,
        thread: Option<Tid> = Tid,
    }

    struct OwnedLine {
        line: u64 = OwnedLine,
    }

    struct Ownership {
        recording: usize = Recording,
        owner: u64 = Owner,
        space: u64 = Space,
    }
}

/// The query, for only the samples that can show contention.
pub(crate) fn may_be_contended(source: Source, query: Query) -> Query {
    let ops: &[Op] = if source.tells_snoop() { &[Op::Load, Op::Atomic] } else { &[Op::Load, Op::Store, Op::Atomic] };
    let query = query.only(Condition::one_of(Column::Op, ops.iter().map(|&op| op as u64)));
    let query = query.only(Condition::known(Column::Line));
    if source.tells_snoop() { query.only(Condition::known(Column::Snoop)) } else { query }
}

/// The lines that a sample shows being written. Without snoops, only those can be told to be contended.
pub(super) fn written_lines(scan: &Scan) -> Condition {
    let [written] = scan.run([Query::of::<OwnedLine>().only(Condition::known(Column::Writes))]);
    Condition::one_of(Column::OwnedLine, written.typed::<OwnedLine>().map(|(key, _)| key.line))
}

/// What the first pass saw of a line.
struct SeenLine {
    line: Line,
    first_thread: Option<Tid>,
    has_other_threads: bool,
    is_written: bool,
    /// A sample's HITM mark can only mean that another core had modified it.
    is_proven: bool,
    is_private: bool,
}

/// The lines with their contended samples, not yet judged.
pub(super) fn find(scan: &Scan, only: Option<Condition>) -> Vec<Line> {
    let query = may_be_contended(scan.source(), Query::of::<((LineId, Candidate), Ownership)>());
    let [candidates, threads] = scan.run([only.into_iter().fold(query, Query::only), Query::of::<Thread>()]);
    let mut all: HashMap<LineId, SeenLine> = HashMap::default();
    for (((id, key), ownership), sums) in candidates.typed::<((LineId, Candidate), Ownership)>() {
        let address = VirtAddr(key.line.wrapping_sub(1));
        let seen = all.entry(id).or_insert_with(|| SeenLine {
            line: Line::new(id, VirtAddr(u64::MAX)),
            first_thread: key.thread,
            has_other_threads: false,
            is_written: false,
            is_proven: false,
            is_private: ownership.owner == ownership.space,
        });
        let is_hitm = key.access.snoop() == Some(Snoop::Hitm);
        seen.has_other_threads |= key.thread != seen.first_thread;
        seen.is_written |= key.writes;
        seen.is_proven |=
            is_hitm && scan.recordings[id.recording].header.processor.hitm_proves_write(key.access.level());
        let line = &mut seen.line;
        if (address, key.process.id) < (line.address, line.process) {
            (line.address, line.process) = (address, key.process.id);
            line.process_name = scan.names.text_of(key.process.name);
        }
        line.objects.extend(scan.names.text_of(key.object));
        line.contended += sums;
        if is_hitm {
            let is_remote = matches!(key.access.level(), Some(Level::RemoteCache | Level::RemoteDram));
            line.hitm[usize::from(is_remote)] += sums.samples;
        }
    }
    let threaded = threaded_processes(scan, threads.typed::<Thread>().map(|(key, _)| key));
    let may_be_shared = |seen: &SeenLine| match scan.source().tells_snoop() {
        // AMD marks a thread's own dirty lines in the L3, and nobody else can have a lone thread's private lines.
        true => seen.is_proven || !seen.is_private || threaded.contains(&(seen.line.recording(), seen.line.process)),
        false => seen.is_written && seen.has_other_threads,
    };
    all.into_values().filter(may_be_shared).map(|seen| seen.line).collect()
}

/// The processes of each recording that had more than one thread, sampled or not.
fn threaded_processes(scan: &Scan, sampled: impl Iterator<Item = Thread>) -> HashSet<(usize, Option<Pid>)> {
    let mentioned = scan.recordings.iter().enumerate().flat_map(|(recording, all)| {
        all.sideband().iter().filter_map(move |record| match *record {
            Sideband::Comm { pid, tid, .. } | Sideband::Fork { pid, tid, .. } => {
                Some(Thread { recording, process: Some(pid), thread: Some(tid) })
            }
            _ => None,
        })
    });
    sampled.chain(mentioned).unique().map(|thread| (thread.recording, thread.process)).duplicates().collect()
}
