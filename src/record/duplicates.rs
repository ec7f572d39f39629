//! Drops the second copy of a sample.
//!
//! A thread that starts while memlat attaches may or may not have inherited the events, so it gets its own as well. Each
//! sample carries the id of the event that memlat opened, and the first id seen for a thread wins.

use foldhash::HashMap;
use memlat_analysis::ids::Tid;
use memlat_analysis::recording::Note;

/// For each thread, and each CPU and planned event, the id whose samples count.
#[derive(Default)]
pub struct Duplicates(HashMap<Tid, HashMap<(u64, u32), u64>>);

impl Duplicates {
    pub fn is_first_copy(&mut self, tid: Tid, cpu: u64, event: u32, id: u64) -> bool {
        *self.0.entry(tid).or_default().entry((cpu, event)).or_insert(id) == id
    }

    /// The next thread with the same id inherits from elsewhere.
    pub fn apply(&mut self, note: &Note) {
        if let Note::Exit { tid, .. } | Note::Fork { tid, .. } = note {
            self.0.remove(tid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_event_speaks_for_a_thread_until_it_exits() {
        let mut duplicates = Duplicates::default();
        let kept = [(7, 100), (7, 200), (8, 200), (7, 100)].map(|(tid, id)| duplicates.is_first_copy(tid, 0, 0, id));
        assert_eq!(kept, [true, false, true, true]);
        duplicates.apply(&Note::Exit { time: 1, pid: 7, tid: 7 });
        assert!(duplicates.is_first_copy(7, 0, 0, 200));
    }
}
