//! The embedded engine: runs a whole pipeline in this process.
//!
//! One thread plans. It cuts the inputs into steps (`source`), gathers many steps into a round (`turn`), and takes
//! the round through the computations in a fixed order (`schedule`, `stage`). Worker threads do the rest: decoding
//! ahead of the round, handlers within it, and encoding behind it. Nothing is in flight between two rounds, so that
//! is where checkpoints are taken.

mod assigner;
mod checkpoint;
mod chunk;
mod durability;
mod export;
mod job;
mod key_index;
mod key_table;
mod keys;
mod late;
mod lineage;
mod merge;
mod plan;
mod pool;
mod report;
mod round;
mod run;
mod schedule;
mod shard;
mod source;
mod stage;
mod start;
mod table;
#[cfg(test)]
mod tests;
mod timers;
mod turn;
mod vacancies;
mod work;
mod writer;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::checkpoint::{ComputationContents, Contents, Import, StateEdit, Stored};
use self::durability::Durability;
pub(crate) use self::export::{StateRows, TimerRows};
pub(crate) use self::job::*;
use self::late::Lateness;
use self::plan::Plan;
use self::pool::Threads;
pub(crate) use self::report::*;
pub(crate) use self::run::run;
use self::source::Feed;
use self::stage::Stage;
use self::turn::Turn;
use self::writer::Writer;
use crate::connector::source::Mode;
use crate::error::Error;

pub(crate) struct Engine {
    /// First, so that the threads have stopped when the rest is dropped.
    threads: Threads,
    plan: Arc<Plan>,
    monitor: Arc<Monitor>,
    clock: Clock,
    mode: Mode,
    ordered_messages: u64,
    /// In the order of their ids.
    feeds: Vec<Feed>,
    /// By node.
    stages: Vec<Stage>,
    writers: Vec<Arc<Writer>>,
    durability: Durability,
    lateness: Lateness,
    /// By clock.
    watermarks: Vec<u64>,
    /// How many steps have ever been taken.
    steps: u64,
    /// How many the next round may have.
    round_steps: usize,
    /// How many steps in a row were taken only to fire timers.
    idle_steps: u32,
    /// By stream, besides those that stages count.
    rows: Vec<u64>,
    phase: Phase,
}

/// Why there is nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    /// More input may come.
    CaughtUp,
    /// The input has ended, and a wall-clock timer is due at this time.
    Until(u64),
    Finished,
}

impl Engine {
    /// Works until there is nothing to do, and gives all rows to the sinks.
    pub(crate) fn settle(&mut self) -> Result<Rest, Error> {
        self.idle_steps = 0;
        loop {
            match self.turn()? {
                Turn::Worked => {}
                Turn::Waiting => self.monitor.bell.wait(Duration::from_secs(1)),
                Turn::Rested(rest) => {
                    self.writers.iter().try_for_each(|writer| writer.drain())?;
                    return Ok(rest);
                }
            }
        }
    }

    /// From the next step on, the source's watermark is at least this.
    pub(crate) fn raise_watermark(&mut self, source: &str, to: u64) {
        let feeds = self.feeds.iter_mut().filter(|feed| feed.spec().id == source);
        feeds.for_each(|feed| feed.floor = feed.floor.max(to));
    }

    /// Takes the end of the data for the end of the input, whatever the mode.
    pub(crate) fn end_input(&mut self) {
        self.feeds.iter_mut().for_each(|feed| feed.is_final = true);
    }

    /// When the next wall-clock timer or sweep is due.
    pub(crate) fn next_wake(&self) -> Option<u64> {
        let sweeps = self.stages.iter().flat_map(|stage| stage.sweeps.iter().flatten().copied());
        sweeps.chain(self.next_alarm()).min()
    }

    pub(crate) fn watermark(&self, stream: &str) -> Option<u64> {
        Some(self.watermarks[self.plan.stream(stream)?])
    }

    pub(crate) fn state_rows(&mut self, computation: &str, state: &str) -> Result<StateRows, Error> {
        self.stages[self.plan.node_named(computation)?].state_rows(state)
    }

    pub(crate) fn timers(&self, computation: &str) -> Result<Vec<TimerRows>, Error> {
        self.stages[self.plan.node_named(computation)?].timer_rows()
    }

    pub(crate) fn report(&self) -> Report {
        let streams = self.plan.streams.iter().enumerate().map(|(number, stream)| {
            let written = stream.producer.and_then(|node| {
                Some(
                    self.stages[node].written
                        [self.plan.nodes[node].outputs.iter().position(|&it| it == number)?],
                )
            });
            StreamReport {
                name: stream.id.to_string(),
                rows: self.rows[number] + written.unwrap_or(0),
                watermark: self.watermarks[number],
                late: self.lateness.of(number),
            }
        });
        Report {
            phase: self.phase,
            inputs: self.feeds.iter().map(|feed| self.input_report(feed)).collect(),
            streams: streams.collect(),
            computations: self.stages.iter().map(Stage::report).collect(),
            outputs: self.writers.iter().map(|writer| writer.report()).collect(),
            checkpoint: self.durability.last.clone(),
            holding_back: self.holding_back(),
        }
    }

    /// An input's rejected rows include those that the handlers of its streams rejected.
    fn input_report(&self, feed: &Feed) -> InputReport {
        let mut report = feed.report(self.published(feed));
        for &stream in &self.plan.nodes[feed.node].outputs {
            report.rejected += self.stages.iter().map(|stage| stage.rejected[stream]).sum::<u64>();
        }
        report
    }

    /// The watermark that a source's streams have. One without streams is never behind.
    fn published(&self, feed: &Feed) -> u64 {
        self.plan.nodes[feed.node]
            .outputs
            .iter()
            .map(|&stream| self.watermarks[stream])
            .min()
            .unwrap_or(u64::MAX)
    }

    fn holding_back(&self) -> Option<Holder> {
        let lowest =
            self.feeds.iter().filter(|feed| !feed.has_ended()).min_by_key(|feed| self.published(feed))?;
        let timers_wait = self.stages.iter().any(|stage| stage.timers() > 0);
        let is_passed = |watermark| self.feeds.iter().any(|feed| self.published(feed) > watermark);
        Some(lowest.holding_back(self.clock.now(), |watermark| timers_wait && is_passed(watermark)))
    }
}
