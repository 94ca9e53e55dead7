//! ISO 8601 dates and times. Written by hand because YTsaurus' years run past those of date libraries.

use std::ops::RangeInclusive;

use super::{MICROS_PER_SECOND, SECONDS_PER_DAY};

/// Why text is not a date or time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseTimeError {
    /// Not ISO 8601 at all.
    #[error("it is not in ISO 8601 form, such as 2024-03-01T12:30:00Z")]
    Syntax,
    /// Such as `01/03/2024`.
    #[error("it does not say which number is the day and which the month; write it as YYYY-MM-DD")]
    DayOrMonth,
    /// Such as February 30, or 25 o'clock.
    #[error("there is no such date or time")]
    OutOfRange,
}

/// Microseconds since 1970-01-01 UTC; finer digits are dropped.
///
/// It reads `2024-03-01`, optionally followed by `T` or a space, `12:30`, `:00`, `.250` and a zone (`Z`,
/// `UTC`, `+03`, `+0300`, `+03:00`); the compact `20240301T123000Z`; and long years with a sign. A time
/// with no zone is UTC. A bare number is never a date.
pub fn parse_iso8601(text: &[u8]) -> Result<i64, ParseTimeError> {
    match Scanner(text).date_time() {
        Err(ParseTimeError::Syntax) if starts_with_day_or_month(text) => Err(ParseTimeError::DayOrMonth),
        result => result,
    }
}

/// The numbers among which [`spells_date`] finds dates. As seconds, they all lie in the summer of 1970.
#[doc(hidden)]
pub const DATE_NUMBERS: RangeInclusive<u64> = 19_000_101..=21_051_231;

/// Whether the digits of a number, such as 20240301, are those of a date, so that it may not be taken as seconds.
#[doc(hidden)]
pub fn spells_date(number: u64) -> bool {
    DATE_NUMBERS.contains(&number) && parse_iso8601(format!("{number}T0000").as_bytes()).is_ok()
}

fn starts_with_day_or_month(text: &[u8]) -> bool {
    let mut scanner = Scanner(text);
    let mut part = || {
        let digits = scanner.digits_ahead();
        (1..=2).contains(&digits) && scanner.number(digits).is_ok() && scanner.eat(b"/.-")
    };
    part() && part() && scanner.digits_ahead() >= 2
}

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn date_time(&mut self) -> Result<i64, ParseTimeError> {
        let mut seconds = self.date()? * SECONDS_PER_DAY;
        let mut micros = 0;
        if self.eat(b"Tt ") {
            let (clock, is_leap_second) = self.clock()?;
            micros = self.fraction()?;
            seconds += clock - self.zone()?;
            // A leap second is the last second of a day in UTC.
            if is_leap_second && (seconds + 1) % SECONDS_PER_DAY != 0 {
                return Err(ParseTimeError::OutOfRange);
            }
        }
        if !self.0.is_empty() {
            return Err(ParseTimeError::Syntax);
        }
        let whole = seconds.checked_mul(MICROS_PER_SECOND);
        whole.and_then(|whole| whole.checked_add(micros)).ok_or(ParseTimeError::OutOfRange)
    }

    /// Days since 1970.
    fn date(&mut self) -> Result<i64, ParseTimeError> {
        let compact = self.digits_ahead() == 8 && self.0.get(8) == Some(&b'T');
        let year = match self.sign() {
            Some(sign) => sign * self.number(self.digits_ahead().clamp(4, 6))?,
            None => self.number(4)?,
        };
        let mut part =
            || if compact || self.eat(b"-") { self.number(2) } else { Err(ParseTimeError::Syntax) };
        let (month, day) = (part()?, part()?);
        let first = first_day_of(year, month);
        if !(1..=12).contains(&month) || !(1..=first_day_of(year, month + 1) - first).contains(&day) {
            return Err(ParseTimeError::OutOfRange);
        }
        Ok(first + day - 1)
    }

    /// Seconds since midnight, and whether it is a leap second, which counts as the one before it.
    fn clock(&mut self) -> Result<(i64, bool), ParseTimeError> {
        let hour = self.number(2)?;
        let has_colons = self.0.starts_with(b":");
        let minute = self.next_pair()?.ok_or(ParseTimeError::Syntax)?;
        let is_mixed = self.0.starts_with(b":") != has_colons;
        let second = match self.next_pair()? {
            Some(_) if is_mixed => return Err(ParseTimeError::Syntax),
            Some(second) => second,
            // A fraction here would be one of a minute.
            None if self.eat(b".,") => return Err(ParseTimeError::Syntax),
            None => 0,
        };
        if hour > 23 || minute > 59 || second > 60 {
            return Err(ParseTimeError::OutOfRange);
        }
        Ok((hour * 3600 + minute * 60 + second.min(59), second == 60))
    }

    fn fraction(&mut self) -> Result<i64, ParseTimeError> {
        if !self.eat(b".,") {
            return Ok(0);
        }
        let kept = self.digits_ahead().clamp(1, 6);
        let micros = self.number(kept)? * 10_i64.pow(6 - kept as u32);
        self.0 = &self.0[self.digits_ahead()..];
        Ok(micros)
    }

    /// Seconds east of UTC.
    fn zone(&mut self) -> Result<i64, ParseTimeError> {
        if self.0.is_empty() {
            return Ok(0);
        }
        self.eat(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            self.0 = &[];
            return Ok(0);
        }
        let sign = self.sign().ok_or(ParseTimeError::Syntax)?;
        let (hours, minutes) = (self.number(2)?, self.next_pair()?.unwrap_or(0));
        if hours > 23 || minutes > 59 {
            return Err(ParseTimeError::OutOfRange);
        }
        Ok(sign * (hours * 3600 + minutes * 60))
    }

    /// Two more digits, with or without a colon before them.
    fn next_pair(&mut self) -> Result<Option<i64>, ParseTimeError> {
        let follows = self.eat(b":") || self.0.first().is_some_and(u8::is_ascii_digit);
        follows.then(|| self.number(2)).transpose()
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat(b"-") { Some(-1) } else { self.eat(b"+").then_some(1) }
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.0.first().is_some_and(|byte| any_of.contains(byte));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    fn digits_ahead(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn number(&mut self, width: usize) -> Result<i64, ParseTimeError> {
        let (digits, rest) = self.0.split_at_checked(width).ok_or(ParseTimeError::Syntax)?;
        if !digits.iter().all(u8::is_ascii_digit) {
            return Err(ParseTimeError::Syntax);
        }
        self.0 = rest;
        Ok(digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
    }
}

/// Days from 1970-01-01 to the first of a month; month 13 is next January.
fn first_day_of(year: i64, month: i64) -> i64 {
    // Years start in March here, which puts the leap day last.
    const MARCH_OF_YEAR_ZERO: i64 = -719_468;
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    MARCH_OF_YEAR_ZERO + year * 365 + leap_days + (153 * month + 2) / 5
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        let half_past_noon = 1_709_296_200 * MICROS_PER_SECOND;
        for (text, micros) in [
            ("1970-01-01", 0),
            ("1969-12-31T23:59:59.5Z", -500_000),
            ("2000-02-29", 951_782_400 * MICROS_PER_SECOND),
            ("2016-12-31T23:59:60Z", 1_483_228_799 * MICROS_PER_SECOND),
            ("2016-12-31T15:59:60-08:00", 1_483_228_799 * MICROS_PER_SECOND),
            ("+010000-01-01", 253_402_300_800 * MICROS_PER_SECOND),
            ("2024-03-01T12:30:00Z", half_past_noon),
            ("2024-03-01 12:30", half_past_noon),
            ("2024-03-01 12:30:00 UTC", half_past_noon),
            ("2024-03-01 15:30:00+03", half_past_noon),
            ("2024-03-01 18:00:00 +0530", half_past_noon),
            ("2024-03-01T07:30:00-05:00", half_past_noon),
            ("20240301T123000Z", half_past_noon),
            ("2024-03-01T12:30:00,123456789", half_past_noon + 123_456),
        ] {
            assert_eq!(parse_iso8601(text.as_bytes()), Ok(micros), "{text}");
        }
    }

    #[test]
    fn says_why_it_refuses() {
        use ParseTimeError::{DayOrMonth, OutOfRange, Syntax};
        for (text, error) in [
            ("", Syntax),
            ("20240301", Syntax),
            ("1709296200", Syntax),
            ("2024-03-01T", Syntax),
            ("2024-03-01T12:30.5", Syntax),
            ("2024-03-01T12:30:00.", Syntax),
            ("2024-03-01 12:30:00 EST", Syntax),
            ("2024-03-01T12:3000", Syntax),
            ("2024-03-01T1230:00", Syntax),
            ("2024-03-01T12:30:60Z", OutOfRange),
            ("2016-12-31T23:59:60+01:00", OutOfRange),
            ("01/03/2024", DayOrMonth),
            ("1.3.24 12:30", DayOrMonth),
            ("1900-02-29", OutOfRange),
            ("2024-13-01", OutOfRange),
            ("2024-03-01T25:00", OutOfRange),
            ("+999999-01-01", OutOfRange),
        ] {
            assert_eq!(parse_iso8601(text.as_bytes()), Err(error), "{text}");
        }
    }
}
