//! Spells the values of a column, for CSV and for JSON.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int64Type, UInt64Type,
};
use flow_core::schema::SimpleType;
use flow_core::time::{MICROS_PER_SECOND, SECONDS_PER_DAY};
use flow_core::yson::{self, Node};
use serde::de::IgnoredAny;

use super::json::any::write_node;
use super::json::write::{
    needs_escapes, write_bytes, write_float, write_hex, write_joined, write_signed, write_string,
    write_unsigned,
};
use super::plan::{ColumnPlan, Shape};

pub(super) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    pub values: Values<'a>,
}

pub(super) enum Values<'a> {
    Unsigned(&'a [u64]),
    Signed(ScalarBuffer<i64>),
    Bool(&'a BooleanBuffer),
    /// The flag says that all of it is UTF-8 that JSON need not escape.
    Strings(Strings<'a>, bool),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Instant(ScalarBuffer<i64>, SimpleType),
    Uuid(&'a FixedSizeBinaryArray),
    Decimal(&'a ArrayRef),
    Json(Strings<'a>),
    Yson(Vec<Node>),
    List(&'a [i32], Box<Cells<'a>>),
    /// A dict with text for keys.
    Object(&'a [i32], Box<[Cells<'a>; 2]>),
    /// The flag says that it is a variant, whose null members are left out.
    Struct(&'a [ColumnPlan], Vec<Cells<'a>>, bool),
    Tuple(Vec<Cells<'a>>),
    Null,
}

#[derive(Clone, Copy)]
pub(super) struct Strings<'a> {
    pub offsets: &'a [i32],
    pub bytes: &'a [u8],
}

impl<'a> Strings<'a> {
    fn of(array: &'a dyn Array) -> Option<Self> {
        if let Some(text) = array.as_string_opt::<i32>() {
            return Some(Self { offsets: text.value_offsets(), bytes: text.value_data() });
        }
        let bytes = array.as_binary_opt::<i32>()?;
        Some(Self { offsets: bytes.value_offsets(), bytes: bytes.value_data() })
    }

    #[inline]
    pub(super) fn get(self, row: usize) -> &'a [u8] {
        &self.bytes[range(self.offsets, row)]
    }

    /// The values, end to end.
    pub(super) fn all(self) -> &'a [u8] {
        &self.bytes[self.offsets[0] as usize..self.offsets[self.offsets.len() - 1] as usize]
    }
}

#[inline]
fn range(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// About how many bytes the batch's values take as text.
pub(super) fn likely_size(batch: &RecordBatch) -> usize {
    let strings = batch.columns().iter().filter_map(|array| Strings::of(array));
    strings.map(|strings| strings.all().len()).sum::<usize>()
        + batch.num_rows() * (batch.num_columns() * 12 + 2)
}

impl<'a> Cells<'a> {
    pub(super) fn of_batch(plans: &'a [ColumnPlan], batch: &'a RecordBatch) -> Result<Vec<Self>, String> {
        Self::of_members(plans, batch.columns(), None)
    }

    fn of_members(
        plans: &'a [ColumnPlan],
        arrays: &'a [ArrayRef],
        parent: Option<&NullBuffer>,
    ) -> Result<Vec<Self>, String> {
        if plans.len() != arrays.len() {
            return Err(format!("expected {} columns, found {}", plans.len(), arrays.len()));
        }
        plans.iter().zip(arrays).map(|(plan, array)| Self::new(plan, array, parent)).collect()
    }

    fn new(plan: &'a ColumnPlan, array: &'a ArrayRef, parent: Option<&NullBuffer>) -> Result<Self, String> {
        let (name, expected) = (plan.field.name(), plan.field.data_type());
        if !array.data_type().equals_datatype(expected) {
            return Err(format!("column `{name}`: expected {expected}, found {}", array.data_type()));
        }
        let nulls = NullBuffer::union(array.logical_nulls().as_ref(), parent);
        let strings = || Strings::of(array).expect("the type was checked");
        let signed = || {
            let wide = cast(array, &DataType::Int64).map_err(|error| error.to_string())?;
            Ok::<_, String>(wide.as_primitive::<Int64Type>().values().clone())
        };
        let members = |plans| Self::of_members(plans, array.as_struct().columns(), nulls.as_ref());
        let values = match &plan.shape {
            Shape::UnixTime | Shape::Integer(SimpleType::Uint64) => {
                Values::Unsigned(array.as_primitive::<UInt64Type>().values())
            }
            Shape::Integer(_) => Values::Signed(signed()?),
            Shape::Instant(ty) => Values::Instant(signed()?, *ty),
            Shape::Float => Values::Float(array.as_primitive::<Float32Type>().values()),
            Shape::Double => Values::Double(array.as_primitive::<Float64Type>().values()),
            Shape::Bool => Values::Bool(array.as_boolean().values()),
            Shape::Text => Values::Strings(strings(), !needs_escapes(strings().all())),
            Shape::Bytes => {
                Values::Strings(strings(), strings().all().is_ascii() && !needs_escapes(strings().all()))
            }
            Shape::Json => Values::Json(strings()),
            Shape::Yson => {
                let node = |row| match strings().get(row) {
                    [] => Ok(Node::default()),
                    bytes => {
                        yson::parse(bytes).map_err(|error| format!("column `{name}` is not YSON: {error}"))
                    }
                };
                Values::Yson((0..array.len()).map(node).collect::<Result<_, _>>()?)
            }
            Shape::Uuid => Values::Uuid(array.as_fixed_size_binary()),
            Shape::Null => Values::Null,
            Shape::Decimal { .. } => Values::Decimal(array),
            Shape::List(item) => {
                let list = array.as_list::<i32>();
                Values::List(list.value_offsets(), Box::new(Self::new(item, list.values(), None)?))
            }
            Shape::Dict(entry) => {
                let (map, Shape::Tuple(pair)) = (array.as_map(), &entry.shape) else {
                    unreachable!("see `Plan`")
                };
                let parts =
                    [Self::new(&pair[0], map.keys(), None)?, Self::new(&pair[1], map.values(), None)?];
                match pair[0].shape {
                    Shape::Text => Values::Object(map.value_offsets(), Box::new(parts)),
                    _ => {
                        let pairs = Self { nulls: None, values: Values::Tuple(parts.into()) };
                        Values::List(map.value_offsets(), Box::new(pairs))
                    }
                }
            }
            Shape::Struct(plans, _) => Values::Struct(plans, members(plans)?, false),
            Shape::Variant(plans, _) => Values::Struct(plans, members(plans)?, true),
            Shape::Tuple(plans) => Values::Tuple(members(plans)?),
        };
        Ok(Self { nulls, values })
    }

    #[inline]
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub(super) fn write_json(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            _ if self.is_null(row) => out.extend_from_slice(b"null"),
            Values::Strings(strings, true) => {
                out.push(b'"');
                out.extend_from_slice(strings.get(row));
                out.push(b'"');
            }
            Values::Strings(strings, false) => write_bytes(strings.get(row), out),
            _ => self.write_other(row, b"\"", out),
        }
    }

    /// Writes a value that is neither null nor a string. Times and the like go between `quote`s.
    #[inline(always)]
    pub(super) fn write_other(&self, row: usize, quote: &[u8], out: &mut Vec<u8>) {
        match &self.values {
            Values::Unsigned(values) => write_unsigned(values[row], out),
            Values::Signed(values) => write_signed(values[row], out),
            Values::Bool(values) => {
                // A copy of fixed length, with no branch on the value.
                let value = usize::from(values.value(row));
                out.extend_from_slice(&[*b"false", *b"true "][value]);
                out.truncate(out.len() - value);
            }
            _ => self.write_rare(row, quote, out),
        }
    }

    #[inline(never)]
    fn write_rare(&self, row: usize, quote: &[u8], out: &mut Vec<u8>) {
        match &self.values {
            Values::Float(values) => write_float(values[row], quote, out),
            Values::Double(values) => write_float(values[row], quote, out),
            Values::Instant(values, ty) => {
                out.extend_from_slice(quote);
                write_instant(values[row], *ty, out);
                out.extend_from_slice(quote);
            }
            Values::Uuid(values) => {
                out.extend_from_slice(quote);
                for part in [0..4, 4..6, 6..8, 8..10, 10..16] {
                    out.extend((part.start > 0).then_some(b'-'));
                    write_hex(&values.value(row)[part], out);
                }
                out.extend_from_slice(quote);
            }
            Values::Decimal(values) => out.extend(match values.as_primitive_opt::<Decimal128Type>() {
                Some(values) => values.value_as_string(row).into_bytes(),
                None => values.as_primitive::<Decimal256Type>().value_as_string(row).into_bytes(),
            }),
            // Text that is not JSON must not break out of its place.
            Values::Json(texts) if serde_json::from_slice::<IgnoredAny>(texts.get(row)).is_err() => {
                write_string(texts.get(row), out)
            }
            Values::Json(texts) => out.extend(texts.get(row).iter().filter(|byte| !b"\r\n".contains(byte))),
            Values::Yson(nodes) => write_node(&nodes[row], out),
            Values::List(offsets, items) => {
                write_joined(*b"[]", range(offsets, row), out, |item, out| items.write_json(item, out));
            }
            Values::Object(offsets, parts) => write_joined(*b"{}", range(offsets, row), out, |entry, out| {
                parts[0].write_json(entry, out);
                out.push(b':');
                parts[1].write_json(entry, out);
            }),
            Values::Struct(plans, members, is_variant) => {
                let members =
                    plans.iter().zip(members).filter(|(_, cells)| !(*is_variant && cells.is_null(row)));
                write_joined(*b"{}", members, out, |(plan, cells), out| {
                    write_string(plan.field.name().as_bytes(), out);
                    out.push(b':');
                    cells.write_json(row, out);
                });
            }
            Values::Tuple(members) => {
                write_joined(*b"[]", members, out, |cells, out| cells.write_json(row, out))
            }
            _ => out.extend_from_slice(b"null"),
        }
    }
}

/// Writes a value in the unit of its Arrow column as ISO 8601.
fn write_instant(value: i64, ty: SimpleType, out: &mut Vec<u8>) {
    let micros_per_day = SECONDS_PER_DAY * MICROS_PER_SECOND;
    let unit = ty.micros_per_unit().unwrap_or(1) / ty.arrow_scale();
    let per_day = micros_per_day / unit;
    let (year, month, day) = civil_date(value.div_euclid(per_day));
    let micros = value.rem_euclid(per_day) * unit;
    let (seconds, fraction) = (micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND);
    let mut write = |text: std::fmt::Arguments<'_>| out.write_fmt(text).expect("a vector takes any bytes");
    match year {
        0..=9999 => write(format_args!("{year:04}-{month:02}-{day:02}")),
        _ => write(format_args!("{year:+07}-{month:02}-{day:02}")),
    }
    if per_day > 1 {
        write(format_args!("T{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60));
        match fraction {
            0 => write(format_args!("Z")),
            _ => write(format_args!(".{fraction:06}Z")),
        }
    }
}

/// The year, month and day. YTsaurus' years run past those of date libraries.
fn civil_date(days_since_1970: i64) -> (i64, i64, i64) {
    // The calendar repeats every 400 years, and years start in March here, which puts the leap day last.
    const DAYS_PER_ERA: i64 = 146_097;
    let days = days_since_1970 + 719_468;
    let (era, day) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    (era * 400 + year + i64::from(month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1)
}
