//! Counting the rows that come below the watermark.

use std::collections::BTreeMap;

use flow_core::time::seconds_up;

use super::chunk::Run;
use super::plan::Plan;
use super::report::{Late, Pusher};
use super::round::{Furthest, Round};
use crate::error::Error;
use crate::handler::describe_row;

pub(super) struct Lateness {
    is_fatal: bool,
    /// By stream and consumer, since each consumer has a watermark of its own.
    counts: BTreeMap<(usize, usize), Late>,
}

impl Lateness {
    pub(super) fn new(is_fatal: bool) -> Self {
        Self { is_fatal, counts: BTreeMap::new() }
    }

    /// Checks rows against the least watermark of `clocks` before their step.
    pub(super) fn check(
        &mut self,
        plan: &Plan,
        round: &Round,
        consumer: usize,
        clocks: &[usize],
        runs: &[Run],
    ) -> Result<(), Error> {
        for run in runs {
            let watermark = round.least(clocks, run.step);
            // Event times fit in 32 bits, which lets this vectorise on any processor.
            let limit = u32::try_from(watermark).unwrap_or(u32::MAX);
            let rows = run.event_times().iter().map(|&time| u32::from((time as u32) < limit)).sum::<u32>();
            if rows > 0 {
                self.count(plan, round, consumer, run, watermark, rows)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn count(
        &mut self,
        plan: &Plan,
        round: &Round,
        consumer: usize,
        run: &Run,
        watermark: u64,
        rows: u32,
    ) -> Result<(), Error> {
        let stream = &plan.streams[run.stream];
        let source = stream.producer.map(|node| &plan.nodes[node].spec).filter(|spec| spec.kind.is_source());
        let describe = |event_time: u64| {
            let behind_seconds = watermark - event_time;
            let pusher = round.pushers[run.step].as_ref().filter(|_| source.is_some());
            Late {
                rows: 0,
                behind_seconds,
                needed_bound_seconds: source
                    .map(|it| seconds_up(it.out_of_orderness_bound).saturating_add(behind_seconds)),
                pushed_by: pusher.and_then(Furthest::describe),
            }
        };
        if self.is_fatal {
            let row = run.rows.start as usize
                + run.event_times().iter().take_while(|&&time| time >= watermark).count();
            let event_time = run.chunk.event_times[row];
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
                    "; `out_of_orderness_bound = \"{bound}s\"` would have kept it, as would --unsorted"
                );
            }
            let location = run.chunk.locate(row).unwrap_or_else(|| describe_row(&run.chunk.batch, row));
            return Err(Error::Data { location, reason });
        }
        let earliest = run.event_times().iter().copied().min().unwrap_or(watermark);
        let known = self.counts.entry((run.stream, consumer)).or_insert_with(|| describe(earliest));
        if watermark - earliest > known.behind_seconds {
            *known = Late { rows: known.rows, ..describe(earliest) };
        }
        known.rows += u64::from(rows);
        Ok(())
    }

    pub(super) fn of(&self, stream: usize) -> Option<Late> {
        self.counts
            .range((stream, 0)..(stream + 1, 0))
            .map(|(_, late)| late)
            .max_by_key(|late| late.rows)
            .cloned()
    }
}
