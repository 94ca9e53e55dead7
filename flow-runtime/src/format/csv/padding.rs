//! Separators such as `, ` and ` | `.
//!
//! Text is never trimmed, so a space belongs to the separator only if it stands at every separator of both
//! the header and the row.

use super::split::{Dialect, Splitter};
use crate::format::token::{Form, Token};

/// A space after the delimiter, and perhaps one before it.
#[derive(Clone, Copy)]
pub(super) struct Padding {
    is_before_too: bool,
}

impl Padding {
    pub(super) fn of_header(line: &[u8], delimiter: u8) -> Option<Self> {
        let names: Vec<_> = line.split(|&byte| byte == delimiter).collect();
        let is_after = names.len() > 1 && names[1..].iter().all(|name| name.starts_with(b" "));
        is_after.then(|| Self { is_before_too: names.iter().rev().skip(1).all(|name| name.ends_with(b" ")) })
    }

    /// A name that stood in quotes has no padding to lose.
    pub(super) fn trim_name(self, name: &[u8], field: usize, fields: usize) -> &[u8] {
        self.without(Token { bytes: name, form: Form::Bare }, field, fields).unwrap_or(name)
    }

    /// `columns` says where in `row` each field of the line went.
    #[inline(never)]
    pub(super) fn remove(
        self,
        line: &[u8],
        dialect: Dialect,
        columns: &[Option<usize>],
        row: &mut [Token<'_>],
    ) {
        let mut is_padded = true;
        Splitter::new(line, 0, dialect).record(|field, token| {
            is_padded &= self.without(token, field, columns.len()).is_some();
        });
        for (field, column) in columns.iter().enumerate().filter(|_| is_padded) {
            if let Some(token) = column.map(|column| &mut row[column]) {
                token.bytes = self.without(*token, field, columns.len()).unwrap_or(token.bytes);
            }
        }
    }

    /// Returns the field without its padding, or `None` if it has none.
    fn without<'a>(self, token: Token<'a>, field: usize, fields: usize) -> Option<&'a [u8]> {
        let mut text = token.bytes;
        if token.form == Form::Bare && !text.is_empty() && field > 0 {
            text = text.strip_prefix(b" ")?;
        }
        if token.form == Form::Bare && !text.is_empty() && self.is_before_too && field + 1 < fields {
            text = text.strip_suffix(b" ")?;
        }
        Some(text)
    }
}
