//! Reads one partition of a topic, a piece at a time, off its queue.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rdkafka::Offset;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::decode::RecordBuffer;
use super::topic::{PartitionOffsets, TopicPartition, reset_help};
use crate::connector::input::{Mode, Partition, Position, Read, Reader};
use crate::connector::kafka::client;
use crate::connector::kafka::queue::RecordQueue;
use crate::error::Error;

impl Partition for TopicPartition {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> String {
        format!("{}, partition {}", self.shared.topic.name, self.number)
    }

    fn start(&self) -> Option<Position> {
        Some(TopicPartition::position(self, self.start.next))
    }

    fn open(&self, from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        let next = from.and_then(PartitionOffsets::read).unwrap_or(self.start).next;
        let (partition, fetch) = (Arc::new(self.clone()), self.fetch(next)?);
        Ok(Box::new(KafkaReader { partition, fetch, next, at_end: false, failure: None, held: None }))
    }

    fn is_seekable(&self) -> bool {
        false
    }

    fn is_being_written(&self) -> bool {
        self.is_blocked.load(Ordering::Relaxed)
    }

    fn holds_time_when_caught_up(&self) -> bool {
        true
    }

    fn weight(&self) -> Option<u64> {
        Some((self.end() - self.earliest).max(0) as u64)
    }
}

impl TopicPartition {
    /// Starts to fetch, unless the run's limit is reached.
    fn fetch(&self, next: i64) -> Result<Option<RecordQueue>, Error> {
        if self.limit.is_some_and(|limit| next >= limit) {
            return Ok(None);
        }
        let (shared, number, changes) = (&self.shared, self.number, self.shared.changes.clone());
        let on_nonempty = move || changes.push(|changes| changes.grown.extend([number]));
        let queue = RecordQueue::assign(
            &shared.fetcher,
            (&shared.topic.name, number),
            Offset::Offset(next),
            on_nonempty,
        );
        queue.map(Some).map_err(|error| self.failure(error))
    }

    fn earliest_now(&self) -> Option<i64> {
        self.shared.boundary(&self.shared.fetcher.consumer, &[self.number], Offset::Beginning).ok()?.pop()
    }
}

struct KafkaReader {
    partition: Arc<TopicPartition>,
    /// This is dropped once the limit is reached.
    fetch: Option<RecordQueue>,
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
            self.failure = self.gather(&mut records, bytes).or_else(|code| self.get_past(code)).err();
        }
        if self.partition.limit.is_some_and(|limit| self.next >= limit) {
            self.fetch = None;
        }
        if self.next > records.from() {
            return self.offer(records);
        }
        self.failure.take().map_or(Ok(()), Err)?;
        let shared = &self.partition.shared;
        let is_behind = self.next < self.partition.end();
        self.partition.is_blocked.store(self.at_end && is_behind, Ordering::Relaxed);
        let has_all = self.at_end || !is_behind;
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

    fn gather(&mut self, records: &mut RecordBuffer, bytes: usize) -> Result<(), Code> {
        let Some(queue) = &mut self.fetch else { return Ok(()) };
        let waiting = queue.len();
        let limit = self.partition.limit.unwrap_or(i64::MAX);
        while self.next < limit && records.bytes() < bytes.max(1) {
            let batch = queue.take();
            if batch.is_empty() {
                break;
            }
            if let (0, Ok(first)) = (records.bytes(), batch[0].record()) {
                records.reserve(&first, waiting, bytes);
            }
            for item in batch {
                match item.record() {
                    _ if self.next >= limit => break,
                    Ok(record) if record.offset >= limit => self.next = limit,
                    Ok(record) => {
                        records.push(&record);
                        (self.next, self.at_end) = (record.offset + 1, false);
                    }
                    // Up to this offset lie only transaction markers and gaps. It may be short of the limit, as a new
                    // leader can for a moment report an earlier end than the old one did.
                    Err(Code::PartitionEOF) => {
                        (self.next, self.at_end) = (item.offset().clamp(self.next, limit), true)
                    }
                    Err(code) if client::is_transient(code) => {}
                    // librdkafka asks again, as Java's consumer does.
                    Err(code @ Code::Unknown) => tracing::warn!("{}", self.partition.failure(code)),
                    Err(code) => return Err(code),
                }
            }
        }
        Ok(())
    }

    /// librdkafka skips what it cannot unpack, so an error ends the run, unless it is a loss that the user accepts.
    fn get_past(&mut self, code: Code) -> Result<(), Error> {
        let (partition, next) = (&self.partition, self.next);
        if !matches!(code, Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) {
            return Err(
                partition.failure(format!("cannot read from offset {next}: {}", client::explain(code)))
            );
        }
        let earliest = partition.shared.topic.options.reset.then(|| partition.earliest_now()).flatten();
        let Some(earliest) = earliest.filter(|&earliest| earliest > next) else {
            return Err(partition.failure(format!(
                "offset {next} was deleted before it was read, or the partition was cut; {}",
                reset_help()
            )));
        };
        let loss = format!("offsets {next} to {} were deleted before they were read", earliest - 1);
        tracing::warn!("{}; going on from {earliest}", partition.failure(loss));
        // The old assignment must end before the new one begins.
        (self.fetch, self.next) = (None, earliest.min(partition.limit.unwrap_or(i64::MAX)));
        self.fetch = partition.fetch(self.next)?;
        Ok(())
    }
}
