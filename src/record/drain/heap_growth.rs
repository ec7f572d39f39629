//! Notices when a JVM or a Go program does little else than grow its heap, so that first touches can rest meanwhile.
//!
//! Sampling faults adds about 5% to their cost, and in such a heap a first touch names nothing. Only new memory counts
//! as growth: faults in memory that was seen before may be churn, which a report must be able to count.

use foldhash::HashSet;
use itertools::Itertools;
use memlat_analysis::model::ids::{HUGE_PAGE_BYTES, Nanos, Pid};
use memlat_analysis::model::sideband::Touch;
use memlat_analysis::resolve::objects::GO_HEAP;

/// A recording has all its first touches up to this many faults, which is 256 MiB.
const FREE_FAULTS: u64 = 1 << 16;
/// At fewer faults than one in this time, sampling them costs under 0.5%.
const NANOS_PER_FAULT: Nanos = 20_000;
/// Growth must be at least this part of the faults, since all others are missed too.
const MIN_SHARE: f64 = 0.8;
/// The stretches that have been seen are forgotten at this many, which is 512 GiB.
const MAX_SEEN: usize = 1 << 18;

#[derive(Default)]
pub struct HeapGrowth {
    faults: u64,
    /// By process and huge page.
    seen: HashSet<(Pid, u64)>,
}

impl HeapGrowth {
    /// Takes the touches of a round that lasted `nanos`.
    pub fn is_rapid(&mut self, touches: &[Touch], nanos: Nanos, is_jvm: impl Fn(Pid) -> bool) -> bool {
        let faults: u64 = touches.iter().map(|touch| touch.period).sum();
        self.faults += faults;
        if faults * NANOS_PER_FAULT < nanos {
            return false;
        }
        let Some(pid) = touches
            .iter()
            .map(|touch| touch.pid)
            .counts()
            .into_iter()
            .max_by_key(|&(_, count)| count)
            .map(|(pid, _)| pid)
        else {
            return false;
        };
        let is_jvm = is_jvm(pid);
        let in_heap =
            || touches.iter().filter(|touch| touch.pid == pid && (is_jvm || GO_HEAP.contains(&touch.address)));
        let stretch = |touch: &Touch| (pid, touch.address / HUGE_PAGE_BYTES);
        let new: u64 = in_heap().filter(|touch| !self.seen.contains(&stretch(touch))).map(|touch| touch.period).sum();
        if self.seen.len() >= MAX_SEEN {
            self.seen.clear();
        }
        self.seen.extend(in_heap().map(stretch));
        self.faults > FREE_FAULTS && new as f64 >= MIN_SHARE * faults as f64
    }
}

#[cfg(test)]
mod tests {
    use memlat_analysis::model::ids::CpuId;

    use super::*;

    const ROUND: Nanos = 20_000_000;
    const JVM: Pid = 2;

    /// Each round fills 64 MiB, from the address that `start` gives. Returns the rounds that count as rapid growth.
    fn rapid_rounds(pid: Pid, nanos: Nanos, start: impl Fn(u64) -> u64) -> Vec<u64> {
        let mut growth = HeapGrowth::default();
        let touch = |address| Touch {
            time: 0,
            pid,
            tid: pid,
            cpu: CpuId(0),
            address,
            period: 256,
            page_size: None,
            frames: Vec::new(),
        };
        let touches = |round| (0..64).map(|mebibyte| touch(start(round) + (mebibyte << 20))).collect_vec();
        (0..7).filter(|&round| growth.is_rapid(&touches(round), nanos, |pid| pid == JVM)).collect()
    }

    #[test]
    fn only_quick_growth_of_a_managed_heap_counts() {
        let (go, other) = (|round| GO_HEAP.start + (round << 26), |round| (1_u64 << 46) + (round << 26));
        assert_eq!(rapid_rounds(1, ROUND, go), [4, 5, 6]);
        assert_eq!(rapid_rounds(JVM, ROUND, other), [4, 5, 6]);
        assert!(rapid_rounds(1, ROUND, other).is_empty());
        assert!(rapid_rounds(1, 50 * ROUND, go).is_empty());
        assert!(rapid_rounds(1, ROUND, |round| go(round % 2)).is_empty());
    }
}
