//! Bytes to rows and back, with no I/O.
//!
//! CSV and JSON are read in two passes. A [`Syntax`] splits records into tokens, and `decode` turns each
//! column of tokens into an Arrow array, so the two formats spell values alike. `cells` does the reverse.

mod cells;
mod columnar;
mod csv;
mod decode;
mod infer;
pub(crate) mod json;
mod keys;
mod kind;
mod lines;
mod nanoseconds;
mod plan;
mod records;
mod scan;
mod shared_values;
mod sift;
mod token;
mod wanted;
mod yson;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

pub(crate) use self::columnar::TableLayout;
pub(crate) use self::kind::{Compression, FORMAT_NAMES, Format, Kind, TextFormat};
pub(crate) use self::nanoseconds::NANOSECONDS;
pub(crate) use self::shared_values::shared_bytes;
pub(crate) use self::sift::Sifted;
pub(crate) use self::wanted::Wanted;
use super::FileOptions;

pub(crate) const MAX_ROW_BYTES: usize = 32 << 20;
/// As in YTsaurus.
const MAX_COLUMNS: usize = 32 << 10;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// How the text after a file's header divides into records, and what they hold.
pub(crate) trait Syntax: Send + Sync {
    /// The length of the whole records that `text` starts with. `ended` says that nothing follows it.
    /// An error is about the first record, and means that no later one can be found.
    fn cut(&self, text: &[u8], ended: bool) -> Result<usize, String>;

    /// Whether `text` holds no part of a record.
    fn is_blank(&self, text: &[u8]) -> bool;

    /// Whether a file may end with `rest`, which `cut` has left.
    fn check_end(&self, _rest: &[u8]) -> Result<(), String> {
        Ok(())
    }

    /// Reads what `cut` gave.
    fn decode(&self, text: &[u8]) -> Result<Vec<Parsed>, Fatal>;

    /// Whether places are better told by line than by byte.
    fn has_lines(&self) -> bool {
        true
    }
}

/// A run of records.
pub(crate) struct Parsed {
    pub batch: RecordBatch,
    /// Where each row of the batch stood.
    pub spans: Vec<Range<u32>>,
    pub faults: Vec<Fault>,
    /// Where each line starts that is neither a row nor a fault, such as a repeated header.
    pub skipped: Vec<u32>,
    /// Where the next run starts.
    pub end: usize,
}

/// A record that is no row.
pub(crate) struct Fault {
    /// How many of the batch's rows come before it.
    pub before_row: usize,
    pub span: Range<usize>,
    pub reason: String,
}

/// A record after which no row can be trusted.
pub(crate) struct Fatal {
    pub at: usize,
    pub reason: String,
}

/// The first bytes of a text.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub bytes: &'a [u8],
    /// No more will ever come.
    pub ended: bool,
    /// No more can be had without waiting.
    pub paused: bool,
}

/// A syntax, and the length of the header that told it.
type Opened = (Arc<dyn Syntax>, usize);

/// Nothing, if it takes more text to tell.
pub(crate) fn open_syntax(
    format: TextFormat,
    head: Head<'_>,
    wanted: &Wanted,
) -> Result<Option<Opened>, String> {
    if BYTE_ORDER_MARK.starts_with(head.bytes) {
        return Ok(None);
    }
    let bytes = without_mark(head.bytes);
    let (skipped, head) = (head.bytes.len() - bytes.len(), Head { bytes, ..head });
    let opened = match format {
        TextFormat::Csv => csv::open(head, b',', wanted),
        TextFormat::Tsv => csv::open(head, b'\t', wanted),
        TextFormat::Json => json::open(head, wanted),
        TextFormat::Yson => yson::open(head, wanted),
        TextFormat::Lines => lines::open(wanted).map(Some),
    };
    Ok(opened?.map(|(syntax, length)| (syntax, skipped + length)))
}

pub(crate) trait Printer: Send + Sync {
    /// What a file starts with.
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Appends a line for each row of a batch in the stored form.
    fn print(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String>;
}

pub(crate) fn open_printer(
    format: TextFormat,
    schema: &Schema,
    options: &FileOptions,
) -> Result<Box<dyn Printer>, String> {
    Ok(match format {
        TextFormat::Csv => Box::new(csv::CsvPrinter::new(schema, b',', options)?),
        TextFormat::Tsv => Box::new(csv::CsvPrinter::new(schema, b'\t', options)?),
        TextFormat::Json => Box::new(json::JsonPrinter::new(schema)),
        TextFormat::Yson => Box::new(yson::YsonPrinter::new(schema)),
        TextFormat::Lines => Box::new(lines::LinePrinter::new(schema)?),
    })
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// The byte that the first two hexadecimal digits spell.
pub(crate) fn hex_byte(text: &[u8]) -> Option<u8> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    Some((digit(0)? * 16 + digit(1)?) as u8)
}

/// Bytes from the data, escaped and cut short for a message.
fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 60;
    let more = if bytes.len() > SHOWN { "…" } else { "" };
    match str::from_utf8(bytes) {
        Ok(text) => format!("{:?}{more}", &text[..text.floor_char_boundary(SHOWN)]),
        Err(_) => format!("\"{}\"{more}", bytes[..bytes.len().min(SHOWN)].escape_ascii()),
    }
}

/// The first few names, for a message.
fn listed(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(12).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
