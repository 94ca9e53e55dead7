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

pub(super) struct SchemaInference {
    /// The type that holds any value.
    any: ColumnType,
    /// Each column's name, and the types that hold all its values, best first. It has none while it is all nulls.
    columns: Vec<(String, Option<Vec<ColumnType>>)>,
    positions: HashMap<Vec<u8>, usize>,
}

impl SchemaInference {
    pub(super) fn new(any: ColumnType) -> Self {
        Self { any, columns: Vec::new(), positions: HashMap::default() }
    }

    /// `types` are the plain types that hold the value. A null fits any.
    pub(super) fn note(&mut self, key: &[u8], types: Option<Vec<ColumnType>>) {
        let position = *self.positions.entry(key.to_owned()).or_insert(self.columns.len());
        if position == self.columns.len() {
            self.columns.push((String::from_utf8_lossy(key).into_owned(), None));
        }
        match (&mut self.columns[position].1, types) {
            (Some(known), Some(types)) => known.retain(|ty| types.contains(ty)),
            (known @ None, types) => *known = types,
            (Some(_), None) => {}
        }
    }

    pub(super) fn into_schema(self) -> Schema {
        let column = |(name, types): (String, Option<Vec<ColumnType>>)| {
            let best = types.into_iter().flatten().next().unwrap_or_else(|| self.any.clone());
            Column::new(name, ColumnType::Optional(Box::new(best)))
        };
        Schema::new(self.columns.into_iter().map(column).collect())
    }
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
