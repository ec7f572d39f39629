//! Which file a mapping was of. The names here are part of the file format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::ids::Pid;

/// A mapped file, or the name of memory that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// As the kernel reported it.
    pub path: Arc<str>,
    /// The major and minor number.
    pub device: (u32, u32),
    /// 0 where there is no file.
    pub inode: u64,
    /// Counts the other contents that the recorder has seen under this path and inode.
    #[serde(default, skip_serializing_if = "is_first_version")]
    pub version: u32,
}

fn is_first_version(version: &u32) -> bool {
    *version == 0
}

impl FileId {
    /// The kernel's name for private memory without a file.
    pub const ANONYMOUS: &str = "//anon";
    /// The module that holds the kernel's code.
    pub const KERNEL: &str = "[kernel]";
    /// The module that holds a process's generated code. Its inode is the pid.
    pub const JIT: &str = "[jit]";

    /// Something that has a name but no inode.
    pub fn named(path: &str) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// The module of one process's generated code.
    pub fn jit(pid: Pid) -> Self {
        Self { inode: pid.into(), ..Self::named(Self::JIT) }
    }

    /// Whether the path names a file, rather than a kind of memory.
    pub fn is_file(&self) -> bool {
        let kinds = ["//", "/dev/zero", "/anon_hugepage", "/SYSV"];
        self.path.starts_with('/') && !kinds.iter().any(|kind| self.path.starts_with(kind))
    }

    /// The same file without the mark that the kernel adds to its path once it is deleted.
    pub fn before_deletion(&self) -> Self {
        Self { path: self.path.trim_end_matches(" (deleted)").into(), ..*self }
    }

    /// The last part of the path.
    pub fn base_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default().trim_end_matches(" (deleted)")
    }
}
