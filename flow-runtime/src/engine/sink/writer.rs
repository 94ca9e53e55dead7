//! Gathers rows for a sink, encodes them on any thread, and writes them in the order in which they came.
//!
//! A thread that gives rows faster than they are encoded is held until some are, which bounds memory.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{self, DataType, Field};
use flow_core::schema::{Absent, Schema, conform};

use crate::connector::RunLink;
use crate::connector::output::{Delivery, Encoded, Encoder, OutputConnector, OutputContext, Staged, Status};
use crate::disk::Disk;
use crate::engine::job::{Content, JobOutput, OpenSink};
use crate::engine::pool::{Notify, Pool, guarded};
use crate::engine::report::OutputReport;
use crate::error::Error;
use crate::setting::Setting;
use crate::size::batch_bytes;
use crate::system::lock;

pub(crate) struct OutputWriter {
    pub content: Content,
    pub place: String,
    pool: Pool,
    notify: Arc<Notify>,
    /// Whether it has no schema to say which columns matter, so that none may be left out.
    takes_any_columns: bool,
    /// A sink stays here until its columns are known, which may take its first rows.
    unopened: Mutex<Option<(OpenSink, OutputContext)>>,
    opened: OnceLock<OpenedSink>,
    queue: Mutex<WriteQueue>,
    progress: Condvar,
}

struct OpenedSink {
    schema: Schema,
    encoder: Arc<dyn Encoder>,
    is_live: bool,
    wants_order: bool,
    status: Arc<Status>,
    ordered: Mutex<OrderedSink>,
}

/// The sink, and the encoded rows that wait for earlier ones.
struct OrderedSink {
    sink: Box<dyn OutputConnector>,
    next: u64,
    early: BTreeMap<u64, Encoded>,
}

#[derive(Default)]
struct WriteQueue {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    sealed: VecDeque<(u64, Vec<RecordBatch>)>,
    tickets: u64,
    /// How many sealed groups have been dealt with, well or badly.
    finished: u64,
    total_rows: u64,
    failure: Option<Error>,
}

impl OutputWriter {
    pub(crate) fn open(
        output: JobOutput,
        schema: Option<Schema>,
        delivery: Delivery,
        disk: Arc<dyn Disk>,
        run: RunLink,
        (pool, notify): (&Pool, &Arc<Notify>),
    ) -> Result<Arc<Self>, Error> {
        let name = output.content.name().to_owned();
        if schema.is_none() && matches!(delivery, Delivery::Durable { .. }) {
            return Err(Error::Failed(format!(
                "nothing says which columns `{name}` has; with {}, give the stream a schema in the spec",
                Setting::State
            )));
        }
        let context = OutputContext { name, schema: Schema::default(), delivery, disk, run };
        let writer = Self {
            content: output.content,
            place: output.place,
            pool: pool.clone(),
            notify: notify.clone(),
            takes_any_columns: schema.is_none(),
            unopened: Mutex::new(Some((output.open, context))),
            opened: OnceLock::new(),
            queue: Mutex::default(),
            progress: Condvar::new(),
        };
        if let Some(schema) = schema {
            writer.opened(|| Ok(schema))?;
        }
        Ok(Arc::new(writer))
    }

    fn opened(&self, schema: impl FnOnce() -> Result<Schema, Error>) -> Result<&OpenedSink, Error> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let mut unopened = lock(&self.unopened);
        if let Some((open, context)) = unopened.take() {
            let schema = schema()?;
            let sink = open(OutputContext { schema: schema.clone(), ..context })?;
            let (encoder, is_live, wants_order) = (sink.encoder(), sink.is_live(), sink.wants_order());
            let status = Arc::new(sink.status());
            let ordered = Mutex::new(OrderedSink { sink, next: 0, early: BTreeMap::new() });
            self.opened.get_or_init(|| OpenedSink { schema, encoder, is_live, wants_order, status, ordered });
        }
        self.opened.get().ok_or_else(|| Error::Failed(format!("cannot open {}", self.place)))
    }

    /// Gives these columns to an output that neither a schema nor a row has opened.
    pub(crate) fn open_if_empty(&self, columns: &Schema) -> Result<(), Error> {
        self.opened(|| Ok(columns.clone())).map(drop)
    }

    pub(crate) fn wants_order(&self) -> bool {
        self.opened.get().is_none_or(|opened| opened.wants_order)
    }

    pub(crate) fn takes_receipts(&self) -> bool {
        self.opened.get().is_some_and(|opened| lock(&opened.ordered).sink.takes_receipts())
    }

    pub(crate) fn recover(&self, receipt: Option<&[u8]>) -> Result<(), Error> {
        self.opened.get().map_or(Ok(()), |opened| lock(&opened.ordered).sink.recover(receipt))
    }

    /// Tells the sink that no checkpoint holds its receipt any more.
    pub(crate) fn committed(&self) {
        self.opened.get().into_iter().for_each(|opened| lock(&opened.ordered).sink.committed());
    }

    /// Whether rows must come through [`Self::push_timed`]. A sink that is not open yet may need that.
    pub(crate) fn takes_event_times(&self) -> bool {
        self.opened.get().is_none_or(|opened| opened.encoder.takes_event_times())
    }

    pub(crate) fn push(self: &Arc<Self>, batch: &RecordBatch) -> Result<(), Error> {
        self.push_timed(batch, None)
    }

    pub(crate) fn push_timed(
        self: &Arc<Self>,
        batch: &RecordBatch,
        event_times: Option<&[u64]>,
    ) -> Result<(), Error> {
        let refusal =
            |reason: &dyn std::fmt::Display| Error::Failed(format!("cannot write {}: {reason}", self.place));
        let opened =
            self.opened(|| Schema::from_arrow(batch.schema_ref()).map_err(|error| refusal(&error)))?;
        if self.takes_any_columns
            && let Some(name) = first_new_column(batch, &opened.schema)
        {
            return Err(refusal(&format_args!(
                "some rows have the column `{name}`, which the first rows lacked; give the stream a schema in the \
                 spec, with every column that is to be kept"
            )));
        }
        let mut rest =
            conform(batch, &opened.schema, Absent::Null).map_err(|error| refusal(&error.without_row()))?;
        if opened.encoder.takes_event_times() {
            let times = event_times.ok_or_else(|| refusal(&"only the rows of a stream have event times"))?;
            rest = with_event_times(rest, times).map_err(|error| refusal(&error))?;
        }
        let batch_size = opened.encoder.batch_size();
        while rest.num_rows() > 0 {
            let mut queue = lock(&self.queue);
            queue.failure.take().map_or(Ok(()), Err)?;
            let rows = rest.num_rows().min(batch_size.rows.saturating_sub(queue.rows).max(1));
            let part = rest.slice(0, rows);
            rest = rest.slice(rows, rest.num_rows() - rows);
            queue.rows += rows;
            queue.total_rows += rows as u64;
            queue.bytes += batch_bytes(&part);
            queue.batches.push(part);
            if queue.rows >= batch_size.rows || queue.bytes >= batch_size.bytes {
                self.send(queue);
            }
        }
        Ok(())
    }

    /// Reports a failure and, if a reader is waiting, sends on the rows that have gathered.
    pub(crate) fn flush_live(self: &Arc<Self>) -> Result<(), Error> {
        lock(&self.queue).failure.take().map_or(Ok(()), Err)?;
        if self.opened.get().is_some_and(|opened| opened.is_live) {
            self.flush();
        }
        Ok(())
    }

    /// Has the rows that have gathered encoded, without waiting for more.
    pub(crate) fn flush(self: &Arc<Self>) {
        self.send(lock(&self.queue));
    }

    /// Writes every row so far, and closes what was written.
    pub(crate) fn stage(&self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        let opened = self.opened(|| Ok(Schema::default()))?;
        self.drain()?;
        lock(&opened.ordered).sink.stage(checkpoint)
    }

    pub(crate) fn drain(&self) -> Result<(), Error> {
        lock(&self.queue).seal();
        while !lock(&self.queue).sealed.is_empty() {
            self.encode_oldest();
        }
        let waited = self.progress.wait_while(lock(&self.queue), |queue| queue.finished < queue.tickets);
        waited.unwrap_or_else(PoisonError::into_inner).failure.take().map_or(Ok(()), Err)
    }

    pub(crate) fn report(&self) -> OutputReport {
        let status = self.opened.get().map(|opened| &opened.status);
        OutputReport {
            name: self.content.name().to_owned(),
            place: self.place.clone(),
            rows: lock(&self.queue).total_rows,
            status: status.and_then(|status| status()),
            current_status: status.map(Arc::downgrade).unwrap_or_default(),
        }
    }

    fn send(self: &Arc<Self>, mut queue: MutexGuard<'_, WriteQueue>) {
        if queue.seal() {
            let (is_behind, writer) = (queue.sealed.len() > self.pool.workers().div_ceil(2), self.clone());
            drop(queue);
            let encode = move || writer.encode_oldest();
            if is_behind { self.pool.run(encode) } else { self.pool.spawn(encode) }
        }
    }

    fn encode_oldest(&self) {
        let oldest = lock(&self.queue).sealed.pop_front();
        let (Some((ticket, batches)), Some(opened)) = (oldest, self.opened.get()) else { return };
        let outcome = guarded(|| {
            let encoded = opened.encoder.encode(&batches)?;
            drop(batches);
            let ordered = &mut *lock(&opened.ordered);
            ordered.early.insert(ticket, encoded);
            while let Some(encoded) = ordered.early.remove(&ordered.next) {
                ordered.sink.write(encoded)?;
                ordered.next += 1;
            }
            Ok(())
        });
        let mut queue = lock(&self.queue);
        queue.finished += 1;
        if let Err(error) = outcome {
            queue.failure.get_or_insert(error);
            self.notify.notify();
        }
        self.progress.notify_all();
    }
}

fn with_event_times(batch: RecordBatch, times: &[u64]) -> Result<RecordBatch, arrow::error::ArrowError> {
    let (schema, mut columns, _) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    fields.push(Arc::new(Field::new("", DataType::UInt64, false)));
    columns.push(Arc::new(UInt64Array::from(times.to_vec())) as ArrayRef);
    RecordBatch::try_new(Arc::new(datatypes::Schema::new(fields)), columns)
}

fn first_new_column<'a>(batch: &'a RecordBatch, known: &Schema) -> Option<&'a String> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    // Columns nearly always keep their places, which spares the search.
    let moved =
        names.enumerate().filter(|(at, name)| known.columns.get(*at).is_none_or(|it| it.name != **name));
    moved.map(|(_, name)| name).find(|name| known.column(name).is_none())
}

impl WriteQueue {
    /// Makes the rows that have gathered one unit of work, if there are any.
    fn seal(&mut self) -> bool {
        let any = !self.batches.is_empty();
        if any {
            self.sealed.push_back((self.tickets, mem::take(&mut self.batches)));
            (self.tickets, self.rows, self.bytes) = (self.tickets + 1, 0, 0);
        }
        any
    }
}
