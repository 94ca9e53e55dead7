//! One partition: how far it has been taken, and the records that are ready.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::load::{Load, Loader};
use super::produce::Produce;
use super::reading::{Halt, Next, Pace, Reading, Supply};
use super::rejects::fatal;
use crate::connector::source::{Mode, Origin, Partition, Position, Reject};
use crate::engine::checkpoint::StoredPartition;
use crate::engine::chunk::Chunk;
use crate::error::Error;
use crate::size::row_bytes;

/// A partition that gives no event time in this many records is read first.
const PEEKED_RECORDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// Nobody knows yet whether it has records, or of what time.
    Unknown,
    Active,
    /// Since this time.
    CaughtUp(u64),
    Ended,
}

pub(super) struct Lane {
    pub partition: Arc<dyn Partition>,
    pub name: Arc<str>,
    pub status: Status,
    /// The latest event time taken or, before the first step, the first event time.
    pub latest: u64,
    /// How much has been taken, in the connector's unit.
    pub weight: u64,
    /// How many lines that are no rows this run has passed.
    pub skipped_lines: u64,
    /// Whether it was read to its end at the last checkpoint.
    pub was_read_to_end: bool,
    /// Whether its position has moved since it was last filed.
    pub has_moved: bool,
    /// The size of its last step.
    pub step_bytes: usize,
    pub ordinal: u64,
    records: u64,
    mark: Mark,
    reading: Option<Reading>,
    loads: VecDeque<Load>,
    /// How many records of the first load have been taken.
    cursor: u32,
}

/// A position is worked out only when someone asks.
enum Mark {
    Known(Option<Position>),
    Within(Arc<dyn Origin>, usize),
    After(Arc<dyn Origin>),
}

/// The records that the next step would take.
pub(super) struct Cut {
    /// By load, from the first.
    pub ranges: Vec<Range<u32>>,
    pub bytes: usize,
    /// Why there are fewer than a step may have.
    pub halt: Option<Halt>,
}

impl Cut {
    pub(super) fn records(&self) -> usize {
        self.ranges.iter().map(ExactSizeIterator::len).sum()
    }

    /// Only a run that follows its input takes a short step rather than wait for records that are on their way.
    pub(super) fn is_ready(&self, mode: Mode) -> bool {
        self.halt != Some(Halt::Pending) || mode == Mode::Follow && self.records() > 0
    }
}

impl Lane {
    pub(super) fn new(partition: Arc<dyn Partition>, stored: StoredPartition) -> Self {
        let is_under_way = !stored.read_to_end && (stored.latest > 0 || stored.records > 0);
        Self {
            name: partition.name().into(),
            mark: Mark::Known(partition.start().or_else(|| partition.keep(stored.position?.into()))),
            partition,
            status: if is_under_way { Status::Active } else { Status::Unknown },
            latest: stored.latest,
            weight: stored.weight,
            was_read_to_end: stored.read_to_end,
            has_moved: false,
            step_bytes: 0,
            skipped_lines: 0,
            ordinal: stored.ordinal,
            records: stored.records,
            reading: None,
            loads: VecDeque::new(),
            cursor: 0,
        }
    }

    pub(super) fn is_read_to_end(&self) -> bool {
        matches!(self.status, Status::CaughtUp(_) | Status::Ended)
    }

    pub(super) fn stored(&self) -> StoredPartition {
        StoredPartition {
            id: self.partition.id().to_owned(),
            name: self.partition.name(),
            ordinal: self.ordinal,
            records: self.records,
            latest: self.latest,
            weight: self.weight,
            read_to_end: self.is_read_to_end(),
            is_unfinished: self.is_read_to_end() && self.partition.is_unfinished(),
            position: self.partition.position(self.position()).map(Into::into),
        }
    }

    fn position(&self) -> Option<Position> {
        match &self.mark {
            Mark::Known(position) => position.clone(),
            Mark::Within(origin, rows) => Some(origin.position_after(*rows)),
            Mark::After(origin) => Some(origin.end()),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.reading.is_some()
    }

    pub(super) fn reading(&mut self, supply: &Arc<Supply>) -> &Reading {
        let reading = (self.reading.take()).unwrap_or_else(|| {
            Reading::new(supply, &self.partition, self.ordinal, self.position(), self.records)
        });
        self.reading.insert(reading)
    }

    pub(super) fn stir(&self, after: Halt) {
        self.reading.iter().for_each(|reading| reading.stir(after));
    }

    /// Lets go of the reader and of all that was read ahead, if it can be read again.
    pub(super) fn close(&mut self) {
        if self.is_open() && (self.status == Status::Ended || self.partition.is_seekable()) {
            self.mark = Mark::Known(self.position().and_then(|position| self.partition.keep(position)));
            (self.reading, self.loads, self.cursor) = (None, VecDeque::new(), 0);
        }
    }

    /// The next `most` records, or as many as reach `most_bytes`. `None` until they have been decoded.
    pub(super) fn cut(
        &mut self,
        supply: &Arc<Supply>,
        pace: Pace,
        most: usize,
        most_bytes: usize,
    ) -> Result<Option<Cut>, Error> {
        let mut cut = Cut { ranges: Vec::new(), bytes: 0, halt: None };
        let mut records = 0;
        while records < most && cut.bytes < most_bytes {
            let Some(load) = self.loads.get(cut.ranges.len()) else {
                match self.reading(supply).next(pace)? {
                    Next::Loads(loads) => self.loads.extend(loads),
                    Next::Soon => return Ok(None),
                    Next::Halted(halt) => return Ok(Some(Cut { halt: Some(halt), ..cut })),
                }
                continue;
            };
            let start = if cut.ranges.is_empty() { self.cursor as usize } else { 0 };
            let size = |end| row_bytes(&load.records.batch, start..end);
            let mut end = (load.len() as usize).min(start.saturating_add(most - records));
            if size(end) > most_bytes - cut.bytes {
                end = (start + 1..end).find(|&end| size(end) >= most_bytes - cut.bytes).unwrap_or(end);
            }
            records += end - start;
            cut.bytes += size(end);
            cut.ranges.push(start as u32..end as u32);
            if let Some(reject) =
                load.rejects.last().filter(|it| !supply.loader.keep_going && it.before_row <= end)
            {
                return Err(fatal(reject));
            }
        }
        Ok(Some(cut))
    }

    /// Takes the loads at the front that have no good record, so that any number of them fits in memory.
    pub(super) fn skip_empty(&mut self, rejects: &mut Vec<Reject>) {
        let count = self.loads.iter().take_while(|load| load.len() == 0).count();
        self.take(&vec![0..0; count], rejects);
    }

    /// The event time that the partition starts at, if the cut holds one.
    pub(super) fn first_time(&self, loader: &Loader, cut: &Cut) -> Result<Option<u64>, Error> {
        let first = |latest: &[u64]| latest.iter().copied().find(|&time| time > 0);
        if loader.runs_ahead() {
            return Ok(self
                .produce(cut)
                .find_map(|(it, records)| first(&it.latest[records.start as usize..records.end as usize])));
        }
        let produce =
            Produce::new(loader, &self.gather(cut)?, loader.scratch_shard().as_mut(), self.partition.id())?;
        Ok(first(&produce.latest))
    }

    /// The sizes of cut to look for a first event time in. A handler with state gets just its first step.
    pub(super) fn peeks(&self, loader: &Loader) -> Vec<usize> {
        match (self.is_fresh(), loader.runs_ahead()) {
            (false, _) => vec![1],
            (true, true) => vec![1, PEEKED_RECORDS / 100, PEEKED_RECORDS],
            (true, false) => vec![loader.node().spec.max_rows_per_batch],
        }
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.latest == 0 && self.records == 0
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.records > 0
    }

    /// Ends the cut before the first record that gives an event time after `limit`. Returns that time, or 0.
    pub(super) fn hold_back(&self, cut: &mut Cut, limit: u64) -> u64 {
        let held = self.produce(cut).enumerate().find_map(|(load, (produce, mut records))| {
            let record = records.find(|&record| produce.latest[record as usize] > limit)?;
            Some((load, record, produce.latest[record as usize]))
        });
        let Some((load, record, time)) = held else { return 0 };
        cut.ranges.truncate(load + 1);
        cut.ranges[load].end = record;
        cut.halt = None;
        time
    }

    /// What the cut's records gave, where that was worked out ahead.
    pub(super) fn produce<'a>(&'a self, cut: &'a Cut) -> impl Iterator<Item = (&'a Produce, Range<u32>)> {
        self.loads
            .iter()
            .zip(&cut.ranges)
            .filter_map(|(load, range)| Some((load.produce.as_ref()?, range.clone())))
    }

    /// The records of a cut that has some.
    pub(super) fn gather(&self, cut: &Cut) -> Result<Arc<Chunk>, Error> {
        let parts = self.loads.iter().zip(&cut.ranges).filter(|(_, range)| !range.is_empty());
        Chunk::concatenate(parts.map(|(load, range)| (&load.records, range.clone()))).map(Arc::new)
    }

    /// Moves past these records, and past the bad ones among them.
    pub(super) fn take(&mut self, ranges: &[Range<u32>], rejects: &mut Vec<Reject>) {
        for range in ranges {
            self.has_moved = true;
            let (load, end) = (&mut self.loads[0], range.end as usize);
            let is_last = range.end == load.len();
            let first = rejects.len();
            rejects.extend(std::iter::from_fn(|| load.rejects.pop_if(|it| is_last || it.before_row < end)));
            rejects.extend(load.produce.iter().flat_map(|produce| produce.rejects(range.clone())));
            rejects[first..].sort_by_key(|reject| reject.before_row);
            self.records += range.len() as u64;
            self.skipped_lines += load.origin.skipped_lines(range.start as usize..end);
            if is_last {
                self.weight = load.origin.weight();
                (self.mark, self.cursor) = (Mark::After(load.origin.clone()), 0);
                self.loads.pop_front();
            } else if end > 0 {
                (self.mark, self.cursor) = (Mark::Within(load.origin.clone(), end), range.end);
            }
        }
    }
}
