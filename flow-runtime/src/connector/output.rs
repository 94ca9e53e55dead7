//! What the engine asks of an output.
//!
//! Rows are encoded on any thread and written in order. They become visible in three moves:
//! [`OutputConnector::stage`] closes what was written, [`Staged::sync`] makes it durable, and, once a checkpoint
//! holds its [`Receipt`], [`Staged::publish`] shows it. A run without checkpoints does the same once, at its end.

use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

use super::retry::RunLink;
use crate::disk::Disk;
use crate::error::Error;

/// How to open a sink.
#[derive(Clone)]
pub(crate) struct OutputContext {
    /// The stream or state that is written.
    pub name: String,
    pub schema: Schema,
    pub delivery: Delivery,
    pub disk: Arc<dyn Disk>,
    pub run: RunLink,
}

/// When an output's rows are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// Once, at the end; with no rows, that gives an empty table.
    Once,
    /// Once, as a whole table that replaces the last run's. A state is written so when there is a state directory.
    Replace,
    /// Now and then, by a run that follows its input and has no state directory.
    Rolling,
    /// At every checkpoint that has rows. The state directory keeps the receipt until the commit is done.
    Durable {
        /// Names the state directory. It tells this pipeline's rows from anyone else's.
        owner: String,
        /// The number of the last committed checkpoint; 0 when there is none.
        checkpoint: u64,
    },
}

/// What a checkpoint keeps so that a publication that was cut short can be finished. It may hold all the rows of a
/// checkpoint, so it comes in parts, which are stored end to end.
pub(crate) type Receipt = Vec<bytes::Bytes>;

/// Opening one changes nothing, so that a refused run leaves no trace. Dropping it removes what it wrote and did
/// not stage.
pub(crate) trait OutputConnector: Send {
    fn encoder(&self) -> Arc<dyn Encoder>;

    /// Publishes what the last checkpoint staged, unless that was done, and removes what this pipeline
    /// wrote after it. Called once, before any write, for [`Delivery::Durable`].
    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error>;

    /// Whether [`Self::recover`] looks at a receipt. One that does not cannot finish for another output.
    fn takes_receipts(&self) -> bool {
        true
    }

    /// Takes what its encoder made.
    fn write(&mut self, encoded: Encoded) -> Result<(), Error>;

    /// Closes what was written since the last call, without waiting for a disk.
    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error>;

    /// What was last staged is published, and no checkpoint holds its receipt any more.
    fn committed(&mut self) {}

    /// Whether a reader sees rows as they are written, so that they should not wait for a full batch.
    fn is_live(&self) -> bool {
        false
    }

    /// Whether a person may be reading, so that rows of different keys should keep one order.
    fn wants_order(&self) -> bool {
        false
    }

    /// Describes an outage that the sink is waiting out, if there is one.
    fn status(&self) -> Status {
        Box::new(|| None)
    }
}

/// It can be called while the sink itself is busy, which it may be for as long as an outage lasts.
pub(crate) type Status = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub(crate) type Encoded = Box<dyn Any + Send>;

pub(crate) trait Encoder: Send + Sync {
    /// How many rows, or bytes of Arrow data, to give it at once, whichever limit comes first.
    fn batch_size(&self) -> BatchSizeHint;

    /// Whether it is given each row's event time too, in seconds, as one more column at the end.
    fn takes_event_times(&self) -> bool {
        false
    }

    /// The batches are in the stored Arrow form of the sink's schema.
    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error>;
}

/// For a sink that keeps the batches as they are.
pub(crate) struct Unencoded(pub BatchSizeHint);

impl Encoder for Unencoded {
    fn batch_size(&self) -> BatchSizeHint {
        self.0
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error> {
        Ok(Box::new(batches.to_vec()))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct BatchSizeHint {
    pub rows: usize,
    pub bytes: usize,
}

/// Output that is complete but not yet visible. Dropped before `sync`, or without checkpoints, it is removed.
pub(crate) trait Staged: Send {
    /// Makes the output survive a crash, and fails if it is no longer whole. Only a checkpoint needs the receipt.
    fn sync(&mut self) -> Result<Receipt, Error>;

    /// Makes the output visible, durably. Without checkpoints, it syncs first if that has not been done.
    fn publish(self: Box<Self>) -> Result<(), Error>;
}
