//! Tells timer samples at data larger than the caches from those at cached data.
//!
//! Time at a load is not time waiting for memory, but the spread of its addresses tells the two apart.

use foldhash::HashMap;

use crate::ids::PAGE_BYTES;
use crate::query::{Query, Scan};
use crate::recording::Recording;
use crate::sample::{Column, Reach};

/// Assumed where the machine does not say.
const USUAL_CACHE_BYTES: u64 = 32 << 20;

pub(crate) struct Footprint {
    /// By space and instruction.
    instructions: HashMap<(u64, u64), Reach>,
}

impl Footprint {
    /// What [`Self::reach`] is given for each sample.
    pub const COLUMNS: [Column; 3] = [Column::Space, Column::Ip, Column::Page];

    pub fn estimate(recording: &Recording) -> Self {
        let scan = Scan::new(std::slice::from_ref(recording));
        let [pages] = scan.run([scan.loads(Query::by(&Self::COLUMNS))]);
        // How many pages each instruction was seen at: in all, once and twice.
        let mut seen: HashMap<(u64, u64), [u64; 3]> = HashMap::default();
        for (key, sums) in pages.iter().filter(|(key, _)| key[2] != 0) {
            let [all, once, twice] = seen.entry((key[0], key[1])).or_default();
            *all += 1;
            *once += u64::from(sums.samples == 1);
            *twice += u64::from(sums.samples == 2);
        }
        let cache = recording.header.topology.last_level_cache_bytes.unwrap_or(USUAL_CACHE_BYTES);
        let classify = |[all, once, twice]: [u64; 3]| match (all + once * once.saturating_sub(1) / (2 * (twice + 1)))
            * PAGE_BYTES
        {
            bytes if bytes > cache / 2 => Reach::Memory,
            bytes if bytes > cache / 4 || once == all => Reach::Unclear,
            _ => Reach::Cached,
        };
        Self { instructions: seen.into_iter().map(|(key, counts)| (key, classify(counts))).collect() }
    }

    pub fn reach(&self, [space, ip, _page]: [u64; 3]) -> Reach {
        self.instructions.get(&(space, ip)).copied().unwrap_or(Reach::Unclear)
    }
}
