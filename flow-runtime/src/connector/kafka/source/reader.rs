//! One partition of a topic, and cutting pieces off its queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::Shared;
use super::decode::Records;
use super::queue::Queue;
use super::start::{Mark, RESET_HELP, Start};
use crate::connector::kafka::client;
use crate::connector::source::{Mode, Partition, Position, Read, Reader};
use crate::error::Error;

#[derive(Clone)]
pub(super) struct TopicPartition {
    pub shared: Arc<Shared>,
    pub number: i32,
    id: String,
    start: Mark,
    /// Where progress is counted from.
    pub earliest: i64,
    /// Where this run stops, unless it follows.
    limit: Option<i64>,
    /// The end offset that was last seen.
    latest: Arc<AtomicI64>,
}

impl TopicPartition {
    pub(super) fn new(shared: &Arc<Shared>, Start { number, mark, earliest, latest }: Start) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            number,
            id: shared.partition_id(number),
            start: mark,
            earliest,
            limit: (shared.mode != Mode::Follow).then(|| mark.end.unwrap_or(latest)),
            latest: Arc::new(AtomicI64::new(latest)),
        })
    }

    pub(super) fn note_latest(&self, latest: i64) {
        if self.latest.swap(latest, Ordering::Relaxed) != latest && self.limit.is_none() {
            self.shared.news.tell(|news| news.grown.extend([self.number]));
        }
    }

    pub(super) fn position(&self, next: i64) -> Position {
        Mark { next, ..self.start }.position()
    }

    fn end(&self) -> i64 {
        self.limit.unwrap_or_else(|| self.latest.load(Ordering::Relaxed))
    }

    /// librdkafka skips what it cannot unpack, so any error that is not an outage ends the run.
    fn check(&self, code: Code, next: i64) -> Result<(), Error> {
        match code {
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
                Err(self.failure(format!(
                    "offset {next} was deleted before it was read, or the partition was cut; {RESET_HELP}"
                )))
            }
            code if client::is_passing(code) => Ok(()),
            code => Err(self.failure(format!("cannot read from offset {next}: {code}"))),
        }
    }

    fn failure(&self, reason: impl std::fmt::Display) -> Error {
        Error::Failed(format!("{}, partition {}: {reason}", self.shared.topic, self.number))
    }
}

impl Partition for TopicPartition {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> String {
        format!("{}, partition {}", self.shared.topic.name, self.number)
    }

    fn start(&self) -> Option<Position> {
        Some(self.start.position())
    }

    fn open(&self, from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        let next = from.and_then(Mark::read).unwrap_or(self.start).next;
        let is_done = self.limit.is_some_and(|limit| next >= limit);
        let fetch = if is_done { None } else { Some(Fetch::start(self, next)?) };
        let partition = Arc::new(self.clone());
        Ok(Box::new(PartitionReader { partition, fetch, next, at_end: false, failure: None }))
    }

    fn is_seekable(&self) -> bool {
        false
    }

    fn holds_time_when_caught_up(&self) -> bool {
        true
    }

    fn weight(&self) -> Option<u64> {
        Some((self.end() - self.earliest).max(0) as u64)
    }
}

/// A partition's place in the fetcher's assignment.
struct Fetch {
    shared: Arc<Shared>,
    assignment: TopicPartitionList,
    queue: Queue,
}

impl Fetch {
    fn start(partition: &TopicPartition, next: i64) -> Result<Self, Error> {
        let (shared, number) = (partition.shared.clone(), partition.number);
        // Split before it is assigned, so that no record goes to the common queue.
        let news = shared.news.clone();
        let on_news = move || news.tell(|news| news.grown.extend([number]));
        let queue = Queue::split(&shared.fetcher, (&shared.topic.name, number), on_news);
        let queue = queue.ok_or_else(|| partition.failure("the client has no queue for it"))?;
        let assignment = client::offset_list(&shared.topic.name, [(number, Offset::Offset(next))]);
        let assignment = assignment.map_err(|error| partition.failure(error))?;
        shared.fetcher.incremental_assign(&assignment).map_err(|error| partition.failure(error))?;
        Ok(Self { shared, assignment, queue })
    }

    /// The offset after the last record or transaction marker that left the queue.
    fn passed(&self, number: i32) -> Option<i64> {
        let positions = self.shared.fetcher.position().ok()?;
        client::offsets_in(&positions, &self.shared.topic.name, &[number]).ok()?[0]
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        // If this fails, the partition is fetched until its queue is full, and no further.
        let _ = self.shared.fetcher.incremental_unassign(&self.assignment);
    }
}

struct PartitionReader {
    partition: Arc<TopicPartition>,
    /// Gone once the limit is reached.
    fetch: Option<Fetch>,
    next: i64,
    /// Whether the last thing in the queue said that the partition has no more.
    at_end: bool,
    /// Held back until the records before it are out.
    failure: Option<Error>,
}

impl Reader for PartitionReader {
    fn read(&mut self, bytes: usize) -> Result<Read, Error> {
        let mut records = Records::new(self.partition.clone(), self.next);
        if self.failure.is_none() {
            self.failure = self.gather(&mut records, bytes).err();
        }
        if self.partition.limit.is_some_and(|limit| self.next >= limit) {
            self.fetch = None;
        }
        if self.next > records.from() {
            return Ok(Read::Piece(records.into_piece(self.next)));
        }
        self.failure.take().map_or(Ok(()), Err)?;
        let shared = &self.partition.shared;
        let has_all = self.at_end || self.next >= self.partition.end();
        Ok(match (shared.mode, &self.fetch) {
            (Mode::Finite, None) => Read::End,
            (_, None) => Read::CaughtUp,
            (Mode::Follow, _) if has_all && !shared.trouble.is_raised() => Read::CaughtUp,
            _ => Read::Pending,
        })
    }
}

impl PartitionReader {
    fn gather(&mut self, records: &mut Records, bytes: usize) -> Result<(), Error> {
        let (Some(fetch), partition) = (&mut self.fetch, &self.partition) else { return Ok(()) };
        let limit = partition.limit.unwrap_or(i64::MAX);
        while self.next < limit && records.bytes() < bytes.max(1) {
            let batch = fetch.queue.take();
            if batch.is_empty() {
                drop(batch);
                // An offset left before a marker would look like a loss once retention takes the marker.
                if self.at_end && self.next < partition.end() {
                    self.next = self.next.max(fetch.passed(partition.number).unwrap_or(0));
                }
                break;
            }
            records.reserve(&batch);
            for delivery in batch {
                match delivery.record() {
                    _ if self.next >= limit => break,
                    Ok(record) if record.offset >= limit => self.next = limit,
                    Ok(record) => {
                        records.push(&record);
                        (self.next, self.at_end) = (record.offset + 1, false);
                    }
                    // What lies between the last record and the limit is transaction markers, or was compacted.
                    Err(Code::PartitionEOF) if partition.limit.is_some() => self.next = limit,
                    Err(Code::PartitionEOF) => self.at_end = true,
                    Err(code) => partition.check(code, self.next)?,
                }
            }
        }
        Ok(())
    }
}
