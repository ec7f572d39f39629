//! One typed row of Parquet for each sample. Row groups are encoded in parallel, then joined in order.

use std::io::{self, Write};
use std::sync::Arc;

use itertools::Itertools;
use memlat_analysis::query::{Key, Part, Scan, ValueKind};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::parquet_chunk::ColumnChunk;

/// Every selected sample, of every operation.
pub fn parquet(out: &mut (dyn Write + Send), scan: &Scan) -> io::Result<()> {
    write(out, scan).map_err(|error| match error {
        // A closed pipe and a full disk must stay recognisable.
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    })
}

fn write(out: &mut (dyn Write + Send), scan: &Scan) -> Result<()> {
    let (parts, columns) = Key::parts_of_samples();
    let schema =
        Arc::new(parse_message_type(&format!("message samples {{{}}}", parts.iter().map(declaration).join("")))?);
    let mut file = SerializedFileWriter::new(out, schema, Arc::new(properties(scan)))?;
    let descriptors = file.schema_descr().columns().to_vec();
    scan.in_order(
        columns,
        || parts.iter().map(ColumnChunk::new).collect_vec(),
        |chunks, batch, rows| {
            for (part, chunk) in parts.iter().zip(chunks) {
                let column = &batch[part.column];
                chunk.extend(rows.iter().map(|&row| column[row as usize]), scan.names);
            }
        },
        |chunks| {
            let filled = chunks.into_iter().zip(&descriptors).filter(|(chunk, _)| !chunk.is_empty());
            filled.map(|(chunk, descriptor)| chunk.finish(descriptor)).collect()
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

fn properties(scan: &Scan) -> WriterProperties {
    let header = scan.recordings.first().map(|recording| &recording.header);
    let facts = [
        ("memlat.source", header.map(|header| header.source.to_string())),
        ("memlat.ldlat", header.and_then(|header| Some(header.ldlat?.to_string()))),
        (
            "memlat.latency",
            header.and_then(|header| Some(crate::wording::latency::meaning(header.latency_kind()?).to_owned())),
        ),
    ];
    let facts = facts.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key.to_owned(), value?)));
    WriterProperties::builder().set_key_value_metadata(Some(facts.collect())).build()
}
