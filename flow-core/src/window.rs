//! The window that a computation's attributes describe.

use std::fmt;
use std::time::Duration;

use crate::time::MICROS_PER_SECOND;
use crate::yson::duration;

/// The name of both the state that holds a computation's windows and the timer stream that closes them.
pub const OPEN_WINDOWS: &str = "open_windows";

/// The most panes that one sliding window may have.
pub const MOST_PANES: u64 = 100_000;

/// The greatest length of a window or a gap.
pub const LONGEST_WINDOW: Duration = Duration::from_hours(24 * 36_500);

/// A kind of window with its lengths, which are in microseconds and are never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are those of the attribute")]
pub enum WindowShape<'a> {
    Tumbling { size: u64, zone: Option<ZoneRules<'a>> },
    Sliding { size: u64, every: u64 },
    Session { gap: u64 },
}

/// A time zone. Its rules are compiled into the program, so that every machine cuts the same windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZoneRules<'a> {
    /// Its name in the IANA database.
    pub name: &'a str,
    /// Its rules, in the TZif format.
    pub tzif: &'a [u8],
}

impl WindowShape<'_> {
    /// Whether a window is made of several accumulators.
    pub const fn merges(&self) -> bool {
        !matches!(self, Self::Tumbling { .. })
    }

    /// Whether whole seconds are too coarse to say which window a row is in.
    pub const fn splits_seconds(&self) -> bool {
        let (Self::Tumbling { size: length, .. }
        | Self::Sliding { every: length, .. }
        | Self::Session { gap: length }) = *self;
        !length.is_multiple_of(MICROS_PER_SECOND as u64)
    }
}

/// Specs and checkpoints hold this text and compare it, so it must not change.
impl fmt::Display for WindowShape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |micros| duration::format(Duration::from_micros(micros));
        match *self {
            Self::Tumbling { size, zone: None } => write!(f, "tumbling {}", length(size)),
            Self::Tumbling { size, zone: Some(zone) } => {
                write!(f, "tumbling {} in {}", length(size), zone.name)
            }
            Self::Sliding { size, every } => write!(f, "sliding {} every {}", length(size), length(every)),
            Self::Session { gap } => write!(f, "session {}", length(gap)),
        }
    }
}
