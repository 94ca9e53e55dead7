//! An external state: a row of a table, whose columns are found by name.

use arrow::array::RecordBatch;
use flow_core::row::RowError;
use flow_core::schema::{Absent, Schema, conform};

use super::items::StateItemWriter;
use crate::companion::columns::{WireRowDecoder, WireRowEncoder, table_schema};
use crate::companion::wire::batch::WireState;
use crate::companion::wire::row;
use crate::operator::{StateColumn, StateType};

pub(super) struct ExternalTable {
    schema: Schema,
    /// Those of its columns that the state's type has.
    own: Schema,
}

impl ExternalTable {
    pub fn new(ty: &StateType, sent: Option<&WireState<'_>>) -> Result<Self, String> {
        let name = &ty.name;
        if ty.schema.columns.is_empty() {
            return Err(format!("a table cannot hold `{name}`, whose type has no fields; give it one"));
        }
        let unsent = || format!("the worker sent no rows of `{name}`; leave its `auto_preload` on");
        let schema = table_schema(sent.ok_or_else(unsent)?)?;
        let own = ty.schema.columns.iter().map(|field| {
            schema.column(&field.name).cloned().ok_or_else(|| {
                format!(
                    "the table of `{name}` has no column `{}` after its key; `schema {name}` prints the columns \
                     that it needs",
                    field.name
                )
            })
        });
        Ok(Self { own: Schema::new(own.collect::<Result<_, _>>()?), schema })
    }

    pub fn import(
        &self,
        fields: &Schema,
        slots: &[u32],
        values: &[&[u8]],
        column: &mut dyn StateColumn,
    ) -> Result<(), RowError> {
        let places: Vec<_> = slots.iter().copied().zip(0..).collect();
        column.import(&WireRowDecoder::new(&self.schema, Some(fields)).decode(values)?, &places)
    }

    /// The worker replaces the whole row, so columns that the type lacks are sent back as they came.
    pub fn export(&self, values: &RecordBatch, items: &mut StateItemWriter<'_, '_>) -> Result<(), RowError> {
        let values = conform(values, &self.own, Absent::Refuse)?;
        let encoder = WireRowEncoder::new(&self.schema, &values);
        let width = self.schema.columns.len();
        items.write(|row, former, out| {
            if former.is_empty() || width == self.own.columns.len() {
                return encoder.write(row, &[], out);
            }
            encoder.write(row, &row::values(former, width).map_err(RowError::new)?, out)
        })
    }
}
