//! Many steps that travel through the graph together.
//!
//! Each computation handles all the steps of a round before the next one starts, which gives the same results as
//! taking the steps one by one, since it sees the watermarks of each step in turn.

use std::sync::Arc;

use super::chunk::{Chunk, Run};
use super::merge::Counters;
use super::plan::Plan;
use super::report::Pusher;

/// [`Tag`](super::work::Tag) counts steps in 16 bits.
pub(super) const MOST_STEPS: usize = 4096;

pub(super) struct Round {
    /// By clock: the watermark before the first step, and then after each.
    pub watermarks: Vec<Vec<u64>>,
    /// What the sources and the passes so far have emitted, in their order.
    pub runs: Vec<Run>,
    /// By step: the record with the latest event time that its source had given before.
    pub pushers: Vec<Option<Furthest>>,
    pub counters: Counters,
    pub now: u64,
}

#[derive(Clone)]
pub(super) enum Furthest {
    Read {
        records: Arc<Chunk>,
        row: usize,
        event_time: u64,
    },
    /// An earlier run read it.
    Stored(Arc<Pusher>),
}

impl Furthest {
    pub(super) fn describe(&self) -> Option<Pusher> {
        match self {
            Self::Read { records, row, event_time } => {
                Some(Pusher { location: records.locate(*row)?, event_time: *event_time })
            }
            Self::Stored(row) => Some(Pusher::clone(row)),
        }
    }
}

impl Round {
    pub(super) fn new(plan: &Plan, watermarks: &[u64], first_step: u64, now: u64) -> Self {
        Self {
            watermarks: watermarks.iter().map(|&watermark| vec![watermark]).collect(),
            runs: Vec::new(),
            pushers: Vec::new(),
            counters: Counters { first_step, rows: vec![(0, 0); plan.streams.len()] },
            now,
        }
    }

    pub(super) fn steps(&self) -> usize {
        self.pushers.len()
    }

    /// Adds a step in which no watermark moves until it is told to.
    pub(super) fn add_step(&mut self, pusher: Option<Furthest>) {
        self.pushers.push(pusher);
        self.watermarks.iter_mut().for_each(|steps| steps.push(steps[steps.len() - 1]));
    }

    /// Sets a watermark after a step. It never goes back.
    pub(super) fn advance(&mut self, clock: usize, step: usize, to: u64) {
        let steps = &mut self.watermarks[clock];
        steps[step + 1] = steps[step].max(to);
    }

    /// The least of these watermarks before a step.
    pub(super) fn least(&self, clocks: &[usize], step: usize) -> u64 {
        clocks.iter().map(|&clock| self.watermarks[clock][step]).min().unwrap_or(u64::MAX)
    }

    /// The rows of these streams, in the order of delivery.
    pub(super) fn runs_of(&self, streams: &[usize]) -> Vec<Run> {
        let mut runs: Vec<_> =
            self.runs.iter().filter(|run| streams.contains(&run.stream)).cloned().collect();
        runs.sort_by_key(|run| run.step);
        runs.dedup_by(|next, run| run.step == next.step && run.absorb(next));
        runs
    }
}
