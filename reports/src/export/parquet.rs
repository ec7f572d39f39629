//! One typed row of Parquet for each sample. Row groups are encoded in parallel, then joined in order.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use itertools::Itertools;
use memlat_analysis::query::{Part, Scan, ValueKind};
use memlat_analysis::table::Value;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

/// Every selected sample, of every operation.
pub fn parquet(out: &mut (dyn Write + Send), scan: &Scan) -> io::Result<()> {
    write(out, scan).map_err(|error| match error {
        // A closed pipe and a full disk must stay recognisable.
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    })
}

fn write(out: &mut (dyn Write + Send), scan: &Scan) -> Result<()> {
    let (parts, columns) = Part::of_samples();
    let schema =
        Arc::new(parse_message_type(&format!("message samples {{{}}}", parts.iter().map(declaration).join("")))?);
    let (descriptors, properties) = (SchemaDescriptor::new(schema.clone()), Arc::new(properties(scan, &parts)));
    let mut file = SerializedFileWriter::new(out, schema, properties.clone())?;
    scan.in_order(
        columns,
        || vec![Vec::new(); parts.len()],
        |raw: &mut Vec<Vec<u64>>, batch, rows| {
            for (part, raw) in parts.iter().zip(raw) {
                let column = &batch[part.column];
                raw.extend(rows.iter().map(|&row| column[row as usize]));
            }
        },
        |raw| {
            let filled = itertools::izip!(&parts, descriptors.columns(), raw).filter(|(.., raw)| !raw.is_empty());
            filled.map(|(part, descriptor, raw)| encode(part, &raw, descriptor, &properties)).collect()
        },
        |chunks: Result<Vec<_>>| {
            let chunks = chunks?;
            if chunks.is_empty() {
                return Ok(());
            }
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
            group.close().map(drop)
        },
    )?;
    file.close().map(drop)
}

fn declaration(part: &Part) -> String {
    let (physical, logical) = match part.kind() {
        ValueKind::Int => ("int64", ""),
        ValueKind::Hex => ("int64", "(INTEGER(64, false))"),
        ValueKind::Float => ("double", ""),
        ValueKind::Text => ("binary", "(STRING)"),
    };
    format!("optional {physical} {} {logical};", part.name)
}

fn properties(scan: &Scan, parts: &[Part]) -> WriterProperties {
    let header = scan.recordings.first().map(|recording| &recording.header);
    let facts = [
        ("memlat.source", header.map(|header| header.source.to_string())),
        ("memlat.ldlat", header.and_then(|header| Some(header.ldlat?.to_string()))),
        ("memlat.latency", header.and_then(|header| Some(header.latency_meaning()?.to_owned()))),
    ];
    let facts = facts.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key.to_owned(), value?)));
    let general = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        // The footer is kept until the end, so it gets nothing per page.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_key_value_metadata(Some(facts.collect()));
    // These hardly repeat, so a dictionary would be built only to be given up.
    let scattered = parts.iter().filter(|part| ["time", "address", "page", "line"].contains(&part.name));
    let plain = scattered.fold(general, |properties, part| {
        properties
            .set_column_dictionary_enabled(part.name.into(), false)
            .set_column_encoding(part.name.into(), Encoding::PLAIN)
    });
    plain.build()
}

/// One column of one row group.
fn encode(
    part: &Part,
    raw: &[u64],
    descriptor: &ColumnDescPtr,
    properties: &WriterPropertiesPtr,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut buffer = TrackedWrite::new(Vec::new());
    let mut writer =
        get_column_writer(descriptor.clone(), properties.clone(), Box::new(SerializedPageWriter::new(&mut buffer)));
    match &mut writer {
        ColumnWriter::Int64ColumnWriter(writer) => {
            let (values, levels) = known(raw, |raw| match (part.value)(raw) {
                Value::Int(number) | Value::Hex(number) => Some(number as i64),
                _ => None,
            });
            writer.write_batch(&values, Some(&levels), None)?
        }
        ColumnWriter::DoubleColumnWriter(writer) => {
            let (values, levels) =
                known(raw, |raw| if let Value::Float(number) = (part.value)(raw) { Some(number) } else { None });
            writer.write_batch(&values, Some(&levels), None)?
        }
        ColumnWriter::ByteArrayColumnWriter(writer) => {
            let mut texts = HashMap::default();
            let text =
                |raw| if let Value::Text(text) = (part.value)(raw) { Some(ByteArray::from(&*text)) } else { None };
            let (values, levels) = known(raw, |raw| texts.entry(raw).or_insert_with(|| text(raw)).clone());
            writer.write_batch(&values, Some(&levels), None)?
        }
        _ => unreachable!("the schema has no other type"),
    };
    let closed = writer.close()?;
    Ok((buffer.into_inner()?.into(), closed))
}

/// The values that are known, and for each row 1 if it has one.
fn known<T>(raw: &[u64], mut value: impl FnMut(u64) -> Option<T>) -> (Vec<T>, Vec<i16>) {
    let mut values = Vec::with_capacity(raw.len());
    let levels = raw.iter().map(|&raw| value(raw).map(|value| values.push(value)).is_some().into()).collect();
    (values, levels)
}
