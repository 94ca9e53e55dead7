//! Decodes wire rows into an Arrow batch.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, NullBufferBuilder, RecordBatch,
    StringArray, UInt64Array,
};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use flow_core::batch::batch_in;
use flow_core::row::{RowError, cells_from_yson};
use flow_core::schema::{Column, Schema};
use flow_core::yson::{self, Node};

use crate::companion::wire::Malformed;
use crate::companion::wire::row::{TypeCode, WireRowReader, WireValue};

pub(in crate::companion) struct WireRowDecoder {
    /// There is one entry for each value of a row, and `None` skips that value.
    columns: Vec<Option<Column>>,
    schema: SchemaRef,
}

impl WireRowDecoder {
    /// Decodes the columns that `reader` has, in the form that it reads; with no reader, all as they are.
    pub fn new(wire: &Schema, reader: Option<&Schema>) -> Self {
        Self::keeping(wire, reader, reader.is_none())
    }

    /// Like [`new`](Self::new), but if `rest` is set it also decodes the columns that `reader` lacks.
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
        // A value takes two bytes or more, so truncated rows cannot make this reserve more than the request's size.
        let bytes: usize = rows.iter().map(|row| row.len()).sum();
        let capacity = rows.len().min(bytes / (2 * self.columns.len()).max(1));
        let mut builders: Vec<_> = self
            .columns
            .iter()
            .map(|column| Some(WireColumnBuilder::new(column.as_ref()?, capacity)))
            .collect();
        for (index, row) in rows.iter().enumerate() {
            append(&mut builders, row).map_err(|error| error.at_row(index))?;
        }
        let arrays = builders.into_iter().flatten().zip(self.schema.fields());
        let arrays = arrays.map(|(builder, field)| builder.finish(field.data_type()));
        batch_in(self.schema.clone(), arrays.collect::<Result<_, _>>()?, rows.len()).map_err(RowError::new)
    }
}

#[inline(always)]
fn append(builders: &mut [Option<WireColumnBuilder<'_>>], row: &[u8]) -> Result<(), RowError> {
    let malformed = |Malformed(reason)| RowError::new(reason);
    let mut reader = WireRowReader::of_width(row, builders.len()).map_err(malformed)?;
    for (position, builder) in builders.iter_mut().enumerate() {
        let value = reader.value(position).map_err(malformed)?;
        if let Some(builder) = builder {
            builder.push(value).map_err(|error| error.in_column(&builder.column.name))?;
        }
    }
    reader.finish().map_err(malformed)
}

struct WireColumnBuilder<'a> {
    column: &'a Column,
    cells: CellBuffer,
    nulls: NullBufferBuilder,
}

enum CellBuffer {
    Bits(TypeCode, Vec<u64>),
    Bytes(TypeCode, Vec<i32>, Vec<u8>),
    Nodes(Vec<Node>),
}

impl<'a> WireColumnBuilder<'a> {
    fn new(column: &'a Column, rows: usize) -> Self {
        let cells = match TypeCode::direct(&column.ty) {
            Some(code @ (TypeCode::String | TypeCode::Any)) => {
                let mut offsets = Vec::with_capacity(rows + 1);
                offsets.push(0);
                CellBuffer::Bytes(code, offsets, Vec::with_capacity(16 * rows))
            }
            Some(code) => CellBuffer::Bits(code, Vec::with_capacity(rows)),
            None => CellBuffer::Nodes(Vec::with_capacity(rows)),
        };
        Self { column, cells, nulls: NullBufferBuilder::new(rows) }
    }

    #[inline(always)]
    fn push(&mut self, value: WireValue<'_>) -> Result<(), RowError> {
        match (&mut self.cells, value) {
            (CellBuffer::Bits(wanted, all), WireValue::Bits(code, bits)) if *wanted == code => all.push(bits),
            (CellBuffer::Bytes(wanted, offsets, all), WireValue::Bytes(code, bytes)) if *wanted == code => {
                all.extend_from_slice(bytes);
                offsets.push(i32::try_from(all.len()).map_err(RowError::new)?);
            }
            _ => return self.push_other(value),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_other(&mut self, value: WireValue<'_>) -> Result<(), RowError> {
        let is_null = value == WireValue::Null && self.column.is_nullable();
        match &mut self.cells {
            CellBuffer::Nodes(nodes) => nodes.push(node(value)?),
            CellBuffer::Bits(_, all) if is_null => all.push(0),
            CellBuffer::Bytes(_, offsets, all) if is_null => offsets.push(all.len() as i32),
            // Tables hold a scalar in an `any` column under the scalar's own code.
            CellBuffer::Bytes(TypeCode::Any, ..) => {
                return self.push(WireValue::Bytes(TypeCode::Any, &yson::to_binary(&node(value)?)));
            }
            _ => {
                let found =
                    if value == WireValue::Null { "null".to_owned() } else { node(value)?.describe() };
                let expected = self.column.ty.required();
                return Err(RowError::new(format_args!("expected {expected}, found {found}")));
            }
        }
        self.nulls.append(!is_null);
        Ok(())
    }

    fn finish(mut self, data_type: &DataType) -> Result<ArrayRef, RowError> {
        let nulls = self.nulls.finish();
        Ok(match self.cells {
            CellBuffer::Bits(TypeCode::Boolean, all) => {
                Arc::new(BooleanArray::new(all.iter().map(|&bits| bits == 1).collect(), nulls))
            }
            CellBuffer::Bits(TypeCode::Int64, all) => {
                Arc::new(Int64Array::new(Buffer::from_vec(all).into(), nulls))
            }
            CellBuffer::Bits(TypeCode::Double, all) => {
                Arc::new(Float64Array::new(Buffer::from_vec(all).into(), nulls))
            }
            CellBuffer::Bits(_, all) => Arc::new(UInt64Array::new(all.into(), nulls)),
            CellBuffer::Bytes(_, offsets, all) => {
                let bytes = BinaryArray::new(OffsetBuffer::new(offsets.into()), all.into(), nulls);
                if data_type == &DataType::Utf8 {
                    Arc::new(text(&bytes, self.column)?)
                } else {
                    Arc::new(bytes)
                }
            }
            CellBuffer::Nodes(nodes) => cells_from_yson(&nodes.iter().collect::<Vec<_>>(), self.column)?,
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

fn node(value: WireValue<'_>) -> Result<Node, RowError> {
    Ok(match value {
        WireValue::Null => Node::default(),
        WireValue::Bits(TypeCode::Int64, bits) => bits.cast_signed().into(),
        WireValue::Bits(TypeCode::Double, bits) => f64::from_bits(bits).into(),
        WireValue::Bits(TypeCode::Boolean, bits) => (bits == 1).into(),
        WireValue::Bits(_, bits) => bits.into(),
        WireValue::Bytes(TypeCode::String, bytes) => bytes.into(),
        WireValue::Bytes(_, bytes) => yson::parse(bytes).map_err(RowError::new)?,
    })
}
