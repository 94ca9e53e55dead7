//! Time within one call: the exact time of each row, which rows are late, and the timers that close windows.

use flow_core::time::{LATEST_EVENT_TIME, Timestamp};

use super::assigner::{RowAssigner, SECOND, WindowAssigner};
use super::route::WindowRoute;
use crate::operator::state_column::OpenWindows;
use crate::operator::{Call, CallInput, Cause, Failure};

impl WindowRoute {
    /// The times of a call's messages, and the watermark that they come under.
    pub(crate) fn clock<'a>(&'a self, input: &CallInput<'a>) -> Result<WindowClock<'a>, Failure> {
        let watermark = self.watched.iter().map(|&at| input.time.watermarks[at]).min().unwrap_or(0);
        let exact = self.exact_time.map(|field| input.rows.exact_times(field)).transpose()?;
        Ok(WindowClock {
            assigner: self.assigner.under(watermark),
            seconds: input.event_times,
            exact: exact.unwrap_or_default(),
        })
    }

    /// Sets the timer that closes the window with this end.
    #[inline]
    pub(crate) fn set_timer(&self, call: &Call<'_>, cause: &Cause, end: u64) {
        call.set_timer(cause, self.timer_stream, self.assigner.trigger(end), self.assigner.event_time(end));
    }
}

/// Time, as the windows of one call see it.
pub(crate) struct WindowClock<'a> {
    pub assigner: RowAssigner<'a>,
    /// These two are by row of the batch. `exact` is empty where seconds are enough.
    seconds: &'a [u64],
    exact: &'a [Timestamp],
}

impl WindowClock<'_> {
    /// Watermarks follow the host's seconds, so those win where a spec takes them from somewhere other than the field.
    #[inline(always)]
    pub(crate) fn time(&self, row: usize) -> u64 {
        let second = self.seconds[row].min(LATEST_EVENT_TIME) * SECOND;
        let exact = self.exact.get(row).map(|time| time.as_micros());
        exact.filter(|exact| exact.wrapping_sub(second) < SECOND).unwrap_or(second)
    }

    /// How many of these rows, from the first on, are late, or else how many are certain not to be.
    ///
    /// Whether a row joins a session depends on the rows before it, so those must be handled before the next run is
    /// asked for.
    pub(crate) fn next_run(&self, picks: &[u32], slots: &[u32], windows: &dyn OpenWindows) -> (usize, bool) {
        let open_from = self.assigner.open_from();
        let is_behind = |row: u32| self.time(row as usize) < open_from;
        let joins = |row: u32, slot: u32| match *self.assigner.windows {
            WindowAssigner::Session { gap } => {
                windows.joins_session(slot, self.time(row as usize), gap, self.assigner.watermark)
            }
            _ => false,
        };
        match picks.iter().zip(slots).take_while(|&(&row, &slot)| is_behind(row) && !joins(row, slot)).count()
        {
            0 => (1 + picks[1..].iter().take_while(|&&row| !is_behind(row)).count(), false),
            late => (late, true),
        }
    }
}
