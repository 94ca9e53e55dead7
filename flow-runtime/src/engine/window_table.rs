//! Open windows as a table with a row for each: the key, the window's bounds, and the accumulator's fields.
//!
//! A window state itself has one row for each key, whose first field is the list of that key's windows.

use std::iter;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{self, DataType, Field};
use flow_core::schema::{Column, ColumnType, Schema};

use super::batch::{beside, state_schema, table_error};
use crate::error::Error;

/// A long window may end after the last `timestamp`.
fn bounds() -> Schema {
    Schema::new(["window_start", "window_end"].map(|name| Column::new(name, ColumnType::Timestamp64)).into())
}

fn malformed() -> Error {
    Error::Failed("the stored windows do not have the columns of windows".to_owned())
}

/// The columns of a window state's accumulator, and whether those are the fields of a struct.
pub(crate) fn accumulator_columns(state: &Schema) -> Result<(Schema, bool), Error> {
    let Some(ColumnType::List(window)) = state.columns.first().map(|it| &it.ty) else {
        return Err(malformed());
    };
    let ColumnType::Struct(members) = &**window else { return Err(malformed()) };
    let [_start, _end, value] = &members[..] else { return Err(malformed()) };
    Ok(match &value.ty {
        ColumnType::Struct(fields) => (Schema::new(fields.clone()), true),
        _ => (Schema::new(vec![value.clone()]), false),
    })
}

/// How a state is written out.
pub(crate) struct StateTable {
    pub schema: Schema,
    /// For a window state, how many columns the key has, and whether the accumulator's fields stand in its place.
    windows: Option<(usize, bool)>,
}

impl StateTable {
    pub(crate) fn new(key: &Schema, state: &Schema, has_windows: bool) -> Result<Self, Error> {
        if !has_windows {
            return Ok(Self { schema: state_schema(key, state), windows: None });
        }
        let (fields, is_struct) = accumulator_columns(state)?;
        let schema = state_schema(&state_schema(key, &bounds()), &fields);
        Ok(Self { schema, windows: Some((key.columns.len(), is_struct)) })
    }

    /// The table's rows for some keys, each of which is beside its value of the state.
    pub(crate) fn rows(&self, state: RecordBatch) -> Result<RecordBatch, Error> {
        let Some((key_columns, is_struct)) = self.windows else { return Ok(state) };
        let lists = state.column(key_columns).as_list_opt::<i32>().ok_or_else(malformed)?;
        let owners = lists.offsets().lengths().zip(0..).flat_map(|(count, key)| iter::repeat_n(key, count));
        let owners = UInt32Array::from_iter_values(owners);
        let windows = lists.values().slice(lists.offsets()[0] as usize, owners.len());
        let windows = windows.as_struct_opt().ok_or_else(malformed)?;
        let batch = |fields: Vec<Arc<Field>>, columns| {
            let options = RecordBatchOptions::new().with_row_count(Some(owners.len()));
            RecordBatch::try_new_with_options(datatypes::Schema::new(fields).into(), columns, &options)
                .map_err(table_error)
        };

        let keys = take_arrays(&state.columns()[..key_columns], &owners, None).map_err(table_error)?;
        let keys = batch(state.schema_ref().fields()[..key_columns].to_vec(), keys)?;
        let fields = bounds().to_stored_arrow().fields().to_vec();
        let times = windows.columns().iter().zip(&fields).map(|(micros, field)| {
            cast(micros, &DataType::Int64).and_then(|micros| cast(&micros, field.data_type()))
        });
        let times = times.collect::<Result<_, _>>().map_err(table_error)?;
        let bounds = batch(fields, times)?;
        let values = match windows.column(2).as_struct_opt().filter(|_| is_struct) {
            Some(value) => batch(value.fields().to_vec(), value.columns().to_vec())?,
            None => batch(windows.fields()[2..].to_vec(), windows.columns()[2..].to_vec())?,
        };
        beside(&beside(&keys, &bounds)?, &values)
    }
}
