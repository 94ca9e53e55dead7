//! Many steps that travel through the graph together.
//!
//! Each computation handles all the steps of a round before the next one starts, which gives the same results as
//! taking the steps one by one, since it sees the watermarks of each step in turn.

use std::sync::Arc;

use super::chunk::{Chunk, StepRows};
use crate::connector::input::BadRow;
use crate::engine::graph::Plan;
use crate::engine::ids::{ByStream, ByWatermark, StreamId};
use crate::engine::report::Pusher;
use crate::engine::time::{RoundWatermarks, Watermark};

pub(crate) struct Round {
    /// The number of its first step among all steps ever.
    pub first_step: u64,
    pub now: u64,
    pub watermarks: RoundWatermarks,
    /// What the sources and the passes so far have emitted, in their order.
    pub rows: Vec<StepRows>,
    /// For each pass of handlers, the rows that they have rejected, each after its step and its stream.
    pub rejected: Vec<Vec<(usize, StreamId, BadRow)>>,
    /// The rows that missed their windows in the pass that has just run, one by one.
    pub late: Vec<StepRows>,
    /// For each step, the record with the latest event time that its source had given before.
    pub max_time_rows: Vec<Option<MaxTimeRow>>,
    /// The last step in which each stream had rows, and how many. Rows are numbered within their step for their ids.
    pub row_counts: ByStream<(usize, u32)>,
    /// Whether the last step goes on in the next round. Until it ends, no watermark moves and no timer fires.
    pub is_cut: bool,
}

#[derive(Clone)]
pub(crate) enum MaxTimeRow {
    Read {
        records: Arc<Chunk>,
        row: usize,
        event_time: u64,
    },
    /// An earlier run read it.
    Stored(Arc<Pusher>),
}

impl MaxTimeRow {
    pub(crate) fn describe(&self) -> Option<Pusher> {
        match self {
            Self::Read { records, row, event_time } => {
                Some(Pusher { location: records.locate(*row)?.to_string(), event_time: *event_time })
            }
            Self::Stored(row) => Some(Pusher::clone(row)),
        }
    }
}

impl Round {
    pub(crate) fn new(plan: &Plan, watermarks: &ByWatermark<Watermark>, first_step: u64, now: u64) -> Self {
        Self {
            first_step,
            now,
            watermarks: RoundWatermarks::new(watermarks),
            rows: Vec::new(),
            rejected: Vec::new(),
            late: Vec::new(),
            max_time_rows: Vec::new(),
            row_counts: plan.streams.map(|_| (0, 0)),
            is_cut: false,
        }
    }

    pub(crate) fn steps(&self) -> usize {
        self.max_time_rows.len()
    }

    /// How many of its steps end in it.
    pub(crate) fn ending_steps(&self) -> usize {
        self.steps() - usize::from(self.is_cut)
    }

    pub(crate) fn add_step(&mut self, max_time_row: Option<MaxTimeRow>) {
        self.max_time_rows.push(max_time_row);
        self.watermarks.add_step();
    }

    /// The rows of these streams, in the order of delivery.
    pub(crate) fn rows_of(&self, streams: &[StreamId]) -> Vec<StepRows> {
        let mut rows: Vec<_> = self.rows.iter().filter(|it| streams.contains(&it.stream)).cloned().collect();
        rows.sort_by_key(|it| it.step);
        rows.dedup_by(|next, last| last.step == next.step && last.absorb(next));
        rows
    }
}
