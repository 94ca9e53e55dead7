//! The engine's parts put together, and the work of one round.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;

use super::budget::RoundBudget;
use super::checkpointer::Checkpointer;
use super::dataflow::Dataflow;
use super::sources::{RoundEnd, Sources};
use crate::connector::RunLink;
use crate::connector::input::Mode;
use crate::connector::output::Delivery;
use crate::engine::batch::{table_error, values_of};
use crate::engine::checkpoint::Manifest;
use crate::engine::exchange::{Round, StepRows};
use crate::engine::graph::Plan;
use crate::engine::job::{Clock, Content, Job, JobOutput};
use crate::engine::pool::Threads;
use crate::engine::report::{Monitor, Phase, Report};
use crate::engine::sink::{OutputWriter, Outputs};
use crate::engine::source::{SourceSetup, rejects_schema};
use crate::engine::stage::{LONGEST_CHAIN, Stage, TimerRows};
use crate::engine::store::{KeyedStore, LookupJoin};
use crate::error::Error;
use crate::operator::Pipeline;
use crate::size::row_bytes;

pub(crate) struct Engine {
    /// First, so that the threads have stopped when the rest is dropped.
    threads: Threads,
    sources: Sources,
    dataflow: Dataflow,
    outputs: Outputs,
    checkpointer: Checkpointer,
    monitor: Arc<Monitor>,
    pub(super) clock: Clock,
    pub(super) mode: Mode,
    budget: RoundBudget,
    /// How many steps in a row were taken only to fire timers.
    timer_steps: u32,
    pub(super) phase: Phase,
}

/// What came of one attempt to do a round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Worked,
    /// Input is on its way, or a commit must end first. The planning thread will be notified.
    Waiting,
    Idle(IdleReason),
}

/// Why there is nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IdleReason {
    /// More input may come.
    CaughtUp,
    /// The input has ended, and a wall-clock timer is due at this time.
    Until(u64),
    Finished,
}

impl Engine {
    /// All that can refuse a run comes before anything is changed.
    pub(crate) fn start(pipeline: &Pipeline, job: Job, monitor: Arc<Monitor>) -> Result<Self, Error> {
        let mut dataflow = Dataflow::new(Plan::new(pipeline, job.workers)?, &job)?;
        let threads = Threads::start(job.workers)?;
        let (plan, pool, notify) = (dataflow.plan.clone(), threads.pool(), &monitor.notify);
        let checkpointer = Checkpointer::open(&job, &mut dataflow, pool, notify)?;
        let Manifest { owner, checkpoint, started_at, .. } = checkpointer.manifest();
        let run = RunLink { is_stopping: monitor.stopping.clone(), state_directory: job.state.clone() };
        let opening = SourceSetup {
            plan: &plan,
            pool,
            notify,
            clock: &job.clock,
            mode: job.mode,
            started_at: *started_at,
            keep_going: job.keeps_rejects(),
            is_unsorted: job.is_unsorted,
            directory: checkpointer.directory(),
            run: &run,
        };
        let sources = Sources::open(&opening, job.sources, checkpointer.manifest())?;
        for (name, input) in job.tables {
            let joins = plan.nodes.iter().flat_map(|node| &node.joins).filter(|it| it.declared.name == name);
            LookupJoin::load(&joins.collect::<Vec<_>>(), input, &monitor)?;
        }
        let (of_streams, of_states) = match (checkpointer.is_durable(), job.mode) {
            (true, _) => {
                (Delivery::Durable { owner: owner.clone(), checkpoint: *checkpoint }, Delivery::Replace)
            }
            (false, Mode::Follow) => (Delivery::Rolling, Delivery::Once),
            (false, Mode::Finite | Mode::KeepOpen) => (Delivery::Once, Delivery::Once),
        };
        let open = |output: JobOutput| {
            let (schema, delivery) = match &output.content {
                Content::Stream(id) => {
                    let stream = plan
                        .stream(id)
                        .ok_or_else(|| Error::Usage(format!("the spec has no stream `{id}`")))?;
                    (plan.streams[stream].schema.clone(), &of_streams)
                }
                Content::Rejects => (Some(rejects_schema()), &of_streams),
                Content::State { computation, state } => {
                    (Some(plan.nodes[plan.node_named(computation)?].state_table(state)?.schema), &of_states)
                }
            };
            let (disk, run) = (job.disk.clone(), run.clone());
            OutputWriter::open(output, schema, delivery.clone(), disk, run, (pool, notify))
        };
        let mut engine = Self {
            outputs: Outputs(job.outputs.into_iter().map(open).collect::<Result<_, _>>()?),
            budget: RoundBudget::new(&dataflow, pool.workers()),
            threads,
            sources,
            dataflow,
            checkpointer,
            monitor,
            clock: job.clock,
            mode: job.mode,
            timer_steps: 0,
            phase: Phase::Starting,
        };
        engine.checkpointer.recover(&mut engine.sources, &mut engine.dataflow, &engine.outputs)?;
        engine.await_commit()?;
        Ok(engine)
    }

    /// Fills a round and takes it through the graph, if there is anything to do.
    pub(super) fn advance(&mut self) -> Result<Activity, Error> {
        if self.checkpointer.is_stalled() {
            return Ok(Activity::Waiting);
        }
        let (mut round, workers) = (self.dataflow.new_round(self.clock.now()), self.threads.pool().workers());
        // Calls for a peek, between rounds, say nothing of this one.
        self.dataflow.take_unused_time();
        let started = Instant::now();
        let end = self.sources.fill(&mut round, &mut self.budget, workers, &mut self.dataflow)?;
        if round.steps() > 0 {
            self.timer_steps = 0;
        } else if self.has_due_work(end, round.now) {
            self.timer_steps += 1;
            self.sources.end_open_step();
            round.add_step(None);
        }
        let has_steps = round.steps() > 0;
        if has_steps {
            self.run_round(&mut round, started)?;
        }
        if self.sources.take_has_changed() || has_steps {
            self.checkpointer.note_change();
        }
        self.sources.write_rejects(round, &self.dataflow.plan, &self.outputs)?;
        self.outputs.all().try_for_each(OutputWriter::flush_live)?;
        match end {
            _ if has_steps => Ok(Activity::Worked),
            RoundEnd::Full | RoundEnd::NotReady => Ok(Activity::Waiting),
            RoundEnd::NoRecords => {
                self.checkpointer.note_idle();
                self.idle_reason().map(Activity::Idle)
            }
        }
    }

    /// Steps are numbered, so unless the run follows its input, none is added just because records are slow to come.
    fn has_due_work(&self, end: RoundEnd, now: u64) -> bool {
        if self.timer_steps > u32::from(LONGEST_CHAIN) && !self.sources.have_ended() {
            false
        } else if end == RoundEnd::NoRecords || self.mode == Mode::Follow {
            self.dataflow.has_due_work(now)
        } else {
            self.dataflow.next_alarm().is_some_and(|alarm| alarm <= now)
        }
    }

    /// `started` is when the round began to be filled, since a source's handler may run then.
    fn run_round(&mut self, round: &mut Round, started: Instant) -> Result<(), Error> {
        let read = round.rows.len();
        self.dataflow.run(round, &self.outputs, self.threads.pool())?;
        let size = |it: &StepRows| row_bytes(&it.chunk.batch, it.rows.start as usize..it.rows.end as usize);
        // The wait for the slowest `async` call would be no shorter in a smaller round, so it does not count.
        let elapsed = started.elapsed().saturating_sub(self.dataflow.take_unused_time());
        self.budget.end_round(elapsed, round.rows[read..].iter().map(size).sum());
        Ok(())
    }

    fn idle_reason(&self) -> Result<IdleReason, Error> {
        let alarm = self.dataflow.next_alarm();
        if !self.sources.have_ended() {
            let is_stuck = self.sources.all.iter().all(|source| source.is_final);
            return Ok(alarm.filter(|_| is_stuck).map_or(IdleReason::CaughtUp, IdleReason::Until));
        }
        match (alarm, self.dataflow.stages.iter().find(|stage| stage.timers() > 0)) {
            (Some(alarm), _) => Ok(IdleReason::Until(alarm)),
            (None, None) => Ok(IdleReason::Finished),
            (None, Some(stage)) => Err(Error::Failed(format!(
                "the input has ended, but timers of `{}` wait for a watermark that they hold back themselves; let \
                 them watch other streams",
                stage.node().spec.id
            ))),
        }
    }

    /// Waits to be notified, but no longer than this or than until the next checkpoint is due.
    pub(super) fn wait(&mut self, at_most: Duration) {
        self.monitor.notify.wait(self.checkpointer.due_in().map_or(at_most, |due_in| due_in.min(at_most)));
        self.timer_steps = self.timer_steps.saturating_sub(1);
    }

    /// Takes note of a commit that has ended, and takes a checkpoint if one is due.
    pub(super) fn checkpoint_if_due(&mut self) -> Result<(), Error> {
        self.checkpointer.poll(&mut self.sources, &self.outputs)?;
        if self.checkpointer.due_in() == Some(Duration::ZERO) {
            self.checkpointer.take(false, &mut self.sources, &mut self.dataflow, &self.outputs)?;
        }
        Ok(())
    }

    /// Takes a checkpoint that someone waits for, unless the job has an interval or a commit is under way.
    pub(super) fn checkpoint_early(&mut self) -> Result<(), Error> {
        if self.checkpointer.can_be_early() {
            self.checkpointer.take(false, &mut self.sources, &mut self.dataflow, &self.outputs)?;
        }
        Ok(())
    }

    fn await_commit(&mut self) -> Result<(), Error> {
        while self.checkpointer.poll(&mut self.sources, &self.outputs)? {
            self.monitor.notify.wait(Duration::from_millis(100));
            self.monitor.publish(self.report());
        }
        Ok(())
    }

    /// Commits and publishes everything.
    pub(super) fn close(&mut self, finished: bool) -> Result<(), Error> {
        self.sources.name_columns_of_empty_outputs(&self.dataflow.plan, &self.outputs)?;
        self.await_commit()?;
        let mut states = Vec::new();
        for writer in self.outputs.all() {
            if let Content::State { computation, state } = &writer.content {
                let stage = &mut self.dataflow.stages[self.dataflow.plan.node_named(computation)?];
                let table = stage.node().state_table(state)?;
                stage
                    .read_state(state, self.threads.pool(), &mut |batch| writer.push(&table.rows(batch)?))?;
                states.extend(writer.stage(0)?);
            }
        }
        states.iter_mut().try_for_each(|staged| staged.sync().map(drop))?;
        if !self.checkpointer.has_recorded_end(finished) {
            self.checkpointer.take(finished, &mut self.sources, &mut self.dataflow, &self.outputs)?;
            self.await_commit()?;
        }
        states.into_iter().try_for_each(|staged| staged.publish())
    }

    /// Drops all but what the computations keep for their keys.
    pub(super) fn into_stores(mut self) -> Vec<KeyedStore> {
        self.dataflow.stages.iter_mut().flat_map(Stage::take_stores).collect()
    }

    /// Whether the last checkpoint is that of a finished run.
    pub(super) fn was_finished(&self) -> bool {
        self.checkpointer.manifest().finished
    }

    /// Takes no more steps from the other sources, and no longer waits for them. Their watermarks stay as they are.
    pub(super) fn read_only(&mut self, is_read: impl Fn(&str) -> bool) {
        for source in self.sources.all.iter_mut().filter(|it| !is_read(&it.spec().id)) {
            source.is_paused = true;
            source.end_open_step();
        }
    }

    /// Whether all inputs are pipes that have been closed.
    pub(super) fn are_inputs_closed(&self) -> bool {
        self.sources.all.iter().all(|source| source.is_closed())
    }

    pub(crate) fn report(&self) -> Report {
        Report {
            phase: self.phase,
            inputs: self.sources.reports(&self.dataflow),
            streams: self.dataflow.stream_reports(),
            computations: self.dataflow.stages.iter().map(Stage::report).collect(),
            outputs: self.outputs.all().map(|writer| writer.report()).collect(),
            checkpoint: self.checkpointer.report(),
            holding_back: self.sources.holding_back(&self.dataflow, self.clock.now()),
        }
    }
}

/// What a test harness drives the engine with, in place of the main loop.
impl Engine {
    /// Works until there is nothing to do, and gives all rows to the sinks.
    pub(crate) fn settle(&mut self) -> Result<IdleReason, Error> {
        self.timer_steps = 0;
        self.budget.keep_steps_whole();
        loop {
            match self.advance()? {
                Activity::Worked => {}
                Activity::Waiting => self.monitor.notify.wait(Duration::from_secs(1)),
                Activity::Idle(reason) => {
                    return self.outputs.all().try_for_each(|it| it.drain()).map(|()| reason);
                }
            }
        }
    }

    /// From the next step on, the source's watermark is at least this.
    pub(crate) fn raise_watermark(&mut self, source: &str, to: u64) {
        self.sources.all.iter_mut().filter(|it| it.spec().id == source).for_each(|it| it.raise_watermark(to));
    }

    /// Takes the end of the data for the end of the input, whatever the mode.
    pub(crate) fn end_input(&mut self) {
        self.sources.all.iter_mut().for_each(|source| source.is_final = true);
    }

    /// When the next wall-clock timer or sweep is due.
    pub(crate) fn next_wake(&self) -> Option<u64> {
        let sweeps = self.dataflow.stages.iter().flat_map(|stage| stage.sweeps.iter().flatten().copied());
        sweeps.chain(self.dataflow.next_alarm()).min()
    }

    pub(crate) fn watermark(&self, stream: &str) -> Option<u64> {
        self.dataflow.watermark(stream).map(|watermark| watermark.0)
    }

    /// A whole state in key order, each batch as its keys and its values.
    pub(crate) fn state_rows(
        &mut self,
        computation: &str,
        state: &str,
    ) -> Result<Vec<(RecordBatch, RecordBatch)>, Error> {
        let stage = &mut self.dataflow.stages[self.dataflow.plan.node_named(computation)?];
        let (key, mut batches) = (stage.node().key.clone(), Vec::new());
        let columns: Vec<_> = (0..key.columns.len()).collect();
        stage.read_state(state, self.threads.pool(), &mut |rows| {
            batches.push((rows.project(&columns).map_err(table_error)?, values_of(&rows, &key)?));
            Ok(())
        })?;
        Ok(batches)
    }

    pub(crate) fn timers(&self, computation: &str) -> Result<Vec<TimerRows>, Error> {
        self.dataflow.stages[self.dataflow.plan.node_named(computation)?].timer_rows()
    }
}
