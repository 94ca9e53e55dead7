//! Rows per second, over the last few seconds.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::cli::human;
use crate::cli::progress::RATE_WINDOW;
use crate::engine::Report;

/// Recent reports, oldest first.
#[derive(Default)]
pub(super) struct History(VecDeque<(Instant, Report)>);

impl History {
    pub(super) fn add(&mut self, at: Instant, report: Report) {
        self.0.retain(|(earlier, _)| at - *earlier < RATE_WINDOW);
        self.0.push_back((at, report));
    }

    pub(super) fn rates(&self, now: Instant, report: &Report) -> Rates {
        let (at, before) = self.0.front().map_or((now, report), |(at, before)| (*at, before));
        Rates { before: before.clone(), elapsed: now - at }
    }
}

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
