//! One computation's turns: shares a round out to its shards, and gathers what they did.

use std::mem;
use std::sync::Arc;

use flow_core::schema::{Absent, conform};
use flow_core::time::seconds_up;

use super::assigner::assign;
use super::chunk::{Chunk, Run};
use super::lineage::Lineage;
use super::merge::{FEW_ROWS, bad_time, merge};
use super::plan::{Node, Plan};
use super::pool::Pool;
use super::report::ComputationReport;
use super::round::Round;
use super::schedule::Pass;
use super::shard::Shard;
use super::source::reject_of;
use super::work::{Delivery, Harvest, LONGEST_CHAIN, Step, Work};
use super::writer::Writer;
use crate::connector::source::Reject;
use crate::error::Error;

pub(super) struct Stage {
    plan: Arc<Plan>,
    node: usize,
    /// Empty for a passthrough.
    pub shards: Vec<Shard>,
    /// How many messages it has ever been given.
    pub next_seq: u64,
    /// By visitor: when it sweeps next, or `None` once it has ended.
    pub sweeps: Vec<Option<u64>>,
    /// By output: the rows that went from the shards straight to writers.
    pub written: Vec<u64>,
    /// Whether a row that its handler rejects is set aside, rather than ending the run.
    pub keeps_rejects: bool,
    /// The rejected rows that the engine has not yet taken, in order, each with its step and stream.
    pub rejects: Vec<(usize, usize, Reject)>,
    /// How many rows of each stream its handlers have rejected.
    pub rejected: Vec<u64>,
    fired: u64,
    has_cut: bool,
}

impl Stage {
    pub(super) fn new(plan: &Arc<Plan>, number: usize, durable: bool, now: u64) -> Self {
        let node = &plan.nodes[number];
        let shards = node
            .program
            .iter()
            .flat_map(|program| (0..node.shards).map(|_| Shard::new(plan, number, program, durable)));
        Self {
            plan: plan.clone(),
            node: number,
            shards: shards.collect(),
            next_seq: 0,
            sweeps: node
                .spec
                .visitors
                .iter()
                .map(|it| Some(now.saturating_add(it.period.as_secs().max(1))))
                .collect(),
            written: vec![0; node.outputs.len()],
            keeps_rejects: false,
            rejects: Vec::new(),
            rejected: vec![0; plan.streams.len()],
            fired: 0,
            has_cut: false,
        }
    }

    pub(super) fn node(&self) -> &Node {
        &self.plan.nodes[self.node]
    }

    pub(super) fn keys(&self) -> usize {
        self.shards.iter().map(|shard| shard.keys.len()).sum()
    }

    pub(super) fn timers(&self) -> usize {
        self.shards.iter().flat_map(|shard| &shard.timers).map(|queue| queue.len()).sum()
    }

    /// Applies `work` to every shard at once.
    pub(super) fn each_shard<R: Send + 'static>(
        &mut self,
        pool: &Pool,
        inline: bool,
        work: impl Fn(&mut Shard, usize) -> Result<R, Error> + Send + Sync + 'static,
    ) -> Result<Vec<R>, Error> {
        let shards = mem::take(&mut self.shards).into_iter().enumerate().collect();
        // The shards come back after a failure too, so that the last report counts their keys and timers.
        let done = pool.map(shards, inline, move |(number, mut shard)| {
            let result = work(&mut shard, number);
            Ok((shard, result))
        })?;
        let results: Vec<_>;
        (self.shards, results) = done.into_iter().unzip();
        results.into_iter().collect()
    }

    /// Takes in `runs`, and adds to the round the rows and watermarks that come of it.
    pub(super) fn run(
        &mut self,
        pass: &Pass,
        runs: Vec<Run>,
        round: &mut Round,
        direct: Vec<Option<Vec<Arc<Writer>>>>,
        pool: &Pool,
    ) -> Result<(), Error> {
        let harvests = if self.shards.is_empty() {
            let copies = self.copy(runs, round.now, pool)?;
            round.runs.extend(copies);
            Vec::new()
        } else {
            self.handle(pass, runs, round, direct, pool)?
        };
        let timers = self.node().spec.timers.len();
        for settled in &pass.settled {
            for step in 0..round.steps() {
                let holds = settled
                    .held_by
                    .iter()
                    .flat_map(|timer| harvests.iter().map(move |it| it.holds[step * timers + timer]));
                round.advance(
                    settled.clock,
                    step,
                    holds.fold(round.least(&settled.parents, step + 1), u64::min),
                );
            }
        }
        Ok(())
    }

    fn handle(
        &mut self,
        pass: &Pass,
        runs: Vec<Run>,
        round: &mut Round,
        direct: Vec<Option<Vec<Arc<Writer>>>>,
        pool: &Pool,
    ) -> Result<Vec<Harvest>, Error> {
        let first_seq = self.next_seq;
        let mut deliveries = Vec::new();
        for run in self.whole_batches(runs)? {
            let seq = self.next_seq;
            self.next_seq += run.len() as u64;
            deliveries.push(Delivery { run, seq });
        }
        let steps: Vec<_> = (0..round.steps()).map(|step| self.step(pass, round, step)).collect();
        let sweeps_or_fires = steps.iter().any(|step| !step.visitors.is_empty() || self.is_due(&step.due));
        let amount = (self.next_seq - first_seq) as usize + if sweeps_or_fires { self.keys() } else { 0 };
        let (plan, node, next_seq, now) = (self.plan.clone(), self.node, self.next_seq, round.now);
        let keeps_rejects = self.keeps_rejects;
        let work = Arc::new(Work { plan, node, steps, deliveries, direct, next_seq, now, keeps_rejects });

        let shared = work.clone();
        let mut harvests =
            self.each_shard(pool, amount < FEW_ROWS / 4, move |shard, number| shared.run(shard, number))?;
        let merged = merge(&work, &mut harvests, &mut round.counters, pool)?;
        round.runs.extend(merged);
        self.note_rejects(&work.deliveries, &mut harvests);
        for harvest in &harvests {
            self.written.iter_mut().zip(&harvest.written).for_each(|(total, rows)| *total += rows);
            self.fired += harvest.fired;
            if harvest.cut > 0 && !mem::replace(&mut self.has_cut, true) {
                tracing::warn!(
                    "the input has ended, and a timer handler of `{}` keeps setting new timers; each such chain is \
                     cut after {LONGEST_CHAIN} links. To end it yourself, check `Epoch::input_ended`",
                    self.node().spec.id
                );
            }
        }
        Ok(harvests)
    }

    /// Puts the rows that the shards rejected into the order in which they were delivered.
    fn note_rejects(&mut self, deliveries: &[Delivery], harvests: &mut [Harvest]) {
        let mut rejected: Vec<_> =
            harvests.iter_mut().flat_map(|harvest| harvest.rejected.drain(..)).collect();
        rejected.sort_unstable();
        for (seq, reason) in rejected {
            let Delivery { run, seq: first } =
                &deliveries[deliveries.partition_point(|it| it.seq <= seq) - 1];
            let row = run.rows.start as usize + (seq - first) as usize;
            self.rejects.push((run.step, run.stream, reject_of(&run.chunk, row, reason)));
            self.rejected[run.stream] += 1;
        }
    }

    fn step(&mut self, pass: &Pass, round: &Round, step: usize) -> Step {
        let plan = self.plan.clone();
        let node = &plan.nodes[self.node];
        let inputs = |step: usize| node.inputs.iter().map(|&input| round.watermarks[input][step]).collect();
        let due = |timer| self.latest_due(timer, |clock| round.watermarks[clock][step + 1], round.now);
        let due = (0..node.spec.timers.len())
            .map(|timer| if pass.timers.contains(&timer) { due(timer) } else { 0 })
            .collect();
        // A stream that fires in another pass may have had its turn in this step already.
        let passed = |timer| {
            let step = step + usize::from(!pass.timers.contains(&timer));
            self.latest_due(timer, |clock| round.watermarks[clock][step], round.now)
        };
        let passed = (0..node.spec.timers.len()).map(passed).collect();
        let mut visitors = Vec::new();
        for (visitor, follows) in &pass.visitors {
            let (declared, next) = (&node.spec.visitors[*visitor], &mut self.sweeps[*visitor]);
            if round.least(follows, step + 1) == u64::MAX {
                visitors.extend(next.take().filter(|_| declared.full_final_pass).map(|_| *visitor));
            } else if next.is_some_and(|next| next <= round.now) {
                *next = Some(round.now.saturating_add(declared.period.as_secs().max(1)));
                visitors.push(*visitor);
            }
        }
        let number = round.counters.first_step + step as u64;
        Step { number, before: inputs(step), after: inputs(step + 1), due, passed, visitors }
    }

    /// The latest trigger of a timer stream that may fire.
    fn latest_due(&self, timer: usize, watermark: impl Fn(usize) -> u64, now: u64) -> u64 {
        let node = self.node();
        if node.has_wall_clock(timer) {
            return now.saturating_sub(node.wall_clock_delay(timer));
        }
        let watched = node.spec.timers[timer].watches.iter().filter_map(|(id, delay)| {
            let watermark = watermark(self.plan.clock(node, id)?);
            Some(if watermark == u64::MAX { watermark } else { watermark.saturating_sub(seconds_up(*delay)) })
        });
        watched.min().unwrap_or(u64::MAX)
    }

    fn next_trigger(&self, timer: usize) -> Option<u64> {
        self.shards.iter().filter_map(|shard| shard.timers[timer].next_trigger()).min()
    }

    fn is_due(&self, due: &[u64]) -> bool {
        due.iter().enumerate().any(|(timer, &due)| self.next_trigger(timer).is_some_and(|next| next <= due))
    }

    /// Whether a step without rows would fire a timer or start a sweep.
    pub(super) fn has_due_work(&self, watermarks: &[u64], now: u64) -> bool {
        let timers = 0..self.node().spec.timers.len();
        let due: Vec<_> =
            timers.map(|timer| self.latest_due(timer, |clock| watermarks[clock], now)).collect();
        self.is_due(&due) || self.sweeps.iter().flatten().any(|&next| next <= now)
    }

    /// When each wall-clock timer stream fires next.
    pub(super) fn alarms(&self) -> impl Iterator<Item = u64> {
        let node = self.node();
        let timers = (0..node.spec.timers.len()).filter(|&timer| node.has_wall_clock(timer));
        timers
            .filter_map(|timer| Some(self.next_trigger(timer)?.saturating_add(node.wall_clock_delay(timer))))
    }

    /// Makes one run of each step's rows for a `Batch` handler, in the place of the first.
    fn whole_batches(&self, runs: Vec<Run>) -> Result<Vec<Run>, Error> {
        let Some(program) = self.node().program.as_ref().filter(|program| program.has_batch_handler()) else {
            return Ok(runs);
        };
        let mut whole = Vec::new();
        for step in runs.chunk_by(|left, right| left.step == right.step) {
            let mut seen = Vec::new();
            for run in step {
                if !program
                    .entry(&self.plan.streams[run.stream].id)
                    .is_some_and(|entry| entry.takes_batches())
                {
                    whole.push(run.clone());
                } else if !seen.contains(&run.stream) {
                    seen.push(run.stream);
                    let parts: Vec<_> = step.iter().filter(|part| part.stream == run.stream).collect();
                    whole.push(if parts.len() == 1 { run.clone() } else { self.concatenate(&parts)? });
                }
            }
        }
        Ok(whole)
    }

    fn concatenate(&self, parts: &[&Run]) -> Result<Run, Error> {
        let chunk = Chunk::concatenate(parts.iter().map(|part| (&part.chunk, part.rows.clone())))?;
        Ok(Run { rows: 0..chunk.len(), chunk: chunk.routed(&self.plan, &[self.node])?, ..parts[0].clone() })
    }

    /// A passthrough's output shares its input's buffers, and only gets new event times and keys.
    fn copy(&self, mut runs: Vec<Run>, now: u64, pool: &Pool) -> Result<Vec<Run>, Error> {
        let node = self.node();
        let Some(&output) = node.outputs.first() else { return Ok(Vec::new()) };
        runs.retain(|run| node.spec.may_derive(&node.spec.outputs[0], &self.plan.streams[run.stream].id));
        let mut parts: Vec<Run> = Vec::new();
        let mut latest = foldhash::HashMap::default();
        let mut part_of = |run: &Run| {
            let known =
                latest.get(&Arc::as_ptr(&run.chunk)).copied().filter(|&part: &usize| parts[part].absorb(run));
            known.unwrap_or_else(|| {
                latest.insert(Arc::as_ptr(&run.chunk), parts.len());
                parts.push(run.clone());
                parts.len() - 1
            })
        };
        let numbers: Vec<_> = runs.iter().map(&mut part_of).collect();
        let starts: Vec<_> = parts.iter().map(|part| part.rows.start).collect();
        let inline = runs.iter().map(Run::len).sum::<usize>() < FEW_ROWS;
        let (plan, number) = (self.plan.clone(), self.node);
        let chunks =
            pool.map(parts, inline, move |part| copy_part(&plan, &plan.nodes[number], &part, now))?;
        let copied = |(run, part): (Run, usize)| {
            let rows = run.rows.start - starts[part]..run.rows.end - starts[part];
            Run { step: run.step, stream: output, chunk: chunks[part].clone(), rows }
        };
        Ok(runs.into_iter().zip(numbers).map(copied).collect())
    }

    pub(super) fn report(&self) -> ComputationReport {
        let (keys, timers) = (self.keys() as u64, self.timers() as u64);
        ComputationReport { id: self.node().spec.id.clone(), keys, timers, timers_fired: self.fired }
    }
}

fn copy_part(plan: &Plan, node: &Node, part: &Run, now: u64) -> Result<Arc<Chunk>, Error> {
    let stream = &plan.streams[node.outputs[0]];
    let start = part.rows.start as usize;
    let batch = match &stream.schema {
        Some(schema) => conform(&part.batch(), schema, Absent::Null).map_err(|error| Error::Data {
            location: error
                .row()
                .and_then(|row| part.chunk.locate(start + row))
                .unwrap_or_else(|| node.spec.id.clone()),
            reason: format!("`{}` cannot hold a row: {}", stream.id, error.without_row()),
        })?,
        None => part.batch(),
    };
    let assigned = assign(&node.spec, &batch, || part.chunk.event_times.slice(start, part.len()), now)?;
    bad_time(node, 0, &batch, &assigned)?;
    let lineage =
        Lineage::Copied { stream: stream.id.clone(), parent: part.chunk.clone(), offset: part.rows.start };
    Chunk::new(batch, assigned.event_times, lineage).routed(plan, &stream.consumers)
}
