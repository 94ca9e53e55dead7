//! Sending records, and knowing when the brokers have them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::encode::Packed;
use crate::connector::kafka::Topic;
use crate::connector::kafka::client::{self, Listener, Trouble};
use crate::error::Error;

/// How long records may go unanswered before that counts as an outage.
const SILENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(1);

/// Why an attempt failed.
#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// Another attempt, with a new producer, may succeed.
    Passing(String),
    Lasting(String),
}

impl Fault {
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
        let help = match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                "; raise the property `message.max.bytes`, and the topic's `max.message.bytes`"
            }
            Code::InvalidRecord => "; if the topic is compacted, set `key_column`",
            Code::InvalidTransactionTimeout => "; lower `transaction_timeout`",
            Code::TransactionalIdAuthorizationFailed => {
                "; set a `transactional_id_prefix` that this user may use"
            }
            _ => "",
        };
        let reason = format!("cannot {action}: {code}{help}");
        if ends_producer || client::is_passing(code) { Self::Passing(reason) } else { Self::Lasting(reason) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Passing(reason) | Self::Lasting(reason)) = self;
        formatter.write_str(reason)
    }
}

/// A set of records on their way. Each holds a share of it until its delivery is reported.
#[derive(Default)]
pub(super) struct Flight(Arc<FirstFault>);

type FirstFault = OnceLock<Fault>;

impl Flight {
    /// Waits for the last report.
    pub(super) fn land(mut self) -> Result<(), Fault> {
        while Arc::get_mut(&mut self.0).is_none() {
            self.check()?;
            thread::sleep(PAUSE);
        }
        self.check()
    }

    fn check(&self) -> Result<(), Fault> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }
}

#[derive(Default)]
pub(super) struct Reports {
    listener: Listener,
    delivered: AtomicU64,
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Arc<FirstFault>;

    fn delivery(&self, result: &DeliveryResult<'_>, flight: Arc<FirstFault>) {
        match result {
            Ok(_) => _ = self.delivered.fetch_add(1, Ordering::Relaxed),
            Err((error, record)) => {
                _ = flight.get_or_init(|| refused(client::code_of(error), record.topic(), record.payload()));
            }
        }
    }
}

fn refused(code: Code, topic: &str, value: Option<&[u8]>) -> Fault {
    Fault::new(code, format_args!("write a record of {} bytes to `{topic}`", value.map_or(0, <[u8]>::len)))
}

#[derive(Clone)]
pub(super) struct Producer(Arc<BaseProducer<Reports>>);

impl Producer {
    /// Records that go unanswered raise `trouble`, and deliveries clear it.
    pub(super) fn start(topic: &Topic, config: &ClientConfig, trouble: &Arc<Trouble>) -> Result<Self, Error> {
        let mut config = config.clone();
        if config.get("queue.buffering.max.kbytes").is_none() {
            config.set("queue.buffering.max.kbytes", "65536");
        }
        let producer = Arc::new(client::create(topic, &config)?);
        let (weak, trouble) = (Arc::downgrade(&producer), trouble.clone());
        let thread =
            thread::Builder::new().name("kafka-reports".to_owned()).spawn(move || hear(&weak, &trouble));
        thread.map_err(|error| topic.failure(format!("cannot start a thread: {error}")))?;
        Ok(Self(producer))
    }

    pub(super) fn client(&self) -> &BaseProducer<Reports> {
        &self.0
    }

    pub(super) fn complaint(&self) -> Option<String> {
        self.0.context().listener.complaint()
    }

    pub(super) fn send_all(&self, topic: &str, rows: &Packed, flight: &Flight) -> Result<(), Fault> {
        rows.records().try_for_each(|(key, value)| self.send((topic, None), key, value, flight))
    }

    /// Waits while the queue is full.
    pub(super) fn send(
        &self,
        (topic, partition): (&str, Option<i32>),
        key: Option<&[u8]>,
        payload: Option<&[u8]>,
        flight: &Flight,
    ) -> Result<(), Fault> {
        loop {
            flight.check()?;
            let record =
                BaseRecord { partition, key, payload, ..BaseRecord::with_opaque_to(topic, flight.0.clone()) };
            match self.0.send(record).map_err(|(error, _)| self.cause_of(&error)) {
                Ok(()) => return Ok(()),
                Err(Code::QueueFull) => thread::sleep(PAUSE),
                Err(code) => {
                    // An earlier record's fault may be why this one is refused, and its report may be on its way.
                    self.0.poll(Duration::from_millis(100));
                    return flight.check().and(Err(refused(code, topic, payload)));
                }
            }
        }
    }

    /// After a fatal error, every call says only that there was one.
    pub(super) fn cause_of(&self, error: &KafkaError) -> Code {
        match client::code_of(error) {
            Code::Fatal => self.0.client().fatal_error().map_or(Code::Fatal, |(code, _)| code),
            code => code,
        }
    }
}

/// Serves delivery reports for as long as anyone else holds the producer.
fn hear(producer: &Weak<BaseProducer<Reports>>, trouble: &Trouble) {
    let (mut delivered, mut last_sign) = (0, Instant::now());
    while let Some(producer) = producer.upgrade() {
        producer.poll(Duration::from_millis(100));
        let Reports { listener, delivered: now } = &**producer.context();
        let now = now.load(Ordering::Relaxed);
        if now > delivered {
            listener.forget();
            trouble.clear();
        }
        if now > delivered || producer.in_flight_count() == 0 {
            (delivered, last_sign) = (now, Instant::now());
        } else if last_sign.elapsed() > SILENCE {
            trouble
                .raise(listener.complaint().as_deref().unwrap_or("the brokers do not acknowledge records"));
        }
    }
}
