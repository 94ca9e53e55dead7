//! A topic as a sink.
//!
//! With exactly-once delivery, rows wait in the checkpoint and are written in one transaction after it;
//! `commit` has the protocol. Otherwise they are sent as they come, and a checkpoint waits for the brokers.

mod batch;
mod commit;
mod encode;
mod markers;
#[cfg(test)]
mod model;
mod producer;
mod refusal;
mod spool;
#[cfg(feature = "avro")]
mod subject;
mod transactions;

use std::mem;
use std::sync::{Arc, Mutex};

use rdkafka::ClientConfig;

use self::commit::{CommitMarker, MarkerCommitter, PendingCommit};
use self::encode::{PackedRecords, RecordEncoder};
use self::producer::{DeliveryTicket, Producer};
use self::refusal::{RecordLimits, pending_failure};
use self::spool::{Spooler, UnsyncedSpool};
use self::transactions::Transactions;
use super::admin::Admin;
use super::client::{self, OutageStatus};
use super::options::DEFAULT_MARKER_TOPIC;
use super::settings::ClientProperties;
use super::topic::{TRANSACTIONAL_ID_PREFIX, Topic};
use crate::connector::kafka::packed::Unpacked;
use crate::connector::output::{
    Delivery, Encoded, Encoder, OutputConnector, OutputContext, Receipt, Staged, Status,
};
use crate::error::Error;
use crate::setting::Setting;
use crate::system::{lock, unix_now};

pub(crate) fn open_sink(topic: &Topic, context: &OutputContext) -> Result<Box<dyn OutputConnector>, Error> {
    let mut properties = ClientProperties::new(topic)?;
    let outage = Arc::new(OutageStatus::logged(topic));
    let encoder = Arc::new(RecordEncoder::new(topic, context, &outage)?);
    let guarantee = topic.choice("delivery_guarantee", &["exactly_once", "at_least_once"])?;
    let durable = match &context.delivery {
        Delivery::Durable { owner, checkpoint } => Some((owner, *checkpoint)),
        _ if guarantee == Some("exactly_once") && !topic.declared => {
            return Err(
                topic.usage_error(format!("exactly once needs {}, and is for streams", Setting::State))
            );
        }
        _ => None,
    };
    let consumer = client::create(topic, &properties.config(&[], &[]))?;
    let partitions = client::first_contact(&consumer, topic)?;
    client::verify_checksums(&consumer, &mut properties);
    let settings = Admin::new(topic, &properties)?.settings(&topic.name);
    let settings = settings.map_err(|error| topic.failure(format!("cannot learn its settings: {error}")))?;
    let limits = RecordLimits::new(topic, &settings, &mut properties, &context.disk)?;
    let run = CommitMarker::first_of_run(durable.map_or(0, |(_, checkpoint)| checkpoint));
    let spooler = Spooler::new(context, run.checkpoint, run.run);

    let Some((owner, _)) = durable.filter(|_| guarantee != Some("at_least_once")) else {
        // Idempotence keeps the order through retries, which never end.
        let config = properties.config(&[("enable.idempotence", "true"), ("message.timeout.ms", "0")], &[]);
        let producer = Producer::start(topic, config.clone(), &outage)?;
        return Ok(Box::new(DirectSink {
            topic: topic.clone(),
            encoder,
            limits,
            spooler,
            config,
            producer,
            ticket: DeliveryTicket::default(),
            outage,
        }));
    };
    let prefix = topic.text("transactional_id_prefix").unwrap_or(TRANSACTIONAL_ID_PREFIX);
    let writer = commit::TransactionOwner {
        transactional_id: format!("{prefix}-{owner}-{}-{}", context.name, topic.name),
        marker_topic: topic.options.marker_topic.clone().unwrap_or_else(|| DEFAULT_MARKER_TOPIC.to_owned()),
    };
    let committer = MarkerCommitter::new(
        Transactions::new(topic, properties, partitions, settings.replicas, &outage)?,
        writer.clone(),
    );
    Ok(Box::new(TransactionalSink {
        topic: topic.clone(),
        encoder,
        limits,
        committer: Arc::new(Mutex::new(committer)),
        writer,
        run,
        last: None,
        spooler,
        outage,
    }))
}

fn status_of(outage: &Arc<OutageStatus>) -> Status {
    let outage = outage.clone();
    Box::new(move || outage.status())
}

fn pending_in(
    receipt: Option<&[u8]>,
    topic: &Topic,
    spooler: &Spooler,
) -> Result<Option<PendingCommit>, Error> {
    let unreadable = || {
        topic.failure(format!(
            "the checkpoint holds pending output that is not Kafka's; run once with the earlier {}",
            Setting::Output
        ))
    };
    let mut pending = receipt
        .filter(|receipt| !receipt.is_empty())
        .map(|it| PendingCommit::read(it).ok_or_else(unreadable))
        .transpose()?;
    spooler.recover(pending.as_mut().map(|pending| &mut pending.rows));
    Ok(pending)
}

struct DirectSink {
    topic: Topic,
    encoder: Arc<RecordEncoder>,
    limits: RecordLimits,
    /// It only sees to what an exactly-once run has left.
    spooler: Spooler,
    config: ClientConfig,
    producer: Producer<DeliveryTicket>,
    /// That of the records sent since the last staging.
    ticket: DeliveryTicket,
    outage: Arc<OutageStatus>,
}

impl OutputConnector for DirectSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.encoder.clone()
    }

    /// Rows that an exactly-once run left pending may or may not be out, and at least once allows for both.
    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        let Some(pending) = pending_in(receipt, &self.topic, &self.spooler)? else { return Ok(()) };
        tracing::warn!(
            "{}: writing the rows of checkpoint {}, which an exactly-once run left pending and may have written",
            self.topic,
            pending.marker.checkpoint
        );
        self.limits.resend(pending, |pending| {
            // A producer whose record was refused sends no more, so each attempt has its own.
            let producer = Producer::start(&self.topic, self.config.clone(), &self.outage)?;
            let ticket = DeliveryTicket::default();
            pending
                .rows
                .for_each_buffer(|buffer| producer.send_all(&self.topic.name, Unpacked(&buffer), &ticket))?;
            producer.wait(ticket)
        })
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        let sent =
            self.producer.send_all(&self.topic.name, PackedRecords::of(encoded).records(), &self.ticket);
        sent.map_err(|error| self.topic.failure(error))
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        self.spooler.stage(checkpoint);
        Ok(Some(Box::new(UnacknowledgedRecords {
            topic: self.topic.clone(),
            ticket: mem::take(&mut self.ticket),
            producer: self.producer.clone(),
        })))
    }

    fn is_live(&self) -> bool {
        true
    }

    fn committed(&mut self) {
        self.spooler.committed();
    }

    fn status(&self) -> Status {
        status_of(&self.outage)
    }
}

struct UnacknowledgedRecords {
    topic: Topic,
    ticket: DeliveryTicket,
    producer: Producer<DeliveryTicket>,
}

impl Staged for UnacknowledgedRecords {
    fn sync(&mut self) -> Result<Receipt, Error> {
        let delivered = self.producer.wait(mem::take(&mut self.ticket));
        delivered.map(|()| Receipt::new()).map_err(|error| self.topic.failure(error))
    }

    fn publish(mut self: Box<Self>) -> Result<(), Error> {
        self.sync().map(drop)
    }
}

struct TransactionalSink {
    topic: Topic,
    encoder: Arc<RecordEncoder>,
    limits: RecordLimits,
    committer: Arc<Mutex<MarkerCommitter<Transactions>>>,
    writer: commit::TransactionOwner,
    /// This marker names this run and the checkpoint that it started from.
    run: CommitMarker,
    /// The marker of the last staging, or the one that recovery found.
    last: Option<CommitMarker>,
    spooler: Spooler,
    outage: Arc<OutageStatus>,
}

impl OutputConnector for TransactionalSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.encoder.clone()
    }

    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        let mut committer = lock(&self.committer);
        self.last = Some(match pending_in(receipt, &self.topic, &self.spooler)? {
            Some(pending) => {
                self.limits.resend(pending, |pending| committer.recover(Some(pending), self.run))?
            }
            None => committer.recover(None, self.run).map_err(|error| self.topic.failure(error))?,
        });
        Ok(())
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        let rows = PackedRecords::of(encoded);
        let now = unix_now();
        rows.records().try_for_each(|record| self.limits.check(&record, now))?;
        self.spooler.append(rows)
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        let (rows, spool) = self.spooler.stage(checkpoint);
        if rows.bytes() == 0 {
            return Ok(None);
        }
        let marker = CommitMarker { checkpoint, ..self.run };
        let previous = self
            .last
            .replace(marker)
            .ok_or_else(|| self.topic.failure("output was staged before recovery"))?;
        let pending = PendingCommit { writer: self.writer.clone(), previous, marker, rows };
        Ok(Some(Box::new(UncommittedRecords {
            topic: self.topic.clone(),
            committer: self.committer.clone(),
            pending,
            spool,
        })))
    }

    fn committed(&mut self) {
        self.spooler.committed();
    }

    fn status(&self) -> Status {
        status_of(&self.outage)
    }
}

struct UncommittedRecords {
    topic: Topic,
    committer: Arc<Mutex<MarkerCommitter<Transactions>>>,
    pending: PendingCommit,
    spool: Option<UnsyncedSpool>,
}

impl Staged for UncommittedRecords {
    fn sync(&mut self) -> Result<Receipt, Error> {
        self.spool.take().map_or(Ok(()), UnsyncedSpool::sync)?;
        Ok(self.pending.receipt())
    }

    fn publish(self: Box<Self>) -> Result<(), Error> {
        lock(&self.committer).publish(&self.pending).map_err(|error| pending_failure(&self.topic, error))
    }
}
