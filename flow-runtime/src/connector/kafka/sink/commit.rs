//! Writing a checkpoint's rows exactly once.
//!
//! A transaction cannot be resumed by another producer. So the rows stay in the checkpoint, and are committed
//! together with a [`Marker`], which a compacted topic keeps under the transactional id. After a crash or any
//! failed attempt, fencing that id settles the open transaction for good, and the last marker then tells which
//! way it went. Any marker but the two that can be expected, or none, is an error.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::encode::Packed;
use super::producer::Fault;

/// Whose transactions, and where their markers go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Writer {
    pub transactional_id: String,
    pub marker_topic: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Marker {
    pub checkpoint: u64,
    /// Random, so that a copy of the state directory cannot take this run's commits for its own.
    pub run: u64,
}

impl Marker {
    pub(super) fn first_of_run(checkpoint: u64) -> Self {
        Self { checkpoint, run: RandomState::new().hash_one(checkpoint) }
    }
}

/// The rows of one checkpoint, with all that it takes to learn their fate.
#[derive(Serialize, Deserialize)]
pub(super) struct Pending {
    pub writer: Writer,
    /// The last marker, for as long as these rows are not committed.
    pub previous: Marker,
    pub marker: Marker,
    #[serde(skip)]
    pub rows: Packed,
}

impl Pending {
    /// One line of JSON, and then the rows.
    pub(super) fn receipt(&self) -> Vec<u8> {
        [serde_json::json!(self).to_string().as_bytes(), b"\n", self.rows.as_bytes()].concat()
    }

    pub(super) fn read(receipt: &[u8]) -> Option<Self> {
        let (head, rows) = receipt.split_at(memchr::memchr(b'\n', receipt)?);
        Some(Self { rows: Packed::from_bytes(&rows[1..])?, ..serde_json::from_slice(head).ok()? })
    }
}

/// What the protocol needs of a cluster.
pub(super) trait Brokers {
    /// Ends the open transaction of earlier producers with this id, one way or the other, and takes their place.
    fn fence(&mut self, writer: &Writer) -> Result<(), Fault>;

    fn last_marker(&mut self, writer: &Writer) -> Result<Option<Marker>, Fault>;

    /// One transaction of the writer that was last fenced. After a fault it may have committed, or may yet.
    fn commit(&mut self, writer: &Writer, rows: &Packed, marker: Marker) -> Result<(), Fault>;

    /// Waits before another attempt, or gives up.
    fn wait_out(&mut self, reason: &str) -> Result<(), String>;
}

pub(super) struct Committer<B> {
    brokers: B,
    writer: Writer,
}

impl<B: Brokers> Committer<B> {
    pub(super) fn new(brokers: B, writer: Writer) -> Self {
        Self { brokers, writer }
    }

    /// Finishes what the last checkpoint left, and returns the marker that the next one follows.
    pub(super) fn recover(&mut self, pending: Option<&Pending>, run: Marker) -> Result<Marker, String> {
        if let Some(pending) = pending {
            self.settle(pending)?;
            if pending.writer == self.writer {
                return Ok(pending.marker);
            }
        }
        let writer = self.writer.clone();
        self.persist(|brokers| {
            brokers.fence(&writer)?;
            match brokers.last_marker(&writer)? {
                Some(found) if found.checkpoint > run.checkpoint => Err(Fault::Lasting(format!(
                    "the topic has this pipeline's rows up to checkpoint {}, but the state directory is at {}, so it is \
                     an older copy; to write those rows again, set another `transactional_id_prefix`",
                    found.checkpoint, run.checkpoint
                ))),
                Some(found) => Ok(found),
                // From here on, no marker can only mean a lost one.
                None => brokers.commit(&writer, &Packed::default(), run).map(|()| run),
            }
        })
    }

    pub(super) fn publish(&mut self, pending: &Pending) -> Result<(), String> {
        match self.brokers.commit(&pending.writer, &pending.rows, pending.marker) {
            Ok(()) => Ok(()),
            Err(Fault::Lasting(reason)) => Err(reason),
            Err(Fault::Passing(reason)) => self.brokers.wait_out(&reason).and_then(|()| self.settle(pending)),
        }
    }

    /// Commits rows whose fate is not known, unless they are committed.
    fn settle(&mut self, Pending { writer, previous, marker, rows }: &Pending) -> Result<(), String> {
        self.persist(|brokers| {
            brokers.fence(writer)?;
            let cause = match brokers.last_marker(writer)? {
                Some(found) if found == *marker => return Ok(()),
                Some(found) if found == *previous => return brokers.commit(writer, rows, *marker),
                Some(found) => format!(
                    "the last marker is of checkpoint {} and not this run's, as when a copy of the state directory has \
                     been in use",
                    found.checkpoint
                ),
                None => format!("`{}` has lost its markers; it needs cleanup.policy=compact", writer.marker_topic),
            };
            Err(Fault::Lasting(format!(
                "cannot tell whether the rows of checkpoint {} were written: {cause}. To write them, perhaps for the \
                 second time, run once with `delivery_guarantee=at_least_once`",
                marker.checkpoint
            )))
        })
    }

    fn persist<T>(&mut self, attempt: impl Fn(&mut B) -> Result<T, Fault>) -> Result<T, String> {
        loop {
            match attempt(&mut self.brokers) {
                Ok(outcome) => return Ok(outcome),
                Err(Fault::Lasting(reason)) => return Err(reason),
                Err(Fault::Passing(reason)) => self.brokers.wait_out(&reason)?,
            }
        }
    }
}
