//! A run from start to end: when to work, when to wait, and when to stop.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::engine::{Activity, Engine, IdleReason};
use crate::connector::input::Mode;
use crate::engine::job::{Job, SentInput, SentProgress};
use crate::engine::report::{Monitor, Phase};
use crate::error::Error;
use crate::operator::Pipeline;
use crate::setting::Setting;
use crate::system::{since_epoch, spawn};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// For so long, a run that stops reads its other inputs on while sent rows wait behind them.
const STOP_PATIENCE: Duration = Duration::from_secs(1);
const MANY_KEYS: usize = 100_000;

/// Warnings go to `tracing`. The monitor has the final report, whether or not the run succeeds.
pub(crate) fn run(pipeline: &Pipeline, mut job: Job, monitor: &Arc<Monitor>) -> Result<(), Error> {
    let on_start = job.on_start.take();
    let can_stop = job.mode != Mode::Finite || job.state.is_some() || job.may_stop_early;
    let senders =
        Senders { are_all_inputs: job.senders.len() == job.sources.len(), all: mem::take(&mut job.senders) };
    let mut engine = Engine::start(pipeline, job, monitor.clone())?;
    engine.phase = Phase::Running;
    monitor.publish(engine.report());
    on_start.into_iter().for_each(|announce| announce());
    let outcome = work(&mut engine, monitor, &senders).and_then(|phase| {
        if phase == Phase::Stopped && !can_stop && engine.phase != Phase::WaitingForClock {
            return Err(Error::Failed(format!(
                "stopped before the end of the input, so no output file was written; with {} a stopped run \
                 keeps its work and goes on later",
                Setting::State.given(&["DIR"])
            )));
        }
        engine.close(phase != Phase::Stopped)?;
        engine.phase = phase;
        Ok(())
    });
    monitor.publish(engine.report());
    // Freeing millions of keys takes seconds, which a process that is about to exit need not wait for. All else is
    // dropped here, since a resource may have work to finish in its `Drop`.
    let stores = engine.into_stores();
    if stores.iter().map(|store| store.keys().len()).sum::<usize>() > MANY_KEYS {
        drop(spawn("free", move || drop(stores)));
    }
    outcome
}

/// Returns the phase that the run ends in.
fn work(engine: &mut Engine, monitor: &Monitor, senders: &Senders) -> Result<Phase, Error> {
    let mode = engine.mode;
    let was_finished = engine.was_finished();
    let mut reported_at: Option<Instant> = None;
    let mut has_announced_wait = false;
    let mut stopped_at = None;
    let mut ends_with_senders = mode == Mode::Follow && senders.are_all_inputs && !senders.all.is_empty();
    loop {
        // Both are read before the round, which therefore sees all that was sent before they changed.
        let (is_stopping, expects_rows) = (monitor.is_stopping(), senders.is_any_open());
        if is_stopping && senders.are_all_taken(engine) {
            break;
        }
        if is_stopping && stopped_at.get_or_insert_with(Instant::now).elapsed() > STOP_PATIENCE {
            engine.read_only(|source| senders.all.contains_key(source));
        }
        let activity = engine.advance()?;
        match activity {
            // A row may yet be sent, and must then fail the run rather than vanish.
            Activity::Idle(IdleReason::Finished) if expects_rows && !is_stopping => {
                engine.phase = Phase::CaughtUp;
            }
            Activity::Idle(IdleReason::Finished) => {
                return Ok(if was_finished { Phase::AlreadyFinished } else { Phase::Finished });
            }
            Activity::Idle(_) if is_stopping && senders.are_all_taken(engine) => break,
            Activity::Idle(_) if is_stopping => {
                return Err(Error::Failed("stopped while sent rows wait for `read_delays`".to_owned()));
            }
            Activity::Idle(_) if expects_rows => engine.phase = Phase::CaughtUp,
            Activity::Idle(IdleReason::CaughtUp) if mem::take(&mut ends_with_senders) => {
                engine.end_input();
                continue;
            }
            Activity::Idle(IdleReason::CaughtUp) if mode == Mode::Finite => {
                return Err(Error::Failed(
                    "records wait for `read_delays` on streams that cannot advance".to_owned(),
                ));
            }
            Activity::Idle(_) if mode == Mode::KeepOpen => return Ok(Phase::Stopped),
            // A pipe that closes may only mean that its writer was stopped, so no window closes for it.
            Activity::Idle(IdleReason::CaughtUp) if engine.are_inputs_closed() => return Ok(Phase::Stopped),
            Activity::Idle(IdleReason::CaughtUp) => engine.phase = Phase::CaughtUp,
            Activity::Idle(IdleReason::Until(alarm)) => {
                engine.phase = Phase::WaitingForClock;
                has_announced_wait = has_announced_wait || announce_wait(engine, alarm);
            }
            Activity::Worked if engine.phase == Phase::CaughtUp => engine.phase = Phase::Running,
            Activity::Worked | Activity::Waiting => {}
        }
        engine.checkpoint_if_due()?;
        if senders.want_checkpoint(engine) {
            engine.checkpoint_early()?;
        }
        let report_in = reported_at.map_or(Duration::ZERO, |it| REPORT_INTERVAL.saturating_sub(it.elapsed()));
        if report_in.is_zero() {
            monitor.publish(engine.report());
            reported_at = Some(Instant::now());
        }
        if activity != Activity::Worked {
            // Timers, sweeps and idle partitions all go by whole seconds.
            let next_second =
                Duration::from_secs(1) - Duration::from_nanos(since_epoch().subsec_nanos().into());
            engine.wait(if report_in.is_zero() { next_second } else { next_second.min(report_in) });
        }
    }
    Ok(if was_finished { Phase::AlreadyFinished } else { Phase::Stopped })
}

/// The inputs whose rows the program sends.
struct Senders {
    all: BTreeMap<String, Arc<dyn SentInput>>,
    are_all_inputs: bool,
}

impl Senders {
    fn is_any_open(&self) -> bool {
        self.all.values().any(|sender| sender.progress().is_open)
    }

    /// A run that stops handles these rows first, since nobody would send them again.
    fn are_all_taken(&self, engine: &Engine) -> bool {
        self.progress().all(|(id, it)| it.sent <= it.checkpointed.max(rows_taken(engine, id)))
    }

    /// Whether someone waits for a checkpoint, and one taken now would have more of their rows.
    fn want_checkpoint(&self, engine: &Engine) -> bool {
        self.progress().any(|(id, it)| it.is_checkpoint_awaited && rows_taken(engine, id) > it.checkpointed)
    }

    fn progress(&self) -> impl Iterator<Item = (&str, SentProgress)> {
        self.all.iter().map(|(id, sender)| (id.as_str(), sender.progress()))
    }
}

/// It counts only whole batches.
fn rows_taken(engine: &Engine, computation: &str) -> u64 {
    let input = engine.report().inputs.into_iter().find(|input| input.computation == computation);
    input.and_then(|input| input.progress).map_or(0, |(taken, _)| taken)
}

/// Says whether the wait is long enough to mention.
fn announce_wait(engine: &Engine, alarm: u64) -> bool {
    let seconds = alarm.saturating_sub(engine.clock.now());
    if seconds > 0 {
        let timers: u64 = engine.report().computations.iter().map(|it| it.timers).sum();
        tracing::info!(
            "the input has ended; waiting {seconds} s for the next wall-clock timer ({timers} pending). To stop \
             instead, press Ctrl-C, or run with {} {}, which saves timers for the next run",
            Setting::State.given(&["DIR"]),
            Setting::KeepOpen
        );
    }
    seconds > 0
}
