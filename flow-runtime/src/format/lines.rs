//! Plain text, in which every line is a row and nothing is special but the line break.

use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::schema::{Column, ColumnType, Schema};
use memchr::{memchr2, memrchr2};

use super::cells::{Cells, Values, likely_size};
use super::plan::ColumnPlan;
use super::records::{RecordLayout, TokenBuffer};
use super::request::{ColumnSource, ReadRequest};
use super::scan::line_end;
use super::syntax::{FatalRecord, OpenSyntax, ParsedBatch, Printer, Syntax};
use super::token::{Form, Token, listed, quoted};

const COLUMN: &str = "line";

struct LineSyntax {
    table: RecordLayout,
    /// The column that the line fills, if it is wanted.
    column: Option<usize>,
}

pub(super) fn open(wanted: &ReadRequest) -> Result<OpenSyntax, String> {
    let schema = wanted.schema_or(|| Ok(Schema::new(vec![Column::new(COLUMN, ColumnType::Utf8)])))?;
    let binding = wanted.bind(&schema, &[COLUMN])?;
    let column = binding.sources.iter().position(|source| matches!(source, ColumnSource::Field(_)));
    Ok((Arc::new(LineSyntax { table: RecordLayout::new(&binding.schema, wanted), column }), 0))
}

impl Syntax for LineSyntax {
    fn cut(&self, text: &[u8], ended: bool) -> Result<usize, String> {
        // After a last CR there may yet be an LF.
        let sure = text.strip_suffix(b"\r").unwrap_or(text);
        Ok(if ended { text.len() } else { memrchr2(b'\n', b'\r', sure).map_or(0, |at| at + 1) })
    }

    fn is_blank(&self, text: &[u8]) -> bool {
        text.is_empty()
    }

    fn decode(&self, text: &[u8]) -> Result<Vec<ParsedBatch>, FatalRecord> {
        let (mut records, mut start) = (TokenBuffer::new(&self.table, text.len()), 0);
        while start < text.len() && !records.is_stopped() {
            let (end, next) = line_end(text, start).unwrap_or((text.len(), text.len()));
            let row = records.begin();
            if let Some(column) = self.column {
                // As in a quoted field, no text at all is an empty string and not a null.
                row[column] = Token { bytes: &text[start..end], form: Form::Quoted };
            }
            records.accept(start..next);
            start = next;
        }
        Ok(records.finish(start))
    }
}

/// Writes the values of the only column, each as a line.
pub(super) struct LinePrinter(Vec<ColumnPlan>);

impl LinePrinter {
    pub(super) fn new(schema: &Schema) -> Result<Self, String> {
        let plans = ColumnPlan::of_schema(schema);
        let names = listed(schema.columns.iter().map(|column| &column.name));
        let found = match &plans[..] {
            // An input with no schema and no text gives rows with no columns.
            [] => return Ok(Self(plans)),
            [only] if only.is_string() => return Ok(Self(plans)),
            [only] => format!("{names} is {}", only.expected),
            _ => format!("these have {names}"),
        };
        Err(format!("it takes rows with one column, of text, and {found}; choose csv or jsonl"))
    }
}

impl Printer for LinePrinter {
    fn print(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String> {
        let refuse =
            |what: &str| Err(format!("{what}, so it cannot be written as a line; choose csv or jsonl"));
        let [cells @ Cells { values: Values::Strings(strings, _), .. }] =
            &Cells::of_batch(&self.0, batch)?[..]
        else {
            return refuse("a row has no column");
        };
        out.reserve(likely_size(batch));
        for row in 0..batch.num_rows() {
            match strings.get(row) {
                _ if cells.is_null(row) => return refuse(&format!("`{}` is null", self.0[0].field.name())),
                text if memchr2(b'\n', b'\r', text).is_some() => {
                    return refuse(&format!("{} has a line break", quoted(text)));
                }
                text => out.extend_from_slice(text),
            }
            out.push(b'\n');
        }
        Ok(())
    }
}
