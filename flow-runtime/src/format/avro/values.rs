//! Reads values that each hold one row, as Kafka's records do.

use std::ops::Range;

use arrow::array::RecordBatch;
use flow_core::row::RowError;

use super::schema::WriterSchema;
use super::{cause, take_batch};
use crate::format::bad_rows::{ConvertedRows, convert_rows};
use crate::format::table::catch_panic;
use crate::format::{ReadRequest, TableLayout};

/// Goes on after a bad value. An error means that no value of this schema can be a row.
pub(crate) fn decode_values(
    schema: &WriterSchema,
    wanted: &ReadRequest,
    values: &[&[u8]],
) -> Result<ConvertedRows, String> {
    let layout = TableLayout::new(&schema.columns, &ReadRequest { keep_going: true, ..wanted.clone() })?;
    let decode = |range: Range<usize>| {
        // A fault that shows only in the whole batch is blamed on its middle, which has it looked for in each half.
        let mut blamed = range.len() / 2;
        let batch = catch_panic(|| decode_all(schema, &values[range], &mut blamed));
        batch.map_err(|reason| RowError::new(format!("the value is damaged ({reason})")).at_row(blamed))
    };
    let ConvertedRows { batch, mut bad } = convert_rows(values.len(), true, decode)?;
    let rows = layout.rows(&batch.project(&layout.projection).map_err(cause)?)?;
    let is_decoded = |value: &usize| bad.binary_search_by_key(value, |bad| bad.0).is_err();
    let decoded: Vec<_> = (0..values.len()).filter(is_decoded).collect();
    bad.extend(rows.bad.into_iter().map(|(row, reason)| (decoded[row], reason)));
    bad.sort_by_key(|bad| bad.0);
    Ok(ConvertedRows { batch: rows.batch, bad })
}

fn decode_all(schema: &WriterSchema, values: &[&[u8]], blamed: &mut usize) -> Result<RecordBatch, String> {
    let mut decoder = schema.decoder()?;
    for (index, value) in values.iter().enumerate() {
        let reason = match decoder.decode(value) {
            Ok(length) if length == value.len() => continue,
            Ok(length) => format!("{} bytes follow its last field", value.len() - length),
            Err(error) => cause(error),
        };
        *blamed = index;
        return Err(reason);
    }
    take_batch(&mut decoder)
}
