//! The two halves of writing a format: encoding chunks in parallel, and joining them into a file.

use std::io::{self, BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use flow_core::schema::Schema;
use parquet::file::writer::SerializedFileWriter;

#[cfg(feature = "avro")]
use super::avro::{AvroEncoder, container};
use super::cells::likely_size;
use super::kind::{Compression, FileKind, Format};
use super::open_printer;
use super::options::{ParquetCompression, TextOptions};
use super::parquet::write::{ParquetEncoder, RowGroup, append};
use super::syntax::Printer;

pub(crate) enum FormatEncoder {
    Text(Box<dyn Printer>, Option<Compression>),
    Parquet(ParquetEncoder),
    ArrowFile(SchemaRef),
    ArrowStream(SchemaRef),
    #[cfg(feature = "avro")]
    Avro(AvroEncoder),
}

pub(crate) enum EncodedChunk {
    Bytes(Vec<u8>),
    RowGroup(RowGroup),
    Batches(Vec<RecordBatch>),
}

pub(crate) enum FormatWriter<W: Write + Send> {
    Bytes(W),
    Parquet(Box<SerializedFileWriter<W>>),
    ArrowFile(Box<FileWriter<BufWriter<W>>>),
    ArrowStream(Box<StreamWriter<BufWriter<W>>>),
}

impl FormatEncoder {
    pub(crate) fn new(
        kind: FileKind,
        schema: &Schema,
        options: &TextOptions,
        codec: ParquetCompression,
    ) -> Result<Self, String> {
        match kind.format {
            Format::Text(format) => Ok(Self::Text(open_printer(format, schema, options)?, kind.compression)),
            _ if kind.compression.is_some() => {
                Err("only text formats take gzip or zstd; drop that ending".to_owned())
            }
            Format::Parquet => ParquetEncoder::new(schema.to_stored_arrow(), codec)
                .map(Self::Parquet)
                .map_err(|reason| format!("{reason}; choose jsonl, yson or arrow")),
            Format::ArrowFile => Ok(Self::ArrowFile(schema.to_stored_arrow())),
            Format::ArrowStream => Ok(Self::ArrowStream(schema.to_stored_arrow())),
            #[cfg(feature = "avro")]
            Format::Avro => AvroEncoder::new(schema).map(Self::Avro),
            #[cfg(not(feature = "avro"))]
            Format::Avro => Err(super::WITHOUT_AVRO.to_owned()),
        }
    }

    /// Begins a file.
    pub(crate) fn writer<W: Write + Send>(&self, mut out: W) -> io::Result<FormatWriter<W>> {
        Ok(match self {
            Self::Text(printer, compression) => {
                out.write_all(&compress(printer.header(), *compression)?)?;
                FormatWriter::Bytes(out)
            }
            #[cfg(feature = "avro")]
            Self::Avro(encoder) => {
                out.write_all(&container::header(encoder))?;
                FormatWriter::Bytes(out)
            }
            Self::Parquet(encoder) => FormatWriter::Parquet(Box::new(encoder.writer(out).map_err(into_io)?)),
            Self::ArrowFile(schema) => {
                FormatWriter::ArrowFile(Box::new(FileWriter::try_new_buffered(out, schema).map_err(into_io)?))
            }
            Self::ArrowStream(schema) => FormatWriter::ArrowStream(Box::new(
                StreamWriter::try_new_buffered(out, schema).map_err(into_io)?,
            )),
        })
    }

    pub(crate) fn encode_rows(&self, batches: &[RecordBatch]) -> io::Result<EncodedChunk> {
        Ok(match self {
            Self::Text(printer, compression) => {
                let mut text = Vec::with_capacity(batches.iter().map(likely_size).sum());
                for batch in batches {
                    printer.print(batch, &mut text).map_err(io::Error::other)?;
                }
                EncodedChunk::Bytes(compress(text, *compression)?)
            }
            #[cfg(feature = "avro")]
            Self::Avro(encoder) => EncodedChunk::Bytes(container::block(encoder, batches)?),
            Self::Parquet(encoder) => EncodedChunk::RowGroup(encoder.encode(batches).map_err(into_io)?),
            Self::ArrowFile(_) | Self::ArrowStream(_) => EncodedChunk::Batches(batches.to_vec()),
        })
    }
}

/// Each chunk is a member or frame of its own, so that chunks are compressed in parallel.
fn compress(text: Vec<u8>, compression: Option<Compression>) -> io::Result<Vec<u8>> {
    match compression {
        None => Ok(text),
        Some(Compression::Gzip) => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
            encoder.write_all(&text)?;
            encoder.finish()
        }
        Some(Compression::Zstd) => {
            let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
            compressor.include_checksum(true)?;
            compressor.compress(&text)
        }
    }
}

impl<W: Write + Send> FormatWriter<W> {
    pub(crate) fn write(&mut self, chunk: EncodedChunk) -> io::Result<()> {
        match (self, chunk) {
            (Self::Bytes(out), EncodedChunk::Bytes(bytes)) => out.write_all(&bytes),
            (Self::Parquet(writer), EncodedChunk::RowGroup(group)) => append(writer, group).map_err(into_io),
            (Self::ArrowFile(writer), EncodedChunk::Batches(batches)) => {
                batches.iter().try_for_each(|batch| writer.write(batch)).map_err(into_io)
            }
            (Self::ArrowStream(writer), EncodedChunk::Batches(batches)) => {
                batches.iter().try_for_each(|batch| writer.write(batch)).map_err(into_io)
            }
            _ => unreachable!("a writer and its chunks come from one codec"),
        }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Bytes(out) => out.flush(),
            Self::Parquet(writer) => writer.flush(),
            Self::ArrowFile(writer) => writer.flush().map_err(into_io),
            Self::ArrowStream(writer) => writer.flush().map_err(into_io),
        }
    }

    /// Writes any footer.
    pub(crate) fn finish(self) -> io::Result<W> {
        let buffered = match self {
            Self::Bytes(out) => return Ok(out),
            Self::Parquet(writer) => return writer.into_inner().map_err(into_io),
            Self::ArrowFile(writer) => writer.into_inner(),
            Self::ArrowStream(writer) => writer.into_inner(),
        };
        buffered.map_err(into_io)?.into_inner().map_err(io::IntoInnerError::into_error)
    }
}

/// The error of the system, if that is what a library's error wraps.
fn into_io(error: impl std::error::Error + Send + Sync + 'static) -> io::Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
        None => io::Error::other(error),
    }
}
