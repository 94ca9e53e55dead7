//! How many bytes rows take, whatever buffers they share with others.

use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;

/// A batch of about this size stays in a core's cache.
pub(crate) const BATCH_BYTES: usize = 1 << 20;

pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    row_bytes(batch, 0..batch.num_rows())
}

/// It depends only on the values, so it is the same for any file format.
pub(crate) fn row_bytes(batch: &RecordBatch, rows: Range<usize>) -> usize {
    batch.columns().iter().map(|column| array_bytes(column, rows.clone())).sum()
}

fn array_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    let items = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let offsets = size_of::<i32>() * rows.len();
    match array.data_type() {
        DataType::Utf8 => offsets + items(array.as_string::<i32>().offsets()).len(),
        DataType::Binary => offsets + items(array.as_binary::<i32>().offsets()).len(),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            offsets + array_bytes(list.values(), items(list.offsets()))
        }
        DataType::Map(..) => offsets + array_bytes(array.as_map().entries(), items(array.as_map().offsets())),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|member| array_bytes(member, rows.clone())).sum()
        }
        DataType::FixedSizeBinary(width) => *width as usize * rows.len(),
        other => other.primitive_width().unwrap_or(1) * rows.len(),
    }
}
