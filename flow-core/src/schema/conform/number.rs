//! Integers, floats and decimals.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, Float64Array, Int64Array, UInt64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Decimal256Type, Float64Type, Int64Type, UInt64Type, i256};

use super::values::{Converted, cast, each_value};
use crate::schema::SimpleType;
use crate::schema::arrays;
use crate::schema::row_error::RowError;

/// From here on, a double cannot tell neighbouring integers apart.
const EXACT_DOUBLES: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn integers(array: &ArrayRef, simple: SimpleType) -> Converted {
    let (least, greatest) = simple.bounds()?;
    if array.data_type().is_integer() {
        let quick = match simple {
            SimpleType::Int64 | SimpleType::Uint64 => below_power_of_two(array, 63, simple),
            _ => None,
        };
        // A cast that fails does not say where, so the loop below looks again.
        if let Some(converted) = quick.or_else(|| cast(array, &simple.to_arrow()).ok()) {
            return Some(Ok(converted));
        }
    }
    let values = whole_numbers(array, simple.name(), &|value| {
        if (least..=greatest).contains(&value) { Ok(()) } else { Err(RowError::out_of_range(simple, value)) }
    })?;
    Some(values.map(|values| arrays::whole_numbers(simple, values, array.nulls().cloned())))
}

/// The same buffer as `int64` or `uint64`, if it has 64-bit integers that all fit in `bits` bits.
pub(super) fn below_power_of_two(array: &ArrayRef, bits: u32, simple: SimpleType) -> Option<ArrayRef> {
    let buffer = match array.data_type() {
        DataType::Int64 => array.as_primitive::<Int64Type>().values().inner(),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().values().inner(),
        _ => return None,
    };
    let values = ScalarBuffer::<u64>::from(buffer.clone());
    if values.iter().fold(0, |all, value| all | value) >> bits != 0 {
        return None;
    }
    let nulls = array.nulls().cloned();
    Some(match simple {
        SimpleType::Uint64 => Arc::new(UInt64Array::new(values, nulls)),
        _ => Arc::new(Int64Array::new(values.into_inner().into(), nulls)),
    })
}

/// The values of any numeric array, which must be whole and pass `check`. A `uint64` keeps its bits.
pub(super) fn whole_numbers(
    array: &ArrayRef,
    wanted: &str,
    check: &dyn Fn(i128) -> Result<(), RowError>,
) -> Option<Result<Vec<i64>, RowError>> {
    let checked = |value: i128| check(value).map(|()| value as i64);
    Some(match array.data_type() {
        DataType::UInt64 => {
            let values = array.as_primitive::<UInt64Type>().values();
            each_value(array, |row| checked(values[row].into()))
        }
        found if found.is_integer() => cast(array, &DataType::Int64).and_then(|wide| {
            let values = wide.as_primitive::<Int64Type>().values();
            each_value(array, |row| checked(values[row].into()))
        }),
        found if found.is_floating() => cast(array, &DataType::Float64).and_then(|wide| {
            let values = wide.as_primitive::<Float64Type>().values();
            each_value(array, |row| match values[row] {
                value if value.fract() != 0.0 => Err(RowError::expected(wanted, value)),
                value if value.abs() >= EXACT_DOUBLES => Err(RowError::expected(
                    wanted,
                    format_args!("the float {value:e}, which is too large to have kept every digit"),
                )),
                value => checked((value as i64).into()),
            })
        }),
        _ => Exact::of(array)?.and_then(|exact| {
            each_value(array, |row| match exact.rescaled(row, 0).and_then(i256::to_i128) {
                Some(value) => checked(value),
                None => Err(RowError::expected(wanted, exact.show(row))),
            })
        }),
    })
}

/// Seconds in floats or decimals, rounded down to whole ones. Any other array stays as it is.
pub(super) fn floored(array: &ArrayRef) -> Result<ArrayRef, RowError> {
    if array.data_type().is_floating() {
        let wide = cast(array, &DataType::Float64)?;
        // These are likelier a spreadsheet's count of days than seconds, so they keep their fraction and are refused.
        let floor = |value: f64| if (20_000.0..80_000.0).contains(&value) { value } else { value.floor() };
        return Ok(Arc::new(wide.as_primitive::<Float64Type>().unary::<_, Float64Type>(floor)));
    }
    let decimals = (!array.data_type().is_integer()).then(|| Exact::of(array)).flatten().transpose()?;
    let Some(Exact { values, scale: scale @ 1.. }) = decimals else { return Ok(Arc::clone(array)) };
    let Some(one) = power_of_ten(scale.unsigned_abs().into()) else { return Ok(values) };
    let floor = |units: i256| units / one - i256::from(i32::from((units % one).is_negative()));
    let whole = values.as_primitive::<Decimal256Type>().unary::<_, Decimal256Type>(floor);
    Ok(Arc::new(whole.with_data_type(DataType::Decimal256(76, 0))))
}

/// A double is rounded to a float, as a decimal fraction is to either. An integer must be kept exactly.
pub(super) fn floats(array: &ArrayRef, simple: SimpleType) -> Result<ArrayRef, RowError> {
    let narrow = simple == SimpleType::Float;
    if array.data_type().is_integer() {
        let check = |value: i128| match if narrow { value as f32 as i128 } else { value as f64 as i128 } {
            kept if kept == value => Ok(()),
            _ => Err(RowError::expected(simple.name(), format_args!("{value}, which it would round"))),
        };
        whole_numbers(array, simple.name(), &check).transpose()?;
    }
    let wide = cast(array, &DataType::Float64)?;
    if !narrow {
        return Ok(wide);
    }
    let doubles: &Float64Array = wide.as_primitive();
    let values = each_value(array, |row| arrays::narrow_float(doubles.value(row)))?;
    Ok(Arc::new(Float32Array::new(values.into(), array.nulls().cloned())))
}

pub(super) fn decimals(array: &ArrayRef, to: &DataType) -> Converted {
    let &(DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale)) = to else {
        return None;
    };
    let limit = power_of_ten(precision.into())?;
    Some(Exact::of(array)?.and_then(|exact| {
        let values = each_value(array, |row| {
            let fitting = exact.rescaled(row, scale).filter(|units| -limit < *units && *units < limit);
            fitting.ok_or_else(|| {
                RowError::expected(format_args!("decimal({precision}, {scale})"), exact.show(row))
            })
        })?;
        Ok(arrays::decimals(to, values, array.nulls().cloned()))
    }))
}

/// Integers or decimals of any width, as the widest decimals.
struct Exact {
    values: ArrayRef,
    scale: i8,
}

impl Exact {
    fn of(array: &ArrayRef) -> Option<Result<Self, RowError>> {
        let scale = match *array.data_type() {
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale) => scale,
            ref found if found.is_integer() => 0,
            _ => return None,
        };
        Some(cast(array, &DataType::Decimal256(76, scale)).map(|values| Self { values, scale }))
    }

    /// `None` if digits would be lost.
    fn rescaled(&self, row: usize, scale: i8) -> Option<i256> {
        let units = self.values.as_primitive::<Decimal256Type>().value(row);
        let factor = power_of_ten(scale.abs_diff(self.scale).into())?;
        if scale >= self.scale {
            units.checked_mul(factor)
        } else {
            (units % factor == i256::ZERO).then(|| units / factor)
        }
    }

    fn show(&self, row: usize) -> String {
        self.values.as_primitive::<Decimal256Type>().value_as_string(row)
    }
}

fn power_of_ten(exponent: u32) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent)
}
