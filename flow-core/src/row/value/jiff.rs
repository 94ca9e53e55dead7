//! The types of `jiff`. A civil date or time is taken to be in UTC.

use jiff::civil::{self, Date, DateTime};
use jiff::{SignedDuration, Timestamp};

use super::time::{Micros, times};

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

times! {
    Timestamp => Timestamp, Timestamp64, Datetime, Datetime64;
    DateTime => Timestamp, Timestamp64, Datetime, Datetime64;
    Date => Date, Date32;
    SignedDuration => Interval, Interval64;
}

impl Micros for SignedDuration {
    fn to_micros(&self) -> i64 {
        self.as_nanos().div_euclid(1000).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    fn from_micros(micros: i64) -> Option<Self> {
        Some(Self::from_micros(micros))
    }
}

impl Micros for Timestamp {
    fn to_micros(&self) -> i64 {
        self.as_duration().to_micros()
    }

    fn from_micros(micros: i64) -> Option<Self> {
        Self::from_microsecond(micros).ok()
    }
}

impl Micros for DateTime {
    fn to_micros(&self) -> i64 {
        self.duration_since(EPOCH).to_micros()
    }

    fn from_micros(micros: i64) -> Option<Self> {
        EPOCH.checked_add(SignedDuration::from_micros(micros)).ok()
    }
}

impl Micros for Date {
    fn to_micros(&self) -> i64 {
        DateTime::from(*self).to_micros()
    }

    fn from_micros(micros: i64) -> Option<Self> {
        DateTime::from_micros(micros).map(DateTime::date)
    }
}
