//! Finds the heaps of the JVM and of Go, by where those runtimes put them.
//!
//! A collector moves objects and reuses pages, so the code that touched such a page first says nothing about its content.

use std::ops::Range;

use foldhash::HashMap;

use super::label::HeapRuntime;
use crate::resolve::spaces::{Mapping, SpaceId};

const GIB: u64 = 1 << 30;
/// Go's first arena is here on x86-64, and the others follow.
pub(crate) const GO_HEAP_START: u64 = 0xc0_0000_0000;
/// Where all of Go's heap lies.
pub const GO_HEAP: Range<u64> = GO_HEAP_START..GO_HEAP_START + 1024 * GIB;
/// The file that makes a process a JVM.
pub const JVM_LIBRARY: &str = "libjvm.so";
/// With compressed pointers the Java heap lies here, above the launcher. The class space follows at 32 GiB.
const COMPRESSED_HEAP: Range<u64> = GIB / 4..32 * GIB;
/// Java 8 has its class space in one of these, whichever the heap ends at.
const JAVA_8_CLASS_SPACES: [Range<u64>; 2] = [4 * GIB..5 * GIB, 31 * GIB..32 * GIB];
/// A larger heap can lie anywhere. But nothing else in a JVM reserves this much at once.
const MIN_UNCOMPRESSED_HEAP: u64 = 30 * GIB;

enum ManagedProcess {
    Go,
    Java { is_version_8: bool, reserved: Option<Range<u64>> },
}

pub(super) struct ManagedHeaps(HashMap<SpaceId, ManagedProcess>);

impl ManagedHeaps {
    pub fn new(mappings: &[Mapping]) -> Self {
        let mut processes = HashMap::default();
        for mapping in mappings {
            if mapping.range.start == GO_HEAP_START && mapping.is_anonymous() {
                processes.entry(mapping.space).or_insert(ManagedProcess::Go);
            } else if mapping.protection.is_executable() && mapping.file.base_name() == JVM_LIBRARY {
                let is_version_8 = mapping.file.path.contains("/lib/amd64/");
                processes.insert(mapping.space, ManagedProcess::Java { is_version_8, reserved: None });
            }
        }
        for mapping in mappings.iter().filter(|it| it.bytes() >= MIN_UNCOMPRESSED_HEAP && it.is_anonymous()) {
            if let Some(ManagedProcess::Java { reserved, .. }) = processes.get_mut(&mapping.space) {
                reserved.get_or_insert(mapping.range.clone());
            }
        }
        Self(processes)
    }

    /// The runtime whose heap a mapping is part of.
    pub fn runtime_of(&self, mapping: &Mapping) -> Option<HeapRuntime> {
        let (start, path) = (mapping.range.start, &*mapping.file.path);
        if !mapping.protection.is_writable() || mapping.protection.is_executable() {
            return None;
        }
        match self.0.get(&mapping.space)? {
            // ZGC keeps the heap in a file.
            ManagedProcess::Java { .. } if path.starts_with("/memfd:java_heap") => Some(HeapRuntime::Java),
            _ if !mapping.is_anonymous() || path == "[heap]" => None,
            ManagedProcess::Go => GO_HEAP.contains(&start).then_some(HeapRuntime::Go),
            ManagedProcess::Java { is_version_8: true, .. }
                if JAVA_8_CLASS_SPACES.iter().any(|it| it.contains(&start)) =>
            {
                None
            }
            ManagedProcess::Java { reserved, .. } => {
                reserved.as_ref().unwrap_or(&COMPRESSED_HEAP).contains(&start).then_some(HeapRuntime::Java)
            }
        }
    }
}
