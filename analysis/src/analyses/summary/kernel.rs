//! Says what the kernel was doing in a timer sample, as far as that concerns memory.
//!
//! The sampled function decides where it is one of a few that do the bulk of such work. Locks, accounting and the like
//! serve everything, so for those it decides how the thread had entered the kernel.

use serde::Serialize;

use crate::model::sample::Access;

/// Shares of all CPU time, which add up to the kernel's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelParts {
    /// Handling page faults, zeroing new pages, and mapping, unmapping and freeing memory.
    pub page_faults: f64,
    /// Copying to and from the process, as `read` and `write` do.
    pub copying: f64,
    /// Moving pages between nodes, and sampling them for that.
    pub migration: f64,
    /// Anything else.
    pub other: f64,
}

/// Parts of function names, on x86-64.
const MIGRATION: [&str; 8] =
    ["migrat", "task_numa", "prot_numa", "numa_page", "folio_copy", "folio_mc_copy", "copy_highpage", "move_pages"];
const COPYING: [&str; 8] =
    ["rep_movs", "copy_user_", "copy_to_user", "copy_from_user", "copy_to_iter", "copy_from_iter", "copyin", "copyout"];
const PAGE_FAULTS: [&str; 20] = [
    "clear_page",
    "clear_huge_page",
    "folio_zero_user",
    "kernel_init_pages",
    "page_fault",
    "mm_fault",
    "user_addr_fault",
    "anonymous_page",
    "wp_page",
    "copy_user_highpage",
    "copy_user_large",
    "zap_",
    "unmap_page_range",
    "unmap_vmas",
    "tlb_finish_mmu",
    "tlb_batch",
    "tlb_flush_mmu",
    "free_pages_and_swap",
    "free_swap_cache",
    "folio_remove_rmap",
];
/// These have "migrat" in their names, but move threads or keep them in place.
const NO_MIGRATION: [&str; 4] = ["task", "migrate_enable", "migrate_disable", "migratetype"];

impl KernelParts {
    pub(super) fn add(&mut self, function: Option<&str>, access: Access, share: f64) {
        let name = function.unwrap_or_default();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let part = if has(&MIGRATION) && (name.contains("numa") || !has(&NO_MIGRATION)) {
            &mut self.migration
        } else if access.is_in_fault() || access.is_in_mapping_call() || has(&PAGE_FAULTS) {
            &mut self.page_faults
        } else if has(&COPYING) {
            &mut self.copying
        } else {
            &mut self.other
        };
        *part += share;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_decides_and_else_the_way_in() {
        let mut parts = KernelParts::default();
        for (function, is_in_fault, share) in [
            ("clear_page_erms", false, 1.0),
            ("_raw_spin_lock", true, 2.0),
            ("_raw_spin_lock", false, 4.0),
            ("rep_movs_alternative", false, 8.0),
            ("migrate_pages_batch", true, 16.0),
            ("task_numa_work", false, 32.0),
            ("migrate_task_rq_fair", false, 64.0),
        ] {
            parts.add(Some(function), Access::default().with_in_fault(is_in_fault), share);
        }
        assert_eq!(parts, KernelParts { page_faults: 3.0, copying: 8.0, migration: 48.0, other: 68.0 });
    }
}
