//! Turns a column of tokens into an Arrow array.
//!
//! Each type has one tight loop for its usual spelling, and a slow path for the rest. A bad value is noted
//! and leaves a placeholder, so that columns keep one length until the bad rows are filtered out.

mod nested;
pub(super) mod number;
mod scalar;
mod string;

use arrow::array::{ArrayRef, NullBufferBuilder};
use flow_core::row::RowError;

use self::number::NumberStyle;
use super::plan::{ColumnPlan, Shape};
use super::token::{Form, Token, TokenColumn, column_of};

/// Decodes a column or a struct's member, and names it in the errors that it adds to `bad`.
pub(super) fn member<'t>(
    tokens: impl TokenColumn<'t>,
    plan: &ColumnPlan,
    numbers: NumberStyle,
    bad: &mut Vec<RowError>,
) -> ArrayRef {
    let known = bad.len();
    let array = values(tokens, plan, numbers, bad);
    let errors = bad.split_off(known);
    bad.extend(errors.into_iter().map(|error| error.in_column(plan.field.name())));
    array
}

/// Decodes a column and fails at its first bad value, for callers that set bad rows aside themselves.
pub(super) fn strictly(tokens: &[Token<'_>], plan: &ColumnPlan) -> Result<ArrayRef, RowError> {
    let mut bad = Vec::new();
    let array = member(column_of(tokens, 0, 1), plan, NumberStyle::default(), &mut bad);
    bad.into_iter().min_by_key(RowError::row).map_or(Ok(array), Err)
}

fn values<'t>(
    tokens: impl TokenColumn<'t>,
    plan: &ColumnPlan,
    numbers: NumberStyle,
    bad: &mut Vec<RowError>,
) -> ArrayRef {
    let decoder = ColumnDecoder { plan, numbers, nulls: NullBufferBuilder::new(tokens.len()), bad };
    match &plan.shape {
        Shape::Text | Shape::Bytes | Shape::Json | Shape::Yson => decoder.strings(tokens),
        Shape::List(item) | Shape::Dict(item) => decoder.lists(tokens, item),
        Shape::Struct(members, names) | Shape::Variant(members, names) => {
            decoder.structs(tokens, members, Some(names))
        }
        Shape::Tuple(members) => decoder.structs(tokens, members, None),
        _ => decoder.scalars(tokens),
    }
}

/// The state that the loops of all types share. Each row adds one entry to `nulls`.
struct ColumnDecoder<'d> {
    plan: &'d ColumnPlan,
    numbers: NumberStyle,
    nulls: NullBufferBuilder,
    bad: &'d mut Vec<RowError>,
}

impl ColumnDecoder<'_> {
    /// Lets a loop leave `nulls` alone for as long as values are usual.
    #[inline]
    fn note_present_before(&mut self, row: usize) {
        self.nulls.append_n_non_nulls(row - self.nulls.len());
    }

    fn null(&mut self, token: Token<'_>) {
        match token.form {
            _ if self.plan.field.is_nullable() => self.nulls.append_null(),
            Form::Masked => self.nulls.append_non_null(),
            _ => self.refuse(token, "only an Option field can be without a value"),
        }
    }

    #[cold]
    fn refuse(&mut self, token: Token<'_>, hint: &str) {
        self.note(self.nulls.len(), token, hint);
        self.nulls.append_non_null();
    }

    fn note(&mut self, row: usize, token: Token<'_>, hint: &str) {
        let joint = if hint.is_empty() { "" } else { ": " };
        let reason = format!("expected {}, found {}{joint}{hint}", self.plan.expected, token.describe());
        self.bad.push(RowError::new(reason).at_row(row));
    }
}

/// Whether trimmed text is one of the ways in which programs write a null. No text column asks.
fn spells_null(text: &[u8]) -> bool {
    const SPELLINGS: [&str; 10] = ["", "null", "na", "n/a", "#n/a", "\\n", "none", "nil", "nat", "<na>"];
    SPELLINGS.iter().any(|spelling| text.eq_ignore_ascii_case(spelling.as_bytes()))
}

/// Removes the spaces around the text, the non-breaking kind included.
fn trimmed(text: &[u8]) -> &[u8] {
    if text.is_ascii() {
        text.trim_ascii()
    } else {
        str::from_utf8(text).map_or(text, |text| text.trim().as_bytes())
    }
}
