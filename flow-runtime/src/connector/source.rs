//! The public trait of an input.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, RowError};
use flow_core::schema::Schema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::input::Mode;
use super::retry::{BoxError, Retrier};

/// An ordered run of rows that can be resumed.
///
/// It has a thread of its own, so its methods may block: a run that stops does not wait for them. An error or a
/// panic ends the run.
pub trait Source: Send + 'static {
    /// Says where to go on. Checkpoints keep it as JSON.
    ///
    /// A checkpoint may fall among the rows of one [`read`](Self::read). The next run then opens the source at the
    /// position before them and drops as many rows as were handled, so one position must always be followed by the
    /// same rows in the same order. A source that cannot promise that gives one row at a time.
    type Position: Serialize + DeserializeOwned;

    /// Goes to the position that the last checkpoint has or, with `None`, to the beginning.
    fn open(&mut self, from: Option<Self::Position>, context: &SourceContext) -> Result<(), BoxError>;

    /// Gives the next rows.
    fn read(&mut self, context: &SourceContext) -> Result<Next<Self::Position>, BoxError>;

    /// Tells the source that no run will ask again for the rows before `position`, so that it may acknowledge them.
    ///
    /// It comes between reads, and only in a run with a state directory. A crash may leave it out.
    fn committed(&mut self, position: Self::Position) -> Result<(), BoxError> {
        let _ = position;
        Ok(())
    }
}

/// What [`Source::read`] found.
#[derive(Debug)]
pub enum Next<P> {
    /// Rows, and the position after them.
    Rows(SourceRows, P),
    /// There are no rows now. The source is asked again soon, unless the run keeps its input open for a later run.
    Nothing,
    /// There will be no more rows.
    End,
}

/// The rows of one read, made with `into` or `collect` from typed rows, or with `into` from an Arrow batch.
///
/// Columns are found by name and converted, as those of an Arrow file are.
pub struct SourceRows(pub(super) RowsForm);

pub(super) enum RowsForm {
    Ready(Result<RecordBatch, RowError>),
    Deferred(Box<dyn FnOnce() -> Result<Vec<DecodedRows>, BoxError> + Send>),
}

impl SourceRows {
    /// Rows that are yet to be decoded. The workers call `decode`, for several reads at once.
    pub fn deferred(decode: impl FnOnce() -> Result<Vec<DecodedRows>, BoxError> + Send + 'static) -> Self {
        Self(RowsForm::Deferred(Box::new(decode)))
    }
}

impl<T: FlowRow> FromIterator<T> for SourceRows {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let rows = rows.into_iter();
        let mut builder = T::builder_for(rows.size_hint().0);
        let appended = (rows.enumerate())
            .try_for_each(|(at, row)| T::append_self(&mut builder, &row).map_err(|error| error.at_row(at)));
        Self(RowsForm::Ready(appended.map(|()| T::finish(&mut builder))))
    }
}

impl<T: FlowRow> From<Vec<T>> for SourceRows {
    fn from(rows: Vec<T>) -> Self {
        rows.into_iter().collect()
    }
}

impl From<RecordBatch> for SourceRows {
    fn from(batch: RecordBatch) -> Self {
        Self(RowsForm::Ready(Ok(batch)))
    }
}

impl fmt::Debug for SourceRows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SourceRows").finish_non_exhaustive()
    }
}

/// A batch that [`SourceRows::deferred`] decoded, and the records among its rows that could not be read.
#[non_exhaustive]
pub struct DecodedRows {
    /// The good rows.
    pub batch: RecordBatch,
    /// Where they came from.
    pub origin: Box<dyn RowOrigin>,
    /// The bad ones, in order. The first ends the run, unless it keeps rejects.
    pub rejects: Vec<RejectedRow>,
    /// How many of the partition's bytes lie before the end of the batch, for showing progress.
    pub progress: u64,
    /// How many lines among its records are no rows, such as a repeated header. The report counts them.
    pub skipped_lines: u64,
}

impl DecodedRows {
    /// A batch with no bad rows.
    pub fn new(batch: RecordBatch, origin: impl RowOrigin + 'static) -> Self {
        Self { batch, origin: Box::new(origin), rejects: Vec::new(), progress: 0, skipped_lines: 0 }
    }
}

/// Says where the rows of a batch came from, when an error names one. A `Fn(usize) -> String` is one.
pub trait RowOrigin: Send + Sync {
    /// Such as `hits.csv, line 12`. Rows count from 0.
    fn locate(&self, row: usize) -> String;

    /// The record's text, if it has one.
    fn raw(&self, row: usize) -> Option<Vec<u8>> {
        let _ = row;
        None
    }
}

impl<F: Fn(usize) -> String + Send + Sync> RowOrigin for F {
    fn locate(&self, row: usize) -> String {
        self(row)
    }
}

/// A record that a source could not read.
#[derive(Clone, Debug)]
pub struct RejectedRow {
    /// How many of the batch's good rows come before it.
    pub before_row: usize,
    /// Where it is, such as `hits.csv, line 12`.
    pub location: String,
    /// What is wrong with it.
    pub reason: String,
    /// The record as it was found.
    pub raw: Vec<u8>,
}

/// What a source may know of its run. A clone can go to another thread.
#[derive(Clone)]
pub struct SourceContext {
    pub(super) schema: Option<Arc<Schema>>,
    pub(super) mode: Mode,
    pub(super) keeps_rejects: bool,
    pub(super) is_durable: bool,
    pub(super) wanted_bytes: Arc<AtomicUsize>,
    pub(super) retrier: Retrier,
}

impl SourceContext {
    /// The columns that the pipeline reads. With none, it takes those that the source gives.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_deref()
    }

    /// Whether the run goes on when it has caught up with its input.
    pub fn is_following(&self) -> bool {
        self.mode == Mode::Follow
    }

    /// Whether the run has a state directory, which keeps positions.
    pub fn is_durable(&self) -> bool {
        self.is_durable
    }

    /// Whether the run goes on after a [`RejectedRow`].
    pub fn keeps_rejects(&self) -> bool {
        self.keeps_rejects
    }

    /// About how much memory the rows of the next read had best take.
    pub fn wanted_bytes(&self) -> usize {
        self.wanted_bytes.load(Ordering::Relaxed)
    }

    /// Whether the run was asked to stop, or needs this source no longer.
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
