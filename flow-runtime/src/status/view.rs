//! The figures that the page and the metrics are made from.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::engine::Report;
use crate::human::{self, RATE_WINDOW};

/// A run at one moment.
pub(super) struct StatusView {
    pub program: String,
    pub report: Report,
    pub rates: Rates,
    pub counters: BTreeMap<&'static str, u64>,
    /// This and `now` are in Unix seconds.
    pub started_at: u64,
    pub now: u64,
}

/// Recent reports, oldest first.
#[derive(Default)]
pub(super) struct ReportHistory(VecDeque<(Instant, Report)>);

impl ReportHistory {
    pub(super) fn add(&mut self, at: Instant, report: Report) {
        self.0.retain(|(earlier, _)| at - *earlier < RATE_WINDOW);
        self.0.push_back((at, report));
    }

    pub(super) fn rates(&self, now: Instant, report: &Report) -> Rates {
        let (at, before) = self.0.front().map_or((now, report), |(at, before)| (*at, before));
        Rates { before: before.clone(), elapsed: now - at }
    }
}

/// Rows per second, over the last few seconds.
pub(super) struct Rates {
    before: Report,
    elapsed: Duration,
}

impl Rates {
    /// How fast the count that `rows` picks has grown. A report of a run that was starting has no counts yet.
    pub(super) fn of(&self, report: &Report, rows: impl Fn(&Report) -> Option<u64>) -> String {
        let grown = rows(report).unwrap_or(0).saturating_sub(rows(&self.before).unwrap_or(0));
        human::rate(grown, self.elapsed)
    }
}
