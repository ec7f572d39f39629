//! The findings about page sizes and page faults.

use memlat_analysis::analyses::findings::Finding;
use memlat_analysis::analyses::summary::About;
use memlat_analysis::resolve::objects::ObjectKind;

use super::words::{Words, measure};
use crate::wording::names;

pub fn tlb_misses(finding: &Finding, about: &About) -> Words {
    let caveat = if about.from_perf {
        "perf may not have recorded page sizes, so check first that it has no huge pages. "
    } else {
        ""
    };
    Words {
        summary: format!("Loads of {} miss the TLB.", names::data(finding.data.as_ref())),
        evidence: format!("They are {} of all sampled loads.", measure(&finding.measure)),
        change: format!("{caveat}{}", huge_pages(finding, about)),
    }
}

/// How this runtime gets huge pages for this data.
fn huge_pages(finding: &Finding, about: &About) -> &'static str {
    match (finding.data.as_ref().and_then(|data| data.kind), about.huge_pages.as_deref()) {
        (Some(ObjectKind::Shared), _) => {
            "Back it with huge pages: MAP_HUGETLB or SHM_HUGETLB, which databases offer as a setting (huge_pages=on)."
        }
        (_, Some("never")) => {
            "Transparent huge pages are off. Set /sys/kernel/mm/transparent_hugepage/enabled to madvise, and call madvise(MADV_HUGEPAGE) on it."
        }
        _ => "Call madvise(MADV_HUGEPAGE) on it before filling it, or run with GLIBC_TUNABLES=glibc.malloc.hugetlb=1.",
    }
}
