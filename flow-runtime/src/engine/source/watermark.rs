//! A source's watermark, and who holds it back.

use std::ops::Range;
use std::sync::Arc;

use flow_core::spec::IdlePartitions;
use flow_core::time::seconds_up;

use super::context::ReadContext;
use super::cursor::{PartitionCursor, PartitionStatus};
use super::output::SourceOutput;
use super::partitions::PartitionSet;
use crate::connector::input::Mode;
use crate::engine::checkpoint::StoredSource;
use crate::engine::exchange::MaxTimeRow;
use crate::engine::graph::Node;
use crate::engine::job::Clock;
use crate::engine::report::Holder;
use crate::engine::time::Watermark;

pub(super) struct SourceWatermark {
    /// The latest event time taken from any partition, and the record that gave it.
    pub latest: u64,
    pub max_time_row: Option<MaxTimeRow>,
    /// What `max_time_row` was before the latest step.
    pub pushed_by: Option<MaxTimeRow>,
    /// When the last record was taken.
    pub quiet_since: u64,
    /// By how many seconds a row may be out of order.
    bound: u64,
    idle_rule: Option<IdlePartitions>,
    /// The watermark is at least this.
    floor: u64,
    /// Whether the watermark waits for the end of the input.
    is_unsorted: bool,
    /// Whether the watermark may not pass the clock.
    is_live: bool,
    silence: SilentRecords,
}

impl SourceWatermark {
    pub(super) fn new(context: &ReadContext, stored: &StoredSource, is_unsorted: bool) -> Self {
        let spec = &context.node().spec;
        Self {
            latest: stored.latest,
            max_time_row: stored.pushed_by.clone().map(|row| MaxTimeRow::Stored(Arc::new(row))),
            pushed_by: None,
            quiet_since: context.clock.now(),
            bound: seconds_up(spec.out_of_orderness_bound),
            idle_rule: spec.idle_partitions,
            floor: 0,
            is_unsorted,
            is_live: context.mode != Mode::Finite && matches!(context.clock, Clock::System),
            silence: SilentRecords::default(),
        }
    }

    /// The watermark of a source that has not ended.
    pub(super) fn current(&self, partitions: &PartitionSet, now: u64) -> Watermark {
        if self.is_unsorted {
            return Watermark(self.floor);
        }
        let latest =
            self.holder(partitions, now).map_or_else(|| self.latest_when_drained(now), |(latest, _)| latest);
        let watermark = self.after(latest).max(self.floor);
        Watermark(if self.is_live { watermark.min(now) } else { watermark })
    }

    /// The watermark that follows from having seen this event time.
    pub(super) fn after(&self, event_time: u64) -> u64 {
        event_time.saturating_sub(self.bound)
    }

    pub(super) fn raise(&mut self, to: u64) {
        self.floor = self.floor.max(to);
    }

    pub(super) fn begin_step(&mut self) {
        self.pushed_by = self.max_time_row.clone();
    }

    /// Takes note of the event times that some records of a step gave, and returns the latest that their output has
    /// given so far.
    pub(super) fn observe(&mut self, output: &SourceOutput, records: Range<u32>, node: &Node) -> u64 {
        if node.program.is_some() && node.reads_event_times() {
            self.silence.observe(&node.spec.id, output, records.clone());
        }
        let Some(row) = output.latest_before(records.end) else { return 0 };
        let event_time = output.latest[row];
        if event_time > self.latest {
            self.latest = event_time;
            self.max_time_row = Some(MaxTimeRow::Read { records: output.records.clone(), row, event_time });
        }
        event_time
    }

    /// The partition that is furthest behind, with the event time that it stands at.
    fn holder<'p>(&self, partitions: &'p PartitionSet, now: u64) -> Option<(u64, &'p PartitionCursor)> {
        let active = partitions.lowest().map(|ordinal| partitions.get(ordinal));
        let raised = self.idle_partitions(partitions, now);
        let waiting = partitions.waiting().map(|cursor| {
            (if raised.contains(&cursor.ordinal) { cursor.latest.max(now) } else { cursor.latest }, cursor)
        });
        waiting.chain(active.map(|cursor| (cursor.latest, cursor))).min_by_key(|&(latest, _)| latest)
    }

    fn latest_when_drained(&self, now: u64) -> u64 {
        if self.all_are_idle(now) { self.latest.max(now) } else { self.latest }
    }

    fn all_are_idle(&self, now: u64) -> bool {
        self.idle_rule.is_some_and(|idle| {
            idle.max_ratio >= 1.0 && now.saturating_sub(self.quiet_since) >= seconds_up(idle.duration)
        })
    }

    /// The waiting partitions that `idle_partitions` raises to the clock: those furthest behind. Files come and go, so
    /// no share of them is raised, only all at once.
    fn idle_partitions(&self, partitions: &PartitionSet, now: u64) -> Vec<u64> {
        let Some(rule) = self.idle_rule else { return Vec::new() };
        let is_idle = |cursor: &&PartitionCursor| match cursor.status {
            _ if !cursor.partition.holds_time_when_caught_up() => self.all_are_idle(now),
            _ if cursor.partition.is_being_written() => false,
            PartitionStatus::CaughtUp(since) => now.saturating_sub(since) >= seconds_up(rule.duration),
            _ => false,
        };
        let mut idle: Vec<_> = partitions.waiting().filter(is_idle).collect();
        idle.sort_by_key(|cursor| cursor.latest);
        idle.truncate((rule.max_ratio * partitions.len() as f64) as usize);
        idle.iter().map(|cursor| cursor.ordinal).collect()
    }

    pub(super) fn holding_back(
        &self,
        input: &str,
        partitions: &PartitionSet,
        now: u64,
        is_missed: impl Fn(u64) -> bool,
    ) -> Holder {
        let cursor = self.holder(partitions, now).map(|(_, cursor)| cursor);
        let (quiet_since, is_behind_its_own) = match cursor {
            Some(&PartitionCursor { status: PartitionStatus::CaughtUp(since), latest, .. }) => {
                (Some(since), latest < self.latest)
            }
            Some(_) => (None, false),
            None => (Some(self.quiet_since), false),
        };
        let watermark = self.current(partitions, now).0;
        let is_missed = is_missed(if is_behind_its_own { 0 } else { watermark });
        Holder {
            input: input.to_owned(),
            partition: cursor.map(|cursor| cursor.partition.name()),
            watermark,
            quiet_seconds: quiet_since.filter(|_| is_missed).map(|since| now.saturating_sub(since)),
        }
    }
}

/// Notices a source whose watermark lags because it drops records by emitting nothing.
#[derive(Default)]
struct SilentRecords {
    records: u64,
    silent: u64,
    streak: u64,
    has_warned: bool,
}

impl SilentRecords {
    fn observe(&mut self, computation: &str, output: &SourceOutput, records: Range<u32>) {
        const LONG_STREAK: u64 = 50;
        if self.has_warned || !output.has_silent_records {
            (self.records, self.streak) = (self.records + records.len() as u64, 0);
            return;
        }
        for &time in &output.latest[records.start as usize..records.end as usize] {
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
