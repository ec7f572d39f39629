//! Tells timer samples at data larger than the caches from those at cached data.
//!
//! Time at a load is not time waiting for memory, but the spread of its addresses tells the two apart. A cache keeps the
//! hottest data. So `heat` estimates how often each page is sampled, and a page is beyond the caches if the pages that
//! are about as hot or hotter, sampled or not, do not fit in them beside the colder data that passes through.

mod heat;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
use itertools::{Itertools, izip};

use self::heat::Page;
use crate::model::ids::{LINE_BYTES, PAGE_BYTES};
use crate::model::memo::SPREAD;
use crate::model::sample::{Access, Batch, Column, Columns, Op, Reach, to_id};
use crate::query::Scan;
use crate::recording::Recording;
use crate::resolve::spaces::{Mapping, MappingId};

/// Assumed where the machine does not say.
const USUAL_CACHE_BYTES: u64 = 32 << 20;
/// A guest is told the size of the host's whole cache, which it shares with every other guest.
const MAX_CACHE_BYTES: u64 = 48 << 20;
/// Data up to this fraction of the cache stays in it beside whatever else runs.
const SURELY_CACHED: f64 = 1.0 / 3.0;
/// Pages within this factor of each other are about as hot: an estimate can be off by nearly as much.
const ABOUT_AS_HOT: f64 = 3.0;
/// Hits take little time, so small data is visited more often than its samples say. What passes by counts as at most
/// this many times its size.
const MAX_PASSING: f64 = 15.0;
/// Fewer sampled pages than this can be far apart by chance.
const MIN_PAGES: u64 = 32;
/// A stalled thread is sampled at the same load and address again, which is no new visit. A loop over one word still gets many.
const SAMPLES_PER_STALL: usize = 4;
/// Of a larger recording, about this many samples are looked at.
const MAX_SAMPLES: u64 = 1 << 20;

/// A load, as far as it matters here.
#[derive(Clone, Copy)]
pub(crate) struct Load<'a> {
    /// [`Column::Space`] and [`Column::Ip`].
    pub instruction: (u64, u64),
    pub access: Access,
    pub address: u64,
    pub mapping: Option<&'a Mapping>,
    /// [`Column::Owner`].
    pub owner: u64,
    /// [`Column::OwnedLine`].
    pub line: u64,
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
    cache_bytes: u64,
    /// By owner and page.
    pages: HashMap<(u64, u64), Reach>,
    /// The reach of each pool's coldest pages, for those that were not looked at.
    coldest: HashMap<Option<u64>, Reach>,
    /// How many of each instruction's samples were cached, unclear and beyond the caches.
    instructions: HashMap<(u64, u64), [u32; 3]>,
}

impl Load<'_> {
    fn visit(&self) -> Option<Visit> {
        (self.address != 0 && !self.access.is_base_only()).then(|| Visit {
            pool: self.mapping.is_none_or(|mapping| mapping.shared.is_none()).then_some(self.owner),
            page: (self.owner, self.line.saturating_sub(1) / (PAGE_BYTES / LINE_BYTES)),
            instruction: self.instruction,
            mapping_pages: self.mapping.map_or(u64::MAX, |mapping| mapping.bytes() / PAGE_BYTES),
        })
    }
}

impl Footprint {
    /// What [`Self::load`] reads.
    pub const COLUMNS: [Column; 7] =
        [Column::Space, Column::Ip, Column::Access, Column::Address, Column::Mapping, Column::Owner, Column::OwnedLine];

    /// A row of a batch, if it is a load.
    pub fn load<'a>(recording: &'a Recording, batch: &Batch, row: usize) -> Option<Load<'a>> {
        let [space, ip, access, address, mapping, owner, line] = Self::COLUMNS.map(|column| batch[column][row]);
        let (access, mapping) = (Access(access), to_id(mapping).map(|id| recording.timeline().mapping(MappingId(id))));
        (access.op() == Some(Op::Load)).then_some(Load {
            instruction: (space, ip),
            access,
            address,
            mapping,
            owner,
            line,
        })
    }

    pub fn estimate(recording: &Recording) -> Self {
        let samples: u64 = recording.store.chunks().iter().map(|&samples| u64::from(samples)).sum();
        let one_in = samples.div_ceil(MAX_SAMPLES).max(1);
        let columns = Columns::of(&Self::COLUMNS) | Columns::of(&[Column::Time, Column::Tid]);
        let parts = Scan::of(recording).fold(columns, Vec::new, |visits, batch, _| {
            let times = batch[Column::Time].iter();
            let chosen = times.positions(|time| (time.wrapping_mul(SPREAD) >> 32).is_multiple_of(one_in));
            visits.extend(chosen.filter_map(|row| {
                let [thread, time, address] =
                    [Column::Tid, Column::Time, Column::Address].map(|column| batch[column][row]);
                Some((thread, time, address, Self::load(recording, batch, row)?.visit()?))
            }));
        });
        let by_thread = parts.into_iter().flatten().sorted_unstable().collect_vec();
        let stays = by_thread.chunk_by(|a, b| (a.0, a.2, a.3) == (b.0, b.2, b.3));
        let visits = stays.flat_map(|stay| stay.iter().step_by(SAMPLES_PER_STALL)).map(|&(.., visit)| visit);
        Self::of(visits.collect(), recording.header.topology.last_level_cache_bytes)
    }

    fn of(mut visits: Vec<Visit>, cache_bytes: Option<u64>) -> Self {
        let mut footprint = Self {
            cache_bytes: cache_bytes.unwrap_or(USUAL_CACHE_BYTES).min(MAX_CACHE_BYTES),
            pages: HashMap::default(),
            coldest: HashMap::default(),
            instructions: HashMap::default(),
        };
        visits.sort_unstable();
        visits.chunk_by(|a, b| a.pool == b.pool).for_each(|pool| footprint.judge(pool));
        footprint
    }

    /// Judges every page of one pool.
    fn judge(&mut self, visits: &[Visit]) {
        let by_page = visits.chunk_by(|a, b| a.page == b.page).collect_vec();
        let page = |visits: &&[Visit]| {
            let Visit { page: (owner, number), instruction: (_, ip), mapping_pages, .. } = visits[visits.len() / 2];
            Page { owner, number, ip, mapping_pages, samples: visits.len() as u64 }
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
            let reach = match self.by_size(bytes + passing.min(MAX_PASSING * bytes)) {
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

    fn by_size(&self, bytes: f64) -> Reach {
        match bytes / self.cache_bytes as f64 {
            ..=SURELY_CACHED => Reach::Cached,
            ..=1.0 => Reach::Unclear,
            _ => Reach::Memory,
        }
    }

    pub fn reach(&self, load: &Load) -> Reach {
        let by_page =
            load.visit().and_then(|visit| self.pages.get(&visit.page).or(self.coldest.get(&visit.pool)).copied());
        by_page.or_else(|| self.by_instruction(load)).or_else(|| self.by_mapping(load)).unwrap_or(Reach::Unclear)
    }

    /// What three in four of the instruction's other samples were.
    fn by_instruction(&self, load: &Load) -> Option<Reach> {
        let counts = self.instructions.get(&load.instruction).filter(|_| load.address == 0)?;
        let commonest = counts.iter().position(|count| 4 * count >= 3 * counts.iter().sum::<u32>())?;
        Reach::from_repr(commonest as u64 + 1)
    }

    /// For a load of which only the array's start is known. An array that begins a mapping of its own is as large.
    fn by_mapping(&self, load: &Load) -> Option<Reach> {
        let mapping = load.mapping?;
        let is_alone = !mapping.is_arena && load.address.wrapping_sub(mapping.range.start) < PAGE_BYTES;
        Some(self.by_size(mapping.bytes() as f64)).filter(|&reach| is_alone || reach == Reach::Cached)
    }
}
