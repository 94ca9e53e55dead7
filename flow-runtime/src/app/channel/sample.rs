//! Finding out, before any row, whether a row type and a stream have columns that convert.

use arrow::array::{ArrayData, RecordBatch, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, SchemaRef};
use flow_core::row::RowError;

/// Why `read` refuses these columns, whatever their values.
///
/// It is given a row of zeros, since a column with no values passes for one of any type.
pub(super) fn misfit(
    columns: SchemaRef,
    read: impl FnOnce(&RecordBatch) -> Result<(), RowError>,
) -> Option<RowError> {
    let arrays = columns.fields().iter().map(|field| make_array(zero(field.data_type()))).collect();
    let sample =
        RecordBatch::try_new(columns.clone(), arrays).unwrap_or_else(|_| RecordBatch::new_empty(columns));
    read(&sample).err().filter(|error| error.row().is_none())
}

/// One value that has no null at any depth. A list or a map has one item.
fn zero(data_type: &DataType) -> ArrayData {
    let null = ArrayData::new_null(data_type, 1);
    let children = null.child_data().iter().map(|child| zero(child.data_type())).collect();
    let mut value = null.clone().into_builder().nulls(None).child_data(children);
    if matches!(data_type, DataType::List(_) | DataType::Map(..)) {
        value = value.buffers(vec![Buffer::from_vec(vec![0_i32, 1])]);
    }
    value.build().unwrap_or(null)
}
