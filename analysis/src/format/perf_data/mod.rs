//! Reads perf.data: its header, then one pass that finds the records, then samples chunk by chunk.

mod container;
mod events;
mod features;
mod index;
mod spool;
mod store;

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use events::Event;
use features::Features;
use index::Index;
use store::PerfStore;

use crate::Error;
use crate::format::decode::{Decoder, Homes};
use crate::format::store::Contents;
use crate::model::header::Header;
use crate::model::quantity::counted;
use crate::model::sideband::Sideband;

pub const MAGIC: &[u8] = b"PERFILE2";

/// What perf says about a recording, in a file's header or among a stream's records.
#[derive(Default)]
struct Description {
    events: Vec<Event>,
    features: Features,
    defects: Vec<String>,
}

/// Whether these first bytes are of perf's pipe mode, whose header holds only its own size.
pub fn is_stream(prefix: &[u8]) -> bool {
    prefix.strip_prefix(MAGIC) == Some(&16_u64.to_le_bytes())
}

/// Reads pipe mode, from just after its header.
pub fn read_stream(input: impl Read) -> Result<Contents, Error> {
    let mut description = Description::default();
    let (file, records) = spool::spool(BufReader::with_capacity(1 << 18, input), &mut description)?;
    read_records(file, records, description)
}

pub fn read(file: File) -> Result<Contents, Error> {
    let (records, description) = container::read(&file)?;
    read_records(file, records, description)
}

fn read_records(mut file: File, records: Range<u64>, mut description: Description) -> Result<Contents, Error> {
    let Description { events, features, .. } = &mut description;
    events::describe(events, features);
    if events.iter().all(|event| event.source.is_none()) {
        return Err(events::no_memory_samples(events));
    }
    let formats: Vec<_> = events.iter().map(|event| event.format).collect();
    let mut decoder = Decoder::new(&formats, Homes::new(&features.topology, || features.physical_memory.clone()));
    for (index, event) in events.iter().enumerate() {
        event.ids.iter().for_each(|&id| decoder.add_id(id, index));
    }
    let index = Index::build(&file, records.clone(), &decoder, events.len())?;
    if index.saw_compressed {
        file.seek(SeekFrom::Start(records.start))?;
        let (file, records) = spool::spool(BufReader::new(file.take(records.end - records.start)), &mut description)?;
        return read_records(file, records, description);
    }
    index.cpus_of_ids.iter().for_each(|&(id, cpu)| decoder.set_cpu(id, cpu));
    assemble(file, records, description, decoder, index)
}

fn assemble(
    file: File,
    records: Range<u64>,
    Description { events, features, mut defects }: Description,
    decoder: Decoder,
    mut index: Index,
) -> Result<Contents, Error> {
    if index.end < records.end && defects.is_empty() {
        defects.push(format!("the last {} are not readable records", counted(records.end - index.end, "byte")));
    }
    if index.unreadable > 0 {
        defects.push(format!("{} did not match any event", counted(index.unreadable, "sample")));
    }
    let Some((source, kept)) = events::choose(&events, &index.has_memory_samples) else {
        return Err(if index.chunks.is_empty() && !defects.is_empty() {
            Error::CutOff
        } else {
            events::no_memory_samples(&events)
        });
    };
    let kept_events = || events.iter().zip(&kept).filter(|(_, is_kept)| **is_kept).map(|(event, _)| event);
    let header = Header {
        source,
        events: kept_events().map(Event::info).collect(),
        ldlat: kept_events().find_map(Event::ldlat),
        sampled_kernel: kept_events().any(|event| !event.excludes_kernel),
        from_perf: true,
        target: features.command_line,
        start: index.times.map(|(first, _)| first),
        host: features.host,
        kernel: features.kernel,
        processor: features.processor,
        topology: features.topology,
        ..Header::default()
    };
    let mut notes = std::mem::take(&mut index.notes);
    notes.extend(features.build_ids);
    notes.extend(index.times.map(|(_, time)| Sideband::Clock { time }));
    notes.extend(defects.into_iter().map(|text| Sideband::Defect { text }));
    Ok(Contents { header, notes, store: Box::new(PerfStore::new(file, decoder, index.chunks, kept)) })
}

#[cfg(test)]
mod tests;
