//! Opens a `.mlat` file: hops over the frames, reads the notes, and leaves the samples for the queries.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use zstd::bulk::Decompressor;

use super::block::{FRAME_BYTES, Frame, Kind, MARK};
use super::codec::Unpacked;
use super::{MAGIC, VERSION};
use crate::Error;
use crate::format::bytes::Bytes;
use crate::format::store::{ChunkReader, Contents, Store};
use crate::model::header::Header;
use crate::model::limits;
use crate::model::quantity::counted;
use crate::model::sample::{Batch, Column, Columns};
use crate::model::sideband::Sideband;

const SIGNATURE_BYTES: usize = MAGIC.len() + 4;
const SEARCH_BYTES: usize = 1 << 12;

/// A block whose frame is sound.
struct Located {
    frame: Frame,
    payload_at: u64,
}

impl Located {
    fn read(&self, file: &File, payload: &mut Vec<u8>) -> Option<()> {
        payload.resize(self.frame.payload_bytes, 0);
        file.read_exact_at(payload, self.payload_at).ok().filter(|()| self.frame.matches(payload))
    }

    fn json(&self, file: &File) -> Option<String> {
        let mut payload = Vec::new();
        self.read(file, &mut payload)?;
        String::from_utf8(zstd::bulk::decompress(&payload, self.frame.count as usize).ok()?).ok()
    }
}

pub fn read(file: File) -> Result<Contents, Error> {
    let mut signature = [0; SIGNATURE_BYTES];
    file.read_exact_at(&mut signature, 0).map_err(|_| Error::CutOff)?;
    if let Some(version) = Bytes(&signature[MAGIC.len()..]).u32().filter(|&version| version != VERSION) {
        return Err(Error::Unsupported(format!("it has format version {version}, and this memlat reads {VERSION}")));
    }
    let file_bytes = file.metadata()?.len();
    let (blocks, mut damaged) = locate_blocks(&file, file_bytes)?;
    let of_kind = |kind| blocks.iter().filter(move |block| block.frame.kind == Some(kind));
    let is_finished = of_kind(Kind::End).next().is_some();
    let total = |kind| of_kind(kind).map(|block| u64::from(block.frame.count)).sum::<u64>();
    limits::EXPANDED_BYTES.check(total(Kind::Header) + total(Kind::Notes), file_bytes)?;

    let headers: Vec<Option<Header>> =
        of_kind(Kind::Header).take(2).map(|block| serde_json::from_str(&block.json(&file)?).ok()).collect();
    let note_blocks = read_notes(&file, file_bytes, &of_kind(Kind::Notes).collect::<Vec<_>>())?;
    damaged += headers.iter().filter(|header| header.is_none()).count() as u64;
    damaged += note_blocks.iter().filter(|notes| notes.is_none()).count() as u64;
    let missing = if damaged > 0 { Error::Damaged("both copies of its header are unreadable") } else { Error::CutOff };
    let header = headers.into_iter().flatten().next().ok_or(missing)?;
    check_header(&header)?;

    let mut notes: Vec<Sideband> = note_blocks.into_iter().flatten().flatten().collect();
    if damaged > 0 {
        notes.push(Sideband::Defect { text: format!("{} could not be read", counted(damaged, "damaged block")) });
    }
    if !is_finished {
        let text = "the file has no end: it is cut off, or the recorder was killed or is still running".to_owned();
        notes.push(Sideband::Defect { text });
    }
    let blocks: Vec<Located> = blocks.into_iter().filter(|block| block.frame.kind == Some(Kind::Samples)).collect();
    let samples = blocks.iter().map(|block| block.frame.count).collect();
    Ok(Contents { header, notes, store: Box::new(MlatStore { file, blocks, samples }) })
}

/// Each block's notes, or `None` for a damaged one.
fn read_notes(file: &File, file_bytes: u64, blocks: &[&Located]) -> Result<Vec<Option<Vec<Sideband>>>, Error> {
    let found = AtomicU64::new(0);
    let read = |block: &&Located| {
        let Some(json) = block.json(file) else { return Ok(None) };
        let lines = json.lines().count() as u64;
        limits::EXPANDED_NOTES.check(found.fetch_add(lines, Ordering::Relaxed) + lines, file_bytes)?;
        Ok(json.lines().map(|line| serde_json::from_str(line).ok()).collect())
    };
    blocks.par_iter().map(read).collect()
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
        let Some(frame) = Frame::read(&frame) else {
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
        let is_frame = |bytes: &[u8]| bytes.starts_with(MARK) && Frame::read(bytes).is_some();
        if let Some(offset) = window[..loaded].windows(FRAME_BYTES).position(is_frame) {
            return Ok(Some(from + offset as u64));
        }
        if loaded < SEARCH_BYTES {
            return Ok(None);
        }
        from += (SEARCH_BYTES - FRAME_BYTES) as u64;
    }
}

struct MlatStore {
    file: File,
    blocks: Vec<Located>,
    samples: Vec<u32>,
}

impl Store for MlatStore {
    fn chunks(&self) -> &[u32] {
        &self.samples
    }

    fn reader(&self) -> Box<dyn ChunkReader + '_> {
        Box::new(Reader {
            store: self,
            payload: Vec::new(),
            zstd: Decompressor::default(),
            columns: Columns::STORED.iter().map(|_| Unpacked::default()).collect(),
            frames: Unpacked::default(),
            batch: Batch::default(),
        })
    }
}

struct Reader<'a> {
    store: &'a MlatStore,
    payload: Vec<u8>,
    zstd: Decompressor<'static>,
    columns: Vec<Unpacked>,
    frames: Unpacked,
    batch: Batch,
}

impl Reader<'_> {
    /// Decompresses the wanted columns and steps over the others.
    fn load(&mut self, rows: usize, columns: Columns) -> Option<()> {
        let mut payload = Bytes(&self.payload);
        for column in Columns::STORED.iter() {
            let mut packed = Bytes(payload.sized()?);
            if columns.contains(column) {
                packed.u32().filter(|&count| count as usize == rows)?;
                self.columns[column as usize].load(&mut packed, rows, &mut self.zstd)?;
                self.columns[column as usize].confine(column.range());
            }
        }
        if columns.contains(Column::StackDepth) {
            let mut packed = Bytes(payload.sized()?);
            let count =
                packed.u32().map(|count| count as usize).filter(|&count| count <= rows * limits::STACK_FRAMES)?;
            self.frames.load(&mut packed, count, &mut self.zstd)?;
        }
        Some(())
    }
}

impl ChunkReader for Reader<'_> {
    fn read(&mut self, chunk: usize, columns: Columns, each: &mut dyn FnMut(&mut Batch)) -> Option<()> {
        let block = &self.store.blocks[chunk];
        let rows = block.frame.count as usize;
        block.read(&self.store.file, &mut self.payload)?;
        self.load(rows, columns)?;
        for start in (0..rows).step_by(Batch::ROWS) {
            let batch = &mut self.batch;
            batch.len = Batch::ROWS.min(rows - start);
            for column in columns.stored().iter() {
                self.columns[column as usize].take(batch.len, &mut batch[column]);
            }
            if columns.contains(Column::StackDepth) {
                let frames = batch[Column::StackDepth].iter().sum::<u64>();
                self.frames.take(frames as usize, &mut batch.frames);
                if batch.frames.len() as u64 != frames {
                    batch.frames.clear();
                    batch[Column::StackDepth].fill(0);
                }
            }
            each(batch);
        }
        Some(())
    }
}
