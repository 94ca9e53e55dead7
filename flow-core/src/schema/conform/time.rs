//! Dates, times and intervals. What is finer than a column's unit is dropped, but a date must be a midnight.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type, TimeUnit, UInt64Type};

use super::values::{Converted, cast, each_value};
use super::{bytes, number};
use crate::schema::SimpleType;
use crate::schema::arrays;
use crate::schema::row_error::{RowError, quoted};
use crate::time::{DATE_NUMBERS, SECONDS_PER_DAY, finer_unit, parse_iso8601, spells_date};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * NANOS_PER_SECOND;

pub(super) fn unix_times(array: &ArrayRef) -> Converted {
    // 2^36 seconds is beyond the year 4000, and below what `finer_unit` suspects.
    if let Some(seconds) = number::below_power_of_two(array, 36, SimpleType::Uint64)
        && !may_hold_date(seconds.as_primitive::<UInt64Type>().values())
    {
        return Some(Ok(seconds));
    }
    const WANTED: &str = "whole seconds since 1970";
    let check = |value: i128| match u64::try_from(value).map(finer_unit) {
        Ok(None) => check_not_date(value),
        Ok(Some(unit)) => Err(RowError::expected(
            WANTED,
            format_args!(
                "{value}, which looks like {unit}; convert the column to seconds, or to a timestamp"
            ),
        )),
        Err(_) => Err(RowError::expected(WANTED, value)),
    };
    let seconds = whole_seconds(array, WANTED, &check).or_else(|| {
        moments(array, NANOS_PER_SECOND, &|seconds| match seconds {
            0.. => Ok(()),
            _ => Err(RowError::expected(WANTED, "a time before 1970")),
        })
    })?;
    Some(seconds.map(|seconds| arrays::whole_numbers(SimpleType::Uint64, seconds, array.nulls().cloned())))
}

/// It never stops early and compares only 32 bits, which lets the compiler use vector instructions.
fn may_hold_date(values: &[u64]) -> bool {
    let (first, last) = (*DATE_NUMBERS.start() as u32, *DATE_NUMBERS.end() as u32);
    values.iter().fold(false, |found, &value| found | ((value as u32).wrapping_sub(first) <= last - first))
}

fn check_not_date(seconds: i128) -> Result<(), RowError> {
    match u64::try_from(seconds).is_ok_and(spells_date) {
        true => Err(RowError::expected(
            "seconds since 1970",
            format_args!(
                "{seconds}, which looks like a date; convert the column to dates, or read it as an integer"
            ),
        )),
        false => Ok(()),
    }
}

/// Numbers of seconds, without their fractions.
fn whole_seconds(array: &ArrayRef, wanted: &str, check: Check<'_>) -> Option<Result<Vec<i64>, RowError>> {
    match number::floored(array) {
        Ok(whole) => number::whole_numbers(&whole, wanted, check),
        Err(error) => Some(Err(error)),
    }
}

pub(super) fn times(array: &ArrayRef, simple: SimpleType) -> Converted {
    let (least, greatest) = simple.bounds()?;
    let unit = simple.micros_per_unit()? * 1000;
    let check = |value: i128| {
        if (least..=greatest).contains(&value) { Ok(()) } else { Err(RowError::out_of_range(simple, value)) }
    };
    let values = match (simple, array.data_type()) {
        (
            SimpleType::Interval | SimpleType::Interval64,
            DataType::Duration(tick) | DataType::Time32(tick) | DataType::Time64(tick),
        ) => ticks(array, nanos_in(*tick), unit, &check),
        (SimpleType::Interval | SimpleType::Interval64, _) => return None,
        // A bare number of microseconds cannot be told from one of seconds.
        (SimpleType::Timestamp | SimpleType::Timestamp64, _) => moments(array, unit, &check)?,
        (SimpleType::Datetime | SimpleType::Datetime64, _) => {
            whole_seconds(array, simple.name(), &|value| check(value).and_then(|()| check_not_date(value)))
                .or_else(|| moments(array, unit, &check))?
        }
        _ => number::whole_numbers(array, simple.name(), &check).or_else(|| moments(array, unit, &check))?,
    };
    Some(values.map(|values| arrays::whole_numbers(simple, values, array.nulls().cloned())))
}

type Check<'a> = &'a dyn Fn(i128) -> Result<(), RowError>;

/// Timestamps, dates or ISO 8601 text, counted from 1970 in `unit` nanoseconds. No zone means UTC.
fn moments(array: &ArrayRef, unit: i64, check: Check<'_>) -> Option<Result<Vec<i64>, RowError>> {
    Some(match array.data_type() {
        DataType::Timestamp(tick, _) => ticks(array, nanos_in(*tick), unit, check),
        DataType::Date32 => ticks(array, NANOS_PER_DAY, unit, check),
        DataType::Date64 => ticks(array, nanos_in(TimeUnit::Millisecond), unit, check),
        _ => bytes::binary(array)?.and_then(|texts| {
            each_value(array, |row| {
                let text = texts.value(row);
                let micros = parse_iso8601(text).map_err(|reason| {
                    RowError::expected("a date and time", format_args!("{}: {reason}", quoted(text)))
                })?;
                rescale(micros, 1000, unit, check)
            })
        }),
    })
}

fn ticks(array: &ArrayRef, tick: i64, unit: i64, check: Check<'_>) -> Result<Vec<i64>, RowError> {
    let counts = match array.data_type() {
        DataType::Time32(_) => cast(&cast(array, &DataType::Int32)?, &DataType::Int64)?,
        _ => cast(array, &DataType::Int64)?,
    };
    let counts = counts.as_primitive::<Int64Type>().values();
    each_value(array, |row| rescale(counts[row], tick, unit, check))
}

/// Of any two units, one is a multiple of the other.
#[inline]
fn rescale(count: i64, tick: i64, unit: i64, check: Check<'_>) -> Result<i64, RowError> {
    let value = if tick >= unit {
        i128::from(count) * i128::from(tick / unit)
    } else if unit == NANOS_PER_DAY && count % (unit / tick) != 0 {
        return Err(RowError::expected("a date", "a time that is not midnight UTC"));
    } else {
        count.div_euclid(unit / tick).into()
    };
    check(value).map(|()| value as i64)
}

fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}
