//! Settling the event time of emitted rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit, UInt64Type};
use flow_core::spec::{Assigner, Computation, TimeFormat};
use flow_core::time::{LATEST_EVENT_TIME, MICROS_PER_SECOND, SECONDS_PER_DAY, parse_iso8601};

use crate::error::Error;
use crate::row::describe_row;

pub(crate) struct Assigned {
    pub event_times: ScalarBuffer<u64>,
    /// The rows that have no valid time, in order, each with the reason.
    pub bad: Vec<(u32, String)>,
}

/// `inherited` gives the times that stand when the computation has no assigner.
pub(crate) fn assign(
    computation: &Computation,
    batch: &RecordBatch,
    inherited: impl FnOnce() -> ScalarBuffer<u64>,
    now: u64,
) -> Result<Assigned, Error> {
    let Assigned { mut event_times, mut bad } = match &computation.assigner {
        Some(assigner) => read(assigner, batch).map_err(|reason| {
            Error::Failed(format!(
                "`{}` takes event times from `{}`, {reason}",
                computation.id, assigner.column
            ))
        })?,
        None => Assigned { event_times: inherited(), bad: Vec::new() },
    };
    if computation.assigner.as_ref().is_some_and(|assigner| assigner.limit_by_system_timestamp) {
        event_times = event_times.iter().map(|&time| time.min(now)).collect();
    }
    // One far-off date in an input would make everything after it late.
    let ahead = if computation.kind.is_source() { now + SECONDS_PER_DAY as u64 } else { u64::MAX };
    let latest = LATEST_EVENT_TIME.min(ahead);
    if event_times.iter().fold(false, |found, &time| found | (time.wrapping_sub(1) >= latest)) {
        let wrong = (0..).zip(&event_times).filter(|&(_, &time)| time == 0 || time > latest);
        bad.extend(wrong.map(|(row, &time)| (row, out_of_range(time, computation.assigner.as_ref()))));
        bad.sort_by_key(|&(row, _)| row);
        bad.dedup_by_key(|&mut (row, _)| row);
    }
    if let Some(assigner) = &computation.assigner {
        bad.iter_mut().for_each(|(_, reason)| *reason = format!("column `{}`: {reason}", assigner.column));
    }
    Ok(Assigned { event_times, bad })
}

/// As [`assign`], outside a source, where a row without a valid time is the code's fault and not the input's.
/// `output` is a position among the computation's.
pub(crate) fn assign_emitted(
    computation: &Computation,
    output: usize,
    batch: &RecordBatch,
    inherited: impl FnOnce() -> ScalarBuffer<u64>,
    now: u64,
) -> Result<ScalarBuffer<u64>, Error> {
    let Assigned { event_times, bad } = assign(computation, batch, inherited, now)?;
    let Some((row, reason)) = bad.first() else { return Ok(event_times) };
    let (id, stream, row) =
        (&computation.id, &computation.outputs[output], describe_row(batch, *row as usize));
    Err(Error::Failed(format!("computation `{id}` emitted {row} to `{stream}`: {reason}")))
}

fn out_of_range(time: u64, assigner: Option<&Assigner>) -> String {
    let in_seconds = assigner.is_some_and(|assigner| assigner.format == TimeFormat::Seconds);
    match time {
        0 => "expected an event time after 1970, found 0, which means \"not set\"".to_owned(),
        1..=LATEST_EVENT_TIME => format!(
            "the event time {time} is more than a day ahead of the clock, and would make the rows after it late; \
             to use the clock instead, set `limit_by_system_timestamp = %true` in the `event_timestamp_assigner`"
        ),
        _ if in_seconds => format!(
            "expected an event time in seconds, found {time}, which is after the year 2100; if it counts \
             milliseconds, make the field a `u64` with `unit = \"ms\"`, or in a spec file set `format = milli_seconds`"
        ),
        _ => "the event time is after the year 2100; check its unit".to_owned(),
    }
}

fn read(assigner: &Assigner, batch: &RecordBatch) -> Result<Assigned, String> {
    let column = batch.column_by_name(&assigner.column).ok_or("which the rows lack")?;
    let widened = |ty| cast(column, &ty).map_err(|error| format!("which cannot be read: {error}"));
    let per_second = assigner.format.unit().map_or(1, |(_, per_second)| per_second);
    Ok(match (column.data_type(), assigner.format) {
        (DataType::UInt64, TimeFormat::Seconds) if column.null_count() == 0 => {
            Assigned { event_times: column.as_primitive::<UInt64Type>().values().clone(), bad: Vec::new() }
        }
        (DataType::UInt64, TimeFormat::Milliseconds) if column.null_count() == 0 => {
            // The compiler turns a division by a constant into a multiplication, which is several times as fast.
            let millis = column.as_primitive::<UInt64Type>().values();
            Assigned { event_times: millis.iter().map(|millis| millis / 1000).collect(), bad: Vec::new() }
        }
        (DataType::Utf8 | DataType::Binary, TimeFormat::Iso8601) => {
            let text = widened(DataType::Binary)?;
            let text = text.as_binary::<i32>();
            each(column, |row| {
                let micros = parse_iso8601(text.value(row)).map_err(|error| {
                    let shown = String::from_utf8_lossy(&text.value(row)[..text.value(row).len().min(60)]);
                    format!("expected an ISO 8601 time, found {shown:?}: {error}")
                })?;
                not_before_1970(micros, MICROS_PER_SECOND)
            })
        }
        (DataType::Timestamp(unit, _), _) => {
            let per_second = match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1000,
                TimeUnit::Microsecond => MICROS_PER_SECOND,
                TimeUnit::Nanosecond => 1000 * MICROS_PER_SECOND,
            };
            let ticks = widened(DataType::Int64)?;
            each(column, |row| not_before_1970(ticks.as_primitive::<Int64Type>().value(row), per_second))
        }
        (ty, format) if format.unit().is_some() && ty.is_unsigned_integer() => {
            let ticks = widened(DataType::UInt64)?;
            let ticks = ticks.as_primitive::<UInt64Type>();
            each(column, |row| Ok(ticks.value(row) / per_second as u64))
        }
        (ty, format) if format.unit().is_some() && ty.is_signed_integer() => {
            let ticks = widened(DataType::Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>();
            each(column, |row| not_before_1970(ticks.value(row), per_second))
        }
        (ty, _) => {
            return Err(format!(
                "whose type {ty} does not suit the assigner's `format`; give the stream a schema in the spec, or \
                 change the format"
            ));
        }
    })
}

fn each(column: &ArrayRef, seconds: impl Fn(usize) -> Result<u64, String>) -> Assigned {
    let mut bad = Vec::new();
    let nulls = column.nulls();
    let time = |row| {
        let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
        let time = if is_null { Err("expected an event time, found null".to_owned()) } else { seconds(row) };
        time.unwrap_or_else(|reason| {
            bad.push((row as u32, reason));
            1
        })
    };
    Assigned { event_times: (0..column.len()).map(time).collect(), bad }
}

fn not_before_1970(ticks: i64, per_second: i64) -> Result<u64, String> {
    u64::try_from(ticks.div_euclid(per_second))
        .map_err(|_| "expected an event time after 1970, found an earlier one".to_owned())
}
