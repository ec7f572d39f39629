//! The cost of the costliest objects by address and time, which shows phases and migrations.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::strips::{Extents, ObjectInProcess, Strip};
use crate::model::sample::{Column, Columns};
use crate::query::{Scan, Steps, Sums};

const MAX_OBJECTS: usize = 4;
/// An object with less of the cost is kept only if it is the costliest.
const MIN_SHARE: f64 = 0.01;

/// One band of one strip in one step of time, for one value of the column that tells loads apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HeatCell {
    /// An index into [`Heat::strips`].
    pub strip: usize,
    /// From the lowest address.
    pub band: usize,
    /// From the first step.
    pub step: usize,
    /// 0 if it is unknown, or no column was given.
    pub value: u64,
}

/// Loads by object, address and time.
#[non_exhaustive]
pub struct Heat {
    /// The costliest objects, costliest first.
    pub strips: Vec<Strip>,
    /// The cells that have loads.
    pub cells: BTreeMap<HeatCell, Sums>,
    /// All loads, of any object.
    pub total: Sums,
}

impl Heat {
    /// Reads the samples twice. The loads of a cell are told apart by the column `split`.
    pub fn new(scan: &Scan, steps: &Steps, split: Option<Column>) -> Self {
        let scan = Scan { filter: scan.filter.clone().and(scan.load_condition()), ..scan.clone() };
        let extents = scan.fold(Extents::columns(), Extents::default, Extents::add);
        let (mut strips, total) = Extents::strips(extents, steps.count() as u64, scan.names);
        let notable = strips.iter().take_while(|strip| strip.sums.cost_share(&total) >= MIN_SHARE).count();
        strips.truncate(notable.clamp(1, MAX_OBJECTS));

        let columns = Extents::columns() | Columns::of(&[Column::Elapsed]) | Columns::of(split.as_slice());
        let parts = steps.applied_to(&scan).fold(columns, HashMap::<HeatCell, Sums>::default, |cells, batch, rows| {
            for row in rows.iter().map(|&row| row as usize) {
                let object = ObjectInProcess::of(batch, row);
                let address = batch[Column::Address][row];
                if address != 0
                    && let Some(strip) = strips.iter().position(|strip| strip.of == object)
                    && let Some(step) = steps.index(batch[Column::Elapsed][row])
                {
                    let value = split.map_or(0, |column| batch[column][row]);
                    let sums = cells.entry(HeatCell { strip, band: strips[strip].band(address), step, value });
                    sums.or_default().add(batch[Column::Latency][row] as u32, batch[Column::Period][row] as u32);
                }
            }
        });
        let mut cells: BTreeMap<HeatCell, Sums> = BTreeMap::new();
        for (cell, sums) in parts.into_iter().flatten() {
            *cells.entry(cell).or_default() += &sums;
        }
        Self { strips, cells, total }
    }
}
