//! One partition: how far it has been taken, and the records that are ready.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::batch::DecodedBatch;
use super::context::ReadContext;
use super::handling::handle_now;
use super::output::SourceOutput;
use super::read_ahead::{Halt, NextPiece, ReadAhead, ReadPace};
use super::rejects::fatal;
use crate::connector::input::{BadRow, Mode, Origin, Partition, Position};
use crate::engine::checkpoint::StoredPartition;
use crate::engine::exchange::Chunk;
use crate::error::Error;
use crate::size::row_bytes;

/// A partition that gives no event time in this many records is read first.
const PEEKED_RECORDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PartitionStatus {
    /// Nobody knows yet whether it has records, or of what time.
    Unknown,
    Active,
    /// Since this time.
    CaughtUp(u64),
    Ended,
}

pub(super) struct PartitionCursor {
    pub partition: Arc<dyn Partition>,
    pub name: Arc<str>,
    pub status: PartitionStatus,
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
    pub ordinal: u64,
    records: u64,
    at: CursorPosition,
    read_ahead: Option<ReadAhead>,
    batches: VecDeque<DecodedBatch>,
    /// How many records of the first batch have been taken.
    taken: u32,
}

/// A position is worked out only when someone asks.
enum CursorPosition {
    Known(Option<Position>),
    Within(Arc<dyn Origin>, usize),
    After(Arc<dyn Origin>),
}

/// The records that the next step would take.
pub(super) struct StepRange {
    /// The records that it takes from each batch, from the first batch on.
    pub ranges: Vec<Range<u32>>,
    pub bytes: usize,
    /// Why there are fewer than a step may have.
    pub halt: Option<Halt>,
}

impl StepRange {
    pub(super) fn records(&self) -> usize {
        self.ranges.iter().map(ExactSizeIterator::len).sum()
    }
}

impl PartitionCursor {
    /// If the source `had_ended`, the partition must be peeked at, which is where new data is refused.
    pub(super) fn new(partition: Arc<dyn Partition>, stored: StoredPartition, had_ended: bool) -> Self {
        let is_under_way = !had_ended && !stored.read_to_end && (stored.latest > 0 || stored.records > 0);
        Self {
            name: partition.name().into(),
            at: CursorPosition::Known(partition.start().or_else(|| partition.keep(stored.position?.into()))),
            partition,
            status: if is_under_way { PartitionStatus::Active } else { PartitionStatus::Unknown },
            latest: stored.latest,
            weight: stored.weight,
            was_read_to_end: stored.read_to_end,
            has_moved: false,
            skipped_lines: 0,
            ordinal: stored.ordinal,
            records: stored.records,
            read_ahead: None,
            batches: VecDeque::new(),
            taken: 0,
        }
    }

    /// A finished partition stays so until a peek finds more. Stored as unfinished, it would resume with an empty step,
    /// which would change the numbers of all later steps, and so message ids.
    pub(super) fn is_read_to_end(&self) -> bool {
        match self.status {
            PartitionStatus::CaughtUp(_) | PartitionStatus::Ended => true,
            PartitionStatus::Unknown => self.was_read_to_end || self.records > 0,
            PartitionStatus::Active => false,
        }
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
        match &self.at {
            CursorPosition::Known(position) => position.clone(),
            CursorPosition::Within(origin, rows) => Some(origin.position_after(*rows)),
            CursorPosition::After(origin) => Some(origin.end()),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.read_ahead.is_some()
    }

    pub(super) fn read_ahead(&mut self, context: &Arc<ReadContext>) -> &ReadAhead {
        let read_ahead = (self.read_ahead.take()).unwrap_or_else(|| {
            ReadAhead::new(context, &self.partition, self.ordinal, self.position(), self.records)
        });
        self.read_ahead.insert(read_ahead)
    }

    pub(super) fn resume(&self, after: Halt) {
        self.read_ahead.iter().for_each(|read_ahead| read_ahead.resume(after));
    }

    /// Lets go of the reader and of all that was read ahead, if it can be read again.
    pub(super) fn close(&mut self) {
        if self.is_open() && (self.status == PartitionStatus::Ended || self.partition.is_seekable()) {
            self.at =
                CursorPosition::Known(self.position().and_then(|position| self.partition.keep(position)));
            (self.read_ahead, self.batches, self.taken) = (None, VecDeque::new(), 0);
        }
    }

    /// The next `most` records, or as many as reach `most_bytes`. `None` until they have been decoded. Only a run
    /// that follows its input takes a short step rather than wait for records that are on their way.
    pub(super) fn next_range(
        &mut self,
        context: &Arc<ReadContext>,
        pace: ReadPace,
        most: usize,
        most_bytes: usize,
    ) -> Result<Option<StepRange>, Error> {
        let mut step = StepRange { ranges: Vec::new(), bytes: 0, halt: None };
        let mut records = 0;
        while records < most && step.bytes < most_bytes {
            let Some(decoded) = self.batches.get(step.ranges.len()) else {
                match self.read_ahead(context).next(pace)? {
                    NextPiece::Batches(batches) => self.batches.extend(batches),
                    NextPiece::Soon => return Ok(None),
                    NextPiece::Halted(Halt::Pending) if context.mode != Mode::Follow || records == 0 => {
                        return Ok(None);
                    }
                    NextPiece::Halted(halt) => return Ok(Some(StepRange { halt: Some(halt), ..step })),
                }
                continue;
            };
            let start = if step.ranges.is_empty() { self.taken as usize } else { 0 };
            let size = |end| row_bytes(&decoded.records.batch, start..end);
            let mut end = (decoded.len() as usize).min(start.saturating_add(most - records));
            if size(end) > most_bytes - step.bytes {
                end = (start + 1..end).find(|&end| size(end) >= most_bytes - step.bytes).unwrap_or(end);
            }
            records += end - start;
            step.bytes += size(end);
            step.ranges.push(start as u32..end as u32);
            if let Some(reject) =
                decoded.rejects.last().filter(|it| !context.keep_going && it.before_row <= end)
            {
                return Err(fatal(reject));
            }
        }
        Ok(Some(step))
    }

    /// Takes the batches at the front that have no good record, so that any number of them fits in memory.
    pub(super) fn skip_empty(&mut self, rejects: &mut Vec<BadRow>) {
        let count = self.batches.iter().take_while(|decoded| decoded.len() == 0).count();
        self.take(&vec![0..0; count], rejects);
    }

    /// Runs a handler that runs ahead for at most so many of the step's records that it has not had yet.
    pub(super) fn handle(
        &mut self,
        context: &Arc<ReadContext>,
        step: &StepRange,
        most: usize,
    ) -> Result<(), Error> {
        handle_now(context, &mut self.batches, &step.ranges, most, self.partition.id())
    }

    /// The event time that the partition starts at, or 0 if the step holds none. It is `None` while that depends on
    /// records that have not been handled.
    pub(super) fn first_time(&self, context: &ReadContext, step: &StepRange) -> Result<Option<u64>, Error> {
        let first = |latest: &[u64]| latest.iter().copied().find(|&time| time > 0);
        if !context.runs_ahead() {
            let (records, mut shard) = (self.gather(step)?, context.new_shard());
            let output = SourceOutput::new(context, &records, shard.as_mut(), self.partition.id())?;
            return Ok(Some(first(&output.latest).unwrap_or(0)));
        }
        for (batch, range) in self.batches.iter().zip(&step.ranges) {
            let mut outputs = batch.outputs(range.clone());
            let found = outputs.find_map(|(it, own)| first(&it.latest[own.start as usize..own.end as usize]));
            if found.is_some() || batch.unhandled() < range.end {
                return Ok(found);
            }
        }
        Ok(Some(0))
    }

    /// The numbers of records to look for a first event time in. A handler with state gets just its first step.
    pub(super) fn peeks(&self, context: &ReadContext) -> Vec<usize> {
        let (node, step) = (context.node(), context.node().spec.max_rows_per_batch);
        match (self.is_fresh(), context.runs_ahead()) {
            (false, _) => vec![1],
            (true, true) => vec![1, PEEKED_RECORDS / 100, PEEKED_RECORDS],
            (true, false) if node.has_batch_handler() => vec![step],
            (true, false) => vec![1, step],
        }
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.latest == 0 && self.records == 0
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.records > 0
    }

    /// Ends the step before the first record that gives an event time after `limit`. Returns that time, or 0.
    pub(super) fn hold_back(&self, step: &mut StepRange, limit: u64) -> u64 {
        let held = self.batches.iter().zip(&step.ranges).enumerate().find_map(|(decoded, (batch, range))| {
            let times = batch
                .outputs(range.clone())
                .flat_map(|(it, own)| &it.latest[own.start as usize..own.end as usize]);
            let (record, &time) = range.clone().zip(times).find(|&(_, &time)| time > limit)?;
            Some((decoded, record, time))
        });
        let Some((decoded, record, time)) = held else { return 0 };
        step.ranges.truncate(decoded + 1);
        step.ranges[decoded].end = record;
        step.halt = None;
        time
    }

    /// What the step's records gave, once a handler that runs ahead has had them.
    pub(super) fn output<'a>(
        &'a self,
        step: &'a StepRange,
    ) -> impl Iterator<Item = (&'a SourceOutput, Range<u32>)> {
        self.batches.iter().zip(&step.ranges).flat_map(|(decoded, range)| decoded.outputs(range.clone()))
    }

    /// The records of a step that has some.
    pub(super) fn gather(&self, step: &StepRange) -> Result<Arc<Chunk>, Error> {
        let parts = self.batches.iter().zip(&step.ranges).filter(|(_, range)| !range.is_empty());
        Chunk::concatenate(parts.map(|(decoded, range)| (&decoded.records, range.clone()))).map(Arc::new)
    }

    /// Moves past these records, and past the bad ones among them.
    pub(super) fn take(&mut self, ranges: &[Range<u32>], rejects: &mut Vec<BadRow>) {
        for range in ranges {
            self.has_moved = true;
            let (decoded, end) = (&mut self.batches[0], range.end as usize);
            let is_last = range.end == decoded.len();
            let first = rejects.len();
            rejects
                .extend(std::iter::from_fn(|| decoded.rejects.pop_if(|it| is_last || it.before_row < end)));
            rejects.extend(decoded.handler_rejects(range.clone()));
            rejects[first..].sort_by_key(|reject| reject.before_row);
            self.records += range.len() as u64;
            self.skipped_lines += decoded.origin.skipped_lines(range.start as usize..end);
            if is_last {
                self.weight = decoded.origin.weight();
                (self.at, self.taken) = (CursorPosition::After(decoded.origin.clone()), 0);
                self.batches.pop_front();
            } else if end > 0 {
                (self.at, self.taken) = (CursorPosition::Within(decoded.origin.clone(), end), range.end);
            }
        }
    }
}
