//! Writes CSV in which a null is an empty field and an empty string is `""`.

use std::ops::Range;

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

use super::fields::{BLOCK_ROWS, Fields, join};
use crate::format::cells::{Cells, Values, likely_size};
use crate::format::options::TextOptions;
use crate::format::plan::{ColumnPlan, Shape};
use crate::format::scan::find;
use crate::format::syntax::Printer;

pub(crate) struct CsvPrinter {
    plans: Vec<ColumnPlan>,
    delimiter: u8,
    spreadsheet_safe: bool,
    /// A row can be mistaken for the header only if all its columns are text.
    is_all_text: bool,
    null: &'static [u8],
}

impl CsvPrinter {
    pub(crate) fn new(schema: &Schema, usual: u8, options: &TextOptions) -> Result<Self, String> {
        if schema.columns.is_empty() {
            return Err("the rows have no columns; choose jsonl, yson or arrow".to_owned());
        }
        let delimiter = options.output_delimiter.unwrap_or(usual);
        let plans = ColumnPlan::of_schema(schema);
        // Many readers pass over an empty line, so a null that has its line to itself is quoted. In a text column
        // that would be an empty string.
        let is_text = |plan: &ColumnPlan| plan.is_string() || matches!(plan.shape, Shape::Json | Shape::Yson);
        Ok(Self {
            null: if matches!(&plans[..], [only] if !is_text(only)) { b"\"\"" } else { b"" },
            is_all_text: plans.iter().all(ColumnPlan::is_string),
            plans,
            delimiter,
            spreadsheet_safe: options.spreadsheet_safe,
        })
    }

    fn has_special(&self, text: &[u8]) -> bool {
        find(text, 0, [self.delimiter, b'"', b'\n', b'\r']).is_some()
    }

    /// Whether a reader could take a line that starts with this field for a header.
    #[inline]
    fn could_mislead(&self, text: &[u8]) -> bool {
        matches!(text, [0xef, ..] | [b's' | b'S', _, _, b'=', ..])
            || (self.is_all_text && self.plans.iter().any(|plan| plan.field.name().as_bytes() == text))
    }

    #[inline(never)]
    fn write_text(&self, text: &[u8], always_quote: bool, out: &mut Vec<u8>) {
        let is_formula = self.spreadsheet_safe
            && (matches!(text, [b'\t' | b'\r', ..])
                || matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..]));
        if !(always_quote || is_formula || text.is_empty() || self.has_special(text)) {
            return out.extend_from_slice(text);
        }
        out.extend_from_slice(if is_formula { b"\"'" } else { b"\"" });
        for part in text.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(part);
            out.extend(part.ends_with(b"\"").then_some(b'"'));
        }
        out.push(b'"');
    }

    /// Makes `fields` of some rows of a column. No value of a plain column has a special byte.
    fn fill<'a>(
        &self,
        fields: &mut Fields<'a>,
        cells: &Cells<'a>,
        rows: Range<usize>,
        is_plain: bool,
        is_first: bool,
    ) {
        // A line of blank fields could pass for padding.
        let must_quote = |text: &[u8]| {
            text.first().is_none_or(|&first| first <= b' ') || (is_first && self.could_mislead(text))
        };
        match &cells.values {
            Values::Unsigned(values) if self.null.is_empty() => {
                fields.spell_unsigned(values[rows.clone()].iter().copied());
            }
            Values::Signed(values) if self.null.is_empty() => fields.spell_signed(&values[rows.clone()]),
            Values::Strings(strings, _)
                if is_plain
                    && !rows.clone().any(|row| must_quote(strings.get(row)) && !cells.is_null(row)) =>
            {
                fields.borrow(strings.bytes, &strings.offsets[rows.start..=rows.end]);
            }
            values => {
                let mut scratch = Vec::new();
                return fields.spell(rows, |row, out| match values {
                    _ if cells.is_null(row) => out.extend_from_slice(self.null),
                    Values::Strings(texts, _) => {
                        self.write_text(texts.get(row), must_quote(texts.get(row)), out)
                    }
                    _ if is_plain => cells.write_other(row, b"", out),
                    Values::Json(texts) => self.write_text(texts.get(row), false, out),
                    _ => {
                        scratch.clear();
                        cells.write_other(row, b"", &mut scratch);
                        self.write_text(&scratch, false, out);
                    }
                });
            }
        }
        rows.enumerate().filter(|&(_, row)| cells.is_null(row)).for_each(|(at, _)| fields.make_empty(at));
    }
}

impl Printer for CsvPrinter {
    fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (index, plan) in self.plans.iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            self.write_text(plan.field.name().as_bytes(), false, &mut out);
        }
        out.push(b'\n');
        out
    }

    fn print(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String> {
        // Whether a column can be copied with no look at its values.
        let is_plain = |cells: &Cells<'_>| match cells.values {
            Values::Strings(strings, _) => !self.spreadsheet_safe && !self.has_special(strings.all()),
            Values::Unsigned(_) | Values::Signed(_) | Values::Bool(_) => true,
            Values::Float(_) | Values::Double(_) | Values::Decimal(_) => true,
            _ => false,
        };
        let columns = Cells::of_batch(&self.plans, batch)?;
        let columns: Vec<_> = columns.into_iter().map(|cells| (is_plain(&cells), cells)).collect();
        let mut fields: Vec<_> = columns.iter().map(|_| Fields::new()).collect();
        out.reserve(likely_size(batch));
        for start in (0..batch.num_rows()).step_by(BLOCK_ROWS) {
            let rows = start..batch.num_rows().min(start + BLOCK_ROWS);
            for (index, ((is_plain, cells), fields)) in columns.iter().zip(&mut fields).enumerate() {
                self.fill(fields, cells, rows.clone(), *is_plain, index == 0);
            }
            join(&fields, rows.len(), self.delimiter, out);
        }
        Ok(())
    }
}
