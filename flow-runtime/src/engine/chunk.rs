//! Rows on their way between computations.
//!
//! A [`Chunk`] is never split or copied to be shared out. Steps refer to ranges of it, and each shard reads the
//! rows that it owns in place.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave_record_batch;
use flow_core::spec::KeySchema;

use super::keys::Keys;
use super::lineage::{Lineage, RowRef};
use super::plan::Plan;
use crate::error::Error;
use crate::handler::call::{Envelope, Rows};

pub(super) struct Chunk {
    pub batch: RecordBatch,
    pub event_times: ScalarBuffer<u64>,
    pub lineage: Lineage,
    /// One for each consumer that has handlers.
    routes: Vec<Routed>,
}

/// A chunk as one consumer sees it.
pub(super) struct Routed {
    node: usize,
    pub rows: Rows,
    /// Empty if the consumer has no use for them.
    pub keys: Keys,
    /// By shard, ascending.
    picks: Vec<Vec<u32>>,
}

/// Consecutive rows of a chunk that belong to one step.
#[derive(Clone)]
pub(super) struct Run {
    /// Counted from the start of the round.
    pub step: usize,
    pub stream: usize,
    pub chunk: Arc<Chunk>,
    pub rows: Range<u32>,
}

impl Chunk {
    pub(super) fn new(batch: RecordBatch, event_times: ScalarBuffer<u64>, lineage: Lineage) -> Self {
        Self { batch, event_times, lineage, routes: Vec::new() }
    }

    /// The given rows of other chunks, which keep their ids.
    pub(super) fn gather(parents: Vec<Arc<Self>>, rows: Vec<RowRef>) -> Result<Self, Error> {
        let batches: Vec<_> = parents.iter().map(|parent| &parent.batch).collect();
        let picks: Vec<_> = rows.iter().map(|row| (row.chunk as usize, row.row as usize)).collect();
        let event_times = picks.iter().map(|&(chunk, row)| parents[chunk].event_times[row]).collect();
        Ok(Self::new(interleave(&batches, &picks)?, event_times, Lineage::Same { parents, rows }))
    }

    /// The rows of some runs as one chunk.
    pub(super) fn concatenate<'a>(
        runs: impl IntoIterator<Item = (&'a Arc<Self>, Range<u32>)>,
    ) -> Result<Self, Error> {
        let (mut parents, mut rows) = (Vec::new(), Vec::new());
        for (chunk, range) in runs {
            rows.extend(range.map(|row| RowRef { chunk: parents.len() as u32, row }));
            parents.push(chunk.clone());
        }
        Self::gather(parents, rows)
    }

    /// Works out which shard of each of these consumers owns each row.
    pub(super) fn routed(mut self, plan: &Plan, consumers: &[usize]) -> Result<Arc<Self>, Error> {
        for &number in consumers {
            let node = &plan.nodes[number];
            if node.program.is_none() {
                continue;
            }
            let (keys, picks) = if node.is_keyed() || node.shards > 1 {
                if let Some(column) = node.codec.misfit(self.batch.schema_ref()) {
                    return Err(Error::Failed(format!(
                        "`{}` groups by `{column}`, which its input lacks or has with another type; give the \
                         stream a schema in the spec, so that the input is read as that",
                        node.spec.id
                    )));
                }
                let keys = node.codec.encode(&self.batch);
                let picks = keys.split(node.shards);
                (keys, picks)
            } else {
                (Keys::default(), vec![(0..self.len()).collect()])
            };
            self.routes.push(Routed { node: number, rows: Rows::new(self.batch.clone()), keys, picks });
        }
        Ok(Arc::new(self))
    }

    pub(super) fn len(&self) -> u32 {
        self.batch.num_rows() as u32
    }

    pub(super) fn route(&self, node: usize) -> &Routed {
        self.routes.iter().find(|route| route.node == node).expect("a chunk is routed to every consumer")
    }
}

impl Routed {
    /// The rows in the range that a shard owns.
    pub(super) fn picks(&self, shard: usize, rows: &Range<u32>) -> &[u32] {
        let picks = &self.picks[shard];
        &picks[picks.partition_point(|&row| row < rows.start)..picks.partition_point(|&row| row < rows.end)]
    }
}

impl Run {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn event_times(&self) -> &[u64] {
        &self.chunk.event_times[self.rows.start as usize..self.rows.end as usize]
    }

    pub(super) fn batch(&self) -> RecordBatch {
        self.chunk.batch.slice(self.rows.start as usize, self.len())
    }

    /// Takes in `next`, if it starts where this ends.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let adjoins = Arc::ptr_eq(&self.chunk, &next.chunk) && self.rows.end == next.rows.start;
        if adjoins {
            self.rows.end = next.rows.end;
        }
        adjoins
    }
}

/// What a handler can ask about a chunk's rows.
pub(super) struct Enveloped<'a> {
    pub chunk: &'a Chunk,
    pub key: &'a KeySchema,
}

impl Envelope for Enveloped<'_> {
    fn id(&self, row: usize) -> String {
        self.chunk.id(row)
    }

    fn system_time(&self, row: usize) -> u64 {
        self.chunk.system_time(row)
    }

    fn key(&self, row: usize) -> RecordBatch {
        whole_key(self.key, &self.chunk.batch, row)
    }

    fn locate(&self, row: usize) -> Option<String> {
        self.chunk.locate(row)
    }
}

/// A row's key with its computed columns, or without them if one cannot be computed.
pub(super) fn whole_key(key: &KeySchema, rows: &RecordBatch, row: usize) -> RecordBatch {
    let row = rows.slice(row, 1);
    key.complete(&row).unwrap_or_else(|_| {
        let plain: Vec<_> =
            key.columns.iter().filter_map(|it| row.schema_ref().index_of(&it.column.name).ok()).collect();
        row.project(&plain).unwrap_or(row)
    })
}

/// The rows `(batch, row)`, in that order. There is at least one batch.
pub(super) fn interleave(batches: &[&RecordBatch], picks: &[(usize, usize)]) -> Result<RecordBatch, Error> {
    let schema = batches[0].schema();
    let gathered = if schema.fields().is_empty() {
        RecordBatch::try_new_with_options(
            schema,
            Vec::new(),
            &RecordBatchOptions::new().with_row_count(Some(picks.len())),
        )
    } else if batches.iter().any(|batch| batch.schema_ref().fields() != schema.fields()) {
        return Err(Error::Failed(
            "the files of one input have different columns; give the stream a schema in the spec".to_owned(),
        ));
    } else {
        interleave_record_batch(batches, picks)
    };
    gathered.map_err(|error| Error::Failed(format!("cannot put rows into one batch: {error}")))
}

/// How many rows make a batch that stays in the cache, given the size of some.
pub(super) fn rows_per_batch(bytes: usize, rows: usize) -> usize {
    ((1 << 20) / (bytes / rows.max(1) + 1)).clamp(1, 8192)
}
