//! Splits CSV into records and fields.
//!
//! A quote is special only at the start of a field, so that `5" disk` needs none around it. LF, CRLF and
//! CR all end a record. A quote that runs over lines to one with text after it is taken for a stray, so that
//! it spoils only its own line.
//!
//! PostgreSQL, MySQL, ClickHouse and Spark write backslash escapes. MySQL does not escape a CR inside a value, so with
//! escapes only LF and CRLF end a record.

use memchr::{memchr, memrchr2};

use crate::format::marks::Marks;
use crate::format::options::{CsvEscape, CsvQuote, TextOptions};
use crate::format::scan::{find, line_end};
use crate::format::token::{Form, Token};

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Whether a space may stand between the delimiter and an opening quote, as in `a, "b"`.
    pub is_spaced: bool,
    pub has_quotes: bool,
    pub has_escapes: bool,
}

impl Dialect {
    pub(super) fn new(delimiter: u8, is_spaced: bool, options: &TextOptions) -> Self {
        let (has_quotes, has_escapes) =
            (options.quote == CsvQuote::Double, options.escape == CsvEscape::Backslash);
        Self { delimiter, is_spaced, has_quotes, has_escapes }
    }

    /// Whether it is the text format of a database, where a backslash escapes outside quotes too and only `\N` is a
    /// null. Spark escapes only inside quotes, and writes a null as an empty field.
    pub(super) fn is_database_text(self) -> bool {
        self.has_escapes && (!self.has_quotes || self.delimiter == b'\t')
    }

    /// The bytes from `at` on that can end a field or a record, or open quotes.
    pub(super) fn marks(self, text: &[u8], at: usize) -> Marks<'_, 4> {
        let quote = if self.has_quotes { b'"' } else { self.delimiter };
        Marks::new(text, at, [self.delimiter, b'\n', b'\r', quote])
    }

    /// Whether the quote at `at`, which is outside quotes and not first in its record, starts a field.
    #[inline]
    fn opens(self, text: &[u8], at: usize) -> bool {
        text[at - 1] == self.delimiter || (self.is_spaced && text[..at].ends_with(&[self.delimiter, b' ']))
    }
}

pub(super) struct Splitter<'a> {
    text: &'a [u8],
    marks: Marks<'a, 4>,
    dialect: Dialect,
    /// Where the next record starts.
    pub at: usize,
}

pub(super) struct CsvRecord {
    pub fields: usize,
    /// Where the record ends, before its line break.
    pub end: usize,
    pub error: Option<QuoteError>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum QuoteError {
    /// The record is taken to be its first line.
    Unclosed,
    TextAfterQuote,
}

impl<'a> Splitter<'a> {
    #[inline]
    pub(super) fn new(text: &'a [u8], at: usize, dialect: Dialect) -> Self {
        Self { text, marks: dialect.marks(text, at), dialect, at }
    }

    /// Gives `visit` each field of the next record, with its number.
    pub(super) fn record(&mut self, visit: impl FnMut(usize, Token<'a>)) -> CsvRecord {
        if !self.dialect.has_escapes {
            return self.plain_record(visit);
        }
        let (record, next) = escaped_record(self.text, self.at, self.dialect, visit);
        self.at =
            next.unwrap_or_else(|| line_end(self.text, record.end).map_or(self.text.len(), |(_, next)| next));
        record
    }

    /// Does what [`Self::record`] does, for a dialect with no escapes.
    #[inline(always)]
    pub(super) fn plain_record(&mut self, mut visit: impl FnMut(usize, Token<'a>)) -> CsvRecord {
        let text = self.text;
        let (mut start, mut fields, mut error) = (self.at, 0, None);
        loop {
            let mut end = self.marks.next().unwrap_or(text.len());
            let mut token = Token { bytes: &text[start..end], form: Form::Bare };
            if text.get(end) == Some(&b'"') {
                let mut closed = None;
                if end == start || self.dialect.opens(text, end) {
                    let Some((closer, form)) = self.closing_quote() else { return self.unclosed(start) };
                    (token, closed) = (Token { bytes: &text[end + 1..closer], form }, Some(closer + 1));
                }
                end = self.marks.find(|&at| text[at] != b'"').unwrap_or(text.len());
                match closed {
                    Some(after) if text[after..end].iter().all(|&byte| byte == b' ') => {}
                    Some(after) if line_end(&text[..after], start).is_some() => return self.unclosed(start),
                    Some(_) => error = Some(QuoteError::TextAfterQuote),
                    None => token.bytes = &text[start..end],
                }
            }
            visit(fields, token);
            fields += 1;
            start = end + 1;
            match text.get(end) {
                Some(&byte) if byte == self.dialect.delimiter => continue,
                Some(b'\r') if text.get(start) == Some(&b'\n') => {
                    self.marks.next();
                    start += 1;
                }
                _ => {}
            }
            self.at = start.min(text.len());
            return CsvRecord { fields, end, error };
        }
    }

    #[inline(always)]
    fn closing_quote(&mut self) -> Option<(usize, Form)> {
        let (text, mut form) = (self.text, Form::Quoted);
        loop {
            let quote = self.marks.find(|&at| text[at] == b'"')?;
            if text.get(quote + 1) != Some(&b'"') {
                return Some((quote, form));
            }
            self.marks.next();
            form = Form::Doubled;
        }
    }

    #[inline(always)]
    fn unclosed(&mut self, quote: usize) -> CsvRecord {
        let (end, next) = line_end(self.text, quote).unwrap_or((self.text.len(), self.text.len()));
        self.at = next;
        self.marks.restart(next);
        CsvRecord { fields: 0, end, error: Some(QuoteError::Unclosed) }
    }
}

/// Where the last line break outside quotes ends. It looks only at quotes, so it is much cheaper than splitting.
pub(super) fn whole_records(text: &[u8], dialect: Dialect) -> usize {
    if dialect.has_escapes {
        let next = |&at: &usize| escaped_record(text, at, dialect, |_, _| {}).1;
        return std::iter::successors(Some(0), next).last().unwrap_or(0);
    }
    let last_break = |from: usize, to: usize| memrchr2(b'\n', b'\r', &text[from..to]).map(|at| from + at + 1);
    let Some(first) = memchr(b'"', text).filter(|_| dialect.has_quotes) else {
        return last_break(0, text.len()).unwrap_or(0);
    };
    let (mut cut, mut is_inside, mut closed) = (last_break(0, first).unwrap_or(0), false, 0);
    // The end of the first line break inside the open quotes.
    let mut inner_break = None;
    let mut marks = Marks::new(text, first, *b"\"\n\r");
    while let Some(at) = marks.next() {
        match (text[at], is_inside) {
            (b'"', true) => {
                (is_inside, closed) = (false, at + 1);
                let Some(next_line) = inner_break.take_if(|_| text.get(closed) != Some(&b'"')) else {
                    continue;
                };
                let follower = text[closed..].iter().find(|&&byte| byte != b' ');
                if follower.is_some_and(|byte| ![dialect.delimiter, b'\n', b'\r'].contains(byte)) {
                    (cut, closed) = (next_line, 0);
                    marks.restart(next_line);
                }
            }
            (b'"', false) => is_inside = at == closed || at == cut || dialect.opens(text, at),
            (_, false) => cut = at + 1,
            (_, true) => inner_break = inner_break.or_else(|| Some(line_end(text, at)?.1)),
        }
    }
    cut
}

/// Gives `visit` each field of the record at `start`, in a dialect with escapes. Also returns where the next
/// record starts, unless more text could change that.
fn escaped_record<'a>(
    text: &'a [u8],
    mut start: usize,
    dialect: Dialect,
    mut visit: impl FnMut(usize, Token<'a>),
) -> (CsvRecord, Option<usize>) {
    let (mut fields, mut error) = (0, None);
    let unclosed = |end| CsvRecord { fields: 0, end, error: Some(QuoteError::Unclosed) };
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
                error = Some(QuoteError::TextAfterQuote);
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
            return (CsvRecord { fields, end, error }, next);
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
