//! Which window a time is in, and when a window closes.

use std::ops::Range;

use flow_core::time::{LATEST_EVENT_TIME, MICROS_PER_SECOND};
use flow_core::window::WindowShape;
use jiff::tz::TimeZone;

use super::zone;
use crate::error::Error;

pub(super) const SECOND: u64 = MICROS_PER_SECOND as u64;

/// No window ends after this second, so a greater watermark says nothing more.
const ALL_CLOSED: u64 = 3 * LATEST_EVENT_TIME;

/// A window's shape, with its zone's rules parsed.
#[derive(Clone)]
pub(crate) enum WindowAssigner {
    Tumbling { size: u64, zone: Option<TimeZone> },
    Sliding { size: u64, every: u64 },
    Session { gap: u64 },
}

impl WindowAssigner {
    pub(crate) fn new(shape: WindowShape<'_>) -> Result<Self, Error> {
        Ok(match shape {
            WindowShape::Tumbling { size, zone } => {
                let zone = zone.map(|zone| TimeZone::tzif(zone.name, zone.tzif)).transpose();
                let zone = zone.map_err(|error| Error::Failed(format!("cannot use `{shape}`: {error}")))?;
                Self::Tumbling { size, zone }
            }
            WindowShape::Sliding { size, every } => Self::Sliding { size, every },
            WindowShape::Session { gap } => Self::Session { gap },
        })
    }

    /// The pane of a row: its tumbling window, its part of the sliding windows, or the session that it alone makes.
    fn pane(&self, time: u64) -> Range<u64> {
        match *self {
            Self::Tumbling { size, zone: Some(ref zone) } => zone::window(zone, size, time),
            Self::Tumbling { size: length, zone: None } | Self::Sliding { every: length, .. } => {
                let start = time - time % length;
                start..start + length
            }
            Self::Session { gap } => time..time + gap,
        }
    }

    /// The latest time of a row in the window with this end. A row at a session's very end still joins it.
    #[inline]
    pub(crate) fn last_instant(&self, end: u64) -> u64 {
        if matches!(self, Self::Session { .. }) { end } else { end.saturating_sub(1) }
    }

    /// The first watermark at which no more rows can come for the window with this end.
    #[inline]
    pub(crate) fn trigger(&self, end: u64) -> u64 {
        self.last_instant(end) / SECOND + 1
    }

    /// The event time, in seconds, of all that comes of the window with this end.
    #[inline]
    pub(crate) fn event_time(&self, end: u64) -> u64 {
        (self.last_instant(end) / SECOND).clamp(1, LATEST_EVENT_TIME)
    }

    pub(crate) fn under(&self, watermark: u64) -> RowAssigner<'_> {
        RowAssigner { windows: self, watermark: watermark.min(ALL_CLOSED) * SECOND, recent: 0..0 }
    }
}

/// Assigns the rows that come under one watermark.
pub(crate) struct RowAssigner<'a> {
    pub windows: &'a WindowAssigner,
    /// In microseconds.
    pub(super) watermark: u64,
    /// The last pane that was worked out. Rows of other keys tend to need the same, and a zone makes it costly.
    recent: Range<u64>,
}

impl RowAssigner<'_> {
    #[inline]
    pub(super) fn pane(&mut self, time: u64) -> Range<u64> {
        if !self.recent.contains(&time) {
            self.recent = self.windows.pane(time);
        }
        self.recent.clone()
    }

    /// The end of the first open window that has the pane with this end.
    #[inline]
    pub(super) fn first_end(&self, pane_end: u64) -> u64 {
        if pane_end > self.watermark { pane_end } else { self.windows.pane(self.watermark).end }
    }

    /// Rows before this time are late, unless they join a session that is open.
    pub(super) fn open_from(&self) -> u64 {
        match *self.windows {
            WindowAssigner::Tumbling { .. } => self.windows.pane(self.watermark).start,
            WindowAssigner::Sliding { size, .. } => {
                self.windows.pane(self.watermark).end.saturating_sub(size)
            }
            WindowAssigner::Session { gap } => self.watermark.saturating_sub(gap),
        }
    }
}
