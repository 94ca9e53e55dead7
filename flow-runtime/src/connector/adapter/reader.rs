//! One source on its thread, and the queue through which the engine takes what it has read.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;

use super::guard::attempt;
use super::piece::{self, ReadRows, SourcePiece, WantedColumns};
use super::position::{ReadSpan, ResumePoint, from_json};
use crate::connector::input::{Mode, Read};
use crate::connector::retry::BoxError;
use crate::connector::source::{Next, RowsForm, Source, SourceContext};
use crate::error::Error;
use crate::size::batch_bytes;
use crate::system::{lock, spawn};

/// How many times the wanted bytes may wait, so that a source keeps reading while the engine does a round.
pub(super) const PIECES_AHEAD: usize = 8;
/// What a read takes in memory, however few rows it has.
const READ_OVERHEAD: usize = 1 << 10;
const FIRST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(100);
/// How long a run that ends waits for a source to hear of the last commit and be dropped.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// A [`Source`] whose positions are JSON.
pub(super) trait AnySource: Send {
    fn open(&mut self, from: Option<&str>, context: &SourceContext) -> Result<(), BoxError>;
    fn read(&mut self, context: &SourceContext) -> Result<Next<String>, BoxError>;
    fn committed(&mut self, position: &str) -> Result<(), BoxError>;
}

impl<S: Source> AnySource for S {
    fn open(&mut self, from: Option<&str>, context: &SourceContext) -> Result<(), BoxError> {
        Source::open(self, from.map(from_json).transpose()?, context)
    }

    fn read(&mut self, context: &SourceContext) -> Result<Next<String>, BoxError> {
        Ok(match Source::read(self, context)? {
            Next::Rows(rows, position) => Next::Rows(rows, serde_json::to_string(&position)?),
            Next::Nothing => Next::Nothing,
            Next::End => Next::End,
        })
    }

    fn committed(&mut self, position: &str) -> Result<(), BoxError> {
        Source::committed(self, from_json(position)?)
    }
}

/// What the partitions of one input share.
pub(super) struct InputShared {
    pub context: SourceContext,
    pub columns: Arc<WantedColumns>,
    pub waker: Waker,
    /// The partitions that had caught up and have something new.
    pub grown: Mutex<HashSet<Arc<str>>>,
    /// An error that no reader may be there to give.
    pub failure: Mutex<Option<Error>>,
}

pub(super) struct SourceThread {
    partition: Arc<str>,
    pub is_endless: bool,
    input: Arc<InputShared>,
    context: SourceContext,
    queue: Mutex<ReadQueue>,
    changed: Condvar,
}

#[derive(Default)]
struct ReadQueue {
    /// Each with about how many bytes it takes.
    reads: VecDeque<(ReadRows, usize)>,
    bytes: usize,
    /// What follows the reads, once the source is asked no more.
    last: Option<Result<LastRead, Error>>,
    /// Whether the engine found nothing, and must be told of more.
    is_awaited: bool,
    committed: Option<String>,
    is_closed: bool,
    has_exited: bool,
}

enum LastRead {
    End,
    CaughtUp,
}

impl SourceThread {
    /// It reads nothing until the engine has said how much it wants.
    pub(super) fn start(
        partition: &Arc<str>,
        is_endless: bool,
        input: &Arc<InputShared>,
        mut source: Box<dyn AnySource>,
        from: ResumePoint,
    ) -> Result<Arc<Self>, Error> {
        let (retrier, wanted_bytes) = (input.context.retrier.for_partition(), Arc::new(AtomicUsize::new(0)));
        let context = SourceContext { retrier, wanted_bytes, ..input.context.clone() };
        let (partition, input, queue, changed) =
            (partition.clone(), input.clone(), Mutex::default(), Condvar::new());
        let thread = Arc::new(Self { partition, is_endless, input, context, queue, changed });
        let this = thread.clone();
        spawn("source", move || {
            // A source that gives up because the run stops has not failed.
            if let Err(error) = this.work(&mut *source, from)
                && !this.context.is_stopping()
            {
                this.update(|queue| queue.last = Some(Err(error)));
            }
            drop(source);
            this.update(|queue| queue.has_exited = true);
        })?;
        Ok(thread)
    }

    fn work(&self, source: &mut dyn AnySource, mut at: ResumePoint) -> Result<(), Error> {
        let (name, context) = (&*self.partition, &self.context);
        let (mut is_open, mut poll) = (false, Duration::ZERO);
        loop {
            let (committed, is_closed) = self.await_work(poll);
            if let Some(position) = committed.filter(|_| is_open) {
                if let Err(error) = attempt("acknowledge rows of", name, || source.committed(&position)) {
                    *lock(&self.input.failure) = Some(error);
                    self.input.waker.wake_by_ref();
                    return Ok(());
                }
                continue;
            } else if is_closed {
                return Ok(());
            } else if !std::mem::replace(&mut is_open, true) {
                attempt("open", name, || source.open(at.source_position.as_deref(), context))?;
            }
            poll = match attempt("read", name, || source.read(context))? {
                Next::Rows(rows, position) => {
                    self.push(rows.0, position, &mut at)?;
                    Duration::ZERO
                }
                Next::Nothing if self.is_endless && context.mode == Mode::KeepOpen => {
                    self.update(|queue| queue.last = Some(Ok(LastRead::CaughtUp)));
                    Duration::ZERO
                }
                Next::Nothing => (poll * 2).clamp(FIRST_POLL, LONGEST_POLL),
                Next::End if at.taken > 0 => {
                    let reason = "it ended before rows that an earlier run has read; after one position, a source \
                                  must always give the same rows";
                    return attempt("resume", name, || Err(reason.into()));
                }
                Next::End => {
                    self.update(|queue| queue.last = Some(Ok(LastRead::End)));
                    Duration::ZERO
                }
            };
        }
    }

    /// Waits for `poll`, and then until there is room for a read, a commit to tell of, or no more need.
    fn await_work(&self, poll: Duration) -> (Option<String>, bool) {
        let is_quiet = |queue: &mut ReadQueue| !queue.is_closed && queue.committed.is_none();
        let waited = self.changed.wait_timeout_while(lock(&self.queue), poll, is_quiet);
        let waited = self.changed.wait_while(waited.unwrap_or_else(PoisonError::into_inner).0, |queue| {
            let is_full = queue.bytes >= self.context.wanted_bytes().saturating_mul(PIECES_AHEAD);
            is_quiet(queue) && (is_full || queue.last.is_some())
        });
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        (queue.committed.take(), queue.is_closed)
    }

    /// Queues a read, unless an earlier run took all of it, and moves `at` past it.
    fn push(&self, mut rows: RowsForm, position: String, at: &mut ResumePoint) -> Result<(), Error> {
        let (count, bytes) = match &rows {
            RowsForm::Ready(Ok(batch)) => (batch.num_rows() as u64, batch_bytes(batch)),
            _ => (0, self.context.wanted_bytes()),
        };
        let end = ResumePoint { source_position: Some(position), before: at.before + count, taken: 0 };
        let start = std::mem::replace(at, end.clone());
        let span = ReadSpan { start, end, partition: self.partition.clone() };
        if span.start.taken > 0 {
            let batches = piece::batches(rows, &span)?;
            at.taken = span.start.taken.saturating_sub(batches.iter().map(piece::records).sum());
            if at.taken > 0 {
                return Ok(());
            }
            rows = RowsForm::Deferred(Box::new(|| Ok(batches)));
        }
        self.update(|queue| {
            queue.bytes += bytes + READ_OVERHEAD;
            queue.reads.push_back((ReadRows { rows, span }, bytes + READ_OVERHEAD));
        });
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut ReadQueue)) {
        let mut queue = lock(&self.queue);
        change(&mut queue);
        let is_awaited = std::mem::take(&mut queue.is_awaited);
        drop(queue);
        self.changed.notify_all();
        if is_awaited {
            if self.never_keeps_waiting() {
                lock(&self.input.grown).insert(self.partition.clone());
            }
            self.input.waker.wake_by_ref();
        }
    }

    /// A source that blocks cannot be told from one that has nothing, and must not keep other inputs waiting.
    fn never_keeps_waiting(&self) -> bool {
        self.is_endless && self.context.is_following()
    }

    /// Takes about so many bytes of what was read.
    pub(super) fn take(&self, bytes: usize) -> Result<Read, Error> {
        let mut queue = lock(&self.queue);
        self.context.wanted_bytes.store(bytes.max(1), Ordering::Relaxed);
        let (mut reads, mut taken) = (Vec::new(), 0);
        while let Some((read, size)) = queue.reads.pop_front_if(|_| taken == 0 || taken < bytes) {
            reads.push(read);
            taken += size;
        }
        queue.bytes -= taken;
        self.changed.notify_all();
        if !reads.is_empty() {
            return Ok(Read::Piece(Box::new(SourcePiece { reads, columns: self.input.columns.clone() })));
        }
        if let Some(Err(error)) = queue.last.take_if(|last| last.is_err()) {
            return Err(error);
        }
        queue.is_awaited = true;
        Ok(match queue.last {
            Some(Ok(LastRead::End)) => Read::End,
            Some(_) => Read::CaughtUp,
            None if self.never_keeps_waiting() => Read::CaughtUp,
            None => Read::Pending,
        })
    }

    pub(super) fn commit(&self, position: String) {
        lock(&self.queue).committed = Some(position);
        self.changed.notify_all();
    }

    pub(super) fn close(&self) {
        self.context.retrier.close();
        lock(&self.queue).is_closed = true;
        self.changed.notify_all();
    }

    pub(super) fn await_exit(&self, closed_for: Duration) {
        let at_most = LAST_WAIT.saturating_sub(closed_for);
        drop(self.changed.wait_timeout_while(lock(&self.queue), at_most, |queue| !queue.has_exited));
    }
}
