//! The program's end of an input.

use std::any::Any;
use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::row::FlowRow;

use super::send_queue::{OpenBatch, SendQueue};
use crate::app::error::RunError;
use crate::app::wait::block_on;
use crate::engine::SentInput;

/// So many rows are appended under one lock. The user's iterator runs outside it, since it may be slow.
const ROWS_AT_ONCE: usize = 256;

/// Sends rows to an input of a run. [`RunOptions::sender`](crate::RunOptions::sender) makes one.
///
/// Its clones share the input, and may be used from any threads and tasks. Dropping them all does not end the input,
/// since a program that is going down must not close its windows: [`close`](Self::close) does, and so does
/// [`RunHandle::finish`](crate::RunHandle::finish).
///
/// A row may be given by value or by reference, and may borrow its text.
pub struct RowSender<T> {
    queue: Arc<SendQueue>,
    rows: PhantomData<fn(T)>,
}

struct RowBuilder<T: FlowRow>(T::Builder);

impl<T: FlowRow + 'static> OpenBatch for RowBuilder<T> {
    fn finish(&mut self) -> RecordBatch {
        T::finish(&mut self.0)
    }
}

impl<T: FlowRow + 'static> RowSender<T> {
    pub(in crate::app) fn new(name: &str) -> (Self, Arc<SendQueue>) {
        let open = Box::new(RowBuilder::<T>(T::builder()));
        let queue = Arc::new(SendQueue::new(name, T::INFO.type_name, open));
        (Self { queue: queue.clone(), rows: PhantomData }, queue)
    }

    /// Sends one row. It blocks while the run is a few megabytes behind.
    ///
    /// # Errors
    /// The run's failure if it has failed, and [`Closed`](crate::ErrorKind::Closed) if it takes no more rows.
    /// [`Data`](crate::ErrorKind::Data) is for a value that no column can hold: that row is not sent, and the run goes
    /// on.
    #[inline]
    pub fn send<'a>(&self, row: impl Borrow<T::Of<'a>>) -> Result<(), RunError> {
        let mut rows = [row];
        self.try_append(&rows).unwrap_or_else(|| block_on(self.append(&mut rows)))
    }

    /// As [`send`](Self::send), for a task. If the future is dropped, the row has not been sent.
    pub async fn send_async<'a>(&self, row: impl Borrow<T::Of<'a>>) -> Result<(), RunError> {
        self.append(&mut [row]).await
    }

    /// Sends rows in order, faster than one by one. It takes a few hundred from the iterator at a time.
    ///
    /// # Errors
    /// Those of [`send`](Self::send). The rows before the error have been sent.
    pub fn send_all<'a>(&self, rows: impl IntoIterator<Item: Borrow<T::Of<'a>>>) -> Result<(), RunError> {
        block_on(self.send_all_async(rows))
    }

    /// As [`send_all`](Self::send_all), for a task. If the future is dropped, the first rows may have been sent.
    pub async fn send_all_async<'a, I>(&self, rows: I) -> Result<(), RunError>
    where
        I: IntoIterator<Item: Borrow<T::Of<'a>>>,
    {
        let (mut rows, mut some) = (rows.into_iter(), Vec::new());
        loop {
            some.extend(rows.by_ref().take(ROWS_AT_ONCE));
            self.append(&mut some).await?;
            if some.len() < ROWS_AT_ONCE {
                return Ok(());
            }
            some.clear();
        }
    }

    /// With `&mut`, the future is `Send` even if the rows are not `Sync`.
    async fn append<'a>(&self, rows: &mut [impl Borrow<T::Of<'a>>]) -> Result<(), RunError> {
        loop {
            if let Some(outcome) = self.try_append(rows) {
                return outcome;
            }
            self.queue.room().await;
        }
    }

    /// It is `None` if the queue is full.
    #[inline]
    fn try_append<'a>(&self, rows: &[impl Borrow<T::Of<'a>>]) -> Option<Result<(), RunError>> {
        Some(self.queue.admit()?.and_then(|mut state| {
            let outcome = rows.iter().try_for_each(|row| {
                let open: &mut dyn Any = &mut *state.open;
                let RowBuilder::<T>(builder) = open.downcast_mut().expect("the sender made the builder");
                let bytes = T::append(builder, row.borrow()).map(|()| T::built_bytes(builder));
                let bytes = bytes.map_err(|error| self.queue.bad_row(&state, &error))?;
                state.count_row(bytes);
                Ok(())
            });
            SendQueue::release(state);
            outcome
        }))
    }
}

impl<T> RowSender<T> {
    /// Blocks until every row sent so far is in a checkpoint, and that checkpoint's output is published. It returns
    /// [`checkpointed_rows`](Self::checkpointed_rows).
    ///
    /// The checkpoint is taken at once, unless the run has a
    /// [`checkpoint_interval`](crate::RunOptions::checkpoint_interval). All who wait share it.
    ///
    /// # Errors
    /// The run's failure, if that comes first. [`Usage`](crate::ErrorKind::Usage) if it has no state directory.
    pub fn wait_for_checkpoint(&self) -> Result<u64, RunError> {
        block_on(self.queue.checkpoint())
    }

    /// As [`wait_for_checkpoint`](Self::wait_for_checkpoint), for a task.
    pub async fn wait_for_checkpoint_async(&self) -> Result<u64, RunError> {
        self.queue.checkpoint().await
    }

    /// How many rows the last checkpoint has, over all runs on the state directory.
    ///
    /// Once the run has started, a program that can repeat its rows skips this many, and each then counts once.
    pub fn checkpointed_rows(&self) -> u64 {
        self.queue.progress().checkpointed
    }

    /// How many rows have been sent, including those that earlier runs have checkpointed.
    pub fn sent_rows(&self) -> u64 {
        self.queue.progress().sent
    }

    /// Ends the input after the rows sent so far, for all clones.
    pub fn close(&self) {
        self.queue.close();
    }
}

impl<T> Clone for RowSender<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), rows: PhantomData }
    }
}

impl<T> fmt::Debug for RowSender<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RowSender").field("input", &self.queue.name).finish_non_exhaustive()
    }
}
