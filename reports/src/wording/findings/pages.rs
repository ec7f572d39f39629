//! The findings about page sizes and page faults.

use memlat_analysis::analyses::findings::{Churn, Finding, SmallPages, TlbMisses};
use memlat_analysis::analyses::runtime::{Allocator, Platform};
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::quantity::{counted, percent, size};
use memlat_analysis::resolve::objects::ObjectKind;

use super::words::{Words, measure, share_of};
use crate::wording::about::was_given;
use crate::wording::names;

const THP_MODE: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
const MADVISE: &str = "call madvise(MADV_HUGEPAGE) on it before filling it";

/// A change, and whether `memlat try` can make it.
struct Remedy {
    text: String,
    is_setting: bool,
}

impl Remedy {
    fn by_hand(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_setting: false }
    }

    fn setting(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_setting: true }
    }
}

pub fn tlb_misses(finding: &Finding, misses: &TlbMisses, about: &About) -> Words {
    let caveat = if misses.knows_page_sizes {
        ""
    } else {
        "The samples have no page sizes, so check first that it has no huge pages. "
    };
    let walk = misses.walk_cycles.map(|cycles| format!(", and take {cycles:.0} cycles beyond their cache access"));
    Words {
        summary: format!("Loads of {} miss the TLB.", names::data(finding.data.as_ref())),
        evidence: format!("They are {} of all sampled loads{}.", measure(&finding.measure), walk.unwrap_or_default()),
        change: format!("{caveat}Try huge pages: {}.", huge_pages(finding, about).text),
    }
}

/// `whole` is what the finding's shares are of.
pub fn small_pages(finding: &Finding, pages: &SmallPages, about: &About, whole: &str) -> Words {
    Words {
        summary: format!(
            "Accesses are scattered over {} in 4 KiB pages, more than the TLB covers{}.",
            size(pages.bytes),
            finding.code.as_ref().map(|code| format!(", most of all in {}", names::code(code))).unwrap_or_default()
        ),
        evidence: format!("Waiting is {}, part of it for the page tables.", share_of(&finding.measure, whole)),
        change: format!("Try huge pages: {}.", huge_pages(finding, about).text),
    }
}

/// Whether `memlat try` has a switch for this program's huge pages.
pub fn can_try_huge_pages(finding: &Finding, about: &About) -> bool {
    huge_pages(finding, about).is_setting
}

/// How this runtime gets huge pages for this data, on the recorded machine.
fn huge_pages(finding: &Finding, about: &About) -> Remedy {
    let (platform, kind) = (finding.runtime.platform, finding.data.as_ref().and_then(|data| data.kind));
    match (kind, platform, about.huge_pages.as_deref()) {
        (Some(ObjectKind::Shared), Platform::Postgres, _) => Remedy::by_hand(
            "set vm.nr_hugepages to PostgreSQL's shared_memory_size_in_huge_pages, and restart it with huge_pages=on",
        ),
        (Some(ObjectKind::Shared), ..) => {
            Remedy::by_hand("reserve them with vm.nr_hugepages, and map it with MAP_HUGETLB or SHM_HUGETLB")
        }
        (_, Platform::Redis, Some("always")) => {
            Remedy::by_hand("start Redis with --disable-thp no. A snapshot then copies more memory")
        }
        (.., Some("always")) => Remedy::by_hand(
            "the kernel offers them, so either the program declines (MADV_NOHUGEPAGE, PR_SET_THP_DISABLE) or free memory is fragmented",
        ),
        (_, Platform::Go, _) => {
            Remedy::by_hand(format!("Go does not ask for them, so set {THP_MODE} to always, or {MADVISE}"))
        }
        (.., Some("never")) => {
            Remedy::by_hand(format!("set {THP_MODE} to madvise, and {}", huge_page_switch(finding, about).text))
        }
        _ => huge_page_switch(finding, about),
    }
}

/// What makes the program ask for huge pages.
fn huge_page_switch(finding: &Finding, about: &About) -> Remedy {
    const GLIBC: &str = "glibc.malloc.hugetlb=1";
    const JEMALLOC: &str = "thp:always";
    const JVM: &str = "-XX:+UseTransparentHugePages";
    let is_variable = finding.data.as_ref().is_some_and(|data| data.kind == Some(ObjectKind::Global));
    let (switch, text) = match (finding.runtime.platform, finding.runtime.allocator) {
        _ if is_variable => return Remedy::by_hand(MADVISE),
        (Platform::Jvm, _) => (JVM, format!("start the JVM with {JVM}")),
        (Platform::Redis, allocator) => {
            // The jemalloc that Redis's own build links in has a prefix.
            let variable = if allocator == Some(Allocator::Jemalloc) { "MALLOC_CONF" } else { "JE_MALLOC_CONF" };
            (JEMALLOC, format!("start Redis with {variable}={JEMALLOC}. A snapshot then copies more memory"))
        }
        (_, Some(Allocator::Jemalloc)) => (JEMALLOC, format!("run it with MALLOC_CONF={JEMALLOC}")),
        (_, Some(Allocator::Mimalloc)) => ("LARGE_OS_PAGES=1", "run it with MIMALLOC_LARGE_OS_PAGES=1".to_owned()),
        (Platform::Python, Some(Allocator::Glibc)) => {
            (GLIBC, format!("run it with PYTHONMALLOC=malloc GLIBC_TUNABLES={GLIBC}"))
        }
        (_, Some(Allocator::Glibc)) => {
            (GLIBC, format!("run it with GLIBC_TUNABLES={GLIBC}, or, if malloc did not give this memory, {MADVISE}"))
        }
        (_, Some(Allocator::Tcmalloc) | None) => return Remedy::by_hand(MADVISE),
    };
    if was_given(about, switch) { Remedy::by_hand(MADVISE) } else { Remedy::setting(text) }
}

/// `whole` is what the finding's shares are of.
pub fn buffer_pool_misses(finding: &Finding, whole: &str) -> Words {
    Words {
        summary: "PostgreSQL does not find the pages that it needs in shared_buffers, and has the kernel copy them in."
            .to_owned(),
        evidence: format!("The kernel's reading of files is {}.", share_of(&finding.measure, whole)),
        change: "Raise shared_buffers until it holds the data that queries keep reading; pg_statio_user_tables shows which. \
                 A scan of a large table bypasses it, and needs an index instead."
            .to_owned(),
    }
}

pub fn churn(finding: &Finding, churn: &Churn, about: &About) -> Words {
    let time = match churn.fault_time {
        Some(share) if about.has_kernel_samples => {
            format!("The kernel spends {} of the CPU time on page faults.", percent(share))
        }
        Some(share) => format!("{} of the CPU time is in the kernel.", percent(share)),
        None => "Their time is estimated from their number.".to_owned(),
    };
    Words {
        summary: format!(
            "The same memory is freed and faulted in again and again: {} in all, into {} of addresses{}.",
            size(churn.faulted_bytes),
            size(churn.bytes),
            finding.code.as_ref().map(|code| format!(", most of all in {}", names::code(code))).unwrap_or_default()
        ),
        evidence: format!(
            "{} are such repeats, {} of all. {time}",
            counted(churn.faults, "page fault"),
            percent(finding.measure.share)
        ),
        change: keep_memory(finding, about).text,
    }
}

/// Whether `memlat try` has a switch that makes this program keep its memory.
pub fn can_try_keeping_memory(finding: &Finding, about: &About) -> bool {
    keep_memory(finding, about).is_setting
}

fn keep_memory(finding: &Finding, about: &About) -> Remedy {
    let reuse = match finding.runtime.platform {
        Platform::Jvm => {
            return Remedy::by_hand("Keep the heap from shrinking, with -Xms equal to -Xmx, and reuse direct buffers.");
        }
        Platform::Python => "Reuse arrays (+=, out=) in place of temporaries",
        Platform::Go => "Reuse buffers (sync.Pool)",
        Platform::Postgres => "Lower work_mem, so that queries take less at a time",
        Platform::Native | Platform::Redis => "Allocate the buffers once and reuse them",
    };
    let switch = match (finding.runtime.platform, finding.runtime.allocator) {
        (Platform::Go, _) => Some(("GODEBUG", "madvdontneed=0")),
        (_, Some(Allocator::Glibc)) => {
            Some(("GLIBC_TUNABLES", "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296"))
        }
        (_, Some(Allocator::Jemalloc)) => Some(("MALLOC_CONF", "dirty_decay_ms:-1,oversize_threshold:0")),
        (_, Some(Allocator::Mimalloc | Allocator::Tcmalloc) | None) => None,
    };
    // The first setting of a list stands for all of it.
    match switch.filter(|(_, settings)| !was_given(about, settings.split(":glibc").next().unwrap_or(settings))) {
        Some((variable, settings)) => {
            Remedy::setting(format!("{reuse}, or have the allocator keep freed memory: {variable}={settings}"))
        }
        None => Remedy::by_hand(format!("{reuse}.")),
    }
}
