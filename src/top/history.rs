//! The side-band records that outlast a window.
//!
//! The recorder sends each mapping and task once, when a sample first needs it. So they must be kept for as long as a
//! later sample could need them, and no longer, or a view that runs for days would grow without end.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use memlat_analysis::model::ids::{Nanos, Pid, Tid};
use memlat_analysis::model::sideband::{FileId, MmapRecord, Sideband};

/// The kernel does not report munmap, so of the data mappings that no sample is in, only the latest so many are kept.
const MAX_IDLE_MAPPINGS: usize = 4096;

#[derive(Default)]
pub struct TopHistory {
    pub records: Vec<Sideband>,
}

/// What the window still holds.
pub struct InUse {
    pub since: Nanos,
    /// The process and the data address of each sample.
    pub addresses: BTreeSet<(Pid, u64)>,
}

fn process_of(record: &Sideband) -> Option<Pid> {
    match record {
        Sideband::Mmap(mapping) => Some(mapping.pid).filter(|&pid| pid != MmapRecord::KERNEL),
        Sideband::Touch(touch) => Some(touch.pid),
        Sideband::Placement(placement) => Some(placement.pid),
        Sideband::Instructions(code) if &*code.file.path == FileId::JIT => code.file.inode.try_into().ok(),
        Sideband::Comm { pid, .. }
        | Sideband::Fork { pid, .. }
        | Sideband::Exit { pid, .. }
        | Sideband::Stack { pid, .. } => Some(*pid),
        _ => None,
    }
}

/// The thread of a record that is about one thread alone.
fn thread_of(record: &Sideband) -> Option<Tid> {
    match *record {
        Sideband::Comm { pid, tid, exec: false, .. }
        | Sideband::Fork { pid, tid, .. }
        | Sideband::Exit { pid, tid, .. }
        | Sideband::Stack { pid, tid, .. } => (tid != pid).then_some(tid),
        _ => None,
    }
}

impl TopHistory {
    /// Drops what no sample of this window, or of a later one, is likely to need.
    pub fn prune(&mut self, in_use: InUse, is_running: impl Fn(Pid) -> bool) {
        self.records.sort_by_key(Sideband::time);
        let processes = self.needed_processes(&in_use, is_running);
        let InUse { since, mut addresses } = in_use;
        let mut exited = HashSet::default();
        let mut placed = HashSet::default();
        let mut idle_mappings = 0;
        let mut is_needed = |record: &Sideband| {
            if record.time() >= since {
                return true;
            }
            match record {
                _ if process_of(record).is_some_and(|pid| !processes.contains(&pid)) => false,
                &Sideband::Exit { pid, tid, .. } if tid != pid => {
                    exited.insert(tid);
                    false
                }
                Sideband::Placement(placement) => placed.insert(placement.pid),
                Sideband::Mmap(mapping) if !mapping.protection.is_executable() && mapping.start < mapping.end => {
                    let range = (mapping.pid, mapping.start)..(mapping.pid, mapping.end);
                    let is_sampled = addresses.extract_if(range, |_| true).count() > 0;
                    idle_mappings += usize::from(!is_sampled);
                    is_sampled || idle_mappings <= MAX_IDLE_MAPPINGS
                }
                _ => thread_of(record).is_none_or(|tid| !exited.contains(&tid)),
            }
        };
        // From the latest back: an exit comes before its thread's records, and a mapping before those that it replaced.
        self.records.reverse();
        self.records.retain(|record| is_needed(record));
        self.records.reverse();
    }

    /// The processes that run or were active in the window, and those from which they inherited their mappings.
    fn needed_processes(&self, in_use: &InUse, is_running: impl Fn(Pid) -> bool) -> HashSet<Pid> {
        let mut latest: HashMap<Pid, Nanos> = HashMap::default();
        let mut parents: HashMap<Pid, Pid> = HashMap::default();
        for record in &self.records {
            latest.extend(process_of(record).map(|pid| (pid, record.time())));
            match *record {
                Sideband::Fork { pid, parent_pid, .. } if pid != parent_pid => drop(parents.insert(pid, parent_pid)),
                Sideband::Comm { pid, time, exec: true, .. } if time < in_use.since => drop(parents.remove(&pid)),
                _ => {}
            }
        }
        let is_sampled = |pid| in_use.addresses.range((pid, 0)..=(pid, u64::MAX)).next().is_some();
        let mut needed = HashSet::default();
        for (&pid, &time) in &latest {
            if time >= in_use.since || is_sampled(pid) || is_running(pid) {
                let mut next = Some(pid);
                while let Some(pid) = next.filter(|&pid| needed.insert(pid)) {
                    next = parents.get(&pid).copied();
                }
            }
        }
        needed
    }
}

#[cfg(test)]
mod tests {
    use memlat_analysis::model::sideband::{Origin, Protection};

    use super::*;

    fn mapping(time: Nanos, pid: Pid, start: u64) -> Sideband {
        Sideband::Mmap(MmapRecord {
            time,
            pid,
            start,
            end: start + 4096,
            offset: 0,
            file: FileId::named(FileId::ANONYMOUS),
            build_id: None,
            protection: Protection::DATA,
            shared: false,
            origin: Origin::Kernel,
        })
    }

    fn fork(time: Nanos, parent_pid: Pid, pid: Pid, tid: Tid) -> Sideband {
        Sideband::Fork { time, pid, tid, parent_pid, parent_tid: parent_pid }
    }

    #[test]
    fn a_dead_process_is_forgotten_unless_a_live_one_has_its_mappings() {
        let kept = [mapping(1, 10, 0x1000), fork(2, 10, 11, 11), mapping(3, 30, 0x1000)];
        let mut history = TopHistory { records: [&kept[..], &[mapping(4, 20, 0x1000)]].concat() };
        history.prune(InUse { since: 100, addresses: [(30, 0)].into() }, |pid| pid == 11);
        assert_eq!(history.records, kept);
    }

    #[test]
    fn churn_of_threads_and_mappings_leaves_a_bounded_history() {
        let heap = mapping(1, 1, 1 << 40);
        let mut history = TopHistory { records: vec![heap.clone()] };
        for time in 2..20_000 {
            let tid = time as Tid;
            let start = if time % 2 == 0 { 0x1000 } else { time << 12 };
            history.records.extend([
                fork(time, 1, 1, tid),
                mapping(time, 1, start),
                Sideband::Exit { time, pid: 1, tid },
            ]);
        }
        history.prune(InUse { since: 20_000, addresses: [(1, 1 << 40), (1, 0x1000)].into() }, |_| true);
        assert_eq!((history.records.len(), &history.records[0]), (MAX_IDLE_MAPPINGS + 2, &heap));
    }
}
