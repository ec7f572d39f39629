//! Reads perf.data: its header, then one pass that finds the records, then samples chunk by chunk.

mod container;
mod description;
mod events;
mod features;
mod first_pass;
mod index;
mod spool;
mod store;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use description::Description;
use events::RecordedEvent;
use features::Features;
use first_pass::UnindexedStore;
use index::{Index, Stripes};
use spool::Spool;
use store::PerfStore;

use crate::Error;
use crate::format::decode::{Decoder, Homes};
use crate::format::store::{Contents, FirstPass};
use crate::model::header::{Header, Source};
use crate::model::quantity::counted;
use crate::model::sideband::Sideband;

pub const MAGIC: &[u8] = b"PERFILE2";
/// The file that holds the header, where a recording is a folder.
pub const FOLDER_HEAD: &str = "data";

/// Whether these first bytes are of perf's pipe mode, whose header holds only its own size.
pub fn is_stream(prefix: &[u8]) -> bool {
    prefix.strip_prefix(MAGIC) == Some(&16_u64.to_le_bytes())
}

/// Reads pipe mode, from just after its header.
pub fn read_stream<T>(input: impl Read, first_pass: FirstPass<T>) -> Result<(Contents, Option<T>), Error> {
    let mut description = Description::default();
    let mut spool = Spool::new()?;
    spool.add(input, &mut description)?;
    read_spool(spool, description, first_pass)
}

pub fn read<T>(file: File, first_pass: FirstPass<T>) -> Result<(Contents, Option<T>), Error> {
    let (records, description) = container::read(&file)?;
    read_records(file, records, description, first_pass)
}

/// Reads the folder that `perf record --threads` or `--kcore` writes: a usual file named `data`, and more records in
/// `data.0`, `data.1` and so on.
pub fn read_folder<T>(folder: &Path, first_pass: FirstPass<T>) -> Result<(Contents, Option<T>), Error> {
    let head = File::open(folder.join(FOLDER_HEAD))?;
    let (records, mut description) = container::read(&head)?;
    let mut spool = Spool::new()?;
    spool.add_part(&head, records, &mut description)?;
    let mut numbers: Vec<u32> = Vec::new();
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        numbers.extend(name.to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok()));
    }
    numbers.sort_unstable();
    if !numbers.iter().copied().eq(0..numbers.len() as u32) {
        description.defects.push("some of the folder's numbered files are missing".to_owned());
    }
    for number in numbers {
        spool.add(File::open(folder.join(format!("{FOLDER_HEAD}.{number}")))?, &mut description)?;
    }
    read_spool(spool, description, first_pass)
}

fn read_spool<T>(
    spool: Spool,
    description: Description,
    first_pass: FirstPass<T>,
) -> Result<(Contents, Option<T>), Error> {
    let (file, records) = spool.finish()?;
    read_records(file, records, description, first_pass)
}

fn read_records<T>(
    file: File,
    records: Range<u64>,
    mut description: Description,
    first_pass: FirstPass<T>,
) -> Result<(Contents, Option<T>), Error> {
    let Description { events, features, .. } = &mut description;
    events::describe(events, features);
    let Some((likely_source, likely_kept)) = events::choose(events, &vec![true; events.len()]) else {
        return Err(events::no_memory_samples(events));
    };
    let formats: Vec<_> = events.iter().map(|event| event.format).collect();
    let mut decoder = Decoder::new(&formats, Homes::new(&features.topology, || features.physical_memory.clone()));
    for (index, event) in events.iter().enumerate() {
        event.ids.iter().for_each(|&id| decoder.add_id(id, index));
    }

    let stripes = Arc::new(Stripes::new(file.try_clone()?, records.clone(), decoder.clone(), events.len()));
    let (mut answer, mut cpus_known_early) = (None, Vec::new());
    if let Some(query) = first_pass {
        cpus_known_early = stripes.leading_cpus_of_ids()?;
        cpus_known_early.iter().for_each(|&(id, cpu)| decoder.set_cpu(id, cpu));
        let header = header(&description, likely_source, &likely_kept);
        let store = Box::new(UnindexedStore::new(stripes.clone(), decoder.clone(), likely_kept.clone()));
        answer = query(Contents { header, sideband: Vec::new(), store });
    }
    let stripes = Arc::into_inner(stripes).expect("the query has dropped its store");
    let (index, was_visited) = stripes.into_index()?;
    if index.saw_compressed {
        let mut spool = Spool::new()?;
        spool.add_part(&file, records, &mut description)?;
        return read_spool(spool, description, first_pass);
    }

    let chosen = events::choose(&description.events, &index.has_memory_samples);
    let kept_the_same = chosen.is_some_and(|(source, kept)| {
        let mut sampled = index.chunks.iter().flat_map(|chunk| &chunk.samples).map(|&(event, _)| event as usize);
        source == likely_source && sampled.all(|event| kept[event] == likely_kept[event])
    });
    let answer = answer.filter(|_| was_visited && kept_the_same && cpus_known_early == index.cpus_of_ids);
    index.cpus_of_ids.iter().for_each(|&(id, cpu)| decoder.set_cpu(id, cpu));
    Ok((assemble(file, records, description, decoder, index)?, answer))
}

/// All but the start, which only the samples tell.
fn header(Description { events, features, .. }: &Description, source: Source, kept: &[bool]) -> Header {
    let kept_events = || events.iter().zip(kept).filter(|(_, is_kept)| **is_kept).map(|(event, _)| event);
    Header {
        source,
        events: kept_events().map(RecordedEvent::info).collect(),
        ldlat: kept_events().find_map(RecordedEvent::ldlat),
        sampled_kernel: kept_events().any(|event| !event.excludes_kernel),
        from_perf: true,
        target: features.command_line.clone(),
        host: features.host.clone(),
        kernel: features.kernel.clone(),
        processor: features.processor.clone(),
        topology: features.topology.clone(),
        ..Header::default()
    }
}

fn assemble(
    file: File,
    records: Range<u64>,
    mut description: Description,
    decoder: Decoder,
    mut index: Index,
) -> Result<Contents, Error> {
    let mut defects = std::mem::take(&mut description.defects);
    let events = &description.events;
    if index.end < records.end && defects.is_empty() {
        defects.push(format!("the last {} are not readable records", counted(records.end - index.end, "byte")));
    }
    if index.unreadable > 0 {
        defects.push(format!("{} did not match any event", counted(index.unreadable, "sample")));
    }
    let Some((source, kept)) = events::choose(events, &index.has_memory_samples) else {
        return Err(if index.chunks.is_empty() && !defects.is_empty() {
            Error::CutOff
        } else {
            events::no_memory_samples(events)
        });
    };
    let header = Header { start: index.times.map(|(first, _)| first), ..header(&description, source, &kept) };
    let mut sideband = std::mem::take(&mut index.sideband);
    sideband.extend(description.features.build_ids);
    sideband.extend(index.times.map(|(_, time)| Sideband::Clock { time }));
    sideband.extend(defects.into_iter().map(|text| Sideband::Defect { text }));
    Ok(Contents { header, sideband, store: Box::new(PerfStore::new(file, decoder, index.chunks, kept)) })
}

#[cfg(test)]
mod tests;
