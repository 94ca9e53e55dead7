//! A topic as a sink.
//!
//! Exactly once, rows wait in the checkpoint and are written in one transaction after it; `commit` has the
//! protocol. Otherwise they are sent as they come, and a checkpoint waits until the brokers have them.

mod commit;
mod encode;
#[cfg(test)]
mod model;
mod producer;
mod transactions;

use std::mem;
use std::sync::{Arc, Mutex};

use self::commit::{Committer, Marker, Pending};
use self::encode::{Packed, RecordEncoder};
use self::producer::{Fault, Flight, Producer};
use self::transactions::Transactions;
use super::client::{self, Trouble, lock};
use super::settings::Properties;
use super::{DEFAULT_MARKER_TOPIC, Topic};
use crate::connector::sink::{Delivery, Encoded, Encoder, Receipt, Sink, SinkContext, Staged, Status};
use crate::error::Error;

pub(crate) fn open_sink(topic: &Topic, context: &SinkContext) -> Result<Box<dyn Sink>, Error> {
    let properties = Properties::new(topic)?;
    let encoder = Arc::new(RecordEncoder::new(topic, context)?);
    let guarantee = topic.choice("delivery_guarantee", &["exactly_once", "at_least_once"])?;
    let durable = match &context.delivery {
        Delivery::Durable { owner, checkpoint } => Some((owner, *checkpoint)),
        _ if guarantee == Some("exactly_once") && !topic.declared => {
            return Err(topic.mistake("exactly once needs --state, and is for streams"));
        }
        _ => None,
    };
    client::first_contact(&client::create(topic, &properties.config(&[], &[]))?, topic)?;

    let trouble = Arc::new(Trouble::logged(topic));
    let Some((owner, checkpoint)) = durable.filter(|_| guarantee != Some("at_least_once")) else {
        // Idempotence keeps the order through retries, which never end.
        let config = properties.config(&[("enable.idempotence", "true"), ("message.timeout.ms", "0")], &[]);
        let producer = Producer::start(topic, &config, &trouble)?;
        return Ok(Box::new(DirectSink {
            topic: topic.clone(),
            encoder,
            producer,
            flight: Flight::default(),
            trouble,
        }));
    };
    let prefix = topic.text("transactional_id_prefix").unwrap_or("flow");
    let writer = commit::Writer {
        transactional_id: format!("{prefix}-{owner}-{}-{}", context.name, topic.name),
        marker_topic: topic
            .options
            .kafka_marker_topic
            .clone()
            .unwrap_or_else(|| DEFAULT_MARKER_TOPIC.to_owned()),
    };
    let committer = Committer::new(Transactions::new(topic, properties, &trouble)?, writer.clone());
    Ok(Box::new(TransactionalSink {
        topic: topic.clone(),
        encoder,
        committer: Arc::new(Mutex::new(committer)),
        writer,
        run: Marker::first_of_run(checkpoint),
        last: None,
        rows: Packed::default(),
        trouble,
    }))
}

fn status_of(trouble: &Arc<Trouble>) -> Status {
    let trouble = trouble.clone();
    Box::new(move || trouble.status())
}

fn unreadable(topic: &Topic) -> Error {
    topic.failure(
        "the checkpoint holds pending output that is not Kafka's; run once with the earlier --output",
    )
}

struct DirectSink {
    topic: Topic,
    encoder: Arc<RecordEncoder>,
    producer: Producer,
    /// The records sent since the last staging.
    flight: Flight,
    trouble: Arc<Trouble>,
}

impl Sink for DirectSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.encoder.clone()
    }

    /// Rows that an exactly-once run left pending may or may not be out, and at least once allows for both.
    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        let Some(receipt) = receipt.filter(|receipt| !receipt.is_empty()) else { return Ok(()) };
        let (pending, flight) =
            (Pending::read(receipt).ok_or_else(|| unreadable(&self.topic))?, Flight::default());
        let sent = self.producer.send_all(&self.topic.name, &pending.rows, &flight);
        sent.and_then(|()| flight.land()).map_err(|fault| self.topic.failure(fault))
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        let sent = self.producer.send_all(&self.topic.name, &Packed::of(encoded), &self.flight);
        sent.map_err(|fault| self.topic.failure(fault))
    }

    fn stage(&mut self, _checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        let flight = Some(mem::take(&mut self.flight));
        Ok(Some(Box::new(InFlight { topic: self.topic.clone(), flight, _producer: self.producer.clone() })))
    }

    fn is_live(&self) -> bool {
        true
    }

    fn status(&self) -> Status {
        status_of(&self.trouble)
    }
}

struct InFlight {
    topic: Topic,
    flight: Option<Flight>,
    /// The records would be dropped with it.
    _producer: Producer,
}

impl Staged for InFlight {
    fn sync(&mut self) -> Result<Receipt, Error> {
        let landed = self.flight.take().map_or(Ok(()), Flight::land);
        landed.map(|()| Receipt::new()).map_err(|fault: Fault| self.topic.failure(fault))
    }

    fn publish(mut self: Box<Self>) -> Result<(), Error> {
        self.sync().map(drop)
    }
}

struct TransactionalSink {
    topic: Topic,
    encoder: Arc<RecordEncoder>,
    committer: Arc<Mutex<Committer<Transactions>>>,
    writer: commit::Writer,
    /// This run, at the checkpoint that it started from.
    run: Marker,
    /// The marker of the last staging, or the one that recovery found.
    last: Option<Marker>,
    rows: Packed,
    trouble: Arc<Trouble>,
}

impl Sink for TransactionalSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.encoder.clone()
    }

    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        let pending = receipt.filter(|receipt| !receipt.is_empty());
        let pending = pending
            .map(|receipt| Pending::read(receipt).ok_or_else(|| unreadable(&self.topic)))
            .transpose()?;
        let last = lock(&self.committer).recover(pending.as_ref(), self.run);
        self.last = Some(last.map_err(|reason| self.topic.failure(reason))?);
        Ok(())
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        self.rows.append(&Packed::of(encoded));
        Ok(())
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        if self.rows.is_empty() {
            return Ok(None);
        }
        let marker = Marker { checkpoint, ..self.run };
        let previous = self
            .last
            .replace(marker)
            .ok_or_else(|| self.topic.failure("output was staged before recovery"))?;
        let pending =
            Pending { writer: self.writer.clone(), previous, marker, rows: mem::take(&mut self.rows) };
        Ok(Some(Box::new(Uncommitted {
            topic: self.topic.clone(),
            committer: self.committer.clone(),
            pending,
        })))
    }

    fn status(&self) -> Status {
        status_of(&self.trouble)
    }
}

struct Uncommitted {
    topic: Topic,
    committer: Arc<Mutex<Committer<Transactions>>>,
    pending: Pending,
}

impl Staged for Uncommitted {
    fn sync(&mut self) -> Result<Receipt, Error> {
        Ok(self.pending.receipt())
    }

    fn publish(self: Box<Self>) -> Result<(), Error> {
        lock(&self.committer).publish(&self.pending).map_err(|reason| self.topic.failure(reason))
    }
}
