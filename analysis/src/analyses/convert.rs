//! Writes any recording as `.mlat`, with the names that it needs on another machine.

use std::io::{self, Write};

use super::annotate;
use crate::format::mlat::{Encoder, Writer};
use crate::model::sample::{Batch, Column, Columns};
use crate::model::sideband::Sideband;
use crate::query::{Scan, analyse_code};
use crate::recording::Recording;

/// Resolves every name that a report on the recording can show, and returns them as side-band records to store.
pub fn resolve_names(recording: &Recording) -> Vec<Sideband> {
    let scan = Scan::of(recording);
    let has_stacks = |has: &mut bool, batch: &Batch, _: &[u32]| *has |= !batch.frames.is_empty();
    analyse_code(recording);
    let mut columns = vec![Column::Function, Column::Object, Column::StackDepth, Column::Disassembly, Column::Type];
    if recording.header.source.tells_use() {
        columns.push(Column::Profile);
    }
    if scan.fold(Columns::of(&columns), || false, has_stacks).contains(&true) {
        scan.fold(Columns::of(&[Column::Stack]), || (), |(), _, _| {});
    }
    let types = recording.types.get().into_iter().flat_map(|types| types.records()).collect();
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
    scan.in_order(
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
