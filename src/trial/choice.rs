//! Picks the changes that a recording suggests.

use std::collections::BTreeSet;

use clap::ValueEnum;
use memlat_analysis::Recording;
use memlat_analysis::analyses::findings::Kind;
use memlat_analysis::analyses::runtime::{Allocator, Platform, Runtime};
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::query::Scan;

use super::changes::{HeapOwner, Situation, Tweak};

/// Learns what the program runs on, and returns the kinds of its findings.
pub fn study(recording: Recording, situation: &mut Situation) -> BTreeSet<Kind> {
    let runtime = Runtime::of(&recording);
    // A run that ends before its first sample leaves no mappings, and so tells nothing.
    if recording.samples() > 0 {
        situation.may_use_openmp = runtime.has_openmp;
        situation.heap = match (runtime.platform, runtime.allocator) {
            (Platform::Jvm, _) => HeapOwner::Jvm,
            (Platform::Go, _) => HeapOwner::Go,
            (_, Some(Allocator::Glibc)) => HeapOwner::Glibc,
            (_, Some(Allocator::Jemalloc)) => HeapOwner::Jemalloc,
            (_, Some(Allocator::Mimalloc)) => HeapOwner::Mimalloc,
            (_, Some(Allocator::Tcmalloc)) => HeapOwner::Other,
            (_, None) => HeapOwner::Static,
        };
    }
    Summary::new(&Scan::of(&recording)).findings.list.iter().map(|finding| finding.kind).collect()
}

/// The changes that can cure a finding.
fn cures(kind: Kind) -> &'static [Tweak] {
    match kind {
        Kind::PageFaultChurn => &[Tweak::KeepMemory, Tweak::HugePages, Tweak::Jemalloc, Tweak::Mimalloc],
        // Another allocator lays the nodes out differently.
        Kind::PointerChasing => &[Tweak::HugePages, Tweak::Jemalloc, Tweak::Mimalloc],
        Kind::SmallPages | Kind::TlbMisses | Kind::RandomAccess => &[Tweak::HugePages],
        Kind::SerialFirstTouch | Kind::SharedByAll => &[Tweak::Interleave, Tweak::OneNode],
        Kind::Misplaced | Kind::WanderingThread => &[Tweak::OneNode, Tweak::PinThreads],
        Kind::MismatchedPartition => &[Tweak::PinThreads, Tweak::Interleave],
        Kind::SlowTier => &[Tweak::NearMemory],
        _ => &[],
    }
}

/// The changes for these findings.
pub fn suggested(findings: &BTreeSet<Kind>) -> BTreeSet<Tweak> {
    findings.iter().flat_map(|&kind| cures(kind)).copied().collect()
}

/// A finding needs a large cost and many samples, so a change can help where there is none. Then all are tried.
pub fn all() -> BTreeSet<Tweak> {
    Tweak::value_variants().iter().copied().collect()
}
