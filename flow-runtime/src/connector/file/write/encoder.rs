//! A format as a sink's encoder, for rows that all go to one file or that are split among partitions.

use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

use crate::connector::file::FileOptions;
use crate::connector::output::{BatchSizeHint, Encoded, Encoder};
use crate::error::Error;
use crate::format::{EncodedChunk, FileKind, FormatEncoder, Partitioner};
use crate::size::batch_bytes;

/// Fewer rows than these make a poor row group or compressed frame, so they wait for more of their partition.
const SMALLEST_CHUNK: BatchSizeHint = BatchSizeHint { rows: 8 << 10, bytes: 512 << 10 };
/// Rows that are spread over up to this many partitions are encoded side by side, and written with no file closed.
pub(super) const MAX_OPEN_PARTS: usize = 32;

pub(in crate::connector) struct FileEncoder {
    pub(super) format: FormatEncoder,
    partitioner: Option<Partitioner>,
    /// The stream or state that is written.
    name: String,
}

/// What the encoder makes of some rows: those of each directory, which is empty text where there are no partitions.
pub(in crate::connector) struct EncodedParts(pub(super) Vec<(String, PartRows)>);

pub(super) enum PartRows {
    Encoded(EncodedChunk),
    TooFew(RecordBatch),
}

impl FileEncoder {
    pub(in crate::connector) fn open(
        name: &str,
        kind: FileKind,
        schema: &Schema,
        options: &FileOptions,
    ) -> Result<Arc<Self>, Error> {
        let columns = &options.partition_by;
        let partitioner = (!columns.is_empty()).then(|| Partitioner::new(schema, columns)).transpose();
        let partitioner =
            partitioner.map_err(|reason| Error::Usage(format!("cannot partition `{name}`: {reason}")))?;
        let schema = partitioner.as_ref().map_or(schema, |partitioner| &partitioner.rest);
        let format = FormatEncoder::new(kind, schema, &options.text, options.parquet_compression)
            .map_err(|reason| Error::Usage(format!("cannot write {}: {reason}", kind.extension())))?;
        Ok(Arc::new(Self { format, partitioner, name: name.to_owned() }))
    }

    pub(super) fn is_partitioned(&self) -> bool {
        self.partitioner.is_some()
    }

    pub(super) fn encode_rows(&self, batches: &[RecordBatch]) -> Result<EncodedChunk, Error> {
        self.format
            .encode_rows(batches)
            .map_err(|error| Error::Failed(format!("cannot encode rows: {error}")))
    }

    pub(in crate::connector) fn encode_parts(&self, batches: &[RecordBatch]) -> Result<EncodedParts, Error> {
        if batches.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(EncodedParts(Vec::new()));
        }
        let Some(partitioner) = &self.partitioner else {
            return Ok(EncodedParts(vec![(String::new(), PartRows::Encoded(self.encode_rows(batches)?))]));
        };
        let refuse = |reason| Error::Failed(format!("cannot partition `{}`: {reason}", self.name));
        let parts = partitioner.split(batches).map_err(refuse)?.into_iter().map(|(directory, rows)| {
            if rows.num_rows() < SMALLEST_CHUNK.rows && batch_bytes(&rows) < SMALLEST_CHUNK.bytes {
                return Ok((directory, PartRows::TooFew(rows)));
            }
            Ok((directory, PartRows::Encoded(self.encode_rows(&[rows])?)))
        });
        parts.collect::<Result<_, _>>().map(EncodedParts)
    }
}

impl Encoder for FileEncoder {
    fn batch_size(&self) -> BatchSizeHint {
        let BatchSizeHint { rows, bytes } = SMALLEST_CHUNK;
        match self.format {
            _ if self.is_partitioned() => {
                BatchSizeHint { rows: rows * MAX_OPEN_PARTS, bytes: bytes * MAX_OPEN_PARTS }
            }
            FormatEncoder::Parquet(_) => BatchSizeHint { rows: 64 << 10, bytes: 8 << 20 },
            _ => SMALLEST_CHUNK,
        }
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error> {
        Ok(Box::new(self.encode_parts(batches)?))
    }
}

impl From<Encoded> for EncodedParts {
    fn from(encoded: Encoded) -> Self {
        *encoded.downcast().expect("a sink is given what its own encoder made")
    }
}
