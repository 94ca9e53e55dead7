//! The types of `chrono`. A naive date or time is taken to be in UTC.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::time::{Micros, times};

times! {
    DateTime<Utc> => Timestamp, Timestamp64, Datetime, Datetime64;
    NaiveDateTime => Timestamp, Timestamp64, Datetime, Datetime64;
    NaiveDate => Date, Date32;
    TimeDelta => Interval, Interval64;
}

impl Micros for TimeDelta {
    fn to_micros(&self) -> i64 {
        let micros =
            i128::from(self.num_seconds()) * 1_000_000 + i128::from(self.subsec_nanos().div_euclid(1000));
        micros.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    fn from_micros(micros: i64) -> Option<Self> {
        Some(Self::microseconds(micros))
    }
}

impl Micros for DateTime<Utc> {
    fn to_micros(&self) -> i64 {
        self.timestamp_micros()
    }

    fn from_micros(micros: i64) -> Option<Self> {
        Self::from_timestamp_micros(micros)
    }
}

impl Micros for NaiveDateTime {
    fn to_micros(&self) -> i64 {
        self.and_utc().to_micros()
    }

    fn from_micros(micros: i64) -> Option<Self> {
        DateTime::from_micros(micros).map(|time| time.naive_utc())
    }
}

impl Micros for NaiveDate {
    fn to_micros(&self) -> i64 {
        self.and_time(NaiveTime::MIN).to_micros()
    }

    fn from_micros(micros: i64) -> Option<Self> {
        DateTime::from_micros(micros).map(|time| time.date_naive())
    }
}
