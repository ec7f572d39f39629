//! Writes any recording as `.mlat`, with the names that it needs on another machine.

use std::io::{self, Write};

use super::annotate;
use crate::format::mlat::{Encoder, Writer};
use crate::model::sample::{Batch, Column, Columns};
use crate::model::sideband::Sideband;
use crate::query::{Filter, Scan, analyse_code, sampled_code, types};
use crate::recording::Recording;

/// Resolves every name that a report on the recording can show, and returns them as side-band records to store.
pub fn resolve_names(recording: &Recording) -> Vec<Sideband> {
    let scan = Scan::of(recording);
    let has_stacks = |has: &mut bool, batch: &Batch, _: &[u32]| *has |= !batch.frames.is_empty();
    analyse_code(recording);
    for &(location, _) in sampled_code(recording) {
        recording.symbols().site(location);
    }
    // Deriving a column notes the names that it used.
    if scan.fold(Columns::of(&[Column::Object, Column::StackDepth]), || false, has_stacks).contains(&true) {
        scan.fold(Columns::of(&[Column::Stack]), || (), |(), _, _| {});
    }
    let types = types(recording).records().collect();
    let names = recording.symbols().resolved();
    [annotate::checksums(recording, &names), names, recording.instructions().resolved(), types].concat()
}

/// Writes the whole of a scan's one recording to `out`, whatever the filter says.
pub fn convert(scan: &Scan, out: impl Write) -> io::Result<()> {
    let [recording] = scan.recordings else { return Err(io::Error::other("a .mlat file holds one recording")) };
    let mut writer = Writer::new(out, &recording.header)?;
    writer.sideband(recording.sideband().iter().filter(|record| {
        !matches!(record, Sideband::Names(_) | Sideband::Instructions(_) | Sideband::Types(_) | Sideband::Defect { .. })
    }))?;
    Scan { filter: Filter::default(), ..scan.clone() }.in_order(
        Columns::STORED,
        <(Encoder, Vec<_>)>::default,
        |(encoder, blocks), batch, _| encoder.push(batch, blocks),
        |(mut encoder, blocks)| blocks.into_iter().chain(encoder.flush()).collect::<Vec<_>>(),
        |blocks| blocks.iter().try_for_each(|block| writer.block(block)),
    )?;
    let mut closing = resolve_names(recording);
    closing.extend(scan.defects(recording).into_iter().map(|text| Sideband::Defect { text }));
    writer.sideband(&closing)?;
    writer.finish().map(drop)
}
