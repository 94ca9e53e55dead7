//! CSV with backslash escapes, as PostgreSQL, MySQL, ClickHouse and Spark write it.
//!
//! MySQL does not escape a CR inside a value, so here only LF and CRLF end a record.

use super::split::{Dialect, Flaw, Record, line_end};
use crate::connector::format::hex_byte;
use crate::connector::format::scan::find;
use crate::connector::format::token::{Form, Token};

/// The line after the rows in a PostgreSQL dump.
pub(super) const END_OF_DATA: &[u8] = br"\.";

/// Gives `visit` each field of the record at `start`. Also returns where the next record starts, unless more text
/// could change that.
pub(super) fn record<'a>(
    text: &'a [u8],
    mut start: usize,
    dialect: Dialect,
    mut visit: impl FnMut(usize, Token<'a>),
) -> (Record, Option<usize>) {
    let (mut fields, mut flaw) = (0, None);
    let unclosed = |end| Record { fields: 0, end, flaw: Some(Flaw::Unclosed) };
    loop {
        let opener = start + usize::from(dialect.is_spaced && fields > 0 && text.get(start) == Some(&b' '));
        let (token, end, next) = if dialect.has_quotes && text.get(opener) == Some(&b'"') {
            let Some(closer) = closing_quote(text, opener + 1) else {
                return (unclosed(line_end(text, start).map_or(text.len(), |(end, _)| end)), None);
            };
            let (end, next) = field_end(text, closer + 1, dialect.delimiter, false);
            if text[closer + 1..end].trim_ascii() != b"" {
                // As without escapes, a stray quote spoils only its own line.
                if let Some((end, next)) = line_end(&text[..closer], start) {
                    return (unclosed(end), Some(next));
                }
                flaw = Some(Flaw::TextAfterQuote);
            }
            let bytes = &text[opener + 1..closer];
            let form =
                if find(bytes, 0, *b"\\\"").is_some() { Form::QuotedWithEscapes } else { Form::Quoted };
            (Token { bytes, form }, end, next)
        } else {
            let (end, next) = field_end(text, start, dialect.delimiter, dialect.is_database_text());
            (unquoted(&text[start..end], dialect), end, next)
        };
        visit(fields, token);
        fields += 1;
        if text.get(end) != Some(&dialect.delimiter) {
            return (Record { fields, end, flaw }, next);
        }
        start = end + 1;
    }
}

fn unquoted(bytes: &[u8], dialect: Dialect) -> Token<'_> {
    let form = match bytes {
        br"\N" => return Token::NULL,
        _ if !dialect.is_database_text() => Form::Bare,
        b"" => Form::Quoted,
        _ if bytes.contains(&b'\\') => Form::BareWithEscapes,
        _ => Form::Bare,
    };
    Token { bytes, form }
}

fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = find(text, at, *b"\\\"")?;
        if text[at] == b'"' && text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Where a field ends, and where the separator or line break after it does.
fn field_end(text: &[u8], mut at: usize, delimiter: u8, has_escapes: bool) -> (usize, Option<usize>) {
    while let Some(mark) = find(text, at, [delimiter, b'\n', b'\r', b'\\']) {
        match text[mark] {
            byte if byte == delimiter || byte == b'\n' => return (mark, Some(mark + 1)),
            b'\r' if text.get(mark + 1) == Some(&b'\n') => return (mark, Some(mark + 2)),
            b'\\' if has_escapes => at = mark + 2,
            _ => at = mark + 1,
        }
    }
    (text.len(), None)
}

/// `is_quoted` says that a doubled quote stands for one, too.
pub(in crate::connector::format) fn unescape(
    mut rest: &[u8],
    is_quoted: bool,
) -> Result<Vec<u8>, &'static str> {
    let mut text = Vec::with_capacity(rest.len());
    while let Some(at) = find(rest, 0, [b'\\', if is_quoted { b'"' } else { b'\\' }]) {
        text.extend_from_slice(&rest[..at]);
        let escape = &rest[at + 1..];
        let (byte, length) = match *escape.first().ok_or("it ends in a backslash that escapes nothing")? {
            b'b' => (8, 1),
            b't' => (b'\t', 1),
            b'n' => (b'\n', 1),
            b'v' => (11, 1),
            b'f' => (12, 1),
            b'r' => (b'\r', 1),
            b'Z' => (26, 1),
            // MySQL and ClickHouse write a NUL so whatever follows it, and no export starts an octal escape so.
            b'0' => (0, 1),
            b'1'..=b'7' => {
                let digits = escape.iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7'));
                digits.fold((0, 0), |(byte, length), digit| (byte << 3 | (digit - b'0'), length + 1))
            }
            b'x' => (hex_byte(&escape[1..]).ok_or("it has \\x without two hexadecimal digits")?, 3),
            itself => (itself, 1),
        };
        text.push(byte);
        rest = &escape[length..];
    }
    text.extend_from_slice(rest);
    Ok(text)
}
