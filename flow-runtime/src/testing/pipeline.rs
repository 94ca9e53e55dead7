//! A whole pipeline in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use flow_core::row::FlowRow;
use flow_core::schema::Absent;
use flow_core::spec::Computation;
use flow_core::state::EXPIRY;
use flow_core::time::UnixTime;

use super::keys::KeyRow;
use super::memory::SharedBatches;
use super::names::{self, Declared, NameKind, Scope};
use super::rows::{RowArena, owned, to_batch};
use super::{PendingTimer, Seconds, or_fail};
use crate::connector::input::Mode;
use crate::engine::{Clock, Content, Engine, IdleReason, Job, JobOutput};
use crate::operator::Pipeline;
use crate::row::{AnyRow, Payload};

/// A whole pipeline on the real engine, with sources and sinks in memory and a clock that the test moves.
///
/// Each method that changes something returns when all that follows from it has happened. A source has one
/// partition. Like a file's, its watermark starts at its first row's event time less the `out_of_orderness_bound`, and
/// then follows the largest. A source that has had no rows holds time back.
pub struct TestPipeline {
    pipeline: Pipeline,
    engine: RefCell<Engine>,
    /// The rows pushed to each source, by its computation's id.
    sources: BTreeMap<String, SharedBatches>,
    /// The rows emitted to each stream, by its name.
    outputs: BTreeMap<String, SharedBatches>,
    rejects: SharedBatches,
    clock: Arc<AtomicU64>,
    has_ended: bool,
    arena: RowArena,
}

impl TestPipeline {
    /// Adds rows to the source that their type is for.
    #[track_caller]
    pub fn push<T: Payload>(&mut self, rows: impl IntoIterator<Item = T>) -> &mut Self {
        self.push_rows(None, rows)
    }

    /// Adds rows to a source, under any name that `--input` takes.
    #[track_caller]
    pub fn push_to<T: Payload>(&mut self, source: &str, rows: impl IntoIterator<Item = T>) -> &mut Self {
        self.push_rows(Some(source), rows)
    }

    /// Raises the watermark of every source to `time`, which fires the timers up to and including it.
    #[track_caller]
    pub fn advance_watermark(&mut self, time: impl Seconds) -> &mut Self {
        let time = time.seconds();
        for source in self.sources.keys() {
            self.engine.get_mut().raise_watermark(source, time);
        }
        self.settle();
        self
    }

    /// Raises the watermark of one source.
    #[track_caller]
    pub fn advance_watermark_of(&mut self, source: &str, time: impl Seconds) -> &mut Self {
        let source = self.find::<AnyRow>(NameKind::Source, Some(source)).computation.id.clone();
        self.engine.get_mut().raise_watermark(&source, time.seconds());
        self.settle();
        self
    }

    /// Moves the clock on by whole seconds. It stops at each wall-clock timer and sweep on the way, so that a
    /// handler sees the time that it was due at.
    #[track_caller]
    pub fn advance_clock(&mut self, by: Duration) -> &mut Self {
        let target = (self.now() + by).as_secs();
        while self.now().as_secs() < target {
            let due = self.engine.get_mut().next_wake();
            self.move_clock(due.map_or(target, |due| due.min(target)));
            self.settle();
        }
        self
    }

    /// Ends the input, which fires every timer. The clock moves on to those that wait for it.
    #[track_caller]
    pub fn finish(&mut self) -> &mut Self {
        self.has_ended = true;
        self.engine.get_mut().end_input();
        loop {
            match self.settle() {
                IdleReason::Until(due) => self.move_clock(due),
                IdleReason::Finished => return self,
                IdleReason::CaughtUp => {
                    panic!("records wait for `read_delays` on streams that cannot advance")
                }
            }
        }
    }

    /// The rows of the type's stream so far, in order.
    #[track_caller]
    #[must_use]
    pub fn output<T: Payload>(&self) -> Vec<T::Of<'_>> {
        self.output_rows::<T>(None)
    }

    /// The rows of any stream so far.
    #[track_caller]
    #[must_use]
    pub fn output_of<T: Payload>(&self, stream: &str) -> Vec<T::Of<'_>> {
        self.output_rows::<T>(Some(stream))
    }

    /// The reason for each row that has been set aside under [`keep_rejects`](super::TestPipelineBuilder::keep_rejects).
    #[must_use]
    pub fn rejects(&self) -> Vec<String> {
        let batches = self.rejects.batches();
        let reasons = batches.iter().flat_map(|batch| batch["reason"].as_string::<i32>()).flatten();
        reasons.map(str::to_owned).collect()
    }

    /// Forgets the rows so far, so that [`output`](Self::output) gives only later ones.
    pub fn clear_outputs(&mut self) -> &mut Self {
        self.outputs.values().chain([&self.rejects]).for_each(|log| log.batches().clear());
        self
    }

    /// A key's value of the type's state. `key` is a scalar, a tuple, or any row that has the key's plain columns.
    #[track_caller]
    #[must_use]
    pub fn state<T: FlowRow + 'static>(&self, key: impl Payload) -> Option<T> {
        or_fail(self.value(self.find::<T>(NameKind::State, None), key))
    }

    /// A key's value of a state.
    #[track_caller]
    #[must_use]
    pub fn state_of<T: FlowRow + 'static>(&self, state: &str, key: impl Payload) -> Option<T> {
        or_fail(self.value(self.find::<T>(NameKind::State, Some(state)), key))
    }

    /// Every key that has a value of the state of `T`, with that value, in key order.
    #[track_caller]
    #[must_use]
    pub fn states<K: Payload, T: FlowRow + 'static>(&self) -> Vec<(K::Of<'_>, T)> {
        or_fail(self.entries::<K, T>(self.find::<T>(NameKind::State, None)))
    }

    /// Every key that has a value of a state, with that value, in key order.
    #[track_caller]
    #[must_use]
    pub fn states_of<K: Payload, T: FlowRow + 'static>(&self, state: &str) -> Vec<(K::Of<'_>, T)> {
        or_fail(self.entries::<K, T>(self.find::<T>(NameKind::State, Some(state))))
    }

    /// The timers that a computation is waiting for, by trigger.
    #[track_caller]
    #[must_use]
    pub fn timers<K: Payload>(&self, computation: &str) -> Vec<PendingTimer<K::Of<'_>>> {
        let key = &or_fail(names::computation(&self.pipeline, computation)).key;
        let mut timers = Vec::new();
        for rows in or_fail(self.engine.borrow().timers(computation)).iter().filter(|it| it.stream != EXPIRY)
        {
            let times = rows.triggers.iter().copied().zip(rows.event_times.iter().copied());
            timers.extend(or_fail(self.arena.timers::<K>(&rows.stream, key, &rows.keys, times)));
        }
        timers.sort_by_key(|timer| timer.trigger);
        timers
    }

    /// A stream's watermark: zero until it is known, and [`UnixTime::MAX`] once the stream has ended.
    #[track_caller]
    #[must_use]
    pub fn watermark(&self, stream: &str) -> UnixTime {
        let stream = self.find::<AnyRow>(NameKind::Output, Some(stream)).name;
        UnixTime::from_secs(self.engine.borrow().watermark(stream).unwrap_or(0))
    }

    /// How many of a stream's rows were late.
    #[track_caller]
    #[must_use]
    pub fn late_rows(&self, stream: &str) -> u64 {
        let stream = self.find::<AnyRow>(NameKind::Output, Some(stream)).name;
        let report = self.engine.borrow().report().streams.into_iter().find(|report| report.name == stream);
        report.and_then(|report| report.late).map_or(0, |late| late.rows)
    }

    /// The test's clock.
    #[must_use]
    pub fn now(&self) -> UnixTime {
        UnixTime::from_secs(self.clock.load(Ordering::Relaxed))
    }

    #[track_caller]
    pub(super) fn start(pipeline: Pipeline, mut job: Job, now: u64, keeps_rejects: bool) -> Self {
        let clock = Arc::new(AtomicU64::new(now));
        let (mut sources, mut outputs) =
            (BTreeMap::<_, SharedBatches>::new(), BTreeMap::<_, SharedBatches>::new());
        for computation @ Computation { id, .. } in &pipeline.spec.computations {
            if let Some(source) = computation.sources.first() {
                job.sources.insert(id.clone(), sources.entry(id.clone()).or_default().input(&source.id));
            }
            let streams = computation.outputs.iter();
            job.outputs
                .extend(streams.map(|stream| outputs.entry(stream.clone()).or_default().output(stream)));
        }
        let rejects = SharedBatches::default();
        job.outputs
            .extend(keeps_rejects.then(|| JobOutput { content: Content::Rejects, ..rejects.output("") }));
        let job = Job { mode: Mode::KeepOpen, clock: Clock::Virtual(clock.clone()), ..job };
        let engine = RefCell::new(or_fail(Engine::start(&pipeline, job, Arc::default())));
        let arena = RowArena::default();
        let mut test = Self { pipeline, engine, sources, outputs, rejects, clock, has_ended: false, arena };
        test.settle();
        test
    }

    #[track_caller]
    fn find<T: Payload>(&self, kind: NameKind, name: Option<&str>) -> Declared<'_> {
        or_fail(Scope::whole(&self.pipeline).find(T::INFO, kind, name))
    }

    #[track_caller]
    fn push_rows<T: Payload>(
        &mut self,
        source: Option<&str>,
        rows: impl IntoIterator<Item = T>,
    ) -> &mut Self {
        assert!(!self.has_ended, "rows cannot be pushed after `finish`");
        let Declared { computation, name } = self.find::<T>(NameKind::Source, source);
        let batch = to_batch(rows, self.pipeline.linked.sources.get(&computation.id), Absent::Null);
        let batch = or_fail(batch.map_err(|error| format!("cannot push the rows to `{name}`: {error}")));
        self.sources[&computation.id].batches().push(batch);
        self.settle();
        self
    }

    #[track_caller]
    fn settle(&mut self) -> IdleReason {
        self.arena = RowArena::default();
        or_fail(self.engine.get_mut().settle())
    }

    /// A timer that is already due has had its turn in this second.
    fn move_clock(&self, to: u64) {
        self.clock.store(to.max(self.now().as_secs().saturating_add(1)), Ordering::Relaxed);
    }

    #[track_caller]
    fn output_rows<T: Payload>(&self, stream: Option<&str>) -> Vec<T::Of<'_>> {
        let batches = self.outputs[self.find::<T>(NameKind::Output, stream).name].batches().clone();
        or_fail(self.arena.read::<T>(&batches))
    }

    /// Pairs of batches: keys with all their columns, and values.
    fn keys_and_values(&self, state: Declared<'_>) -> Result<Vec<(RecordBatch, RecordBatch)>, String> {
        let rows = self.engine.borrow_mut().state_rows(&state.computation.id, state.name);
        let complete = |(keys, values)| Ok((state.computation.key.complete(&keys)?, values));
        rows.map_err(|error| error.to_string())?.into_iter().map(complete).collect()
    }

    fn value<T: FlowRow + 'static>(
        &self,
        state: Declared<'_>,
        key: impl Payload,
    ) -> Result<Option<T>, String> {
        let schema = &state.computation.key;
        let wanted = KeyRow::of(schema, key)?;
        for (keys, values) in self.keys_and_values(state)? {
            for row in 0..keys.num_rows() {
                if KeyRow::in_row(schema, &keys.slice(row, 1))?.bytes == wanted.bytes {
                    return owned(&values, row).map(Some);
                }
            }
        }
        Ok(None)
    }

    fn entries<K: Payload, T: FlowRow + 'static>(
        &self,
        state: Declared<'_>,
    ) -> Result<Vec<(K::Of<'_>, T)>, String> {
        let batches = self.keys_and_values(state)?;
        let keys = self.arena.keys::<K>(&state.computation.key, batches.iter().map(|(keys, _)| keys))?;
        let values =
            batches.iter().flat_map(|(_, values)| (0..values.num_rows()).map(|row| owned(values, row)));
        keys.into_iter().zip(values).map(|(key, value)| Ok((key, value?))).collect()
    }
}

impl fmt::Debug for TestPipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestPipeline").field("now", &self.now()).finish_non_exhaustive()
    }
}
