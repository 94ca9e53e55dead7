//! `#[flow(event_time)]`: what the compiler checks of the field, and reading its column.

use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit, UInt64Type};

use super::RowError;
use crate::const_text::ConstText;
use crate::event_time::{EventTimeInfo, TimeFormat};
use crate::schema::{SimpleType, TypeInfo};
use crate::time::Timestamp;

/// The unit that a time type counts in. An integer has none of its own.
const fn own_format(ty: &TypeInfo<'_>) -> Option<TimeFormat> {
    match ty {
        TypeInfo::UnixTime | TypeInfo::Simple(SimpleType::Datetime | SimpleType::Datetime64) => {
            Some(TimeFormat::Seconds)
        }
        TypeInfo::Simple(SimpleType::Timestamp | SimpleType::Timestamp64) => Some(TimeFormat::Microseconds),
        _ => None,
    }
}

/// The description of a field with `#[flow(event_time)]`, or `None` if [`check_event_time`] refuses the field.
#[must_use]
pub const fn event_time<'a>(
    column: &'a str,
    ty: TypeInfo<'_>,
    unit: Option<TimeFormat>,
    out_of_order: Option<(u64, u32)>,
) -> Option<EventTimeInfo<'a>> {
    let ((Some(format), _) | (None, Some(format))) = (own_format(&ty), unit) else { return None };
    let out_of_order = match out_of_order {
        Some((seconds, nanos)) => Some(Duration::new(seconds, nanos)),
        None => None,
    };
    Some(EventTimeInfo { column, format, out_of_order })
}

/// The event time of a struct, from those of its own field and of its flattened ones.
#[must_use]
pub const fn first_event_time<'a>(candidates: &[Option<EventTimeInfo<'a>>]) -> Option<EventTimeInfo<'a>> {
    match candidates {
        [] => None,
        [None, rest @ ..] => first_event_time(rest),
        [found, ..] => *found,
    }
}

/// Fails the build if a flattened field brings in an event time, and one of the `others` is there too.
#[track_caller]
pub const fn check_one_event_time(
    flattened: Option<EventTimeInfo<'_>>,
    others: &[Option<EventTimeInfo<'_>>],
) {
    if let (Some(flattened), Some(other)) = (flattened, first_event_time(others)) {
        let mut text = ConstText::new();
        text.push_all(&["this brings in the event time `", flattened.column, "`, and `", other.column]);
        panic!("{}", text.push("` is one too\nhelp: keep `#[flow(event_time)]` on one of them").as_str());
    }
}

/// Fails the build unless a field of this type, which the source spells as `shown`, can be an event time.
#[track_caller]
pub const fn check_event_time(shown: &str, ty: TypeInfo<'_>, unit: Option<TimeFormat>) {
    use SimpleType::{Int32, Int64, Uint32, Uint64};
    let (problem, help) = match (ty, own_format(&ty), unit) {
        (TypeInfo::Invalid, ..)
        | (_, Some(_), None)
        | (TypeInfo::Simple(Int64 | Uint64), _, Some(_))
        | (TypeInfo::Simple(Int32 | Uint32), _, Some(TimeFormat::Seconds)) => return,
        (_, Some(own), Some(unit)) if own as u8 == unit as u8 => return,
        (_, Some(_), Some(_)) => ("has a unit of its own", "remove `unit`, or make the field a `u64`"),
        (TypeInfo::Simple(Int32 | Uint32 | Int64 | Uint64), _, None) => (
            "does not say what it counts",
            "add `unit = \"s\"`, `\"ms\"`, `\"us\"` or `\"ns\"` beside `event_time`, or make the field a `UnixTime`",
        ),
        (TypeInfo::Simple(Int32 | Uint32), ..) => {
            ("is too small for a time in that unit", "make the field a `u64`")
        }
        (TypeInfo::Optional(_), ..) => {
            ("may be null, and every row needs an event time", "remove the `Option`")
        }
        _ => (
            "cannot hold an event time",
            "make the field a `UnixTime` or a `Timestamp`, which also read dates as text, or an integer with a `unit`",
        ),
    };
    panic!("{}", ConstText::new().push_all(&["`", shown, "` ", problem, "\nhelp: ", help]).as_str());
}

impl EventTimeInfo<'_> {
    /// The exact event time of each row of a batch in the stored form. One before 1970 becomes 0, which is no valid
    /// event time, and one too large to count in microseconds becomes [`Timestamp::MAX`].
    pub fn read(&self, batch: &RecordBatch) -> Result<Vec<Timestamp>, RowError> {
        let refuse = |reason: &dyn std::fmt::Display| RowError::new(reason).in_column(self.column);
        let column =
            batch.column_by_name(self.column).ok_or_else(|| refuse(&"the input has no such column"))?;
        let format = match column.data_type() {
            DataType::Timestamp(TimeUnit::Second, _) => TimeFormat::Seconds,
            DataType::Timestamp(TimeUnit::Millisecond, _) => TimeFormat::Milliseconds,
            DataType::Timestamp(TimeUnit::Microsecond, _) => TimeFormat::Microseconds,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => TimeFormat::Nanoseconds,
            _ => self.format,
        };
        let time = |count: u64| match format {
            TimeFormat::Seconds | TimeFormat::Iso8601 => Timestamp::from_secs(count),
            TimeFormat::Milliseconds => Timestamp::from_millis(count),
            TimeFormat::Microseconds => Timestamp::from_micros(count),
            TimeFormat::Nanoseconds => Timestamp::from_micros(count / 1000),
        };
        if let Some(counts) = column.as_primitive_opt::<UInt64Type>() {
            return Ok(counts.values().iter().map(|&count| time(count)).collect());
        }
        let counts = cast(column, &DataType::Int64).map_err(|error| refuse(&error))?;
        let counts = counts.as_primitive::<Int64Type>();
        Ok(counts.values().iter().map(|&count| time(count.max(0) as u64)).collect())
    }
}
