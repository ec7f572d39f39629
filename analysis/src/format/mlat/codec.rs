//! Packs one column. Values are made small, split into planes of one byte each, and each plane is compressed alone:
//! bytes of equal significance are alike, so zstd's entropy coder does far better on them than on whole words.

use std::ops::RangeInclusive;

use indexmap::IndexSet;
use strum::FromRepr;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, ParamSwitch};

use crate::format::bytes::Bytes;
use crate::model::vector;

/// A dictionary pays only if its entries repeat this often on average.
const DICTIONARY_REPEATS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromRepr)]
#[repr(u8)]
enum Transform {
    #[default]
    Plain = 0,
    /// Zigzag differences from the value before.
    Delta = 1,
    /// Indexes into a column of the distinct values, which follows the planes.
    Dictionary = 2,
}

fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

fn planes_for(largest: u64) -> u32 {
    bit_length(largest).div_ceil(8)
}

#[inline]
fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference as i64 >> 63) as u64
}

pub struct Packer {
    zstd: Compressor<'static>,
    small: Vec<u64>,
    plane: Vec<u8>,
    compressed: Vec<u8>,
    distinct: IndexSet<u64, foldhash::fast::RandomState>,
}

impl Packer {
    pub fn new() -> Self {
        let mut zstd = Compressor::default();
        // Matches in noise cost time at both ends and save nothing, so only long ones are looked for.
        let parameters = [
            CParameter::CompressionLevel(1),
            CParameter::MinMatch(7),
            CParameter::HashLog(10),
            CParameter::TargetLength(48),
            CParameter::LiteralCompressionMode(ParamSwitch::Enable),
        ];
        for parameter in parameters {
            zstd.set_parameter(parameter).expect("the parameter is within zstd's bounds");
        }
        Self { zstd, small: Vec::new(), plane: Vec::new(), compressed: Vec::new(), distinct: IndexSet::default() }
    }

    pub fn pack(&mut self, values: &[u64], out: &mut Vec<u8>) {
        let first = values.first().copied().unwrap_or(0);
        let differing = vector::differing_bits(values, first);
        let shift = differing.trailing_zeros() % u64::BITS;
        self.small.clear();
        if differing == 0 {
            return self.write(Transform::Plain, first, 0, out);
        }
        let (base, top) = vector::fold(values, (first, first), |(low, high), value| (low.min(value), high.max(value)));
        let range = (top - base) >> shift;
        if range > 0xff && self.index(values, planes_for(range)) {
            self.write(Transform::Dictionary, 0, 0, out);
            out.extend((self.distinct.len() as u32).to_le_bytes());
            self.small.clear();
            self.small.extend(self.distinct.iter().map(|value| (value - base) >> shift));
            return self.write(Transform::Plain, base, shift, out);
        }
        vector::map_into(values, &mut self.small, move |value| (value - base) >> shift);
        if range <= 0xff || !self.differences_are_smaller() {
            return self.write(Transform::Plain, base, shift, out);
        }
        let mut previous = 0;
        for value in &mut self.small {
            *value = zigzag(value.wrapping_sub(std::mem::replace(&mut previous, *value)));
        }
        self.write(Transform::Delta, base, shift, out);
    }

    /// Replaces the values by indexes, if those are few and need fewer planes.
    fn index(&mut self, values: &[u64], plain_planes: u32) -> bool {
        let most = (values.len() / DICTIONARY_REPEATS).min(if plain_planes == 2 { 1 << 8 } else { 1 << 16 });
        // Times and streamed addresses show at once that they will never repeat.
        if values.len() > 64 && values[..64].is_sorted_by(|a, b| a < b) {
            return false;
        }
        self.distinct.clear();
        for run in values.chunk_by(|a, b| a == b) {
            let (index, _) = self.distinct.insert_full(run[0]);
            if index >= most {
                return false;
            }
            self.small.extend(std::iter::repeat_n(index as u64, run.len()));
        }
        true
    }

    /// Judged on every sixteenth pair.
    fn differences_are_smaller(&self) -> bool {
        let saved_bits = |pair: &[u64]| {
            i64::from(bit_length(pair[1])) - i64::from(bit_length(zigzag(pair[1].wrapping_sub(pair[0]))))
        };
        self.small.windows(2).step_by(16).map(|pair| saved_bits(pair) - 2).sum::<i64>() > 0
    }

    fn write(&mut self, transform: Transform, base: u64, shift: u32, out: &mut Vec<u8>) {
        let planes = planes_for(vector::differing_bits(&self.small, 0));
        out.extend([transform as u8, shift as u8, planes as u8]);
        out.extend(base.to_le_bytes());
        for plane in 0..planes {
            vector::map_into(&self.small, &mut self.plane, move |value| (value >> (8 * plane)) as u8);
            self.compressed.reserve(self.plane.len());
            let size = self.zstd.compress_to_buffer(&self.plane, &mut self.compressed);
            // A plane as long as its column is stored as it is.
            let stored = if size.is_ok_and(|size| size < self.plane.len()) { &self.compressed } else { &self.plane };
            out.extend((stored.len() as u32).to_le_bytes());
            out.extend(stored);
        }
    }
}

/// A decompressed column, handed out a few rows at a time so that they stay in the cache.
#[derive(Default)]
pub struct Unpacked {
    transform: Transform,
    shift: u32,
    base: u64,
    rows: usize,
    /// One plane after another.
    planes: Vec<u8>,
    dictionary: Vec<u64>,
    next_row: usize,
    running: u64,
    checked_range: Option<RangeInclusive<u64>>,
}

impl Unpacked {
    /// Decompresses a column of `rows` values.
    pub fn load(&mut self, bytes: &mut Bytes, rows: usize, zstd: &mut Decompressor) -> Option<()> {
        self.load_planes(bytes, rows, zstd)?;
        self.dictionary.clear();
        if self.transform == Transform::Dictionary {
            let entries = Some(bytes.u32()? as usize).filter(|entries| (1..=rows).contains(entries))?;
            let mut distinct = Self::default();
            distinct.load_planes(bytes, entries, zstd)?;
            distinct.take(entries, &mut self.dictionary);
        }
        Some(())
    }

    fn load_planes(&mut self, bytes: &mut Bytes, rows: usize, zstd: &mut Decompressor) -> Option<()> {
        self.transform = Transform::from_repr(bytes.u8()?)?;
        self.shift = bytes.u8().map(u32::from).filter(|&shift| shift < u64::BITS)?;
        let planes = bytes.u8().filter(|&planes| planes <= 8)?;
        (self.base, self.rows, self.next_row, self.running) = (bytes.u64()?, rows, 0, 0);
        self.planes.resize(rows * usize::from(planes), 0);
        for plane in self.planes.chunks_exact_mut(rows.max(1)) {
            match bytes.sized()? {
                stored if stored.len() == rows => plane.copy_from_slice(stored),
                stored => drop(zstd.decompress_to_buffer(stored, plane).ok().filter(|&size| size == rows)?),
            }
        }
        Some(())
    }

    /// Makes the values outside `range` read as its first. The packing nearly always shows that there are none.
    pub fn confine(&mut self, range: RangeInclusive<u64>) {
        let plane_bits = 8 * (self.planes.len() / self.rows.max(1));
        let highest = u128::from(self.base) + (((1 << plane_bits) - 1) << self.shift);
        let is_proven = match self.transform {
            Transform::Plain => self.base >= *range.start() && highest <= (*range.end()).into(),
            Transform::Delta => false,
            Transform::Dictionary => self.dictionary.iter().all(|value| range.contains(value)),
        };
        self.checked_range = (!is_proven && range != (0..=u64::MAX)).then_some(range);
    }

    /// Replaces `out` with the next `count` values, or with as many as remain.
    pub fn take(&mut self, count: usize, out: &mut Vec<u64>) {
        let rows = self.next_row..self.rows.min(self.next_row.saturating_add(count));
        self.next_row = rows.end;
        let mut planes = self.planes.chunks_exact(self.rows.max(1)).map(|plane| &plane[rows.clone()]);
        match planes.next() {
            Some(lowest) => vector::map_into(lowest, out, u64::from),
            None => {
                out.clear();
                out.resize(rows.len(), 0);
            }
        }
        for (plane, shift) in planes.zip((8_u32..).step_by(8)) {
            vector::combine(out, plane, move |value, byte| value | u64::from(byte) << shift);
        }
        let (base, shift) = (self.base, self.shift);
        match self.transform {
            Transform::Plain if (base, shift) == (0, 0) => {}
            Transform::Plain => vector::update(out, move |value| base.wrapping_add(value << shift)),
            Transform::Delta => {
                let mut running = self.running;
                for value in &mut *out {
                    running = running.wrapping_add(*value >> 1 ^ (*value & 1).wrapping_neg());
                    *value = base.wrapping_add(running << shift);
                }
                self.running = running;
            }
            Transform::Dictionary => {
                let (dictionary, first) = (self.dictionary.as_slice(), self.dictionary[0]);
                vector::update(out, move |index| dictionary.get(index as usize).copied().unwrap_or(first));
            }
        }
        if let Some(range) = &self.checked_range {
            let (least, most) = (*range.start(), *range.end());
            vector::update(out, move |value| if (value >= least) & (value <= most) { value } else { least });
        }
    }
}
