//! Durations as specs write them: a number of milliseconds, or a string such as `"10s"`.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserializer, Visitor};

const SECOND: u128 = 1_000_000_000;
const MILLISECOND: u128 = 1_000_000;

/// Each unit in nanoseconds, largest first.
const UNITS: [(&str, u128); 8] = [
    ("w", 7 * 86_400 * SECOND),
    ("d", 86_400 * SECOND),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", MILLISECOND),
    ("us", 1_000),
    ("ns", 1),
];

/// Reads one decimal number and one unit of `ns us ms s m h d w`. No unit means seconds.
pub fn parse(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (_, unit) = UNITS.into_iter().find(|(name, _)| *name == unit || (unit.is_empty() && *name == "s"))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    let nanoseconds = digits.parse::<u128>().ok()?.checked_mul(unit)? / scale;
    Some(Duration::new((nanoseconds / SECOND).try_into().ok()?, (nanoseconds % SECOND) as u32))
}

/// Writes a duration in the largest unit that divides it, such as `90s` or `2h`.
pub fn format(duration: Duration) -> String {
    let nanoseconds = duration.as_nanos();
    match UNITS.into_iter().find(|(_, unit)| nanoseconds >= *unit && nanoseconds.is_multiple_of(*unit)) {
        Some((name, unit)) => format!("{}{name}", nanoseconds / unit),
        None => "0s".to_owned(),
    }
}

/// Reads either form.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_any(DurationVisitor)
}

struct DurationVisitor;

impl Visitor<'_> for DurationVisitor {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration: a number of milliseconds, or a number with one unit of ns, us, ms, s, m, h, d or w, as in \"90s\"")
    }

    fn visit_u64<E: de::Error>(self, milliseconds: u64) -> Result<Duration, E> {
        Ok(Duration::from_millis(milliseconds))
    }

    fn visit_i64<E: de::Error>(self, milliseconds: i64) -> Result<Duration, E> {
        let negative = |_| E::invalid_value(de::Unexpected::Signed(milliseconds), &self);
        milliseconds.try_into().map(Duration::from_millis).map_err(negative)
    }

    fn visit_f64<E: de::Error>(self, milliseconds: f64) -> Result<Duration, E> {
        Duration::try_from_secs_f64(milliseconds / 1000.0)
            .map_err(|_| E::invalid_value(de::Unexpected::Float(milliseconds), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
        parse(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
