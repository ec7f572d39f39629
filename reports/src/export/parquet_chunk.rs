//! Encodes one column of one row group.
//!
//! A name is a number in a batch already, so its place in the dictionary is found by that number. The `parquet` crate's
//! column writers would hash and compare its text for every row, which takes most of an export's time.

use bytes::Bytes;
use foldhash::HashMap;
use memlat_analysis::model::name::Names;
use memlat_analysis::model::sample::Column;
use memlat_analysis::query::Part;
use memlat_analysis::query::table::Value;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

/// These hardly repeat, so they get no dictionary.
const SCATTERED: [Column; 5] = [Column::Elapsed, Column::Address, Column::Page, Column::Line, Column::Offset];
const ZSTD_LEVEL: i32 = 1;

pub struct ColumnChunk {
    part: Part,
    /// For each row, whether it has a value.
    is_known: Vec<bool>,
    /// In the plain encoding: the known values, or the dictionary.
    values: Vec<u8>,
    /// Each known row's place in the dictionary.
    codes: Vec<u32>,
    code_of_raw: HashMap<u64, Option<u32>>,
    code_of_value: HashMap<Vec<u8>, u32>,
}

impl ColumnChunk {
    pub fn new(part: &Part) -> Self {
        let (code_of_raw, code_of_value) = Default::default();
        Self { part: *part, is_known: Vec::new(), values: Vec::new(), codes: Vec::new(), code_of_raw, code_of_value }
    }

    pub fn is_empty(&self) -> bool {
        self.is_known.is_empty()
    }

    /// Adds values of the part's batch column.
    pub fn extend(&mut self, raw: impl Iterator<Item = u64>, names: &Names) {
        let part = self.part;
        let value = |raw| part.value(raw, names);
        if SCATTERED.contains(&self.part.column) {
            return self.is_known.extend(raw.map(|raw| push_plain(&mut self.values, &value(raw))));
        }
        let mut enter = |raw| {
            let (mut plain, next) = (Vec::new(), self.code_of_value.len() as u32);
            push_plain(&mut plain, &value(raw)).then(|| {
                *self.code_of_value.entry(plain).or_insert_with_key(|plain| {
                    self.values.extend(plain);
                    next
                })
            })
        };
        self.is_known.extend(raw.map(|raw| {
            let code = self.code_of_raw.get(&raw).copied();
            let code = code.unwrap_or_else(|| *self.code_of_raw.entry(raw).or_insert(enter(raw)));
            self.codes.extend(code);
            code.is_some()
        }));
    }

    /// The pages, and what the file's footer must say about them.
    pub fn finish(self, descriptor: &ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let (rows, entries) = (self.is_known.len(), self.code_of_value.len() as u32);
        let mut levels = run_header(rows);
        levels.extend(self.is_known.chunks(8).map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit))));
        let mut data = [&(levels.len() as u32).to_le_bytes(), &levels[..]].concat();

        let mut buffer = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut buffer);
        let mut write = |plain: &[u8], page: &dyn Fn(Bytes) -> Page| {
            pages.write_page(CompressedPage::new(page(zstd::bulk::compress(plain, ZSTD_LEVEL)?.into()), plain.len()))
        };
        let (encoding, dictionary) = if entries == 0 {
            data.extend(&self.values);
            (Encoding::PLAIN, None)
        } else {
            push_codes(&mut data, &self.codes, entries);
            let page =
                |buf| Page::DictionaryPage { buf, num_values: entries, encoding: Encoding::PLAIN, is_sorted: false };
            (Encoding::RLE_DICTIONARY, Some(write(&self.values, &page)?))
        };
        let data = write(&data, &|buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;

        let bytes = Bytes::from(buffer.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(descriptor.clone())
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(
                dictionary.iter().chain([&data]).map(|page| page.uncompressed_size as i64).sum(),
            )
            .set_dictionary_page_offset(dictionary.map(|page| page.offset as i64))
            .set_data_page_offset(data.offset as i64)
            .build()?;
        let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        Ok((
            bytes,
            ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index },
        ))
    }
}

/// Returns whether the value is known.
#[inline]
fn push_plain(out: &mut Vec<u8>, value: &Value) -> bool {
    match value {
        Value::Int(number) | Value::Hex(number) => out.extend(number.to_le_bytes()),
        Value::Float(number) => out.extend(number.to_le_bytes()),
        Value::Text(text) => out.extend((text.len() as u32).to_le_bytes().into_iter().chain(text.bytes())),
        _ => return false,
    }
    true
}

/// Codes in whole bytes, which need no shifting; the compressor takes out the spare bits.
fn push_codes(out: &mut Vec<u8>, codes: &[u32], entries: u32) {
    let width = (entries.ilog2() / 8 + 1).next_power_of_two() as usize;
    out.push(8 * width as u8);
    out.extend(run_header(codes.len()));
    let end = out.len() + codes.len().next_multiple_of(8) * width;
    match width {
        1 => out.extend(codes.iter().map(|&code| code as u8)),
        2 => out.extend(codes.iter().flat_map(|&code| (code as u16).to_le_bytes())),
        _ => out.extend(codes.iter().flat_map(|code| code.to_le_bytes())),
    }
    out.resize(end, 0);
}

/// The start of one bit-packed run: its number of groups of eight, with the lowest bit set, as a varint.
fn run_header(values: usize) -> Vec<u8> {
    let header = values.div_ceil(8) << 1 | 1;
    let last = header.ilog2() / 7;
    (0..=last).map(|at| (header >> (7 * at)) as u8 & 0x7f | u8::from(at < last) << 7).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use memlat_analysis::query::Key;
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::record::RowAccessor;
    use parquet::schema::parser::parse_message_type;

    use super::*;

    /// What the crate's own reader makes of a chunk.
    fn read_back(part: &Part, raw: &[u64]) -> Vec<Option<i64>> {
        let schema = Arc::new(parse_message_type("message m { optional int64 value; }").unwrap());
        let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
        let mut chunk = ColumnChunk::new(part);
        raw.chunks(999).for_each(|batch| chunk.extend(batch.iter().copied(), &Names::default()));
        let (bytes, closed) = chunk.finish(&file.schema_descr().column(0)).unwrap();
        let mut group = file.next_row_group().unwrap();
        group.append_column(&bytes, closed).unwrap();
        group.close().unwrap();
        let reader = SerializedFileReader::new(Bytes::from(file.into_inner().unwrap())).unwrap();
        reader.get_row_iter(None).unwrap().map(|row| row.unwrap().get_long(0).ok()).collect()
    }

    #[test]
    fn values_and_nulls_survive_with_any_size_of_dictionary() {
        let [_, latency, _, address, _] = Key::SAMPLE_PARTS;
        for (rows, distinct) in [(1, 1), (9, 1), (13, 2), (513, 256), (600, 258), (65_536, 70_000), (70_001, 70_000)] {
            let raw: Vec<u64> = (0..rows).map(|row| row % distinct).collect();
            let expected: Vec<_> = raw.iter().map(|&raw| (raw > 0).then_some(raw as i64)).collect();
            assert!(read_back(&latency, &raw) == expected && read_back(&address, &raw) == expected, "{rows} rows");
        }
    }
}
