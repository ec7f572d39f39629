//! What a side's recordings cover: how many runs they are, and whether each is a command's whole run.

use crate::model::sideband::Sideband;
use crate::query::Scan;
use crate::recording::Recording;

/// Divides a side's recordings into runs. The ranks of a job are one run, and a rank that comes again starts another.
pub fn runs_of<'a>(scan: &Scan<'a>) -> Vec<Scan<'a>> {
    let mut ranks = Vec::new();
    let runs = scan.recordings.chunk_by(|last, next| {
        ranks.push(last.header.rank);
        let goes_on = last.header.rank.is_some() && next.header.rank.is_some() && !ranks.contains(&next.header.rank);
        if !goes_on {
            ranks.clear();
        }
        goes_on
    });
    runs.map(|recordings| Scan { recordings, ..scan.clone() }).collect()
}

/// Whether it holds a command from its exec to its exit, and nothing that was running before.
pub fn is_whole_run(recording: &Recording) -> bool {
    let is_stated = recording.sideband().iter().any(|record| matches!(record, Sideband::Coverage(_)));
    if is_stated { recording.coverage().is_whole_run } else { shows_whole_run(recording) }
}

/// The same for a perf.data file or a file of version 1, which do not state it.
fn shows_whole_run(recording: &Recording) -> bool {
    let sideband = recording.sideband();
    // Records are in order of time, and what was there before the recording comes first.
    let first_exec = sideband.iter().enumerate().find_map(|(position, record)| match *record {
        Sideband::Comm { time, pid, exec: true, .. } if time > 0 => Some((position, time, pid)),
        _ => None,
    });
    let Some((position, time, command)) = first_exec else { return false };
    let is_other_task = |record: &Sideband| match *record {
        Sideband::Comm { pid, .. } => pid != command,
        Sideband::Fork { .. } => true,
        _ => false,
    };
    let is_exit = |record: &Sideband| matches!(*record, Sideband::Exit { tid, .. } if tid == command);
    let was_delayed = !recording.header.from_perf && recording.header.start.is_some_and(|start| start > time);
    !was_delayed && !sideband[..position].iter().any(is_other_task) && sideband.iter().any(is_exit)
}
