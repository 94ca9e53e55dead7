//! Encodes the rows of an Arrow batch as wire rows.

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Float64Type, Int64Type, UInt64Type};
use flow_core::row::{RowError, cell_to_yson};
use flow_core::schema::{Column, Schema};
use flow_core::yson::{self, Node};

use crate::companion::wire::row::{TypeCode, WireValue, write_header, write_value};

pub(in crate::companion) struct WireRowEncoder<'a> {
    columns: Vec<(CellSlice<'a>, Option<&'a NullBuffer>)>,
}

enum CellSlice<'a> {
    Missing,
    Bits(TypeCode, &'a [u64]),
    Booleans(&'a BooleanArray),
    Bytes(TypeCode, &'a [i32], &'a [u8]),
    Other(&'a dyn Array, &'a Column),
}

impl<'a> WireRowEncoder<'a> {
    /// Those of the columns of `wire` that `batch` has must be in their stored form.
    pub fn new(wire: &'a Schema, batch: &'a RecordBatch) -> Self {
        let column = |column: &'a Column| match batch.column_by_name(&column.name) {
            Some(array) => (direct(array, column).unwrap_or(CellSlice::Other(array, column)), array.nulls()),
            None => (CellSlice::Missing, None),
        };
        Self { columns: wire.columns.iter().map(column).collect() }
    }

    /// A column that the batch lacks takes its value in `former`, or null.
    #[inline]
    pub fn write(&self, row: usize, former: &[WireValue<'_>], out: &mut Vec<u8>) -> Result<(), RowError> {
        write_header(out, self.columns.len());
        for (position, (cells, nulls)) in self.columns.iter().enumerate() {
            let value = match *cells {
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => WireValue::Null,
                CellSlice::Missing => former.get(position).copied().unwrap_or(WireValue::Null),
                CellSlice::Bits(code, all) => WireValue::Bits(code, all[row]),
                CellSlice::Booleans(all) => WireValue::Bits(TypeCode::Boolean, all.value(row).into()),
                CellSlice::Bytes(code, offsets, all) => {
                    WireValue::Bytes(code, &all[offsets[row] as usize..offsets[row + 1] as usize])
                }
                CellSlice::Other(array, column) => {
                    let node = cell_to_yson(array, &column.ty, row)
                        .map_err(|error| error.in_column(&column.name))?;
                    write_node(out, position, &node);
                    continue;
                }
            };
            write_value(out, position, value);
        }
        Ok(())
    }
}

fn direct<'a>(array: &'a dyn Array, column: &Column) -> Option<CellSlice<'a>> {
    let code = TypeCode::direct(&column.ty)?;
    Some(match code {
        TypeCode::Int64 => {
            CellSlice::Bits(code, array.as_primitive_opt::<Int64Type>()?.values().inner().typed_data())
        }
        TypeCode::Uint64 => CellSlice::Bits(code, array.as_primitive_opt::<UInt64Type>()?.values()),
        TypeCode::Double => {
            CellSlice::Bits(code, array.as_primitive_opt::<Float64Type>()?.values().inner().typed_data())
        }
        TypeCode::Boolean => CellSlice::Booleans(array.as_boolean_opt()?),
        _ => match array.as_string_opt::<i32>() {
            Some(text) => CellSlice::Bytes(code, text.value_offsets(), text.value_data()),
            None => {
                array.as_binary_opt().map(|it| CellSlice::Bytes(code, it.value_offsets(), it.value_data()))?
            }
        },
    })
}

fn write_node(out: &mut Vec<u8>, position: usize, node: &Node) {
    let value = match &node.value {
        yson::Value::Entity => WireValue::Null,
        &yson::Value::Bool(value) => WireValue::Bits(TypeCode::Boolean, value.into()),
        &yson::Value::Int(value) => WireValue::Bits(TypeCode::Int64, value.cast_unsigned()),
        &yson::Value::Uint(value) => WireValue::Bits(TypeCode::Uint64, value),
        &yson::Value::Double(value) => WireValue::Bits(TypeCode::Double, value.to_bits()),
        yson::Value::String(bytes) => WireValue::Bytes(TypeCode::String, bytes),
        yson::Value::List(_) | yson::Value::Map(_) => {
            WireValue::Bytes(TypeCode::Composite, &yson::to_binary(node))
        }
    };
    write_value(out, position, value);
}
