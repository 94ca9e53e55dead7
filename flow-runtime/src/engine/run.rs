//! A run from start to end: when to work, when to wait, and when to stop.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::{Content, Job, since_epoch};
use super::report::{Monitor, Phase};
use super::turn::Turn;
use super::{Engine, Rest};
use crate::connector::source::Mode;
use crate::error::Error;
use crate::operator::Pipeline;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const MANY_KEYS: usize = 100_000;

/// Warnings go to `tracing`. The monitor has the final report, whether or not the run succeeds.
pub(crate) fn run(pipeline: &Pipeline, job: Job, monitor: &Arc<Monitor>) -> Result<(), Error> {
    let mut engine = Engine::start(pipeline, job, monitor.clone())?;
    let outcome = engine.work().and_then(|phase| {
        engine.name_columns_of_empty_outputs()?;
        engine.close(phase != Phase::Stopped)?;
        engine.phase = phase;
        Ok(())
    });
    monitor.publish(engine.report());
    // Freeing millions of keys takes seconds, which a process that is about to exit need not wait for. All else is
    // dropped here, since a resource may have work to finish in its `Drop`.
    let large = engine.stages.iter_mut().filter(|stage| stage.keys() > MANY_KEYS);
    let contents: Vec<_> = large
        .flat_map(|stage| std::mem::take(&mut stage.shards))
        .map(|shard| (shard.keys, shard.timers, shard.ledger))
        .collect();
    if !contents.is_empty() {
        drop(std::thread::Builder::new().spawn(move || drop(contents)));
    }
    outcome
}

impl Engine {
    /// Returns the phase that the run ends in.
    fn work(&mut self) -> Result<Phase, Error> {
        let was_finished = self.durability.store.as_ref().is_some_and(|store| store.manifest.finished);
        let mut reported_at: Option<Instant> = None;
        let mut has_announced_wait = false;
        self.phase = Phase::Running;
        while !self.monitor.is_stopping() {
            let turn = if self.durability.is_stalled() { Turn::Waiting } else { self.turn()? };
            match turn {
                Turn::Rested(Rest::Finished) => {
                    return Ok(if was_finished { Phase::AlreadyFinished } else { Phase::Finished });
                }
                Turn::Rested(Rest::CaughtUp) if self.mode == Mode::Finite => {
                    return Err(Error::Failed(
                        "records wait for `read_delays` on streams that cannot advance".to_owned(),
                    ));
                }
                Turn::Rested(_) if self.mode == Mode::KeepOpen => return Ok(Phase::Stopped),
                // A pipe that closes may only mean that its writer was stopped, so no window closes for it.
                Turn::Rested(Rest::CaughtUp) if self.feeds.iter().all(|feed| feed.is_closed()) => {
                    return Ok(Phase::Stopped);
                }
                Turn::Rested(Rest::CaughtUp) => self.phase = Phase::CaughtUp,
                Turn::Rested(Rest::Until(alarm)) => {
                    self.phase = Phase::WaitingForClock;
                    has_announced_wait = has_announced_wait || self.announce_wait(alarm);
                }
                Turn::Worked if self.phase == Phase::CaughtUp => self.phase = Phase::Running,
                Turn::Worked | Turn::Waiting => {}
            }
            if matches!(turn, Turn::Rested(_)) {
                self.durability.rested_at = Some(Instant::now());
            }
            self.tend_checkpoints()?;
            let report_in =
                reported_at.map_or(Duration::ZERO, |it| REPORT_INTERVAL.saturating_sub(it.elapsed()));
            if report_in.is_zero() {
                self.monitor.publish(self.report());
                reported_at = Some(Instant::now());
            }
            if !matches!(turn, Turn::Worked) {
                // Timers, sweeps and idle partitions all go by whole seconds.
                let next_second =
                    Duration::from_secs(1) - Duration::from_nanos(since_epoch().subsec_nanos().into());
                let waits =
                    [Some(next_second), self.durability.due_in(), Some(report_in).filter(|it| !it.is_zero())];
                self.monitor.bell.wait(waits.into_iter().flatten().min().unwrap_or_default());
                self.idle_steps = self.idle_steps.saturating_sub(1);
            }
        }
        if self.mode == Mode::Finite
            && self.durability.store.is_none()
            && self.phase != Phase::WaitingForClock
        {
            return Err(Error::Failed(
                "stopped before the end of the input, so no output file was written; with --state DIR a stopped run \
                 keeps its work and goes on later"
                    .to_owned(),
            ));
        }
        Ok(if was_finished { Phase::AlreadyFinished } else { Phase::Stopped })
    }

    /// An output with no schema takes its columns from its first rows. If none came, it takes those of the input
    /// that it copies.
    fn name_columns_of_empty_outputs(&self) -> Result<(), Error> {
        for feed in &self.feeds {
            let Some(columns) = feed.columns() else { continue };
            let (mut nodes, mut seen) = (vec![feed.node], HashSet::new());
            while let Some(node) = nodes.pop().map(|node| &self.plan.nodes[node]) {
                for &stream in node.outputs.iter().filter(|_| node.program.is_none()) {
                    let stream = &self.plan.streams[stream];
                    let content = Content::Stream(stream.id.to_string());
                    for writer in self.writers.iter().filter(|writer| writer.content == content) {
                        writer.open_if_empty(&columns)?;
                    }
                    nodes.extend(stream.consumers.iter().filter(|&&node| seen.insert(node)));
                }
            }
        }
        Ok(())
    }

    /// Says whether the wait is long enough to mention.
    fn announce_wait(&self, alarm: u64) -> bool {
        let seconds = alarm.saturating_sub(self.clock.now());
        if seconds > 0 {
            let timers: usize = self.stages.iter().map(|stage| stage.timers()).sum();
            tracing::info!(
                "the input has ended; waiting {seconds} s for the next wall-clock timer ({timers} pending). To stop \
                 instead, press Ctrl-C, or run with --state DIR --keep-open, which saves timers for the next run"
            );
        }
        seconds > 0
    }
}
