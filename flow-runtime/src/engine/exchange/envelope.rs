//! What a handler can ask about a row besides its columns.

use arrow::array::RecordBatch;
use flow_core::spec::KeySchema;

use super::chunk::Chunk;
use crate::error::ErrorLocation;
use crate::operator::Envelope;

/// What a handler can ask about a chunk's rows.
pub(crate) struct MessageEnvelope<'a> {
    pub chunk: &'a Chunk,
    pub key: &'a KeySchema,
}

impl Envelope for MessageEnvelope<'_> {
    fn id(&self, row: usize) -> String {
        self.chunk.id(row)
    }

    fn system_time(&self, row: usize) -> u64 {
        self.chunk.system_time(row)
    }

    fn key(&self, row: usize) -> RecordBatch {
        whole_key(self.key, &self.chunk.batch, row)
    }

    fn locate(&self, row: usize) -> Option<ErrorLocation> {
        self.chunk.locate(row)
    }
}

/// What a handler can ask about timers or visits.
pub(crate) struct KeyEnvelope<'a> {
    pub keys: &'a RecordBatch,
    pub key: &'a KeySchema,
    pub id: &'a (dyn Fn(usize) -> String + Sync),
    pub now: u64,
}

impl Envelope for KeyEnvelope<'_> {
    fn id(&self, row: usize) -> String {
        (self.id)(row)
    }

    fn system_time(&self, _: usize) -> u64 {
        self.now
    }

    fn key(&self, row: usize) -> RecordBatch {
        whole_key(self.key, self.keys, row)
    }
}

/// A row's key with its computed columns, or without them if one cannot be computed.
fn whole_key(key: &KeySchema, rows: &RecordBatch, row: usize) -> RecordBatch {
    let row = rows.slice(row, 1);
    key.complete(&row).unwrap_or_else(|_| {
        let plain: Vec<_> =
            key.columns.iter().filter_map(|it| row.schema_ref().index_of(&it.column.name).ok()).collect();
        row.project(&plain).unwrap_or(row)
    })
}
