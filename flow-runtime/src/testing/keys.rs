//! Keys, as tests give them.

use arrow::array::RecordBatch;
use flow_core::schema::{Absent, conform};
use flow_core::spec::KeySchema;

use super::rows::to_batch;
use crate::row::{AnyRow, Payload};

#[derive(Clone)]
pub(super) struct KeyRow {
    /// One row, with the key's plain columns.
    pub row: RecordBatch,
    /// Equal for equal keys.
    pub bytes: Vec<u8>,
}

impl KeyRow {
    /// From a scalar, a tuple, or any row that has the key's plain columns.
    pub fn of<K: Payload>(schema: &KeySchema, value: K) -> Result<Self, String> {
        if K::INFO.is_some_and(|row| row.positional) {
            let values =
                to_batch([value], None, Absent::Refuse).map_err(|error| error.without_row().to_string())?;
            return Self::in_row(schema, &schema.from_positions(&values)?);
        }
        let row = to_batch([value], Some(&schema.plain()), Absent::Refuse);
        Self::in_row(schema, &row.map_err(|error| format!("this is no key: {}", error.without_row()))?)
    }

    /// From the first row of a batch.
    pub fn in_row(schema: &KeySchema, batch: &RecordBatch) -> Result<Self, String> {
        let row = conform(&batch.slice(0, 1), &schema.plain(), Absent::Refuse);
        let row = row.map_err(|error| format!("the row has no key: {}", error.without_row()))?;
        Ok(Self { bytes: AnyRow::first_of(&row).to_binary(), row })
    }
}
