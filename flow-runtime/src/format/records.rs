//! Gathers the tokens of records, and makes batches of them.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use flow_core::batch::batch_in;
use flow_core::row::RowError;
use flow_core::schema::Schema;

use super::decode::number::NumberStyle;
use super::plan::ColumnPlan;
use super::request::{Constant, ReadRequest};
use super::syntax::{BadRecord, ParsedBatch};
use super::token::{Form, Token, TokenColumn, column_of};
use super::{decode, infer};

/// A batch ends at the first of these, so that its tokens and text stay in a core's cache.
pub(super) const BATCH_ROWS: usize = 4 << 10;
pub(super) const BATCH_TOKENS: usize = 64 << 10;
const BATCH_BYTES: usize = 1 << 20;
/// The assumed size of a record, for reserving memory.
pub(super) const SHORT_RECORD_BYTES: usize = 16;

/// The columns that records become.
pub(super) struct RecordLayout {
    schema: SchemaRef,
    pub plans: Vec<ColumnPlan>,
    /// The columns that take a value from the file's path where a record has none.
    constants: Vec<(usize, Constant)>,
    /// The columns that a batch leaves out where its records do.
    defaulted: Vec<usize>,
    numbers: NumberStyle,
    keep_going: bool,
    /// Whether the types were guessed, so that a value may not be converted to them.
    pub is_guessed: bool,
}

impl RecordLayout {
    pub(super) fn new(schema: &Schema, wanted: &ReadRequest) -> Self {
        let constants = wanted.constants_for(schema).into_iter().enumerate();
        Self {
            schema: schema.to_stored_arrow(),
            plans: ColumnPlan::of_schema(schema),
            constants: constants.filter_map(|(column, constant)| Some((column, constant?))).collect(),
            defaulted: (0..schema.columns.len())
                .filter(|&column| schema.columns[column].has_default)
                .collect(),
            numbers: NumberStyle { decimal_comma: wanted.options.decimal_comma },
            keep_going: wanted.keep_going,
            is_guessed: false,
        }
    }

    /// Decodes the records that have these spans, given the tokens of each column. `bad_records` stand among them.
    pub(super) fn batch<'t, C: TokenColumn<'t>>(
        &self,
        tokens: impl Fn(usize) -> C,
        spans: Vec<Range<u32>>,
        bad_records: Vec<BadRecord>,
        end: usize,
    ) -> ParsedBatch {
        let Self { schema, plans, defaulted, numbers, .. } = self;
        let is_left_out = |column: usize| {
            defaulted.contains(&column) && tokens(column).next().is_some_and(|it| it.form == Form::Absent)
        };
        let kept: Vec<_> = (0..plans.len()).filter(|&column| !is_left_out(column)).collect();
        let mut bad = Vec::new();
        let columns =
            kept.iter().map(|&column| decode::member(tokens(column), &plans[column], *numbers, &mut bad));
        let schema = match kept.len() == plans.len() {
            true => Arc::clone(schema),
            false => Arc::new(schema.project(&kept).expect("the columns are the schema's")),
        };
        let batch = batch_in(schema, columns.collect(), spans.len());
        let batch = batch.expect("each column is decoded to its field's type");
        let mut parsed = ParsedBatch { batch, spans, bad_records, skipped: Vec::new(), end };
        let mut reasons = Vec::new();
        for (column, plan) in plans.iter().enumerate().filter(|_| self.is_guessed) {
            let changed = tokens(column).enumerate().filter(|(_, value)| infer::would_change(*value, plan));
            reasons
                .extend(changed.map(|(row, value)| (row, infer::unlike_first_rows(plan, &value.describe()))));
        }
        reasons.extend(bad.into_iter().map(|bad| (bad.row().unwrap_or(0), bad)));
        if !reasons.is_empty() {
            remove_rows(&mut parsed, reasons);
        }
        parsed
    }

    /// Whether a bad record in the batch ends the reading.
    pub(super) fn stops_after(&self, parsed: &ParsedBatch) -> bool {
        !self.keep_going && !parsed.bad_records.is_empty()
    }
}

pub(super) struct TokenBuffer<'a> {
    table: &'a RecordLayout,
    /// The tokens lie row after row. Those past the rows that have spans belong to the record that is being read.
    tokens: Vec<Token<'a>>,
    spans: Vec<Range<u32>>,
    bad_records: Vec<BadRecord>,
    skipped: Vec<u32>,
    batch_rows: usize,
    done: Vec<ParsedBatch>,
    /// Whether a bad record has ended the reading.
    stopped: bool,
}

impl<'a> TokenBuffer<'a> {
    pub(super) fn new(table: &'a RecordLayout, bytes: usize) -> Self {
        let width = table.plans.len();
        let batch_rows = (BATCH_TOKENS / width.max(1)).clamp(1, BATCH_ROWS);
        let likely = batch_rows.min(bytes / SHORT_RECORD_BYTES) + 1;
        let (tokens, spans) = (Vec::with_capacity(likely * width), Vec::with_capacity(likely));
        Self {
            table,
            tokens,
            spans,
            bad_records: Vec::new(),
            skipped: Vec::new(),
            batch_rows,
            done: Vec::new(),
            stopped: false,
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// The next record's tokens, all absent. They count only if [`Self::accept`] follows.
    #[inline]
    pub(super) fn begin(&mut self) -> &mut [Token<'a>] {
        let width = self.table.plans.len();
        let start = self.spans.len() * width;
        self.tokens.truncate(start);
        self.tokens.resize(start + width, Token::ABSENT);
        &mut self.tokens[start..]
    }

    #[inline]
    pub(super) fn accept(&mut self, span: Range<usize>) {
        let is_full = self.spans.len() >= self.batch_rows
            || self.spans.first().is_some_and(|first| span.end - first.start as usize > BATCH_BYTES);
        let is_plain = self.table.constants.is_empty() && self.table.defaulted.is_empty();
        if (!is_plain && self.complete_record()) || is_full {
            self.flush(span.start);
        }
        self.spans.push(span.start as u32..span.end as u32);
    }

    /// Fills in constants, and says whether the record leaves out other columns than its batch does.
    fn complete_record(&mut self) -> bool {
        let start = self.spans.len() * self.table.plans.len();
        for (column, constant) in &self.table.constants {
            if self.tokens[start + column].form == Form::Absent {
                self.tokens[start + column] = constant.token();
            }
        }
        let is_absent = |at: usize| self.tokens[at].form == Form::Absent;
        self.table.defaulted.iter().any(|&column| is_absent(column) != is_absent(start + column))
    }

    #[cold]
    pub(super) fn refuse(&mut self, span: Range<usize>, reason: String) {
        self.bad_records.push(BadRecord {
            before_row: self.spans.len(),
            span,
            reason: RowError::new(reason),
        });
        self.stopped |= !self.table.keep_going;
    }

    /// Notes a line that is no row, so that the summary can count it.
    pub(super) fn skip(&mut self, start: usize) {
        self.skipped.push(start as u32);
    }

    /// The text that was read ends at `end`.
    pub(super) fn finish(mut self, end: usize) -> Vec<ParsedBatch> {
        self.flush(end);
        self.done
    }

    #[inline(never)]
    fn flush(&mut self, end: usize) {
        let width = self.table.plans.len();
        let tokens = &self.tokens[..self.spans.len() * width];
        let (bad_records, skipped) = (mem::take(&mut self.bad_records), mem::take(&mut self.skipped));
        let column = |column| column_of(tokens, column, width);
        let parsed =
            ParsedBatch { skipped, ..self.table.batch(column, self.spans.clone(), bad_records, end) };
        self.stopped |= self.table.stops_after(&parsed);
        self.done.push(parsed);
        self.tokens.drain(..self.spans.len() * width);
        self.spans.clear();
    }
}

/// Turns rows into bad records, each with the first of its reasons.
fn remove_rows(parsed: &mut ParsedBatch, bad: Vec<(usize, RowError)>) {
    let mut keep = vec![true; parsed.spans.len()];
    let spans = mem::take(&mut parsed.spans);
    let firsts: Vec<_> = bad.into_iter().filter(|(row, _)| mem::take(&mut keep[*row])).collect();
    parsed.spans = spans.iter().zip(&keep).filter(|(_, keep)| **keep).map(|(span, _)| span.clone()).collect();
    parsed.batch =
        filter_record_batch(&parsed.batch, &BooleanArray::from(keep)).expect("there is a flag a row");
    add_bad_records(parsed, &spans, firsts);
}

/// Adds bad records, which had the given `spans`, and works out where each one stands among the rows.
pub(super) fn add_bad_records(parsed: &mut ParsedBatch, spans: &[Range<u32>], bad: Vec<(usize, RowError)>) {
    parsed.bad_records.extend(bad.into_iter().map(|(row, reason)| BadRecord {
        before_row: 0,
        span: spans[row].start as usize..spans[row].end as usize,
        reason,
    }));
    parsed.bad_records.sort_by_key(|bad_record| bad_record.span.start);
    for bad_record in &mut parsed.bad_records {
        bad_record.before_row =
            parsed.spans.partition_point(|span| (span.start as usize) < bad_record.span.start);
    }
}
