//! The rows that have been sent and not yet read.
//!
//! Senders append to one open batch, which is sealed when it is full or when the engine has nothing else to read.
//! So a lone row is read at once, and batches grow by themselves under load, with no timer.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::MutexGuard;
use std::task::Waker;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use flow_core::row::RowError;

use crate::app::error::RunError;
use crate::app::wait::Watched;
use crate::engine::{SentInput, SentProgress};
use crate::error::{Error, ErrorLocation, RecordNumber};
use crate::setting::Setting;
use crate::size::{BATCH_BYTES, batch_bytes};

const BATCH_ROWS: usize = 8192;
/// Senders wait while the sealed batches take this much.
const CAPACITY_BYTES: usize = 4 << 20;
/// Even rows with no columns must fill the queue.
const LEAST_BATCH_BYTES: usize = 16 << 10;

/// The builder of a sender's row type.
pub(super) trait OpenBatch: Any + Send {
    fn finish(&mut self) -> RecordBatch;
}

pub(in crate::app) struct SendQueue {
    /// The input, as the program has named it.
    pub name: String,
    pub(super) type_name: &'static str,
    /// The columns of the row type.
    pub(super) columns: SchemaRef,
    pub(super) state: Watched<SendState>,
}

pub(super) struct SendState {
    pub open: Box<dyn OpenBatch>,
    open_rows: usize,
    sealed: VecDeque<RecordBatch>,
    sealed_bytes: usize,
    /// How many rows earlier runs have checkpointed. The three counts below leave them out.
    pub resumed: u64,
    pub sent: u64,
    pub checkpointed: u64,
    /// The most rows whose checkpoint someone has waited for.
    awaited: u64,
    is_closed: bool,
    is_refusing: bool,
    outcome: Option<Result<(), RunError>>,
    /// It is there once the run has opened the input, with whether the run has a state directory.
    engine: Option<(Waker, bool)>,
    reader: ReaderStatus,
}

#[derive(Clone, Copy, PartialEq)]
enum ReaderStatus {
    Reading,
    /// It has found no sealed batch. The engine will ask for news without being woken.
    CaughtUp,
    /// There was no news either, so the next row must wake the engine.
    Asleep,
}

impl SendQueue {
    pub(super) fn new(name: &str, type_name: &'static str, mut open: Box<dyn OpenBatch>) -> Self {
        let columns = open.finish().schema();
        let state = Watched::new(SendState {
            open,
            open_rows: 0,
            sealed: VecDeque::new(),
            sealed_bytes: 0,
            resumed: 0,
            sent: 0,
            checkpointed: 0,
            awaited: 0,
            is_closed: false,
            is_refusing: false,
            outcome: None,
            engine: None,
            reader: ReaderStatus::Reading,
        });
        Self { name: name.to_owned(), type_name, columns, state }
    }

    /// The state to append to, or why no row may be sent. It is `None` while the queue is full.
    #[inline]
    pub(super) fn admit(&self) -> Option<Result<MutexGuard<'_, SendState>, RunError>> {
        let state = self.state.lock();
        if state.is_refusing {
            return Some(Err(self.refusal(&state)));
        }
        (state.sealed_bytes < CAPACITY_BYTES).then_some(Ok(state))
    }

    /// Waits until it is worth asking [`admit`](Self::admit) again.
    pub(super) async fn room(&self) {
        self.state
            .until(|state| (state.is_refusing || state.sealed_bytes < CAPACITY_BYTES).then_some(()))
            .await;
    }

    /// Ends an append. The lock is let go first, since the engine will want it.
    #[inline]
    pub(super) fn release(mut state: MutexGuard<'_, SendState>) {
        if state.reader == ReaderStatus::Asleep {
            state.reader = ReaderStatus::CaughtUp;
            wake_engine(state);
        }
    }

    #[cold]
    fn refusal(&self, state: &SendState) -> RunError {
        let reason = match &state.outcome {
            Some(Err(failure)) => return failure.clone(),
            _ if state.is_closed => "it has been closed",
            _ => "the run has been stopped",
        };
        Error::Closed(format!("`{}` takes no more rows: {reason}", self.name)).into()
    }

    /// The error for the next row, which its columns cannot hold.
    #[cold]
    pub(super) fn bad_row(&self, state: &SendState, error: &RowError) -> RunError {
        let location = ErrorLocation::new(&self.name, RecordNumber::Row(state.resumed + state.sent + 1));
        Error::data(location.in_column(error.column()), error.without_row().to_string()).into()
    }

    /// Waits until the rows sent so far are in a checkpoint, and says how many are.
    pub(super) async fn checkpoint(&self) -> Result<u64, RunError> {
        let wanted = {
            let mut state = self.state.lock();
            let sent = state.sent;
            state.awaited = sent;
            wake_engine(state);
            sent
        };
        let answer = |state: &mut SendState| match (&state.engine, &state.outcome) {
            (Some((_, false)), _) => {
                let message = format!("a run takes checkpoints only with {}", Setting::State);
                Some(Err(Error::Usage(message).into()))
            }
            (Some(_), _) if state.checkpointed >= wanted => Some(Ok(state.resumed + state.checkpointed)),
            (_, Some(_)) => Some(Err(self.refusal(state))),
            (_, None) => None,
        };
        self.state.until(answer).await
    }

    /// Ends the input after the rows sent so far. A run that is stopping keeps its input open for the next.
    pub(in crate::app) fn close(&self) {
        self.state.update(|state| state.is_closed |= !mem::replace(&mut state.is_refusing, true));
        wake_engine(self.state.lock());
    }

    pub(super) fn refuse_rows(&self) {
        self.state.update(|state| state.is_refusing = true);
    }

    pub(super) fn end(&self, outcome: &Result<(), RunError>) {
        self.state.update(|state| {
            state.is_refusing = true;
            state.outcome.get_or_insert_with(|| outcome.clone());
        });
    }
}

fn wake_engine(state: MutexGuard<'_, SendState>) {
    let engine = state.engine.clone();
    drop(state);
    engine.into_iter().for_each(|(waker, _)| waker.wake());
}

impl SendState {
    /// Counts a row that has been appended, after which the open batch takes `bytes`.
    #[inline]
    pub(super) fn count_row(&mut self, bytes: usize) {
        self.sent += 1;
        self.open_rows += 1;
        if self.open_rows >= BATCH_ROWS || bytes >= BATCH_BYTES {
            self.seal();
        }
    }

    fn seal(&mut self) {
        if mem::take(&mut self.open_rows) > 0 {
            let batch = self.open.finish();
            self.sealed_bytes += held_bytes(&batch);
            self.sealed.push_back(batch);
        }
    }

    pub(super) fn attach(&mut self, engine: Waker, is_durable: bool, resumed: u64) {
        (self.engine, self.resumed) = (Some((engine, is_durable)), resumed);
    }

    /// Whether a reader that has caught up should read again.
    pub(super) fn take_news(&mut self) -> bool {
        if self.reader == ReaderStatus::Reading {
            return false;
        }
        self.seal();
        let has_news = self.is_closed || !self.sealed.is_empty();
        self.reader = if has_news { ReaderStatus::Reading } else { ReaderStatus::Asleep };
        has_news
    }

    /// Sealed batches of about so many bytes, which are none if the reader has caught up. `None` is the input's end.
    pub(super) fn take_batches(&mut self, bytes: usize) -> Option<Vec<RecordBatch>> {
        // The engine takes a reader that has caught up with a stopping run to have read everything.
        if self.is_refusing {
            self.seal();
        }
        if self.is_closed {
            self.sealed.front()?;
        }
        let (mut batches, before) = (Vec::new(), self.sealed_bytes);
        while before - self.sealed_bytes < bytes.max(1)
            && let Some(batch) = self.sealed.pop_front()
        {
            self.sealed_bytes -= held_bytes(&batch);
            batches.push(batch);
        }
        if batches.is_empty() {
            self.reader = ReaderStatus::CaughtUp;
        }
        Some(batches)
    }
}

fn held_bytes(batch: &RecordBatch) -> usize {
    batch_bytes(batch).max(LEAST_BATCH_BYTES)
}

impl SentInput for SendQueue {
    fn progress(&self) -> SentProgress {
        let state = self.state.lock();
        SentProgress {
            is_open: !state.is_closed,
            sent: state.resumed + state.sent,
            checkpointed: state.resumed + state.checkpointed,
            is_checkpoint_awaited: state.awaited > state.checkpointed,
        }
    }
}
