//! A batch of rows with their event times, their origin and their routes.
//!
//! A [`Chunk`] is never split or copied to be shared out. Steps refer to ranges of it, and each shard reads the
//! rows that it owns in place.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, StringArray};
use arrow::buffer::ScalarBuffer;

use crate::connector::input::Origin;
use crate::engine::batch::interleave;
use crate::engine::graph::Plan;
use crate::engine::ids::{NodeId, StreamId};
use crate::engine::store::RowKeys;
use crate::error::Error;
use crate::operator::{IdSuffix, InputRows};

pub(crate) struct Chunk {
    pub batch: RecordBatch,
    pub event_times: ScalarBuffer<u64>,
    pub lineage: Lineage,
    /// Whether the event times are known to ascend. The planning thread then need not read them all.
    is_in_time_order: bool,
    /// There is one for each consumer that has handlers.
    routes: Vec<ChunkRoute>,
}

/// Where the rows of a chunk came from.
pub(crate) enum Lineage {
    Records(RecordLineage),
    /// The rows are those of other chunks.
    Same {
        parents: Vec<Arc<Chunk>>,
        rows: Vec<RowRef>,
    },
    /// Each row is the only child of the parent's row that comes `offset` later.
    Copied {
        stream: Arc<str>,
        parent: Arc<Chunk>,
        offset: u32,
    },
    /// Each row has one parent, and a number among its children in this stream or else a suffix.
    Swift {
        stream: Arc<str>,
        parents: Vec<Arc<Chunk>>,
        rows: Vec<(RowRef, u32)>,
        suffixes: BTreeMap<u32, IdSuffix>,
    },
    /// Each row has a step, and a number among that step's rows of the stream.
    Transform {
        stream: Arc<str>,
        spans: Vec<NumberedSpan>,
        now: u64,
    },
    /// The rows have waited in a checkpoint, which keeps this much of their origin.
    Stored {
        stream: Arc<str>,
        ids: StringArray,
        system_times: ScalarBuffer<u64>,
    },
}

/// Rows of one step that have consecutive numbers. A chunk's spans ascend, and each reaches to the next one's first row.
pub(crate) struct NumberedSpan {
    pub first_row: u32,
    pub step: u64,
    pub first_number: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct RowRef {
    pub chunk: u32,
    pub row: u32,
}

/// Consecutive records of a partition.
pub(crate) struct RecordLineage {
    pub stream: Arc<str>,
    /// The partition's number in its source.
    pub partition: u64,
    /// How many records come before, known once all earlier pieces are decoded, and how many more in the piece.
    pub before: (Arc<OnceLock<u64>>, u64),
    pub origin: Arc<dyn Origin>,
    pub read_at: u64,
}

/// A chunk as one consumer sees it.
pub(crate) struct ChunkRoute {
    node: NodeId,
    pub rows: InputRows,
    /// They are left out if the consumer has no use for them.
    pub keys: RowKeys,
    /// The rows that each shard owns, ascending. A stateless map has no such lists.
    picks: Vec<Vec<u32>>,
}

/// Consecutive rows of a chunk that belong to one step.
#[derive(Clone)]
pub(crate) struct StepRows {
    /// It is counted from the start of the round.
    pub step: usize,
    pub stream: StreamId,
    pub chunk: Arc<Chunk>,
    pub rows: Range<u32>,
}

impl Chunk {
    pub(crate) fn new(batch: RecordBatch, event_times: ScalarBuffer<u64>, lineage: Lineage) -> Self {
        Self { batch, event_times, lineage, is_in_time_order: false, routes: Vec::new() }
    }

    /// The given rows of other chunks, which keep their ids.
    pub(crate) fn gather(parents: Vec<Arc<Self>>, rows: Vec<RowRef>) -> Result<Self, Error> {
        let batches: Vec<_> = parents.iter().map(|parent| &parent.batch).collect();
        let picks: Vec<_> = rows.iter().map(|row| (row.chunk as usize, row.row as usize)).collect();
        let event_times = picks.iter().map(|&(chunk, row)| parents[chunk].event_times[row]).collect();
        Ok(Self::new(interleave(&batches, &picks)?, event_times, Lineage::Same { parents, rows }))
    }

    /// Some ranges of rows as one chunk.
    pub(crate) fn concatenate<'a>(
        ranges: impl IntoIterator<Item = (&'a Arc<Self>, Range<u32>)>,
    ) -> Result<Self, Error> {
        let (mut parents, mut rows) = (Vec::new(), Vec::new());
        for (chunk, range) in ranges {
            rows.extend(range.map(|row| RowRef { chunk: parents.len() as u32, row }));
            parents.push(chunk.clone());
        }
        Self::gather(parents, rows)
    }

    /// Works out which shard of each of these consumers owns each row.
    pub(crate) fn routed(mut self, plan: &Plan, consumers: &[NodeId]) -> Result<Arc<Self>, Error> {
        self.is_in_time_order = self.event_times.is_sorted();
        for &number in consumers {
            let node = &plan.nodes[number];
            let Some(program) = &node.program else { continue };
            let rows = program.with_key_columns(self.stream(), &self.batch);
            let (keys, picks) = if node.spec.is_map {
                // Any shard may handle any row, so rows are shared out only when a round is known.
                (RowKeys::Same(0), Vec::new())
            } else if node.is_keyed() || node.shards > 1 {
                if let Some(column) = node.layout.codec.misfit(rows.schema_ref()) {
                    return Err(Error::Failed(format!(
                        "`{}` groups by `{column}`, which its input lacks or has with another type; give the \
                         stream a schema in the spec, so that the input is read as that",
                        node.spec.id
                    )));
                }
                let keys = RowKeys::new(&node.layout.codec, &rows);
                let picks = keys.split(node.shards);
                (keys, picks)
            } else {
                (RowKeys::Same(0), vec![(0..self.len()).collect()])
            };
            self.routes.push(ChunkRoute { node: number, rows: InputRows::new(rows), keys, picks });
        }
        Ok(Arc::new(self))
    }

    /// The stream, or the source, that the rows belong to.
    fn stream(&self) -> &str {
        match &self.lineage {
            Lineage::Same { parents, .. } => parents[0].stream(),
            Lineage::Records(RecordLineage { stream, .. })
            | Lineage::Copied { stream, .. }
            | Lineage::Swift { stream, .. }
            | Lineage::Stored { stream, .. }
            | Lineage::Transform { stream, .. } => stream,
        }
    }

    pub(crate) fn len(&self) -> u32 {
        self.batch.num_rows() as u32
    }

    pub(crate) fn route(&self, node: NodeId) -> &ChunkRoute {
        self.routes.iter().find(|route| route.node == node).expect("a chunk is routed to every consumer")
    }
}

impl ChunkRoute {
    /// The rows in the range that a shard owns.
    pub(crate) fn picks(&self, shard: usize, rows: &Range<u32>) -> &[u32] {
        let picks = &self.picks[shard];
        &picks[picks.partition_point(|&row| row < rows.start)..picks.partition_point(|&row| row < rows.end)]
    }
}

impl StepRows {
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn event_times(&self) -> &[u64] {
        &self.chunk.event_times[self.rows.start as usize..self.rows.end as usize]
    }

    pub(crate) fn earliest(&self) -> Option<u64> {
        let mut times = self.event_times().iter().copied();
        if self.chunk.is_in_time_order { times.next() } else { times.min() }
    }

    pub(crate) fn latest(&self) -> Option<u64> {
        let mut times = self.event_times().iter().copied();
        if self.chunk.is_in_time_order { times.next_back() } else { times.max() }
    }

    pub(crate) fn batch(&self) -> RecordBatch {
        self.chunk.batch.slice(self.rows.start as usize, self.len())
    }

    /// Takes in `next`, if it starts where this ends.
    pub(crate) fn absorb(&mut self, next: &Self) -> bool {
        let adjoins = Arc::ptr_eq(&self.chunk, &next.chunk) && self.rows.end == next.rows.start;
        if adjoins {
            self.rows.end = next.rows.end;
        }
        adjoins
    }
}
