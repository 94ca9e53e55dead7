//! Numbers and times, read exactly.

use std::borrow::Cow;
use std::str::FromStr;

use arrow::datatypes::i256;
use flow_core::schema::SimpleType;
use flow_core::time::{
    DATE_NUMBERS, LATEST_EVENT_TIME, MICROS_PER_SECOND, ParseTimeError, finer_unit, parse_iso8601,
    spells_date,
};

use crate::format::token::{Hint, NO_HINT};
use crate::setting::Setting;

/// How a file writes numbers.
#[derive(Clone, Copy, Default)]
pub(crate) struct NumberStyle {
    pub decimal_comma: bool,
}

impl NumberStyle {
    /// Rewrites a decimal comma as a point.
    pub(super) fn standard(self, text: &[u8]) -> Result<Cow<'_, [u8]>, Hint> {
        let is_numeric = || text.iter().all(|byte| byte.is_ascii_digit() || b"+-.,eE".contains(byte));
        match (self.decimal_comma, text.contains(&b','), text.contains(&b'.')) {
            (false, false, _) | (true, false, false) => Ok(Cow::Borrowed(text)),
            _ if !is_numeric() => Ok(Cow::Borrowed(text)),
            (true, true, false) => {
                Ok(text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect())
            }
            (true, _, true) => {
                Err(format!("with {}, a number has no point; do not group its digits", Setting::DecimalComma)
                    .into())
            }
            (false, true, _) => Err(format!(
                "if the comma is a decimal mark, pass {}; if it groups digits, remove it",
                Setting::DecimalComma
            )
            .into()),
        }
    }
}

/// Parses one to nineteen digits, and nothing else.
#[inline(always)]
pub(super) fn digits(text: &[u8]) -> Option<u64> {
    if let (4..=8, Some(first), Some(last)) = (text.len(), text.first_chunk(), text.last_chunk()) {
        // Two halves cover the text, and zeros come before it. No branch depends on its length.
        let (missing, zeros) = (8 * (8 - text.len()), u64::from_le_bytes([b'0'; 8]));
        let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes) ^ zeros as u32);
        return eight_digits((half(first) << missing | half(last) << 32) ^ zeros);
    }
    if let (9..=16, Some(first), Some(last)) = (text.len(), text.first_chunk(), text.last_chunk()) {
        // Two words cover the text. In the first, zeros take the place of the digits that they share.
        let (shared, zeros) = (8 * (16 - text.len()), u64::from_le_bytes([b'0'; 8]));
        let first = (u64::from_le_bytes(*first) ^ zeros) << shared ^ zeros;
        return Some(eight_digits(first)? * 100_000_000 + eight_digits(u64::from_le_bytes(*last))?);
    }
    if text.is_empty() || text.len() > 19 {
        return None;
    }
    let ((eights, rest), mut value) = (text.as_chunks(), 0);
    for &eight in eights {
        value = value * 100_000_000 + eight_digits(u64::from_le_bytes(eight))?;
    }
    for byte in rest {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        value = value * 10 + u64::from(digit);
    }
    Some(value)
}

/// Joins neighbouring digits into pairs, fours and an eight, all of a kind in one multiplication.
#[inline(always)]
fn eight_digits(word: u64) -> Option<u64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let ones = word.wrapping_sub(EACH * u64::from(b'0'));
    if (ones | word.wrapping_add(EACH * u64::from(0x7f - b'9'))) & (EACH * 0x80) != 0 {
        return None;
    }
    let pairs = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

fn signed(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn out_of_range() -> Hint {
    "it is out of range".into()
}

/// The number times ten to the `scale`, which must be whole.
pub(super) fn scaled(text: &[u8], scale: i8) -> Result<i256, Hint> {
    match floored(text, scale)? {
        (value, true) => Ok(value),
        _ if scale == 0 => Err("it is not a whole number".into()),
        _ => Err("it has too many decimal places".into()),
    }
}

/// The number times ten to the `scale`, rounded down, and whether it was whole.
fn floored(text: &[u8], scale: i8) -> Result<(i256, bool), Hint> {
    let (negative, text) = signed(text);
    let mut parts = text.splitn(2, |byte| byte.eq_ignore_ascii_case(&b'e'));
    let mantissa = parts.next().unwrap_or_default();
    let exponent: i32 = parts.next().map_or(Some(0), parsed).ok_or(NO_HINT)?;
    let mut parts = mantissa.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (all, count) = (whole.iter().chain(fraction), whole.len() + fraction.len());
    if count == 0 || !all.clone().all(u8::is_ascii_digit) {
        return Err(NO_HINT);
    }
    let zeros = all.clone().rev().take_while(|&&digit| digit == b'0').count();
    if zeros == count {
        return Ok((i256::ZERO, true));
    }
    let power = i64::from(exponent) + i64::from(scale) + zeros as i64 - fraction.len() as i64;
    let kept = usize::try_from((count - zeros) as i64 + power.min(0)).unwrap_or(0);
    let ten = i256::from(10);
    let value = all
        .take(kept)
        .try_fold(i256::ZERO, |value, digit| {
            value.checked_mul(ten)?.checked_add(i32::from(digit - b'0').into())
        })
        .and_then(|value| value.checked_mul(ten.checked_pow(power.clamp(0, 100) as u32)?))
        .ok_or_else(out_of_range)?;
    let is_whole = power >= 0;
    Ok((if negative { value.wrapping_neg() - i256::from(i32::from(!is_whole)) } else { value }, is_whole))
}

fn whole(text: &[u8]) -> Result<i128, Hint> {
    let (negative, unsigned) = signed(text);
    match digits(unsigned).map(i128::from) {
        Some(value) => Ok(if negative { -value } else { value }),
        None => scaled(text, 0)?.to_i128().ok_or_else(out_of_range),
    }
}

fn within(value: i128, ty: SimpleType) -> Result<i64, Hint> {
    match ty.bounds() {
        Some((least, most)) if value < least || value > most => Err(out_of_range()),
        _ => Ok(value as i64),
    }
}

/// A `uint64` comes as the `i64` with its bits.
pub(super) fn integer(text: &[u8], ty: SimpleType) -> Result<i64, Hint> {
    within(whole(text)?, ty)
}

/// Returns microseconds since 1970, or `None` if the text is a number.
fn iso8601(text: &[u8]) -> Result<Option<i64>, Hint> {
    match parse_iso8601(text) {
        Ok(micros) => Ok(Some(micros)),
        Err(ParseTimeError::Syntax) if parsed::<f64>(text).is_some() => Ok(None),
        Err(error) => Err(error.to_string().into()),
    }
}

fn check_seconds(seconds: i128) -> Result<(), Hint> {
    // Text has no "never" among huge numbers, so all of them count as nanoseconds.
    let unit = match finer_unit(seconds.unsigned_abs().min(1 << 61) as u64) {
        Some("milliseconds") => "milliseconds; divide it by 1,000",
        Some("microseconds") => "microseconds; divide it by 1,000,000",
        Some(_) => "nanoseconds; divide it by 1,000,000,000",
        None if u64::try_from(seconds).is_ok_and(spells_date) => {
            "a date; write it as YYYY-MM-DD, or read the column as text"
        }
        None => return Ok(()),
    };
    Err(format!("it looks like {unit}").into())
}

/// Whether a number can be taken as a `UnixTime` with no closer look.
#[inline(always)]
pub(crate) fn is_usual_time(seconds: u64) -> bool {
    (seconds <= LATEST_EVENT_TIME) & !DATE_NUMBERS.contains(&seconds)
}

/// A number of seconds, without its fraction.
fn whole_seconds(text: &[u8]) -> Result<i128, Hint> {
    let (seconds, is_whole) = floored(text, 0)?;
    match seconds.to_i128().ok_or_else(out_of_range)? {
        // As a spreadsheet's count of days these are the years 1954 to 2119, and as seconds the first day of 1970.
        20_000..80_000 if !is_whole => {
            Err("it looks like a spreadsheet's serial date; export it in ISO 8601 form".into())
        }
        seconds => Ok(seconds),
    }
}

pub(crate) fn unix_time(text: &[u8]) -> Result<i64, Hint> {
    let seconds = match iso8601(text)? {
        Some(micros) => micros.div_euclid(MICROS_PER_SECOND).into(),
        None => match whole_seconds(text)? {
            // `UnixTime::MAX` is a way to say never.
            never if never == u64::MAX.into() => never,
            seconds => check_seconds(seconds).map(|()| seconds)?,
        },
    };
    within(seconds, SimpleType::Uint64).map_err(|_| "it is before 1970".into())
}

/// Parses a time into the unit of its Arrow column. A number is taken in YTsaurus' unit, if that is plausible.
pub(super) fn instant(text: &[u8], ty: SimpleType) -> Result<i64, Hint> {
    let unit = ty.micros_per_unit().unwrap_or(1);
    let value = match iso8601(text)? {
        Some(micros) if unit > MICROS_PER_SECOND && micros % unit != 0 => {
            return Err("it has a time of day".into());
        }
        Some(micros) => micros.div_euclid(unit).into(),
        None => {
            let value = if unit == MICROS_PER_SECOND {
                whole(text).or_else(|_| whole_seconds(text))
            } else {
                whole(text)
            }?;
            match (unit, value.unsigned_abs()) {
                (MICROS_PER_SECOND, _) => check_seconds(value)?,
                (1, 1..10_000_000_000_000) => {
                    return Err(
                        "it is too small for microseconds since 1970; write it in ISO 8601 form".into()
                    );
                }
                (1, micros) if u64::try_from(micros / 1_000_000).is_ok_and(spells_date) => {
                    return Err("it looks like a date and time; write it in ISO 8601 form".into());
                }
                (2.., 1_000_000..) => {
                    return Err("it is too large for days since 1970; write YYYY-MM-DD".into());
                }
                _ => {}
            }
            value
        }
    };
    Ok(within(value, ty)? * ty.arrow_scale())
}

pub(super) fn float<T: FromStr + Copy + Into<f64>>(text: &[u8]) -> Result<T, Hint> {
    let value: T = parsed(text).ok_or(NO_HINT)?;
    let overflowed = value.into().is_infinite() && text.iter().any(u8::is_ascii_digit);
    if overflowed { Err(out_of_range()) } else { Ok(value) }
}

/// Whether a double gives this JSON number back, to its last digit.
pub(crate) fn fits_double(text: &[u8]) -> bool {
    const EXACT_INTEGERS: u64 = 1 << f64::MANTISSA_DIGITS;
    let mantissa = text.split(|byte| byte.eq_ignore_ascii_case(&b'e')).next().unwrap_or_default();
    let has_exponent = mantissa.len() < text.len();
    if !has_exponent && text.len() <= f64::DIGITS as usize {
        return true;
    }
    if !has_exponent && !text.contains(&b'.') {
        return digits(signed(text).1).is_some_and(|value| value <= EXACT_INTEGERS);
    }
    let significant = |number: &[u8]| {
        let digits = number.iter().take_while(|byte| **byte != b'e').filter(|byte| byte.is_ascii_digit());
        digits.map(|&digit| char::from(digit)).collect::<String>().trim_matches('0').to_owned()
    };
    let (Ok(value), given) = (float::<f64>(text), significant(mantissa)) else { return false };
    // Programs print a double with as few digits as tell it apart, or with a fixed number of them.
    let places = given.len().clamp(1, 100) - 1;
    significant(zmij::Buffer::new().format(value).as_bytes()) == given
        || significant(format!("{value:.places$e}").as_bytes()) == given
}

fn parsed<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::digits;

    #[test]
    fn digits_of_any_length_are_read_and_any_other_byte_is_refused() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in (1..=19).cycle().take(400) {
            let text: String = (0..length).map(|_| rng.digit(10)).collect();
            assert_eq!(digits(text.as_bytes()), text.parse().ok());
            let (mut spoilt, at) = (text.into_bytes(), rng.usize(..length));
            for byte in (0..=u8::MAX).filter(|byte| !byte.is_ascii_digit()) {
                spoilt[at] = byte;
                assert_eq!(digits(&spoilt), None, "{spoilt:?}");
            }
        }
    }
}
