//! Where emitted rows gather until a host takes them.

use std::any::{Any, TypeId};
use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::row::RowError;
use flow_core::schema::{Absent, Schema, conform};

use crate::row::Payload;
use crate::size::batch_bytes;

/// A batch is closed at about this size, or at [`MOST_ROWS`], so that it stays in the cache.
const BATCH_BYTES: usize = 1 << 20;
const MOST_ROWS: usize = 8192;
/// The first batch is small, since the size of a row is not known yet.
const FIRST_ROWS: usize = 32;

/// The end of a message id. It must tell apart the rows that one parent emits to one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdSuffix {
    /// A hash of the row.
    PayloadHash,
    /// Text of your own, not empty.
    Text(String),
}

/// Rows that a computation emitted to one stream.
pub(crate) struct EmittedBatch {
    /// In the stream's schema.
    pub batch: RecordBatch,
    /// One for each row of the batch.
    pub marks: Vec<RowMeta>,
    /// The rows that were emitted with an id suffix, in order.
    pub suffixes: Vec<(u32, IdSuffix)>,
}

impl EmittedBatch {
    pub(crate) fn suffix(&self, row: u32) -> Option<&IdSuffix> {
        let found = self.suffixes.binary_search_by_key(&row, |&(row, _)| row).ok()?;
        Some(&self.suffixes[found].1)
    }
}

/// What an emitted row carries besides its columns.
#[derive(Clone, Copy)]
pub(crate) struct RowMeta {
    pub event_time: u32,
    /// The number of its parent among the operator's inputs.
    pub cause: u32,
    /// Its place among the rows emitted to all streams.
    pub order: u32,
    /// Whether its parents are all the inputs of one call, of which `cause` is the first.
    #[cfg_attr(not(feature = "companion"), expect(unused, reason = "only a cluster tracks parents"))]
    pub whole: bool,
    pub distribute: bool,
}

/// One output stream of one operator.
pub(crate) struct OutputBuffer {
    schema: Arc<Schema>,
    /// Handlers may emit different types to one stream; this is the last one used.
    collector: Option<(TypeId, Box<dyn AnyCollector>)>,
    earlier: Vec<Result<EmittedBatch, RowError>>,
}

impl OutputBuffer {
    pub(crate) fn new(schema: Arc<Schema>) -> Self {
        Self { schema, collector: None, earlier: Vec::new() }
    }

    pub(crate) fn collector<T: Payload>(&mut self) -> &mut Collector<T::Builder> {
        let ty = TypeId::of::<T::Builder>();
        if let Some((_, mut other)) = self.collector.take_if(|(current, _)| *current != ty) {
            self.earlier.extend(other.take(true));
        }
        let (_, collector) = self.collector.get_or_insert_with(|| {
            let collector = Collector {
                builder: T::builder(&self.schema),
                finish: T::finish,
                marks: Vec::new(),
                suffixes: Vec::new(),
                limit: FIRST_ROWS,
                full: Vec::new(),
            };
            (ty, Box::new(collector))
        });
        (&mut **collector as &mut dyn Any).downcast_mut().expect("the collector was made for this builder")
    }

    /// The batches that are full, or with `all`, every row so far.
    pub(crate) fn take(&mut self, all: bool) -> Result<Vec<EmittedBatch>, RowError> {
        let latest = self.collector.as_mut().map(|(_, collector)| collector.take(all)).unwrap_or_default();
        let conformed = |emitted: Result<EmittedBatch, RowError>| {
            let emitted = emitted?;
            Ok(EmittedBatch { batch: conform(&emitted.batch, &self.schema, Absent::Null)?, ..emitted })
        };
        self.earlier.drain(..).chain(latest).map(conformed).collect()
    }
}

pub struct Collector<B> {
    pub(crate) builder: B,
    finish: fn(&mut B) -> Result<RecordBatch, RowError>,
    marks: Vec<RowMeta>,
    suffixes: Vec<(u32, IdSuffix)>,
    limit: usize,
    full: Vec<Result<EmittedBatch, RowError>>,
}

impl<B> Collector<B> {
    /// Completes the row that was just appended to the builder.
    #[inline(always)]
    pub(crate) fn end_row(&mut self, meta: RowMeta, suffix: Option<IdSuffix>) {
        if let Some(suffix) = suffix {
            self.suffixes.push((self.marks.len() as u32, suffix));
        }
        self.marks.push(meta);
        if self.marks.len() >= self.limit {
            self.close_batch();
        }
    }

    #[cold]
    fn close_batch(&mut self) {
        let rows = self.marks.len();
        let marks = mem::replace(&mut self.marks, Vec::with_capacity(rows));
        let suffixes = mem::take(&mut self.suffixes);
        let batch = (self.finish)(&mut self.builder);
        if let Ok(batch) = &batch {
            self.limit = (BATCH_BYTES / (batch_bytes(batch) / rows + 1)).clamp(1, MOST_ROWS);
        }
        self.full.push(batch.map(|batch| EmittedBatch { batch, marks, suffixes }));
    }
}

trait AnyCollector: Any + Send {
    fn take(&mut self, all: bool) -> Vec<Result<EmittedBatch, RowError>>;
}

impl<B: Send + 'static> AnyCollector for Collector<B> {
    fn take(&mut self, all: bool) -> Vec<Result<EmittedBatch, RowError>> {
        if all && !self.marks.is_empty() {
            self.close_batch();
        }
        mem::take(&mut self.full)
    }
}
