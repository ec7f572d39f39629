//! Keeps binaries open from one window to the next. Reading their symbols anew would cost more than all the queries.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use memlat_analysis::model::sideband::FileId;
use memlat_analysis::resolve::symbols::{Binaries, Binary, Module};

/// A binary is closed once this many windows have not used it, so that a deleted file's space is freed.
const MAX_IDLE_WINDOWS: u32 = 10;

pub struct OpenBinaries {
    source: Arc<dyn Binaries>,
    /// Each with the number of windows since its last use.
    idle: Mutex<HashMap<FileId, (Binary, u32)>>,
}

impl OpenBinaries {
    pub fn new(source: Arc<dyn Binaries>) -> Self {
        Self { source, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<FileId, (Binary, u32)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start_window(&self) {
        self.idle().retain(|file, (_, windows)| {
            *windows = windows.saturating_add(1);
            *windows <= MAX_IDLE_WINDOWS || &*file.path == FileId::KERNEL
        });
    }
}

impl Binaries for OpenBinaries {
    fn open(&self, module: &Module) -> Option<Binary> {
        let kept = self.idle().remove(&module.file);
        kept.map(|(binary, _)| binary).or_else(|| self.source.open(module))
    }

    fn close(&self, module: &Module, binary: Binary) {
        // The list of generated code grows.
        if &*module.file.path != FileId::JIT {
            self.idle().insert(module.file.clone(), (binary, 0));
        }
    }
}
