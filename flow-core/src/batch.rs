//! Making Arrow batches. One that has no columns still has rows, so their number is always given.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use arrow::error::ArrowError;

/// A batch of these columns, in a schema that is there already.
pub fn batch_in(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

/// A batch of these columns, in a new schema of these fields.
pub fn batch_of(
    fields: impl Into<Fields>,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    batch_in(Arc::new(Schema::new(fields)), columns, rows)
}
