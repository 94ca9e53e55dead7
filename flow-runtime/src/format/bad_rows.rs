//! Converts rows a batch at a time, and sets the bad ones aside.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use flow_core::row::RowError;

pub(crate) struct ConvertedRows {
    /// Unless the source keeps going, it ends at the first bad row.
    pub batch: RecordBatch,
    /// The numbers of the bad rows, in order, with the reasons.
    pub bad: Vec<(usize, RowError)>,
}

/// `convert` fails for a whole range if one row is bad. An error that names no row fails the whole batch.
pub(super) fn convert_rows(
    rows: usize,
    keep_going: bool,
    convert: impl Fn(Range<usize>) -> Result<RecordBatch, RowError>,
) -> Result<ConvertedRows, String> {
    let (mut parts, mut bad) = (Vec::new(), Vec::new());
    // The range grows slowly after a bad row, so that many of them do not cost quadratic time.
    let (mut start, mut length) = (0, rows);
    while start < rows && (keep_going || bad.is_empty()) {
        let end = rows.min(start + length);
        match convert(start..end) {
            Ok(part) => {
                parts.push(part);
                (start, length) = (end, length * 2);
            }
            Err(error) => match error.row() {
                None => return Err(error.to_string()),
                Some(row @ 1..) if row < end - start => length = row,
                Some(_) => {
                    bad.push((start, error));
                    (start, length) = (start + 1, 1);
                }
            },
        }
    }
    let batch = match &parts[..] {
        [] => convert(0..0).map_err(|error| error.to_string())?,
        [only] => only.clone(),
        [first, ..] => concat_batches(first.schema_ref(), &parts).map_err(|error| error.to_string())?,
    };
    Ok(ConvertedRows { batch, bad })
}
