//! A format as a sink's encoder.

use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

use crate::connector::file::FileOptions;
use crate::connector::output::{BatchSizeHint, Encoded, Encoder};
use crate::error::Error;
use crate::format::{EncodedChunk, FileKind, FormatEncoder};

impl Encoder for FormatEncoder {
    fn batch_size(&self) -> BatchSizeHint {
        match self {
            Self::Parquet(_) => BatchSizeHint { rows: 64 << 10, bytes: 8 << 20 },
            _ => BatchSizeHint { rows: 8 << 10, bytes: 512 << 10 },
        }
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error> {
        let has_rows = batches.iter().any(|batch| batch.num_rows() > 0);
        let chunk = has_rows.then(|| self.encode_rows(batches)).transpose();
        Ok(Box::new(chunk.map_err(|error| Error::Failed(format!("cannot encode rows: {error}")))?))
    }
}

pub(super) fn open_encoder(
    kind: FileKind,
    schema: &Schema,
    options: &FileOptions,
) -> Result<Arc<FormatEncoder>, Error> {
    let refuse = |reason| Error::Usage(format!("cannot write {}: {reason}", kind.extension()));
    FormatEncoder::new(kind, schema, &options.text, options.parquet_compression).map(Arc::new).map_err(refuse)
}

/// Takes out what [`Encoder::encode`] made, unless it had no rows.
pub(super) fn chunk_of(encoded: Encoded) -> Option<EncodedChunk> {
    *encoded.downcast().expect("a sink is given what its own encoder made")
}
