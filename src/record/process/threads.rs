//! The threads of one process as they are now, with the records that would name them in a report.

use std::sync::Arc;

use foldhash::HashMap;
use memlat_analysis::model::ids::{Nanos, Tid};
use memlat_analysis::model::sideband::Sideband;

use super::deferred::Deferred;

#[derive(Default)]
pub struct Thread {
    /// Its fork, unless it is older than the recording.
    birth: Option<Arc<Deferred>>,
    /// Its latest names, oldest first.
    names: Vec<(Nanos, Arc<Deferred>)>,
    /// A report gives a thread without records the name of its process's first thread, so this one needs none.
    pub has_leaders_name: bool,
    exited: Option<Nanos>,
}

impl Thread {
    /// The record from which it had its name at `time`.
    pub fn name_at(&self, time: Nanos) -> Option<&Arc<Deferred>> {
        self.names.iter().rfind(|(since, _)| *since <= time).map(|(_, record)| record).or(self.birth.as_ref())
    }

    /// When it last took a name, or 0.
    pub fn renamed(&self) -> Nanos {
        self.names.last().map_or(0, |(since, _)| *since)
    }
}

#[derive(Default)]
pub struct Threads(HashMap<Tid, Thread>);

impl Threads {
    pub fn get(&self, tid: Tid) -> Option<&Thread> {
        self.0.get(&tid)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn start(&mut self, tid: Tid, birth: Arc<Deferred>, has_leaders_name: bool) {
        self.0.insert(tid, Thread { birth: Some(birth), has_leaders_name, ..Thread::default() });
    }

    /// Takes in a record that names a thread, and returns it.
    pub fn rename(&mut self, tid: Tid, is_leader: bool, record: Sideband) -> Arc<Deferred> {
        if is_leader {
            for thread in self.0.values_mut() {
                thread.has_leaders_name = false;
            }
        }
        let thread = self.0.entry(tid).or_default();
        let time = record.time();
        let record = Deferred::new(record, thread.birth.clone());
        thread.names.push((time, record.clone()));
        thread.has_leaders_name = false;
        // When another thread execs, the first one exits and lends it its id.
        thread.exited = None;
        record
    }

    pub fn exit(&mut self, tid: Tid, time: Nanos) {
        if let Some(thread) = self.0.get_mut(&tid) {
            thread.exited = Some(time);
        }
    }

    /// Drops the names and threads that ended before a time. The first thread, which names the process, goes last.
    pub fn forget(&mut self, leader: Tid, before: Nanos) {
        let has_gone = |thread: &Thread| thread.exited.is_some_and(|exited| exited < before);
        self.0.retain(|&tid, thread| {
            let outdated = thread.names.partition_point(|(since, _)| *since < before).saturating_sub(1);
            thread.names.drain(..outdated);
            tid == leader || !has_gone(thread)
        });
        if self.0.values().all(has_gone) {
            self.0.clear();
        }
    }
}
