//! Keeps the number of stored first touches from growing with the length of the run.
//!
//! Code that maps, touches and unmaps memory in a loop faults without end. So each call site has a quota. Past it, the site
//! keeps one touch in two, then one in three and so on, and each kept touch stands for the faults of those left out. The
//! number of touches then grows with the logarithm of the faults, and a site that is new to the run loses nothing.

use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use memlat_analysis::model::ids::PAGE_BYTES;
use memlat_analysis::model::sideband::Touch;

/// Enough for 8 GiB that is filled in order.
const QUOTA: u64 = 8192;
/// The quota once the recording has [`MANY_TOUCHES`].
const SMALL_QUOTA: u64 = 128;
const MANY_TOUCHES: u64 = 50_000;
/// This many frames tell sites apart, and sites share this many counters.
const SITE_FRAMES: usize = 4;
const MAX_SITES: u64 = 1 << 12;

#[derive(Default)]
struct TouchSite {
    seen: u64,
    skipped: u64,
    skipped_faults: u64,
}

#[derive(Default)]
pub struct TouchQuota {
    sites: HashMap<u64, TouchSite>,
    kept: u64,
}

impl TouchQuota {
    pub fn admit(&mut self, mut touch: Touch) -> Option<Touch> {
        let mut hasher = FixedState::default().build_hasher();
        // A touch stands only for faults of its own page size.
        hasher.write_u64(touch.page_size.unwrap_or(PAGE_BYTES));
        // The place within a page is the same in every process, wherever the binary was loaded.
        for frame in touch.frames.iter().take(SITE_FRAMES) {
            hasher.write_u64(frame % PAGE_BYTES);
        }
        let site = self.sites.entry(hasher.finish() % MAX_SITES).or_default();
        let quota = if self.kept < MANY_TOUCHES { QUOTA } else { SMALL_QUOTA };
        site.seen += 1;
        if site.skipped < site.seen / quota {
            site.skipped += 1;
            site.skipped_faults += touch.period;
            return None;
        }
        site.skipped = 0;
        touch.period += std::mem::take(&mut site.skipped_faults);
        self.kept += 1;
        Some(touch)
    }
}

#[cfg(test)]
mod tests {
    use memlat_analysis::model::ids::CpuId;

    use super::*;

    #[test]
    fn a_busy_site_keeps_few_touches_and_nearly_all_its_faults_while_a_new_one_loses_nothing() {
        let touch = |frame| Touch {
            time: 0,
            pid: 1,
            tid: 1,
            cpu: CpuId(0),
            address: 0,
            period: 1,
            page_size: None,
            frames: vec![frame],
        };
        let mut quota = TouchQuota::default();
        let kept: Vec<Touch> = (0..300_000).filter_map(|_| quota.admit(touch(1))).collect();
        assert!(kept.len() < 40_000);
        assert!(kept.iter().map(|touch| touch.period).sum::<u64>() > 299_900);
        assert!((0..1000).all(|_| quota.admit(touch(2)).is_some()));
    }
}
