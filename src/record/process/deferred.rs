//! A side-band record that goes into the recording only if a sample turns out to need it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use memlat_analysis::model::sideband::Sideband;

pub struct Deferred {
    /// Gone once it is written.
    waiting: Mutex<Option<Deferral>>,
    is_written: AtomicBool,
    /// The longest chain of unwritten records that it needed when it was made, itself included.
    depth: u8,
}

struct Deferral {
    record: Sideband,
    /// The records without which a report would misread it.
    needs: Vec<Arc<Deferred>>,
}

impl Deferred {
    pub fn new(record: Sideband, needs: impl IntoIterator<Item = Arc<Self>>) -> Arc<Self> {
        let needs: Vec<_> = needs.into_iter().filter(|needed| !needed.is_written()).collect();
        let depth = needs.iter().map(|needed| needed.depth).max().unwrap_or(0).saturating_add(1);
        Arc::new(Self { waiting: Mutex::new(Some(Deferral { record, needs })), is_written: false.into(), depth })
    }

    pub fn is_written(&self) -> bool {
        self.is_written.load(Ordering::Relaxed)
    }

    /// How long a chain of unwritten records this one keeps in memory.
    pub fn depth(&self) -> u8 {
        if self.is_written() { 0 } else { self.depth }
    }

    /// Adds the record to `out` after those that it needs, unless it has been written before.
    pub fn write(&self, out: &mut Vec<Sideband>) {
        if self.is_written() {
            return;
        }
        let waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(Deferral { record, needs }) = waiting {
            for needed in needs {
                needed.write(out);
            }
            out.push(record);
            self.is_written.store(true, Ordering::Relaxed);
        }
    }
}
