//! Arrow batches as the rows of a binary `COPY`, in the types of the table's columns.
//!
//! A value is kept exactly or refused. The server would round some silently, so those are checked here.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{self, DataType, Decimal256Type, Field, Float64Type, Int64Type, TimeUnit, UInt64Type};
use flow_core::schema::{Schema, SimpleType};
use flow_core::time::MICROS_PER_SECOND;
use tokio_postgres::types::{Kind, Type};

use super::numeric;
use super::table::TableColumn;
use crate::connector::BoxError;
use crate::format::json::print::JsonPrinter;

pub(super) const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const COPY_TRAILER: &[u8] = b"\xff\xff";

/// The server counts from 2000.
const EPOCH_DAYS: i64 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS * 86_400_000_000;
const JSONB_VERSION: u8 = 1;

/// Appends the value of a row that has one, or says why the column cannot hold it.
type WriteValue<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), String> + 'a>;

/// A row that cannot be written, counted from the start of its transaction.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(super) struct RefusedRow {
    pub row: u64,
    pub reason: String,
}

/// `columns` has the table's column for each of the batch's, and `first` rows come before the batch. If `is_numbered`,
/// each row ends with its number.
pub(super) fn encode(
    batch: &RecordBatch,
    columns: &[TableColumn],
    first: u64,
    is_numbered: bool,
    out: &mut Vec<u8>,
) -> Result<(), BoxError> {
    let mut writers = Vec::new();
    for ((field, array), column) in batch.schema_ref().fields().iter().zip(batch.columns()).zip(columns) {
        let writer = ColumnWriter::new(field, array, &column.ty, column.modifier)?;
        writers.push(writer.ok_or_else(|| mismatch(field, column))?);
    }
    let count = ((writers.len() + usize::from(is_numbered)) as u16).to_be_bytes();
    for (row, number) in (0..batch.num_rows()).zip(first..) {
        out.extend_from_slice(&count);
        for (writer, column) in writers.iter().zip(columns) {
            let refused =
                |reason| RefusedRow { row: number, reason: format!("column `{}`: {reason}", column.name) };
            writer.write(row, out).map_err(refused)?;
        }
        if is_numbered {
            out.extend_from_slice(&8_i32.to_be_bytes());
            out.extend_from_slice(&number.to_be_bytes());
        }
    }
    Ok(())
}

fn mismatch(field: &Field, column: &TableColumn) -> String {
    let own = schema_of(field).map(|schema| schema.columns[0].ty.required().to_string()).unwrap_or_default();
    let theirs = match column.ty.kind() {
        Kind::Array(item) => format!("{}[]", item.name()),
        _ => column.ty.name().to_owned(),
    };
    format!(
        "the column `{}` is {theirs}, which cannot hold {own} exactly; change the type of either",
        column.name
    )
}

fn schema_of(field: &Field) -> Result<Schema, BoxError> {
    Ok(Schema::from_arrow(&datatypes::Schema::new(vec![field.clone().with_name("")]))?)
}

struct ColumnWriter<'a> {
    nulls: Option<NullBuffer>,
    write_value: WriteValue<'a>,
}

impl<'a> ColumnWriter<'a> {
    /// `None` if the types do not go together.
    fn new(
        field: &'a Field,
        array: &'a ArrayRef,
        ty: &Type,
        modifier: i32,
    ) -> Result<Option<Self>, BoxError> {
        let signed =
            || cast(array, &DataType::Int64).map(|it| it.as_primitive::<Int64Type>().values().clone());
        let is_json = matches!(*ty, Type::JSON | Type::JSONB);
        let write_value = match (array.data_type(), ty.kind()) {
            (DataType::Null, _) => boxed(|_, _| Ok(())),
            (DataType::Utf8, _) => {
                let text = array.as_string::<i32>();
                strings(|row| text.value(row).as_bytes(), ty, modifier)
            }
            _ if is_json => as_json(field, array, ty)?,
            (DataType::Binary, _) if SimpleType::of_field(field) == Some(SimpleType::String) => {
                let bytes = array.as_binary::<i32>();
                strings(|row| bytes.value(row), ty, modifier)
            }
            (DataType::FixedSizeBinary(16), _) if *ty == Type::UUID => {
                let uuids = array.as_fixed_size_binary();
                boxed(|row, out| put(uuids.value(row), out))
            }
            (DataType::Boolean, _) if *ty == Type::BOOL => {
                let flags = array.as_boolean();
                boxed(|row, out| put(&[flags.value(row).into()], out))
            }
            (DataType::UInt64, _) if is_timestamp(ty) && schema_of(field)?.columns[0].unix_time => {
                let seconds = array.as_primitive::<UInt64Type>().values().iter();
                let seconds = seconds.map(|&it| it.try_into().unwrap_or(i64::MAX)).collect();
                instants(seconds, MICROS_PER_SECOND, modifier)
            }
            (DataType::UInt64, _) => {
                integers(array.as_primitive::<UInt64Type>().values().clone(), ty, modifier)
            }
            (other, _) if other.is_integer() => integers(signed()?, ty, modifier),
            (DataType::Float32 | DataType::Float64, _) => {
                floats(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone(), ty)
            }
            (&(DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale)), _) => {
                decimals(cast(array, &DataType::Decimal256(precision, scale))?, scale, ty, modifier)
            }
            (DataType::Date32, _) if *ty == Type::DATE => {
                let days = signed()?;
                boxed(move |row, out| put(&((days[row] - EPOCH_DAYS) as i32).to_be_bytes(), out))
            }
            (DataType::Timestamp(unit, _), _) if is_timestamp(ty) => {
                instants(signed()?, if *unit == TimeUnit::Millisecond { 1000 } else { 1 }, modifier)
            }
            // Days and months follow the microseconds.
            (DataType::Duration(_), _) if *ty == Type::INTERVAL && modifier < 0 => {
                let micros = signed()?;
                boxed(move |row, out| put([micros[row].to_be_bytes(), [0; 8]].as_flattened(), out))
            }
            (DataType::List(item), Kind::Array(item_ty)) => {
                let list = array.as_list::<i32>();
                let items = Self::new(item, list.values(), item_ty, modifier)?;
                items.and_then(|items| items.in_arrays(list.value_offsets(), item_ty.oid()))
            }
            _ => None,
        };
        Ok(write_value.map(|write_value| Self { nulls: array.logical_nulls(), write_value }))
    }

    /// Appends the value's length and the value.
    #[inline]
    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(&(-1_i32).to_be_bytes());
        if self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            let start = out.len();
            (self.write_value)(row, out)?;
            let length = i32::try_from(out.len() - start).map_err(|_| "the value is too long")?;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
        Ok(())
    }

    fn in_arrays(self, offsets: &'a [i32], item_oid: u32) -> Option<WriteValue<'a>> {
        boxed(move |row, out| {
            let mut items = offsets[row] as usize..offsets[row + 1] as usize;
            // One dimension, a flag that the server works out itself, the items' type, their number, the first index.
            out.extend_from_slice(
                [1, 0, item_oid, items.len() as u32, 1].map(u32::to_be_bytes).as_flattened(),
            );
            items.try_for_each(|item| self.write(item, out))
        })
    }
}

fn boxed<'a>(write: impl Fn(usize, &mut Vec<u8>) -> Result<(), String> + 'a) -> Option<WriteValue<'a>> {
    Some(Box::new(write))
}

#[inline]
fn put(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    out.extend_from_slice(bytes);
    Ok(())
}

fn is_timestamp(ty: &Type) -> bool {
    matches!(*ty, Type::TIMESTAMP | Type::TIMESTAMPTZ)
}

fn integers<'a, T>(values: ScalarBuffer<T>, ty: &Type, modifier: i32) -> Option<WriteValue<'a>>
where
    T: datatypes::ArrowNativeType + Into<i128>,
{
    let (name, value) = (ty.name().to_owned(), move |row: usize| -> i128 { values[row].into() });
    let unfit = move |value: i128| format!("{name} cannot hold {value}; make the column numeric");
    match *ty {
        Type::INT2 => boxed(move |row, out| {
            put(&i16::try_from(value(row)).map_err(|_| unfit(value(row)))?.to_be_bytes(), out)
        }),
        Type::INT4 => boxed(move |row, out| {
            put(&i32::try_from(value(row)).map_err(|_| unfit(value(row)))?.to_be_bytes(), out)
        }),
        Type::INT8 => boxed(move |row, out| {
            put(&i64::try_from(value(row)).map_err(|_| unfit(value(row)))?.to_be_bytes(), out)
        }),
        Type::FLOAT8 => boxed(move |row, out| match value(row) {
            value if value as f64 as i128 == value => put(&(value as f64).to_be_bytes(), out),
            value => Err(unfit(value)),
        }),
        Type::NUMERIC if numeric::kept_scale(modifier).is_none_or(|scale| scale >= 0) => {
            boxed(move |row, out| {
                numeric::write_integer(value(row) < 0, value(row).unsigned_abs() as u64, out);
                Ok(())
            })
        }
        _ => None,
    }
}

fn floats<'a>(values: ScalarBuffer<f64>, ty: &Type) -> Option<WriteValue<'a>> {
    match *ty {
        Type::FLOAT8 => boxed(move |row, out| put(&values[row].to_be_bytes(), out)),
        Type::FLOAT4 => boxed(move |row, out| match values[row] {
            value if value.is_nan() || f64::from(value as f32) == value => {
                put(&(value as f32).to_be_bytes(), out)
            }
            value => Err(format!("real would round {value:?}; make the column double precision")),
        }),
        _ => None,
    }
}

fn decimals<'a>(array: ArrayRef, scale: i8, ty: &Type, modifier: i32) -> Option<WriteValue<'a>> {
    let values = array.as_primitive::<Decimal256Type>().values().clone();
    let fits = *ty == Type::NUMERIC && numeric::kept_scale(modifier).is_none_or(|kept| kept >= scale.into());
    let scale = usize::try_from(scale).ok().filter(|_| fits)?;
    boxed(move |row, out| {
        let digits = values[row].wrapping_abs().to_string();
        numeric::write_decimal(values[row].is_negative(), digits.as_bytes(), scale, out);
        Ok(())
    })
}

/// The modifier is the number of digits that the column keeps of a second.
fn instants<'a>(values: ScalarBuffer<i64>, micros_per_unit: i64, modifier: i32) -> Option<WriteValue<'a>> {
    let step = u32::try_from(modifier).map_or(1, |digits| 10_i64.pow(6 - digits.min(6)));
    boxed(move |row, out| {
        match values[row].checked_mul(micros_per_unit).and_then(|micros| micros.checked_sub(EPOCH_MICROS)) {
            Some(micros) if step == 1 || micros % step == 0 => put(&micros.to_be_bytes(), out),
            Some(_) => {
                Err(format!("the column keeps {modifier} digits of a second, which would round the time"))
            }
            None => Err("the time is out of range".to_owned()),
        }
    })
}

fn strings<'a>(value: impl Fn(usize) -> &'a [u8] + 'a, ty: &Type, modifier: i32) -> Option<WriteValue<'a>> {
    let is_text = matches!(*ty, Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::JSON | Type::JSONB)
        || matches!(ty.kind(), Kind::Enum(_))
        || ty.name() == "citext";
    let (is_jsonb, longest) = (*ty == Type::JSONB, usize::try_from(modifier - 4).unwrap_or(usize::MAX));
    match *ty {
        Type::BYTEA => boxed(move |row, out| put(value(row), out)),
        Type::UUID => boxed(move |row, out| put(&uuid(value(row)).ok_or("the text is no UUID")?, out)),
        _ if is_text => boxed(move |row, out| match value(row) {
            text if memchr::memchr(0, text).is_some() => {
                Err("PostgreSQL's text cannot hold a NUL character; remove it, or make the column bytea"
                    .to_owned())
            }
            text if text.len() > longest && String::from_utf8_lossy(text).chars().count() > longest => {
                Err(format!("the text is too long for the column's {longest} characters"))
            }
            text => {
                out.extend(is_jsonb.then_some(JSONB_VERSION));
                put(text, out)
            }
        }),
        _ => None,
    }
}

fn uuid(text: &[u8]) -> Option<[u8; 16]> {
    let digits = str::from_utf8(text).ok()?.replace('-', "");
    let is_whole = digits.len() == 32 && !digits.starts_with('+');
    u128::from_str_radix(&digits, 16).ok().filter(|_| is_whole).map(u128::to_be_bytes)
}

/// Values are spelled as in a JSON Lines file, as the one member of an object whose brackets are then left out.
fn as_json<'a>(field: &Field, array: &ArrayRef, ty: &Type) -> Result<Option<WriteValue<'a>>, BoxError> {
    let (schema, is_jsonb) = (schema_of(field)?, *ty == Type::JSONB);
    let alone = datatypes::Schema::new(vec![field.clone().with_name("")]);
    let (printer, batch) =
        (JsonPrinter::new(&schema), RecordBatch::try_new(Arc::new(alone), vec![array.clone()])?);
    let (rows, mut text, mut ends) = (printer.rows(&batch)?, Vec::new(), vec![0]);
    for row in 0..array.len() {
        rows.write(row, &mut text);
        ends.push(text.len());
    }
    Ok(boxed(move |row, out| {
        out.extend(is_jsonb.then_some(JSONB_VERSION));
        put(&text[ends[row] + r#"{"":"#.len()..ends[row + 1] - 1], out)
    }))
}
