//! Copies piped or compressed records to a plain temporary file, which can then be read in parallel.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use zstd::stream::raw::{Decoder, Operation};

use super::{Description, RecordedEvent, features};
use crate::Error;
use crate::format::bytes::{self, Bytes, c_string};
use crate::format::decode::record::{self, RecordHeader};
use crate::model::limits;

const UPDATE_NAME: u64 = 2;
const INFLATE_BYTES: usize = 1 << 18;

/// Plain records in an unnamed file.
pub struct Spool {
    out: BufWriter<File>,
}

fn in_temp(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot spool it to TMPDIR: {error}"))
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self { out: BufWriter::with_capacity(INFLATE_BYTES, tempfile::tempfile().map_err(in_temp)?) })
    }

    /// Adds the records in a part of a file.
    pub fn add_part(
        &mut self,
        mut file: &File,
        records: Range<u64>,
        description: &mut Description,
    ) -> Result<(), Error> {
        file.seek(SeekFrom::Start(records.start))?;
        self.add(file.take(records.end - records.start), description)
    }

    /// Adds one stream of records. Those that describe the recording go to `description`.
    pub fn add(&mut self, input: impl Read, description: &mut Description) -> Result<(), Error> {
        let mut input = BufReader::with_capacity(INFLATE_BYTES, input);
        let mut inflater = Inflater { zstd: Decoder::new()?, pending: Vec::new(), stored: 0, expanded: 0, sideband: 0 };
        let mut record = Vec::new();
        let defect = loop {
            if input.fill_buf()?.is_empty() {
                break (!inflater.pending.is_empty()).then_some("the compressed data is cut off");
            }
            let Some(header) = read_record(&mut input, &mut record)? else {
                break Some("the last record is cut off or damaged");
            };
            let mut body = Bytes(&record[RecordHeader::BYTES..]);
            let is_valid = match header.kind {
                record::COMPRESSED => inflater.inflate(body.0, &mut self.out)?,
                record::COMPRESSED2 => match body.u64().and_then(|length| body.take(length)) {
                    Some(data) => inflater.inflate(data, &mut self.out)?,
                    None => false,
                },
                record::ATTR => event(body).map(|event| description.add_event(event)).transpose()?.is_some(),
                record::FEATURE | record::BUILD_ID | record::EVENT_UPDATE => describe(&record, description).is_some(),
                record::AUXTRACE | record::TRACING_DATA => {
                    let trailing = record::trailing_bytes(&record) as u64;
                    io::copy(&mut input.by_ref().take(trailing), &mut io::sink())? == trailing
                }
                _ => self.out.write_all(&record).map(|()| true).map_err(in_temp)?,
            };
            if !is_valid {
                break Some("a record is damaged, and what follows it could not be read");
            }
        };
        if description.events.is_empty() && defect.is_some() {
            return Err(Error::CutOff);
        }
        description.defects.extend(defect.map(str::to_owned));
        Ok(())
    }

    /// The file and the range of its records.
    pub fn finish(self) -> io::Result<(File, Range<u64>)> {
        let file = self.out.into_inner().map_err(|error| in_temp(error.into_error()))?;
        let length = file.metadata()?.len();
        Ok((file, 0..length))
    }
}

fn read_record(input: &mut impl Read, record: &mut Vec<u8>) -> io::Result<Option<RecordHeader>> {
    let mut extend_to = |record: &mut Vec<u8>, from: usize, to: usize| {
        record.resize(to, 0);
        match input.read_exact(&mut record[from..]) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            result => result.map(|()| true),
        }
    };
    let has_header = extend_to(record, 0, RecordHeader::BYTES)?;
    let Some(header) = RecordHeader::read(record).filter(|header| has_header && header.size >= RecordHeader::BYTES)
    else {
        return Ok(None);
    };
    Ok(extend_to(record, RecordHeader::BYTES, header.size)?.then_some(header))
}

/// An attr, which states its own size, followed by ids.
fn event(mut body: Bytes) -> Option<RecordedEvent> {
    let attr_bytes = Bytes(body.0.get(4..)?).u32()?;
    Some(RecordedEvent::new(body.take(attr_bytes)?, bytes::words(body.0).collect()))
}

fn describe(record: &[u8], Description { features, .. }: &mut Description) -> Option<()> {
    let (header, mut body) = RecordHeader::split(record)?;
    match (header.kind, body.u64()?) {
        (record::BUILD_ID, _) => features.build_ids(Bytes(record))?,
        // perf closes the list with an empty feature, whose number a later version may have given a meaning.
        (record::FEATURE, _) if body.0.is_empty() => {}
        // A few bytes can list every CPU, so repeats would cost far more time than they take room.
        (record::FEATURE, feature) if !features.seen.insert(feature) => {}
        (record::FEATURE, feature) => features::parser(feature).map_or(Some(()), |parse| parse(features, body))?,
        (_, UPDATE_NAME) => drop(features.event_names_by_id.insert(body.u64()?, c_string(body.0))),
        _ => {}
    }
    Some(())
}

/// perf's compressed records are pieces of one zstd stream, and a record inside can straddle two of them.
struct Inflater {
    zstd: Decoder<'static>,
    /// Decompressed bytes that are not yet a whole record.
    pending: Vec<u8>,
    /// The bytes that went in and came out, and the records among those that may become side-band records.
    stored: u64,
    expanded: u64,
    sideband: u64,
}

impl Inflater {
    /// Returns whether the data was valid.
    fn inflate(&mut self, mut data: &[u8], out: &mut impl Write) -> Result<bool, Error> {
        self.stored += data.len() as u64;
        loop {
            let kept = self.pending.len();
            self.pending.reserve(INFLATE_BYTES);
            let mut input = zstd::stream::raw::InBuffer::around(data);
            let mut output = zstd::stream::raw::OutBuffer::around_pos(&mut self.pending, kept);
            if self.zstd.run(&mut input, &mut output).is_err() {
                return Ok(false);
            }
            data = &data[input.pos()..];
            let is_drained = self.pending.len() < self.pending.capacity();
            self.expanded += (self.pending.len() - kept) as u64;
            limits::EXPANDED_BYTES.check(self.expanded, self.stored)?;

            let mut whole = 0;
            while let Some(header) = RecordHeader::read(&self.pending[whole..]) {
                // Only the kernel's records are ever compressed.
                if header.size < RecordHeader::BYTES || header.kind >= record::ATTR {
                    return Ok(false);
                }
                if whole + header.size > self.pending.len() {
                    break;
                }
                whole += header.size;
                self.sideband += u64::from(header.kind != record::SAMPLE);
            }
            limits::EXPANDED_SIDEBAND.check(self.sideband, self.stored)?;
            out.write_all(&self.pending[..whole])?;
            self.pending.drain(..whole);
            if data.is_empty() && is_drained {
                return Ok(true);
            }
        }
    }
}
