//! The steps of the commit protocol, on real brokers.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use rdkafka::util::Timeout;
use rdkafka::{Message, Offset};

use super::commit::{Brokers, CommitMarker, TransactionOwner};
use super::encode::{PackedRecord, PackedRecords};
use super::producer::{DeliveryTracker, Producer, SendError};
use crate::connector::kafka::client::{self, Consumer, ErrorRecorder, Outage};
use crate::connector::kafka::settings::ClientProperties;
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::setting::Setting;

/// All markers are in one partition, so that adding partitions moves none.
const MARKER_PARTITION: i32 = 0;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A run's first fencing may take this many request timeouts, as brokers set up their transaction log on first use.
const FIRST_FENCE_TIMEOUTS: u32 = 4;

pub(super) struct Transactions {
    topic: Topic,
    properties: ClientProperties,
    outage: Arc<Outage>,
    request_timeout: Duration,
    transaction_timeout: Duration,
    /// This is the producer that fenced last.
    producer: Option<Producer>,
    pause: Duration,
    /// Until a fencing has worked, the brokers may have no transactions at all.
    has_fenced: bool,
    first_attempt: Option<Instant>,
}

impl Transactions {
    pub(super) fn new(
        topic: &Topic,
        properties: ClientProperties,
        outage: &Arc<Outage>,
    ) -> Result<Self, Error> {
        Ok(Self {
            topic: topic.clone(),
            properties,
            outage: outage.clone(),
            request_timeout: topic.request_timeout()?,
            transaction_timeout: topic.duration("transaction_timeout", Duration::from_secs(60))?,
            producer: None,
            pause: FIRST_PAUSE,
            has_fenced: false,
            first_attempt: None,
        })
    }

    fn consumer(&self, isolation: &str) -> Result<Consumer, SendError> {
        let mut config = client::consumer_config(&self.properties, &[]);
        config.set("isolation.level", isolation).set("fetch.wait.max.ms", "5").remove("client.rack");
        client::create(&self.topic, config.set("fetch.queue.backoff.ms", "2")).map_err(permanent)
    }

    /// Creates it as a compacted topic, because one that a broker creates by itself expires its records.
    fn create_marker_topic(&self, name: &str) -> Result<(), SendError> {
        let admin: AdminClient<ErrorRecorder> =
            client::create(&self.topic, &self.properties.config(&[], &[])).map_err(permanent)?;
        // Only closed segments are compacted, and recovery reads them all.
        let topic = NewTopic::new(name, 1, TopicReplication::Fixed(-1))
            .set("cleanup.policy", "compact")
            .set("segment.bytes", "67108864");
        let options = AdminOptions::new()
            .request_timeout(Some(self.request_timeout))
            .operation_timeout(Some(self.request_timeout));
        let code = match wait_for(admin.create_topics([&topic], &options)).map(|mut results| results.pop()) {
            Ok(Some(Err((_, code)))) if code != Code::TopicAlreadyExists => code,
            Ok(_) => return Ok(()),
            Err(error) => client::code_of(&error),
        };
        Err(SendError::Permanent(format!(
            "exactly once needs the topic `{name}`, which cannot be created: {code}; create it with one partition and \
             cleanup.policy=compact, or name another with {}",
            Setting::KafkaMarkerTopic
        )))
    }

    /// The end of the marker topic, past any open transactions; nothing if there is no such topic.
    fn end_of_markers(&self, name: &str) -> Result<Option<i64>, SendError> {
        let consumer = self.consumer("read_uncommitted")?;
        let end = client::partition_count(&consumer, name, self.request_timeout)
            .and_then(|_| self.boundary(&consumer, name, Offset::End));
        match end {
            Err(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition)) => Ok(None),
            end => end.map(Some).map_err(|error| unreadable(name, &error)),
        }
    }

    fn boundary(&self, consumer: &Consumer, name: &str, boundary: Offset) -> KafkaResult<i64> {
        Ok(client::boundary_offsets(consumer, (name, &[MARKER_PARTITION]), boundary, self.request_timeout)?
            [0])
    }

    /// The last committed value under the writer's id, before `end`.
    fn scan(&self, consumer: &Consumer, writer: &TransactionOwner, end: i64) -> KafkaResult<Option<Vec<u8>>> {
        let name = &writer.marker_topic;
        // Another pipeline's open transaction hides all that follows it, our marker perhaps included.
        let deadline = Instant::now() + self.request_timeout;
        while self.boundary(consumer, name, Offset::End)? < end {
            if Instant::now() > deadline {
                return Err(KafkaError::OffsetFetch(Code::ConcurrentTransactions));
            }
            thread::sleep(FIRST_PAUSE);
        }
        let start = Offset::Offset(self.boundary(consumer, name, Offset::Beginning)?);
        consumer.assign(&client::offset_list(name, [(MARKER_PARTITION, start)])?)?;
        let mut last = None;
        loop {
            match consumer
                .poll(self.request_timeout)
                .ok_or(KafkaError::MessageConsumption(Code::OperationTimedOut))?
            {
                Ok(record) if record.offset() >= end => return Ok(last),
                Ok(record) if record.key() == Some(writer.transactional_id.as_bytes()) => {
                    last = record.payload().map(<[u8]>::to_vec);
                }
                Err(KafkaError::PartitionEOF(_)) => return Ok(last),
                // The consumer's group is never used.
                Ok(_) | Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn transact(
        &self,
        producer: &Producer,
        writer: &TransactionOwner,
        rows: &PackedRecords,
        marker: CommitMarker,
    ) -> Result<(), SendError> {
        let failed = |error| SendError::new(producer.cause_of(&error), "commit a transaction");
        producer.client().begin_transaction().map_err(failed)?;
        let tracker = DeliveryTracker::default();
        producer.send_all(&self.topic.name, rows, &tracker)?;
        // The marker goes last: an open transaction holds up everyone who reads that topic.
        tracker.wait()?;
        let (tracker, value) = (DeliveryTracker::default(), serde_json::json!(marker).to_string());
        let (key, place) =
            (writer.transactional_id.as_bytes(), (writer.marker_topic.as_str(), Some(MARKER_PARTITION)));
        let record =
            PackedRecord { key: Some(key), value: Some(value.as_bytes()), ..PackedRecord::default() };
        producer.send(place, record, &tracker)?;
        tracker.wait()?;
        // This stands for what is left of the transaction's timeout, as librdkafka recommends.
        producer.client().commit_transaction(Timeout::Never).map_err(failed)
    }
}

impl Brokers for Transactions {
    fn fence(&mut self, writer: &TransactionOwner) -> Result<(), SendError> {
        self.producer = None;
        self.first_attempt.get_or_insert_with(Instant::now);
        let timeout = self.transaction_timeout.as_millis().to_string();
        let fixed =
            [("transactional.id", writer.transactional_id.as_str()), ("transaction.timeout.ms", &timeout)];
        let producer = Producer::start(&self.topic, &self.properties.config(&[], &fixed), &self.outage)
            .map_err(permanent)?;
        if let Err(error) = producer.client().init_transactions(self.request_timeout) {
            let action = format!("start transactions as `{}`", writer.transactional_id);
            return Err(match (SendError::new(producer.cause_of(&error), action), producer.last_error()) {
                (SendError::Transient(reason), Some(last_error)) => {
                    SendError::Transient(format!("{reason}: {last_error}"))
                }
                (SendError::Permanent(reason), _) => SendError::Permanent(without_transactions(&reason)),
                (error, _) => error,
            });
        }
        (self.producer, self.has_fenced) = (Some(producer), true);
        Ok(())
    }

    fn last_marker(&mut self, writer: &TransactionOwner) -> Result<Option<CommitMarker>, SendError> {
        let name = &writer.marker_topic;
        let mut end = self.end_of_markers(name)?;
        if end.is_none() {
            // The topic is read even if it had to be created: the broker that was asked may not have heard of it.
            self.create_marker_topic(name)?;
            end = self.end_of_markers(name)?;
        }
        let end = end.ok_or_else(|| SendError::Transient(format!("`{name}` is being created")))?;
        let value = self
            .scan(&self.consumer("read_committed")?, writer, end)
            .map_err(|error| unreadable(name, &error))?;
        self.outage.clear();
        let foreign = |_| {
            SendError::Permanent(format!(
                "the record `{}` of `{name}` is not a marker",
                writer.transactional_id
            ))
        };
        value.map(|value| serde_json::from_slice(&value).map_err(foreign)).transpose()
    }

    fn commit(
        &mut self,
        writer: &TransactionOwner,
        rows: &PackedRecords,
        marker: CommitMarker,
    ) -> Result<(), SendError> {
        let producer = self
            .producer
            .take()
            .ok_or_else(|| SendError::Transient("the last transaction failed".to_owned()))?;
        if let Err(error) = self.transact(&producer, writer, rows, marker) {
            // No fencing follows a permanent error, and consumers would wait for the transaction to time out.
            if matches!(error, SendError::Permanent(_)) {
                let _ = producer.client().abort_transaction(self.request_timeout);
            }
            return Err(error);
        }
        (self.producer, self.pause) = (Some(producer), FIRST_PAUSE);
        self.outage.clear();
        Ok(())
    }

    fn back_off(&mut self, reason: &str) -> Result<(), String> {
        let waited = self.first_attempt.map_or(Duration::ZERO, |first| first.elapsed());
        if !self.has_fenced && waited >= self.request_timeout * FIRST_FENCE_TIMEOUTS {
            return Err(without_transactions(reason));
        }
        self.outage.raise(reason);
        thread::sleep(self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}

fn without_transactions(reason: &str) -> String {
    format!("{reason}; for brokers without transactions, set `delivery_guarantee=at_least_once`")
}

fn unreadable(name: &str, error: &KafkaError) -> SendError {
    SendError::new(client::code_of(error), format_args!("read the markers in `{name}`"))
}

fn permanent(error: Error) -> SendError {
    SendError::Permanent(error.to_string())
}

/// The admin client's own thread does the work, so polling now and then is all that its futures need.
fn wait_for<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::sleep(Duration::from_millis(5)),
        }
    }
}
