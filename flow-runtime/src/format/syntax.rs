//! What the reader and the writer of a text format must offer.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::row::RowError;

pub(crate) const MAX_ROW_BYTES: usize = 32 << 20;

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

    /// Decodes whole records, as `cut` found them.
    fn decode(&self, text: &[u8]) -> Result<Vec<ParsedBatch>, FatalRecord>;

    /// Whether messages should locate a record by its line, rather than by its byte.
    fn has_lines(&self) -> bool {
        true
    }
}

/// Consecutive records, decoded.
pub(crate) struct ParsedBatch {
    pub batch: RecordBatch,
    /// Where each row of the batch stood.
    pub spans: Vec<Range<u32>>,
    pub bad_records: Vec<BadRecord>,
    /// Where each line starts that is neither a row nor a bad record, such as a repeated header.
    pub skipped: Vec<u32>,
    /// Where the next batch starts in the text.
    pub end: usize,
}

/// A record that could not be read as a row.
pub(crate) struct BadRecord {
    /// How many of the batch's rows come before it.
    pub before_row: usize,
    pub span: Range<usize>,
    pub reason: RowError,
}

/// A record after which no row can be trusted.
pub(crate) struct FatalRecord {
    pub at: usize,
    pub reason: String,
}

/// The first bytes of a text.
#[derive(Clone, Copy)]
pub(crate) struct TextStart<'a> {
    pub bytes: &'a [u8],
    /// No more will ever come.
    pub ended: bool,
    /// No more can be had without waiting.
    pub paused: bool,
}

/// A syntax, and the length of the header that told it.
pub(super) type OpenSyntax = (Arc<dyn Syntax>, usize);

pub(crate) trait Printer: Send + Sync {
    /// What a file starts with.
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Appends a line for each row of a batch in the stored form.
    fn print(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String>;
}
