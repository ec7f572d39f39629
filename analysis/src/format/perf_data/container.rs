//! The header of a perf.data file, and the sections that it points to.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::{Description, RecordedEvent};
use crate::Error;
use crate::format::bytes::{self, Bytes};
use crate::model::limits;
use crate::model::quantity;

const HEADER_BYTES: u64 = 104;
/// Each attr is followed by the place of its ids.
const SECTION_BYTES: usize = 16;

struct HeaderSections<'a> {
    file: &'a File,
    file_bytes: u64,
    /// Real sections do not overlap, so together they are no larger than the file.
    budget: u64,
}

impl HeaderSections<'_> {
    fn read(&mut self, section: Range<u64>) -> Result<Vec<u8>, Error> {
        let length = section.end - section.start;
        if section.end > self.file_bytes {
            return Err(Error::CutOff);
        }
        if length > limits::BLOCK_BYTES as u64 {
            return Err(Error::TooLarge(format!(
                "a section of its header is larger than {}",
                quantity::size(limits::BLOCK_BYTES as u64)
            )));
        }
        self.budget = self.budget.checked_sub(length).ok_or(Error::Damaged("its header's sections overlap"))?;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, section.start)?;
        Ok(bytes)
    }
}

fn section(bytes: &mut Bytes) -> Result<Range<u64>, Error> {
    let (start, length) = bytes.u64().zip(bytes.u64()).ok_or(Error::CutOff)?;
    Ok(start..start.saturating_add(length))
}

/// Where the records lie, and what the header says about them.
pub fn read(file: &File) -> Result<(Range<u64>, Description), Error> {
    let file_bytes = file.metadata()?.len();
    let mut sections = HeaderSections { file, file_bytes, budget: file_bytes };
    let header = sections.read(0..HEADER_BYTES)?;
    let mut header = Bytes(&header[16..]);
    let entry_bytes = header.u64().ok_or(Error::CutOff)? as usize;
    let (attrs, records, _event_types) = (section(&mut header)?, section(&mut header)?, section(&mut header)?);
    if entry_bytes <= SECTION_BYTES {
        return Err(Error::Damaged("its header gives no size for an event"));
    }

    let mut description = Description::default();
    for entry in sections.read(attrs)?.chunks_exact(entry_bytes) {
        let (attr, ids) = entry.split_at(entry_bytes - SECTION_BYTES);
        let ids = sections.read(section(&mut Bytes(ids))?)?;
        description.add_event(RecordedEvent::new(attr, bytes::words(&ids).collect()))?;
    }
    if records.start > file_bytes {
        return Err(Error::CutOff);
    }
    // perf fills in the size and appends the features only when it ends.
    if records.is_empty() || records.end > file_bytes {
        let cause = if records.is_empty() { "perf did not finish the file" } else { "the file is cut off" };
        description.defects.push(format!("{cause}, so its last samples and its topology are missing"));
        return Ok((records.start..file_bytes, description));
    }
    if read_features(&mut sections, header.0, records.end, &mut description).is_err() {
        description
            .defects
            .push("the description of the machine at the end of the file is cut off or damaged".to_owned());
    }
    Ok((records, description))
}

fn read_features(
    sections: &mut HeaderSections,
    bitmap: &[u8],
    at: u64,
    description: &mut Description,
) -> Result<(), Error> {
    let present: Vec<usize> = (0..bitmap.len() * 8).filter(|bit| bitmap[bit / 8] >> (bit % 8) & 1 == 1).collect();
    let table = sections.read(at..at + (present.len() * SECTION_BYTES) as u64)?;
    let mut table = Bytes(&table);
    for feature in present {
        let place = section(&mut table)?;
        if let Some(parse) = super::features::parser(feature as u64) {
            parse(&mut description.features, Bytes(&sections.read(place)?)).ok_or(Error::CutOff)?;
        } else if place.end > sections.file_bytes {
            return Err(Error::CutOff);
        }
    }
    Ok(())
}
