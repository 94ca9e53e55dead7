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
use super::token::{Form, Token, Tokens, column_of};

/// A value that does not fit.
pub(super) struct BadValue {
    pub row: usize,
    /// The column, and the members inside it.
    path: Vec<String>,
    reason: String,
}

impl BadValue {
    pub(super) fn message(&self) -> String {
        format!("column `{}`: {}", self.path.join("."), self.reason)
    }
}

/// Decodes a column or a struct's member, whose name goes into the faults.
pub(super) fn member(
    tokens: Tokens<'_, '_>,
    plan: &ColumnPlan,
    numbers: NumberStyle,
    bad: &mut Vec<BadValue>,
) -> ArrayRef {
    let known = bad.len();
    let array = values(tokens, plan, numbers, bad);
    bad[known..].iter_mut().for_each(|bad| bad.path.insert(0, plan.field.name().clone()));
    array
}

/// For callers that set bad rows aside themselves.
pub(super) fn strictly(tokens: &[Token<'_>], plan: &ColumnPlan) -> Result<ArrayRef, RowError> {
    let mut bad = Vec::new();
    let array = member(column_of(tokens, 0, 1), plan, NumberStyle::default(), &mut bad);
    bad.iter()
        .min_by_key(|bad| bad.row)
        .map_or(Ok(array), |bad| Err(RowError::new(bad.message()).at_row(bad.row)))
}

fn values(
    tokens: Tokens<'_, '_>,
    plan: &ColumnPlan,
    numbers: NumberStyle,
    bad: &mut Vec<BadValue>,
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
    bad: &'d mut Vec<BadValue>,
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
        self.bad.push(BadValue { row, path: Vec::new(), reason });
    }
}

/// Whether trimmed text is one of the ways in which programs write a null. No text column asks.
fn spells_null(text: &[u8]) -> bool {
    const SPELLINGS: [&str; 10] = ["", "null", "na", "n/a", "#n/a", "\\n", "none", "nil", "nat", "<na>"];
    SPELLINGS.iter().any(|spelling| text.eq_ignore_ascii_case(spelling.as_bytes()))
}

/// Without the spaces around it, the non-breaking kind included.
fn trimmed(text: &[u8]) -> &[u8] {
    if text.is_ascii() {
        text.trim_ascii()
    } else {
        str::from_utf8(text).map_or(text, |text| text.trim().as_bytes())
    }
}
