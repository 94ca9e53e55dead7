//! Columns for JSON and YSON rows that nobody has described.
//!
//! A column gets the first type that holds each of its first values exactly. A later value that this type would
//! change is refused.

use flow_core::row::RowError;
use flow_core::schema::{Column, ColumnType, Schema};
use foldhash::HashMap;

use super::decode::number::fits_double;
use super::plan::{ColumnPlan, Shape};
use super::token::{Form, Token, quoted};

/// The records that start within this many bytes decide.
pub(super) const SAMPLE: usize = 64 << 10;

/// Each value is given as its key and the plain types that hold it, best first. A null has `None`, and fits them all.
/// `any` is the type that holds any value.
pub(super) fn infer_schema(
    values: impl Iterator<Item = (impl AsRef<[u8]>, Option<Vec<ColumnType>>)>,
    any: ColumnType,
) -> Schema {
    // Each column's name, and the types that hold all its values. It has none while it is all nulls.
    let mut columns: Vec<(String, Option<Vec<ColumnType>>)> = Vec::new();
    let mut positions = HashMap::default();
    for (key, types) in values {
        let position = *positions.entry(key.as_ref().to_owned()).or_insert(columns.len());
        if position == columns.len() {
            columns.push((String::from_utf8_lossy(key.as_ref()).into_owned(), None));
        }
        match (&mut columns[position].1, types) {
            (Some(known), Some(types)) => known.retain(|ty| types.contains(ty)),
            (known @ None, types) => *known = types,
            (Some(_), None) => {}
        }
    }
    let columns = columns.into_iter().map(|(name, types)| {
        let best = types.into_iter().flatten().next().unwrap_or_else(|| any.clone());
        Column::new(name, ColumnType::Optional(Box::new(best)))
    });
    Schema::new(columns.collect())
}

pub(super) fn integer_types(value: i128) -> Vec<ColumnType> {
    let types = [
        (ColumnType::Int64, i64::try_from(value).is_ok()),
        (ColumnType::Uint64, u64::try_from(value).is_ok()),
        (ColumnType::Double, value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS),
    ];
    types.into_iter().filter_map(|(ty, holds)| holds.then_some(ty)).collect()
}

pub(super) fn json_types(value: Token<'_>) -> Option<Vec<ColumnType>> {
    Some(match (value.form, value.bytes) {
        (Form::Null, _) => return None,
        (Form::Nested, _) => Vec::new(),
        (Form::Literal, b"true" | b"false") => vec![ColumnType::Bool],
        (Form::Literal, number) => match String::from_utf8_lossy(number).parse() {
            Ok(integer) => integer_types(integer),
            Err(_) => fits_double(number).then_some(ColumnType::Double).into_iter().collect(),
        },
        _ => vec![ColumnType::Utf8],
    })
}

/// Whether reading a JSON value into a guessed column would make another value of it, as 7 of `"007"`.
#[inline]
pub(super) fn would_change(value: Token<'_>, plan: &ColumnPlan) -> bool {
    match (value.form, &plan.shape) {
        (_, Shape::Json) => false,
        (Form::String | Form::Escaped, shape) => !matches!(shape, Shape::Text),
        (Form::Literal, Shape::Bool) => !matches!(value.bytes, [b't' | b'f', ..]),
        (Form::Literal, Shape::Integer(_)) => !value.bytes.last().is_some_and(u8::is_ascii_digit),
        (Form::Literal, Shape::Double) => {
            matches!(value.bytes, [b't' | b'f', ..]) || !fits_double(value.bytes)
        }
        (form, _) => matches!(form, Form::Literal | Form::Nested),
    }
}

pub(super) fn unlike_first_rows(plan: &ColumnPlan, found: &str) -> RowError {
    let reason = format!(
        "expected {}, as in the first rows, found {found}: declare the stream's schema",
        plan.expected
    );
    RowError::new(reason).in_column(plan.field.name())
}

/// Passing over the key would lose data that was to be kept whole.
pub(super) fn unknown_key(key: &[u8]) -> String {
    format!(
        "the key {} is in none of the first rows, which gave the columns: declare the stream's schema",
        quoted(key)
    )
}
