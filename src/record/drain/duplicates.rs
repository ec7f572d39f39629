//! Drops the second copy of a sample.
//!
//! A thread that starts while memlat attaches may or may not have inherited the events, so it gets its own as well. Each
//! sample carries the id of the event that memlat opened, and the first id seen for a thread wins.

use foldhash::HashMap;
use memlat_analysis::model::ids::{Nanos, Tid};

/// A CPU, a planned event, and whether that is the fast copy of the timer.
pub type Stream = (u64, u32, bool);

#[derive(Default)]
pub struct Duplicates {
    /// For each thread, and stream, the id whose samples count.
    owners: HashMap<Tid, HashMap<Stream, u64>>,
    last: (Tid, Stream, Nanos),
}

impl Duplicates {
    pub fn is_first_copy(&mut self, tid: Tid, stream: Stream, id: u64, time: Nanos) -> bool {
        // Many kernels write both copies of a fault from the same data, id and time included.
        let is_repeat = std::mem::replace(&mut self.last, (tid, stream, time)) == self.last;
        *self.owners.entry(tid).or_default().entry(stream).or_insert(id) == id && !is_repeat
    }

    /// The fast timer gets a new id each time that it is started.
    pub fn forget_fast_timers(&mut self) {
        for streams in self.owners.values_mut() {
            streams.retain(|&(.., is_fast), _| !is_fast);
        }
    }

    /// The next thread with the same id inherits from elsewhere.
    pub fn forget(&mut self, tid: Tid) {
        self.owners.remove(&tid);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_event_speaks_for_a_thread_until_it_exits() {
        let mut duplicates = Duplicates::default();
        let kept = [(7, 100, 1), (7, 200, 2), (8, 200, 3), (7, 100, 4), (7, 100, 4)]
            .map(|(tid, id, time)| duplicates.is_first_copy(tid, Stream::default(), id, time));
        assert_eq!(kept, [true, false, true, true, false]);
        duplicates.forget(7);
        assert!(duplicates.is_first_copy(7, Stream::default(), 200, 5));
    }
}
