//! Wire rows to a batch.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, NullBufferBuilder, RecordBatch,
    RecordBatchOptions, StringArray, UInt64Array,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use flow_core::row::{RowError, cells_from_yson};
use flow_core::schema::{Column, Schema};
use flow_core::yson::{self, Node};

use super::direct_code;
use crate::companion::wire::Malformed;
use crate::companion::wire::row::{Code, RowReader, Value};

pub(in crate::companion) struct Decoder {
    /// By position in a row; `None` for a column that is stepped over.
    columns: Vec<Option<Column>>,
    schema: SchemaRef,
}

impl Decoder {
    /// Decodes the columns that `reader` has, in the form that it reads; with no reader, all as they are.
    pub fn new(wire: &Schema, reader: Option<&Schema>) -> Self {
        Self::keeping(wire, reader, reader.is_none())
    }

    /// As [`new`](Self::new), and with `rest` the columns that `reader` lacks too.
    pub fn keeping(wire: &Schema, reader: Option<&Schema>, rest: bool) -> Self {
        let kept = |column: &Column| {
            let mut column = column.clone();
            let Some(field) = reader.and_then(|reader| reader.column(&column.name)) else {
                return rest.then_some(column);
            };
            (column.text, column.unix_time) = (field.text, field.unix_time);
            Some(column)
        };
        let columns: Vec<_> = wire.columns.iter().map(kept).collect();
        let schema = Schema::new(columns.iter().flatten().cloned().collect()).to_stored_arrow();
        Self { columns, schema }
    }

    pub fn decode(&self, rows: &[&[u8]]) -> Result<RecordBatch, RowError> {
        // A value takes two bytes or more, so this reserves nothing for rows that are not all there.
        let bytes: usize = rows.iter().map(|row| row.len()).sum();
        let capacity = rows.len().min(bytes / (2 * self.columns.len()).max(1));
        let mut builders: Vec<_> =
            self.columns.iter().map(|column| Some(Builder::new(column.as_ref()?, capacity))).collect();
        for (index, row) in rows.iter().enumerate() {
            append(&mut builders, row).map_err(|error| error.at_row(index))?;
        }
        let arrays = builders.into_iter().flatten().zip(self.schema.fields());
        let arrays = arrays.map(|(builder, field)| builder.finish(field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect::<Result<_, _>>()?, &options)
            .map_err(RowError::new)
    }
}

#[inline(always)]
fn append(builders: &mut [Option<Builder<'_>>], row: &[u8]) -> Result<(), RowError> {
    let malformed = |Malformed(reason)| RowError::new(reason);
    let mut reader = RowReader::of_width(row, builders.len()).map_err(malformed)?;
    for (position, builder) in builders.iter_mut().enumerate() {
        let value = reader.value(position).map_err(malformed)?;
        if let Some(builder) = builder {
            builder.push(value).map_err(|error| error.in_column(&builder.column.name))?;
        }
    }
    reader.finish().map_err(malformed)
}

struct Builder<'a> {
    column: &'a Column,
    cells: Cells,
    nulls: NullBufferBuilder,
}

enum Cells {
    Bits(Code, Vec<u64>),
    Bytes(Code, Vec<i32>, Vec<u8>),
    Nodes(Vec<Node>),
}

impl<'a> Builder<'a> {
    fn new(column: &'a Column, rows: usize) -> Self {
        let cells = match direct_code(&column.ty) {
            Some(code @ (Code::String | Code::Any)) => {
                let mut offsets = Vec::with_capacity(rows + 1);
                offsets.push(0);
                Cells::Bytes(code, offsets, Vec::with_capacity(16 * rows))
            }
            Some(code) => Cells::Bits(code, Vec::with_capacity(rows)),
            None => Cells::Nodes(Vec::with_capacity(rows)),
        };
        Self { column, cells, nulls: NullBufferBuilder::new(rows) }
    }

    #[inline(always)]
    fn push(&mut self, value: Value<'_>) -> Result<(), RowError> {
        match (&mut self.cells, value) {
            (Cells::Bits(wanted, all), Value::Bits(code, bits)) if *wanted == code => all.push(bits),
            (Cells::Bytes(wanted, offsets, all), Value::Bytes(code, bytes)) if *wanted == code => {
                all.extend_from_slice(bytes);
                offsets.push(i32::try_from(all.len()).map_err(RowError::new)?);
            }
            _ => return self.push_other(value),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_other(&mut self, value: Value<'_>) -> Result<(), RowError> {
        let is_null = value == Value::Null && self.column.is_nullable();
        match &mut self.cells {
            Cells::Nodes(nodes) => nodes.push(node(value)?),
            Cells::Bits(_, all) if is_null => all.push(0),
            Cells::Bytes(_, offsets, all) if is_null => offsets.push(all.len() as i32),
            // Tables hold a scalar in an `any` column under the scalar's own code.
            Cells::Bytes(Code::Any, ..) => {
                return self.push(Value::Bytes(Code::Any, &yson::to_binary(&node(value)?)));
            }
            _ => {
                let found = if value == Value::Null { "null".to_owned() } else { node(value)?.describe() };
                return Err(RowError::new(format_args!(
                    "expected {}, found {found}",
                    self.column.ty.required()
                )));
            }
        }
        self.nulls.append(!is_null);
        Ok(())
    }

    fn finish(mut self, data_type: &DataType) -> Result<ArrayRef, RowError> {
        let nulls = self.nulls.finish();
        Ok(match self.cells {
            Cells::Bits(Code::Boolean, all) => {
                Arc::new(BooleanArray::new(all.iter().map(|&bits| bits == 1).collect(), nulls))
            }
            Cells::Bits(Code::Int64, all) => Arc::new(Int64Array::new(Buffer::from_vec(all).into(), nulls)),
            Cells::Bits(Code::Double, all) => {
                Arc::new(Float64Array::new(Buffer::from_vec(all).into(), nulls))
            }
            Cells::Bits(_, all) => Arc::new(UInt64Array::new(all.into(), nulls)),
            Cells::Bytes(_, offsets, all) => {
                let bytes = BinaryArray::new(OffsetBuffer::new(offsets.into()), all.into(), nulls);
                if data_type == &DataType::Utf8 {
                    Arc::new(text(&bytes, self.column)?)
                } else {
                    Arc::new(bytes)
                }
            }
            Cells::Nodes(nodes) => cells_from_yson(&nodes.iter().collect::<Vec<_>>(), self.column)?,
        })
    }
}

fn text(bytes: &BinaryArray, column: &Column) -> Result<StringArray, RowError> {
    StringArray::try_from_binary(bytes.clone()).map_err(|_| {
        let row =
            bytes.iter().position(|cell| str::from_utf8(cell.unwrap_or_default()).is_err()).unwrap_or(0);
        let found = Node::from(bytes.value(row)).describe();
        RowError::new(format_args!("expected UTF-8 text, found {found}; a `Vec<u8>` field takes any bytes"))
            .in_column(&column.name)
            .at_row(row)
    })
}

fn node(value: Value<'_>) -> Result<Node, RowError> {
    Ok(match value {
        Value::Null => Node::default(),
        Value::Bits(Code::Int64, bits) => bits.cast_signed().into(),
        Value::Bits(Code::Double, bits) => f64::from_bits(bits).into(),
        Value::Bits(Code::Boolean, bits) => (bits == 1).into(),
        Value::Bits(_, bits) => bits.into(),
        Value::Bytes(Code::String, bytes) => bytes.into(),
        Value::Bytes(_, bytes) => yson::parse(bytes).map_err(RowError::new)?,
    })
}
