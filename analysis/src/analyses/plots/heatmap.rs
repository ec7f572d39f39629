//! Address by time for the costliest objects, which shows phases and migrations.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::caption::{caption, cost_name};
use super::{Steps, TooManySteps, series_name};
use crate::analyses::chart_data::{Chart, HeatedObject, Heatmap, Labels, Paint};
use crate::model::ids::{LINE_BYTES, Nanos};
use crate::model::name::Name;
use crate::model::quantity::percent;
use crate::model::sample::{Batch, Column, Columns, to_id};
use crate::query::{Key, Scan, Sums};

const MAX_OBJECTS: usize = 4;
/// An object with less of the cost is drawn only if it is the costliest.
const MIN_SHARE: f64 = 0.01;
const MAX_STEPS: u64 = 100;
const MAX_BANDS: u64 = 32;
const SAMPLES_PER_STEP: u64 = 100;
/// Fewer would leave holes that look like a pattern.
const SAMPLES_PER_CELL: u64 = 4;
const MAX_CATEGORIES: usize = 16;

/// One object in one process, since an address means nothing in another.
const OBJECT: [Column; 3] = [Column::Recording, Column::Process, Column::ObjectName];
type ObjectKey = [u64; 3];

/// The samples of an object within one mapping.
#[derive(Clone, Copy)]
struct Extent {
    first: u64,
    last: u64,
    sums: Sums,
}

/// An object's sampled addresses laid end to end, without the gaps between mappings.
struct Strip {
    key: ObjectKey,
    sums: Sums,
    /// Each piece's first address and its offset in the strip, ascending.
    pieces: Vec<(u64, u64)>,
    bytes: u64,
    bands: u64,
}

/// Coloured by cost, or by the value of `key` that has the most of a cell's cost.
pub fn heatmap(scan: &Scan, key: Option<Key>, interval: Option<Nanos>) -> Result<Chart, TooManySteps> {
    let steps = Steps::new(scan, interval, MAX_STEPS, SAMPLES_PER_STEP)?;
    let scan = &Scan { filter: scan.filter.clone().and(scan.load_condition()), ..scan.clone() };
    let (strips, total) = strips(scan, steps.len() as u64);
    let part = key.map(|key| key.parts()[0]);
    let cells = cells(scan, &strips, &steps, part.map(|part| part.column));

    let mut categories = Vec::new();
    if let Some(part) = part {
        let costs = cells.iter().map(|(&(.., raw), sums)| (raw, sums.cost(&total))).into_grouping_map().sum();
        let by_value = |a: &u64, b: &u64| part.value(*a, scan.names).order(&part.value(*b, scan.names));
        let known = costs.keys().copied().filter(|&raw| raw != 0).sorted_by(by_value);
        categories = known.sorted_by_key(|raw| Reverse(costs[raw])).take(MAX_CATEGORIES).sorted_by(by_value).collect();
    }
    let mut objects = strips
        .iter()
        .map(|strip| HeatedObject {
            name: strip.name(scan, &strips, &total),
            bytes: strip.bytes,
            bands: vec![vec![None; steps.len()]; strip.bands as usize],
        })
        .collect_vec();
    // The costliest value of a cell is painted last. Those without a colour of their own go first among equals.
    let painted = cells.iter().map(|(&(strip, band, step, raw), sums)| {
        ((strip, band, step), sums, categories.iter().position(|&known| known == raw))
    });
    for ((strip, band, step), sums, category) in
        painted.sorted_by_key(|&(_, sums, category)| (sums.cost(&total), category))
    {
        objects[strip].bands[band][step] = match part {
            Some(_) => Some(category.map_or(Paint::Unknown, Paint::Category)),
            None => Some(100.0 * sums.cost_share(&total)).filter(|&share| share > 0.0).map(Paint::Amount),
        };
    }
    objects.retain(|_| !cells.is_empty());

    let cost = cost_name(scan, &total);
    let colour = key.map_or(format!("Colour is a cell's share of all {cost}."), |key| {
        format!("Colour is the {key} with most of a cell's {cost}.")
    });
    let name = |raw| part.map(|part| series_name([part.field()].into_iter(), &[part.value(raw, scan.names)]));
    Ok(Chart::Heatmap(Heatmap {
        labels: Labels {
            title: "The costliest objects, by address and time".to_owned(),
            caption: caption(scan, &total, &[&colour, "White has no sample."]),
            x: steps.label(),
            y: "Offset in the sampled range".to_owned(),
        },
        span: steps.span(),
        colour_label: format!("% of {cost}"),
        categories: categories.into_iter().filter_map(name).collect(),
        objects,
    }))
}

fn object_of(batch: &Batch, row: usize) -> ObjectKey {
    OBJECT.map(|column| batch[column][row])
}

fn add(sums: &mut Sums, batch: &Batch, row: usize) {
    sums.add(batch[Column::Latency][row] as u32, batch[Column::Period][row] as u32);
}

fn needs(more: &[Column]) -> Columns {
    Columns::of(&OBJECT) | Columns::of(&[Column::Address, Column::Latency, Column::Period]) | Columns::of(more)
}

/// The costliest objects, and the sums of all samples.
fn strips(scan: &Scan, steps: u64) -> (Vec<Strip>, Sums) {
    let parts = scan.fold(needs(&[Column::MappingStart]), HashMap::default, |extents, batch, rows| {
        for row in rows.iter().map(|&row| row as usize) {
            let address = batch[Column::Address][row];
            // Outside all mappings, addresses that are far apart have nothing to do with each other.
            let place =
                Some(batch[Column::MappingStart][row]).filter(|&start| start != 0).unwrap_or(address >> 30 << 30);
            let extent = extents.entry((object_of(batch, row), place, address != 0));
            let extent = extent.or_insert(Extent { first: address, last: address, sums: Sums::default() });
            (extent.first, extent.last) = (extent.first.min(address), extent.last.max(address));
            add(&mut extent.sums, batch, row);
        }
    });
    let extents = merged(parts, |own: &mut Extent, other| {
        (own.first, own.last) = (own.first.min(other.first), own.last.max(other.last));
        own.sums += &other.sums;
    });
    let total: Sums = extents.values().map(|extent| &extent.sums).sum();
    let addressed = extents.into_iter().filter(|((.., has_address), _)| *has_address);
    let objects = addressed.map(|((key, ..), extent)| (key, extent)).into_group_map();
    let mut strips = objects.into_iter().map(|(key, extents)| Strip::new(key, extents, steps)).collect_vec();
    strips.sort_by_cached_key(|Strip { key: [recording, process, name], sums, .. }| {
        let text = |raw: u64| scan.names.text_of(Name::from_column(raw));
        (Reverse(sums.cost(&total)), *recording, process >> 32, text(*process), text(*name))
    });
    let notable = strips.iter().take_while(|strip| strip.sums.cost_share(&total) >= MIN_SHARE).count();
    strips.truncate(notable.clamp(1, MAX_OBJECTS));
    (strips, total)
}

/// By strip, band, step and the value of `category`.
fn cells(
    scan: &Scan,
    strips: &[Strip],
    steps: &Steps,
    category: Option<Column>,
) -> BTreeMap<(usize, usize, usize, u64), Sums> {
    let columns = needs(&[Column::Elapsed]) | Columns::of(category.as_slice());
    let parts = steps.applied_to(scan).fold(columns, HashMap::default, |cells, batch, rows| {
        for row in rows.iter().map(|&row| row as usize) {
            let (object, address) = (object_of(batch, row), batch[Column::Address][row]);
            if let Some(strip) = strips.iter().position(|strip| strip.key == object && address != 0)
                && let Some(step) = steps.index(batch[Column::Elapsed][row])
            {
                let value = category.map_or(0, |column| batch[column][row]);
                add(cells.entry((strip, strips[strip].band(address), step, value)).or_default(), batch, row);
            }
        }
    });
    merged(parts, |own: &mut Sums, other| *own += other)
}

fn merged<K: Ord, V>(parts: Vec<HashMap<K, V>>, merge: impl Fn(&mut V, &V)) -> BTreeMap<K, V> {
    let mut all = BTreeMap::new();
    for (key, value) in parts.into_iter().flatten() {
        all.entry(key).and_modify(|own| merge(own, &value)).or_insert(value);
    }
    all
}

impl Strip {
    fn new(key: ObjectKey, extents: Vec<Extent>, steps: u64) -> Self {
        let sums: Sums = extents.iter().map(|extent| &extent.sums).sum();
        let lines = extents.iter().map(|extent| (extent.first & !(LINE_BYTES - 1), extent.last | (LINE_BYTES - 1)));
        let joined = lines.sorted().coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
        let (mut pieces, mut bytes) = (Vec::new(), 0_u64);
        for (first, last) in joined {
            pieces.push((first, bytes));
            bytes = bytes.saturating_add(last - first).saturating_add(1);
        }
        let bands = (sums.samples / steps / SAMPLES_PER_CELL).clamp(4, MAX_BANDS).min(bytes / LINE_BYTES);
        Self { key, sums, pieces, bytes, bands }
    }

    #[inline]
    fn band(&self, address: u64) -> usize {
        let (first, offset) = self.pieces[self.pieces.partition_point(|piece| piece.0 <= address).saturating_sub(1)];
        (offset.saturating_add(address.saturating_sub(first)) / self.bytes.div_ceil(self.bands)).min(self.bands - 1)
            as usize
    }

    /// It names the process too, if `all` are not of one.
    fn name(&self, scan: &Scan, all: &[Self], total: &Sums) -> String {
        let [recording, process, object] = self.key;
        let mut name = Name::from_column(object).map_or("unknown".to_owned(), |name| scan.names.text(name).to_string());
        if let Some(rank) = scan.recordings[recording as usize].header.rank {
            name += &format!(", rank {rank}");
        } else if let Some(pid) = to_id(process >> 32).filter(|_| !all.iter().map(|strip| &strip.key[..2]).all_equal())
        {
            name += &format!(", process {pid}");
        }
        format!("{name}: {}", percent(self.sums.cost_share(total)))
    }
}
