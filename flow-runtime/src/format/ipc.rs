//! Reads Arrow IPC, as a file with a footer or as a stream, one of the writer's batches at a time.

use std::io::BufReader;
use std::iter::Peekable;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use arrow::ipc::{Endianness, root_as_message};

use super::columnar::TableLayout;
use super::request::ReadRequest;
use super::shared_values::shared_bytes;
use super::table::{BATCH_BYTES, OpenedTable, PendingRows, RangeReader, TableReader, batch_rows, damaged};

const MAGIC: &[u8] = b"ARROW1";
const END_OF_STREAM: &[u8] = b"\xff\xff\xff\xff\0\0\0\0";
const BIG_ENDIAN: &str =
    "it is big-endian Arrow, which is not supported; have pyarrow read it and write it again";

pub(crate) fn open(
    file: RangeReader,
    wanted: &ReadRequest,
    skipped: u64,
    last: bool,
) -> Result<OpenedTable, String> {
    let marker = |offset| file.bytes.bytes_at(offset, 8).map_err(|error| error.to_string());
    let (start, end) = (marker(0)?, marker(file.size.saturating_sub(8))?);
    let has_footer = start.starts_with(MAGIC);
    // A stream need not mark its end, but then only the end of the input shows that it is whole.
    let is_whole = if has_footer { end.ends_with(MAGIC) } else { last || end == END_OF_STREAM };
    if start.len() == 8 && !has_footer && !start.starts_with(&END_OF_STREAM[..4]) {
        return Err("it is not Arrow IPC; put its format before its name, as in parquet:NAME".to_owned());
    }
    if !is_whole || file.size <= 8 {
        return Ok(OpenedTable::Unfinished("the Arrow footer is missing; the file is incomplete"));
    }
    if !has_footer && is_big_endian_stream(&file) {
        return Err(BIG_ENDIAN.to_owned());
    }
    let reader = |projection| {
        let file = BufReader::new(file.clone());
        let reader: Result<Box<dyn RecordBatchReader + Send>, _> = match has_footer {
            true => FileReader::try_new(file, projection).map(|reader| Box::new(reader) as _),
            false => StreamReader::try_new(file, projection).map(|reader| Box::new(reader) as _),
        };
        reader.map_err(|error| match error {
            ArrowError::IpcError(reason) if reason.contains("endianness") => BIG_ENDIAN.to_owned(),
            error => damaged(error),
        })
    };
    let mut whole = reader(None)?;
    let layout = match TableLayout::new(&whole.schema(), wanted) {
        Ok(layout) => Arc::new(layout),
        Err(_) if whole.all(|batch| batch.is_ok_and(|batch| batch.num_rows() == 0)) => {
            return Ok(OpenedTable::Empty);
        }
        Err(reason) => return Err(reason),
    };
    let batches = reader(Some(layout.projection.clone()))?;
    let batches: Batches =
        Box::new(batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)));
    let table =
        IpcTable { batches: batches.peekable(), current: None, to_skip: skipped, size: file.size, weight: 0 };
    Ok(OpenedTable::Rows(Box::new(table), layout))
}

/// The library checks this for a file with a footer, but would read a stream with its bytes the wrong way round.
fn is_big_endian_stream(file: &RangeReader) -> bool {
    let first_message = || {
        let length = u32::from_le_bytes(*file.bytes.bytes_at(4, 4).ok()?.first_chunk()?);
        file.bytes.bytes_at(8, u64::from(length).min(file.size) as usize).ok()
    };
    let is_big = |message: Vec<u8>| {
        Some(root_as_message(&message).ok()?.header_as_schema()?.endianness() == Endianness::Big)
    };
    first_message().and_then(is_big).unwrap_or(false)
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

struct IpcTable {
    batches: Peekable<Batches>,
    /// What is left of a batch, and the size of its rows.
    current: Option<(RecordBatch, usize)>,
    to_skip: u64,
    size: u64,
    weight: u64,
}

impl TableReader for IpcTable {
    fn next(&mut self, bytes: usize) -> Result<Option<PendingRows>, String> {
        let (batch, row_bytes) = loop {
            if let Some(current) = self.current.take() {
                break current;
            }
            let Some(batch) = self.batches.next().transpose().map_err(damaged)? else { return Ok(None) };
            let sizes =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0));
            let row_bytes = sizes.sum::<usize>() / batch.num_rows();
            let skipped = self.to_skip.min(batch.num_rows() as u64) as usize;
            self.to_skip -= skipped as u64;
            self.weight += (skipped * row_bytes) as u64;
            self.current = rest(&batch, skipped).map(|rest| (rest, row_bytes));
        };
        let mut rows = batch_rows(row_bytes, bytes).min(batch.num_rows());
        let shared = |rows| batch.columns().iter().map(|column| shared_bytes(column, 0..rows)).sum::<usize>();
        while rows > 1 && shared(rows) > BATCH_BYTES {
            rows /= 2;
        }
        self.current = rest(&batch, rows).map(|rest| (rest, row_bytes));
        let is_last = self.current.is_none() && self.batches.peek().is_none();
        self.weight =
            if is_last { self.size } else { self.size.min(self.weight + (rows * row_bytes) as u64) };
        Ok(Some(PendingRows {
            rows,
            is_last,
            weight: self.weight,
            load: Box::new(move || Ok(vec![batch.slice(0, rows)])),
        }))
    }
}

fn rest(batch: &RecordBatch, from: usize) -> Option<RecordBatch> {
    (from < batch.num_rows()).then(|| batch.slice(from, batch.num_rows() - from))
}
