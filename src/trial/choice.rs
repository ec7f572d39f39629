//! Picks the changes that a recording suggests.

use std::collections::BTreeSet;

use clap::ValueEnum;
use memlat_analysis::Recording;
use memlat_analysis::analyses::findings::Kind;
use memlat_analysis::analyses::runtime::{Allocator, Platform, Runtime};
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::query::Scan;

use super::changes::{Change, Heap, Situation};

/// Learns what the program runs on, and returns the kinds of its findings.
pub fn study(recording: Recording, situation: &mut Situation) -> BTreeSet<Kind> {
    let runtime = Runtime::of(&recording);
    // A run that ends before its first sample leaves no mappings, and so tells nothing.
    if recording.samples() > 0 {
        situation.may_use_openmp = runtime.has_openmp;
        situation.heap = match (runtime.platform, runtime.allocator) {
            (Platform::Jvm, _) => Heap::Jvm,
            (Platform::Go, _) => Heap::Go,
            (_, Some(Allocator::Glibc)) => Heap::Glibc,
            (_, Some(Allocator::Jemalloc)) => Heap::Jemalloc,
            (_, Some(Allocator::Mimalloc)) => Heap::Mimalloc,
            (_, Some(Allocator::Tcmalloc)) => Heap::Other,
            (_, None) => Heap::Static,
        };
    }
    Summary::new(&Scan::of(&recording)).findings.list.iter().map(|finding| finding.kind).collect()
}

/// The changes that can cure a finding.
fn cures(kind: Kind) -> &'static [Change] {
    match kind {
        Kind::PageFaultChurn => &[Change::KeepMemory, Change::HugePages, Change::Jemalloc, Change::Mimalloc],
        // Another allocator lays the nodes out differently.
        Kind::PointerChasing => &[Change::HugePages, Change::Jemalloc, Change::Mimalloc],
        Kind::SmallPages | Kind::TlbMisses | Kind::RandomAccess => &[Change::HugePages],
        Kind::SerialFirstTouch | Kind::SharedByAll => &[Change::Interleave, Change::OneNode],
        Kind::Misplaced | Kind::WanderingThread => &[Change::OneNode, Change::PinThreads],
        Kind::MismatchedPartition => &[Change::PinThreads, Change::Interleave],
        Kind::SlowTier => &[Change::NearMemory],
        _ => &[],
    }
}

/// The changes for these findings.
pub fn suggested(findings: &BTreeSet<Kind>) -> BTreeSet<Change> {
    findings.iter().flat_map(|&kind| cures(kind)).copied().collect()
}

/// A finding needs a large cost and many samples, so a change can help where there is none. Then all are tried.
pub fn all() -> BTreeSet<Change> {
    Change::value_variants().iter().copied().collect()
}
