//! The sampled addresses of an object laid end to end and cut into bands, so that they fit one axis.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use crate::model::ids::LINE_BYTES;
use crate::model::name::{Name, Names};
use crate::model::sample::{Batch, Column, Columns};
use crate::query::{FromColumn, Sums, Task};

const MIN_BANDS: u64 = 4;
const MAX_BANDS: u64 = 32;
/// Fewer would leave holes that look like a pattern.
const SAMPLES_PER_CELL: u64 = 4;
/// Outside all mappings, addresses further apart than this have nothing to do with each other.
const UNMAPPED_REGION_BYTES: u64 = 1 << 30;

/// One object in one process, since an address means nothing in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectInProcess {
    /// The recording's index.
    pub recording: usize,
    /// The process.
    pub process: Task,
    /// The object's name.
    pub object: Option<Name>,
}

impl ObjectInProcess {
    #[inline]
    pub(crate) fn of(batch: &Batch, row: usize) -> Self {
        Self {
            recording: batch[Column::Recording][row] as usize,
            process: Task::from_column(batch[Column::Process][row]),
            object: Name::from_column(batch[Column::ObjectName][row]),
        }
    }
}

/// The samples of an object within one mapping.
#[derive(Clone, Copy)]
struct Extent {
    first: u64,
    last: u64,
    sums: Sums,
}

/// Finds which addresses of each object were sampled. Each thread of a scan fills one.
#[derive(Default)]
pub(crate) struct Extents {
    /// By object and by the start of the mapping.
    found: HashMap<(ObjectInProcess, u64), Extent>,
    pub unaddressed: Sums,
}

impl Extents {
    pub fn columns() -> Columns {
        use Column::*;
        Columns::of(&[Recording, Process, ObjectName, MappingStart, Address, Latency, Period])
    }

    pub fn add(&mut self, batch: &Batch, rows: &[u32]) {
        for row in rows.iter().map(|&row| row as usize) {
            let address = batch[Column::Address][row];
            let mut sums = &mut self.unaddressed;
            if address != 0 {
                let region = match batch[Column::MappingStart][row] {
                    0 => address - address % UNMAPPED_REGION_BYTES,
                    start => start,
                };
                let extent = self.found.entry((ObjectInProcess::of(batch, row), region));
                let extent = extent.or_insert(Extent { first: address, last: address, sums: Sums::default() });
                extent.first = extent.first.min(address);
                extent.last = extent.last.max(address);
                sums = &mut extent.sums;
            }
            sums.add(batch[Column::Latency][row] as u32, batch[Column::Period][row] as u32);
        }
    }

    /// A strip for each object, costliest first and with bands that suit so many steps of time, and the sums of all
    /// samples.
    pub fn strips(parts: Vec<Self>, steps: u64, names: &Names) -> (Vec<Strip>, Sums) {
        let mut total: Sums = parts.iter().map(|part| &part.unaddressed).sum();
        let mut objects: BTreeMap<ObjectInProcess, Vec<Extent>> = BTreeMap::new();
        let by_region = parts.into_iter().flat_map(|part| part.found).into_grouping_map();
        for ((object, _), extent) in by_region.reduce(|own, _, other| own.joined(&other)) {
            total += &extent.sums;
            objects.entry(object).or_default().push(extent);
        }
        let mut strips = objects.into_iter().map(|(of, extents)| Strip::new(of, &extents, steps)).collect_vec();
        strips.sort_by_cached_key(|Strip { of, sums, .. }| {
            let texts = [of.process.name, of.object].map(|name| names.text_of(name));
            (Reverse(sums.cost(&total)), of.recording, of.process.id, texts)
        });
        (strips, total)
    }
}

impl Extent {
    fn joined(mut self, other: &Self) -> Self {
        self.sums += &other.sums;
        Self { first: self.first.min(other.first), last: self.last.max(other.last), sums: self.sums }
    }
}

/// A run of sampled addresses, and where in its strip it starts.
struct StripPiece {
    address: u64,
    offset: u64,
}

/// An object's sampled addresses laid end to end, without the gaps between mappings.
pub struct Strip {
    /// Which object.
    pub of: ObjectInProcess,
    /// Its samples.
    pub sums: Sums,
    /// Its length.
    pub bytes: u64,
    /// Into how many equal parts it is cut.
    pub bands: usize,
    band_bytes: u64,
    /// Ascending.
    pieces: Vec<StripPiece>,
}

impl Strip {
    fn new(of: ObjectInProcess, extents: &[Extent], steps: u64) -> Self {
        let sums: Sums = extents.iter().map(|extent| &extent.sums).sum();
        let lines = extents.iter().map(|extent| (extent.first & !(LINE_BYTES - 1), extent.last | (LINE_BYTES - 1)));
        let joined = lines.sorted().coalesce(|(first, last), (next_first, next_last)| {
            if next_first <= last {
                Ok((first, last.max(next_last)))
            } else {
                Err(((first, last), (next_first, next_last)))
            }
        });
        let mut pieces = Vec::new();
        let mut bytes = 0_u64;
        for (first, last) in joined {
            pieces.push(StripPiece { address: first, offset: bytes });
            bytes = bytes.saturating_add(last - first).saturating_add(1);
        }
        let bands = (sums.samples / steps / SAMPLES_PER_CELL).clamp(MIN_BANDS, MAX_BANDS).min(bytes / LINE_BYTES);
        Self { of, sums, bytes, bands: bands as usize, band_bytes: bytes.div_ceil(bands), pieces }
    }

    /// The band that holds an address, from 0 at the lowest.
    #[inline]
    pub(crate) fn band(&self, address: u64) -> usize {
        let piece = &self.pieces[self.pieces.partition_point(|piece| piece.address <= address).saturating_sub(1)];
        let offset = piece.offset.saturating_add(address.saturating_sub(piece.address));
        ((offset / self.band_bytes) as usize).min(self.bands - 1)
    }
}
