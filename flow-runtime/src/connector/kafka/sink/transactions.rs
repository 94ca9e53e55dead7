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

use super::commit::{Brokers, Marker, Writer};
use super::encode::Packed;
use super::producer::{Fault, Flight, Producer};
use crate::connector::kafka::Topic;
use crate::connector::kafka::client::{self, Consumer, Listener, Trouble};
use crate::connector::kafka::settings::Properties;
use crate::error::Error;

/// All markers are in one partition, so that adding partitions moves none.
const MARKER_PARTITION: i32 = 0;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How many times longer than other answers a run's first fencing may take: brokers set up their transaction log
/// on first use.
const FIRST_FENCE_PATIENCE: u32 = 4;

pub(super) struct Transactions {
    topic: Topic,
    properties: Properties,
    trouble: Arc<Trouble>,
    patience: Duration,
    transaction_timeout: Duration,
    /// The one that fenced last.
    producer: Option<Producer>,
    pause: Duration,
    /// Until a fencing has worked, the brokers may have no transactions at all.
    has_fenced: bool,
    first_attempt: Option<Instant>,
}

impl Transactions {
    pub(super) fn new(topic: &Topic, properties: Properties, trouble: &Arc<Trouble>) -> Result<Self, Error> {
        Ok(Self {
            topic: topic.clone(),
            properties,
            trouble: trouble.clone(),
            patience: topic.patience()?,
            transaction_timeout: topic.duration("transaction_timeout", Duration::from_secs(60))?,
            producer: None,
            pause: FIRST_PAUSE,
            has_fenced: false,
            first_attempt: None,
        })
    }

    fn consumer(&self, isolation: &str) -> Result<Consumer, Fault> {
        let mut config = client::consumer_config(&self.properties, &[]);
        config.set("isolation.level", isolation).set("fetch.wait.max.ms", "5").remove("client.rack");
        client::create(&self.topic, config.set("fetch.queue.backoff.ms", "2")).map_err(lasting)
    }

    /// Nothing but a new, compacted topic is safe to make: one that a broker makes by itself expires its records.
    fn create_marker_topic(&self, name: &str) -> Result<(), Fault> {
        let admin: AdminClient<Listener> =
            client::create(&self.topic, &self.properties.config(&[], &[])).map_err(lasting)?;
        // Only closed segments are compacted, and recovery reads them all.
        let topic = NewTopic::new(name, 1, TopicReplication::Fixed(-1))
            .set("cleanup.policy", "compact")
            .set("segment.bytes", "67108864");
        let options =
            AdminOptions::new().request_timeout(Some(self.patience)).operation_timeout(Some(self.patience));
        let code = match wait_for(admin.create_topics([&topic], &options)).map(|mut results| results.pop()) {
            Ok(Some(Err((_, code)))) if code != Code::TopicAlreadyExists => code,
            Ok(_) => return Ok(()),
            Err(error) => client::code_of(&error),
        };
        Err(Fault::Lasting(format!(
            "exactly once needs the topic `{name}`, which cannot be created: {code}; create it with one partition and \
             cleanup.policy=compact, or name another with --kafka-marker-topic"
        )))
    }

    /// The end of the marker topic, past any open transactions; nothing if there is no such topic.
    fn end_of_markers(&self, name: &str) -> Result<Option<i64>, Fault> {
        let consumer = self.consumer("read_uncommitted")?;
        let end = client::partition_count(&consumer, name, self.patience)
            .and_then(|_| self.edge(&consumer, name, Offset::End));
        match end {
            Err(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition)) => Ok(None),
            end => end.map(Some).map_err(|error| unreadable(name, &error)),
        }
    }

    fn edge(&self, consumer: &Consumer, name: &str, edge: Offset) -> KafkaResult<i64> {
        Ok(client::edge_offsets(consumer, (name, &[MARKER_PARTITION]), edge, self.patience)?[0])
    }

    /// The last committed value under the writer's id, before `end`.
    fn scan(&self, consumer: &Consumer, writer: &Writer, end: i64) -> KafkaResult<Option<Vec<u8>>> {
        let name = &writer.marker_topic;
        // Another pipeline's open transaction hides all that follows it, our marker perhaps included.
        let deadline = Instant::now() + self.patience;
        while self.edge(consumer, name, Offset::End)? < end {
            if Instant::now() > deadline {
                return Err(KafkaError::OffsetFetch(Code::ConcurrentTransactions));
            }
            thread::sleep(FIRST_PAUSE);
        }
        let start = Offset::Offset(self.edge(consumer, name, Offset::Beginning)?);
        consumer.assign(&client::offset_list(name, [(MARKER_PARTITION, start)])?)?;
        let mut last = None;
        loop {
            match consumer
                .poll(self.patience)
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
        writer: &Writer,
        rows: &Packed,
        marker: Marker,
    ) -> Result<(), Fault> {
        let fault = |error| Fault::new(producer.cause_of(&error), "commit a transaction");
        producer.client().begin_transaction().map_err(fault)?;
        let flight = Flight::default();
        producer.send_all(&self.topic.name, rows, &flight)?;
        // The marker goes last: an open transaction holds up everyone who reads that topic.
        flight.land()?;
        let (flight, value) = (Flight::default(), serde_json::json!(marker).to_string());
        let (key, place) =
            (writer.transactional_id.as_bytes(), (writer.marker_topic.as_str(), Some(MARKER_PARTITION)));
        producer.send(place, Some(key), Some(value.as_bytes()), &flight)?;
        flight.land()?;
        // This stands for what is left of the transaction's timeout, as librdkafka recommends.
        producer.client().commit_transaction(Timeout::Never).map_err(fault)
    }
}

impl Brokers for Transactions {
    fn fence(&mut self, writer: &Writer) -> Result<(), Fault> {
        self.producer = None;
        self.first_attempt.get_or_insert_with(Instant::now);
        let timeout = self.transaction_timeout.as_millis().to_string();
        let fixed =
            [("transactional.id", writer.transactional_id.as_str()), ("transaction.timeout.ms", &timeout)];
        let producer = Producer::start(&self.topic, &self.properties.config(&[], &fixed), &self.trouble)
            .map_err(lasting)?;
        if let Err(error) = producer.client().init_transactions(self.patience) {
            let action = format!("start transactions as `{}`", writer.transactional_id);
            return Err(match (Fault::new(producer.cause_of(&error), action), producer.complaint()) {
                (Fault::Passing(reason), Some(complaint)) => Fault::Passing(format!("{reason}: {complaint}")),
                (Fault::Lasting(reason), _) => Fault::Lasting(without_transactions(&reason)),
                (fault, _) => fault,
            });
        }
        (self.producer, self.has_fenced) = (Some(producer), true);
        Ok(())
    }

    fn last_marker(&mut self, writer: &Writer) -> Result<Option<Marker>, Fault> {
        let name = &writer.marker_topic;
        let mut end = self.end_of_markers(name)?;
        if end.is_none() {
            // It is read even so: the one broker that was asked may just not have heard of it.
            self.create_marker_topic(name)?;
            end = self.end_of_markers(name)?;
        }
        let end = end.ok_or_else(|| Fault::Passing(format!("`{name}` is being created")))?;
        let value = self
            .scan(&self.consumer("read_committed")?, writer, end)
            .map_err(|error| unreadable(name, &error))?;
        self.trouble.clear();
        let foreign = |_| {
            Fault::Lasting(format!("the record `{}` of `{name}` is not a marker", writer.transactional_id))
        };
        value.map(|value| serde_json::from_slice(&value).map_err(foreign)).transpose()
    }

    fn commit(&mut self, writer: &Writer, rows: &Packed, marker: Marker) -> Result<(), Fault> {
        let producer =
            self.producer.take().ok_or_else(|| Fault::Passing("the last transaction failed".to_owned()))?;
        if let Err(fault) = self.transact(&producer, writer, rows, marker) {
            // No fencing follows a lasting fault, and consumers would wait for the transaction to time out.
            if matches!(fault, Fault::Lasting(_)) {
                let _ = producer.client().abort_transaction(self.patience);
            }
            return Err(fault);
        }
        (self.producer, self.pause) = (Some(producer), FIRST_PAUSE);
        self.trouble.clear();
        Ok(())
    }

    fn wait_out(&mut self, reason: &str) -> Result<(), String> {
        let waited = self.first_attempt.map_or(Duration::ZERO, |first| first.elapsed());
        if !self.has_fenced && waited >= self.patience * FIRST_FENCE_PATIENCE {
            return Err(without_transactions(reason));
        }
        self.trouble.raise(reason);
        thread::sleep(self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}

fn without_transactions(reason: &str) -> String {
    format!("{reason}; for brokers without transactions, set `delivery_guarantee=at_least_once`")
}

fn unreadable(name: &str, error: &KafkaError) -> Fault {
    Fault::new(client::code_of(error), format_args!("read the markers in `{name}`"))
}

fn lasting(error: Error) -> Fault {
    Fault::Lasting(error.to_string())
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
