//! Times that are finer than a second.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::UnixTime;

/// Microseconds since 1970-01-01 UTC. As a field, it is a `timestamp` column.
///
/// Arithmetic saturates, and what a [`Duration`] has below a microsecond is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(u64);

impl Timestamp {
    /// Later than any other time.
    pub const MAX: Self = Self(u64::MAX);

    /// The time `secs` seconds after 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000))
    }

    /// The time `millis` milliseconds after 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1000))
    }

    /// The time `micros` microseconds after 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Whole seconds since 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn as_secs(self) -> u64 {
        self.0 / 1_000_000
    }

    /// Whole milliseconds since 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn as_millis(self) -> u64 {
        self.0 / 1000
    }

    /// Microseconds since 1970-01-01 UTC.
    #[inline]
    #[must_use]
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// The start of the window of that length which holds this time. Windows are counted from 1970, and
    /// one shorter than a microsecond leaves the time as it is.
    #[inline]
    #[must_use]
    pub const fn floor(self, window: Duration) -> Self {
        match self.0.checked_rem(micros(window)) {
            Some(past) => Self(self.0 - past),
            None => self,
        }
    }
}

#[inline]
const fn micros(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000).saturating_add(duration.subsec_micros() as u64)
}

impl From<UnixTime> for Timestamp {
    #[inline]
    fn from(time: UnixTime) -> Self {
        Self::from_secs(time.as_secs())
    }
}

/// The second that holds the time. [`Timestamp::MAX`] becomes [`UnixTime::MAX`].
impl From<Timestamp> for UnixTime {
    #[inline]
    fn from(time: Timestamp) -> Self {
        if time == Timestamp::MAX { Self::MAX } else { Self::from_secs(time.as_secs()) }
    }
}

/// A time before 1970 becomes 1970, as it does in a subtraction.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, micros))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

/// How long after `earlier` this time is; zero if it is not after.
impl Sub for Timestamp {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl AddAssign<Duration> for Timestamp {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for Timestamp {
    #[inline]
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

/// The number of seconds, with six digits after the point.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.as_secs(), self.0 % 1_000_000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_is_exact_and_saturates() {
        let time = Timestamp::from_millis(125_250);
        assert_eq!((time + Duration::from_micros(1999)).as_micros(), 125_251_999);
        assert_eq!(time - Timestamp::from_secs(125), Duration::from_millis(250));
        assert_eq!(time.floor(Duration::from_millis(100)).as_millis(), 125_200);
        assert_eq!((time + Duration::MAX, time - Duration::MAX), (Timestamp::MAX, Timestamp::default()));
        assert_eq!(time.to_string(), "125.250000");
    }

    #[test]
    fn conversions_round_down_and_keep_the_greatest_time() {
        assert_eq!(UnixTime::from(Timestamp::from_millis(1999)), UnixTime::from_secs(1));
        assert_eq!(UnixTime::from(Timestamp::from(UnixTime::MAX)), UnixTime::MAX);
        assert_eq!(Timestamp::from(SystemTime::UNIX_EPOCH + Duration::from_nanos(2999)).as_micros(), 2);
    }
}
