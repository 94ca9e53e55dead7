//! Operations on Arrow batches that several parts of the engine need.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use bytes::Bytes;
use flow_core::batch::batch_of;
use flow_core::schema::{Column, Schema};

use crate::error::Error;
use crate::size::BATCH_BYTES;

/// The rows `(batch, row)`, in that order. There is at least one batch.
pub(crate) fn interleave(batches: &[&RecordBatch], picks: &[(usize, usize)]) -> Result<RecordBatch, Error> {
    let fields = batches[0].schema_ref().fields();
    if !fields.is_empty() && batches.iter().any(|batch| batch.schema_ref().fields() != fields) {
        return Err(Error::Failed(
            "the files of one input have different columns; give the stream a schema in the spec".to_owned(),
        ));
    }
    interleave_record_batch(batches, picks)
        .map_err(|error| Error::Failed(format!("cannot put rows into one batch: {error}")))
}

/// How many rows make a batch that stays in the cache, given the size of some.
pub(crate) fn rows_per_batch(bytes: usize, rows: usize) -> usize {
    (BATCH_BYTES / (bytes / rows.max(1) + 1)).clamp(1, 8192)
}

/// Appends an Arrow IPC stream of one batch.
pub(crate) fn write_arrow(out: &mut Vec<u8>, rows: &RecordBatch) -> Result<(), ArrowError> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let mut writer = StreamWriter::try_new_with_options(out, rows.schema_ref(), options)?;
    writer.write(rows)?;
    writer.finish()
}

pub(crate) fn read_arrow(bytes: Bytes) -> Result<RecordBatch, String> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes)).map_err(|error| error.to_string())?;
    batch.ok_or_else(|| "a table has no rows".to_owned())
}

/// A field that has the name of a key column is told from it by this.
const CLASH_PREFIX: &str = "state.";

/// The columns of a state as a table: the key's plain columns, and then the state's fields.
pub(crate) fn state_schema(key: &Schema, state: &Schema) -> Schema {
    let renamed = |column: &Column| {
        let mut column = column.clone();
        if key.column(&column.name).is_some() {
            column.name.insert_str(0, CLASH_PREFIX);
        }
        column
    };
    Schema::new(key.columns.iter().cloned().chain(state.columns.iter().map(renamed)).collect())
}

/// The columns of both, as in [`state_schema`].
pub(crate) fn beside(keys: &RecordBatch, values: &RecordBatch) -> Result<RecordBatch, Error> {
    let renamed = |field: &Arc<Field>| match keys.column_by_name(field.name()) {
        Some(_) => Arc::new(Field::clone(field).with_name(format!("{CLASH_PREFIX}{}", field.name()))),
        None => field.clone(),
    };
    let fields =
        keys.schema_ref().fields().iter().cloned().chain(values.schema_ref().fields().iter().map(renamed));
    let columns = [keys.columns(), values.columns()].concat();
    batch_of(Vec::from_iter(fields), columns, keys.num_rows()).map_err(table_error)
}

/// Undoes [`beside`]: the columns that are not the key's, under the names of the state's fields.
pub(crate) fn values_of(rows: &RecordBatch, key: &Schema) -> Result<RecordBatch, Error> {
    let own_name = |field: &Field| match field.name().strip_prefix(CLASH_PREFIX) {
        Some(name) if key.column(name).is_some() => field.clone().with_name(name),
        _ => field.clone(),
    };
    let (fields, columns): (Vec<_>, _) = (rows.schema_ref().fields().iter().zip(rows.columns()))
        .filter(|(field, _)| key.column(field.name()).is_none())
        .map(|(field, column)| (own_name(field), column.clone()))
        .unzip();
    batch_of(fields, columns, rows.num_rows()).map_err(table_error)
}

pub(crate) fn table_error(error: ArrowError) -> Error {
    Error::Failed(format!("cannot make a table of a state: {error}"))
}
