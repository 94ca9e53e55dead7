//! Counting the rows that come below the watermark or, where they go to windows, after those have closed.

use std::collections::BTreeMap;
use std::{mem, slice};

use flow_core::time::seconds_up;

use crate::engine::exchange::{MaxTimeRow, Round, StepRows};
use crate::engine::graph::Plan;
use crate::engine::ids::{NodeId, StreamId};
use crate::engine::report::{LateFate, LateRows, Pusher};
use crate::error::Error;
use crate::row::describe_row;
use crate::setting::Setting;

pub(super) struct Lateness {
    is_fatal: bool,
    /// Each consumer of a stream has a watermark of its own. `None` stands for the outputs of one that has no consumer.
    counts: BTreeMap<(StreamId, Option<NodeId>), LateRows>,
}

impl Lateness {
    pub(super) fn new(is_fatal: bool) -> Self {
        Self { is_fatal, counts: BTreeMap::new() }
    }

    /// Checks the rows that a computation is about to get. Only it can tell which rows miss their windows.
    pub(super) fn check_inputs(
        &mut self,
        plan: &Plan,
        round: &Round,
        id: NodeId,
        parts: &[StepRows],
    ) -> Result<(), Error> {
        let node = &plan.nodes[id];
        let mut plain = parts.iter().filter(|part| node.window_watches(part.stream).is_none());
        plain.try_for_each(|part| self.check(plan, round, Some(id), &node.inputs, slice::from_ref(part)))
    }

    /// Counts the rows that missed their windows in the pass that a computation has just had.
    pub(super) fn take_missed_windows(
        &mut self,
        plan: &Plan,
        round: &mut Round,
        id: NodeId,
    ) -> Result<(), Error> {
        let late = mem::take(&mut round.late);
        let watched = late.first().and_then(|row| plan.nodes[id].window_watches(row.stream));
        self.check(plan, round, Some(id), &watched.unwrap_or_default(), &late)
    }

    /// Checks rows against the least watermark of `streams` before their step.
    pub(super) fn check(
        &mut self,
        plan: &Plan,
        round: &Round,
        consumer: Option<NodeId>,
        streams: &[StreamId],
        parts: &[StepRows],
    ) -> Result<(), Error> {
        for part in parts {
            let watermark = round.watermarks.least_before(streams, part.step).0;
            if part.earliest().is_some_and(|earliest| earliest < watermark) {
                self.count(plan, round, consumer, part, watermark)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn count(
        &mut self,
        plan: &Plan,
        round: &Round,
        consumer: Option<NodeId>,
        part: &StepRows,
        watermark: u64,
    ) -> Result<(), Error> {
        let stream = &plan.streams[part.stream];
        let source = stream.producer.map(|node| &plan.nodes[node].spec).filter(|spec| spec.kind.is_source());
        let describe = |event_time: u64| {
            let behind_seconds = watermark - event_time;
            let max_time_row = round.max_time_rows[part.step].as_ref().filter(|_| source.is_some());
            LateRows {
                rows: 0,
                fate: match consumer.map(|id| &plan.nodes[id]) {
                    Some(node) if node.is_ordered => LateFate::MissedTurn,
                    Some(node) if node.window_watches(part.stream).is_some() => LateFate::MissedWindows,
                    _ => LateFate::Delivered,
                },
                behind_seconds,
                needed_bound_seconds: source
                    .map(|it| seconds_up(it.out_of_orderness_bound).saturating_add(behind_seconds)),
                pushed_by: max_time_row.and_then(MaxTimeRow::describe),
            }
        };
        if self.is_fatal {
            let row = part.rows.start as usize
                + part.event_times().iter().take_while(|&&time| time >= watermark).count();
            let event_time = part.chunk.event_times[row];
            let late = describe(event_time);
            let mut reason = format!(
                "a row of `{}` is late: its event time {event_time} is {} s below the watermark",
                stream.id, late.behind_seconds
            );
            if let Some(Pusher { location, event_time }) = late.pushed_by {
                reason += &format!(", which {location} pushed furthest with {event_time}");
            }
            if let Some(bound) = late.needed_bound_seconds {
                reason += &format!(
                    "; `out_of_order = \"{bound}s\"`, or in a spec file `out_of_orderness_bound = \"{bound}s\"`, would have kept \
                     it, as would {}",
                    Setting::Unsorted
                );
            }
            let location =
                part.chunk.locate(row).unwrap_or_else(|| describe_row(&part.chunk.batch, row).into());
            return Err(Error::Data { location, reason });
        }
        let earliest = part.earliest().unwrap_or(watermark);
        let known = self.counts.entry((part.stream, consumer)).or_insert_with(|| describe(earliest));
        if watermark - earliest > known.behind_seconds {
            *known = LateRows { rows: known.rows, ..describe(earliest) };
        }
        known.rows += part.event_times().iter().filter(|&&time| time < watermark).count() as u64;
        Ok(())
    }

    /// Rows that missed their windows or their turn are lost, so they matter more than those that another consumer merely saw late.
    pub(super) fn of(&self, stream: StreamId) -> Option<LateRows> {
        self.counts
            .range((stream, None)..)
            .take_while(|((it, _), _)| *it == stream)
            .map(|(_, late)| late)
            .max_by_key(|late| (late.fate != LateFate::Delivered, late.rows))
            .cloned()
    }
}
