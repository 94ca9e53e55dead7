//! A source's watermark, and who holds it back.

use flow_core::time::seconds_up;

use super::feed::Feed;
use super::lane::{Lane, Status};
use crate::connector::source::Mode;
use crate::engine::job::Clock;
use crate::engine::report::Holder;

impl Feed {
    /// It may be lower than before, when a partition wakes up. What was published never goes back.
    pub(in crate::engine) fn watermark(&self, now: u64) -> u64 {
        if self.has_ended() {
            return u64::MAX;
        }
        if self.is_unsorted {
            return self.floor;
        }
        let latest = self.holder(now).map_or_else(|| self.latest_when_drained(now), |(latest, _)| latest);
        let watermark = latest.saturating_sub(self.bound()).max(self.floor);
        let is_live = self.mode != Mode::Finite && matches!(self.supply.loader.clock, Clock::System);
        if is_live { watermark.min(now) } else { watermark }
    }

    pub(in crate::engine) fn has_ended(&self) -> bool {
        self.is_final && self.is_drained()
    }

    pub(super) fn bound(&self) -> u64 {
        seconds_up(self.spec().out_of_orderness_bound)
    }

    /// The partition that is furthest behind, with the event time that it stands at.
    fn holder(&self, now: u64) -> Option<(u64, &Lane)> {
        let active = self.partitions.lowest().map(|ordinal| self.partitions.get(ordinal));
        let raised = self.idle_lanes(now);
        let waiting = self.partitions.waiting().map(|lane| {
            (if raised.contains(&lane.ordinal) { lane.latest.max(now) } else { lane.latest }, lane)
        });
        waiting.chain(active.map(|lane| (lane.latest, lane))).min_by_key(|&(latest, _)| latest)
    }

    fn latest_when_drained(&self, now: u64) -> u64 {
        if self.all_are_idle(now) { self.latest.max(now) } else { self.latest }
    }

    fn all_are_idle(&self, now: u64) -> bool {
        self.spec().idle_partitions.is_some_and(|idle| {
            idle.max_ratio >= 1.0 && now.saturating_sub(self.quiet_since) >= seconds_up(idle.duration)
        })
    }

    /// The waiting partitions that `idle_partitions` raises to the clock: those furthest behind. Files come and go, so
    /// no share of them is raised, only all at once.
    fn idle_lanes(&self, now: u64) -> Vec<u64> {
        let Some(rule) = self.spec().idle_partitions else { return Vec::new() };
        let is_idle = |lane: &&Lane| match lane.status {
            _ if !lane.partition.holds_time_when_caught_up() => self.all_are_idle(now),
            Status::CaughtUp(since) => now.saturating_sub(since) >= seconds_up(rule.duration),
            _ => false,
        };
        let mut idle: Vec<_> = self.partitions.waiting().filter(is_idle).collect();
        idle.sort_by_key(|lane| lane.latest);
        idle.truncate((rule.max_ratio * self.partitions.len() as f64) as usize);
        idle.iter().map(|lane| lane.ordinal).collect()
    }

    /// `is_missed` says that timers wait, and tells whether another input is ahead of a given watermark.
    pub(in crate::engine) fn holding_back(&self, now: u64, is_missed: impl Fn(u64) -> bool) -> Holder {
        let lane = self.holder(now).map(|(_, lane)| lane);
        let (quiet_since, is_behind_its_own) = match lane {
            Some(&Lane { status: Status::CaughtUp(since), latest, .. }) => {
                (Some(since), latest < self.latest)
            }
            Some(_) => (None, false),
            None => (Some(self.quiet_since), false),
        };
        let watermark = self.watermark(now);
        let is_missed = is_missed(if is_behind_its_own { 0 } else { watermark });
        Holder {
            input: self.name.clone(),
            partition: lane.map(|lane| lane.partition.name()),
            watermark,
            quiet_seconds: quiet_since.filter(|_| is_missed).map(|since| now.saturating_sub(since)),
        }
    }
}

/// Notices a source whose watermark lags because it drops records by emitting nothing.
#[derive(Default)]
pub(super) struct Silence {
    records: u64,
    silent: u64,
    streak: u64,
    has_warned: bool,
}

impl Silence {
    /// `latest` is by record, with 0 for those that gave no row.
    pub(super) fn observe(&mut self, computation: &str, latest: &[u64]) {
        const LONG_STREAK: u64 = 50;
        if self.has_warned {
            return;
        }
        for &time in latest {
            self.records += 1;
            self.silent += u64::from(time == 0);
            self.streak = if time == 0 { self.streak + 1 } else { 0 };
            if self.streak >= LONG_STREAK && self.silent * 2 > self.records {
                self.has_warned = true;
                tracing::warn!(
                    "`{computation}` emits nothing for most records, and those do not move its watermark, so windows \
                     close late; to drop a row and keep time moving, emit it with `EmitOptions::new().distribute(false)`"
                );
                return;
            }
        }
    }
}
