//! One computation's passes: shares a round out to its shards, and gathers what they did.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::passthrough::pass_through;
use super::shard::Shard;
use super::task::{LONGEST_CHAIN, ShardTask, TaskResult, TaskStep};
use crate::engine::exchange::{Chunk, Messages, Round, StepRows, merge};
use crate::engine::graph::{Node, Pass, Plan};
use crate::engine::ids::{ByWatermark, NodeId, WatermarkId};
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::engine::report::ComputationReport;
use crate::engine::sink::OutputWriter;
use crate::engine::store::KeyedStore;
use crate::engine::time::Watermark;
use crate::error::Error;

/// Less work than this is not worth waking the workers for.
const INLINE_TIME: Duration = Duration::from_micros(500);

pub(crate) struct Stage {
    pub plan: Arc<Plan>,
    pub id: NodeId,
    pub(super) shards: Vec<Shard>,
    /// How many messages it has ever been given.
    pub next_seq: u64,
    /// When each visitor sweeps next, or `None` once it has ended.
    pub sweeps: Vec<Option<u64>>,
    /// How many rows of each output went from the shards straight to writers.
    pub written: Vec<u64>,
    pub order: OrderProgress,
    /// What a message or a key took in the last pass that had any. Until then, handlers are taken to be slow.
    time_per_item: Duration,
    timers_fired: u64,
    has_warned_of_chains: bool,
}

/// What all shards of a computation agree on about its waiting rows.
#[derive(Default)]
pub(crate) struct OrderProgress {
    /// Every row with an earlier event time has been delivered.
    pub released: u64,
    pub(super) latest_row: u64,
    /// Stored rows of a computation that is no longer ordered. They come first in its next pass.
    pub freed: Vec<StepRows>,
}

impl OrderProgress {
    pub(super) fn advance(&mut self, messages: &[Messages], steps: &[TaskStep]) {
        self.released = steps.last().map_or(self.released, TaskStep::watermark);
        let latest = messages.iter().filter_map(|it| it.part.latest());
        self.latest_row = latest.fold(self.latest_row, u64::max);
    }
}

impl Stage {
    pub(crate) fn new(plan: &Arc<Plan>, id: NodeId, durable: bool, now: u64) -> Self {
        let node = &plan.nodes[id];
        let shards = |program| (0..node.shards).map(move |_| Shard::new(plan, id, program, durable));
        let sweeps = node.spec.visitors.iter().map(|it| Some(now.saturating_add(it.period.as_secs().max(1))));
        Self {
            plan: plan.clone(),
            id,
            shards: node.program.iter().flat_map(shards).collect(),
            next_seq: 0,
            sweeps: sweeps.collect(),
            written: vec![0; node.outputs.len()],
            order: OrderProgress::default(),
            time_per_item: INLINE_TIME,
            timers_fired: 0,
            has_warned_of_chains: false,
        }
    }

    /// From now on a row that its handler rejects is set aside, rather than ending the run.
    pub(crate) fn keep_rejected(&mut self) {
        self.shards.iter_mut().for_each(|shard| shard.operator.keep_rejected());
    }

    pub(crate) fn node(&self) -> &Node {
        &self.plan.nodes[self.id]
    }

    /// The only shard of a source or of an import, unless it has no handler.
    pub(crate) fn only_shard(&mut self) -> Option<&mut Shard> {
        self.shards.first_mut()
    }

    pub(super) fn stores(&self) -> impl Iterator<Item = &KeyedStore> {
        self.shards.iter().map(|shard| &shard.store)
    }

    /// Ends the stage, but for what it keeps for its keys.
    pub(crate) fn take_stores(&mut self) -> Vec<KeyedStore> {
        self.shards.drain(..).map(|shard| shard.store).collect()
    }

    pub(crate) fn keys(&self) -> usize {
        self.stores().map(|store| store.keys().len()).sum()
    }

    pub(crate) fn timers(&self) -> usize {
        self.stores().map(KeyedStore::timer_count).sum()
    }

    /// Applies `work` to the store and number of every shard at once.
    pub(crate) fn each_store<R: Send + 'static>(
        &mut self,
        pool: &Pool,
        inline: bool,
        work: impl Fn(&mut KeyedStore, usize) -> Result<R, Error> + Send + Sync + 'static,
    ) -> Result<Vec<R>, Error> {
        self.each_shard(pool, inline, move |shard, number| work(&mut shard.store, number))
    }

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

    /// Takes in `input`, and adds to the round the rows and watermarks that come of it. `direct` is as in
    /// [`ShardTask`].
    pub(crate) fn run(
        &mut self,
        pass: &Pass,
        mut input: Vec<StepRows>,
        round: &mut Round,
        direct: Vec<Option<Vec<Arc<OutputWriter>>>>,
        pool: &Pool,
    ) -> Result<(), Error> {
        input.splice(..0, mem::take(&mut self.order.freed));
        let holds = match self.node().program {
            Some(_) => self.handle(pass, input, round, direct, pool)?,
            None => pass_through(&self.plan, self.id, input, round, pool).map(|()| Vec::new())?,
        };
        let timers = self.node().spec.timers.len();
        for settled in &pass.settled {
            for step in 0..round.ending_steps() {
                let held = |timer| holds.iter().map(move |of_shard| of_shard[step * timers + timer]);
                let parents = round.watermarks.least_before(&settled.parents, step + 1);
                let watermark = settled.held_by.into_iter().flat_map(held).fold(parents, Watermark::min);
                round.watermarks.advance(settled.id, step, watermark);
            }
            if round.is_cut {
                // A watermark never goes back, so this keeps it where the step before has left it.
                round.watermarks.advance(settled.id, round.ending_steps(), Watermark::START);
            }
        }
        Ok(())
    }

    /// Returns the holds of each shard's timers.
    fn handle(
        &mut self,
        pass: &Pass,
        input: Vec<StepRows>,
        round: &mut Round,
        direct: Vec<Option<Vec<Arc<OutputWriter>>>>,
        pool: &Pool,
    ) -> Result<Vec<Vec<Watermark>>, Error> {
        let (first_seq, input) = (self.next_seq, self.whole_batches(input)?);
        let numbered = input.into_iter().map(|part| {
            self.next_seq += part.len() as u64;
            Messages { first_seq: self.next_seq - part.len() as u64, part }
        });
        let messages: Arc<[_]> = numbered.collect();
        let steps: Vec<_> = (0..round.steps()).map(|step| self.step(pass, round, step)).collect();
        let sweeps_or_fires = steps.iter().any(|step| !step.visitors.is_empty() || self.is_due(&step.due));
        let amount = (self.next_seq - first_seq) as usize + if sweeps_or_fires { self.keys() } else { 0 };
        let amount = amount + self.waiting_rows();
        if self.node().is_ordered {
            self.order.advance(&messages, &steps);
        }
        let latest_row = self.order.latest_row;
        let (plan, node, next_seq, now) = (self.plan.clone(), self.id, self.next_seq, round.now);
        let task =
            ShardTask { plan, node, steps, messages: messages.clone(), direct, next_seq, latest_row, now };

        let (mut outputs, mut holds, mut rejected, mut late) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for result in self.run_task(task, amount, pool)? {
            self.written.iter_mut().zip(result.written).for_each(|(total, rows)| *total += rows);
            self.timers_fired += result.timers_fired;
            if result.has_cut_a_chain && !mem::replace(&mut self.has_warned_of_chains, true) {
                tracing::warn!(
                    "the input has ended, and a timer handler of `{}` keeps setting new timers; each such chain is \
                     cut after {LONGEST_CHAIN} links. To end it yourself, check `Epoch::input_ended`",
                    self.node().spec.id
                );
            }
            outputs.push(result.output);
            holds.push(result.holds);
            rejected.extend(result.rejected);
            late.extend(result.late);
        }
        late.sort_unstable();
        round.late.extend(late.into_iter().map(|seq| {
            let (part, row) = Messages::find(&messages, seq);
            StepRows { rows: row..row + 1, ..part.clone() }
        }));
        rejected.sort_by_key(|&(order, ..)| order);
        round.rejected.push(
            rejected.into_iter().map(|(order, stream, row)| (order.step.into(), stream, row)).collect(),
        );
        merge(&self.plan, self.id, messages, outputs, round, pool)?;
        Ok(holds)
    }

    /// Runs a task of about `amount` messages and keys on every shard: on the workers, unless it will be over at once.
    fn run_task(&mut self, task: ShardTask, amount: usize, pool: &Pool) -> Result<Vec<TaskResult>, Error> {
        let inline = amount < FEW_ROWS / 4 && self.time_per_item * (amount as u32) < INLINE_TIME;
        let timed = self.each_shard(pool, inline, move |shard, number| {
            let started = Instant::now();
            Ok((task.run(shard, number)?, started.elapsed()))
        })?;
        if amount > 0 {
            self.time_per_item = timed.iter().map(|(_, time)| time).sum::<Duration>().div_f64(amount as f64);
        }
        Ok(timed.into_iter().map(|(result, _)| result).collect())
    }

    fn step(&mut self, pass: &Pass, round: &Round, step: usize) -> TaskStep {
        let plan = self.plan.clone();
        let (node, watermarks) = (&plan.nodes[self.id], &round.watermarks);
        let inputs = |step| node.inputs.iter().map(|&input| watermarks.before(input, step).0).collect();
        let due_before = |timer, step| self.latest_due(timer, |id| watermarks.before(id, step), round.now);
        let ends = step < round.ending_steps();
        let (due, passed) = (0..node.spec.timers.len())
            .map(|timer| match ends && pass.timers.contains(&timer) {
                true => (due_before(timer, step + 1), due_before(timer, step)),
                // The pass in which it fires may have come in this step already.
                false => (Watermark::START, due_before(timer, step + 1)),
            })
            .unzip();
        let mut visitors = Vec::new();
        for (visitor, follows) in pass.visitors.iter().filter(|_| ends) {
            let (declared, next) = (&node.spec.visitors[*visitor], &mut self.sweeps[*visitor]);
            if watermarks.least_before(follows, step + 1) == Watermark::END {
                visitors.extend(next.take().filter(|_| declared.full_final_pass).map(|_| *visitor));
            } else if next.is_some_and(|next| next <= round.now) {
                *next = Some(round.now.saturating_add(declared.period.as_secs().max(1)));
                visitors.push(*visitor);
            }
        }
        let number = round.first_step + step as u64;
        TaskStep { number, ends, before: inputs(step), after: inputs(step + 1), due, passed, visitors }
    }

    /// The latest trigger of a timer stream that may fire.
    fn latest_due(&self, timer: usize, watermark: impl Fn(WatermarkId) -> Watermark, now: u64) -> Watermark {
        let node = self.node();
        if node.has_wall_clock(timer) {
            return Watermark(now.saturating_sub(node.wall_clock_delay(timer)));
        }
        let watched = node.spec.timers[timer].watches.iter();
        Watermark::least(
            watched.filter_map(|(id, delay)| Some(watermark(self.plan.watermark(node, id)?).delayed(*delay))),
        )
    }

    fn next_trigger(&self, timer: usize) -> Option<u64> {
        self.stores().filter_map(|store| store.next_trigger(timer)).min()
    }

    fn is_due(&self, due: &[Watermark]) -> bool {
        due.iter().enumerate().any(|(timer, due)| self.next_trigger(timer).is_some_and(|next| next <= due.0))
    }

    /// Whether a step without rows would fire a timer, start a sweep or deliver stored rows.
    pub(crate) fn has_due_work(&self, watermarks: &ByWatermark<Watermark>, now: u64) -> bool {
        let timers = 0..self.node().spec.timers.len();
        let due: Vec<_> = timers.map(|timer| self.latest_due(timer, |id| watermarks[id], now)).collect();
        self.is_due(&due)
            || !self.order.freed.is_empty()
            || self.sweeps.iter().flatten().any(|&next| next <= now)
    }

    /// When each wall-clock timer stream fires next.
    pub(crate) fn alarms(&self) -> impl Iterator<Item = u64> {
        let node = self.node();
        let timers = (0..node.spec.timers.len()).filter(|&timer| node.has_wall_clock(timer));
        timers
            .filter_map(|timer| Some(self.next_trigger(timer)?.saturating_add(node.wall_clock_delay(timer))))
    }

    /// Joins each step's rows for a `Batch` handler into one part, in the place of the first.
    fn whole_batches(&self, input: Vec<StepRows>) -> Result<Vec<StepRows>, Error> {
        let Some(program) = self.node().program.as_ref().filter(|program| program.has_batch_handler()) else {
            return Ok(input);
        };
        let mut whole = Vec::new();
        for step in input.chunk_by(|left, right| left.step == right.step) {
            let mut seen = Vec::new();
            for part in step {
                if !program.entry(&self.plan.streams[part.stream].id).is_some_and(|it| it.takes_batches()) {
                    whole.push(part.clone());
                } else if !seen.contains(&part.stream) {
                    seen.push(part.stream);
                    let parts: Vec<_> = step.iter().filter(|other| other.stream == part.stream).collect();
                    whole.push(if parts.len() == 1 { part.clone() } else { self.concatenate(&parts)? });
                }
            }
        }
        Ok(whole)
    }

    fn concatenate(&self, parts: &[&StepRows]) -> Result<StepRows, Error> {
        let chunk = Chunk::concatenate(parts.iter().map(|part| (&part.chunk, part.rows.clone())))?;
        let chunk = chunk.routed(&self.plan, &[self.id])?;
        Ok(StepRows { rows: 0..chunk.len(), chunk, ..parts[0].clone() })
    }

    pub(crate) fn report(&self) -> ComputationReport {
        let node = self.node();
        let total = |count: fn(&KeyedStore) -> usize| self.stores().map(count).sum::<usize>() as u64;
        let has_collection = node.states().iter().any(|state| state.collection.is_some());
        let has_ttl = node.states().iter().any(|state| state.ttl.is_some());
        ComputationReport {
            id: node.spec.id.clone(),
            keys: self.keys() as u64,
            timers: self.timers() as u64,
            open_windows: node.spec.window.is_some().then(|| total(KeyedStore::open_windows)),
            waiting_rows: node.is_ordered.then(|| self.waiting_rows() as u64),
            entries: has_collection.then(|| total(KeyedStore::entries)),
            expired: has_ttl.then(|| self.stores().map(KeyedStore::expired).sum()),
            timers_fired: self.timers_fired,
        }
    }
}
