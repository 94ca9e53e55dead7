//! A state as a table. A plain one has a row for each key. Windows and collections are stored with a row for each key
//! too, whose first field is a list, and their tables have a row for each item of that list.

use std::iter;

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{DataType, FieldRef};
use flow_core::batch::batch_of;
use flow_core::schema::{Column, ColumnType, Schema};
use flow_core::state::CollectionKind;

use super::batch::{beside, state_schema, table_error};
use crate::error::Error;

/// What a state holds for a key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StateForm {
    Value,
    Windows,
    Collection { kind: CollectionKind, has_ttl: bool },
}

impl StateForm {
    pub(crate) fn new(has_windows: bool, collection: Option<CollectionKind>, has_ttl: bool) -> Self {
        match collection {
            Some(kind) => Self::Collection { kind, has_ttl },
            None if has_windows => Self::Windows,
            None => Self::Value,
        }
    }

    /// The members of a stored item that its table shows, after a window's bounds. A window is stored as its start, end
    /// and value, and an entry as its key, value and time.
    fn members(self) -> std::ops::Range<usize> {
        match self {
            Self::Value => 0..0,
            Self::Windows => 2..3,
            Self::Collection { kind, has_ttl } => {
                usize::from(kind == CollectionKind::List)..2 + usize::from(has_ttl)
            }
        }
    }

    /// The columns of a value, an accumulator or an entry.
    pub(crate) fn columns(self, state: &Schema) -> Result<Schema, Error> {
        if self == Self::Value {
            return Ok(state.clone());
        }
        let parts = item_members(state)?[self.members()].iter().map(|member| match spread(member) {
            Some(fields) => Schema::new(fields.to_vec()),
            None => Schema::new(vec![member.clone()]),
        });
        Ok(parts.fold(Schema::default(), |all, part| state_schema(&all, &part)))
    }
}

/// A long window may end after the last `timestamp`.
fn bounds() -> Schema {
    Schema::new(["window_start", "window_end"].map(|name| Column::new(name, ColumnType::Timestamp64)).into())
}

fn malformed() -> Error {
    Error::Failed("a stored state does not have the columns of windows or of a collection".to_owned())
}

fn item_members(state: &Schema) -> Result<&[Column], Error> {
    let Some(ColumnType::List(item)) = state.columns.first().map(|it| &it.ty) else {
        return Err(malformed());
    };
    match &**item {
        ColumnType::Struct(members) if members.len() == 3 => Ok(members),
        _ => Err(malformed()),
    }
}

/// The fields that stand in the place of an item's member, if any do.
fn spread(member: &Column) -> Option<&[Column]> {
    match &member.ty {
        ColumnType::Struct(fields) if member.name == "value" => Some(fields),
        ColumnType::Void => Some(&[]),
        _ => None,
    }
}

/// How a state is written out.
pub(crate) struct StateTable {
    pub schema: Schema,
    form: StateForm,
    key_columns: usize,
    /// For each member of an item, whether its fields stand in its place.
    is_spread: Vec<bool>,
}

impl StateTable {
    pub(crate) fn new(key: &Schema, state: &Schema, form: StateForm) -> Result<Self, Error> {
        let start = if form == StateForm::Windows { state_schema(key, &bounds()) } else { key.clone() };
        let members = if form == StateForm::Value { &[] } else { item_members(state)? };
        Ok(Self {
            schema: state_schema(&start, &form.columns(state)?),
            form,
            key_columns: key.columns.len(),
            is_spread: members.iter().map(|member| spread(member).is_some()).collect(),
        })
    }

    /// The table's rows for some keys, each of which is beside its value of the state.
    pub(crate) fn rows(&self, state: RecordBatch) -> Result<RecordBatch, Error> {
        if self.form == StateForm::Value {
            return Ok(state);
        }
        let lists = state.column(self.key_columns).as_list_opt::<i32>().ok_or_else(malformed)?;
        let owners = lists.offsets().lengths().zip(0..).flat_map(|(count, key)| iter::repeat_n(key, count));
        let owners = UInt32Array::from_iter_values(owners);
        let items = lists.values().slice(lists.offsets()[0] as usize, owners.len());
        let items = items.as_struct_opt().ok_or_else(malformed)?;
        let batch =
            |fields: Vec<FieldRef>, columns| batch_of(fields, columns, owners.len()).map_err(table_error);

        let keys = take_arrays(&state.columns()[..self.key_columns], &owners, None).map_err(table_error)?;
        let mut start = batch(state.schema_ref().fields()[..self.key_columns].to_vec(), keys)?;
        if self.form == StateForm::Windows {
            let fields = bounds().to_stored_arrow().fields().to_vec();
            let times = items.columns().iter().zip(&fields).map(|(micros, field)| {
                cast(micros, &DataType::Int64).and_then(|micros| cast(&micros, field.data_type()))
            });
            let times = times.collect::<Result<_, _>>().map_err(table_error)?;
            start = beside(&start, &batch(fields, times)?)?;
        }
        let mut values = batch(Vec::new(), Vec::new())?;
        for at in self.form.members() {
            let part = match (self.is_spread[at], items.column(at).as_struct_opt()) {
                (false, _) => batch(vec![items.fields()[at].clone()], vec![items.column(at).clone()])?,
                (true, Some(value)) => batch(value.fields().to_vec(), value.columns().to_vec())?,
                (true, None) => continue,
            };
            values = beside(&values, &part)?;
        }
        beside(&start, &values)
    }
}
