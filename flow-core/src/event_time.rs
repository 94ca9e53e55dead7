//! Which column of a row is its event time, and how the column spells it.

use std::time::Duration;

/// How a column spells an event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    /// Unix seconds.
    Seconds,
    /// Unix milliseconds.
    Milliseconds,
    /// Unix microseconds, as in a `timestamp` column. A cluster's assigner has no such format.
    Microseconds,
    /// Unix nanoseconds. A cluster's assigner has no such format.
    Nanoseconds,
    /// Text.
    Iso8601,
}

impl TimeFormat {
    /// Every one.
    pub const ALL: [Self; 5] =
        [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds, Self::Iso8601];

    /// What an assigner's `format` calls it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milli_seconds",
            Self::Microseconds => "micro_seconds",
            Self::Nanoseconds => "nano_seconds",
            Self::Iso8601 => "iso8601",
        }
    }

    /// What `#[flow(unit = "…")]` calls it, and how many of that unit make a second. `None` for text.
    pub const fn unit(self) -> Option<(&'static str, i64)> {
        match self {
            Self::Seconds => Some(("s", 1)),
            Self::Milliseconds => Some(("ms", 1000)),
            Self::Microseconds => Some(("us", 1_000_000)),
            Self::Nanoseconds => Some(("ns", 1_000_000_000)),
            Self::Iso8601 => None,
        }
    }
}

/// What `#[flow(event_time)]` says of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventTimeInfo<'a> {
    /// The field's column.
    pub column: &'a str,
    /// From `unit`, or else from the field's type. It is never text.
    pub format: TimeFormat,
    /// From `out_of_order`.
    pub out_of_order: Option<Duration>,
}
