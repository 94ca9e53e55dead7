//! Finds where JSON values end. What a number or an escape means is left to whoever wants the value.

use flow_core::yson::MAX_DEPTH;

use crate::format::scan::find;
use crate::format::token::{Form, Token, quoted};

/// Why text is not the value that was wanted.
pub(crate) enum JsonError {
    /// The text ends inside it.
    Unfinished,
    Unexpected {
        at: usize,
        expected: &'static str,
    },
    TooDeep,
    /// It is valid JSON, but its keys do not fit the columns.
    Keys(String),
}

impl JsonError {
    pub(crate) fn reason(self, text: &[u8]) -> String {
        match self {
            Self::Unfinished => "the JSON stops short".to_owned(),
            Self::Unexpected { at, expected } => {
                let found = match text[at..].split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default() {
                    [] => "the end of the line".to_owned(),
                    rest => quoted(rest),
                };
                format!("not valid JSON: expected {expected}, found {found}")
            }
            Self::TooDeep => format!("values are nested deeper than the limit of {MAX_DEPTH}"),
            Self::Keys(reason) => reason,
        }
    }
}

#[cold]
pub(super) fn unexpected(text: &[u8], at: usize, expected: &'static str) -> JsonError {
    if at < text.len() { JsonError::Unexpected { at, expected } } else { JsonError::Unfinished }
}

#[inline]
pub(super) fn skip_spaces(text: &[u8], mut at: usize) -> usize {
    while matches!(text.get(at), Some(b' ' | b'\t' | b'\r' | b'\n')) {
        at += 1;
    }
    at
}

/// The value that starts at `at`, and its end.
#[inline(always)]
pub(super) fn value(text: &[u8], at: usize, depth: usize) -> Result<(Token<'_>, usize), JsonError> {
    match text.get(at) {
        Some(b'"') => string(text, at),
        Some(b'{' | b'[') => {
            let end = skip_nested(text, at, depth)?;
            Ok((Token { bytes: &text[at..end], form: Form::Nested }, end))
        }
        _ => literal(text, at),
    }
}

#[inline(never)]
fn skip_nested(text: &[u8], at: usize, depth: usize) -> Result<usize, JsonError> {
    parts(text, at, depth, &mut |_, _, _| {})
}

#[inline(always)]
fn string(text: &[u8], at: usize) -> Result<(Token<'_>, usize), JsonError> {
    let (mut from, mut form) = (at + 1, Form::String);
    loop {
        let stop = find(text, from, *b"\"\\\n").ok_or(JsonError::Unfinished)?;
        match text[stop] {
            b'"' => return Ok((Token { bytes: &text[at + 1..stop], form }, stop + 1)),
            b'\\' if text.get(stop + 1) != Some(&b'\n') => (from, form) = (stop + 2, Form::Escaped),
            _ => return Err(unexpected(text, stop, "a closing quote")),
        }
    }
}

#[inline(always)]
fn literal(text: &[u8], at: usize) -> Result<(Token<'_>, usize), JsonError> {
    let end = find(text, at, *b",}] \n\r\t\"").unwrap_or(text.len());
    let bytes = &text[at..end];
    match bytes {
        // Python's `json` module writes `NaN` and `Infinity`.
        [b'0'..=b'9' | b'-', ..] | b"true" | b"false" | b"NaN" | b"Infinity" => {
            Ok((Token { bytes, form: Form::Literal }, end))
        }
        b"null" => Ok((Token::NULL, end)),
        _ if end == text.len() => Err(JsonError::Unfinished),
        _ => Err(unexpected(text, at, "a value")),
    }
}

/// Whether what was taken for a number or a boolean, by its first byte, is one.
pub(crate) fn is_literal(bytes: &[u8]) -> bool {
    matches!(bytes, b"true" | b"false") || str::from_utf8(bytes).is_ok_and(|text| text.parse::<f64>().is_ok())
}

/// Walks the object or array at `at`, and returns its end. `visit` is given each key (absent in an array),
/// its value, and the bytes that the value takes.
pub(super) fn parts<'a>(
    text: &'a [u8],
    at: usize,
    depth: usize,
    visit: &mut dyn FnMut(Token<'a>, Token<'a>, std::ops::Range<usize>),
) -> Result<usize, JsonError> {
    if depth >= MAX_DEPTH {
        return Err(JsonError::TooDeep);
    }
    let (closer, after_part) = if text[at] == b'{' { (b'}', "`,` or `}`") } else { (b']', "`,` or `]`") };
    let mut at = skip_spaces(text, at + 1);
    if text.get(at) == Some(&closer) {
        return Ok(at + 1);
    }
    loop {
        let mut key = Token::ABSENT;
        if closer == b'}' {
            if text.get(at) != Some(&b'"') {
                return Err(unexpected(text, at, "a key in double quotes"));
            }
            (key, at) = string(text, at)?;
            at = skip_spaces(text, at);
            if text.get(at) != Some(&b':') {
                return Err(unexpected(text, at, "`:`"));
            }
            at = skip_spaces(text, at + 1);
        }
        let (part, end) = value(text, at, depth + 1)?;
        visit(key, part, at..end);
        at = skip_spaces(text, end);
        match text.get(at) {
            Some(b',') => at = skip_spaces(text, at + 1),
            Some(&byte) if byte == closer => return Ok(at + 1),
            _ => return Err(unexpected(text, at, after_part)),
        }
    }
}

/// Visits the keys and values of the object, or the items of the array, that `text` starts with.
pub(crate) fn for_each_part<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(Token<'a>, Token<'a>),
) -> Result<(), String> {
    parts(text, 0, 0, &mut |key, part, _| visit(key, part)).map(drop).map_err(|error| error.reason(text))
}

/// The one value that `text` holds.
pub(crate) fn whole_value(text: &[u8]) -> Result<Token<'_>, String> {
    let (token, end) = value(text, skip_spaces(text, 0), 0).map_err(|error| error.reason(text))?;
    check_nothing_follows(text, end).map(|()| token)
}

pub(super) fn check_nothing_follows(text: &[u8], end: usize) -> Result<(), String> {
    match skip_spaces(text, end) {
        at if at == text.len() => Ok(()),
        at => Err(unexpected(text, at, "nothing more").reason(text)),
    }
}
