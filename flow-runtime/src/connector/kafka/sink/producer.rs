//! Sending records, and knowing when the brokers have them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};
use std::{fmt, iter, thread};

use rdkafka::bindings::rd_kafka_flush;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{IsError, KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::batch::{enqueue, fits_batch};
use super::encode::PackedRecord;
use crate::connector::kafka::client::{self, ErrorRecorder, OutageStatus};
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::system::{lock, spawn};

/// How long records or a commit may go unanswered before that counts as an outage.
pub(super) const OUTAGE_AFTER: Duration = Duration::from_secs(2);
const BATCH: usize = 256;
const PAUSE: Duration = Duration::from_millis(1);
const POLL: Duration = Duration::from_millis(100);

/// Why an attempt failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(super) enum SendError {
    /// Another attempt, with a new producer, may succeed.
    Transient(String),
    /// The brokers do not take one of the records.
    Refused(String),
    Permanent(String),
}

impl SendError {
    pub(super) fn new(code: Code, action: impl fmt::Display) -> Self {
        // The brokers end a transaction that outlives its timeout, and then no longer know its producer.
        let ends_producer = matches!(
            code,
            Code::Fenced
                | Code::InvalidProducerEpoch
                | Code::InvalidProducerIdMapping
                | Code::InvalidTransactionalState
                | Code::OutOfOrderSequenceNumber
                | Code::ProducerFenced
                | Code::PurgeInflight
                | Code::PurgeQueue
                | Code::State
                | Code::TransactionAbortable
                | Code::TransactionCoordinatorFenced
                | Code::UnknownProducerId
        );
        let reason = format!("cannot {action}: {}", client::explain(code));
        match code {
            _ if ends_producer || client::is_transient(code) => Self::Transient(reason),
            Code::InvalidMessage
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::MessageBatchTooLarge
            | Code::MessageSizeTooLarge => Self::Refused(reason),
            _ => Self::Permanent(reason),
        }
    }

    pub(super) fn followed_by(mut self, more: impl fmt::Display) -> Self {
        let (Self::Transient(reason) | Self::Refused(reason) | Self::Permanent(reason)) = &mut self;
        *reason += &more.to_string();
        self
    }
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self::Permanent(error.to_string())
    }
}

/// Tracks a set of sent records. Each holds a reference to it until its delivery is reported.
#[derive(Default)]
pub(super) struct DeliveryTracker(Arc<FirstSendError>);

type FirstSendError = OnceLock<SendError>;

impl DeliveryTracker {
    /// Waits for the last report.
    pub(super) fn wait(mut self) -> Result<(), SendError> {
        while Arc::get_mut(&mut self.0).is_none() {
            self.check()?;
            thread::sleep(PAUSE);
        }
        self.check()
    }

    fn check(&self) -> Result<(), SendError> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }
}

#[derive(Default)]
pub(super) struct DeliveryContext {
    errors: ErrorRecorder,
    delivered: AtomicU64,
    last_delivery: Mutex<Option<Instant>>,
}

impl ClientContext for DeliveryContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.errors.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl ProducerContext for DeliveryContext {
    type DeliveryOpaque = Arc<FirstSendError>;

    fn delivery(&self, result: &DeliveryResult<'_>, tracker: Arc<FirstSendError>) {
        match result {
            Ok(_) => _ = self.delivered.fetch_add(1, Ordering::Relaxed),
            Err((error, record)) => {
                _ = tracker.get_or_init(|| refused(client::code_of(error), record.topic(), record.payload()));
            }
        }
    }
}

fn with_header(headers: OwnedHeaders, (name, value): (&[u8], Option<&[u8]>)) -> OwnedHeaders {
    headers.insert(Header { key: &String::from_utf8_lossy(name), value })
}

fn refused(code: Code, topic: &str, value: Option<&[u8]>) -> SendError {
    SendError::new(
        code,
        format_args!("write a record of {} bytes to `{topic}`", value.map_or(0, <[u8]>::len)),
    )
}

#[derive(Clone)]
pub(super) struct Producer {
    pub client: Arc<BaseProducer<DeliveryContext>>,
    /// The default partitioner scatters empty keys as it does null ones, which loses their order. Their CRC32 is 0.
    partition_of_empty_key: Option<i32>,
}

impl Producer {
    /// Records that go unanswered raise `outage`, and deliveries clear it.
    pub(super) fn start(
        topic: &Topic,
        mut config: ClientConfig,
        outage: &Arc<OutageStatus>,
    ) -> Result<Self, Error> {
        if config.get("queue.buffering.max.kbytes").is_none() {
            config.set("queue.buffering.max.kbytes", "65536");
        }
        let client = Arc::new(client::create(topic, &config)?);
        let (weak, outage) = (Arc::downgrade(&client), outage.clone());
        spawn("kafka-reports", move || poll_deliveries(&weak, &outage))
            .map_err(|error| topic.failure(error))?;
        Ok(Self { client, partition_of_empty_key: config.get("partitioner").is_none().then_some(0) })
    }

    pub(super) fn last_error(&self) -> Option<String> {
        self.client.context().errors.last_error()
    }

    pub(super) fn last_delivery(&self) -> Option<Instant> {
        *lock(&self.client.context().last_delivery)
    }

    pub(super) fn send_all<'a>(
        &self,
        topic: &str,
        mut records: impl Iterator<Item = PackedRecord<'a>>,
        tracker: &DeliveryTracker,
    ) -> Result<(), SendError> {
        records.try_for_each(|record| {
            let partition = self.partition_of_empty_key.filter(|_| record.key.is_some_and(<[u8]>::is_empty));
            self.send((topic, partition), record, tracker)
        })
    }

    /// As [`Self::send_all`], but faster. Records after one that fails may have been sent, so this is for transactions.
    pub(super) fn send_in_batches<'a>(
        &self,
        topic: &str,
        records: impl Iterator<Item = PackedRecord<'a>>,
        tracker: &DeliveryTracker,
    ) -> Result<(), SendError> {
        let (mut records, mut batch) = (records.peekable(), Vec::new());
        while records.peek().is_some() {
            batch.clear();
            batch.extend(iter::from_fn(|| records.next_if(fits_batch)).take(BATCH));
            if batch.is_empty() {
                self.send_all(topic, records.next().into_iter(), tracker)?;
                continue;
            }
            tracker.check()?;
            let outcome = enqueue(&self.client, topic, &batch, &tracker.0);
            match outcome.unwrap_or_else(|error| Some((0, client::code_of(&error)))) {
                None => {}
                Some((at, Code::QueueFull)) => self.send_all(topic, batch.drain(at..), tracker)?,
                Some((at, code)) => {
                    let code = self.cause_of(&KafkaError::MessageProduction(code));
                    return self.refuse(code, topic, batch[at].value, tracker);
                }
            }
        }
        Ok(())
    }

    /// Sends what lingers in the queue, and waits for the last report.
    pub(super) fn flush(&self, tracker: DeliveryTracker) -> Result<(), SendError> {
        while !self.flush_for(POLL) {
            tracker.check()?;
        }
        tracker.wait()
    }

    /// Says whether the queue became empty in that time.
    #[expect(unsafe_code, reason = "rdkafka's own flush lets records linger while it polls")]
    fn flush_for(&self, time: Duration) -> bool {
        // SAFETY: the client lives as long as `self`, and any thread may flush it.
        !unsafe { rd_kafka_flush(self.client.client().native_ptr(), time.as_millis() as i32) }.is_error()
    }

    /// Waits while the queue is full.
    pub(super) fn send(
        &self,
        (topic, partition): (&str, Option<i32>),
        PackedRecord { key, value: payload, milliseconds, headers }: PackedRecord<'_>,
        tracker: &DeliveryTracker,
    ) -> Result<(), SendError> {
        // A record that does not fit even an empty queue never will.
        let mut was_empty = false;
        loop {
            tracker.check()?;
            let record = BaseRecord {
                partition,
                key,
                payload,
                timestamp: milliseconds,
                headers: (!headers.0.is_empty())
                    .then(|| headers.iter().fold(OwnedHeaders::new(), with_header)),
                ..BaseRecord::with_opaque_to(topic, tracker.0.clone())
            };
            match self.client.send(record).map_err(|(error, _)| self.cause_of(&error)) {
                Ok(()) => return Ok(()),
                Err(Code::QueueFull) if !was_empty => was_empty = self.flush_for(PAUSE),
                Err(Code::QueueFull) => {
                    let reason = "a record is larger than `queue.buffering.max.kbytes`; raise that property";
                    return Err(SendError::Permanent(reason.to_owned()));
                }
                Err(code) => return self.refuse(code, topic, payload, tracker),
            }
        }
    }

    /// An earlier record's error may be why this one is refused, and its report may be on its way.
    fn refuse(
        &self,
        code: Code,
        topic: &str,
        value: Option<&[u8]>,
        tracker: &DeliveryTracker,
    ) -> Result<(), SendError> {
        self.client.poll(POLL);
        tracker.check().and(Err(refused(code, topic, value)))
    }

    /// After a fatal error, every call says only that there was one.
    pub(super) fn cause_of(&self, error: &KafkaError) -> Code {
        match client::code_of(error) {
            Code::Fatal => self.client.client().fatal_error().map_or(Code::Fatal, |(code, _)| code),
            code => code,
        }
    }
}

/// Serves delivery reports for as long as anyone else holds the producer.
fn poll_deliveries(producer: &Weak<BaseProducer<DeliveryContext>>, outage: &OutageStatus) {
    let (mut delivered, mut last_progress) = (0, Instant::now());
    while let Some(producer) = producer.upgrade() {
        producer.poll(POLL);
        let DeliveryContext { errors, delivered: now, last_delivery } = &**producer.context();
        let now = now.load(Ordering::Relaxed);
        if now > delivered {
            *lock(last_delivery) = Some(Instant::now());
            errors.clear_error();
            outage.clear();
        }
        if now > delivered || producer.in_flight_count() == 0 {
            (delivered, last_progress) = (now, Instant::now());
        } else if last_progress.elapsed() > OUTAGE_AFTER {
            outage.raise(errors.last_error().as_deref().unwrap_or("the brokers do not acknowledge records"));
        }
    }
}
