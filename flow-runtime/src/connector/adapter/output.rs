//! A sink on its thread, which gives it the engine's calls in the order that [`Sink`] promises.
//!
//! The engine writes on while a commit is under way. Those rows wait in a short queue.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use arrow::array::RecordBatch;

use super::guard::attempt;
use super::position::from_json;
use crate::connector::output::{
    BatchSizeHint, Delivery, Encoded, Encoder, OutputConnector, OutputContext, Receipt, Staged, Status,
};
use crate::connector::retry::{BoxError, Retrier};
use crate::connector::sink::{Sink, SinkContext, SinkEncoder};
use crate::error::Error;
use crate::system::{lock, spawn};

const QUEUED_WRITES: usize = 8;
/// Large rows wait in a shorter queue.
const QUEUED_GATHERED_WRITES: usize = 2;
const LIVE_BATCH: BatchSizeHint = BatchSizeHint { rows: 8192, bytes: 1 << 20 };

/// A [`Sink`] whose rows are of any type, and whose receipts are JSON.
pub(crate) trait AnySink: Send {
    fn open(&mut self, context: &SinkContext) -> Result<SinkEncoder<Encoded>, BoxError>;
    fn recover(&mut self, receipt: Option<&str>) -> Result<(), BoxError>;
    fn write(&mut self, rows: Encoded) -> Result<(), BoxError>;
    fn prepare(&mut self, checkpoint: u64) -> Result<String, BoxError>;
    fn commit(&mut self, receipt: &str) -> Result<(), BoxError>;
}

impl<S: Sink> AnySink for S {
    fn open(&mut self, context: &SinkContext) -> Result<SinkEncoder<Encoded>, BoxError> {
        let SinkEncoder { encode, gathers, checks_columns } = Sink::open(self, context)?;
        let encode = Box::new(move |batches: &[RecordBatch]| Ok(Box::new(encode(batches)?) as Encoded));
        Ok(SinkEncoder { encode, gathers, checks_columns })
    }

    fn recover(&mut self, receipt: Option<&str>) -> Result<(), BoxError> {
        Sink::recover(self, receipt.map(from_json).transpose()?)
    }

    fn write(&mut self, rows: Encoded) -> Result<(), BoxError> {
        Sink::write(self, *rows.downcast().expect("a sink is given what its encoder made"))
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<String, BoxError> {
        Ok(serde_json::to_string(&Sink::prepare(self, checkpoint)?)?)
    }

    fn commit(&mut self, receipt: &str) -> Result<(), BoxError> {
        Sink::commit(self, from_json(receipt)?)
    }
}

/// `place` is what messages call it.
pub(in crate::connector) fn open_sink(
    place: &str,
    sink: impl Sink,
    context: OutputContext,
) -> Result<Box<dyn OutputConnector>, Error> {
    Ok(Box::new(SinkOutput::open(place.into(), Box::new(sink), context)?))
}

enum SinkCall {
    Recover {
        receipt: Option<String>,
        done: Sender<()>,
    },
    Write(Encoded),
    /// The commit follows when `decided` gives a way to report it. If it closes instead, the run has failed.
    Prepare {
        checkpoint: u64,
        receipt: Sender<String>,
        decided: Receiver<Sender<()>>,
    },
}

/// What the sink's thread tells the others, and they it.
struct SinkState {
    place: Arc<str>,
    failure: Mutex<Option<Error>>,
    is_abandoned: AtomicBool,
}

impl SinkState {
    /// The thread ends at its first error, which closes every channel to it.
    fn error(&self) -> Error {
        let mut failure = lock(&self.failure);
        let error = failure.take().unwrap_or_else(|| Error::Failed(format!("{} is closed", self.place)));
        *failure = Some(Error::connector(&self.place, error.to_string()));
        error
    }

    /// Keeps the error, which is thus known before any channel closes.
    fn call<T>(&self, work: impl FnOnce() -> Result<T, BoxError>) -> Option<T> {
        attempt("write", &self.place, work).map_err(|error| *lock(&self.failure) = Some(error)).ok()
    }

    fn serve(&self, sink: &mut dyn AnySink, calls: &Receiver<SinkCall>) -> Option<()> {
        for call in calls.iter().take_while(|_| !self.is_abandoned.load(Ordering::Relaxed)) {
            match call {
                SinkCall::Recover { receipt, done } => {
                    self.call(|| sink.recover(receipt.as_deref()))?;
                    done.send(()).ok()?;
                }
                SinkCall::Write(rows) => self.call(|| sink.write(rows))?,
                SinkCall::Prepare { checkpoint, receipt, decided } => {
                    let prepared = self.call(|| sink.prepare(checkpoint))?;
                    receipt.send(prepared.clone()).ok()?;
                    let done = decided.recv().ok()?;
                    self.call(|| sink.commit(&prepared))?;
                    done.send(()).ok()?;
                }
            }
        }
        Some(())
    }
}

/// Dropping it waits for the sink to be dropped, so that it can clean up.
struct SinkThread {
    state: Arc<SinkState>,
    handle: Mutex<Option<JoinHandle<()>>>,
}

impl Drop for SinkThread {
    fn drop(&mut self) {
        self.state.is_abandoned.store(true, Ordering::Relaxed);
        lock(&self.handle).take().into_iter().for_each(|handle| drop(handle.join()));
    }
}

struct SinkOutput {
    /// Before `thread`, which ends only when it is gone.
    calls: SyncSender<SinkCall>,
    thread: Arc<SinkThread>,
    encoder: Arc<GuardedEncoder>,
    retrier: Retrier,
    /// Whether the next checkpoint must call the sink: it has rows, or is to give an empty table.
    has_work: bool,
}

impl SinkOutput {
    fn open(place: Arc<str>, mut sink: Box<dyn AnySink>, output: OutputContext) -> Result<Self, Error> {
        let OutputContext { name, schema, delivery, run, .. } = output;
        let has_work = matches!(delivery, Delivery::Once | Delivery::Replace);
        let context = SinkContext::new(&place, name, schema, delivery, &run);
        let retrier = context.retrier.clone();
        let state = SinkState { place: place.clone(), failure: Mutex::default(), is_abandoned: false.into() };
        let (state, (opened, opening)) = (Arc::new(state), mpsc::channel());
        let serving = state.clone();
        let handle = spawn("sink", move || {
            let Some(encoder) = serving.call(|| checked(sink.open(&context)?, &context)) else { return };
            let depth = if encoder.gathers.is_some() { QUEUED_GATHERED_WRITES } else { QUEUED_WRITES };
            let (sender, calls) = mpsc::sync_channel(depth);
            if opened.send((encoder, sender)).is_ok() {
                serving.serve(&mut *sink, &calls);
            }
        })?;
        let thread = Arc::new(SinkThread { state, handle: Mutex::new(Some(handle)) });
        let (encoder, calls) = opening.recv().map_err(|_| thread.state.error())?;
        Ok(Self { calls, thread, encoder: Arc::new(GuardedEncoder { place, encoder }), retrier, has_work })
    }

    fn send(&self, call: SinkCall) -> Result<(), Error> {
        self.calls.send(call).map_err(|_| self.thread.state.error())
    }
}

fn checked(encoder: SinkEncoder<Encoded>, context: &SinkContext) -> Result<SinkEncoder<Encoded>, BoxError> {
    if encoder.checks_columns && !context.schema.columns.is_empty() {
        (encoder.encode)(&[RecordBatch::new_empty(context.schema.to_stored_arrow())])?;
    }
    Ok(encoder)
}

impl OutputConnector for SinkOutput {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.encoder.clone()
    }

    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        let (done, answer) = mpsc::channel();
        self.send(SinkCall::Recover {
            receipt: receipt.map(|it| String::from_utf8_lossy(it).into_owned()),
            done,
        })?;
        answer.recv().map_err(|_| self.thread.state.error())
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        self.has_work = true;
        self.send(SinkCall::Write(encoded))
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        if !std::mem::take(&mut self.has_work) {
            return Ok(None);
        }
        let ((receipt, prepared), (decide, decided)) = (mpsc::channel(), mpsc::channel());
        self.send(SinkCall::Prepare { checkpoint, receipt, decided })?;
        Ok(Some(Box::new(PreparedRows { prepared, receipt: None, decide, thread: self.thread.clone() })))
    }

    fn is_live(&self) -> bool {
        self.encoder.encoder.gathers.is_none()
    }

    fn wants_order(&self) -> bool {
        true
    }

    fn status(&self) -> Status {
        let retrier = self.retrier.clone();
        Box::new(move || retrier.status())
    }
}

impl Drop for SinkOutput {
    fn drop(&mut self) {
        self.retrier.close();
    }
}

struct PreparedRows {
    prepared: Receiver<String>,
    receipt: Option<String>,
    /// Before `thread`, which may be waiting for it.
    decide: Sender<Sender<()>>,
    thread: Arc<SinkThread>,
}

impl Staged for PreparedRows {
    fn sync(&mut self) -> Result<Receipt, Error> {
        let receipt = self.receipt.take().or_else(|| self.prepared.recv().ok());
        Ok(vec![self.receipt.insert(receipt.ok_or_else(|| self.thread.state.error())?).clone().into()])
    }

    fn publish(mut self: Box<Self>) -> Result<(), Error> {
        self.sync()?;
        let (done, answer) = mpsc::channel();
        let committed = self.decide.send(done).ok().and_then(|()| answer.recv().ok());
        committed.ok_or_else(|| self.thread.state.error())
    }
}

struct GuardedEncoder {
    place: Arc<str>,
    encoder: SinkEncoder<Encoded>,
}

impl Encoder for GuardedEncoder {
    fn batch_size(&self) -> BatchSizeHint {
        self.encoder.gathers.unwrap_or(LIVE_BATCH)
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error> {
        attempt("write", &self.place, || (self.encoder.encode)(batches))
    }
}
