//! Sending records, and knowing when the brokers have them.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rdkafka::bindings::rd_kafka_flush;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{IsError, KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, IntoOpaque, Message};

use super::batch::LentBuffers;
use crate::connector::kafka::client::{self, ErrorRecorder, OutageStatus};
use crate::connector::kafka::packed::PackedRecord;
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::system::{lock, spawn};

/// How long records or a commit may go unanswered before that counts as an outage.
pub(super) const OUTAGE_AFTER: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(1);
pub(super) const POLL: Duration = Duration::from_millis(100);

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

/// Each record of a set holds a copy until its delivery is reported, which tells when the whole set is delivered.
pub(super) type DeliveryTicket = Arc<()>;

#[derive(Default)]
pub(super) struct DeliveryContext<Ticket> {
    errors: ErrorRecorder,
    first_failure: OnceLock<SendError>,
    queued: AtomicU64,
    failed: AtomicU64,
    last_delivery: Mutex<Option<Instant>>,
    pub lent: LentBuffers,
    tickets: PhantomData<Ticket>,
}

impl<Ticket: IntoOpaque> ClientContext for DeliveryContext<Ticket> {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.errors.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl<Ticket: IntoOpaque> ProducerContext for DeliveryContext<Ticket> {
    type DeliveryOpaque = Ticket;

    fn delivery(&self, result: &DeliveryResult<'_>, _: Ticket) {
        if let Err((error, record)) = result {
            self.failed.fetch_add(1, Ordering::Release);
            self.first_failure
                .get_or_init(|| refused(client::code_of(error), record.topic(), record.payload()));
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

/// Once one of its records has failed, it sends no more. `Ticket` is `()` for a transaction, which waits for all of its
/// records together.
#[derive(Clone)]
pub(super) struct Producer<Ticket: IntoOpaque> {
    pub client: Arc<BaseProducer<DeliveryContext<Ticket>>>,
    pub has_default_partitioner: bool,
}

impl<Ticket: IntoOpaque + Clone + Default + 'static> Producer<Ticket> {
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
        spawn("kafka-reports", move || poll_deliveries::<Ticket>(&weak, &outage))
            .map_err(|error| topic.failure(error))?;
        Ok(Self { client, has_default_partitioner: config.get("partitioner").is_none() })
    }

    pub(super) fn last_error(&self) -> Option<String> {
        self.client.context().errors.last_error()
    }

    pub(super) fn last_delivery(&self) -> Option<Instant> {
        *lock(&self.client.context().last_delivery)
    }

    pub(super) fn check(&self) -> Result<(), SendError> {
        self.client.context().first_failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn count_queued(&self, records: usize) {
        self.client.context().queued.fetch_add(records as u64, Ordering::Release);
    }

    /// Says whether the queue became empty in that time.
    #[expect(unsafe_code, reason = "rdkafka's own flush lets records linger while it polls")]
    pub(super) fn flush_for(&self, time: Duration) -> bool {
        // SAFETY: the client lives as long as `self`, and any thread may flush it.
        !unsafe { rd_kafka_flush(self.client.client().native_ptr(), time.as_millis() as i32) }.is_error()
    }

    /// Waits while the queue is full.
    pub(super) fn send(
        &self,
        (topic, partition): (&str, Option<i32>),
        PackedRecord { key, value: payload, milliseconds, headers }: PackedRecord<'_>,
        ticket: &Ticket,
    ) -> Result<(), SendError> {
        // A record that does not fit even an empty queue never will.
        let mut was_empty = false;
        loop {
            self.check()?;
            let record = BaseRecord {
                partition,
                key,
                payload,
                timestamp: milliseconds,
                headers: (!headers.0.is_empty())
                    .then(|| headers.iter().fold(OwnedHeaders::new(), with_header)),
                ..BaseRecord::with_opaque_to(topic, ticket.clone())
            };
            match self.client.send(record).map_err(|(error, _)| self.cause_of(&error)) {
                Ok(()) => {
                    self.count_queued(1);
                    return Ok(());
                }
                Err(Code::QueueFull) if !was_empty => was_empty = self.flush_for(PAUSE),
                Err(Code::QueueFull) => {
                    let reason = "a record is larger than `queue.buffering.max.kbytes`; raise that property";
                    return Err(SendError::Permanent(reason.to_owned()));
                }
                Err(code) => return self.refuse(code, topic, payload),
            }
        }
    }

    /// An earlier record's error may be why this one is refused, and its report may be on its way.
    pub(super) fn refuse(&self, code: Code, topic: &str, value: Option<&[u8]>) -> Result<(), SendError> {
        self.client.poll(POLL);
        self.check().and(Err(refused(code, topic, value)))
    }

    /// After a fatal error, every call says only that there was one.
    pub(super) fn cause_of(&self, error: &KafkaError) -> Code {
        match client::code_of(error) {
            Code::Fatal => self.client.client().fatal_error().map_or(Code::Fatal, |(code, _)| code),
            code => code,
        }
    }
}

impl Producer<DeliveryTicket> {
    pub(super) fn send_all<'a>(
        &self,
        topic: &str,
        mut records: impl Iterator<Item = PackedRecord<'a>>,
        ticket: &DeliveryTicket,
    ) -> Result<(), SendError> {
        records.try_for_each(|record| {
            // The default partitioner scatters empty keys as it does null ones, which loses their order. Their CRC32 is 0.
            let partition = (self.has_default_partitioner && record.key == Some(&[])).then_some(0);
            self.send((topic, partition), record, ticket)
        })
    }

    /// Waits for the report of the last record that has this ticket.
    pub(super) fn wait(&self, mut ticket: DeliveryTicket) -> Result<(), SendError> {
        while Arc::get_mut(&mut ticket).is_none() {
            self.check()?;
            thread::sleep(PAUSE);
        }
        self.check()
    }
}

/// Serves delivery reports for as long as anyone else holds the producer.
fn poll_deliveries<Ticket: IntoOpaque>(
    producer: &Weak<BaseProducer<DeliveryContext<Ticket>>>,
    outage: &OutageStatus,
) {
    let (mut delivered, mut last_progress) = (0, Instant::now());
    while let Some(producer) = producer.upgrade() {
        producer.poll(POLL);
        let DeliveryContext { errors, queued, failed, last_delivery, .. } = &**producer.context();
        // Read in this order, the counts never take a record for delivered that is not.
        let (queued, in_flight) = (queued.load(Ordering::Acquire), producer.in_flight_count() as u64);
        let now = queued.saturating_sub(in_flight + failed.load(Ordering::Acquire));
        if now > delivered {
            *lock(last_delivery) = Some(Instant::now());
            errors.clear_error();
            outage.clear();
        }
        if now > delivered || in_flight == 0 {
            (delivered, last_progress) = (now.max(delivered), Instant::now());
        } else if last_progress.elapsed() > OUTAGE_AFTER {
            outage.raise(errors.last_error().as_deref().unwrap_or("the brokers do not acknowledge records"));
        }
    }
}
