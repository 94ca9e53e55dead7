//! Exact decimal fractions.

use std::fmt;
use std::str::FromStr;

use super::derived::refuse;

/// A number of `PRECISION` digits (at most 38), `SCALE` of them after the point: a `decimal` column.
///
/// It has no arithmetic of its own; compute with its [`units`](Self::units).
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal<const PRECISION: u8, const SCALE: u8>(i128);

impl<const PRECISION: u8, const SCALE: u8> Decimal<PRECISION, SCALE> {
    pub(super) const LIMIT: u128 = {
        refuse(
            1 <= PRECISION && PRECISION <= 38 && SCALE <= PRECISION,
            "`Decimal<PRECISION, SCALE>` needs a precision of 1 to 38 digits, and a scale that is no greater",
        );
        10_u128.pow(PRECISION as u32)
    };

    /// The number that is `units` of its last digit, unless that has too many digits.
    /// As a `Decimal<9, 2>`, 1250 is 12.50.
    #[inline]
    #[must_use]
    pub const fn from_units(units: i128) -> Option<Self> {
        if units.unsigned_abs() < Self::LIMIT { Some(Self(units)) } else { None }
    }

    /// The number without its point.
    #[inline]
    #[must_use]
    pub const fn units(self) -> i128 {
        self.0
    }
}

impl<const PRECISION: u8, const SCALE: u8> fmt::Display for Decimal<PRECISION, SCALE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(SCALE);
        let mut digits = format!("{:01$}", self.0.unsigned_abs(), scale + 1);
        if scale > 0 {
            digits.insert(digits.len() - scale, '.');
        }
        f.pad_integral(self.0 >= 0, "", &digits)
    }
}

impl<const PRECISION: u8, const SCALE: u8> fmt::Debug for Decimal<PRECISION, SCALE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is not a number, or that a [`Decimal`] could hold only by rounding it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a number with at most {whole} digits before the point and {fraction} after it")]
pub struct ParseDecimalError {
    whole: u8,
    fraction: u8,
}

impl<const PRECISION: u8, const SCALE: u8> FromStr for Decimal<PRECISION, SCALE> {
    type Err = ParseDecimalError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            if whole.is_empty() && fraction.is_empty() {
                return None;
            }
            let fraction = fraction.trim_end_matches('0');
            let zeros = std::iter::repeat_n('0', usize::from(SCALE).checked_sub(fraction.len())?);
            let units =
                whole.chars().chain(fraction.chars()).chain(zeros).try_fold(0_i128, |units, digit| {
                    units.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
                })?;
            Self::from_units(if text.starts_with('-') { -units } else { units })
        };
        parse().ok_or(ParseDecimalError { whole: PRECISION - SCALE, fraction: SCALE })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_kept_exactly_or_refused() {
        let shown = |text: &str| text.parse::<Decimal<5, 2>>().map(|number| number.to_string()).ok();
        for (text, expected) in [("12.5", "12.50"), ("-.05", "-0.05"), ("+999.9900", "999.99"), ("0", "0.00")]
        {
            assert_eq!(shown(text).as_deref(), Some(expected));
        }
        for text in ["", ".", "-", "1000", "0.001", "1e2", "1.2.3", "--1", &"9".repeat(50)] {
            assert_eq!(shown(text), None, "{text}");
        }
    }
}
