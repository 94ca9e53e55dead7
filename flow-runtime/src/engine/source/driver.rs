//! One source computation: its partitions, and which of them gives the next step.

use std::mem;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use flow_core::spec::Computation;

use super::context::ReadContext;
use super::cursor::{PartitionStatus, StepRange};
use super::output::SourceOutput;
use super::partitions::PartitionSet;
use super::read_ahead::Halt;
use super::rejects::fatal;
use super::watermark::SourceWatermark;
use crate::connector::RunLink;
use crate::connector::input::{BadRow, InputConnector, InputContext, Mode};
use crate::engine::checkpoint::{CheckpointRecord, OpenStep, PartitionLog, PendingCheckpoint, StoredSource};
use crate::engine::exchange::{MaxTimeRow, Round};
use crate::engine::graph::Plan;
use crate::engine::ids::NodeId;
use crate::engine::job::{Clock, Input};
use crate::engine::pace::Pace;
use crate::engine::pool::{Notify, Pool};
use crate::engine::report::{Holder, InputReport};
use crate::engine::stage::Shard;
use crate::engine::time::Watermark;
use crate::error::Error;

pub(in crate::engine) struct SourceDriver {
    pub name: String,
    pub node: NodeId,
    /// Whether it fills a table that others look rows up in, and so goes before them.
    pub goes_first: bool,
    /// Whether the end of the data is the end of the input.
    pub is_final: bool,
    /// Whether the rest of it is left to a later run.
    pub is_paused: bool,
    /// Bad records that have been passed, until the engine takes them.
    pub rejects: Vec<BadRow>,
    /// Whether a checkpoint would differ from the last, even if no step was taken.
    pub has_changed: bool,
    pub(super) context: Arc<ReadContext>,
    pub(super) partitions: PartitionSet,
    watermark: SourceWatermark,
    pub connector: Box<dyn InputConnector>,
    news: Arc<NewsWaker>,
    log: PartitionLog,
    open_step: Option<OpenStep>,
    records: u64,
    rejected: u64,
    withheld: u64,
}

/// What every source of a run is opened with.
pub(in crate::engine) struct SourceSetup<'a> {
    pub plan: &'a Arc<Plan>,
    pub pool: &'a Pool,
    pub notify: &'a Arc<Notify>,
    pub clock: &'a Clock,
    pub mode: Mode,
    pub started_at: u64,
    pub keep_going: bool,
    pub is_unsorted: bool,
    /// The state directory, if there is one.
    pub directory: Option<&'a Path>,
    pub run: &'a RunLink,
}

pub(in crate::engine) enum StepOutcome {
    Stepped {
        records: usize,
        bytes: usize,
    },
    /// The planning thread will be notified.
    NotReady,
    /// `read_delays` holds its next record back.
    Held,
}

/// Tells a connector's wake-ups from the other notifications.
struct NewsWaker {
    has_come: AtomicBool,
    notify: Arc<Notify>,
}

impl Wake for NewsWaker {
    fn wake(self: Arc<Self>) {
        self.has_come.store(true, Ordering::SeqCst);
        self.notify.notify();
    }
}

impl SourceDriver {
    pub(in crate::engine) fn open(
        how: &SourceSetup<'_>,
        node: NodeId,
        input: Input,
        stored: StoredSource,
    ) -> Result<Self, Error> {
        let context = Arc::new(ReadContext {
            plan: how.plan.clone(),
            node,
            pool: how.pool.clone(),
            notify: how.notify.clone(),
            clock: how.clock.clone(),
            mode: how.mode,
            started_at: how.started_at,
            keep_going: how.keep_going,
            idle_shards: Default::default(),
            pace: Pace::new(1).into(),
        });
        let spec = &context.node().spec;
        if !spec.read_delays.is_empty() && !context.runs_ahead() {
            return Err(Error::Failed(format!(
                "`read_delays` is not supported for `{}`, whose handler takes a `Batch`, a `State` or a `Lookup`; move \
                 that work to a computation after the source",
                spec.id
            )));
        }
        let news = Arc::new(NewsWaker { has_come: AtomicBool::new(false), notify: how.notify.clone() });
        let (log, partitions) = PartitionLog::read(how.directory.unwrap_or(Path::new("")), &stored)?;
        let connector = (input.open)(InputContext {
            name: input.name.clone(),
            schema: context.node().source_schema.clone(),
            mode: how.mode,
            keep_going: how.keep_going,
            durable: how.directory.is_some(),
            resumed: partitions.iter().filter_map(|it| Some((it.id.clone(), it.position.clone()?))).collect(),
            waker: Waker::from(news.clone()),
            run: how.run.clone(),
        })?;
        let mut driver = Self {
            name: input.name,
            node,
            goes_first: !how.plan.nodes[node].reads_event_times() && how.plan.feeds_a_table(node),
            is_final: how.mode == Mode::Finite || stored.ended,
            is_paused: false,
            rejects: Vec::new(),
            has_changed: false,
            partitions: PartitionSet::new(partitions, stored.next_ordinal, stored.ended),
            watermark: SourceWatermark::new(&context, &stored, how.is_unsorted),
            context,
            connector,
            news,
            log,
            open_step: stored.open_step,
            records: 0,
            rejected: 0,
            withheld: 0,
        };
        driver.note_changes(how.clock.now())?;
        Ok(driver)
    }

    pub(in crate::engine) fn spec(&self) -> &Computation {
        &self.context.node().spec
    }

    /// Whether the connector has woken the run since the last time.
    pub(super) fn take_news(&self) -> bool {
        self.news.has_come.swap(false, Ordering::SeqCst)
    }

    /// Whether its last step was cut, so that the rest must come next.
    pub(in crate::engine) fn has_open_step(&self) -> bool {
        self.resumable_step().is_some()
    }

    /// A later run may lack the partition.
    fn resumable_step(&self) -> Option<OpenStep> {
        self.open_step.filter(|step| self.partitions.is_active(step.partition))
    }

    pub(in crate::engine) fn end_open_step(&mut self) {
        self.open_step = None;
    }

    /// The watermark of the partition that would give the next step.
    pub(in crate::engine) fn lowest(&self) -> Option<u64> {
        Some(self.watermark.after(self.partitions.get(self.partitions.lowest()?).latest))
    }

    /// It may be lower than before, when a partition wakes up. What was published never goes back.
    pub(in crate::engine) fn watermark(&self, now: u64) -> Watermark {
        if self.has_ended() { Watermark::END } else { self.watermark.current(&self.partitions, now) }
    }

    /// From now on, the watermark is at least this.
    pub(in crate::engine) fn raise_watermark(&mut self, to: u64) {
        self.watermark.raise(to);
    }

    /// `is_missed` says that timers wait, and tells whether another input is ahead of a given watermark.
    pub(in crate::engine) fn holding_back(&self, now: u64, is_missed: impl Fn(u64) -> bool) -> Holder {
        self.watermark.holding_back(&self.name, &self.partitions, now, is_missed)
    }

    pub(in crate::engine) fn has_ended(&self) -> bool {
        self.is_final
            && self.partitions.unknown().is_empty()
            && self.partitions.lowest().is_none()
            && (self.context.mode != Mode::Finite || self.partitions.waiting().next().is_none())
    }

    /// Whether it is made of pipes, all of which have been closed.
    pub(in crate::engine) fn is_closed(&self) -> bool {
        !self.connector.may_grow()
            && self.partitions.len() > 0
            && self.partitions.all().all(|cursor| cursor.status == PartitionStatus::Ended)
    }

    /// Adds to the round a step from the lowest partition, or the rest of the one that was cut. No record in it gives an
    /// event time after `limit`, and it is cut if it has more records than `cut_after`.
    pub(in crate::engine) fn step(
        &mut self,
        round: &mut Round,
        shard: Option<&mut Shard>,
        limit: Watermark,
        cut_after: usize,
    ) -> Result<StepOutcome, Error> {
        let partition =
            self.partitions.lowest().expect("only a source with an active partition is asked for a step");
        let begun = self.resumable_step().unwrap_or(OpenStep { partition, records: 0, bytes: 0 });
        let (ordinal, context) = (begun.partition, self.context.clone());
        self.partitions.read_ahead(ordinal, &context);
        let (spec, pace) = (&context.node().spec, self.partitions.pace(ordinal, context.pool.workers()));
        let cursor = self.partitions.get_mut(ordinal);
        cursor.skip_empty(&mut self.rejects);
        let most_bytes = spec.max_bytes_per_batch.saturating_sub(begun.bytes);
        let most_records = spec.max_rows_per_batch.saturating_sub(begun.records);
        let Some(mut range) = cursor.next_range(&context, pace, most_records, most_bytes)? else {
            return Ok(StepOutcome::NotReady);
        };
        if range.records() > cut_after {
            range =
                cursor.next_range(&context, pace, cut_after, most_bytes)?.expect("the records are decoded");
            round.is_cut = true;
        }
        if context.runs_ahead() {
            cursor.handle(&context, &range, usize::MAX)?;
        }
        let mut latest = if limit < Watermark::END { cursor.hold_back(&mut range, limit.0) } else { 0 };
        if latest > 0 && range.records() == 0 {
            let was = cursor.latest;
            self.partitions.set(ordinal, PartitionStatus::Active, latest);
            return Ok(if latest > was {
                StepOutcome::Stepped { records: 0, bytes: 0 }
            } else {
                StepOutcome::Held
            });
        }

        if begun.records == 0 {
            self.watermark.begin_step();
        }
        round.add_step(self.watermark.pushed_by.clone());
        let (records, bytes) = (begun.records + range.records(), begun.bytes + range.bytes);
        self.open_step = round.is_cut.then_some(OpenStep { records, bytes, ..begun });
        latest = latest.max(self.deliver(ordinal, &range, round, shard)?);
        let cursor = self.partitions.get_mut(ordinal);
        cursor.take(&range.ranges, &mut self.rejects);
        self.partitions.last_step_pieces = range.ranges.len();
        let status = match range.halt {
            Some(Halt::End) => PartitionStatus::Ended,
            Some(Halt::CaughtUp) => PartitionStatus::CaughtUp(round.now),
            Some(Halt::Pending) | None => PartitionStatus::Active,
        };
        self.partitions.set(ordinal, status, latest);
        if range.records() > 0 {
            self.records += range.records() as u64;
            self.watermark.quiet_since = round.now;
        }
        Ok(StepOutcome::Stepped { records: range.records(), bytes: range.bytes })
    }

    /// Returns the latest event time that the records gave.
    fn deliver(
        &mut self,
        ordinal: u64,
        range: &StepRange,
        round: &mut Round,
        shard: Option<&mut Shard>,
    ) -> Result<u64, Error> {
        let (cursor, context, mut latest) = (self.partitions.get(ordinal), &self.context, 0);
        let mut emit = |output: &SourceOutput, records: Range<u32>| {
            let step = round.steps() - 1;
            round.rows.extend(output.step_rows(records.clone(), step));
            self.withheld += output.withheld(&records) as u64;
            latest = latest.max(self.watermark.observe(output, records, context.node()));
        };
        if context.runs_ahead() || range.records() == 0 {
            cursor.output(range).for_each(|(output, records)| emit(output, records));
        } else {
            let output = SourceOutput::new(context, &cursor.gather(range)?, shard, cursor.partition.id())?;
            let records = 0..range.records() as u32;
            self.rejects.extend(output.rejects(records.clone()));
            emit(&output, records);
        }
        Ok(latest)
    }

    /// The bad records passed so far. Unless the run keeps going, the first is an error.
    pub(in crate::engine) fn take_rejects(&mut self) -> Result<Vec<BadRow>, Error> {
        if let Some(first) = self.rejects.first().filter(|_| !self.context.keep_going) {
            return Err(fatal(first));
        }
        self.rejected += self.rejects.len() as u64;
        Ok(mem::take(&mut self.rejects))
    }

    /// Adds the partitions that have changed to a checkpoint.
    pub(in crate::engine) fn store(
        &mut self,
        has_ended: bool,
        record: &mut CheckpointRecord,
        pending: &PendingCheckpoint,
    ) -> Result<StoredSource, Error> {
        let mut stored = StoredSource {
            ended: has_ended,
            latest: self.watermark.latest,
            pushed_by: self.watermark.max_time_row.as_ref().and_then(MaxTimeRow::describe),
            next_ordinal: self.partitions.next_ordinal(),
            // A topic's offsets move all the time, and its connector hears of them from the manifest.
            partitions: self.partitions.endless().collect(),
            open_step: self.resumable_step(),
            ..StoredSource::default()
        };
        let changed = self.partitions.take_changed();
        let find = |ordinal| self.partitions.stored(ordinal);
        self.log.write(changed, self.partitions.ordinals(), find, &mut stored, record, pending)?;
        Ok(stored)
    }

    pub(in crate::engine) fn report(&self, watermark: u64) -> InputReport {
        let progress = self.partitions.all().try_fold((0, 0), |(read, all), cursor| {
            let weight = cursor.partition.weight()?;
            let has_ended = cursor.status == PartitionStatus::Ended;
            let taken = if has_ended { weight } else { cursor.weight.min(weight) };
            Some((read + taken, all + weight))
        });
        InputReport {
            name: self.name.clone(),
            computation: self.spec().id.clone(),
            rows: self.records,
            rejected: self.rejected,
            withheld: self.withheld,
            skipped_lines: self.partitions.skipped_lines(),
            watermark,
            partitions: self.partitions.len(),
            progress,
            status: self.connector.status(),
        }
    }
}
