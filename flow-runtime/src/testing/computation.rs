//! One batch of one computation.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, mem, slice};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use flow_core::check::find_computation;
use flow_core::row::FlowRow;
use flow_core::schema::Absent;
use flow_core::spec::KeySchema;
use flow_core::state::EXPIRY;
use flow_core::time::UnixTime;

use super::keys::KeyRow;
use super::names::{NameKind, Scope};
use super::rows::{RowArena, owned, to_batch};
use super::{CLOCK_START, PendingTimer, Seconds, TestSpec, definition, link, or_fail};
use crate::error::Error;
use crate::operator::{
    CallInput, CallTime, Definition, EmittedBatch, Envelope, Handlers, InputRows, JoinedRows, JoinerType,
    NewTimer, Operator, Pipeline, Program, StreamHandler,
};
use crate::row::{AnyRow, Payload};

/// One computation's handlers, called for one batch at a time, as a cluster's worker calls them.
///
/// Give it states, watermarks, messages and timers, then [`run`](Self::run), then read what the handlers did. Nothing
/// happens by itself: no timer fires or is merged with another, no watermark moves, and no assigner is applied. States
/// and watermarks last from one run to the next, but for what has expired by the end of a run.
pub struct TestComputation {
    pipeline: Pipeline,
    program: Arc<Program>,
    operator: Operator,
    /// The key of each slot.
    keys: Vec<KeyRow>,
    slots: BTreeMap<Vec<u8>, u32>,
    /// The rows of the joined tables, by joiner name and key.
    tables: BTreeMap<(String, Vec<u8>), RecordBatch>,
    /// One for each input stream.
    watermarks: Vec<u64>,
    now: u64,
    queued: Vec<Queued>,
    /// How many inputs it has been given, which numbers their ids.
    given: u64,
    /// What the last run emitted, by output stream.
    emitted: Vec<Vec<EmittedBatch>>,
    timers: Vec<NewTimer>,
    rejects: Vec<String>,
    arena: RowArena,
}

/// A row that a handler emitted, with its options.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Emitted<T> {
    /// The row.
    pub row: T,
    /// Its event time, before any assigner.
    pub event_time: UnixTime,
    /// Whether it reaches consumers and sinks.
    pub distribute: bool,
}

/// An input that waits for the next run.
struct Queued {
    kind: NameKind,
    stream: String,
    /// One row. For a timer or a visit, the key.
    row: RecordBatch,
    /// Every column of the key.
    key: RecordBatch,
    slot: u32,
    number: u64,
    event_time: u64,
    trigger: Option<u64>,
}

impl TestComputation {
    /// The computation `id` of `Handlers::all()`, or of the text of a spec file.
    #[track_caller]
    #[must_use]
    pub fn new(spec: impl TestSpec, id: &str) -> Self {
        Self::of(link(&definition(spec)), id)
    }

    /// As [`new`](Self::new), with only these handlers. They must cover the whole spec, since the types of other
    /// computations may be what gives a stream its columns.
    #[track_caller]
    #[must_use]
    pub fn with_handlers(spec: impl AsRef<[u8]>, id: &str, handlers: Handlers) -> Self {
        Self::of(link(&Definition { handlers, ..definition(spec) }), id)
    }

    #[track_caller]
    pub(super) fn of(pipeline: Pipeline, id: &str) -> Self {
        let computation = or_fail(find_computation(&pipeline.spec, id));
        let program = or_fail(pipeline.program(computation, &mut BTreeMap::new()));
        let program = program.expect("a computation that has handlers has a program");
        let mut operator = Operator::new(program.clone());
        operator.keep_rejected();
        Self {
            operator,
            rejects: Vec::new(),
            keys: Vec::new(),
            slots: BTreeMap::new(),
            tables: BTreeMap::new(),
            watermarks: vec![0; computation.inputs.len()],
            now: CLOCK_START.as_secs(),
            queued: Vec::new(),
            given: 0,
            emitted: computation.outputs.iter().map(|_| Vec::new()).collect(),
            timers: Vec::new(),
            arena: RowArena::default(),
            program,
            pipeline,
        }
    }

    /// Adds a row of the type's stream, or a record of the source, to the next batch.
    #[track_caller]
    pub fn message(&mut self, row: impl Payload, event_time: impl Seconds) -> &mut Self {
        or_fail(self.queue_row(None, row, event_time.seconds()))
    }

    /// Adds a row of any input stream to the next batch.
    #[track_caller]
    pub fn message_in(&mut self, stream: &str, row: impl Payload, event_time: impl Seconds) -> &mut Self {
        or_fail(self.queue_row(Some(stream), row, event_time.seconds()))
    }

    /// Adds a due timer of the only timer stream to the next batch. Its event time is its trigger.
    #[track_caller]
    pub fn timer(&mut self, key: impl Payload, trigger: impl Seconds) -> &mut Self {
        let trigger = trigger.seconds();
        or_fail(self.queue_key(NameKind::Timer, None, key, Some(trigger), trigger))
    }

    /// Adds a due timer of any timer stream to the next batch.
    #[track_caller]
    pub fn timer_in(
        &mut self,
        stream: &str,
        key: impl Payload,
        trigger: impl Seconds,
        event_time: impl Seconds,
    ) -> &mut Self {
        let trigger = Some(trigger.seconds());
        or_fail(self.queue_key(NameKind::Timer, Some(stream), key, trigger, event_time.seconds()))
    }

    /// Adds a visit by the key visitor `stream` to the next batch.
    #[track_caller]
    pub fn visit_in(&mut self, stream: &str, key: impl Payload) -> &mut Self {
        or_fail(self.queue_key(NameKind::Visitor, Some(stream), key, None, self.now))
    }

    /// Sets a key's value of the type's state. `key` is any row that has the key's plain columns.
    #[track_caller]
    pub fn set_state(&mut self, key: impl Payload, value: impl FlowRow) -> &mut Self {
        or_fail(self.store(None, key, value))
    }

    /// Sets a key's value of a state.
    #[track_caller]
    pub fn set_state_of(&mut self, state: &str, key: impl Payload, value: impl FlowRow) -> &mut Self {
        or_fail(self.store(Some(state), key, value))
    }

    /// Sets a key's row of the type's joined table.
    #[track_caller]
    pub fn set_lookup(&mut self, key: impl Payload, row: impl FlowRow) -> &mut Self {
        or_fail(self.store_joined(None, key, row))
    }

    /// Sets a key's row of a joined table.
    #[track_caller]
    pub fn set_lookup_of(&mut self, table: &str, key: impl Payload, row: impl FlowRow) -> &mut Self {
        or_fail(self.store_joined(Some(table), key, row))
    }

    /// Sets the watermark of every input stream. They start at zero.
    pub fn set_watermark(&mut self, time: impl Seconds) -> &mut Self {
        self.watermarks.fill(time.seconds());
        self
    }

    /// Sets the watermark of one input stream.
    #[track_caller]
    pub fn set_watermark_of(&mut self, stream: &str, time: impl Seconds) -> &mut Self {
        let stream = or_fail(self.find::<AnyRow>(NameKind::Input, Some(stream)));
        let input = self.program.computation.inputs.iter().position(|input| *input == stream);
        self.watermarks[or_fail(input.ok_or("a source's handlers see no watermark"))] = time.seconds();
        self
    }

    /// Sets the clock. It starts at [`CLOCK_START`].
    pub fn set_now(&mut self, time: impl Seconds) -> &mut Self {
        self.now = time.seconds();
        self
    }

    /// Calls the handlers for the batch: its messages, then its timers, then its visits.
    ///
    /// In an `ordered` computation nothing waits for a later run. Messages below the watermark are late, and the others
    /// and the timers come in event-time order.
    #[track_caller]
    pub fn run(&mut self) -> &mut Self {
        self.arena = RowArena::default();
        for call in self.calls() {
            or_fail(self.call(&call));
        }
        for (output, emitted) in self.emitted.iter_mut().enumerate() {
            *emitted = or_fail(self.operator.take_emitted(output, true));
        }
        self.timers = mem::take(self.operator.new_timers());
        self.timers.retain(|timer| self.program.computation.timers[timer.stream as usize].id != EXPIRY);
        self.expire();
        self.rejects = self.operator.take_rejected().into_iter().map(|row| row.reason).collect();
        self.operator.states().for_each(|state| state.slots().changed().clear());
        self.operator.restart_numbering();
        self
    }

    /// The rows that the last run sent on to the type's stream.
    #[track_caller]
    #[must_use]
    pub fn output<T: Payload>(&self) -> Vec<T::Of<'_>> {
        distributed(self.emitted::<T>())
    }

    /// The rows that the last run sent on to a stream.
    #[track_caller]
    #[must_use]
    pub fn output_of<T: Payload>(&self, stream: &str) -> Vec<T::Of<'_>> {
        distributed(self.emitted_of::<T>(stream))
    }

    /// As [`output`](Self::output), with event times and with the rows that were not distributed.
    #[track_caller]
    #[must_use]
    pub fn emitted<T: Payload>(&self) -> Vec<Emitted<T::Of<'_>>> {
        or_fail(self.emitted_rows::<T>(None))
    }

    /// As [`output_of`](Self::output_of), with event times and with the rows that were not distributed.
    #[track_caller]
    #[must_use]
    pub fn emitted_of<T: Payload>(&self, stream: &str) -> Vec<Emitted<T::Of<'_>>> {
        or_fail(self.emitted_rows::<T>(Some(stream)))
    }

    /// The reasons for which the last run's handlers rejected rows, in order.
    #[must_use]
    pub fn rejects(&self) -> Vec<String> {
        self.rejects.clone()
    }

    /// The timers that the last run set, one for each call.
    #[track_caller]
    #[must_use]
    pub fn timers<K: Payload>(&self) -> Vec<PendingTimer<K::Of<'_>>> {
        let computation = &self.program.computation;
        let mut timers = Vec::new();
        for &NewTimer { trigger, event_time, slot, stream, .. } in &self.timers {
            let stream = &computation.timers[stream as usize].id;
            let (key, times) = (&self.keys[slot as usize].row, [(trigger, event_time)]);
            timers.extend(or_fail(self.arena.timers::<K>(stream, &computation.key, key, times)));
        }
        timers
    }

    /// A key's value of the type's state.
    #[track_caller]
    #[must_use]
    pub fn state<T: FlowRow + 'static>(&self, key: impl Payload) -> Option<T> {
        or_fail(self.value(None, key))
    }

    /// A key's value of a state.
    #[track_caller]
    #[must_use]
    pub fn state_of<T: FlowRow + 'static>(&self, state: &str, key: impl Payload) -> Option<T> {
        or_fail(self.value(Some(state), key))
    }

    fn find<T: Payload>(&self, kind: NameKind, name: Option<&str>) -> Result<String, String> {
        let scope =
            Scope { pipeline: &self.pipeline, computations: slice::from_ref(&self.program.computation) };
        Ok(scope.find(T::INFO, kind, name)?.name.to_owned())
    }

    /// Does what the timers of expiry would, which a test neither sees nor fires.
    fn expire(&mut self) {
        let watermark = CallTime { watermarks: &self.watermarks, now: self.now }.watermark();
        for state in self.operator.states() {
            (0..self.keys.len() as u32).for_each(|slot| _ = state.expire(slot, watermark, watermark));
        }
    }

    fn slot(&mut self, key: KeyRow) -> u32 {
        let slot = *self.slots.entry(key.bytes.clone()).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        });
        self.operator.states().for_each(|state| state.slots().grow(self.keys.len()));
        slot
    }

    fn queue_row<T: Payload>(
        &mut self,
        stream: Option<&str>,
        row: T,
        event_time: u64,
    ) -> Result<&mut Self, String> {
        let stream = self.find::<T>(NameKind::Input, stream)?;
        let (linked, computation) = (&self.pipeline.linked, &self.program.computation);
        let schema = linked.sources.get(&computation.id).or(linked.schemas.get(&stream));
        let row = to_batch([row], schema, Absent::Null);
        let row = row.map_err(|error| format!("this is no row of `{stream}`: {}", error.without_row()))?;
        let row = self.program.with_key_columns(&stream, &row);
        let key = KeyRow::in_row(&computation.key, &row)?;
        self.queue(NameKind::Input, stream, Some(row), key, None, event_time)
    }

    fn queue_key(
        &mut self,
        kind: NameKind,
        stream: Option<&str>,
        key: impl Payload,
        trigger: Option<u64>,
        event_time: u64,
    ) -> Result<&mut Self, String> {
        let (stream, key) =
            (self.find::<AnyRow>(kind, stream)?, KeyRow::of(&self.program.computation.key, key)?);
        self.queue(kind, stream, None, key, trigger, event_time)
    }

    fn queue(
        &mut self,
        kind: NameKind,
        stream: String,
        row: Option<RecordBatch>,
        key: KeyRow,
        trigger: Option<u64>,
        event_time: u64,
    ) -> Result<&mut Self, String> {
        self.program.entry(&stream).ok_or_else(|| format!("`{stream}` has no handler"))?;
        let (key, slot) = (self.program.computation.key.complete(&key.row)?, self.slot(key));
        let row = row.unwrap_or_else(|| key.clone());
        self.queued.push(Queued { kind, stream, row, key, slot, number: self.given, event_time, trigger });
        self.given += 1;
        Ok(self)
    }

    /// The position of a state among those that handlers use.
    fn state_position<T: FlowRow>(&self, name: Option<&str>) -> Result<usize, String> {
        let name = self.find::<T>(NameKind::State, name)?;
        let position = self.program.states.iter().position(|state| state.name == name);
        position.ok_or_else(|| format!("no handler uses the state `{name}`"))
    }

    fn store<T: FlowRow>(
        &mut self,
        state: Option<&str>,
        key: impl Payload,
        value: T,
    ) -> Result<&mut Self, String> {
        let state = self.state_position::<T>(state)?;
        let slot = self.slot(KeyRow::of(&self.program.computation.key, key)?);
        to_batch([value], None, Absent::Refuse)
            .and_then(|batch| self.operator.state(state).import(&batch, &[(slot, 0)]))
            .map_err(|error| {
                format!("this is no value of `{}`: {}", self.program.states[state].name, error.without_row())
            })?;
        Ok(self)
    }

    fn value<T: FlowRow + 'static>(
        &self,
        state: Option<&str>,
        key: impl Payload,
    ) -> Result<Option<T>, String> {
        let state = self.state_position::<T>(state)?;
        let Some(&slot) = self.slots.get(&KeyRow::of(&self.program.computation.key, key)?.bytes) else {
            return Ok(None);
        };
        let (present, values) =
            self.operator.export(state, &[slot]).map_err(|error| error.without_row().to_string())?;
        present.first().map(|_| owned(&values, 0)).transpose()
    }

    fn store_joined<T: FlowRow>(
        &mut self,
        table: Option<&str>,
        key: impl Payload,
        row: T,
    ) -> Result<&mut Self, String> {
        let name = self.find::<T>(NameKind::Table, table)?;
        let is_named = |joiner: &&JoinerType| self.program.computation.joiners[joiner.declared].name == name;
        let joiner =
            self.program.joiners.iter().find(is_named).ok_or_else(|| format!("no handler uses `{name}`"))?;
        let row = to_batch([row], joiner.schema.as_ref(), Absent::Null);
        let row = row.map_err(|error| format!("this is no row of `{name}`: {}", error.without_row()))?;
        self.tables.insert((name, KeyRow::of(self.join_key(joiner), key)?.bytes), row);
        Ok(self)
    }

    fn join_key(&self, joiner: &JoinerType) -> &KeySchema {
        let computation = &self.program.computation;
        computation.joiners[joiner.declared].key_override.as_ref().unwrap_or(&computation.key)
    }

    fn joined(&self, joiner: &JoinerType, inputs: &[Queued]) -> Result<JoinedRows, String> {
        let declared = &self.program.computation.joiners[joiner.declared];
        let (mut found, mut rows) = (Vec::new(), Vec::new());
        for input in inputs.iter().filter(|_| declared.looks_up(&inputs[0].stream)) {
            let key = KeyRow::in_row(self.join_key(joiner), &input.row)?;
            let row = self.tables.get(&(declared.name.clone(), key.bytes));
            rows.push(row.map(|_| found.len() as u32));
            found.extend(row);
        }
        Ok(JoinedRows { batch: concat(&found)?, rows })
    }

    /// Splits the batch into calls. A `Batch` handler gets all its stream's rows in one.
    fn calls(&mut self) -> Vec<Vec<Queued>> {
        let mut queued = mem::take(&mut self.queued);
        queued.sort_by_key(|input| input.kind as u8);
        if self.program.computation.is_ordered() {
            queued.sort_by_cached_key(|input| or_fail(self.turn(input)));
        }
        let mut calls: Vec<Vec<Queued>> = Vec::new();
        for input in queued {
            let takes_batches = self.program.entry(&input.stream).is_some_and(StreamHandler::takes_batches);
            // The calls of an `async` handler overlap, but its rows keep their place among those of other streams.
            let open = if self.program.is_async() { calls.len().saturating_sub(1) } else { 0 };
            let joins = takes_batches || self.program.is_async();
            match calls[open..].iter_mut().find(|call| joins && call[0].stream == input.stream) {
                Some(call) => call.push(input),
                None => calls.push(vec![input]),
            }
        }
        calls
    }

    /// An input's second and its place within that. Late rows come first, and what has no order comes last.
    fn turn(&self, input: &Queued) -> Result<(u64, u32), Error> {
        let order = self.program.entry(&input.stream).and_then(|entry| entry.route.order.as_ref());
        Ok(match (order, input.trigger) {
            (None, _) => (u64::MAX, 0),
            (Some(_), Some(trigger)) => (trigger, 0),
            (Some(_), None) if self.has_missed_its_turn(input) => (0, 0),
            (Some(order), None) => {
                let turn = order.turns(&InputRows::new(input.row.clone()), &[input.event_time])?(0);
                (turn.second(), turn.within_second())
            }
        })
    }

    fn has_missed_its_turn(&self, input: &Queued) -> bool {
        self.program.computation.is_ordered()
            && input.kind == NameKind::Input
            && self.watermarks.iter().all(|&watermark| input.event_time < watermark)
    }

    fn call(&mut self, inputs: &[Queued]) -> Result<(), String> {
        let joined = self.program.joiners.iter().map(|joiner| self.joined(joiner, inputs));
        let input = CallInput {
            rows: &InputRows::new(concat(&inputs.iter().map(|input| &input.row).collect::<Vec<_>>())?),
            picks: &(0..inputs.len() as u32).collect::<Vec<_>>(),
            slots: &inputs.iter().map(|input| input.slot).collect::<Vec<_>>(),
            event_times: &inputs.iter().map(|input| input.event_time).collect::<Vec<_>>(),
            triggers: &inputs.iter().filter_map(|input| input.trigger).collect::<Vec<_>>(),
            envelope: &QueuedEnvelope { inputs, now: self.now },
            joined: &joined.collect::<Result<Vec<_>, _>>()?,
            time: CallTime { watermarks: &self.watermarks, now: self.now },
        };
        let entry =
            self.program.entry(&inputs[0].stream).expect("only inputs that have a handler are queued");
        let entry = if self.has_missed_its_turn(&inputs[0]) { entry.late.as_deref() } else { Some(entry) };
        entry.map_or(Ok(()), |entry| self.operator.call(entry, input)).map_err(|error| error.to_string())
    }

    fn emitted_rows<T: Payload>(&self, stream: Option<&str>) -> Result<Vec<Emitted<T::Of<'_>>>, String> {
        let stream = self.find::<T>(NameKind::Output, stream)?;
        let output = self.program.computation.outputs.iter().position(|output| *output == stream);
        let emitted = &self.emitted[output.expect("the name is an output's")];
        let rows = self.arena.read::<T>(emitted.iter().map(|emitted| &emitted.batch))?;
        let marked = rows.into_iter().zip(emitted.iter().flat_map(|emitted| &emitted.marks));
        let marked = marked.map(|(row, mark)| Emitted {
            row,
            event_time: UnixTime::from_secs(mark.event_time.into()),
            distribute: mark.distribute,
        });
        Ok(marked.collect())
    }
}

impl fmt::Debug for TestComputation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestComputation").field("id", &self.program.computation.id).finish_non_exhaustive()
    }
}

fn distributed<T>(emitted: Vec<Emitted<T>>) -> Vec<T> {
    emitted.into_iter().filter(|emitted| emitted.distribute).map(|emitted| emitted.row).collect()
}

fn concat(rows: &[&RecordBatch]) -> Result<RecordBatch, String> {
    let schema =
        rows.first().map_or_else(|| Arc::new(arrow::datatypes::Schema::empty()), |first| first.schema());
    concat_batches(&schema, rows.iter().copied())
        .map_err(|error| format!("the rows of one batch differ: {error}"))
}

struct QueuedEnvelope<'a> {
    inputs: &'a [Queued],
    now: u64,
}

impl Envelope for QueuedEnvelope<'_> {
    fn id(&self, row: usize) -> String {
        format!("{:016x}-{}:00", self.inputs[row].number, self.inputs[row].stream)
    }

    fn system_time(&self, _row: usize) -> u64 {
        self.now
    }

    fn key(&self, row: usize) -> RecordBatch {
        self.inputs[row].key.clone()
    }
}
