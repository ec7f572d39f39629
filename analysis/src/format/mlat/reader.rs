//! Opens a `.mlat` file: hops over the frames, reads the side-band records, and leaves the samples for the queries.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use serde_json::Value;
use strum::VariantNames;

use super::block::{BlockFrame, BlockKind, FRAME_BYTES, Located, MARK};
use super::sample_reader::MlatStore;
use super::{MAGIC, VERSION, version_1};
use crate::Error;
use crate::format::bytes::Bytes;
use crate::format::store::Contents;
use crate::model::header::Header;
use crate::model::limits;
use crate::model::quantity::counted;
use crate::model::sideband::Sideband;

const SIGNATURE_BYTES: usize = MAGIC.len() + 4;
const SEARCH_BYTES: usize = 1 << 12;

pub fn read(file: File) -> Result<Contents, Error> {
    let mut signature = [0; SIGNATURE_BYTES];
    file.read_exact_at(&mut signature, 0).map_err(|_| Error::CutOff)?;
    let version = Bytes(&signature[MAGIC.len()..]).u32().ok_or(Error::CutOff)?;
    if !(1..=VERSION).contains(&version) {
        let text = format!("it has format version {version}, and this memlat reads versions 1 to {VERSION}");
        return Err(Error::Unsupported(text));
    }
    let file_bytes = file.metadata()?.len();
    let (blocks, mut damaged) = locate_blocks(&file, file_bytes)?;
    let of_kind = |kind| blocks.iter().filter(move |block| block.frame.kind == Some(kind));
    let is_finished = of_kind(BlockKind::End).next().is_some();
    let total = |kind| of_kind(kind).map(|block| u64::from(block.frame.count)).sum::<u64>();
    limits::EXPANDED_BYTES.check(total(BlockKind::Header) + total(BlockKind::Sideband), file_bytes)?;

    let headers: Vec<Option<Header>> =
        of_kind(BlockKind::Header).take(2).map(|block| serde_json::from_str(&block.json(&file)?).ok()).collect();
    let sideband_blocks = read_sideband(&file, file_bytes, version, &of_kind(BlockKind::Sideband).collect::<Vec<_>>())?;
    damaged += headers.iter().filter(|header| header.is_none()).count() as u64;
    damaged += sideband_blocks.iter().filter(|sideband| sideband.is_none()).count() as u64;
    let missing = if damaged > 0 { Error::Damaged("both copies of its header are unreadable") } else { Error::CutOff };
    let header = headers.into_iter().flatten().next().ok_or(missing)?;
    check_header(&header)?;

    let mut sideband: Vec<Sideband> = sideband_blocks.into_iter().flatten().flatten().collect();
    if damaged > 0 {
        sideband.push(Sideband::Defect { text: format!("{} could not be read", counted(damaged, "damaged block")) });
    }
    if !is_finished {
        let text = "the file has no end: it is cut off, or the recorder was killed or is still running".to_owned();
        sideband.push(Sideband::Defect { text });
    }
    let blocks = blocks.into_iter().filter(|block| block.frame.kind == Some(BlockKind::Samples)).collect();
    Ok(Contents { header, sideband, store: Box::new(MlatStore::new(file, version, blocks)) })
}

/// Each block's records, or `None` for a damaged block.
fn read_sideband(
    file: &File,
    file_bytes: u64,
    version: u32,
    blocks: &[&Located],
) -> Result<Vec<Option<Vec<Sideband>>>, Error> {
    let found = AtomicU64::new(0);
    let read = |block: &&Located| {
        let Some(json) = block.json(file) else { return Ok(None) };
        let lines = json.lines().count() as u64;
        limits::EXPANDED_SIDEBAND.check(found.fetch_add(lines, Ordering::Relaxed) + lines, file_bytes)?;
        let mut records = Vec::with_capacity(lines as usize);
        for line in json.lines() {
            let record = if version == 1 { version_1::sideband(line) } else { serde_json::from_str(line).ok() };
            match record {
                Some(record) => records.push(record),
                None if version > 1 && is_of_a_later_kind(line) => {}
                None => return Ok(None),
            }
        }
        Ok(Some(records))
    };
    blocks.par_iter().map(read).collect()
}

/// Whether a line is a sound record of a kind that a later release added.
fn is_of_a_later_kind(line: &str) -> bool {
    let is_new = |kind: &str| !Sideband::VARIANTS.contains(&kind);
    match serde_json::from_str(line) {
        Ok(Value::String(kind)) => is_new(&kind),
        Ok(Value::Object(record)) => record.keys().all(|kind| is_new(kind)),
        _ => false,
    }
}

/// Holds a header to what the reader of perf.data guarantees too.
fn check_header(Header { topology, events, .. }: &Header) -> Result<(), Error> {
    let too_many = |what, most: usize| Err(Error::TooLarge(format!("it has more than {most} {what}")));
    let cpus: Vec<_> = topology.nodes.iter().flat_map(|node| &node.cpus).collect();
    let is_cpu_past =
        cpus.iter().copied().chain(topology.cpus.iter().map(|cpu| &cpu.id)).any(|cpu| cpu.0 >= limits::CPUS);
    if events.len() > limits::EVENTS {
        too_many("events", limits::EVENTS)
    } else if topology.nodes.iter().any(|node| node.id.0 >= limits::NODES) {
        too_many("nodes", limits::NODES as usize)
    } else if is_cpu_past || cpus.len().max(topology.cpus.len()) > limits::CPUS as usize {
        too_many("CPUs", limits::CPUS as usize)
    } else if !topology.nodes.is_sorted_by(|a, b| a.id < b.id) {
        Err(Error::Damaged("its nodes are repeated or out of order"))
    } else {
        Ok(())
    }
}

/// The blocks that lie whole within the file, and how many stretches between them are not blocks.
fn locate_blocks(file: &File, file_bytes: u64) -> io::Result<(Vec<Located>, u64)> {
    let (mut blocks, mut damaged) = (Vec::new(), 0);
    let mut at = SIGNATURE_BYTES as u64;
    let mut frame = [0; FRAME_BYTES];
    while at + FRAME_BYTES as u64 <= file_bytes && file.read_exact_at(&mut frame, at).is_ok() {
        let Some(frame) = BlockFrame::read(&frame) else {
            damaged += 1;
            at = next_frame(file, at + 1)?.unwrap_or(file_bytes);
            continue;
        };
        let payload_at = at + FRAME_BYTES as u64;
        at = payload_at + frame.payload_bytes as u64;
        if at <= file_bytes {
            blocks.push(Located { frame, payload_at });
        }
    }
    Ok((blocks, damaged))
}

fn next_frame(file: &File, mut from: u64) -> io::Result<Option<u64>> {
    let mut window = vec![0; SEARCH_BYTES];
    loop {
        let loaded = file.read_at(&mut window, from)?;
        let is_frame = |bytes: &[u8]| bytes.starts_with(MARK) && BlockFrame::read(bytes).is_some();
        if let Some(offset) = window[..loaded].windows(FRAME_BYTES).position(is_frame) {
            return Ok(Some(from + offset as u64));
        }
        if loaded < SEARCH_BYTES {
            return Ok(None);
        }
        from += (SEARCH_BYTES - FRAME_BYTES) as u64;
    }
}
