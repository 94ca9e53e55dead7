//! The rows that have been emitted and not yet received, and the output that the engine writes them to.
//!
//! Rows are numbered from the start of the run. They stay in the queue until the receiver has handled them, so that
//! a checkpoint can store those that it has not.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use flow_core::row::RowError;
use flow_core::schema::Schema;

use super::sample::misfit;
use super::unreceived::{UnreceivedFiles, discard};
use crate::app::error::RunError;
use crate::app::wait::Watched;
use crate::connector::output::{
    BatchSizeHint, Delivery, Encoded, Encoder, OutputConnector, OutputContext, Receipt, Staged, Unencoded,
};
use crate::error::Error;
use crate::size::{BATCH_BYTES, batch_bytes};

/// The run waits while the queue holds this much.
const CAPACITY_BYTES: usize = 16 << 20;
/// Smaller batches are merged, since each takes more memory than its rows.
const SMALL_BATCH_ROWS: usize = 256;
/// A run that is finishing waits no longer for a receiver that takes nothing.
const STALL: Duration = Duration::from_secs(1);
const STALLS_BEFORE_WARNING: u32 = 5;

/// How the program has asked a run to end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::app) enum Ending {
    Finish,
    Stop,
}

pub(in crate::app) struct ReceiveQueue {
    /// The output, as the program has named it.
    pub name: String,
    type_name: &'static str,
    /// Says whether the row type can read these columns.
    check: fn(&RecordBatch) -> Result<(), RowError>,
    /// How many rows the receiver is done with. It changes with every row, so it is outside the lock.
    pub(super) handled: AtomicU64,
    pub(super) state: Watched<ReceiveState>,
    room: Condvar,
}

#[derive(Default)]
pub(super) struct ReceiveState {
    batches: VecDeque<RecordBatch>,
    bytes: usize,
    /// How many rows come before the first batch, and before the end of the last.
    first: u64,
    end: u64,
    pub is_dropped: bool,
    /// How many rows a receiver that was dropped has given. The last may not have been handled.
    pub given: u64,
    ending: Option<Ending>,
    pub outcome: Option<Result<(), RunError>>,
    /// The file in the state directory that holds some of the rows.
    stored: Option<PathBuf>,
}

impl ReceiveQueue {
    pub(super) fn new(
        name: &str,
        type_name: &'static str,
        check: fn(&RecordBatch) -> Result<(), RowError>,
    ) -> Self {
        let (handled, state, room) = Default::default();
        Self { name: name.to_owned(), type_name, check, handled, state, room }
    }

    /// The rows after those that are handled, up to the end of their batch.
    pub(super) fn next_batch(&self, state: &mut ReceiveState) -> Option<RecordBatch> {
        self.unhandled(state).next()
    }

    /// Also frees the batches that are handled.
    fn unhandled<'s>(&self, state: &'s mut ReceiveState) -> impl Iterator<Item = RecordBatch> + use<'s> {
        let (handled, was_full) = (self.handled.load(Ordering::Relaxed), state.bytes >= CAPACITY_BYTES);
        while let Some(batch) = state.batches.pop_front_if(|it| state.first + it.num_rows() as u64 <= handled)
        {
            state.first += batch.num_rows() as u64;
            state.bytes -= batch_bytes(&batch);
        }
        if was_full {
            self.room.notify_all();
        }
        let mut skipped = handled.saturating_sub(state.first) as usize;
        state.batches.iter().map(move |batch| {
            let skipped = std::mem::take(&mut skipped);
            batch.slice(skipped, batch.num_rows() - skipped)
        })
    }

    /// The stored file, once a run that has ended well has no more rows for the receiver.
    pub(super) fn take_spent_file(&self) -> Option<PathBuf> {
        let mut state = self.state.lock();
        let is_spent = matches!(state.outcome, Some(Ok(()))) && self.next_batch(&mut state).is_none();
        state.stored.take_if(|_| is_spent)
    }

    pub(super) fn begin_ending(&self, ending: Ending) {
        self.change(|state| state.ending = state.ending.max(Some(ending)));
    }

    pub(super) fn end(&self, outcome: &Result<(), RunError>) {
        self.change(|state| _ = state.outcome.get_or_insert_with(|| outcome.clone()));
    }

    /// Makes a change that the receiver or the run may be waiting for.
    pub(super) fn change(&self, change: impl FnOnce(&mut ReceiveState)) {
        self.state.update(change);
        self.room.notify_all();
        self.take_spent_file().iter().for_each(|file| discard(file));
    }

    pub(in crate::app) fn open_output(
        self: Arc<Self>,
        context: OutputContext,
    ) -> Result<Box<dyn OutputConnector>, Error> {
        // A stream with no schema and no rows has no columns to check.
        if !context.schema.columns.is_empty()
            && let Some(error) = misfit(context.schema.to_stored_arrow(), self.check)
        {
            return Err(Error::row_type(self.type_name, &self.name, &error));
        }
        let directory =
            context.run.state_directory.filter(|_| matches!(context.delivery, Delivery::Durable { .. }));
        let files = directory.map(|directory| UnreceivedFiles::new(directory, &context.name, context.disk));
        Ok(Box::new(ReceiverOutput { queue: self, schema: context.schema, files, stalled_at: None }))
    }
}

impl ReceiveState {
    fn push(&mut self, mut batch: RecordBatch) {
        self.end += batch.num_rows() as u64;
        // Only a batch that is no larger is merged, so that a row is copied a few times at most.
        while let Some(last) = self.batches.back()
            && last.num_rows() <= batch.num_rows()
            && batch.num_rows() < SMALL_BATCH_ROWS
            && batch_bytes(last) + batch_bytes(&batch) < BATCH_BYTES
            && let Ok(merged) = concat_batches(batch.schema_ref(), [last, &batch])
        {
            self.bytes -= batch_bytes(last);
            self.batches.pop_back();
            batch = merged;
        }
        self.bytes += batch_bytes(&batch);
        self.batches.push_back(batch);
    }
}

struct ReceiverOutput {
    queue: Arc<ReceiveQueue>,
    schema: Schema,
    files: Option<UnreceivedFiles>,
    /// How many rows were handled when the receiver last took none for a while.
    stalled_at: Option<u64>,
}

impl ReceiverOutput {
    fn await_room(&mut self) {
        let (queue, mut stalls) = (&*self.queue, 0);
        let mut state = queue.state.lock();
        while state.bytes >= CAPACITY_BYTES && !state.is_dropped {
            let handled = queue.handled.load(Ordering::Relaxed);
            match state.ending {
                Some(Ending::Stop) => return,
                Some(Ending::Finish) if self.stalled_at == Some(handled) => return,
                _ => {}
            }
            let waited;
            (state, waited) = queue.room.wait_timeout(state, STALL).unwrap_or_else(PoisonError::into_inner);
            if waited.timed_out() && queue.handled.load(Ordering::Relaxed) == handled {
                (self.stalled_at, stalls) = (Some(handled), stalls + 1);
                if stalls == STALLS_BEFORE_WARNING {
                    tracing::warn!("the run waits for the receiver of `{}`, which takes no rows", queue.name);
                }
            }
        }
    }

    /// Only a run that stops can leave its rows to the next, and only in a state directory.
    fn refuse_lost_rows(&self) -> Result<(), Error> {
        let (state, name) = (self.queue.state.lock(), &self.queue.name);
        let is_kept = self.files.is_some() && state.ending == Some(Ending::Stop);
        if !state.is_dropped || is_kept || state.end == state.given {
            return Ok(());
        }
        let message = format!(
            "the receiver of `{name}` was dropped, but there are rows for it; keep it until it has given them all"
        );
        Err(Error::connector(name, message))
    }
}

impl OutputConnector for ReceiverOutput {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::new(Unencoded(BatchSizeHint { rows: 8192, bytes: BATCH_BYTES }))
    }

    fn recover(&mut self, _receipt: Option<&[u8]>) -> Result<(), Error> {
        let loaded = self.files.as_ref().map(|files| files.load(&self.schema)).transpose()?;
        if let Some((file, batches)) = loaded.flatten() {
            self.queue.state.update(|state| {
                state.stored = Some(file);
                batches.into_iter().for_each(|batch| state.push(batch));
            });
        }
        Ok(())
    }

    fn takes_receipts(&self) -> bool {
        false
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        let batches =
            encoded.downcast::<Vec<RecordBatch>>().expect("an output is given what its encoder made");
        self.await_room();
        self.queue.state.update(|state| batches.into_iter().for_each(|batch| state.push(batch)));
        self.refuse_lost_rows()
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        self.refuse_lost_rows()?;
        let Some(files) = self.files.clone() else { return Ok(None) };
        let batches: Vec<_> = self.queue.unhandled(&mut self.queue.state.lock()).collect();
        if batches.is_empty() {
            let spent = self.queue.state.lock().stored.take();
            spent.iter().for_each(|file| discard(file));
            return Ok(None);
        }
        Ok(Some(Box::new(UnhandledRows { queue: self.queue.clone(), files, checkpoint, batches })))
    }

    fn is_live(&self) -> bool {
        true
    }
}

/// What a checkpoint stores for a receiver.
struct UnhandledRows {
    queue: Arc<ReceiveQueue>,
    files: UnreceivedFiles,
    checkpoint: u64,
    batches: Vec<RecordBatch>,
}

impl Staged for UnhandledRows {
    fn sync(&mut self) -> Result<Receipt, Error> {
        let file = self.files.store(self.checkpoint, &self.batches)?;
        let replaced = self.queue.state.lock().stored.replace(file.clone());
        replaced.iter().filter(|replaced| **replaced != file).for_each(|replaced| discard(replaced));
        Ok(Receipt::new())
    }

    fn publish(self: Box<Self>) -> Result<(), Error> {
        Ok(())
    }
}
