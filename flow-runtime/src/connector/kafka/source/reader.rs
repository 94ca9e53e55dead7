//! Reads one partition of a topic, a piece at a time, off its queue.

use std::sync::Arc;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::decode::RecordBuffer;
use super::queue::RecordQueue;
use super::topic::{OpenTopic, PartitionOffsets, TopicPartition};
use crate::connector::kafka::client;
use crate::connector::source::{Mode, Partition, Position, Read, Reader};
use crate::error::Error;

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
        let next = from.and_then(PartitionOffsets::read).unwrap_or(self.start).next;
        let is_done = self.limit.is_some_and(|limit| next >= limit);
        let fetch = if is_done { None } else { Some(PartitionFetch::start(self, next)?) };
        let partition = Arc::new(self.clone());
        Ok(Box::new(KafkaReader { partition, fetch, next, at_end: false, failure: None, held: None }))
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

/// Keeps a partition assigned to the fetcher until it is dropped.
struct PartitionFetch {
    shared: Arc<OpenTopic>,
    assignment: TopicPartitionList,
    queue: RecordQueue,
}

impl PartitionFetch {
    fn start(partition: &TopicPartition, next: i64) -> Result<Self, Error> {
        let (shared, number) = (partition.shared.clone(), partition.number);
        // The queue is split before the partition is assigned, so that no record goes to the common queue.
        let changes = shared.changes.clone();
        let on_nonempty = move || changes.push(|changes| changes.grown.extend([number]));
        let queue = RecordQueue::split(&shared.fetcher, (&shared.topic.name, number), on_nonempty);
        let queue = queue.ok_or_else(|| partition.failure("the client has no queue for it"))?;
        let assignment = client::offset_list(&shared.topic.name, [(number, Offset::Offset(next))]);
        let assignment = assignment.map_err(|error| partition.failure(error))?;
        shared.fetcher.incremental_assign(&assignment).map_err(|error| partition.failure(error))?;
        Ok(Self { shared, assignment, queue })
    }

    /// The offset after the last record or transaction marker that left the queue.
    fn consumed_offset(&self, number: i32) -> Option<i64> {
        let positions = self.shared.fetcher.position().ok()?;
        client::offsets_in(&positions, &self.shared.topic.name, &[number]).ok()?[0]
    }
}

impl Drop for PartitionFetch {
    fn drop(&mut self) {
        // If this fails, the partition is fetched until its queue is full, and no further.
        let _ = self.shared.fetcher.incremental_unassign(&self.assignment);
    }
}

struct KafkaReader {
    partition: Arc<TopicPartition>,
    /// This is dropped once the limit is reached.
    fetch: Option<PartitionFetch>,
    next: i64,
    /// Whether the last thing in the queue said that the partition has no more.
    at_end: bool,
    /// An error waits here until the records before it have been returned.
    failure: Option<Error>,
    /// These records wait for the schema registry.
    held: Option<RecordBuffer>,
}

impl Reader for KafkaReader {
    fn read(&mut self, bytes: usize) -> Result<Read, Error> {
        if let Some(records) = self.held.take() {
            return self.offer(records);
        }
        let mut records = RecordBuffer::new(self.partition.clone(), self.next);
        if self.failure.is_none() {
            self.failure = self.gather(&mut records, bytes).err();
        }
        if self.partition.limit.is_some_and(|limit| self.next >= limit) {
            self.fetch = None;
        }
        if self.next > records.from() {
            return self.offer(records);
        }
        self.failure.take().map_or(Ok(()), Err)?;
        let shared = &self.partition.shared;
        let has_all = self.at_end || self.next >= self.partition.end();
        Ok(match (shared.mode, &self.fetch) {
            (Mode::Finite, None) => Read::End,
            (_, None) => Read::CaughtUp,
            (Mode::Follow, _) if has_all && !shared.outage.is_raised() => Read::CaughtUp,
            _ => Read::Pending,
        })
    }
}

impl KafkaReader {
    fn offer(&mut self, mut records: RecordBuffer) -> Result<Read, Error> {
        if records.has_schemas()? {
            return Ok(Read::Piece(records.into_piece(self.next)));
        }
        self.held = Some(records);
        Ok(Read::Pending)
    }

    fn gather(&mut self, records: &mut RecordBuffer, bytes: usize) -> Result<(), Error> {
        let (Some(fetch), partition) = (&mut self.fetch, &self.partition) else { return Ok(()) };
        let limit = partition.limit.unwrap_or(i64::MAX);
        while self.next < limit && records.bytes() < bytes.max(1) {
            let batch = fetch.queue.take();
            if batch.is_empty() {
                drop(batch);
                // An offset left before a marker would look like a loss once retention takes the marker.
                if self.at_end && self.next < partition.end() {
                    self.next = self.next.max(fetch.consumed_offset(partition.number).unwrap_or(0));
                }
                break;
            }
            records.reserve(&batch);
            for item in batch {
                match item.record() {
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
