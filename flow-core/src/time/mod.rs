//! Points in time, as pipelines count them and as files spell them.

mod iso8601;
mod timestamp;

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::panic::Location;
use std::sync::OnceLock;
use std::time::Duration;

pub use iso8601::{DATE_NUMBERS, ParseTimeError, parse_iso8601, spells_date};
use serde::{Deserialize, Serialize};
pub use timestamp::Timestamp;

/// The largest event time that a message may have: about the year 2100.
pub const LATEST_EVENT_TIME: u64 = 4_102_434_000;

/// Microseconds are the unit of YTsaurus' `timestamp` and `interval`.
pub const MICROS_PER_SECOND: i64 = 1_000_000;

/// A Unix day has no leap second.
pub const SECONDS_PER_DAY: i64 = 86_400;

/// For a count of seconds since 1970 that lies beyond the year 5000: the unit in which it would be a recent time.
///
/// Numbers near the greatest `int64` and above are taken to mean "never".
pub fn finer_unit(seconds: u64) -> Option<&'static str> {
    match seconds.checked_ilog10()? {
        11..14 => Some("milliseconds"),
        14..17 => Some("microseconds"),
        17.. if seconds < 1 << 62 => Some("nanoseconds"),
        _ => None,
    }
}

/// Whole seconds since 1970-01-01 UTC. As a field, it is a `uint64` column.
///
/// Arithmetic saturates, and a [`Duration`] counts in whole seconds: its fraction is ignored, and a run warns of
/// that once. For finer times, use [`Timestamp`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnixTime(u64);

impl UnixTime {
    /// Later than any other time.
    pub const MAX: Self = Self(u64::MAX);

    /// The time `secs` seconds after 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn from_secs(secs: u64) -> Self {
        Self(secs)
    }

    /// Seconds since 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn as_secs(self) -> u64 {
        self.0
    }

    /// The start of the window of that length which holds this time. Windows are counted from 1970, and
    /// a fraction of a second in the length is ignored, with no warning. [`Timestamp::floor`] is exact.
    #[inline]
    #[must_use]
    pub const fn floor(self, window: Duration) -> Self {
        match self.0.checked_rem(window.as_secs()) {
            Some(past) => Self(self.0 - past),
            None => self,
        }
    }
}

static DROPPED_FRACTION: OnceLock<&'static Location<'static>> = OnceLock::new();

/// The first place at which the arithmetic of a [`UnixTime`] ignored a fraction of a second, if it ever has.
pub fn dropped_fraction() -> Option<&'static Location<'static>> {
    DROPPED_FRACTION.get().copied()
}

#[inline(always)]
#[track_caller]
fn whole_seconds(duration: Duration) -> u64 {
    #[cold]
    fn note(place: &'static Location<'static>) {
        DROPPED_FRACTION.get_or_init(|| place);
    }

    if duration.subsec_nanos() != 0 {
        note(Location::caller());
    }
    duration.as_secs()
}

impl Add<Duration> for UnixTime {
    type Output = Self;

    #[inline]
    #[track_caller]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(whole_seconds(duration)))
    }
}

impl Sub<Duration> for UnixTime {
    type Output = Self;

    #[inline]
    #[track_caller]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(whole_seconds(duration)))
    }
}

/// How long after `earlier` this time is; zero if it is not after.
impl Sub for UnixTime {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0))
    }
}

impl AddAssign<Duration> for UnixTime {
    #[inline]
    #[track_caller]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for UnixTime {
    #[inline]
    #[track_caller]
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

/// The number of seconds.
impl fmt::Display for UnixTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A bound or a delay in the whole seconds that watermarks count. It is rounded up, so that it is never exceeded.
pub fn seconds_up(duration: Duration) -> u64 {
    duration.as_secs().saturating_add(u64::from(duration.subsec_nanos() > 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_saturates_and_counts_whole_seconds() {
        let time = UnixTime::from_secs(125);
        assert_eq!((time + Duration::from_millis(1999)).as_secs(), 126);
        assert_eq!(time + Duration::MAX, UnixTime::MAX);
        assert_eq!((time - Duration::MAX).as_secs(), 0);
        assert_eq!(time - UnixTime::from_secs(100), Duration::from_secs(25));
        assert_eq!(time - UnixTime::MAX, Duration::ZERO);
    }

    #[test]
    fn floor_gives_the_start_of_the_window() {
        let time = UnixTime::from_secs(125);
        assert_eq!(time.floor(Duration::from_secs(60)).as_secs(), 120);
        assert_eq!(time.floor(Duration::from_millis(500)), time);
    }
}
