//! What the conversions of all types share.

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;

use crate::schema::row_error::RowError;

/// `None` if no value of the array's type could be converted.
pub(super) type Converted = Option<Result<ArrayRef, RowError>>;

pub(super) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, RowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(RowError::new)
}

/// `convert` of each row that is not null, and the default for each that is.
pub(super) fn each_value<T: Default>(
    array: &dyn Array,
    mut convert: impl FnMut(usize) -> Result<T, RowError>,
) -> Result<Vec<T>, RowError> {
    let nulls = array.nulls();
    let mut values = Vec::with_capacity(array.len());
    for row in 0..array.len() {
        let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
        values.push(if is_null { T::default() } else { convert(row).map_err(|error| error.at_row(row))? });
    }
    Ok(values)
}
