//! An internal state: a binary YSON map from column names to values, as the other SDKs keep theirs.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use flow_core::row::{RowError, cell_to_named_yson, rows_from_yson};
use flow_core::schema::{Column, Schema};
use flow_core::yson::{self, Node};

use super::items::StateItemWriter;
use crate::operator::StateColumn;

/// A key that a value lacks is the field's default, or null. A key that the type lacks is passed over.
pub(super) fn import(
    schema: &Schema,
    slots: &[u32],
    values: &[&[u8]],
    column: &mut dyn StateColumn,
) -> Result<(), RowError> {
    // A field takes its default where a batch lacks its column, so values are grouped by what they lack.
    let mut groups = BTreeMap::<Vec<usize>, Vec<(u32, Node)>>::new();
    for (&slot, value) in slots.iter().zip(values) {
        let node =
            yson::parse(value).map_err(|error| RowError::new(format_args!("it is not YSON: {error}")))?;
        if node.as_map().is_none() {
            return Err(RowError::new(format_args!(
                "expected a map of its fields, found {}",
                node.describe()
            )));
        }
        let is_defaulted = |column: &Column| column.has_default && node.get(&column.name).is_none();
        let lacking = (0..schema.columns.len()).filter(|&index| is_defaulted(&schema.columns[index]));
        groups.entry(lacking.collect()).or_default().push((slot, node));
    }
    for (lacking, group) in groups {
        let columns = schema.columns.iter().enumerate().filter(|(index, _)| !lacking.contains(index));
        let columns: Vec<_> = columns.map(|(_, column)| column.clone()).collect();
        let rows: Vec<_> = group.iter().map(|(_, node)| node).collect();
        let places: Vec<_> = group.iter().map(|&(slot, _)| slot).zip(0..).collect();
        column.import(&rows_from_yson(&rows, &columns)?, &places)?;
    }
    Ok(())
}

pub(super) fn export(
    schema: &Schema,
    values: &RecordBatch,
    items: &mut StateItemWriter<'_, '_>,
) -> Result<(), RowError> {
    let names: Vec<_> =
        schema.columns.iter().map(|column| yson::to_binary(&column.name.as_str().into())).collect();
    items.write(|row, _, out| {
        out.push(b'{');
        for ((name, column), array) in names.iter().zip(&schema.columns).zip(values.columns()) {
            let cell =
                cell_to_named_yson(array, &column.ty, row).map_err(|error| error.in_column(&column.name))?;
            out.extend_from_slice(name);
            out.push(b'=');
            yson::write_binary(&cell, out);
            out.push(b';');
        }
        out.push(b'}');
        Ok(())
    })
}
