//! Turns bytes into rows and rows into bytes. It knows no files and no sockets.
//!
//! Text is unpacked into UTF-8 by `unpack`, and then read in two passes: a [`Syntax`] splits records into tokens, and
//! `decode` turns each column of tokens into an Arrow array, so that CSV and JSON spell values alike. `cells` does the
//! reverse. Parquet, Arrow and Avro are read through `table`, and `encode` writes every format.

#[cfg(feature = "avro")]
pub(crate) mod avro;
mod bad_rows;
mod cells;
mod columnar;
mod csv;
mod decode;
mod encode;
mod infer;
pub(crate) mod ipc;
pub(crate) mod json;
mod keys;
mod kind;
mod lines;
mod marks;
mod nanoseconds;
mod options;
pub(crate) mod parquet;
mod partition;
mod plan;
mod records;
mod request;
mod scan;
mod shared_values;
mod syntax;
mod table;
mod token;
mod unescape;
mod unpack;
mod yson;

use flow_core::schema::Schema;

pub(crate) use self::bad_rows::ConvertedRows;
pub(crate) use self::columnar::TableLayout;
pub(crate) use self::encode::{EncodedChunk, FormatEncoder, FormatWriter};
pub(crate) use self::kind::{FORMAT_NAMES, FileKind, Format, TextFormat, WITHOUT_AVRO};
pub use self::options::{CsvEscape, CsvQuote, ParquetCompression};
pub(crate) use self::options::{TextOptions, can_separate};
pub(crate) use self::partition::{Partitioner, parse_directory_name};
pub(crate) use self::request::ReadRequest;
use self::scan::{BYTE_ORDER_MARK, without_mark};
pub(crate) use self::syntax::{FatalRecord, MAX_ROW_BYTES, Syntax, TextStart};
use self::syntax::{OpenSyntax, Printer};
pub(crate) use self::table::{
    ByteRanges, FETCHED_AHEAD, OpenedTable, PendingRows, RangeReader, catch_panic, damaged,
};
pub(crate) use self::unpack::{
    ByteStream, HOLE, Packing, StreamState, decompressed, starts_with_hole, unpacked,
};

/// Reads the header. Returns `None` if more text is needed for that.
pub(crate) fn open_syntax(
    format: TextFormat,
    head: TextStart<'_>,
    wanted: &ReadRequest,
) -> Result<Option<OpenSyntax>, String> {
    if BYTE_ORDER_MARK.starts_with(head.bytes) {
        return Ok(None);
    }
    let bytes = without_mark(head.bytes);
    let (skipped, head) = (head.bytes.len() - bytes.len(), TextStart { bytes, ..head });
    let opened = match format {
        TextFormat::Csv => csv::open(head, b',', wanted),
        TextFormat::Tsv => csv::open(head, b'\t', wanted),
        TextFormat::Json => json::open(head, wanted),
        TextFormat::Yson => yson::open(head, wanted),
        TextFormat::Lines => lines::open(wanted).map(Some),
    };
    Ok(opened?.map(|(syntax, length)| (syntax, skipped + length)))
}

pub(crate) fn open_printer(
    format: TextFormat,
    schema: &Schema,
    options: &TextOptions,
) -> Result<Box<dyn Printer>, String> {
    Ok(match format {
        TextFormat::Csv => Box::new(csv::print::CsvPrinter::new(schema, b',', options)?),
        TextFormat::Tsv => Box::new(csv::print::CsvPrinter::new(schema, b'\t', options)?),
        TextFormat::Json => Box::new(json::print::JsonPrinter::new(schema)),
        TextFormat::Yson => Box::new(yson::YsonPrinter(schema.clone())),
        TextFormat::Lines => Box::new(lines::LinePrinter::new(schema)?),
    })
}
