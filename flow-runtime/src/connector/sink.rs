//! The public trait of an output.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, from_batch};
use flow_core::schema::Schema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output::{BatchSizeHint, Delivery};
use super::retry::{BoxError, Retrier, RunLink};

/// A place that takes rows, exactly once if it can keep them hidden until it is told to show them.
///
/// After [`open`](Self::open) and [`recover`](Self::recover), the calls always come in one order: some of
/// [`write`](Self::write), one [`prepare`](Self::prepare), one [`commit`](Self::commit), and then writes again. A
/// checkpoint with no rows makes no call. A sink that shows rows as they are written needs nothing in the last two,
/// and gets some rows twice after a crash.
///
/// It has a thread of its own, so its methods may block. An error or a panic ends the run.
pub trait Sink: Send + 'static {
    /// What it writes at once: a `Vec` of typed rows, a `Vec` of Arrow batches, or whatever its encoder makes.
    type Rows: Send + 'static;

    /// What [`commit`](Self::commit) needs to find the prepared rows, perhaps in another process. Checkpoints keep it
    /// as JSON, so it should be small.
    type Receipt: Serialize + DeserializeOwned;

    /// Gets ready, and says in which form it wants rows. The run may yet be refused, so it should change nothing.
    fn open(&mut self, context: &SinkContext) -> Result<SinkEncoder<Self::Rows>, BoxError>;

    /// Finishes what the last run left undone, if there is a state directory: commits the receipt of the last
    /// checkpoint, if that may not have been done. A sink that leaves hidden rows behind then removes the rest.
    fn recover(&mut self, receipt: Option<Self::Receipt>) -> Result<(), BoxError> {
        receipt.map_or(Ok(()), |receipt| self.commit(receipt))
    }

    /// Takes rows, in order.
    fn write(&mut self, rows: Self::Rows) -> Result<(), BoxError>;

    /// Makes the rows since the last commit survive a crash, still hidden. This is the last moment to refuse them.
    ///
    /// The numbers of checkpoints rise. After a crash before its checkpoint, a number may come again with other rows.
    /// Only under [`Delivery::Durable`] do they rise from run to run: otherwise each run starts at 1, and a state is
    /// always given 0.
    fn prepare(&mut self, checkpoint: u64) -> Result<Self::Receipt, BoxError>;

    /// Shows the prepared rows. After a crash it is repeated with the same receipt, and must not show them twice.
    fn commit(&mut self, receipt: Self::Receipt) -> Result<(), BoxError>;
}

/// Turns Arrow batches into a sink's [`Rows`](Sink::Rows). The workers run it, on several batches at once.
pub struct SinkEncoder<R> {
    pub(crate) encode: Box<Encode<R>>,
    /// With none, rows go on as they come.
    pub(super) gathers: Option<BatchSizeHint>,
    /// Whether it is tried on an empty batch, so that columns which do not fit are refused at the start.
    pub(super) checks_columns: bool,
}

type Encode<R> = dyn Fn(&[RecordBatch]) -> Result<R, BoxError> + Send + Sync;

impl<R> SinkEncoder<R> {
    /// An encoder of your own. The batches have the columns of [`SinkContext::schema`], with text as `Utf8`.
    pub fn new(encode: impl Fn(&[RecordBatch]) -> Result<R, BoxError> + Send + Sync + 'static) -> Self {
        Self { encode: Box::new(encode), gathers: None, checks_columns: false }
    }

    /// Lets rows wait until there are so many, or so many bytes of Arrow data, or a checkpoint is taken.
    #[must_use]
    pub fn gathering(self, rows: usize, bytes: usize) -> Self {
        Self { gathers: Some(BatchSizeHint { rows, bytes }), ..self }
    }
}

impl<T: FlowRow + 'static> SinkEncoder<Vec<T>> {
    /// Typed rows, whose fields find their columns by name.
    pub fn rows() -> Self {
        let encoder = Self::new(|batches| {
            let mut rows = Vec::new();
            batches.iter().try_for_each(|batch| from_batch(batch).map(|more| rows.extend(more)))?;
            Ok(rows)
        });
        Self { checks_columns: true, ..encoder }
    }
}

impl SinkEncoder<Vec<RecordBatch>> {
    /// The batches themselves.
    pub fn batches() -> Self {
        Self::new(|batches| Ok(batches.to_vec()))
    }
}

/// What a sink may know of its run. It keeps a clone if it needs one later.
#[derive(Clone)]
pub struct SinkContext {
    pub(super) name: String,
    pub(super) schema: Schema,
    pub(super) delivery: Delivery,
    pub(super) directory: Option<PathBuf>,
    pub(super) retrier: Retrier,
}

impl SinkContext {
    /// `place` is what messages call the sink.
    pub(crate) fn new(place: &str, name: String, schema: Schema, delivery: Delivery, run: &RunLink) -> Self {
        let directory = run.sink_directory().filter(|_| matches!(delivery, Delivery::Durable { .. }));
        let retrier = Retrier::new(place, run);
        Self { name, schema, delivery, directory, retrier }
    }

    /// The stream or state that is written.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// When rows are committed, and whether a state directory keeps the receipts.
    pub fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    /// For [`Delivery::Durable`], a directory inside the state directory for prepared rows that have no other place.
    /// All sinks share it, and one that needs it creates it, no earlier than its first write.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// Whether the run was asked to stop, or has failed. A run that stops still writes and commits what it has.
    pub fn is_stopping(&self) -> bool {
        self.retrier.is_stopping()
    }

    /// Repeats `attempt` for as long as it fails with an [`Outage`](super::Outage), which the run shows meanwhile.
    ///
    /// # Errors
    /// Any other error of `attempt`, or the outage once the run is stopping.
    pub fn retry<T>(&self, attempt: impl FnMut() -> Result<T, BoxError>) -> Result<T, BoxError> {
        self.retrier.retry(attempt)
    }
}
