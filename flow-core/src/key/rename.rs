//! A key's columns under other names: by position, or as one stream calls them.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Field;

use super::KeySchema;
use crate::batch::batch_of;

impl KeySchema {
    /// The plain columns of a batch of keys, called `0`, `1` and so on, as a scalar or a tuple reads them.
    pub fn to_positions(&self, keys: &RecordBatch) -> RecordBatch {
        let plain = self.plain().columns.into_iter().enumerate();
        let renamed =
            plain.filter_map(|(position, column)| renamed(keys, &column.name, &position.to_string()));
        regrouped(renamed.collect(), keys.num_rows())
    }

    /// The inverse of [`to_positions`](Self::to_positions).
    pub fn from_positions(&self, values: &RecordBatch) -> Result<RecordBatch, String> {
        let plain = self.plain().columns;
        if plain.len() != values.num_columns() {
            let names = plain.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
            return Err(format!("the key is ({names}), and this has {} values", values.num_columns()));
        }
        let named = plain
            .iter()
            .enumerate()
            .filter_map(|(at, column)| renamed(values, &at.to_string(), &column.name));
        Ok(regrouped(named.collect(), values.num_rows()))
    }
}

/// The rows, with each `(from, to)` column shared under its second name too. A copy that is there already is left.
pub fn with_copies(rows: &RecordBatch, copies: &[(String, String)]) -> RecordBatch {
    let own = rows.schema_ref().fields().iter().map(|field| (**field).clone()).zip(rows.columns().to_vec());
    let missing = copies.iter().filter(|(_, to)| rows.column_by_name(to).is_none());
    regrouped(own.chain(missing.filter_map(|(from, to)| renamed(rows, from, to))).collect(), rows.num_rows())
}

fn renamed(batch: &RecordBatch, from: &str, to: &str) -> Option<(Field, ArrayRef)> {
    let (position, field) = batch.schema_ref().column_with_name(from)?;
    Some((field.clone().with_name(to), batch.column(position).clone()))
}

fn regrouped(columns: Vec<(Field, ArrayRef)>, rows: usize) -> RecordBatch {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    batch_of(fields, arrays, rows).expect("the columns come from one batch")
}
