//! Merges runs of rows that are each in key order, with only a few rows of each run in memory.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::row::{RowConverter, Rows, SortField};

use crate::engine::batch::{interleave, table_error};
use crate::error::Error;
use crate::size::{batch_bytes, row_bytes};

/// A run is read in parts of about this size.
pub(crate) const PART_BYTES: usize = 64 << 10;
const MOST_ROWS: usize = 8192;
/// Smaller rows count as the average of their part, which is quicker than measuring each.
const LARGE_ROW_BYTES: usize = 256;

/// Takes the batches of a table, in order.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<(), Error>;

/// Consecutive rows of a run; at least one. They are loaded when the merge reaches the first, since one may be huge.
pub(crate) struct RunPart<'a> {
    pub keys: RecordBatch,
    pub load: Box<dyn FnOnce() -> Result<RecordBatch, Error> + 'a>,
}

/// The next row of one run.
struct RunCursor<'a, R> {
    rest: R,
    keys: Rows,
    row: usize,
    unloaded: Option<RunPart<'a>>,
    /// The part's rows once they are loaded, and their average size.
    loaded: Option<(RecordBatch, usize)>,
    /// The number of the last output batch that took rows from the part, and its position among that one's sources.
    used: Option<(usize, usize)>,
}

impl<'a, R: Iterator<Item = Result<RunPart<'a>, Error>>> RunCursor<'a, R> {
    fn at_next_part(mut rest: R) -> Result<Option<Box<Self>>, Error> {
        let Some(part) = rest.next().transpose()? else { return Ok(None) };
        let keys = comparable(&part.keys)?;
        Ok(Some(Box::new(Self { rest, keys, row: 0, unloaded: Some(part), loaded: None, used: None })))
    }
}

/// The cursor with the least key is the greatest, as a heap gives that first.
impl<R> Ord for RunCursor<'_, R> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.keys.row(other.row).cmp(&self.keys.row(self.row))
    }
}

impl<R> PartialOrd for RunCursor<'_, R> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R> PartialEq for RunCursor<'_, R> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<R> Eq for RunCursor<'_, R> {}

/// Emits the rows of all runs in key order, in batches that end once they reach `most_bytes`.
pub(crate) fn merge_runs<'a>(
    runs: impl IntoIterator<Item = impl Iterator<Item = Result<RunPart<'a>, Error>>>,
    most_bytes: usize,
    emit: Emit<'_>,
) -> Result<(), Error> {
    let cursors = runs.into_iter().filter_map(|run| RunCursor::at_next_part(run).transpose());
    let mut cursors = cursors.collect::<Result<BinaryHeap<_>, _>>()?;
    let mut number = 0;
    while !cursors.is_empty() {
        let (mut sources, mut picks, mut bytes) = (Vec::new(), Vec::new(), 0);
        while bytes < most_bytes && picks.len() < MOST_ROWS {
            let Some(mut least) = cursors.peek_mut() else { break };
            let cursor = &mut **least;
            if let Some(part) = cursor.unloaded.take() {
                let rows = (part.load)()?;
                let average = batch_bytes(&rows) / rows.num_rows();
                cursor.loaded = Some((rows, average));
            }
            let ((rows, average), row) = (cursor.loaded.as_ref().expect("it was just loaded"), cursor.row);
            cursor.used.take_if(|(batch, _)| *batch != number);
            let (_, source) = cursor.used.get_or_insert_with(|| {
                sources.push(rows.clone());
                (number, sources.len() - 1)
            });
            picks.push((*source, row));
            bytes += if *average < LARGE_ROW_BYTES { *average } else { row_bytes(rows, row..row + 1) };
            cursor.row += 1;
            if cursor.row == rows.num_rows() {
                // A heap compares its top once more as it lets go of it.
                cursor.row = row;
                let rest = PeekMut::pop(least).rest;
                cursors.extend(RunCursor::at_next_part(rest)?);
            }
        }
        emit(interleave(&sources.iter().collect::<Vec<_>>(), &picks)?)?;
        number += 1;
    }
    Ok(())
}

/// The rows in the order of their keys. Most comparisons need only a key's first bytes, and so no cache miss.
pub(crate) fn key_order(keys: &RecordBatch) -> Result<Vec<u32>, Error> {
    let keys = comparable(keys)?;
    let starts = keys.iter().map(|key| {
        let (mut start, length) = ([0; 16], key.data().len().min(16));
        start[..length].copy_from_slice(&key.data()[..length]);
        u128::from_be_bytes(start)
    });
    let mut rows: Vec<(u128, u32)> = starts.zip(0..).collect();
    let whole = |row: u32| keys.row(row as usize);
    rows.sort_unstable_by(|left, right| {
        left.0.cmp(&right.0).then_with(|| whole(left.1).cmp(&whole(right.1)))
    });
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// Keys as bytes that sort as their columns do.
pub(crate) fn comparable(keys: &RecordBatch) -> Result<Rows, Error> {
    let columns = match keys.columns() {
        // Arrow counts the rows by their columns.
        [] => vec![Arc::new(BooleanArray::new_null(keys.num_rows())) as ArrayRef],
        columns => columns.to_vec(),
    };
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    RowConverter::new(fields.collect()).and_then(|it| it.convert_columns(&columns)).map_err(table_error)
}
