//! Numbers, times and tables as people read them.

use std::time::Duration;

/// Rates are averaged over this long.
pub(crate) const RATE_WINDOW: Duration = Duration::from_secs(5);
/// An input that has been quiet for less than this is not worth a remark.
pub(crate) const QUIET_SECONDS: u64 = 5;

/// `1,234,567`.
pub(crate) fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 row`, `1,200 rows`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `2.41M rows/s`.
pub(crate) fn rate(rows: u64, time: Duration) -> String {
    let rate = if time.is_zero() { 0.0 } else { rows as f64 / time.as_secs_f64() };
    format!("{} rows/s", scaled(rate, &["", "k", "M", "G"]))
}

/// `12.5 MB`.
pub(crate) fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, &[" B", " kB", " MB", " GB", " TB"])
}

/// Writes three digits in the smallest unit that allows it. Each unit is a thousand times the one before.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 && value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{}", units[unit])
}

/// `8ms`, `1.25s`, `3m 5s`.
pub(crate) fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{:.2}s", time.as_secs_f64()),
        whole => seconds(whole),
    }
}

/// In its two largest units: `45s`, `3m 5s`, `2d 4h`.
pub(crate) fn seconds(seconds: u64) -> String {
    let parts =
        [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let largest = parts.into_iter().skip_while(|&(amount, _)| amount == 0).take(2);
    let shown: Vec<_> =
        largest.filter(|&(amount, _)| amount > 0).map(|(amount, unit)| format!("{amount}{unit}")).collect();
    if shown.is_empty() { "0s".to_owned() } else { shown.join(" ") }
}

/// Unix seconds as ISO 8601, or as they are if no calendar reaches that far.
pub(crate) fn time(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    time.map_or_else(|| seconds.to_string(), |time| time.to_string())
}

pub(crate) fn watermark(seconds: u64) -> String {
    match seconds {
        0 => "not known yet".to_owned(),
        u64::MAX => "ended".to_owned(),
        _ => time(seconds),
    }
}

/// Indented lines whose cells are aligned: to the left, but for the columns in `to_the_right`.
pub(crate) fn table<const N: usize>(rows: &[[String; N]], to_the_right: &[usize]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if to_the_right.contains(&column) {
                format!("  {padding}{cell}")
            } else {
                format!("  {cell}{padding}")
            }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_scaled() {
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [0, 999, 1000, 999_600, 12_540_000].map(bytes),
            ["0 B", "999 B", "1.00 kB", "1.00 MB", "12.5 MB"]
        );
        assert_eq!(rate(4_820_000, Duration::from_secs(2)), "2.41M rows/s");
        assert_eq!(rate(1, Duration::from_secs(4)), "0.25 rows/s");
        assert_eq!(rate(5, Duration::ZERO), "0 rows/s");
    }

    #[test]
    fn times_of_any_size_are_shown() {
        assert_eq!([0, 59, 60, 185, 3601, 187_300].map(seconds), ["0s", "59s", "1m", "3m 5s", "1h", "2d 4h"]);
        assert_eq!([8, 1250, 61_000].map(|ms| elapsed(Duration::from_millis(ms))), ["8ms", "1.25s", "1m 1s"]);
        assert_eq!(time(1_700_000_000), "2023-11-14T22:13:20Z");
        assert_eq!(time(u64::MAX - 1), "18446744073709551614");
    }

    #[test]
    fn cells_line_up() {
        let rows = [["é", "1", ""], ["long", "100", "note"]].map(|row| row.map(String::from));
        assert_eq!(table(&rows, &[1]), "  é       1\n  long  100  note");
    }
}
