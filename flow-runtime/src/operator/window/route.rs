//! What ties a handler to its computation's window.

use flow_core::check::HandlerInfo;
use flow_core::event_time::{EventTimeInfo, TimeFormat};
use flow_core::spec::Computation;
use flow_core::window::{OPEN_WINDOWS, WindowShape};

use super::assigner::WindowAssigner;
use crate::error::Error;

/// What is fixed about the window calls of one handler.
pub(crate) struct WindowRoute {
    pub assigner: WindowAssigner,
    /// The position of the window state among the program's states.
    pub state: usize,
    pub(super) timer_stream: u32,
    /// The positions of the inputs whose watermarks close windows.
    pub watched: Vec<usize>,
    /// The field that has a row's exact time, unless whole seconds place every row.
    pub(super) exact_time: Option<EventTimeInfo<'static>>,
}

impl WindowRoute {
    pub(crate) fn new(
        shape: WindowShape<'_>,
        state: usize,
        computation: &Computation,
        handler: &HandlerInfo<'static>,
    ) -> Result<Self, Error> {
        let Computation { id, timers, inputs, .. } = computation;
        let Some(timer_stream) = timers.iter().position(|timer| timer.id == OPEN_WINDOWS) else {
            return Err(Error::Failed(format!("the spec of `{id}` lacks the timer stream `{OPEN_WINDOWS}`")));
        };
        let watches = timers[timer_stream].watches.iter();
        let needs_fractions = shape.splits_seconds() || matches!(shape, WindowShape::Session { .. });
        let field = handler.params[0].ty.row.and_then(|row| row.event_time);
        Ok(Self {
            assigner: WindowAssigner::new(shape)?,
            state,
            timer_stream: timer_stream as u32,
            watched: watches.filter_map(|(id, _)| inputs.iter().position(|it| it == id)).collect(),
            exact_time: field.filter(|field| needs_fractions && field.format != TimeFormat::Seconds),
        })
    }
}
