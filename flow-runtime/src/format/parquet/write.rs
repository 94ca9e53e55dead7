//! Encodes Parquet a row group at a time, with settings chosen from each group's values.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use foldhash::HashSet;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, TypePtr};

use crate::format::options::ParquetCompression;

/// A sample is this many runs of this many neighbours, so that it shows repeats both near and far.
const RUNS: usize = 32;
/// Snappy finds repeats within blocks of this size.
const SAMPLE_BYTES: usize = 64 << 10;
/// A page this small is still in the cache when it is compressed.
const PAGE_BYTES: usize = 192 << 10;

pub(crate) type RowGroup = Vec<ArrowColumnChunk>;

pub(crate) struct ParquetEncoder {
    schema: SchemaRef,
    root: TypePtr,
    compression: Compression,
}

impl ParquetEncoder {
    pub(crate) fn new(schema: SchemaRef, codec: ParquetCompression) -> Result<Self, String> {
        if schema.fields().is_empty() {
            return Err("the rows have no columns".to_owned());
        }
        // Coercion gives the parts of lists and maps the names that Parquet's specification asks for.
        let converted = ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema);
        let root = converted.map_err(|error| error.to_string())?.root_schema_ptr();
        let compression = match codec {
            ParquetCompression::None => Compression::UNCOMPRESSED,
            ParquetCompression::Snappy => Compression::SNAPPY,
            ParquetCompression::Zstd => Compression::ZSTD(Default::default()),
            ParquetCompression::Gzip => Compression::GZIP(Default::default()),
            ParquetCompression::Lz4 => Compression::LZ4_RAW,
            ParquetCompression::Brotli => Compression::BROTLI(Default::default()),
        };
        Ok(Self { schema, root, compression })
    }

    pub(crate) fn writer<W: Write + Send>(&self, out: W) -> Result<SerializedFileWriter<W>> {
        let mut properties = base_properties().build();
        add_encoded_arrow_schema_to_metadata(&self.schema, &mut properties);
        SerializedFileWriter::new(out, Arc::clone(&self.root), Arc::new(properties))
    }

    pub(crate) fn encode(&self, batches: &[RecordBatch]) -> Result<RowGroup> {
        // Column writers take their settings from a file writer, so each group has one that writes nowhere.
        let properties = Arc::new(self.properties_for(batches));
        let settings = SerializedFileWriter::new(io::sink(), Arc::clone(&self.root), properties)?;
        let factory = ArrowRowGroupWriterFactory::try_new(&settings, Arc::clone(&self.schema))?;
        let mut writers = factory.create_column_writers(0)?;
        for batch in batches {
            let mut writers = writers.iter_mut();
            for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
                for (leaf, writer) in compute_leaves(field, column)?.iter().zip(&mut writers) {
                    writer.write(leaf)?;
                }
            }
        }
        writers.into_iter().map(|writer| writer.close()).collect()
    }

    fn properties_for(&self, batches: &[RecordBatch]) -> WriterProperties {
        let mut properties = base_properties().set_compression(self.compression);
        let Some(batch) = batches.iter().max_by_key(|batch| batch.num_rows()) else {
            return properties.build();
        };
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            let data = column.to_data();
            let is_bytes = matches!(data.data_type(), DataType::Utf8 | DataType::Binary);
            let value = |row: usize| match (data.data_type(), data.data_type().primitive_width()) {
                (DataType::Utf8, _) => Some(column.as_string::<i32>().value(row).as_bytes()),
                (DataType::Binary, _) => Some(column.as_binary::<i32>().value(row)),
                (_, Some(width)) => data.buffers()[0].get((data.offset() + row) * width..)?.get(..width),
                _ => None,
            };
            let sample: Vec<_> =
                sample_rows(data.len()).filter(|&row| data.is_valid(row)).filter_map(value).collect();
            if sample.iter().collect::<HashSet<_>>().len() * 100 > sample.len() * 97 {
                let path = ColumnPath::from(field.name().as_str());
                // The other codecs also shorten text that has no repeats, such as hexadecimal digits.
                if is_bytes && self.compression == Compression::SNAPPY && !is_worth_compressing(&sample) {
                    properties = properties.set_column_compression(path.clone(), Compression::UNCOMPRESSED);
                }
                properties = properties.set_column_dictionary_enabled(path.clone(), false);
                // The bounds of scattered strings are the same in every group, and so let a reader skip none.
                if is_bytes && !sample.is_sorted() {
                    properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
                }
            }
        }
        properties.build()
    }
}

/// Row groups are small, so bounds for each page would add little to those for the group.
fn base_properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_offset_index_disabled(true)
}

/// Compressing is the larger part of writing, and costs every reader too. Ids, hashes and ciphertext gain next to
/// nothing from it.
fn is_worth_compressing(sample: &[&[u8]]) -> bool {
    let mut page = Vec::new();
    for value in sample {
        let value = &value[..value.len().min(SAMPLE_BYTES)];
        page.extend((value.len() as u32).to_le_bytes());
        page.extend_from_slice(value);
        if page.len() >= SAMPLE_BYTES {
            break;
        }
    }
    snap::raw::Encoder::new().compress_vec(&page).is_ok_and(|packed| packed.len() * 10 < page.len() * 9)
}

fn sample_rows(rows: usize) -> impl Iterator<Item = usize> {
    let stride = rows.div_ceil(RUNS).max(RUNS);
    (0..rows).step_by(stride).flat_map(move |start| start..rows.min(start + RUNS))
}

pub(crate) fn append<W: Write + Send>(writer: &mut SerializedFileWriter<W>, group: RowGroup) -> Result<()> {
    let mut row_group = writer.next_row_group()?;
    for chunk in group {
        chunk.append_to_row_group(&mut row_group)?;
    }
    row_group.close().map(drop)
}
