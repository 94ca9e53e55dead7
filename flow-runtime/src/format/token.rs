//! One value of a record, found but not yet read.

use std::borrow::Cow;

pub(super) use flow_core::row::quoted;

use super::unescape::{unescape_csv, unescape_json};

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    /// The value as it is written, without its quotes.
    pub bytes: &'a [u8],
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// A CSV field with no quotes.
    Bare,
    Quoted,
    /// A quoted CSV field with doubled quotes inside.
    Doubled,
    /// A CSV field with backslash escapes, and with no quotes around it.
    BareWithEscapes,
    QuotedWithEscapes,
    /// A JSON number or boolean.
    Literal,
    String,
    /// A JSON string with backslashes.
    Escaped,
    /// A JSON array or object.
    Nested,
    Null,
    /// A key that its object lacks.
    Absent,
    /// A member of a value that is null or bad, so that nobody reads it.
    Masked,
}

impl<'a> Token<'a> {
    pub(super) const NULL: Self = Self { bytes: b"", form: Form::Null };
    pub(super) const ABSENT: Self = Self { bytes: b"", form: Form::Absent };
    pub(super) const MASKED: Self = Self { bytes: b"", form: Form::Masked };

    /// Returns the value with its escapes undone.
    pub(super) fn text(self) -> Result<Cow<'a, [u8]>, &'static str> {
        Ok(match self.form {
            Form::Escaped => Cow::Owned(unescape_json(self.bytes)?),
            Form::BareWithEscapes => Cow::Owned(unescape_csv(self.bytes, false)?),
            Form::QuotedWithEscapes => Cow::Owned(unescape_csv(self.bytes, true)?),
            Form::Doubled => {
                let (mut text, mut rest) = (Vec::with_capacity(self.bytes.len()), self.bytes);
                while let Some(quote) = memchr::memchr(b'"', rest) {
                    text.extend_from_slice(&rest[..=quote]);
                    rest = rest.get(quote + 2..).unwrap_or_default();
                }
                text.extend_from_slice(rest);
                Cow::Owned(text)
            }
            _ => Cow::Borrowed(self.bytes),
        })
    }

    pub(super) fn has_value(self) -> bool {
        !matches!(self.form, Form::Null | Form::Absent | Form::Masked)
    }

    pub(super) fn is_csv(self) -> bool {
        matches!(
            self.form,
            Form::Bare | Form::Quoted | Form::Doubled | Form::BareWithEscapes | Form::QuotedWithEscapes
        )
    }

    /// Says what was found, for a message.
    pub(super) fn describe(self) -> String {
        match self.form {
            Form::Null => "null".to_owned(),
            Form::Absent | Form::Masked => "no such key".to_owned(),
            Form::Bare if self.bytes.is_empty() => "an empty field".to_owned(),
            Form::Nested if self.bytes.starts_with(b"[") => "an array".to_owned(),
            Form::Nested => "an object".to_owned(),
            Form::Literal if self.bytes.len() < 60 => String::from_utf8_lossy(self.bytes).into_owned(),
            _ => quoted(&self.text().unwrap_or(Cow::Borrowed(self.bytes))),
        }
    }
}

/// The values of one column.
pub(super) trait TokenColumn<'a>: ExactSizeIterator<Item = Token<'a>> + Clone {}

impl<'a, T: ExactSizeIterator<Item = Token<'a>> + Clone> TokenColumn<'a> for T {}

/// One column of tokens that are stored row after row.
pub(super) fn column_of<'a>(rows: &[Token<'a>], column: usize, width: usize) -> impl TokenColumn<'a> {
    rows.get(column..).unwrap_or_default().iter().step_by(width).copied()
}

/// The first few names, for a message.
pub(super) fn listed(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(12).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// More about a bad value than what was expected and found. It may be empty.
pub(super) type Hint = Cow<'static, str>;

pub(super) const NO_HINT: Hint = Cow::Borrowed("");
