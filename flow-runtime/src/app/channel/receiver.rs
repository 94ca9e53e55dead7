//! The program's end of an output.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{fmt, mem, thread};

use arrow::array::RecordBatch;
use flow_core::row::{Payload, RowError};

use super::receive_queue::{ReceiveQueue, ReceiveState};
use super::unreceived::discard;
use crate::app::error::RunError;
use crate::app::wait::{block_on, on_a_thread};
use crate::error::{Error, ErrorLocation, RecordNumber};

/// Receives the rows of an output. [`RunOptions::receiver`](crate::RunOptions::receiver) makes one.
///
/// Rows come as soon as they are emitted, before any checkpoint. A row counts as handled once the next is asked for.
/// Each checkpoint stores the rows that are not, and the next run gives
/// those first. So with a state directory every row comes **at least once**, and after a crash some come twice.
///
/// The run waits while 16 MiB of rows have not been received. It fails if it has rows for a receiver that was dropped.
///
/// A row may borrow its text from the receiver. For a type that borrows nothing, the receiver is also an iterator.
pub struct RowReceiver<T: Payload> {
    queue: Arc<ReceiveQueue>,
    /// The batch in hand, and its rows that have not been given.
    reader: Option<T::Reader>,
    rest: Range<usize>,
    given: u64,
    has_ended: bool,
}

impl<T: Payload> RowReceiver<T> {
    pub(in crate::app) fn new(name: &str) -> (Self, Arc<ReceiveQueue>) {
        let type_name = T::INFO.map_or("AnyRow", |row| row.type_name);
        let queue = Arc::new(ReceiveQueue::new(name, type_name, |batch| T::reader(batch).map(drop)));
        (Self { queue: queue.clone(), reader: None, rest: 0..0, given: 0, has_ended: false }, queue)
    }

    /// Blocks until there is a row. It gives `None` once the run has ended and every row has been given.
    ///
    /// # Errors
    /// The run's failure, once, after the rows that came before it. [`Data`](crate::ErrorKind::Data) stands for a row
    /// that the type cannot hold, such as a null for a field that is no `Option`; the later rows still follow.
    #[inline]
    pub fn recv(&mut self) -> Result<Option<T::Of<'_>>, RunError> {
        if self.needs_batch() {
            block_on(self.await_batch())?;
        }
        self.next_row()
    }

    /// As [`recv`](Self::recv), for a task. If the future is dropped, no row is lost.
    pub async fn recv_async(&mut self) -> Result<Option<T::Of<'_>>, RunError> {
        if self.needs_batch() {
            self.await_batch().await?;
        }
        self.next_row()
    }

    /// As [`recv`](Self::recv), but it never waits: `None` means that there is no row now, and
    /// [`has_ended`](Self::has_ended) then says whether any may follow.
    pub fn try_recv(&mut self) -> Result<Option<T::Of<'_>>, RunError> {
        if self.needs_batch() {
            let news = news(&self.queue, &mut self.queue.state.lock());
            news.map_or(Ok(()), |news| self.take(news))?;
        }
        self.next_row()
    }

    /// Whether a call has met the run's end, so that no more rows will come.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    #[inline]
    fn needs_batch(&self) -> bool {
        self.queue.handled.store(self.given, Ordering::Relaxed);
        self.rest.is_empty()
    }

    async fn await_batch(&mut self) -> Result<(), RunError> {
        let queue = &*self.queue;
        let news = queue.state.until(|state| news(queue, state)).await;
        if let Some(file) = news.is_err().then(|| queue.take_spent_file()).flatten() {
            let remove = move || {
                discard(&file);
                Ok(())
            };
            on_a_thread(remove).await?;
        }
        self.take(news)
    }

    fn take(&mut self, news: News) -> Result<(), RunError> {
        let mut batch = match news {
            Ok(batch) => batch,
            Err(outcome) => return if mem::replace(&mut self.has_ended, true) { Ok(()) } else { outcome },
        };
        // A reader refuses a whole batch for one value, so it is given the rows before that value first.
        loop {
            match T::reader(&batch) {
                Ok(reader) => {
                    (self.reader, self.rest) = (Some(reader), 0..batch.num_rows());
                    return Ok(());
                }
                Err(error) => match error.row().filter(|row| (1..batch.num_rows()).contains(row)) {
                    Some(row) => batch = batch.slice(0, row),
                    None => {
                        self.given += 1;
                        return Err(bad_row(&self.queue, self.given, &error));
                    }
                },
            }
        }
    }

    #[inline]
    fn next_row(&mut self) -> Result<Option<T::Of<'_>>, RunError> {
        let Some((row, reader)) = self.rest.next().zip(self.reader.as_ref()) else { return Ok(None) };
        self.given += 1;
        T::read(reader, row).map(Some).map_err(|error| bad_row(&self.queue, self.given, &error))
    }
}

/// The next rows or, after the last, how the run has ended.
type News = Result<RecordBatch, Result<(), RunError>>;

fn news(queue: &ReceiveQueue, state: &mut ReceiveState) -> Option<News> {
    queue.next_batch(state).map(Ok).or_else(|| state.outcome.clone().map(Err))
}

#[cold]
fn bad_row(queue: &ReceiveQueue, number: u64, error: &RowError) -> RunError {
    let location = ErrorLocation::new(&queue.name, RecordNumber::Row(number)).in_column(error.column());
    Error::data(location, error.without_row().to_string()).into()
}

impl<T: for<'a> Payload<Of<'a> = T>> Iterator for RowReceiver<T> {
    type Item = Result<T, RunError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.recv().transpose()
    }
}

impl<T: Payload> Drop for RowReceiver<T> {
    fn drop(&mut self) {
        let given = if thread::panicking() { self.queue.handled.load(Ordering::Relaxed) } else { self.given };
        self.queue.change(|state| (state.is_dropped, state.given) = (true, given));
    }
}

impl<T: Payload> fmt::Debug for RowReceiver<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RowReceiver").field("output", &self.queue.name).finish_non_exhaustive()
    }
}
