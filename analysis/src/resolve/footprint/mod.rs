//! Tells timer samples at data larger than the caches from those at cached data.
//!
//! Time at a load is not time waiting for memory, but the spread of its addresses tells the two apart. A cache keeps the
//! hottest data. So `heat` estimates how often each page is sampled, and a page is beyond the caches if the pages that
//! are about as hot or hotter, sampled or not, do not fit in them beside the colder data that passes through.

mod arrays;
mod heat;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
use itertools::{Itertools, izip};

pub(crate) use self::arrays::{ArrayBase, ArraySize};
use self::heat::PageSamples;
use crate::model::ids::{LINE_BYTES, Nanos, PAGE_BYTES};
use crate::model::sample::Reach;
use crate::resolve::spaces::Mapping;

/// Assumed where the machine does not say.
const USUAL_CACHE_BYTES: u64 = 32 << 20;
/// A guest is told the size of the host's whole cache, which it shares with every other guest.
const MAX_CACHE_BYTES: u64 = 48 << 20;
/// Twice the largest cache that a core has to itself. More data than this depends on a cache that others use too.
pub(crate) const BEYOND_CORE_BYTES: u64 = 4 << 20;
/// Pages within this factor of each other are about as hot: an estimate can be off by nearly as much.
const ABOUT_AS_HOT: f64 = 3.0;
/// Fewer sampled pages than this can be far apart by chance.
const MIN_PAGES: u64 = 32;
/// A stalled thread is sampled at the same load and address again, which is no new visit. A loop over one word still gets many.
const SAMPLES_PER_STALL: usize = 4;

/// The cache that data is judged by.
#[derive(Clone, Copy)]
struct Cache {
    bytes: u64,
    /// Data up to this share of it stays there beside whatever else runs.
    safe_share: f64,
    /// Hits take little time, so small data is visited more often than its samples say. The colder data that passes
    /// through between two visits counts as at most this many times its size.
    max_passing: f64,
}

impl Cache {
    /// What a probe got has the machine's other users taken out already.
    fn measured(bytes: u64) -> Self {
        Self { bytes, safe_share: 1.0 / 2.0, max_passing: 2.0 }
    }

    /// A program may get only a small part of this. The margins were set on SQLite, in a guest that got about an eighth.
    fn advertised(bytes: Option<u64>) -> Self {
        Self {
            bytes: bytes.unwrap_or(USUAL_CACHE_BYTES).min(MAX_CACHE_BYTES),
            safe_share: 1.0 / 3.0,
            max_passing: 15.0,
        }
    }
}

/// A sampled load or store, as far as it matters here.
#[derive(Clone, Copy)]
pub(crate) struct DataSample<'a> {
    /// Its address space and its instruction's address.
    pub instruction: (u64, u64),
    pub target: DataTarget<'a>,
}

/// What is known of a sample's data.
#[derive(Clone, Copy)]
pub(crate) enum DataTarget<'a> {
    /// Its cache line, numbered from 1 within its owner: an address space, or a shared file.
    Line {
        owner: u64,
        line: u64,
        mapping: Option<&'a Mapping>,
    },
    /// Only which array it lies in.
    Array(ArraySize),
    Unknown,
}

/// A sample whose page is known, with what shows that its thread had not moved since the last one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimedVisit {
    thread: u64,
    time: Nanos,
    address: u64,
    visit: Visit,
}

/// A sample whose page is known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Visit {
    /// Data that competes for the caches: one address space's own, or all that is shared.
    pool: Option<u64>,
    page: (u64, u64),
    instruction: (u64, u64),
    mapping_pages: u64,
}

pub(crate) struct Footprint {
    cache: Cache,
    /// By owner and page.
    pages: HashMap<(u64, u64), Reach>,
    /// The reach of each pool's coldest pages, for those that were not looked at.
    coldest: HashMap<Option<u64>, Reach>,
    /// How many of each instruction's samples were cached, unclear and beyond the caches.
    instructions: HashMap<(u64, u64), [u32; 3]>,
}

impl DataSample<'_> {
    fn visit(&self) -> Option<Visit> {
        let DataTarget::Line { owner, line, mapping } = self.target else { return None };
        Some(Visit {
            pool: mapping.is_none_or(|mapping| mapping.shared.is_none()).then_some(owner),
            page: (owner, line.saturating_sub(1) / (PAGE_BYTES / LINE_BYTES)),
            instruction: self.instruction,
            mapping_pages: mapping.map_or(u64::MAX, |mapping| mapping.bytes() / PAGE_BYTES),
        })
    }

    /// What [`Footprint::estimate`] needs of it, if its page is known.
    pub fn timed(&self, thread: u64, time: Nanos, address: u64) -> Option<TimedVisit> {
        Some(TimedVisit { thread, time, address, visit: self.visit()? })
    }
}

impl Footprint {
    /// The cache's size is `measured` if a probe ran, and otherwise follows from what the machine has `advertised`.
    pub fn estimate(mut visits: Vec<TimedVisit>, measured: Option<u64>, advertised: Option<u64>) -> Self {
        visits.sort_unstable();
        let stays = visits.chunk_by(|a, b| (a.thread, a.address, a.visit) == (b.thread, b.address, b.visit));
        let visits = stays.flat_map(|stay| stay.iter().step_by(SAMPLES_PER_STALL)).map(|timed| timed.visit);
        Self::of(
            visits.collect(),
            measured.filter(|&bytes| bytes > 0).map_or(Cache::advertised(advertised), Cache::measured),
        )
    }

    fn of(mut visits: Vec<Visit>, cache: Cache) -> Self {
        let mut footprint =
            Self { cache, pages: HashMap::default(), coldest: HashMap::default(), instructions: HashMap::default() };
        visits.sort_unstable();
        visits.chunk_by(|a, b| a.pool == b.pool).for_each(|pool| footprint.judge(pool));
        footprint
    }

    /// Judges every page of one pool.
    ///
    /// It goes through the pages from the hottest to the coldest. `bytes` is the size of all the data that is about as
    /// hot as the current page or hotter, which the cache would rather keep. `colder_samples` is the rest.
    fn judge(&mut self, visits: &[Visit]) {
        let by_page = visits.chunk_by(|a, b| a.page == b.page).collect_vec();
        let page = |visits: &&[Visit]| {
            let Visit { page: (owner, number), instruction: (_, ip), mapping_pages, .. } = visits[visits.len() / 2];
            PageSamples { owner, number, ip, mapping_pages, samples: visits.len() as u64 }
        };
        let heats = heat::estimate(&by_page.iter().map(page).collect_vec());
        let hottest_first = izip!(heats, by_page).sorted_by(|a, b| b.0.total_cmp(&a.0)).collect_vec();

        let mut colder = hottest_first.iter().peekable();
        let (mut bytes, mut pages, mut colder_samples) = (0.0, 0, visits.len());
        for &(heat, visits) in &hottest_first {
            // Where a page gets a tenth of a sample, each sample stands for ten pages.
            for (heat, visits) in colder.peeking_take_while(|(other, _)| other * ABOUT_AS_HOT >= heat) {
                bytes += visits.len() as f64 / heat * PAGE_BYTES as f64;
                pages += 1;
                colder_samples -= visits.len();
            }
            // Colder data passes through the cache between two visits to this page, and pushes it out.
            let passing = colder_samples as f64 * ABOUT_AS_HOT / heat * PAGE_BYTES as f64;
            let reach = match self.by_size(bytes, passing.min(self.cache.max_passing * bytes)) {
                Reach::Memory if pages < MIN_PAGES => Reach::Unclear,
                reach => reach,
            };
            self.pages.insert(visits[0].page, reach);
            self.coldest.insert(visits[0].pool, reach);
            for visit in visits {
                self.instructions.entry(visit.instruction).or_default()[reach as usize - 1] += 1;
            }
        }
    }

    fn by_size(&self, bytes: f64, passing: f64) -> Reach {
        match (bytes + passing) / self.cache.bytes as f64 {
            share if share <= self.cache.safe_share && bytes <= BEYOND_CORE_BYTES as f64 => Reach::Cached,
            ..=1.0 => Reach::Unclear,
            _ => Reach::Memory,
        }
    }

    pub fn reach(&self, sample: &DataSample) -> Reach {
        let by_page = |visit: Visit| self.pages.get(&visit.page).or(self.coldest.get(&visit.pool)).copied();
        let reach = match sample.target {
            DataTarget::Line { .. } => sample.visit().and_then(by_page),
            DataTarget::Array(ArraySize::About(bytes)) => Some(self.by_size(bytes as f64, 0.0)),
            DataTarget::Array(ArraySize::AtMost(bytes)) => {
                Some(self.by_size(bytes as f64, 0.0)).filter(|&reach| reach == Reach::Cached)
            }
            DataTarget::Unknown => None,
        };
        reach.or_else(|| self.by_instruction(sample)).unwrap_or(Reach::Unclear)
    }

    /// What three in four of the instruction's other samples were.
    fn by_instruction(&self, sample: &DataSample) -> Option<Reach> {
        let counts = self.instructions.get(&sample.instruction)?;
        let commonest = counts.iter().position(|count| 4 * count >= 3 * counts.iter().sum::<u32>())?;
        Reach::from_repr(commonest as u64 + 1)
    }
}
