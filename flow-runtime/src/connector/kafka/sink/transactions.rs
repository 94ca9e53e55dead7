//! The steps of the commit protocol, on real brokers.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use super::commit::{Brokers, CommitMarker, TransactionOwner};
use super::markers::{MARKER_PARTITION, MarkerTopic};
use super::producer::{OUTAGE_AFTER, Producer, SendError};
use super::spool::PendingRecords;
use crate::connector::kafka::client::{self, OutageStatus};
use crate::connector::kafka::packed::PackedRecord;
use crate::connector::kafka::settings::ClientProperties;
use crate::connector::kafka::topic::Topic;
use crate::error::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Setting up may take this many request timeouts, as brokers make their transaction log on first use.
const SETUP_TIMEOUTS: u32 = 4;
/// After this many attempts that were still writing late in their time, a checkpoint is taken not to fit in it.
const SLOW_ATTEMPTS: u32 = 3;
/// librdkafka's default for `batch.size`.
const BATCH_BYTES: usize = 1_000_000;
/// librdkafka's default for `topic.metadata.refresh.interval.ms`.
const REFRESH_MILLIS: usize = 300_000;
/// A burst is in memory until it is answered.
const LARGEST_BURST: usize = 64 << 20;
/// A burst is queued well within this time.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Transactions {
    topic: Topic,
    properties: ClientProperties,
    /// The output's partitions, as they were last counted.
    partitions: u32,
    counted_at: Instant,
    /// The output has this many replicas, and its markers need as many.
    replicas: usize,
    outage: Arc<OutageStatus>,
    request_timeout: Duration,
    transaction_timeout: Duration,
    /// This is the producer that fenced last.
    producer: Option<Producer<()>>,
    pause: Duration,
    slow_attempts: u32,
    /// Until a fencing has worked and there is a marker topic, the brokers may not be able to do either.
    is_set_up: bool,
    first_attempt: Option<Instant>,
}

impl Transactions {
    pub(super) fn new(
        topic: &Topic,
        properties: ClientProperties,
        partitions: i32,
        replicas: usize,
        outage: &Arc<OutageStatus>,
    ) -> Result<Self, Error> {
        Ok(Self {
            topic: topic.clone(),
            partitions: partitions as u32,
            counted_at: Instant::now(),
            properties,
            replicas,
            outage: outage.clone(),
            request_timeout: topic.request_timeout()?,
            transaction_timeout: topic.duration("transaction_timeout", Duration::from_secs(60))?,
            producer: None,
            pause: FIRST_PAUSE,
            slow_attempts: 0,
            is_set_up: false,
            first_attempt: None,
        })
    }

    /// Looks for added partitions as often as librdkafka does, and after a failure, which a remade topic may have caused.
    fn count_partitions(&mut self, producer: &Producer<()>) {
        let interval = self.properties.number("topic.metadata.refresh.interval.ms").unwrap_or(REFRESH_MILLIS);
        let has_failed = self.pause > FIRST_PAUSE;
        if has_failed || self.counted_at.elapsed().as_millis() > interval as u128 {
            // If nobody answers, the transaction will show the outage.
            let layout = client::layout(producer.client.client(), &self.topic.name, OUTAGE_AFTER);
            if let Ok(layout) = layout {
                // A broker that lags may not know of added partitions yet.
                let least = if has_failed { 1 } else { self.partitions };
                (self.partitions, self.counted_at) = (least.max(layout.partitions as u32), Instant::now());
            }
        }
    }

    fn transact(
        &self,
        producer: &Producer<()>,
        writer: &TransactionOwner,
        rows: &PendingRecords,
        marker: CommitMarker,
    ) -> Result<(), SendError> {
        let failed = |error| SendError::new(producer.cause_of(&error), "commit a transaction");
        producer.client.begin_transaction().map_err(failed)?;
        // librdkafka's thread spins for as long as records are due while their partition awaits an answer. So each
        // burst, which nearly fills a batch for each partition, is queued whole, and answered before the next.
        let batch_bytes = self.properties.number("batch.size").unwrap_or(BATCH_BYTES);
        let burst_bytes = LARGEST_BURST.min((batch_bytes - batch_bytes / 8) * self.partitions as usize);
        let (name, mut room) = (&self.topic.name, burst_bytes);
        rows.for_each_buffer(|mut buffer| {
            while !buffer.is_empty() {
                let queued = producer.send_packed((name, self.partitions), &mut buffer, &mut room);
                if queued.is_err() || room == 0 {
                    confirm(producer, name, queued)?;
                    room = burst_bytes;
                }
            }
            Ok::<_, SendError>(())
        })?;
        confirm(producer, name, Ok(()))?;
        // The marker goes last: an open transaction holds up everyone who reads that topic.
        let (key, value) = (writer.transactional_id.as_bytes(), serde_json::json!(marker).to_string());
        let record =
            PackedRecord { key: Some(key), value: Some(value.as_bytes()), ..PackedRecord::default() };
        let place = (writer.marker_topic.as_str(), Some(MARKER_PARTITION));
        confirm(producer, place.0, producer.send(place, record, &()))?;
        // One long call would wait out an outage unseen. Each further call goes on with the same commit.
        let deadline = Instant::now() + self.transaction_timeout;
        loop {
            match producer.client.commit_transaction(OUTAGE_AFTER) {
                Err(error)
                    if producer.cause_of(&error) == Code::OperationTimedOut && Instant::now() < deadline =>
                {
                    self.outage.raise("the brokers do not answer a commit");
                }
                outcome => return outcome.map_err(failed),
            }
        }
    }
}

/// Waits until the brokers have the records that were `queued` in the open transaction.
fn confirm(producer: &Producer<()>, topic: &str, queued: Result<(), SendError>) -> Result<(), SendError> {
    let outcome = queued.and_then(|()| producer.flush());
    // The records of a failed transaction say only that they were purged. Any call that needs another state gives the
    // cause, and this one cannot commit by accident.
    if let Err(SendError::Transient(_)) = outcome
        && let Err(error) = producer.client.begin_transaction()
        && producer.cause_of(&error) != Code::State
    {
        return Err(SendError::new(producer.cause_of(&error), format_args!("write to `{topic}`")));
    }
    outcome
}

impl Brokers for Transactions {
    fn fence(&mut self, writer: &TransactionOwner) -> Result<(), SendError> {
        self.producer = None;
        self.first_attempt.get_or_insert_with(Instant::now);
        let timeout = self.transaction_timeout.as_millis().to_string();
        let fixed = [
            ("transactional.id", writer.transactional_id.as_str()),
            ("transaction.timeout.ms", &timeout),
            ("delivery.report.only.error", "true"),
        ];
        // librdkafka refuses to let a record linger for as long as it may live.
        let lifetime = self.properties.number("message.timeout.ms").filter(|&millis| millis > 0);
        let lifetime =
            lifetime.map_or(self.transaction_timeout, |millis| Duration::from_millis(millis as u64));
        let linger = LINGER.min(lifetime / 2).as_millis().to_string();
        let defaults = [
            ("linger.ms", linger.as_str()),
            // Otherwise records with no key would stick to one partition for twice the linger.
            ("sticky.partitioning.linger.ms", "10"),
            // Only its bytes end a batch.
            ("batch.num.messages", "1000000"),
        ];
        let config = self.properties.config(&defaults, &fixed);
        let producer = Producer::<()>::start(&self.topic, config, &self.outage)?;
        if let Err(error) = producer.client.init_transactions(self.request_timeout) {
            let action = format!("start transactions as `{}`", writer.transactional_id);
            let mut error = SendError::new(producer.cause_of(&error), action);
            if let (SendError::Transient(_), Some(last_error)) = (&error, producer.last_error()) {
                error = error.followed_by(format_args!(": {last_error}"));
            }
            let help = "; for brokers without transactions, set `delivery_guarantee=at_least_once`";
            return Err(if self.is_set_up { error } else { error.followed_by(help) });
        }
        self.producer = Some(producer);
        Ok(())
    }

    fn last_marker(&mut self, writer: &TransactionOwner) -> Result<Option<CommitMarker>, SendError> {
        let (output, properties, request_timeout) = (&self.topic, &self.properties, self.request_timeout);
        let markers = MarkerTopic { writer, output, properties, request_timeout };
        markers.prepare(self.replicas, !self.is_set_up)?;
        self.is_set_up = true;
        let marker = markers.last_marker()?;
        self.outage.clear();
        Ok(marker)
    }

    fn commit(
        &mut self,
        writer: &TransactionOwner,
        rows: &PendingRecords,
        marker: CommitMarker,
    ) -> Result<(), SendError> {
        let producer = self
            .producer
            .take()
            .ok_or_else(|| SendError::Transient("the last transaction failed".to_owned()))?;
        self.count_partitions(&producer);
        let late = Instant::now() + self.transaction_timeout / 2;
        let Err(mut error) = self.transact(&producer, writer, rows, marker) else {
            (self.producer, self.pause, self.slow_attempts) = (Some(producer), FIRST_PAUSE, 0);
            self.outage.clear();
            return Ok(());
        };
        self.slow_attempts += u32::from(producer.last_delivery() > Some(late));
        if let (SendError::Transient(reason), SLOW_ATTEMPTS..) = (&error, self.slow_attempts) {
            error = SendError::Permanent(format!(
                "the {} bytes of checkpoint {} cannot be written within {:?}; raise `transaction_timeout`: {reason}",
                rows.bytes(),
                marker.checkpoint,
                self.transaction_timeout
            ));
        }
        // No attempt follows a lasting error, and consumers would wait for the transaction to time out. Fencing ends it
        // at once, where the producer's own abort can hang on records that were in flight.
        if !matches!(error, SendError::Transient(_)) {
            drop(producer);
            let _ = self.fence(writer);
        }
        Err(error)
    }

    fn back_off(&mut self, reason: &str) -> Result<(), SendError> {
        let waited = self.first_attempt.map_or(Duration::ZERO, |first| first.elapsed());
        if !self.is_set_up && waited >= self.request_timeout * SETUP_TIMEOUTS {
            return Err(SendError::Permanent(reason.to_owned()));
        }
        self.outage.raise(reason);
        thread::sleep(self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
