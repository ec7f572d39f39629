//! Side-band records: everything in a recording that is not a sample.
//!
//! A `.mlat` file stores them as JSON, so the names here are part of the format. A reader skips the kinds and fields
//! that it does not know, so add a variant, or a field with a default. To change what exists, teach
//! `format/mlat/version_1.rs` the old form.
#![allow(missing_docs)]

mod small_blocks;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
pub use small_blocks::{SmallBlockStack, SmallBlocks};

pub use crate::model::file_id::FileId;
use crate::model::ids::{CpuId, Nanos, NodeId, Pid, Tid};
use crate::model::instruction::ModuleInstructions;
use crate::model::layout::ModuleTypes;
use crate::model::memory_speed::MemorySpeed;
use crate::model::policy::MemoryPolicy;
use crate::model::warning::{Coverage, Warning};

/// Records are in no particular order. Time 0 means before the recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Sideband {
    #[serde(alias = "map")]
    Mmap(MmapRecord),
    /// A thread took a name. With `exec`, its process also got a new address space.
    #[serde(alias = "name")]
    Comm {
        time: Nanos,
        pid: Pid,
        tid: Tid,
        name: String,
        exec: bool,
    },
    /// A new thread, or a new process if `pid` is not `parent_pid`.
    Fork {
        time: Nanos,
        pid: Pid,
        tid: Tid,
        parent_pid: Pid,
        parent_tid: Tid,
    },
    Exit {
        time: Nanos,
        pid: Pid,
        tid: Tid,
    },
    /// Where a thread's stack pointer was seen.
    Stack {
        time: Nanos,
        pid: Pid,
        tid: Tid,
        pointer: u64,
    },
    Touch(Touch),
    /// A heap block was handed out. `frames` are return addresses, innermost first.
    Allocate {
        time: Nanos,
        pid: Pid,
        address: u64,
        size: u64,
        frames: Vec<u64>,
        /// How much these frames had allocated when the block was first sampled. Only sampled blocks have a record.
        #[serde(default)]
        held: u64,
    },
    Free {
        time: Nanos,
        pid: Pid,
        address: u64,
    },
    SmallBlocks(SmallBlocks),
    /// The build id of a mapped file. Without an inode it holds for every file of that path.
    BuildId {
        file: FileId,
        build_id: String,
    },
    Names(ModuleNames),
    Instructions(ModuleInstructions),
    Types(ModuleTypes),
    /// The checksum of a source file that was no newer than its binary.
    Source {
        path: String,
        crc32: u32,
    },
    MemorySpeed(MemorySpeed),
    Placement(Placement),
    /// Counts over the interval that ends at `time`.
    Counts {
        time: Nanos,
        values: Vec<Count>,
    },
    /// All the CPU time that the target used while it was recorded, sampled or not.
    CpuTime {
        nanos: u64,
    },
    /// How fast the cores ran, on average, while the target was on them.
    CoreFrequency {
        /// Cycles a second.
        hertz: u64,
    },
    Coverage(Coverage),
    Warning(Warning),
    /// A ring was full. The kernel counts records of every kind here.
    #[serde(alias = "overflow")]
    Lost {
        records: u64,
    },
    /// One event's samples that found a ring full. Where these exist they replace `Lost` as the count of samples.
    LostTotal {
        samples: u64,
    },
    /// Samples that the hardware or the recorder dropped.
    Dropped {
        samples: u64,
    },
    /// The kernel paused an event that fired too often.
    Throttled,
    /// The recording has reached this time.
    Clock {
        time: Nanos,
    },
    /// Something that a reader of the report must know.
    Remark {
        text: String,
    },
    /// Something that the file from which this one was converted lacked.
    Defect {
        text: String,
    },
}

/// The `PROT_*` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection(pub u8);

/// How a mapping became known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The kernel reported it, merged with any like neighbours.
    Kernel,
    /// It was there before the recording.
    Existing,
    /// A sample outside all mappings led to it, as after an mremap.
    Found,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MmapRecord {
    pub time: Nanos,
    /// [`MmapRecord::KERNEL`] for the kernel's own.
    pub pid: Pid,
    pub start: u64,
    pub end: u64,
    /// Into the file.
    pub offset: u64,
    pub file: FileId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_id: Option<String>,
    pub protection: Protection,
    pub shared: bool,
    pub origin: Origin,
}

/// A sampled page fault, taken to learn who placed the memory around it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touch {
    pub time: Nanos,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: CpuId,
    pub address: u64,
    /// How many faults it stands for.
    pub period: u64,
    pub page_size: Option<u64>,
    /// The faulting instruction, then return addresses.
    pub frames: Vec<u64>,
}

/// The names that were resolved in one binary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleNames {
    pub file: FileId,
    /// What `code` refers to.
    pub strings: Vec<String>,
    pub code: Vec<NamedCode>,
    pub globals: Vec<Global>,
    /// Only for a binary without debug information. With them, a debug file that turns up later serves without the binary.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<Segment>,
}

/// A part of a binary's file that is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub offset: u64,
    pub size: u64,
    /// As the binary's symbols count addresses.
    pub address: u64,
}

impl Segment {
    /// The address of an offset in the file, if that lies in this segment.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        offset.checked_sub(self.offset).filter(|&into| into < self.size).map(|into| self.address.wrapping_add(into))
    }
}

/// The names of one instruction, as indices into [`ModuleNames::strings`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedCode {
    /// Into the file. For the kernel and generated code, the address.
    pub offset: u64,
    pub function: Option<u32>,
    /// `file:line`.
    pub line: Option<u32>,
    /// The chain of inlined functions, outermost first and joined by `;`.
    pub inlined: Option<u32>,
    /// The program's own function that `function` was inlined into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inlined_into: Option<u32>,
    /// The `file:line` of that call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inlined_at: Option<u32>,
    /// Whether it belongs to an allocator or a standard library.
    pub is_runtime: bool,
}

/// A variable, placed relative to the start of its binary's image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Global {
    pub start: u64,
    pub size: u64,
    pub name: String,
}

/// Where a process may run, and where its large mappings lie.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub time: Nanos,
    pub pid: Pid,
    /// The CPUs that any of its threads may use.
    pub cpus: Vec<CpuId>,
    /// The memory nodes of its cpuset.
    pub nodes: Vec<NodeId>,
    /// The policy of mappings that have none of their own.
    pub policy: Option<MemoryPolicy>,
    pub mappings: Vec<Residency>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Residency {
    pub start: u64,
    pub end: u64,
    /// Unknown if asking for it would have stalled the process.
    pub policy: Option<MemoryPolicy>,
    /// In a large mapping they are estimated from a sample of its pages.
    pub resident_bytes: BTreeMap<NodeId, u64>,
    /// How many of those bytes are in huge pages, estimated in the same way. Unknown before Linux 6.7.
    #[serde(default)]
    pub huge_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub name: String,
    pub socket: Option<u32>,
    pub value: Option<f64>,
    pub unit: String,
}

impl Sideband {
    /// When it happened, or 0 for a record that has no time.
    pub fn time(&self) -> Nanos {
        match self {
            Self::Mmap(MmapRecord { time, .. })
            | Self::Touch(Touch { time, .. })
            | Self::SmallBlocks(SmallBlocks { time, .. })
            | Self::Placement(Placement { time, .. })
            | Self::Comm { time, .. }
            | Self::Fork { time, .. }
            | Self::Exit { time, .. }
            | Self::Stack { time, .. }
            | Self::Allocate { time, .. }
            | Self::Free { time, .. }
            | Self::Counts { time, .. }
            | Self::Clock { time } => *time,
            _ => 0,
        }
    }
}

impl MmapRecord {
    pub const KERNEL: Pid = Pid::MAX;

    /// Whether code in it was generated at run time. Some compilers write theirs into a file in memory, which they map
    /// for sharing. A program or library that is loaded from such a file is mapped privately.
    pub fn holds_generated_code(&self) -> bool {
        match &*self.file.path {
            "[vdso]" | "[vsyscall]" => false,
            path if path.starts_with("/memfd:") => self.shared,
            _ => !self.file.is_file(),
        }
    }
}

impl Protection {
    pub const NONE: Self = Self(0);
    pub const DATA: Self = Self(3);
    pub const CODE: Self = Self(5);

    pub fn is_executable(self) -> bool {
        self.0 & 4 != 0
    }

    /// Whether the process may write to it.
    pub fn is_writable(self) -> bool {
        self.0 & 2 != 0
    }
}
