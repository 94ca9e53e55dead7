//! CSV and TSV, which differ only in the separator that is tried first.

mod bare;
mod fields;
mod header;
mod padding;
pub(super) mod print;
mod split;

use std::sync::Arc;

use self::bare::BareSplitter;
use self::padding::Padding;
use self::split::{CsvRecord, Dialect, QuoteError, Splitter, whole_records};
use super::records::{RecordLayout, TokenBuffer};
use super::request::{ColumnSource, ReadRequest};
use super::scan::without_mark;
use super::syntax::{FatalRecord, OpenSyntax, ParsedBatch, Syntax, TextStart};
use super::token::{Token, quoted};
use crate::setting::Setting;

/// Ends a DOS file.
const CONTROL_Z: u8 = 0x1a;

/// The line after the rows in a PostgreSQL dump.
const END_OF_DATA: &[u8] = br"\.";

const REORDERED: &str =
    "this is the header again, with its columns in another order: give the parts as separate files";

struct CsvSyntax {
    table: RecordLayout,
    dialect: Dialect,
    padding: Option<Padding>,
    /// For each field of a record, the column that it fills, if it is wanted.
    columns: Vec<Option<usize>>,
    /// For each column, the field that fills it, if every one has a field.
    fields: Option<Vec<usize>>,
    /// The header's names, unless a row could look the same.
    header: Option<Vec<Vec<u8>>>,
    /// The lengths of lines that could be a header: with no quotes, as written, and with all quoted.
    header_lengths: [usize; 3],
    /// For each byte, whether a header line could start with it, whatever the order of the names.
    header_starts: [bool; 256],
    /// Whether a record of empty fields is a row. If not, it is an empty row of a spreadsheet.
    takes_empty_rows: bool,
    /// Whether a CR can be the first half of a line break.
    has_line_feeds: bool,
}

pub(super) fn open(
    head: TextStart<'_>,
    usual: u8,
    wanted: &ReadRequest,
) -> Result<Option<OpenSyntax>, String> {
    let Some((header, binding)) = header::find(head, usual, wanted)? else { return Ok(None) };
    let table = RecordLayout::new(&binding.schema, wanted);
    let mut columns = vec![None; header.names.len()];
    for (column, source) in binding.sources.iter().enumerate() {
        if let ColumnSource::Field(field) = source {
            columns[*field] = Some(column);
        }
    }
    let plans = || columns.iter().flatten().map(|&column| &table.plans[column]);
    let is_list_of_words = columns.len() == 1 && plans().all(|plan| plan.is_string());
    let bare = header.names.iter().map(|name| name.len() + 1).sum::<usize>().saturating_sub(1);
    let dialect = Dialect::new(header.delimiter, header.padding.is_some(), &wanted.options);
    let syntax = CsvSyntax {
        dialect,
        padding: header.padding,
        header_lengths: [bare, header.end - header.start, bare + 2 * header.names.len()],
        header_starts: std::array::from_fn(|byte| {
            byte as u8 == b'"' || header.names.iter().any(|name| name.first() == Some(&(byte as u8)))
        }),
        header: (!is_list_of_words).then_some(header.names),
        takes_empty_rows: dialect.is_database_text() || plans().all(|plan| plan.field.is_nullable()),
        has_line_feeds: &head.bytes[header.end..header.next] != b"\r",
        fields: (binding.sources.iter())
            .map(|source| if let ColumnSource::Field(field) = source { Some(*field) } else { None })
            .collect(),
        columns,
        table,
    };
    let mut titles = head.bytes[..header.start].split(|byte| b"\r\n".contains(byte));
    if let Some(line) = titles.find(|line| syntax.looks_like_row(line)) {
        return Err(format!(
            "{} stands above the header and reads as a row: move the header to the top, or remove the line if it is a title",
            quoted(line)
        ));
    }
    Ok(Some((Arc::new(syntax), header.next)))
}

impl CsvSyntax {
    /// Sorting a file, or adding rows at its top, leaves rows where a title could be.
    fn looks_like_row(&self, line: &[u8]) -> bool {
        let mut filled = 0;
        Splitter::new(line, 0, self.dialect)
            .record(|_, token| filled += usize::from(!token.bytes.trim_ascii().is_empty()));
        filled >= 2 && self.decode(line).is_ok_and(|runs| runs.iter().any(|run| run.batch.num_rows() > 0))
    }

    fn is_empty_line_a_row(&self) -> bool {
        self.takes_empty_rows && self.columns.len() <= 1
    }

    /// A quick test that spares nearly every row the closer looks below.
    #[inline(always)]
    fn looks_usual(&self, line: &[u8]) -> bool {
        let Some(&first) = line.first() else { return false };
        let could_be_header =
            self.header_starts[usize::from(first)] & self.header_lengths.contains(&line.len());
        let could_be_padding = first <= b' ' || first == self.dialect.delimiter || first == 0xef;
        !(could_be_header || could_be_padding || line.starts_with(b"sep="))
    }

    /// Whether the line holds the header's names, and if so, whether in their order.
    #[inline(never)]
    fn repeats_header(&self, line: &[u8]) -> Option<bool> {
        let header = self.header.as_ref()?;
        let line = without_mark(line);
        let unquoted = line.strip_prefix(b"\"").unwrap_or(line);
        let first =
            unquoted.split(|&byte| byte == self.dialect.delimiter || byte == b'"').next().unwrap_or_default();
        if !self.header_lengths.contains(&line.len()) || !header.iter().any(|name| name.starts_with(first)) {
            return None;
        }
        let mut names = Vec::new();
        Splitter::new(line, 0, self.dialect).record(|_, token| names.push(token.text().unwrap_or_default()));
        while names.pop_if(|name| name.trim_ascii().is_empty()).is_some() {}
        if names.len() != header.len() {
            return None;
        }
        let is_in_order = names.iter().map(|name| &name[..]).eq(header);
        let mut known: Vec<_> = header.iter().map(|name| &name[..]).collect();
        known.sort_unstable();
        names.sort_unstable();
        names.iter().map(|name| &name[..]).eq(known).then_some(is_in_order)
    }

    /// Whether a record is an empty row, or what concatenating files leaves between their rows.
    #[inline(never)]
    fn is_no_row(&self, line: &[u8], record: &CsvRecord) -> bool {
        let is_padding =
            |byte: &u8| *byte == self.dialect.delimiter || matches!(*byte, b' ' | b'\t' | CONTROL_Z);
        let is_whole = record.fields >= self.columns.len();
        match without_mark(line) {
            [] | [CONTROL_Z] => !(self.takes_empty_rows && is_whole && line.is_empty()),
            // In a file with one text column, a line of spaces is a value.
            _ if self.header.is_none() => false,
            line if line.iter().all(is_padding) => !(self.takes_empty_rows && is_whole),
            line => header::declared_delimiter(line).is_some(),
        }
    }

    /// Decodes the records at the start of the text that need no closer look. In most files that is all of them.
    fn read_bare(&self, text: &[u8]) -> Vec<ParsedBatch> {
        let (Some(fields), None) = (&self.fields, self.padding) else { return Vec::new() };
        let (mut splitter, mut batches) =
            (BareSplitter::new(text, self.dialect, self.columns.len()), Vec::new());
        while let Some(records) = splitter.next(|line| self.looks_usual(line)) {
            let tokens = |column: usize| records.column(fields[column]);
            let parsed = self.table.batch(tokens, records.spans(), Vec::new(), records.end());
            if self.table.stops_after(batches.push_mut(parsed)) {
                break;
            }
        }
        batches
    }

    /// Decodes the records from `start` on. It is compiled twice, so that files with no escapes pay nothing for them.
    fn read<'a, const HAS_ESCAPES: bool>(
        &'a self,
        text: &'a [u8],
        start: usize,
    ) -> Result<Vec<ParsedBatch>, FatalRecord> {
        let mut records = TokenBuffer::new(&self.table, text.len() - start);
        let mut splitter = Splitter::new(text, start, self.dialect);
        while splitter.at < text.len() && !records.is_stopped() {
            let (start, row, mut has_excess) = (splitter.at, records.begin(), false);
            let visit = |field: usize, token: Token<'a>| match self.columns.get(field) {
                Some(Some(column)) => row[*column] = token,
                Some(None) => {}
                None => has_excess |= !token.bytes.trim_ascii().is_empty(),
            };
            let record = if HAS_ESCAPES { splitter.record(visit) } else { splitter.plain_record(visit) };
            let line = &text[start..record.end];
            if HAS_ESCAPES && line == END_OF_DATA && self.dialect.is_database_text() {
                records.skip(start);
                continue;
            }
            let is_well_formed = record.fields >= self.columns.len() && !has_excess && record.error.is_none();
            if !(is_well_formed && self.looks_usual(line)) {
                let is_skipped = match self.repeats_header(line) {
                    Some(true) => true,
                    Some(false) => return Err(FatalRecord { at: start, reason: REORDERED.to_owned() }),
                    None => self.is_no_row(line, &record),
                };
                if is_skipped {
                    records.skip(start);
                    continue;
                }
            }
            if let Some(padding) = self.padding {
                padding.remove(line, self.dialect, &self.columns, row);
            }
            match is_well_formed {
                true => records.accept(start..splitter.at),
                false => records.refuse(start..splitter.at, self.explain(&record)),
            }
        }
        Ok(records.finish(splitter.at))
    }

    #[cold]
    fn explain(&self, record: &CsvRecord) -> String {
        let (expected, found) = (self.columns.len(), record.fields);
        let no_quotes = || Setting::Quote.chosen("none", "CsvQuote::None");
        match record.error {
            Some(QuoteError::Unclosed) => {
                format!("a quote is never closed; if the file has no quoting, pass {}", no_quotes())
            }
            Some(QuoteError::TextAfterQuote) => format!(
                "text follows a closing quote; inside a quoted field, write each quote twice, or pass {} if \
                 the file has \\\" for a quote, or {} if it has no quoting",
                Setting::Escape.chosen("backslash", "CsvEscape::Backslash"),
                no_quotes()
            ),
            None if found < expected => {
                format!("expected {expected} fields, as in the header, found {found}")
            }
            None => format!(
                "expected {expected} fields, as in the header, found {found}; put quotes around a value that has {:?} in it",
                char::from(self.dialect.delimiter)
            ),
        }
    }
}

impl Syntax for CsvSyntax {
    fn cut(&self, text: &[u8], ended: bool) -> Result<usize, String> {
        let sure = text
            .strip_suffix(b"\r")
            .filter(|_| self.has_line_feeds || self.is_empty_line_a_row())
            .unwrap_or(text);
        Ok(if ended { text.len() } else { whole_records(sure, self.dialect) })
    }

    fn is_blank(&self, text: &[u8]) -> bool {
        // A blank line is a row or is counted as skipped, so it must be decoded.
        matches!(text, [] | [CONTROL_Z])
    }

    fn decode(&self, text: &[u8]) -> Result<Vec<ParsedBatch>, FatalRecord> {
        if self.dialect.has_escapes {
            return self.read::<true>(text, 0);
        }
        let mut batches = self.read_bare(text);
        match batches.last() {
            Some(last) if last.end == text.len() || self.table.stops_after(last) => {}
            last => batches.extend(self.read::<false>(text, last.map_or(0, |last| last.end))?),
        }
        Ok(batches)
    }
}
