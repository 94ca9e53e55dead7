//! One turn of the planning thread: gather a round, and take it through the graph.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_core::time::seconds_up;

use super::chunk::Run;
use super::job::Content;
use super::round::{MOST_STEPS, Round};
use super::schedule::Pass;
use super::source::{Outcome, rejects_batch};
use super::work::LONGEST_CHAIN;
use super::writer::Writer;
use super::{Engine, Rest};
use crate::connector::source::{Mode, Reject};
use crate::error::Error;
use crate::size::row_bytes;

/// A round ends at about this much input for each worker.
const ROUND_RECORDS: usize = 16 << 10;
const ROUND_BYTES: usize = 2 << 20;
/// Rounds are made shorter when handlers are slow or emit much, so that signals are heard and memory is bounded.
const ROUND_TIME: Duration = Duration::from_millis(100);
const EMITTED_BYTES: usize = 16 << 20;
/// Rejects are written in batches of this many.
const REJECTS_AT_ONCE: usize = 1024;

pub(super) enum Turn {
    Worked,
    /// For input that is on its way. The bell will ring.
    Waiting,
    Rested(Rest),
}

/// A round's bad rows, each with its step and the name of its input or stream.
type Rejects = Vec<(usize, String, Reject)>;

/// Why a round has no more steps.
#[derive(PartialEq, Eq)]
enum Limit {
    Full,
    NotReady,
    NoRecords,
}

impl Engine {
    pub(super) fn turn(&mut self) -> Result<Turn, Error> {
        let now = self.clock.now();
        let mut round = Round::new(&self.plan, &self.watermarks, self.steps, now);
        let mut is_surveyed = true;
        for feed in &mut self.feeds {
            is_surveyed &= feed.survey(now)?;
        }
        let mut rejects = Rejects::new();
        (0..self.feeds.len()).try_for_each(|feed| self.take_rejects(feed, 0, &mut rejects))?;
        let limit = if is_surveyed { self.gather(&mut round, &mut rejects)? } else { Limit::NotReady };
        if round.steps() > 0 {
            self.idle_steps = 0;
        } else if self.has_due_work(&limit, now) {
            self.idle_steps += 1;
            round.add_step(None);
        }
        let has_steps = round.steps() > 0;
        if has_steps {
            self.run_round(round, &limit, &mut rejects)?;
        }
        self.write_rejects(rejects)?;
        self.writers.iter().try_for_each(|writer| writer.nudge())?;
        match limit {
            _ if has_steps => Ok(Turn::Worked),
            Limit::Full | Limit::NotReady => Ok(Turn::Waiting),
            Limit::NoRecords => self.rest().map(Turn::Rested),
        }
    }

    /// Steps are numbered, so unless the run follows its input, none is added just because records are slow to come.
    fn has_due_work(&self, limit: &Limit, now: u64) -> bool {
        let has_ended = self.feeds.iter().all(|feed| feed.has_ended());
        if self.idle_steps > u32::from(LONGEST_CHAIN) && !has_ended {
            false
        } else if *limit == Limit::NoRecords || self.mode == Mode::Follow {
            self.stages.iter().any(|stage| stage.has_due_work(&self.watermarks, now))
        } else {
            self.next_alarm().is_some_and(|alarm| alarm <= now)
        }
    }

    pub(super) fn next_alarm(&self) -> Option<u64> {
        self.stages.iter().flat_map(|stage| stage.alarms()).min()
    }

    fn rest(&self) -> Result<Rest, Error> {
        if !self.feeds.iter().all(|feed| feed.has_ended()) {
            let is_stuck = self.feeds.iter().all(|feed| feed.is_final);
            return Ok(self.next_alarm().filter(|_| is_stuck).map_or(Rest::CaughtUp, Rest::Until));
        }
        match (self.next_alarm(), self.stages.iter().find(|stage| stage.timers() > 0)) {
            (Some(alarm), _) => Ok(Rest::Until(alarm)),
            (None, None) => Ok(Rest::Finished),
            (None, Some(stage)) => Err(Error::Failed(format!(
                "the input has ended, but timers of `{}` wait for a watermark that they hold back themselves; let \
                 them watch other streams",
                stage.node().spec.id
            ))),
        }
    }

    fn gather(&mut self, round: &mut Round, rejects: &mut Rejects) -> Result<Limit, Error> {
        let workers = self.threads.pool().workers();
        let (mut all_records, mut all_bytes) = (0, 0);
        let (mut held, mut fills_a_table) = (Vec::new(), false);
        while round.steps() < self.round_steps
            && all_records < ROUND_RECORDS * workers
            && all_bytes < ROUND_BYTES * workers
        {
            if (0..self.feeds.len()).any(|feed| self.is_ahead(feed, round)) {
                round.add_step(None);
                (0..self.feeds.len()).for_each(|feed| self.publish(feed, round));
                continue;
            }
            let candidates = self.feeds.iter().enumerate().filter(|(number, _)| !held.contains(number));
            let lowest = candidates
                .filter_map(|(number, feed)| Some((!feed.goes_first, feed.lowest()?, number)))
                .min();
            let Some((goes_later, _, number)) = lowest else { return Ok(Limit::NoRecords) };
            // The table's writer may have its turn after its readers, so they do not share a round.
            if fills_a_table && goes_later {
                break;
            }
            fills_a_table = !goes_later;
            let (limit, steps) = (self.read_limit(number), round.steps());
            let feed = &mut self.feeds[number];
            let outcome = feed.step(round, self.stages[feed.node].shards.first_mut(), limit)?;
            self.take_rejects(number, steps, rejects)?;
            match outcome {
                Outcome::Stepped { records, bytes } => {
                    (all_records, all_bytes) = (all_records + records, all_bytes + bytes)
                }
                Outcome::NotReady => return Ok(Limit::NotReady),
                Outcome::Held => held.push(number),
            }
            if round.steps() > steps {
                self.publish(number, round);
            }
        }
        Ok(Limit::Full)
    }

    /// The latest event time that `read_delays` lets a source give.
    fn read_limit(&self, feed: usize) -> u64 {
        let limits = self.feeds[feed].spec().read_delays.iter().filter_map(|(id, delay)| {
            let watermark = self.watermark(id).filter(|&watermark| watermark != u64::MAX)?;
            Some(watermark.saturating_sub(seconds_up(*delay)))
        });
        limits.min().unwrap_or(u64::MAX)
    }

    fn is_ahead(&self, feed: usize, round: &Round) -> bool {
        let feed = &self.feeds[feed];
        feed.watermark(round.now) > round.least(&self.plan.nodes[feed.node].outputs, round.steps())
    }

    /// Gives a source's streams its watermark, after the round's last step.
    fn publish(&self, feed: usize, round: &mut Round) {
        let (feed, step) = (&self.feeds[feed], round.steps() - 1);
        let watermark = feed.watermark(round.now);
        self.plan.nodes[feed.node].outputs.iter().for_each(|&stream| round.advance(stream, step, watermark));
    }

    fn run_round(&mut self, mut round: Round, limit: &Limit, rejects: &mut Rejects) -> Result<(), Error> {
        let (plan, started, read) = (self.plan.clone(), Instant::now(), round.runs.len());
        for &stream in self.feeds.iter().flat_map(|feed| &plan.nodes[feed.node].outputs) {
            if plan.streams[stream].consumers.is_empty() {
                self.lateness.check(&plan, &round, usize::MAX, &[stream], &round.runs_of(&[stream]))?;
            }
        }
        for pass in &plan.passes {
            let runs = round.runs_of(&pass.inputs);
            self.lateness.check(&plan, &round, pass.node, &plan.nodes[pass.node].inputs, &runs)?;
            let direct = self.direct_writers(pass, &runs);
            let stage = &mut self.stages[pass.node];
            stage.keeps_rejects = self.writers.iter().any(|writer| writer.content == Content::Rejects);
            stage.run(pass, runs, &mut round, direct, self.threads.pool())?;
            for (step, stream, reject) in stage.rejects.drain(..) {
                let stream = &plan.streams[stream];
                let input = self.feeds.iter().find(|feed| Some(feed.node) == stream.producer);
                rejects.push((step, input.map_or(&*stream.id, |feed| &feed.name).to_owned(), reject));
            }
        }
        round.runs.iter().for_each(|run| self.rows[run.stream] += run.len() as u64);
        for stream in 0..plan.streams.len() {
            self.write(stream, &round)?;
        }
        self.watermarks = round.watermarks.iter().map(|steps| steps[round.steps()]).collect();
        self.steps += round.steps() as u64;
        self.durability.has_changed = true;

        let size = |run: &Run| row_bytes(&run.chunk.batch, run.rows.start as usize..run.rows.end as usize);
        let emitted: usize = round.runs[read..].iter().map(size).sum();
        let strain =
            started.elapsed().div_duration_f64(ROUND_TIME).max(emitted as f64 / EMITTED_BYTES as f64);
        if !plan.stepwise && (strain > 1.0 || *limit == Limit::Full) {
            self.round_steps = ((round.steps() as f64 / strain.max(0.5)) as usize).clamp(1, MOST_STEPS);
        }
        Ok(())
    }

    fn writers_of(&self, stream: usize) -> impl Iterator<Item = &Arc<Writer>> {
        let id = &*self.plan.streams[stream].id;
        self.writers
            .iter()
            .filter(move |writer| matches!(&writer.content, Content::Stream(name) if name == id))
    }

    /// By output: its writers, if shards may give rows to them without merging.
    fn direct_writers(&self, pass: &Pass, runs: &[Run]) -> Vec<Option<Vec<Arc<Writer>>>> {
        let stage = &self.stages[pass.node];
        let is_large =
            stage.next_seq + runs.iter().map(Run::len).sum::<usize>() as u64 > self.ordered_messages;
        // Merging holds every row back until the last is ready.
        let may_wait = self.mode != Mode::Follow;
        let of_stream = |&stream: &usize| {
            let writers: Vec<_> = self.writers_of(stream).cloned().collect();
            let needs_order = stage.shards.len() > 1
                && writers.iter().any(|writer| !is_large || may_wait && writer.wants_order());
            (self.plan.streams[stream].consumers.is_empty() && !needs_order).then_some(writers)
        };
        stage.node().outputs.iter().map(of_stream).collect()
    }

    fn write(&self, stream: usize, round: &Round) -> Result<(), Error> {
        if self.writers_of(stream).next().is_none() {
            return Ok(());
        }
        let mut runs = round.runs_of(&[stream]);
        runs.dedup_by(|next, run| run.absorb(next));
        runs.iter()
            .try_for_each(|run| self.writers_of(stream).try_for_each(|writer| writer.push(&run.batch())))
    }

    fn take_rejects(&mut self, feed: usize, step: usize, rejects: &mut Rejects) -> Result<(), Error> {
        let feed = &mut self.feeds[feed];
        rejects.extend(feed.take_rejects()?.into_iter().map(|reject| (step, feed.name.clone(), reject)));
        self.durability.has_changed |= std::mem::take(&mut feed.has_changed);
        Ok(())
    }

    /// Writes them step by step, so that their order does not depend on where rounds end.
    fn write_rejects(&self, mut rejects: Rejects) -> Result<(), Error> {
        rejects.sort_by_key(|&(step, ..)| step);
        for rejects in rejects.chunks(REJECTS_AT_ONCE) {
            let batch = rejects_batch(rejects.iter().map(|(_, input, reject)| (input.as_str(), reject)));
            let mut writers = self.writers.iter().filter(|writer| writer.content == Content::Rejects);
            writers.try_for_each(|writer| writer.push(&batch))?;
        }
        Ok(())
    }
}
