//! Makes rows of the batches that Parquet and Arrow files hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{self, DataType, Field, FieldRef};
use arrow::util::display::array_value_to_string;
use flow_core::batch::batch_of;
use flow_core::row::RowError;
use flow_core::schema::{Absent, Schema, conform};

use super::bad_rows::{ConvertedRows, convert_rows};
use super::decode;
use super::json::write::{write_joined, write_string};
use super::nanoseconds::{NANOSECONDS, first_row_with_nanoseconds};
use super::plan::{ColumnPlan, Shape};
use super::request::{ColumnBinding, ColumnSource, ReadRequest, check_width};
use super::token::{Form, Token};

pub(crate) struct TableLayout {
    /// The file's columns that must be read, in its order.
    pub projection: Vec<usize>,
    /// Its field numbers are positions in the projection, and not in the file.
    binding: ColumnBinding,
    plans: Vec<ColumnPlan>,
    keep_going: bool,
    /// Whether the columns are the file's own, so that nobody has asked for a coarser unit of time.
    is_as_found: bool,
}

impl TableLayout {
    pub(crate) fn new(file: &datatypes::Schema, wanted: &ReadRequest) -> Result<Self, String> {
        check_width(file.fields().len())?;
        let schema = wanted.schema_or(|| Schema::from_arrow(file).map_err(|error| error.to_string()))?;
        let names: Vec<_> = file.fields().iter().map(|field| field.name()).collect();
        let mut binding = wanted.bind(&schema, &names)?;
        let mut fields: Vec<_> = (binding.sources.iter_mut())
            .filter_map(|source| if let ColumnSource::Field(field) = source { Some(field) } else { None })
            .collect();
        fields.sort_unstable();
        let projection =
            fields.into_iter().enumerate().map(|(index, field)| std::mem::replace(field, index)).collect();
        Ok(Self {
            projection,
            plans: ColumnPlan::of_schema(&binding.schema),
            binding,
            keep_going: wanted.keep_going,
            is_as_found: wanted.schema.is_none(),
        })
    }

    /// The batch has the columns of the projection.
    pub(crate) fn rows(&self, batch: &RecordBatch) -> Result<ConvertedRows, String> {
        convert_rows(batch.num_rows(), self.keep_going, |range| {
            self.convert(&batch.slice(range.start, range.len()))
        })
    }

    /// A row of any batch as a JSON object of texts, for the record of a reject.
    pub(crate) fn show(batch: &RecordBatch, row: usize) -> Vec<u8> {
        let mut out = Vec::new();
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        write_joined(*b"{}", columns, &mut out, |(field, column), out| {
            write_string(field.name().as_bytes(), out);
            out.push(b':');
            // Named time zones cannot be printed, but the count of ticks can.
            let text = array_value_to_string(column, row)
                .or_else(|_| array_value_to_string(&cast(&column.slice(row, 1), &DataType::Int64)?, 0));
            match text {
                Ok(text) if column.is_valid(row) => write_string(text.as_bytes(), out),
                _ => out.extend_from_slice(b"null"),
            }
        });
        out
    }

    fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch, RowError> {
        let (mut fields, mut columns) = (Vec::<FieldRef>::new(), Vec::new());
        for (plan, source) in self.plans.iter().zip(&self.binding.sources) {
            let (field, column) = match source {
                ColumnSource::Constant(constant) => (
                    Arc::clone(&plan.field),
                    decode::strictly(&vec![constant.token(); batch.num_rows()], plan)?,
                ),
                &ColumnSource::Field(index) if goes_through_text(batch.column(index).data_type(), plan) => {
                    (Arc::clone(&plan.field), through_text(batch.column(index), plan)?)
                }
                &ColumnSource::Field(index) => {
                    let field = match &batch.schema_ref().fields()[index] {
                        field if field.name() == plan.field.name() => Arc::clone(field),
                        field => Arc::new(Field::clone(field).with_name(plan.field.name())),
                    };
                    (field, Arc::clone(batch.column(index)))
                }
            };
            if let Some(row) = self.is_as_found.then(|| first_row_with_nanoseconds(&column)).flatten() {
                return Err(RowError::new(NANOSECONDS).at_row(row).in_column(field.name()));
            }
            fields.push(field);
            columns.push(column);
        }
        let named = batch_of(fields, columns, batch.num_rows());
        conform(&named.map_err(RowError::new)?, &self.binding.schema, Absent::Refuse)
    }
}

/// Whether the column is what a tool made of a CSV file by guessing its types, or by guessing none: numbers
/// as text, identifiers as numbers, booleans as 0 and 1. It is then read as that file would be.
fn goes_through_text(found: &DataType, plan: &ColumnPlan) -> bool {
    match (found, &plan.shape) {
        (DataType::Dictionary(_, values), _) => goes_through_text(values, plan),
        (_, Shape::Text | Shape::Bytes) => found.is_integer(),
        (_, Shape::Bool) => found.is_numeric() || found.is_string(),
        (_, Shape::Json | Shape::Yson) => false,
        _ => found.is_string(),
    }
}

fn through_text(column: &ArrayRef, plan: &ColumnPlan) -> Result<ArrayRef, RowError> {
    let texts = cast(column, &DataType::LargeUtf8).map_err(RowError::new)?;
    let tokens = texts.as_string::<i64>().iter();
    let tokens = tokens
        .map(|text| text.map_or(Token::NULL, |text| Token { bytes: text.as_bytes(), form: Form::String }));
    decode::strictly(&tokens.collect::<Vec<_>>(), plan)
}
