//! The lines of a syslog file: `TIME HOST PROGRAM[PID]: MESSAGE`.

use std::net::IpAddr;

use flow_runtime::UnixTime;
use jiff::Timestamp;

pub struct Line<'a> {
    pub time: UnixTime,
    pub message: &'a str,
    is_from_sshd: bool,
}

/// The time is in RFC 3339, or in the traditional form `Mar  1 12:00:05`. That has no zone and no year, so it is read as
/// UTC, in the latest year that does not put it more than a day after `now`.
pub fn parse(line: &str, now: UnixTime) -> Result<Line<'_>, &'static str> {
    let exact = line.split_once(' ').and_then(|(time, rest)| Some((time.parse().ok()?, rest)));
    let (time, rest) =
        exact.or_else(|| traditional_time(line, now)).ok_or("the line does not start with a time")?;
    let (origin, message) = rest.split_once(": ").ok_or("expected `HOST PROGRAM: MESSAGE` after the time")?;
    let seconds = time.as_second().try_into().map_err(|_| "the time is before 1970")?;
    let is_from_sshd = origin.split_whitespace().nth(1).is_some_and(|program| program.starts_with("sshd"));
    Ok(Line { time: UnixTime::from_secs(seconds), message, is_from_sshd })
}

fn traditional_time(line: &str, now: UnixTime) -> Option<(Timestamp, &str)> {
    let (written, rest) = line.split_at_checked("Mar  1 12:00:05".len())?;
    let latest = Timestamp::from_second(now.as_secs() as i64 + 86_400).ok()?;
    let year = jiff::tz::Offset::UTC.to_datetime(latest).year();
    // The last 29 February may be eight years back.
    let mut candidates = (year - 8..=year)
        .rev()
        .filter_map(|year| Timestamp::strptime("%z %Y %b %e %T", format!("+0000 {year} {written}")).ok());
    Some((candidates.find(|&time| time <= latest)?, rest))
}

impl<'a> Line<'a> {
    /// A client chooses its user name, which may look like an address, but its own address comes after that.
    pub fn client(&self) -> Option<&'a str> {
        let words = self.message.split([' ', '=', '[', ']']).filter(|_| self.is_from_sshd);
        let words =
            words.map(|word| word.strip_suffix(':').filter(|_| !word.ends_with("::")).unwrap_or(word));
        words.rev().find(|word| word.parse::<IpAddr>().is_ok_and(|address| !address.is_unspecified()))
    }

    /// Syslog folds equal lines into `message repeated 3 times: [ Failed password …]`.
    pub fn failures(&self) -> u16 {
        let repeated =
            self.message.strip_prefix("message repeated ").and_then(|it| it.split_once(" times: [ "));
        let (count, message) = repeated.unwrap_or(("1", self.message));
        if message.starts_with("Failed ") { count.parse().unwrap_or(1) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_with_no_year_is_the_latest_that_has_been() {
        let at = |time: &str| UnixTime::from_secs(time.parse::<Timestamp>().unwrap().as_second() as u64);
        for (written, meant) in [
            ("Jan  2 03:04:05", "2026-01-02T03:04:05Z"),
            ("Dec 31 23:59:59", "2025-12-31T23:59:59Z"),
            ("Feb 29 00:00:00", "2024-02-29T00:00:00Z"),
        ] {
            let line = format!("{written} gate sshd[7]: Connection closed by 2001:db8::1 [preauth]");
            let line = parse(&line, at("2026-01-05T00:00:00Z")).unwrap();
            assert_eq!((line.time, line.client()), (at(meant), Some("2001:db8::1")));
        }
    }
}
