//! Writing a checkpoint's rows exactly once.
//!
//! A transaction cannot be resumed by another producer. So the rows stay in the checkpoint, and are committed
//! together with a [`CommitMarker`], which a compacted topic keeps under the transactional id. After a crash or any
//! failed attempt, fencing that id settles the open transaction for good, and the last marker then tells which
//! way it went. Any marker but the two that can be expected, or none, is an error.

use std::hash::{BuildHasher, RandomState};
use std::iter;

use serde::{Deserialize, Serialize};

use super::producer::SendError;
use super::spool::PendingRecords;
use crate::connector::kafka::packed::PackedRecords;
use crate::connector::output::Receipt;

/// The transactional id that writes an output, and the topic that its markers go to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct TransactionOwner {
    pub transactional_id: String,
    pub marker_topic: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CommitMarker {
    pub checkpoint: u64,
    /// The run's number is random, so that a copy of the state directory cannot take this run's commits for its own.
    pub run: u64,
}

impl CommitMarker {
    pub(super) fn first_of_run(checkpoint: u64) -> Self {
        Self { checkpoint, run: RandomState::new().hash_one(checkpoint) }
    }
}

/// The rows of one checkpoint, with all that it takes to learn their fate.
#[derive(Serialize, Deserialize)]
pub(super) struct PendingCommit {
    pub writer: TransactionOwner,
    /// This stays the topic's last marker for as long as these rows are not committed.
    pub previous: CommitMarker,
    pub marker: CommitMarker,
    #[serde(flatten)]
    pub rows: PendingRecords,
}

impl PendingCommit {
    /// One line of JSON, and then the rows that are in no file.
    pub(super) fn receipt(&self) -> Receipt {
        let head = format!("{}\n", serde_json::json!(self));
        iter::once(head.into()).chain(self.rows.held.iter().cloned()).collect()
    }

    pub(super) fn read(receipt: &[u8]) -> Option<Self> {
        let (head, rows) = receipt.split_at(memchr::memchr(b'\n', receipt)?);
        let mut pending: Self = serde_json::from_slice(head).ok()?;
        pending.rows.held = PackedRecords::from_bytes(&rows[1..])?.into_buffers().collect();
        Some(pending)
    }
}

/// What the protocol needs of a cluster.
pub(super) trait Brokers {
    /// Ends the open transaction of earlier producers with this id, one way or the other, and takes their place.
    fn fence(&mut self, writer: &TransactionOwner) -> Result<(), SendError>;

    fn last_marker(&mut self, writer: &TransactionOwner) -> Result<Option<CommitMarker>, SendError>;

    /// Runs one transaction of the writer that was last fenced. After an error it may have committed, or may yet.
    fn commit(
        &mut self,
        writer: &TransactionOwner,
        rows: &PendingRecords,
        marker: CommitMarker,
    ) -> Result<(), SendError>;

    /// Waits before another attempt, or gives up.
    fn back_off(&mut self, reason: &str) -> Result<(), SendError>;
}

pub(super) struct MarkerCommitter<B> {
    brokers: B,
    writer: TransactionOwner,
}

impl<B: Brokers> MarkerCommitter<B> {
    pub(super) fn new(brokers: B, writer: TransactionOwner) -> Self {
        Self { brokers, writer }
    }

    /// Finishes what the last checkpoint left, and returns the marker that the next one follows.
    pub(super) fn recover(
        &mut self,
        pending: Option<&PendingCommit>,
        run: CommitMarker,
    ) -> Result<CommitMarker, SendError> {
        if let Some(pending) = pending {
            self.settle(pending)?;
            if pending.writer == self.writer {
                return Ok(pending.marker);
            }
        }
        let writer = self.writer.clone();
        self.retry(|brokers| {
            brokers.fence(&writer)?;
            match brokers.last_marker(&writer)? {
                Some(found) if found.checkpoint > run.checkpoint => Err(SendError::Permanent(format!(
                    "the topic has this pipeline's rows up to checkpoint {}, but the state directory is at {}, so it is \
                     an older copy; to write those rows again, set another `transactional_id_prefix`",
                    found.checkpoint, run.checkpoint
                ))),
                Some(found) => Ok(found),
                // A first marker is written now, so that a missing one later can only mean that it was lost.
                None => brokers.commit(&writer, &PendingRecords::default(), run).map(|()| run),
            }
        })
    }

    pub(super) fn publish(&mut self, pending: &PendingCommit) -> Result<(), SendError> {
        match self.brokers.commit(&pending.writer, &pending.rows, pending.marker) {
            Err(SendError::Transient(reason)) => {
                self.brokers.back_off(&reason).and_then(|()| self.settle(pending))
            }
            outcome => outcome,
        }
    }

    /// Commits rows whose fate is not known, unless they are committed.
    fn settle(
        &mut self,
        PendingCommit { writer, previous, marker, rows }: &PendingCommit,
    ) -> Result<(), SendError> {
        self.retry(|brokers| {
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
            Err(SendError::Permanent(format!(
                "cannot tell whether the rows of checkpoint {} were written: {cause}. To write them, perhaps for the \
                 second time, run once with `delivery_guarantee=at_least_once`",
                marker.checkpoint
            )))
        })
    }

    fn retry<T>(&mut self, attempt: impl Fn(&mut B) -> Result<T, SendError>) -> Result<T, SendError> {
        loop {
            match attempt(&mut self.brokers) {
                Err(SendError::Transient(reason)) => self.brokers.back_off(&reason)?,
                outcome => return outcome,
            }
        }
    }
}
