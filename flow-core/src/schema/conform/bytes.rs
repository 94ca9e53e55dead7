//! Text, bytes, and what is spelled with them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, FixedSizeBinaryArray, StringArray};
use arrow::datatypes::DataType;
use serde::de::IgnoredAny;

use super::values::{Converted, cast, each_value};
use crate::schema::SimpleType;
use crate::schema::arrays;
use crate::schema::row_error::{RowError, quoted};
use crate::yson;

pub(super) fn strings(array: &ArrayRef, simple: SimpleType, to: &DataType) -> Converted {
    let is_text = matches!(array.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    if is_text && to == &DataType::Utf8 {
        return Some(check_size(array).and_then(|()| checked_text(cast(array, to)?, simple)));
    }
    Some(binary(array)?.and_then(|bytes| match simple {
        SimpleType::Uuid => uuids(&bytes),
        SimpleType::Yson => {
            each_value(&bytes, |row| match yson::parse(bytes.value(row)) {
                Ok(_) => Ok(()),
                Err(error) => {
                    Err(RowError::expected("YSON", format_args!("{}: {error}", quoted(bytes.value(row)))))
                }
            })?;
            Ok(Arc::new(bytes) as ArrayRef)
        }
        _ if to == &DataType::Utf8 => checked_text(Arc::new(arrays::text(&bytes)?), simple),
        _ => Ok(Arc::new(bytes) as ArrayRef),
    }))
}

/// Any array of text or bytes as `Binary`.
pub(super) fn binary(array: &ArrayRef) -> Option<Result<BinaryArray, RowError>> {
    let via = match array.data_type() {
        DataType::Utf8View => DataType::BinaryView,
        DataType::LargeUtf8 => DataType::LargeBinary,
        DataType::Utf8
        | DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => DataType::Binary,
        _ => return None,
    };
    Some(
        check_size(array)
            .and_then(|()| Ok(cast(&cast(array, &via)?, &DataType::Binary)?.as_binary().clone())),
    )
}

/// Arrow's cast of views panics when the result would not fit.
fn check_size(array: &ArrayRef) -> Result<(), RowError> {
    let views = match array.data_type() {
        DataType::Utf8View => array.as_string_view().views(),
        DataType::BinaryView => array.as_binary_view().views(),
        _ => return Ok(()),
    };
    let bytes: u64 = views.iter().map(|&view| u64::from(view as u32)).sum();
    i32::try_from(bytes).map(drop).map_err(|_| RowError::too_large())
}

fn checked_text(array: ArrayRef, simple: SimpleType) -> Result<ArrayRef, RowError> {
    if simple == SimpleType::Json {
        let texts: &StringArray = array.as_string();
        each_value(texts, |row| check_json(texts.value(row)))?;
    }
    Ok(array)
}

pub(crate) fn check_json(text: &str) -> Result<(), RowError> {
    match serde_json::from_str(text) {
        Ok(IgnoredAny) => Ok(()),
        Err(error) => Err(RowError::expected("JSON", format_args!("{}: {error}", quoted(text.as_bytes())))),
    }
}

fn uuids(array: &BinaryArray) -> Result<ArrayRef, RowError> {
    let values = each_value(array, |row| arrays::uuid(array.value(row)))?;
    Ok(Arc::new(FixedSizeBinaryArray::new(16, values.into_flattened().into(), array.nulls().cloned())))
}

pub(super) fn nulls_as_entities(array: &ArrayRef) -> Result<ArrayRef, RowError> {
    let cells = array.as_binary::<i32>().iter().map(|cell| Some(cell.unwrap_or(b"#")));
    Ok(Arc::new(arrays::binary(cells)?))
}
