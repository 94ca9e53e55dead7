//! Finds the header and the separator: the first line that, split some way, names the wanted columns.

use flow_core::schema::Schema;

use super::padding::Padding;
use super::split::{Dialect, QuoteError, Splitter};
use crate::format::options::can_separate;
use crate::format::request::{
    ColumnBinding, ColumnIndex, MAX_COLUMNS, ReadRequest, check_width, text_column,
};
use crate::format::scan::line_end;
use crate::format::syntax::TextStart;
use crate::setting::Setting;

/// How many lines may stand above the header.
const MAX_TITLE_LINES: usize = 100;

pub(super) struct Header {
    pub delimiter: u8,
    pub padding: Option<Padding>,
    /// The column names, without any empty ones at the end.
    pub names: Vec<Vec<u8>>,
    pub start: usize,
    /// Where the header ends, before its line break.
    pub end: usize,
    pub next: usize,
}

/// Returns `None` if more text is needed to decide.
pub(super) fn find(
    head: TextStart<'_>,
    usual: u8,
    wanted: &ReadRequest,
) -> Result<Option<(Header, ColumnBinding)>, String> {
    let (text, asked) = (head.bytes, wanted.options.delimiter);
    let names = wanted.schema.as_ref().filter(|schema| !schema.columns.is_empty()).map(ColumnIndex::of);
    let matches = |header: &Header| {
        names
            .as_ref()
            .map_or(0, |names| header.names.iter().filter(|name| names.find(name).is_some()).count())
    };
    let mut delimiters = asked.map_or_else(|| vec![usual, b',', b';', b'\t', b'|'], |asked| vec![asked]);
    let (mut at, mut lines, mut nearest) = (0, 0, None::<Header>);
    while at < text.len() && lines <= MAX_TITLE_LINES {
        let Some((end, next)) = line_end(text, at).or(head.ended.then_some((text.len(), text.len()))) else {
            break;
        };
        let start = std::mem::replace(&mut at, next);
        if let Some(declared) = declared_delimiter(&text[start..end]) {
            delimiters = vec![asked.unwrap_or(declared)];
            continue;
        }
        if text[start..end].iter().all(|byte| byte.is_ascii_whitespace() || delimiters.contains(byte)) {
            continue;
        }
        let readings: Option<Vec<_>> = delimiters
            .iter()
            .map(|&delimiter| split(head, start, Dialect::new(delimiter, true, &wanted.options)))
            .collect();
        let Some(readings) = readings else { return Ok(None) };
        // `max_by_key` takes the last of equals, so reversing makes the first delimiter win.
        let best = readings.into_iter().rev().max_by_key(|header| (matches(header), header.names.len()));
        let Some(header) = best else { break };
        check_width(header.names.len())?;
        if names.is_none() || (matches(&header) > 0 && bind_names(&header.names, wanted).is_ok()) {
            return bind(header, wanted).map(Some);
        }
        let rank = |header: &Header| (matches(header), header.names.len() > 1);
        if nearest.as_ref().is_none_or(|nearest| rank(&header) > rank(nearest)) {
            nearest = Some(header);
        }
        lines += 1;
    }
    // A writer that has paused after a line or two may have given only a title so far.
    let is_final = |nearest: &Header| {
        head.ended || lines > MAX_TITLE_LINES || (head.paused && (lines > 2 || matches(nearest) > 0))
    };
    let Some(nearest) = nearest.filter(is_final) else { return Ok(None) };
    let hint = match (matches(&nearest), &nearest.names[..]) {
        (_, names) if names.iter().any(|name| str::from_utf8(name).is_err()) => {
            format!("the header is not UTF-8, so name its encoding with {}: ", Setting::Encoding)
        }
        (0, [_]) => {
            format!("no header was found; if the separator is unusual, name it with {}: ", Setting::Delimiter)
        }
        (0, _) => "no header was found, and a CSV file needs one: ".to_owned(),
        _ => String::new(),
    };
    bind(nearest, wanted).map(Some).map_err(|reason| format!("{hint}{reason}"))
}

/// Reads Excel's `sep=;` line, which Excel may have quoted or padded with separators.
pub(super) fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let (key, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&delimiter, padding) = rest.split_first()?;
    let is_declaration = key.eq_ignore_ascii_case(b"sep=") && can_separate(delimiter);
    (is_declaration && padding.iter().all(|&byte| byte == delimiter || byte == b'"')).then_some(delimiter)
}

/// Returns `None` if the record may go on past the text that is at hand.
fn split(head: TextStart<'_>, start: usize, dialect: Dialect) -> Option<Header> {
    let (mut splitter, mut names) = (Splitter::new(head.bytes, start, dialect), Vec::new());
    let record = splitter.record(|index, token| {
        if index <= MAX_COLUMNS {
            names.push(token.text().unwrap_or_default().into_owned());
        }
    });
    // After a last CR there may yet be an LF.
    let may_go_on = match &head.bytes[record.end..] {
        _ if record.error == Some(QuoteError::Unclosed) => !head.paused,
        b"" | b"\r" => !head.ended,
        _ => false,
    };
    while record.fields <= MAX_COLUMNS && names.pop_if(|name| name.trim_ascii().is_empty()).is_some() {}
    let (delimiter, padding) =
        (dialect.delimiter, Padding::of_header(&head.bytes[start..record.end], dialect.delimiter));
    (!may_go_on).then_some(Header { delimiter, padding, names, start, end: record.end, next: splitter.at })
}

fn bind(header: Header, wanted: &ReadRequest) -> Result<(Header, ColumnBinding), String> {
    let own_name = |(index, name): (usize, &Vec<u8>)| {
        let name =
            header.padding.map_or(&name[..], |padding| padding.trim_name(name, index, header.names.len()));
        if name.is_empty() { format!("column{index}").into_bytes() } else { name.to_vec() }
    };
    let binding = match wanted.schema {
        Some(_) => bind_names(&header.names, wanted),
        None => bind_names(&header.names.iter().enumerate().map(own_name).collect::<Vec<_>>(), wanted),
    }?;
    Ok((header, binding))
}

fn bind_names(names: &[Vec<u8>], wanted: &ReadRequest) -> Result<ColumnBinding, String> {
    let schema = wanted.schema_or(|| {
        let columns =
            names.iter().map(|name| str::from_utf8(name).map(text_column)).collect::<Result<_, _>>();
        Ok(Schema::new(columns.map_err(|_| {
            format!("the header is not UTF-8, so name its encoding with {}", Setting::Encoding)
        })?))
    })?;
    wanted.bind(&schema, names)
}
