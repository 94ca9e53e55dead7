//! Writes rows as JSON objects.

use arrow::array::RecordBatch;
use flow_core::schema::Schema;

use super::write::write_string;
use crate::format::cells::{Cells, likely_size};
use crate::format::plan::ColumnPlan;
use crate::format::syntax::Printer;

pub(crate) struct JsonPrinter {
    plans: Vec<ColumnPlan>,
    /// What stands before each value, such as `,"key":`.
    leads: Vec<Vec<u8>>,
}

/// A batch, ready to be written one row at a time.
pub(crate) struct JsonRows<'a> {
    leads: &'a [Vec<u8>],
    columns: Vec<Cells<'a>>,
}

impl JsonPrinter {
    pub(crate) fn new(schema: &Schema) -> Self {
        let leads = schema.columns.iter().enumerate().map(|(index, column)| {
            let mut lead = if index == 0 { Vec::new() } else { vec![b','] };
            write_string(column.name.as_bytes(), &mut lead);
            lead.push(b':');
            lead
        });
        Self { plans: ColumnPlan::of_schema(schema), leads: leads.collect() }
    }

    /// The batch is in the stored form of the schema.
    pub(crate) fn rows<'a>(&'a self, batch: &'a RecordBatch) -> Result<JsonRows<'a>, String> {
        Ok(JsonRows { leads: &self.leads, columns: Cells::of_batch(&self.plans, batch)? })
    }
}

impl JsonRows<'_> {
    /// Appends one object, with no line break.
    #[inline]
    pub(crate) fn write(&self, row: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for (lead, cells) in self.leads.iter().zip(&self.columns) {
            out.extend_from_slice(lead);
            cells.write_json(row, out);
        }
        out.push(b'}');
    }
}

impl Printer for JsonPrinter {
    fn print(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String> {
        let rows = self.rows(batch)?;
        out.reserve(likely_size(batch) + batch.num_rows() * self.leads.iter().map(Vec::len).sum::<usize>());
        for row in 0..batch.num_rows() {
            rows.write(row, out);
            out.push(b'\n');
        }
        Ok(())
    }
}
