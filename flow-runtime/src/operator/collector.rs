//! Where emitted rows gather until a host takes them.

use std::any::{Any, TypeId};
use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use flow_core::event_time::EventTimeInfo;
use flow_core::key::with_copies;
use flow_core::row::RowError;
use flow_core::schema::{Absent, Column, Schema, conform};

use crate::row::Payload;
use crate::size::{batch_bytes, row_bytes};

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

/// A time that does not fit is past the latest valid one either way, and the host refuses it with its row.
#[inline(always)]
pub(crate) fn narrowed(seconds: u64) -> u32 {
    seconds.try_into().unwrap_or(u32::MAX)
}

/// One output stream of one operator.
pub(crate) struct OutputBuffer {
    schema: Arc<Schema>,
    /// The columns of the schema that are filled from others, each after its original.
    copies: Vec<(String, String)>,
    /// Handlers may emit different types to one stream; this is the last one used.
    collector: Option<(TypeId, Box<dyn AnyCollector>)>,
    earlier: Vec<Result<EmittedBatch, RowError>>,
    /// Rows that come from other buffers of the stream, and so have its schema already.
    picked: Vec<EmittedBatch>,
}

impl OutputBuffer {
    pub(crate) fn new(schema: Arc<Schema>, copies: Vec<(String, String)>) -> Self {
        Self { schema, copies, collector: None, earlier: Vec::new(), picked: Vec::new() }
    }

    pub(crate) fn collector<T: Payload>(&mut self) -> &mut Collector<T::Builder> {
        let ty = TypeId::of::<T::Builder>();
        if let Some((_, mut other)) = self.collector.take_if(|(current, _)| *current != ty) {
            self.earlier.extend(other.take(true));
        }
        let (_, collector) = self.collector.get_or_insert_with(|| {
            let is_own = |column: &&Column| self.copies.iter().all(|(_, copy)| *copy != column.name);
            let own = Schema::new(self.schema.columns.iter().filter(is_own).cloned().collect());
            let collector = Collector {
                builder: T::builder(&own),
                finish: T::finish,
                event_time: T::INFO.and_then(|row| row.event_time),
                marks: Vec::new(),
                suffixes: Vec::new(),
                limit: FIRST_ROWS,
                full: Vec::new(),
            };
            (ty, Box::new(collector))
        });
        (&mut **collector as &mut dyn Any).downcast_mut().expect("the collector was made for this builder")
    }

    /// Adds rows that are a batch already.
    #[cfg(feature = "companion")]
    pub(crate) fn push(&mut self, rows: EmittedBatch) {
        self.earlier.push(Ok(rows));
    }

    /// Adds the rows `(batch, row)` of what was taken from other buffers. Nothing may be emitted to this one.
    pub(crate) fn push_picked(&mut self, batches: &[EmittedBatch], picks: &[(usize, usize)]) {
        let sources: Vec<_> = batches.iter().map(|emitted| &emitted.batch).collect();
        let mut rest = picks;
        while !rest.is_empty() {
            let mut bytes = 0;
            let has_room = |&&(batch, row): &&(usize, usize)| {
                let before = bytes;
                bytes += row_bytes(sources[batch], row..row + 1);
                before < BATCH_BYTES
            };
            let picks;
            (picks, rest) = rest.split_at(rest.iter().take(MOST_ROWS).take_while(has_room).count());
            let batch = interleave_record_batch(&sources, picks);
            let suffix = |(at, &(batch, row)): (u32, &(usize, usize))| {
                Some((at, batches[batch].suffix(row as u32)?.clone()))
            };
            self.picked.push(EmittedBatch {
                batch: batch.expect("the rows have one schema, and fit in a batch"),
                marks: picks.iter().map(|&(batch, row)| batches[batch].marks[row]).collect(),
                suffixes: (0..).zip(picks).filter_map(suffix).collect(),
            });
        }
    }

    /// The batches that are full, or with `all`, every row so far.
    pub(crate) fn take(&mut self, all: bool) -> Result<Vec<EmittedBatch>, RowError> {
        let latest = self.collector.as_mut().map(|(_, collector)| collector.take(all)).unwrap_or_default();
        let conformed = |emitted: Result<EmittedBatch, RowError>| {
            let mut emitted = emitted?;
            if !self.copies.is_empty() {
                emitted.batch = with_copies(&emitted.batch, &self.copies);
            }
            Ok(EmittedBatch { batch: conform(&emitted.batch, &self.schema, Absent::Null)?, ..emitted })
        };
        self.picked.drain(..).map(Ok).chain(self.earlier.drain(..).chain(latest).map(conformed)).collect()
    }
}

pub struct Collector<B> {
    pub(crate) builder: B,
    finish: fn(&mut B) -> Result<RecordBatch, RowError>,
    /// The field whose value replaces the event time that a row would inherit.
    event_time: Option<EventTimeInfo<'static>>,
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
        let mut marks = mem::replace(&mut self.marks, Vec::with_capacity(rows));
        let suffixes = mem::take(&mut self.suffixes);
        let batch = (self.finish)(&mut self.builder).and_then(|batch| {
            let times = self.event_time.map(|field| field.read(&batch)).transpose()?.unwrap_or_default();
            marks.iter_mut().zip(times).for_each(|(meta, time)| meta.event_time = narrowed(time.as_secs()));
            Ok(batch)
        });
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
