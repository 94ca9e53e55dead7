//! What the readers of Parquet, Arrow and Avro share: where their bytes come from, and how they hand out rows.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;

use super::columnar::TableLayout;
use crate::panics;

/// A batch ends at whichever of these two limits it reaches first.
pub(super) const BATCH_ROWS: usize = 8 << 10;
pub(crate) const BATCH_BYTES: usize = 512 << 10;

/// How many rows of this size make a batch, or take `bytes` if that is less.
pub(crate) fn batch_rows(row_bytes: usize, bytes: usize) -> usize {
    (bytes.min(BATCH_BYTES) / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// An open file of one format.
pub(crate) trait TableReader: Send {
    /// The next rows, which take about `bytes`.
    fn next(&mut self, bytes: usize) -> Result<Option<PendingRows>, String>;
}

pub(crate) struct PendingRows {
    pub rows: usize,
    pub is_last: bool,
    /// How many of the file's bytes lie behind it.
    pub weight: u64,
    /// Gives the projected columns.
    pub load: Box<dyn FnOnce() -> Result<Vec<RecordBatch>, String> + Send>,
}

pub(crate) enum OpenedTable {
    Rows(Box<dyn TableReader>, Arc<TableLayout>),
    Empty,
    /// Its end is missing, as while it is being written. The text is the error to give if it will not grow.
    Unfinished(&'static str),
}

/// The libraries trust some of what a file says about itself, and panic when it is wrong.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panics::catch(work).unwrap_or_else(|_| Err(damaged("its parts do not fit together")))
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> String {
    format!("the file is damaged, or was changed while it was read ({cause})")
}

/// How far ahead of a reader the system is asked to fetch. The disk may be busy with a checkpoint for a while.
pub(crate) const FETCHED_AHEAD: u64 = 32 << 20;

/// Bytes that can be read at any offset, such as those of a file.
pub(crate) trait ByteRanges: Send + Sync {
    /// Reads as [`Read::read`] does, but at `offset`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Reads `length` bytes, or fewer where the data ends.
    fn bytes_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>>;

    /// As [`Self::bytes_at`], with no copy if the bytes are in memory already.
    fn shared_at(&self, offset: u64, length: usize) -> io::Result<Bytes> {
        self.bytes_at(offset, length).map(Bytes::from)
    }

    /// Starts loading bytes that will be read soon, so that no worker waits for them.
    fn fetch(&self, bytes: Range<u64>);

    /// Says where the wanted columns lie of the Parquet row group that is read next, and of those after it.
    fn begin_row_group(&self, _groups: &mut dyn Iterator<Item = Vec<Range<u64>>>) {}
}

/// Bytes of a known size, for libraries that want [`Read`] and [`Seek`].
#[derive(Clone)]
pub(crate) struct RangeReader {
    pub bytes: Arc<dyn ByteRanges>,
    pub size: u64,
    pub offset: u64,
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for RangeReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.size.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.offset.checked_add_signed(delta),
        };
        self.offset = offset.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.offset)
    }
}
