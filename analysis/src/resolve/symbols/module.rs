//! The binaries that a recording refers to.

use crate::model::name::{Name, Names};
use crate::model::sideband::{FileId, Segment};

/// An index into a recording's modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ModuleId(pub u32);

impl ModuleId {
    pub const KERNEL: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A mapped file, the kernel, or one process's generated code.
#[derive(Clone, Debug)]
pub struct Module {
    /// Which file it was.
    pub file: FileId,
    /// In hexadecimal, if the recording has it.
    pub build_id: Option<String>,
    /// For the kernel in a perf.data file: where its code started.
    pub kernel_text: Option<u64>,
    pub(crate) name: Name,
    /// If the recording has them.
    pub(super) segments: Vec<Segment>,
}

impl Module {
    pub(crate) fn new(file: FileId, build_id: Option<String>, names: &Names) -> Self {
        Self { name: names.intern(file.base_name()), file, build_id, kernel_text: None, segments: Vec::new() }
    }
}

/// An instruction within a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Location {
    pub module: ModuleId,
    pub offset: u64,
}
