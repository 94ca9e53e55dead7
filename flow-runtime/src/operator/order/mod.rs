//! Where a row stands in the order of an `ordered` computation. Each host keeps the waiting rows in its own way.
//!
//! Once the watermark has passed a second, a key gets the timers that are due by that second, then its rows of that
//! second, and then the timers that those rows set for times already reached.

#[cfg(test)]
mod tests;

use flow_core::check::HandlerInfo;
use flow_core::event_time::{EventTimeInfo, TimeFormat};
use flow_core::spec::{Computation, TimeType};
use flow_core::time::LATEST_EVENT_TIME;

use super::input_rows::InputRows;
use crate::error::Error;

const SECOND: u64 = 1_000_000;
/// So many of the lowest bits of a turn are its stream's rank.
pub(crate) const RANK_BITS: u32 = 12;

/// A row's exact time and then its stream's rank, in one number that sorts as they do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn(u64);

impl Turn {
    #[inline(always)]
    pub(crate) fn second(self) -> u64 {
        self.0 >> 32
    }

    /// Its place within the second. The numbers below 4,096 are left for timer streams, which go first.
    #[inline(always)]
    pub(crate) fn within_second(self) -> u32 {
        self.0 as u32
    }

    /// The time in microseconds.
    #[cfg(feature = "companion")]
    pub(crate) fn time(self) -> u64 {
        self.second() * SECOND + u64::from(self.within_second() >> RANK_BITS) - 1
    }
}

/// What is fixed about the order of one input stream or event-time timer stream.
pub(crate) struct OrderRoute {
    rank: u64,
    /// The field that has a row's exact time, unless the row has only whole seconds.
    exact_time: Option<EventTimeInfo<'static>>,
}

impl OrderRoute {
    /// `None` if the stream is not delivered in order. `listed` is the list of `ordered = […]`.
    pub(super) fn new(
        computation: &Computation,
        listed: &[&str],
        stream: &str,
        handler: &HandlerInfo<'static>,
    ) -> Option<Self> {
        let is_timer = computation.timers.iter().any(|it| it.id == stream && it.time_type == TimeType::Event);
        if !computation.is_ordered() || !is_timer && computation.inputs.iter().all(|input| input != stream) {
            return None;
        }
        let position = |stream: &str| listed.iter().position(|it| *it == stream).unwrap_or(listed.len());
        let earlier =
            computation.inputs.iter().filter(|it| (position(it), it.as_str()) < (position(stream), stream));
        let field = handler.params[0].ty.row.and_then(|row| row.event_time);
        Some(Self {
            rank: earlier.take((1 << RANK_BITS) - 1).count() as u64,
            exact_time: field.filter(|field| field.format != TimeFormat::Seconds),
        })
    }

    /// The turn of one of this stream's rows, given its second and the microseconds after that.
    #[inline(always)]
    pub(crate) fn turn(&self, second: u64, micros: u64) -> Turn {
        Turn(second.min(LATEST_EVENT_TIME) << 32 | (micros + 1) << RANK_BITS | self.rank)
    }

    /// Gives the turn of each row of a batch. Watermarks follow the host's `seconds`, so those win where a spec takes
    /// them from somewhere other than the field.
    pub(crate) fn turns<'a>(
        &'a self,
        rows: &'a InputRows,
        seconds: &'a [u64],
    ) -> Result<impl Fn(usize) -> Turn + 'a, Error> {
        let exact = self.exact_time.map(|field| rows.exact_times(field)).transpose();
        let exact =
            exact.map_err(|it| Error::Failed(format!("cannot read event times: {}", it.message())))?;
        let exact = exact.unwrap_or_default();
        Ok(move |row: usize| {
            let start = seconds[row].wrapping_mul(SECOND);
            let micros = exact.get(row).map(|time| time.as_micros().wrapping_sub(start));
            self.turn(seconds[row], micros.filter(|&micros| micros < SECOND).unwrap_or(0))
        })
    }
}
