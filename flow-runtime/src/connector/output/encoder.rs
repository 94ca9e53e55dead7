//! The two halves of writing a format: encoding chunks in parallel, and joining them into a file.

use std::io::{self, BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use flow_core::schema::Schema;
use parquet::file::writer::SerializedFileWriter;

use super::into_io;
use super::parquet::{ParquetCodec, RowGroup, append};
use crate::connector::FileOptions;
use crate::connector::format::{Compression, Format, Kind, Printer, open_printer};
use crate::connector::sink::{Appetite, Encoded, Encoder};
use crate::error::Error;

pub(super) enum Codec {
    Text(Box<dyn Printer>, Option<Compression>),
    Parquet(ParquetCodec),
    ArrowFile(SchemaRef),
    ArrowStream(SchemaRef),
}

pub(super) enum Chunk {
    Bytes(Vec<u8>),
    RowGroup(RowGroup),
    Batches(Vec<RecordBatch>),
}

pub(super) enum Writer<W: Write + Send> {
    Bytes(W),
    Parquet(Box<SerializedFileWriter<W>>),
    ArrowFile(Box<FileWriter<BufWriter<W>>>),
    ArrowStream(Box<StreamWriter<BufWriter<W>>>),
}

impl Codec {
    pub(super) fn new(kind: Kind, schema: &Schema, options: &FileOptions) -> Result<Self, Error> {
        let extension = kind.extension();
        let refuse = |reason: &str| Err(Error::Usage(format!("cannot write {extension}: {reason}")));
        match kind.format {
            Format::Text(format) => match open_printer(format, schema, options) {
                Ok(printer) => Ok(Self::Text(printer, kind.compression)),
                Err(reason) => refuse(&reason),
            },
            _ if kind.compression.is_some() => {
                refuse("only text formats take gzip or zstd; drop that ending")
            }
            Format::Parquet => match ParquetCodec::new(schema.to_stored_arrow()) {
                Ok(codec) => Ok(Self::Parquet(codec)),
                Err(reason) => refuse(&format!("{reason}; choose jsonl, yson or arrow")),
            },
            Format::ArrowFile => Ok(Self::ArrowFile(schema.to_stored_arrow())),
            Format::ArrowStream => Ok(Self::ArrowStream(schema.to_stored_arrow())),
        }
    }

    /// What [`Encoder::encode`] made, unless it had no rows.
    pub(super) fn chunk(encoded: Encoded) -> Option<Chunk> {
        *encoded.downcast().expect("a sink is given what its own encoder made")
    }

    /// Begins a file.
    pub(super) fn writer<W: Write + Send>(&self, mut out: W) -> io::Result<Writer<W>> {
        Ok(match self {
            Self::Text(printer, compression) => {
                out.write_all(&compress(printer.header(), *compression)?)?;
                Writer::Bytes(out)
            }
            Self::Parquet(codec) => Writer::Parquet(Box::new(codec.writer(out).map_err(into_io)?)),
            Self::ArrowFile(schema) => {
                Writer::ArrowFile(Box::new(FileWriter::try_new_buffered(out, schema).map_err(into_io)?))
            }
            Self::ArrowStream(schema) => {
                Writer::ArrowStream(Box::new(StreamWriter::try_new_buffered(out, schema).map_err(into_io)?))
            }
        })
    }

    fn encode_rows(&self, batches: &[RecordBatch]) -> io::Result<Chunk> {
        Ok(match self {
            Self::Text(printer, compression) => {
                let mut text = Vec::new();
                for batch in batches {
                    printer.print(batch, &mut text).map_err(io::Error::other)?;
                }
                Chunk::Bytes(compress(text, *compression)?)
            }
            Self::Parquet(codec) => Chunk::RowGroup(codec.encode(batches).map_err(into_io)?),
            Self::ArrowFile(_) | Self::ArrowStream(_) => Chunk::Batches(batches.to_vec()),
        })
    }
}

impl Encoder for Codec {
    fn appetite(&self) -> Appetite {
        match self {
            Self::Parquet(_) => Appetite { rows: 64 << 10, bytes: 8 << 20 },
            _ => Appetite { rows: 8 << 10, bytes: 512 << 10 },
        }
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error> {
        let has_rows = batches.iter().any(|batch| batch.num_rows() > 0);
        let chunk = has_rows.then(|| self.encode_rows(batches)).transpose();
        Ok(Box::new(chunk.map_err(|error| Error::Failed(format!("cannot encode rows: {error}")))?))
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

impl<W: Write + Send> Writer<W> {
    pub(super) fn write(&mut self, chunk: Chunk) -> io::Result<()> {
        match (self, chunk) {
            (Self::Bytes(out), Chunk::Bytes(bytes)) => out.write_all(&bytes),
            (Self::Parquet(writer), Chunk::RowGroup(group)) => append(writer, group).map_err(into_io),
            (Self::ArrowFile(writer), Chunk::Batches(batches)) => {
                batches.iter().try_for_each(|batch| writer.write(batch)).map_err(into_io)
            }
            (Self::ArrowStream(writer), Chunk::Batches(batches)) => {
                batches.iter().try_for_each(|batch| writer.write(batch)).map_err(into_io)
            }
            _ => unreachable!("a writer and its chunks come from one codec"),
        }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Bytes(out) => out.flush(),
            Self::Parquet(writer) => writer.flush(),
            Self::ArrowFile(writer) => writer.flush().map_err(into_io),
            Self::ArrowStream(writer) => writer.flush().map_err(into_io),
        }
    }

    /// Writes any footer.
    pub(super) fn finish(self) -> io::Result<W> {
        let buffered = match self {
            Self::Bytes(out) => return Ok(out),
            Self::Parquet(writer) => return writer.into_inner().map_err(into_io),
            Self::ArrowFile(writer) => writer.into_inner(),
            Self::ArrowStream(writer) => writer.into_inner(),
        };
        buffered.map_err(into_io)?.into_inner().map_err(io::IntoInnerError::into_error)
    }
}
