//! What ties a handler to its computation's window, and which of its rows are late.

use flow_core::event_time::{EventTimeInfo, TimeFormat};
use flow_core::spec::Computation;
use flow_core::time::{LATEST_EVENT_TIME, Timestamp};
use flow_core::window::{OPEN_WINDOWS, WindowShape};

use super::assigner::{RowAssigner, SECOND, WindowAssigner};
use super::column::OpenWindows;
use crate::error::Error;
use crate::operator::{Call, CallInput, Cause, Failure, Handler, NewTimer};

/// What is fixed about the window calls of one handler.
pub(crate) struct WindowRoute {
    pub assigner: WindowAssigner,
    /// The position of the window state among the program's states.
    pub state: usize,
    timer_stream: u32,
    /// The positions of the inputs whose watermarks close windows.
    pub watched: Vec<usize>,
    /// The field that has a row's exact time, unless whole seconds place every row.
    exact_time: Option<EventTimeInfo<'static>>,
}

impl WindowRoute {
    pub(crate) fn new(
        shape: WindowShape<'_>,
        state: usize,
        computation: &Computation,
        handler: &Handler,
    ) -> Result<Self, Error> {
        let timer_stream =
            computation.timers.iter().position(|timer| timer.id == OPEN_WINDOWS).ok_or_else(|| {
                Error::Failed(format!(
                    "the spec of `{}` lacks the timer stream `{OPEN_WINDOWS}`",
                    computation.id
                ))
            })?;
        let watches = computation.timers[timer_stream].watches.iter();
        let needs_fractions = shape.splits_seconds() || matches!(shape, WindowShape::Session { .. });
        let field = handler.info.params[0].ty.row.and_then(|row| row.event_time);
        Ok(Self {
            assigner: WindowAssigner::new(shape)?,
            state,
            timer_stream: timer_stream as u32,
            watched: watches
                .filter_map(|(id, _)| computation.inputs.iter().position(|it| it == id))
                .collect(),
            exact_time: field.filter(|field| needs_fractions && field.format != TimeFormat::Seconds),
        })
    }

    /// The times of a call's messages, and the watermark that they come under.
    pub(crate) fn clock<'a>(&'a self, input: &CallInput<'a>) -> Result<WindowClock<'a>, Failure> {
        let watermark = self.watched.iter().map(|&at| input.time.watermarks[at]).min().unwrap_or(0);
        Ok(WindowClock {
            assigner: self.assigner.under(watermark),
            seconds: input.event_times,
            exact: self
                .exact_time
                .map(|field| input.rows.exact_times(field))
                .transpose()?
                .unwrap_or_default(),
        })
    }

    /// Sets the timer that closes the window with this end.
    #[inline]
    pub(crate) fn set_timer(&self, call: &Call<'_>, cause: &Cause, end: u64) {
        call.workspace.timers.borrow_mut().push(NewTimer {
            trigger: self.assigner.trigger(end),
            event_time: self.assigner.event_time(end),
            slot: cause.slot,
            cause: call.first_cause + cause.pick,
            stream: self.timer_stream,
        });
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
