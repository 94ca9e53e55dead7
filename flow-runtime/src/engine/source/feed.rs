//! One source computation: its partitions, and which of them gives the next step.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use flow_core::schema::Schema;
use flow_core::spec::Computation;

use super::lane::{Cut, Lane, Status};
use super::load::Loader;
use super::produce::Produce;
use super::reading::{Halt, Pace, Supply};
use super::rejects::fatal;
use super::time::Silence;
use crate::connector::source::{Change, Mode, Partition, Position, Reject, Source, SourceContext};
use crate::engine::checkpoint::{StoredPartition, StoredSource};
use crate::engine::job::{Clock, Input};
use crate::engine::plan::Plan;
use crate::engine::pool::{Bell, Pool};
use crate::engine::report::InputReport;
use crate::engine::round::{Furthest, Round};
use crate::engine::shard::Shard;
use crate::error::Error;

/// Up to this many partitions keep what peeking read, and this many are peeked at once.
const FEW_LANES: usize = 16;
/// More partitions than this are open only if they cannot be opened again.
const MOST_OPEN: usize = 256;
/// How many partitions are opened before their turn.
const NEXT_LANES: usize = 8;
const PEEK: Pace = Pace { pieces: 1, piece_bytes: 16 << 10 };
const WARM: Pace = Pace { pieces: 2, piece_bytes: 128 << 10 };
const BYTES_AHEAD_PER_WORKER: usize = 2 << 20;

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
    pub(super) lanes: BTreeMap<usize, Lane>,
    /// By latest event time and name.
    pub(super) active: BTreeSet<(u64, Arc<str>, usize)>,
    /// Caught up, and holding the watermark back all the same.
    pub(super) waiting: BTreeSet<usize>,
    /// The latest event time taken from any partition.
    pub(super) latest: u64,
    /// When the last record was taken.
    pub(super) quiet_since: u64,
    source: Box<dyn Source>,
    news: Arc<News>,
    numbers: BTreeMap<String, usize>,
    unknown: BTreeSet<usize>,
    /// Those that steps are being taken from.
    hot: BTreeSet<usize>,
    gone: Vec<usize>,
    resumed: BTreeMap<String, StoredPartition>,
    next_ordinal: u64,
    had_ended: bool,
    furthest: Option<Furthest>,
    silence: Silence,
    records: u64,
    rejected: u64,
    withheld: u64,
    /// Those of the partitions that are gone.
    skipped_lines: u64,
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
    pub durable: bool,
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
        let source = (input.open)(SourceContext {
            name: input.name.clone(),
            schema: loader.node().source_schema.clone(),
            mode: how.mode,
            keep_going: how.keep_going,
            durable: how.durable,
            resumed: stored.positions(),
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
            lanes: BTreeMap::new(),
            active: BTreeSet::new(),
            waiting: BTreeSet::new(),
            latest: stored.latest,
            quiet_since: how.clock.now(),
            supply: Arc::new(Supply { loader, pool: how.pool.clone(), bell: how.bell.clone() }),
            source,
            news,
            numbers: BTreeMap::new(),
            unknown: BTreeSet::new(),
            hot: BTreeSet::new(),
            gone: Vec::new(),
            resumed: stored.partitions.into_iter().map(|it| (it.id.clone(), it)).collect(),
            next_ordinal: stored.next_ordinal,
            had_ended: stored.ended,
            furthest: None,
            silence: Silence::default(),
            records: 0,
            rejected: 0,
            withheld: 0,
            skipped_lines: 0,
        };
        feed.note_changes()?;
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
            let readable = self.unknown.iter().chain(self.active.iter().map(|(.., number)| number));
            readable.for_each(|number| self.lanes[number].stir(Halt::Pending));
        }
        self.note_changes()?;
        loop {
            let numbers: Vec<_> = self.unknown.iter().copied().take(FEW_LANES).collect();
            let before = self.unknown.len();
            numbers.into_iter().try_for_each(|number| self.peek(number, now))?;
            if self.unknown.is_empty() || self.unknown.len() == before {
                return Ok(self.unknown.is_empty());
            }
        }
    }

    fn note_changes(&mut self) -> Result<(), Error> {
        let (mut added, mut others) = (Vec::new(), Vec::new());
        for change in self.source.changes()? {
            match change {
                Change::Added(partition) => added.push(partition),
                other => others.push(other),
            }
        }
        added.sort_by_cached_key(|partition| partition.name());
        added.into_iter().for_each(|partition| self.add(partition));
        for change in others {
            let (Change::Grew(id) | Change::Gone(id)) = &change else { continue };
            let Some(&number) = self.numbers.get(id) else {
                self.has_changed |= matches!(change, Change::Gone(_)) && self.resumed.remove(id).is_some();
                continue;
            };
            self.lanes[&number].stir(Halt::CaughtUp);
            match (&change, self.lanes[&number].status) {
                (Change::Grew(_), Status::CaughtUp(_)) => self.set(number, Status::Unknown, 0),
                (Change::Gone(_), _) => self.gone.push(number),
                _ => {}
            }
        }
        // The connector has read these to their end, but steps may still have to take what it read.
        for number in mem::take(&mut self.gone) {
            match self.lanes.get(&number).map(|lane| lane.status) {
                Some(Status::Unknown | Status::Active) => self.gone.push(number),
                Some(Status::CaughtUp(_) | Status::Ended) => {
                    self.set(number, Status::Ended, 0);
                    self.numbers.retain(|_, known| *known != number);
                    self.skipped_lines += self.lanes.remove(&number).map_or(0, |lane| lane.skipped_lines);
                    self.has_changed = true;
                }
                None => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, partition: Arc<dyn Partition>) {
        let stored = self.resumed.remove(partition.id()).unwrap_or_else(|| {
            self.next_ordinal += 1;
            StoredPartition { ordinal: self.next_ordinal - 1, ..StoredPartition::default() }
        });
        let number = stored.ordinal as usize;
        self.numbers.insert(partition.id().to_owned(), number);
        let lane = Lane::new(partition, stored);
        let status = lane.status;
        self.lanes.insert(number, lane);
        self.set(number, status, 0);
    }

    /// Gives a lane a status, raises its latest event time, and files it accordingly.
    fn set(&mut self, number: usize, status: Status, latest: u64) {
        let is_one_of_many = self.lanes.len() > FEW_LANES;
        let lane = self.lanes.get_mut(&number).expect("a number has a lane");
        self.active.remove(&(lane.latest, lane.name.clone(), number));
        self.unknown.remove(&number);
        self.waiting.remove(&number);
        (lane.status, lane.latest) = (status, lane.latest.max(latest));
        match status {
            Status::Unknown => _ = self.unknown.insert(number),
            Status::Active => _ = self.active.insert((lane.latest, lane.name.clone(), number)),
            Status::CaughtUp(_) if lane.partition.holds_time_when_caught_up() => {
                _ = self.waiting.insert(number)
            }
            Status::CaughtUp(_) | Status::Ended => {
                self.hot.remove(&number);
                if is_one_of_many || status == Status::Ended {
                    lane.close();
                }
            }
        }
    }

    /// Finds out whether a partition has records and, if it is new, its first event time.
    fn peek(&mut self, number: usize, now: u64) -> Result<(), Error> {
        let (supply, is_one_of_many) = (self.supply.clone(), self.lanes.len() > FEW_LANES);
        let pace = if is_one_of_many && !self.lanes[&number].is_under_way() { PEEK } else { self.pace() };
        let lane = self.lanes.get_mut(&number).expect("a number has a lane");
        let (mut status, mut first_time) = (Status::Active, 0);
        for records in lane.peeks(&supply.loader) {
            self.has_changed |= lane.skip_empty(&mut self.rejects);
            let Some(cut) =
                lane.cut(&supply, pace, records, supply.loader.node().spec.max_bytes_per_batch)?
            else {
                return Ok(());
            };
            if !cut.is_ready(self.mode) {
                return Ok(());
            }
            if cut.records() == 0 {
                self.has_changed |= lane.skip_empty(&mut self.rejects);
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
        self.set(number, status, first_time);
        Ok(())
    }

    fn pace(&self) -> Pace {
        let workers = self.supply.pool.workers();
        let bytes = BYTES_AHEAD_PER_WORKER * workers / self.hot.len().max(self.unknown.len()).max(1);
        let piece_bytes = (bytes / (2 * workers + 2)).clamp(32 << 10, 1 << 20);
        Pace { pieces: (bytes / piece_bytes).max(2), piece_bytes }
    }

    /// The watermark of the partition that would give the next step.
    pub(in crate::engine) fn lowest(&self) -> Option<u64> {
        self.active.first().map(|(latest, ..)| latest.saturating_sub(self.bound()))
    }

    pub(in crate::engine) fn is_drained(&self) -> bool {
        self.unknown.is_empty()
            && self.active.is_empty()
            && (self.mode != Mode::Finite || self.waiting.is_empty())
    }

    /// Whether it is made of pipes, all of which have been closed.
    pub(in crate::engine) fn is_closed(&self) -> bool {
        !self.lanes.is_empty() && self.lanes.values().all(|lane| lane.status == Status::Ended)
    }

    /// Adds to the round a step from the lowest partition. No record in it gives an event time after `limit`.
    pub(in crate::engine) fn step(
        &mut self,
        round: &mut Round,
        shard: Option<&mut Shard>,
        limit: u64,
    ) -> Result<Outcome, Error> {
        let &(.., number) =
            self.active.first().expect("only a feed with an active partition is asked for a step");
        if self.hot.insert(number) {
            self.open_ahead();
        }
        let (supply, pace) = (self.supply.clone(), self.pace());
        let spec = &supply.loader.node().spec;
        let lane = self.lanes.get_mut(&number).expect("a number has a lane");
        self.has_changed |= lane.skip_empty(&mut self.rejects);
        let cut = lane.cut(&supply, pace, spec.max_rows_per_batch, spec.max_bytes_per_batch)?;
        let Some(mut cut) = cut.filter(|cut| cut.is_ready(self.mode)) else { return Ok(Outcome::NotReady) };
        let mut latest = if limit < u64::MAX { lane.hold_back(&mut cut, limit) } else { 0 };
        if latest > 0 && cut.records() == 0 {
            let was = lane.latest;
            self.set(number, Status::Active, latest);
            return Ok(if latest > was { Outcome::Stepped { records: 0, bytes: 0 } } else { Outcome::Held });
        }

        round.add_step(self.furthest.clone());
        let lane = self.lanes.remove(&number).expect("a number has a lane");
        let taken = self.deliver(&lane, &cut, round, shard);
        let lane = self.lanes.entry(number).or_insert(lane);
        latest = latest.max(taken?);
        lane.take(&cut.ranges, &mut self.rejects);
        let status = match cut.halt {
            Some(Halt::End) => Status::Ended,
            Some(Halt::CaughtUp) => Status::CaughtUp(round.now),
            Some(Halt::Pending) | None => Status::Active,
        };
        self.set(number, status, latest);
        if cut.records() > 0 {
            self.records += cut.records() as u64;
            self.quiet_since = round.now;
        }
        Ok(Outcome::Stepped { records: cut.records(), bytes: cut.bytes })
    }

    /// Returns the latest event time that the records gave.
    fn deliver(
        &mut self,
        lane: &Lane,
        cut: &Cut,
        round: &mut Round,
        shard: Option<&mut Shard>,
    ) -> Result<u64, Error> {
        if self.supply.loader.runs_ahead() || cut.records() == 0 {
            return Ok(lane
                .produce(cut)
                .map(|(produce, records)| self.emit(produce, records, round))
                .max()
                .unwrap_or(0));
        }
        let produce = Produce::new(&self.supply.loader, &lane.gather(cut)?, shard, lane.partition.id())?;
        let records = 0..cut.records() as u32;
        self.rejects.extend(produce.rejects(records.clone()));
        Ok(self.emit(&produce, records, round))
    }

    fn emit(&mut self, produce: &Produce, records: Range<u32>, round: &mut Round) -> u64 {
        if records.is_empty() {
            return 0;
        }
        let step = round.steps() - 1;
        round.runs.extend(produce.runs(records.clone(), step));
        self.withheld += produce.withheld(&records) as u64;
        let times = &produce.latest[records.start as usize..records.end as usize];
        let node = self.supply.loader.node();
        if node.program.is_some() && node.spec.assigner.is_some() {
            self.silence.observe(&node.spec.id, times);
        }
        let event_time = times.iter().copied().max().unwrap_or(0);
        if event_time > self.latest {
            let row = records.start as usize + times.iter().take_while(|&&time| time < event_time).count();
            self.latest = event_time;
            self.furthest = Some(Furthest { records: produce.records.clone(), row, event_time });
        }
        event_time
    }

    /// Starts on the partitions whose turn comes next, and closes those furthest from it if too many are open.
    fn open_ahead(&mut self) {
        for (.., number) in self.active.iter().filter(|(.., it)| !self.hot.contains(it)).take(NEXT_LANES) {
            if let Some(lane) = self.lanes.get_mut(number).filter(|lane| !lane.is_open()) {
                lane.reading(&self.supply).fill(WARM);
            }
        }
        if self.hot.len() > MOST_OPEN
            && let Some((.., last)) = self.active.iter().rev().find(|(.., it)| self.hot.contains(it))
        {
            self.hot.remove(last);
            self.lanes.entry(*last).and_modify(Lane::close);
        }
    }

    /// The bad records passed so far. Unless the run keeps going, the first is an error.
    pub(in crate::engine) fn take_rejects(&mut self) -> Result<Vec<Reject>, Error> {
        if let Some(first) = self.rejects.first().filter(|_| !self.supply.loader.keep_going) {
            return Err(fatal(first));
        }
        self.rejected += self.rejects.len() as u64;
        Ok(mem::take(&mut self.rejects))
    }

    /// A stored partition that this run was not given is kept, so that a later run does not read it again.
    pub(in crate::engine) fn stored(&self, watermarks: &[u64]) -> StoredSource {
        StoredSource {
            ended: self.supply.loader.node().outputs.iter().any(|&stream| watermarks[stream] == u64::MAX),
            latest: self.latest,
            next_ordinal: self.next_ordinal,
            partitions: self.lanes.values().map(Lane::stored).chain(self.resumed.values().cloned()).collect(),
        }
    }

    pub(in crate::engine) fn committed(&mut self, positions: &[(String, Position)]) {
        self.source.committed(positions);
    }

    #[expect(dead_code, reason = "the report has no field for it yet")]
    fn skipped_lines(&self) -> u64 {
        self.skipped_lines + self.lanes.values().map(|lane| lane.skipped_lines).sum::<u64>()
    }

    pub(in crate::engine) fn report(&self, watermark: u64) -> InputReport {
        let progress = self.lanes.values().try_fold((0, 0), |(read, all), lane| {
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
            watermark,
            partitions: self.lanes.len(),
            progress,
            status: self.source.status(),
        }
    }
}
