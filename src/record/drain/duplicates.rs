//! Drops the second copy of a sample.
//!
//! A thread that starts while memlat attaches may or may not have inherited the events, so it gets its own as well. Each
//! sample carries the id of the event that memlat opened, and the first id seen for a thread wins.

use foldhash::HashMap;
use memlat_analysis::model::ids::{Nanos, Tid};
use memlat_analysis::model::sideband::Sideband;

#[derive(Default)]
pub struct Duplicates {
    /// For each thread, and each CPU and planned event, the id whose samples count.
    owners: HashMap<Tid, HashMap<(u64, u32), u64>>,
    last: (Tid, u32, Nanos),
}

impl Duplicates {
    pub fn is_first_copy(&mut self, tid: Tid, cpu: u64, event: u32, id: u64, time: Nanos) -> bool {
        // Many kernels write both copies of a fault from the same data, id and time included.
        let is_repeat = std::mem::replace(&mut self.last, (tid, event, time)) == self.last;
        *self.owners.entry(tid).or_default().entry((cpu, event)).or_insert(id) == id && !is_repeat
    }

    /// The next thread with the same id inherits from elsewhere.
    pub fn apply(&mut self, note: &Sideband) {
        if let Sideband::Exit { tid, .. } | Sideband::Fork { tid, .. } = note {
            self.owners.remove(tid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_event_speaks_for_a_thread_until_it_exits() {
        let mut duplicates = Duplicates::default();
        let kept = [(7, 100, 1), (7, 200, 2), (8, 200, 3), (7, 100, 4), (7, 100, 4)]
            .map(|(tid, id, time)| duplicates.is_first_copy(tid, 0, 0, id, time));
        assert_eq!(kept, [true, false, true, true, false]);
        duplicates.apply(&Sideband::Exit { time: 1, pid: 7, tid: 7 });
        assert!(duplicates.is_first_copy(7, 0, 0, 200, 5));
    }
}
