//! Arrays in the stored form, from values whose type is known only at run time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, PrimitiveArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, i256};

use super::SimpleType;
use super::row_error::{RowError, quoted};

/// Integers, dates, times or intervals, in YTsaurus' unit and within bounds. A `uint64` comes as its bits.
pub(crate) fn whole_numbers(simple: SimpleType, values: Vec<i64>, nulls: Option<NullBuffer>) -> ArrayRef {
    use SimpleType as S;
    macro_rules! array {
        ($arrow:ident) => {{
            let scale = simple.arrow_scale();
            let values = values.into_iter().map(|value| (value * scale) as _).collect();
            primitive::<types::$arrow>(&simple.to_arrow(), values, nulls)
        }};
    }
    match simple {
        S::Int8 => array!(Int8Type),
        S::Int16 => array!(Int16Type),
        S::Int32 => array!(Int32Type),
        S::Uint8 => array!(UInt8Type),
        S::Uint16 => array!(UInt16Type),
        S::Uint32 => array!(UInt32Type),
        S::Uint64 => array!(UInt64Type),
        S::Date | S::Date32 => array!(Date32Type),
        S::Datetime | S::Datetime64 => array!(TimestampMillisecondType),
        S::Timestamp | S::Timestamp64 => array!(TimestampMicrosecondType),
        S::Interval | S::Interval64 => array!(DurationMicrosecondType),
        _ => primitive::<types::Int64Type>(&DataType::Int64, values, nulls),
    }
}

pub(crate) fn primitive<T: ArrowPrimitiveType>(
    data_type: &DataType,
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}

pub(crate) fn decimals(data_type: &DataType, values: Vec<i256>, nulls: Option<NullBuffer>) -> ArrayRef {
    match data_type {
        DataType::Decimal128(..) => primitive::<types::Decimal128Type>(
            data_type,
            values.into_iter().map(i256::as_i128).collect(),
            nulls,
        ),
        _ => primitive::<types::Decimal256Type>(data_type, values, nulls),
    }
}

pub(crate) fn binary(cells: impl Iterator<Item = Option<impl AsRef<[u8]>>>) -> Result<BinaryArray, RowError> {
    let (mut offsets, mut bytes, mut valid) = (vec![0], Vec::new(), Vec::new());
    for cell in cells {
        valid.push(cell.is_some());
        bytes.extend_from_slice(cell.as_ref().map_or(&[], AsRef::as_ref));
        offsets.push(i32::try_from(bytes.len()).map_err(|_| RowError::too_large())?);
    }
    let nulls = valid.contains(&false).then(|| valid.into());
    Ok(BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls))
}

/// The same buffers as text.
pub(crate) fn text(array: &BinaryArray) -> Result<StringArray, RowError> {
    // Arrow checks the whole buffer, of which a slice uses only a part.
    let offsets = array.offsets();
    let (start, end) = (offsets[0], offsets[array.len()]);
    let bytes = array.values().slice_with_length(start as usize, (end - start) as usize);
    StringArray::try_new(offsets.clone().subtract(start), bytes, array.nulls().cloned()).or_else(|_| {
        // The bad bytes may lie under a null.
        let text =
            |(row, cell): (usize, Option<_>)| cell.map(utf8).transpose().map_err(|error| error.at_row(row));
        array.iter().enumerate().map(text).collect()
    })
}

fn utf8(bytes: &[u8]) -> Result<&str, RowError> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| {
        RowError::expected("UTF-8 text", format_args!("{}; a `Vec<u8>` field takes any bytes", quoted(bytes)))
    })
}

/// 16 bytes, or 32 hexadecimal digits with any hyphens between them.
pub(crate) fn uuid(bytes: &[u8]) -> Result<[u8; 16], RowError> {
    let spelled = || {
        let mut digits =
            bytes.iter().filter(|&&byte| byte != b'-').map(|&byte| char::from(byte).to_digit(16));
        let value = (0..32).try_fold(0, |value, _| Some(value << 4 | u128::from(digits.next()??)))?;
        digits.next().is_none().then(|| value.to_be_bytes())
    };
    bytes.try_into().ok().or_else(spelled).ok_or_else(|| RowError::expected("uuid", quoted(bytes)))
}

/// Rounds, but does not overflow.
#[inline]
pub(crate) fn narrow_float(value: f64) -> Result<f32, RowError> {
    match value as f32 {
        narrow if narrow.is_infinite() && value.is_finite() => {
            Err(RowError::expected("float", format_args!("{value:e}, which is beyond its range")))
        }
        narrow => Ok(narrow),
    }
}
