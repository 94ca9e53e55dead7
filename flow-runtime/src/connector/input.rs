//! What the engine asks of an input.
//!
//! Reading has two halves. [`Reader::read`] is sequential and cheap: it cuts the next [`Piece`] off a
//! partition. [`Piece::decode`] does the work, on any thread, so that one file can occupy every core.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use arrow::array::RecordBatch;
use flow_core::row::RowError;
use flow_core::schema::Schema;
use serde::{Deserialize, Serialize};

use super::retry::RunLink;
use crate::error::{Error, ErrorLocation};

/// How to open a source.
#[derive(Clone)]
pub(crate) struct InputContext {
    /// The name that messages call this input by.
    pub name: String,
    /// The columns to read, by name. Without one, rows have the columns that the input has.
    pub schema: Option<Schema>,
    pub mode: Mode,
    /// Whether a bad row becomes a [`BadRow`] among good ones, rather than ending its partition.
    pub keep_going: bool,
    /// Whether positions will be stored. If not, a connector may skip what only guards a resumed run.
    pub durable: bool,
    /// Where an earlier run stopped, by partition id.
    pub resumed: Vec<(String, StoredPosition)>,
    /// It is woken when [`InputConnector::changes`] or a reader that said [`Read::Pending`] has something new.
    pub waker: Waker,
    pub run: RunLink,
}

/// What the end of the data means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The end of the input.
    Finite,
    /// More may come, for a later run.
    KeepOpen,
    /// More may come, for this run.
    Follow,
}

/// A point between two records, in a form that only its connector reads. It is stored in checkpoints.
pub(crate) type Position = serde_json::Value;

/// A position as text, which takes a tenth of the memory.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Position", into = "Position")]
pub(crate) struct StoredPosition(Arc<str>);

impl From<Position> for StoredPosition {
    fn from(position: Position) -> Self {
        Self(position.to_string().into())
    }
}

impl From<StoredPosition> for Position {
    fn from(position: StoredPosition) -> Self {
        serde_json::from_str(&position.0).expect("it was printed from a position")
    }
}

/// A set of partitions.
pub(crate) trait InputConnector: Send {
    /// What happened since the last call; the first call lists every partition. Later calls wait for no writer.
    ///
    /// A resumed partition comes back under its stored id, whatever its name is now. One whose consumed
    /// part has changed, or that is gone with records unread, is an error.
    fn changes(&mut self) -> Result<Vec<Change>, Error>;

    /// Whether more partitions may be added, even when all that it has have ended.
    fn may_grow(&self) -> bool {
        false
    }

    /// Tells the source which positions are now durable.
    fn committed(&mut self, _positions: &[(String, Position)]) {}

    /// Returns the columns that the files of an input with no schema name, even if they have no rows.
    fn columns(&self) -> Option<Schema> {
        None
    }

    /// Describes an outage that the source is waiting out, if there is one.
    fn status(&self) -> Option<String> {
        None
    }
}

pub(crate) enum Change {
    Added(Arc<dyn Partition>),
    /// The partition with this id may have more records, or its stored position needs to be renewed.
    Grew(String),
    /// The partition with this id no longer exists. Its reader gives what is left, and then ends or fails.
    Gone(String),
}

/// An ordered run of records: a file, a pipe, a partition of a topic.
pub(crate) trait Partition: Send + Sync {
    /// Unique in its source, and the same in every run.
    fn id(&self) -> &str;

    /// What users know it by. Partitions with equal watermarks are read in the order of their names.
    fn name(&self) -> String;

    /// Where this run starts, if the connector has settled that itself. It takes the stored position's place.
    fn start(&self) -> Option<Position> {
        None
    }

    /// Offers the partition to remember how far it was taken, while it has no reader. It returns the position if it
    /// does not; if it does, `None` stands for that position from now on.
    fn keep(&self, position: Position) -> Option<Position> {
        Some(position)
    }

    /// What a checkpoint stores for the position up to which records were taken.
    fn position(&self, taken: Option<Position>) -> Option<Position> {
        taken
    }

    /// Starts reading at `from`, or at the beginning.
    fn open(&self, from: Option<&Position>) -> Result<Box<dyn Reader>, Error>;

    /// Whether its reader may be dropped when it has nothing to do, and another opened at its position.
    fn is_seekable(&self) -> bool;

    /// Whether a look at its first records is so costly that it is spared unless it is needed.
    fn is_remote(&self) -> bool {
        false
    }

    /// About how much memory an open reader holds, if it is cheap to drop one midway in order to free that.
    fn reader_bytes(&self) -> Option<usize> {
        None
    }

    /// Whether it ends in something that cannot be read yet, such as half a row.
    fn is_unfinished(&self) -> bool {
        false
    }

    /// Whether more records are expected soon, so that for now it holds the watermark back although it is caught up.
    fn is_being_written(&self) -> bool {
        false
    }

    /// Whether it keeps holding the watermark back once it is caught up: a topic's partition does, a file does not.
    fn holds_time_when_caught_up(&self) -> bool {
        false
    }

    /// How much there is to read, in the unit of [`Origin::weight`], if that is known.
    fn weight(&self) -> Option<u64>;
}

pub(crate) trait Reader: Send {
    /// Cuts off whole records that take about `bytes` once decoded. It waits for a disk, never for a writer.
    fn read(&mut self, bytes: usize) -> Result<Read, Error>;
}

pub(crate) enum Read {
    Piece(Box<dyn Piece>),
    /// Records are on their way; the waker will tell.
    Pending,
    /// There are no more records for now. This never happens in [`Mode::Finite`].
    CaughtUp,
    /// There will be no more records.
    End,
}

pub(crate) trait Piece: Send {
    /// The piece's records, in order, in batches that fit a core's cache.
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error>;
}

pub(crate) struct Decoded {
    /// The good rows, in the stored Arrow form of the schema that was asked for. It may be empty.
    pub batch: RecordBatch,
    /// The bad ones, in order. Unless the source keeps going, nothing needs to follow the first.
    pub rejects: Vec<BadRow>,
    pub origin: Arc<dyn Origin>,
}

/// A record that could not be read.
pub(crate) struct BadRow {
    /// How many of the batch's rows come before it.
    pub before_row: usize,
    pub location: ErrorLocation,
    /// The column, what was expected and what was found, and the fix.
    pub reason: String,
    pub raw: Vec<u8>,
}

impl BadRow {
    pub(crate) fn new(before_row: usize, location: ErrorLocation, error: &RowError, raw: Vec<u8>) -> Self {
        let (location, reason) = (location.in_column(error.column()), error.without_row().to_string());
        Self { before_row, location, reason, raw }
    }
}

/// Where the rows of one [`Decoded`] came from. It is asked rarely, so it may work its answers out slowly.
pub(crate) trait Origin: Send + Sync {
    fn locate(&self, row: usize) -> ErrorLocation;

    /// The record's text, where it has one.
    fn raw(&self, _row: usize) -> Option<Vec<u8>> {
        None
    }

    /// The position right after the first `rows` good rows, and so before any bad row that follows them.
    fn position_after(&self, rows: usize) -> Position;

    /// The position after all rows, good and bad.
    fn end(&self) -> Position;

    /// How many lines that are no rows, such as a repeated header, stand before any of these rows, or after them
    /// if they end the batch.
    fn skipped_lines(&self, _rows: Range<usize>) -> u64 {
        0
    }

    /// The row's offset, if the partition numbers its records itself.
    fn offset(&self, _row: usize) -> Option<u64> {
        None
    }

    /// Whether the partition records when rows are written. Some rows may still lack that time.
    fn keeps_write_times(&self) -> bool {
        false
    }

    /// The time at which the row was written, if the partition records one.
    fn write_time(&self, _row: usize) -> Option<u64> {
        None
    }

    /// How much of the partition, from its start, lies behind the end of this batch: bytes, for a file.
    fn weight(&self) -> u64;
}
