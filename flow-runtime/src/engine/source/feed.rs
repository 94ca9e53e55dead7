//! One source computation: its partitions, and which of them gives the next step.

use std::mem;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use flow_core::schema::Schema;
use flow_core::spec::Computation;

use super::lane::{Cut, Status};
use super::load::Loader;
use super::partitions::{FEW_LANES, PartitionSet};
use super::produce::Produce;
use super::reading::{Halt, Supply};
use super::rejects::fatal;
use super::time::Silence;
use crate::connector::source::{Mode, Position, Reject, Source, SourceContext};
use crate::engine::checkpoint::{Draft, PartitionLog, Record, StoredSource};
use crate::engine::job::{Clock, Input};
use crate::engine::plan::Plan;
use crate::engine::pool::{Bell, Pool};
use crate::engine::report::InputReport;
use crate::engine::round::{Furthest, Round};
use crate::engine::shard::Shard;
use crate::error::Error;

pub(in crate::engine) struct Feed {
    pub name: String,
    pub node: usize,
    /// Whether it fills a table that others look rows up in, and so goes before them.
    pub goes_first: bool,
    /// Whether the end of the data is the end of the input.
    pub is_final: bool,
    /// The watermark is at least this.
    pub floor: u64,
    /// Bad records that have been passed, until the engine takes them.
    pub rejects: Vec<Reject>,
    /// Whether a checkpoint would differ from the last, even if no step was taken.
    pub has_changed: bool,
    pub(super) supply: Arc<Supply>,
    pub(super) mode: Mode,
    /// Whether the watermark waits for the end of the input.
    pub(super) is_unsorted: bool,
    pub(super) partitions: PartitionSet,
    /// The latest event time taken from any partition.
    pub(super) latest: u64,
    /// When the last record was taken.
    pub(super) quiet_since: u64,
    source: Box<dyn Source>,
    news: Arc<News>,
    log: PartitionLog,
    had_ended: bool,
    furthest: Option<Furthest>,
    silence: Silence,
    records: u64,
    rejected: u64,
    withheld: u64,
}

/// How to open a feed.
pub(in crate::engine) struct Opening<'a> {
    pub plan: &'a Arc<Plan>,
    pub pool: &'a Pool,
    pub bell: &'a Arc<Bell>,
    pub clock: &'a Clock,
    pub mode: Mode,
    pub started_at: u64,
    pub keep_going: bool,
    pub is_unsorted: bool,
    /// The state directory, if there is one.
    pub directory: Option<&'a Path>,
}

pub(in crate::engine) enum Outcome {
    Stepped {
        records: usize,
        bytes: usize,
    },
    /// The bell will ring.
    NotReady,
    /// By `read_delays`.
    Held,
}

/// Tells a connector's wake-ups from the other rings of the bell.
struct News {
    has_come: AtomicBool,
    bell: Arc<Bell>,
}

impl Wake for News {
    fn wake(self: Arc<Self>) {
        self.has_come.store(true, Ordering::SeqCst);
        self.bell.ring();
    }
}

impl Feed {
    pub(in crate::engine) fn open(
        how: &Opening<'_>,
        node: usize,
        input: Input,
        stored: StoredSource,
    ) -> Result<Self, Error> {
        let (plan, clock) = (how.plan.clone(), how.clock.clone());
        let loader = Loader { plan, node, clock, started_at: how.started_at, keep_going: how.keep_going };
        let spec = &loader.node().spec;
        if !spec.read_delays.is_empty() && !loader.runs_ahead() {
            return Err(Error::Failed(format!(
                "`read_delays` is not supported for `{}`, whose handler takes a `Batch`, a `State` or a `Lookup`; move \
                 that work to a computation after the source",
                spec.id
            )));
        }
        let news = Arc::new(News { has_come: AtomicBool::new(false), bell: how.bell.clone() });
        let (log, partitions) = PartitionLog::read(how.directory.unwrap_or(Path::new("")), &stored)?;
        let source = (input.open)(SourceContext {
            name: input.name.clone(),
            schema: loader.node().source_schema.clone(),
            mode: how.mode,
            keep_going: how.keep_going,
            durable: how.directory.is_some(),
            resumed: partitions.iter().filter_map(|it| Some((it.id.clone(), it.position.clone()?))).collect(),
            waker: Waker::from(news.clone()),
        })?;
        let mut feed = Self {
            name: input.name,
            node,
            goes_first: spec.assigner.is_none() && how.plan.feeds_a_table(node),
            is_final: how.mode == Mode::Finite || stored.ended,
            floor: 0,
            rejects: Vec::new(),
            has_changed: false,
            mode: how.mode,
            is_unsorted: how.is_unsorted,
            partitions: PartitionSet::new(partitions, stored.next_ordinal),
            latest: stored.latest,
            quiet_since: how.clock.now(),
            supply: Arc::new(Supply { loader, pool: how.pool.clone(), bell: how.bell.clone() }),
            source,
            news,
            log,
            had_ended: stored.ended,
            furthest: stored.pushed_by.map(|row| Furthest::Stored(Arc::new(row))),
            silence: Silence::default(),
            records: 0,
            rejected: 0,
            withheld: 0,
        };
        feed.note_changes(how.clock.now())?;
        Ok(feed)
    }

    pub(in crate::engine) fn spec(&self) -> &Computation {
        &self.supply.loader.node().spec
    }

    /// The columns of an input with no schema, as far as its files have told them.
    pub(in crate::engine) fn columns(&self) -> Option<Schema> {
        self.source.columns()
    }

    /// Takes in the connector's news and looks into partitions that are new. Says whether all are known.
    pub(in crate::engine) fn survey(&mut self, now: u64) -> Result<bool, Error> {
        if self.news.has_come.swap(false, Ordering::SeqCst) {
            self.partitions.retry_pending();
        }
        self.note_changes(now)?;
        loop {
            let ordinals: Vec<_> = self.partitions.unknown().iter().copied().take(FEW_LANES).collect();
            let before = self.partitions.unknown().len();
            ordinals.into_iter().try_for_each(|ordinal| self.peek(ordinal, now))?;
            let left = self.partitions.unknown().len();
            if left == 0 || left == before {
                return Ok(left == 0);
            }
        }
    }

    fn note_changes(&mut self, now: u64) -> Result<(), Error> {
        self.partitions.apply(self.source.changes()?, now);
        self.has_changed |= self.partitions.has_changed();
        Ok(())
    }

    /// Finds out whether a partition has records and, if it is new, its first event time.
    fn peek(&mut self, ordinal: u64, now: u64) -> Result<(), Error> {
        let (supply, is_one_of_many) = (self.supply.clone(), self.partitions.len() > FEW_LANES);
        let pace = self.partitions.pace(ordinal, supply.pool.workers());
        let lane = self.partitions.get_mut(ordinal);
        let (mut status, mut first_time) = (Status::Active, 0);
        for records in lane.peeks(&supply.loader) {
            lane.skip_empty(&mut self.rejects);
            let Some(cut) =
                lane.cut(&supply, pace, records, supply.loader.node().spec.max_bytes_per_batch)?
            else {
                return Ok(());
            };
            if !cut.is_ready(self.mode) {
                return Ok(());
            }
            if cut.records() == 0 {
                lane.skip_empty(&mut self.rejects);
                status = if cut.halt == Some(Halt::End) { Status::Ended } else { Status::CaughtUp(now) };
                break;
            }
            if self.had_ended {
                return Err(Error::Failed(format!(
                    "{} has new data, but the state directory holds a run that read `{}` to its end and closed its \
                     windows; to add data over time, start a new directory and run with --keep-open each time",
                    lane.name, self.name
                )));
            }
            if lane.is_fresh() {
                first_time = lane.first_time(&supply.loader, &cut)?.unwrap_or(0);
            }
            if first_time > 0 {
                break;
            }
        }
        if is_one_of_many && !lane.is_under_way() {
            lane.close();
        }
        self.partitions.set(ordinal, status, first_time);
        self.has_changed |= self.partitions.has_changed();
        Ok(())
    }

    /// The watermark of the partition that would give the next step.
    pub(in crate::engine) fn lowest(&self) -> Option<u64> {
        Some(self.partitions.get(self.partitions.lowest()?).latest.saturating_sub(self.bound()))
    }

    pub(in crate::engine) fn is_drained(&self) -> bool {
        self.partitions.unknown().is_empty()
            && self.partitions.lowest().is_none()
            && (self.mode != Mode::Finite || self.partitions.waiting().next().is_none())
    }

    /// Whether it is made of pipes, all of which have been closed.
    pub(in crate::engine) fn is_closed(&self) -> bool {
        !self.source.may_grow()
            && self.partitions.len() > 0
            && self.partitions.all().all(|lane| lane.status == Status::Ended)
    }

    /// Adds to the round a step from the lowest partition. No record in it gives an event time after `limit`.
    pub(in crate::engine) fn step(
        &mut self,
        round: &mut Round,
        shard: Option<&mut Shard>,
        limit: u64,
    ) -> Result<Outcome, Error> {
        let ordinal =
            self.partitions.lowest().expect("only a feed with an active partition is asked for a step");
        let supply = self.supply.clone();
        self.partitions.read_ahead(ordinal, &supply);
        let (spec, pace) = (&supply.loader.node().spec, self.partitions.pace(ordinal, supply.pool.workers()));
        let lane = self.partitions.get_mut(ordinal);
        lane.skip_empty(&mut self.rejects);
        let cut = lane.cut(&supply, pace, spec.max_rows_per_batch, spec.max_bytes_per_batch)?;
        let Some(mut cut) = cut.filter(|cut| cut.is_ready(self.mode)) else { return Ok(Outcome::NotReady) };
        let mut latest = if limit < u64::MAX { lane.hold_back(&mut cut, limit) } else { 0 };
        if latest > 0 && cut.records() == 0 {
            let was = lane.latest;
            self.partitions.set(ordinal, Status::Active, latest);
            return Ok(if latest > was { Outcome::Stepped { records: 0, bytes: 0 } } else { Outcome::Held });
        }

        round.add_step(self.furthest.clone());
        latest = latest.max(self.deliver(ordinal, &cut, round, shard)?);
        let lane = self.partitions.get_mut(ordinal);
        lane.take(&cut.ranges, &mut self.rejects);
        lane.step_bytes = cut.bytes;
        let status = match cut.halt {
            Some(Halt::End) => Status::Ended,
            Some(Halt::CaughtUp) => Status::CaughtUp(round.now),
            Some(Halt::Pending) | None => Status::Active,
        };
        self.partitions.set(ordinal, status, latest);
        if cut.records() > 0 {
            self.records += cut.records() as u64;
            self.quiet_since = round.now;
        }
        Ok(Outcome::Stepped { records: cut.records(), bytes: cut.bytes })
    }

    /// Returns the latest event time that the records gave.
    fn deliver(
        &mut self,
        ordinal: u64,
        cut: &Cut,
        round: &mut Round,
        shard: Option<&mut Shard>,
    ) -> Result<u64, Error> {
        let (lane, loader, mut latest) = (self.partitions.get(ordinal), &self.supply.loader, 0);
        let mut emit = |produce: &Produce, records: Range<u32>| {
            let step = round.steps() - 1;
            round.runs.extend(produce.runs(records.clone(), step));
            self.withheld += produce.withheld(&records) as u64;
            let times = &produce.latest[records.start as usize..records.end as usize];
            if loader.node().program.is_some() && loader.node().spec.assigner.is_some() {
                self.silence.observe(&loader.node().spec.id, times);
            }
            let event_time = times.iter().copied().max().unwrap_or(0);
            if event_time > self.latest {
                let row =
                    records.start as usize + times.iter().take_while(|&&time| time < event_time).count();
                self.latest = event_time;
                self.furthest = Some(Furthest::Read { records: produce.records.clone(), row, event_time });
            }
            latest = latest.max(event_time);
        };
        if loader.runs_ahead() || cut.records() == 0 {
            let parts = lane.produce(cut).filter(|(_, records)| !records.is_empty());
            parts.for_each(|(produce, records)| emit(produce, records));
        } else {
            let produce = Produce::new(loader, &lane.gather(cut)?, shard, lane.partition.id())?;
            let records = 0..cut.records() as u32;
            self.rejects.extend(produce.rejects(records.clone()));
            emit(&produce, records);
        }
        Ok(latest)
    }

    /// The bad records passed so far. Unless the run keeps going, the first is an error.
    pub(in crate::engine) fn take_rejects(&mut self) -> Result<Vec<Reject>, Error> {
        if let Some(first) = self.rejects.first().filter(|_| !self.supply.loader.keep_going) {
            return Err(fatal(first));
        }
        self.rejected += self.rejects.len() as u64;
        Ok(mem::take(&mut self.rejects))
    }

    /// Adds the partitions that have changed to a checkpoint.
    pub(in crate::engine) fn store(
        &mut self,
        watermarks: &[u64],
        record: &mut Record,
        draft: &Draft,
    ) -> Result<StoredSource, Error> {
        let mut stored = StoredSource {
            ended: self.supply.loader.node().outputs.iter().any(|&stream| watermarks[stream] == u64::MAX),
            latest: self.latest,
            pushed_by: self.furthest.as_ref().and_then(Furthest::describe),
            next_ordinal: self.partitions.next_ordinal(),
            // A topic's offsets move all the time, and its connector hears of them from the manifest.
            partitions: self.partitions.endless().collect(),
            ..StoredSource::default()
        };
        let changed = self.partitions.take_changed();
        let find = |ordinal| self.partitions.stored(ordinal);
        self.log.write(changed, self.partitions.ordinals(), find, &mut stored, record, draft)?;
        Ok(stored)
    }

    pub(in crate::engine) fn committed(&mut self, positions: &[(String, Position)]) {
        self.source.committed(positions);
    }

    pub(in crate::engine) fn report(&self, watermark: u64) -> InputReport {
        let progress = self.partitions.all().try_fold((0, 0), |(read, all), lane| {
            let weight = lane.partition.weight()?;
            Some((
                read + if lane.status == Status::Ended { weight } else { lane.weight.min(weight) },
                all + weight,
            ))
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
            status: self.source.status(),
        }
    }
}
