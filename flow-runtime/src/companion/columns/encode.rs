//! A batch to wire rows.

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Float64Type, Int64Type, UInt64Type};
use flow_core::row::{RowError, cell_to_yson};
use flow_core::schema::{Column, Schema};
use flow_core::yson::{self, Node};

use super::direct_code;
use crate::companion::wire::row::{Code, Value, write_header, write_value};

pub(in crate::companion) struct Encoder<'a> {
    columns: Vec<(Cells<'a>, Option<&'a NullBuffer>)>,
}

enum Cells<'a> {
    Missing,
    Bits(Code, &'a [u64]),
    Booleans(&'a BooleanArray),
    Bytes(Code, &'a [i32], &'a [u8]),
    Other(&'a dyn Array, &'a Column),
}

impl<'a> Encoder<'a> {
    /// Those of the columns of `wire` that `batch` has must be in their stored form.
    pub fn new(wire: &'a Schema, batch: &'a RecordBatch) -> Self {
        let column = |column: &'a Column| match batch.column_by_name(&column.name) {
            Some(array) => (direct(array, column).unwrap_or(Cells::Other(array, column)), array.nulls()),
            None => (Cells::Missing, None),
        };
        Self { columns: wire.columns.iter().map(column).collect() }
    }

    /// A column that the batch lacks takes its value in `former`, or null.
    #[inline]
    pub fn write(&self, row: usize, former: &[Value<'_>], out: &mut Vec<u8>) -> Result<(), RowError> {
        write_header(out, self.columns.len());
        for (position, (cells, nulls)) in self.columns.iter().enumerate() {
            let value = match *cells {
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => Value::Null,
                Cells::Missing => former.get(position).copied().unwrap_or(Value::Null),
                Cells::Bits(code, all) => Value::Bits(code, all[row]),
                Cells::Booleans(all) => Value::Bits(Code::Boolean, all.value(row).into()),
                Cells::Bytes(code, offsets, all) => {
                    Value::Bytes(code, &all[offsets[row] as usize..offsets[row + 1] as usize])
                }
                Cells::Other(array, column) => {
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

fn direct<'a>(array: &'a dyn Array, column: &Column) -> Option<Cells<'a>> {
    let code = direct_code(&column.ty)?;
    Some(match code {
        Code::Int64 => {
            Cells::Bits(code, array.as_primitive_opt::<Int64Type>()?.values().inner().typed_data())
        }
        Code::Uint64 => Cells::Bits(code, array.as_primitive_opt::<UInt64Type>()?.values()),
        Code::Double => {
            Cells::Bits(code, array.as_primitive_opt::<Float64Type>()?.values().inner().typed_data())
        }
        Code::Boolean => Cells::Booleans(array.as_boolean_opt()?),
        _ => match array.as_string_opt::<i32>() {
            Some(text) => Cells::Bytes(code, text.value_offsets(), text.value_data()),
            None => {
                array.as_binary_opt().map(|it| Cells::Bytes(code, it.value_offsets(), it.value_data()))?
            }
        },
    })
}

fn write_node(out: &mut Vec<u8>, position: usize, node: &Node) {
    let value = match &node.value {
        yson::Value::Entity => Value::Null,
        &yson::Value::Bool(value) => Value::Bits(Code::Boolean, value.into()),
        &yson::Value::Int(value) => Value::Bits(Code::Int64, value.cast_unsigned()),
        &yson::Value::Uint(value) => Value::Bits(Code::Uint64, value),
        &yson::Value::Double(value) => Value::Bits(Code::Double, value.to_bits()),
        yson::Value::String(bytes) => Value::Bytes(Code::String, bytes),
        yson::Value::List(_) | yson::Value::Map(_) => Value::Bytes(Code::Composite, &yson::to_binary(node)),
    };
    write_value(out, position, value);
}
