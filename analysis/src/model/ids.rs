//! Numbers that must not be mixed up with each other.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! number_types {
    ($($(#[$doc:meta])* $name:ident($inner:ty) as $format:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }

        impl From<$name> for $inner {
            fn from(number: $name) -> Self {
                number.0
            }
        }
    )*};
}

number_types! {
    /// A NUMA node. Ids can be sparse, so this is never an index.
    NodeId(u32) as "{}";
    /// A logical CPU.
    CpuId(u32) as "{}";
    /// A latency in core cycles.
    Cycles(u32) as "{}";
    /// An address in a process or in the kernel.
    VirtAddr(u64) as "{:#x}";
    /// An address in the machine's memory.
    PhysAddr(u64) as "{:#x}";
}

/// A process id.
pub type Pid = u32;
/// A thread id.
pub type Tid = u32;
/// Nanoseconds on the recording's clock.
pub type Nanos = u64;

/// Bytes in a base page.
pub const PAGE_BYTES: u64 = 4096;
/// The size of a transparent huge page.
pub const HUGE_PAGE_BYTES: u64 = 2 << 20;
/// Bytes in a cache line.
pub const LINE_BYTES: u64 = 64;

impl VirtAddr {
    /// Whether the address is in the kernel's half, which all processes share.
    #[inline]
    pub fn is_kernel(self) -> bool {
        self.0 >> 63 == 1
    }
}
