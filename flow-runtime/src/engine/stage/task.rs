//! What a shard does in one pass of one round: for each step, its messages, then its timers, then its visits.

use std::borrow::Cow;
use std::sync::Arc;

use flow_core::state::EXPIRY;

use super::shard::Shard;
use crate::connector::input::BadRow;
use crate::engine::exchange::{
    CauseKind, Chunk, KeyEnvelope, MessageEnvelope, Messages, OrderKey, ShardOutput, timer_id, visit_id,
};
use crate::engine::graph::{Node, Plan};
use crate::engine::ids::{NodeId, StreamId};
use crate::engine::sink::OutputWriter;
use crate::engine::store::QueuedTimer;
use crate::engine::time::{EventTime, Watermark, assign_emitted};
use crate::error::Error;
use crate::operator::{CallInput, CallTime, EmittedBatch, InputRows, NewTimer, StreamHandler};

/// Once the input has ended, a chain of timers each set by the last is cut at this length.
pub(crate) const LONGEST_CHAIN: u16 = 1000;
/// How many rows a handler gets at once: their keys are fetched together, and must stay in the cache until used.
const CALL_ROWS: usize = 256;
const CALL_TIMERS: usize = 2 * CALL_ROWS;

/// All shards of a computation get the same task, and each does the part that concerns its own keys.
pub(super) struct ShardTask {
    pub plan: Arc<Plan>,
    pub node: NodeId,
    pub steps: Vec<TaskStep>,
    /// They are in the order of delivery.
    pub messages: Arc<[Messages]>,
    /// For each output, the writers that shards give rows to themselves, or `None` if rows are to be merged first.
    pub direct: Vec<Option<Vec<Arc<OutputWriter>>>>,
    /// The number of the message that would come after the last.
    pub next_seq: u64,
    /// In an ordered computation, the latest event time of any row so far.
    pub latest_row: u64,
    pub now: u64,
}

pub(super) struct TaskStep {
    /// Its number among all steps ever.
    pub number: u64,
    /// Whether it ends here. Otherwise it was cut, and these are only some of its messages.
    pub ends: bool,
    /// The watermark of each input as messages see it.
    pub before: Vec<u64>,
    /// The watermark of each input as timers and visits see it.
    pub after: Vec<u64>,
    /// For each timer stream, the latest trigger that is due.
    pub due: Vec<Watermark>,
    /// For each timer stream, the latest trigger that may have fired before this pass of this step.
    pub passed: Vec<Watermark>,
    /// The visitors that sweep.
    pub visitors: Vec<usize>,
}

impl TaskStep {
    /// The least watermark of the inputs once the step is over.
    pub(super) fn watermark(&self) -> u64 {
        self.after.iter().copied().min().unwrap_or(0)
    }
}

/// What one shard did.
#[derive(Default)]
pub(super) struct TaskResult {
    pub output: ShardOutput,
    /// How many rows of each output went straight to its writers.
    pub written: Vec<u64>,
    /// After each step, how far the watermark of each timer stream may go.
    pub holds: Vec<Watermark>,
    pub timers_fired: u64,
    pub has_cut_a_chain: bool,
    /// The messages that a handler rejected.
    pub rejected: Vec<(OrderKey, StreamId, BadRow)>,
    /// The number of each message that missed its windows.
    pub late: Vec<u64>,
}

/// A task under way on one shard.
pub(super) struct RunningTask<'a> {
    pub task: &'a ShardTask,
    pub node: &'a Node,
    pub shard: &'a mut Shard,
    pub shard_number: usize,
    /// Whether any output is merged, so that each cause needs an order key.
    keeps_order: bool,
    slots: Vec<u32>,
    result: TaskResult,
}

/// Rows of one chunk that go to one handler.
pub(super) struct HandlerRows<'a> {
    pub handler: &'a StreamHandler,
    pub stream: StreamId,
    pub chunk: &'a Chunk,
    /// The chunk's rows as that handler reads them.
    pub rows: &'a InputRows,
    pub picks: &'a [u32],
    pub watermarks: &'a [u64],
}

impl ShardTask {
    pub(super) fn run(&self, shard: &mut Shard, shard_number: usize) -> Result<TaskResult, Error> {
        let mut running = RunningTask {
            task: self,
            node: &self.plan.nodes[self.node],
            shard,
            shard_number,
            keeps_order: self.direct.iter().any(Option::is_none),
            slots: Vec::new(),
            result: TaskResult { written: vec![0; self.direct.len()], ..TaskResult::default() },
        };
        let overlaps = running.node.is_async() && !running.node.is_ordered;
        if overlaps {
            running.deliver_at_once()?;
        }
        let mut rest = self.messages.iter().filter(|_| !overlaps).peekable();
        for (position, step) in self.steps.iter().enumerate() {
            while let Some(messages) = rest.next_if(|it| it.part.step == position) {
                running.deliver(messages, step)?;
            }
            if !step.ends {
                break;
            }
            if running.node.is_ordered {
                running.release(position, step)?;
            }
            let order =
                |trigger, stream| OrderKey { trigger, ..OrderKey::first(position, CauseKind::Timer, stream) };
            running.fire_timers(step, |stream| step.due[stream].0, order)?;
            running.shard.store.release_deferred_timers();
            let next_seq = rest.peek().map_or(self.next_seq, |it| it.first_seq);
            step.visitors.iter().try_for_each(|&visitor| running.visit(visitor, position, step, next_seq))?;
            running.result.holds.extend(running.shard.store.holds());
        }
        running.shard.waiting.free(self.steps.last().map_or(0, TaskStep::watermark));
        running.write(true)?;
        running.result.output.emitted = running.shard.take_all_emitted()?;
        Ok(running.result)
    }
}

impl<'a> RunningTask<'a> {
    pub(super) fn handler(&self, stream: &str) -> Result<&'a StreamHandler, Error> {
        let handler = self.node.program.as_ref().and_then(|program| program.entry(stream));
        handler.ok_or_else(|| Error::Failed(format!("`{}` has no handler for `{stream}`", self.node.spec.id)))
    }

    /// The rows of these messages that this shard handles.
    fn picks<'m>(&self, Messages { part, first_seq }: &'m Messages) -> Cow<'m, [u32]> {
        if !self.node.spec.is_map {
            return part.chunk.route(self.task.node).picks(self.shard_number, &part.rows).into();
        }
        // Any shard of a map may handle any row, so each takes one stretch of the task's messages.
        let (first, shards) = (self.task.messages[0].first_seq, self.node.shards as u64);
        let start_of = |shard: usize| {
            let seq = first + (self.task.next_seq - first) * shard as u64 / shards;
            part.rows.start + seq.saturating_sub(*first_seq).min(part.len() as u64) as u32
        };
        (start_of(self.shard_number)..start_of(self.shard_number + 1)).collect()
    }

    fn deliver(&mut self, messages: &Messages, step: &TaskStep) -> Result<(), Error> {
        let part = &messages.part;
        let route = part.chunk.route(self.task.node);
        let picks = &*self.picks(messages);
        if picks.is_empty() {
            return Ok(());
        }
        let handler = self.handler(&self.task.plan.streams[part.stream].id)?;
        let (stream, chunk, rows) = (part.stream, &*part.chunk, &route.rows);
        let delivery = HandlerRows { handler, stream, chunk, rows, picks, watermarks: &step.before };
        if self.node.is_ordered {
            return self.hold(messages, &delivery);
        }
        let first = OrderKey::first(part.step, CauseKind::Message, 0);
        self.call(&delivery, |pick| OrderKey { seq: messages.seq(picks[pick]), ..first })
    }

    /// Delivers the messages of all steps to `async` handlers. Those keep nothing, so no call need wait for a step to end.
    fn deliver_at_once(&mut self) -> Result<(), Error> {
        let (task, key) = (self.task, &self.node.spec.key);
        let envelopes: Vec<_> =
            task.messages.iter().map(|it| MessageEnvelope { chunk: &it.part.chunk, key }).collect();
        let picks: Vec<_> = task.messages.iter().map(|messages| self.picks(messages)).collect();
        let (mut inputs, mut orders) = (Vec::new(), Vec::new());
        for ((messages, envelope), picks) in task.messages.iter().zip(&envelopes).zip(&picks) {
            let (part, route) = (&messages.part, messages.part.chunk.route(task.node));
            let input = CallInput {
                rows: &route.rows,
                picks,
                slots: &[],
                event_times: &part.chunk.event_times,
                triggers: &[],
                envelope,
                joined: &[],
                time: CallTime { watermarks: &task.steps[part.step].before, now: task.now },
            };
            inputs.push((self.handler(&task.plan.streams[part.stream].id)?, input));
            let first = OrderKey::first(part.step, CauseKind::Message, 0);
            orders.extend(part.rows.clone().map(|row| OrderKey { seq: messages.seq(row), ..first }));
        }
        self.shard.call_async(&inputs)?;
        for rejected in self.shard.operator.take_rejected() {
            let order = orders[rejected.cause as usize];
            let (part, row) = Messages::find(&task.messages, order.seq);
            self.result.rejected.push((order, part.stream, part.chunk.reject(row as usize, rejected.reason)));
        }
        self.result.output.order_keys = orders;
        Ok(())
    }

    /// `order` gives the order key of each pick.
    pub(super) fn call(
        &mut self,
        delivery: &HandlerRows<'_>,
        order: impl Fn(usize) -> OrderKey,
    ) -> Result<(), Error> {
        let &HandlerRows { handler, stream, chunk, rows, picks, watermarks } = delivery;
        let length = if handler.takes_batches() { usize::MAX } else { CALL_ROWS };
        for (number, picks) in picks.chunks(length).enumerate() {
            if self.node.is_keyed() {
                self.shard.store.resolve_rows(&chunk.route(self.task.node).keys, picks, &mut self.slots);
            }
            let input = CallInput {
                rows,
                picks,
                slots: &self.slots,
                event_times: &chunk.event_times,
                triggers: &[],
                envelope: &MessageEnvelope { chunk, key: &self.node.spec.key },
                joined: &[],
                time: CallTime { watermarks, now: self.task.now },
            };
            let (first_cause, order) =
                (self.shard.operator.next_cause(), |pick| order(number * length + pick));
            self.shard
                .call(handler, input, |timer, pick| Some((pending(timer, order(pick).seq, 0), false)))?;
            for row in self.shard.operator.take_rejected() {
                let pick = (row.cause - first_cause) as usize;
                self.result.rejected.push((
                    order(pick),
                    stream,
                    chunk.reject(picks[pick] as usize, row.reason),
                ));
            }
            let late = self.shard.operator.take_late();
            self.result.late.extend(late.map(|cause| order((cause - first_cause) as usize).seq));
            self.shard.store.remove_empty(&self.slots);
            if self.keeps_order {
                self.result.output.order_keys.extend((0..picks.len()).map(order));
            }
            self.write(false)?;
        }
        Ok(())
    }

    /// Fires each stream's timers up to its `latest` trigger. `order` places a trigger of a stream among all causes.
    pub(super) fn fire_timers(
        &mut self,
        step: &TaskStep,
        latest: impl Fn(usize) -> u64,
        order: impl Fn(u64, usize) -> OrderKey,
    ) -> Result<(), Error> {
        loop {
            let next = (0..step.due.len()).filter_map(|stream| {
                Some((self.shard.store.next_trigger(stream).filter(|&it| it <= latest(stream))?, stream))
            });
            let Some((trigger, stream)) = next.min() else { return Ok(()) };
            let (due, order) = (self.shard.store.take_next_timers(stream), order(trigger, stream));
            // Without deduplication a key may come again later in the list, and must keep its slot until then.
            let is_unique = self.node.spec.timers[stream].deduplicate;
            for start in (0..due.len()).step_by(CALL_TIMERS) {
                self.fire(&due[..due.len().min(start + CALL_TIMERS)], start, (trigger, stream), order, step)?;
                if is_unique {
                    self.shard.store.remove_empty(&self.slots);
                }
                self.write(false)?;
            }
            if !is_unique {
                self.shard.store.remove_empty(&due.iter().map(|&(slot, _)| slot).collect::<Vec<_>>());
            }
            self.result.timers_fired += due.len() as u64;
        }
    }

    /// Fires those of `due` from `start` on. The earlier ones have fired.
    fn fire(
        &mut self,
        due: &[(u32, QueuedTimer)],
        start: usize,
        (trigger, stream): (u64, usize),
        order: OrderKey,
        step: &TaskStep,
    ) -> Result<(), Error> {
        let timers = &due[start..];
        self.slots.clear();
        self.slots.extend(timers.iter().map(|&(slot, _)| slot));
        let name = &self.node.spec.timers[stream].id;
        let handler = self.handler(name)?;
        let rows = InputRows::new(self.shard.store.key_rows(&self.slots)?);
        let id = |row: usize| {
            let identity = |&(slot, timer): &(u32, QueuedTimer)| (slot, timer.seq, timer.is_from_visit());
            let earlier = &due[..start + row];
            let equals = earlier.len() - earlier.partition_point(|it| identity(it) != identity(&timers[row]));
            timer_id(name, trigger, timers[row].1, step.number, equals, (&rows.batch, row))
        };
        // For an ordered timer, time stands at its trigger, and the input has not ended while any row is still to come.
        // Expiry needs the real watermark, which is the write time of a value that was stored with none.
        let is_among_rows = handler.route.order.is_some()
            && name != EXPIRY
            && (step.due[stream] < Watermark::END || trigger <= self.task.latest_row);
        let at_trigger = is_among_rows.then(|| vec![trigger; step.after.len()]);
        let input = CallInput {
            rows: &rows,
            picks: &ALL_ROWS[..timers.len()],
            slots: &self.slots,
            event_times: &timers.iter().map(|(_, timer)| timer.event_time.seconds()).collect::<Vec<_>>(),
            triggers: &vec![trigger; timers.len()],
            envelope: &KeyEnvelope {
                keys: &rows.batch,
                key: &self.node.spec.key,
                id: &id,
                now: self.task.now,
            },
            joined: &[],
            time: CallTime { watermarks: at_trigger.as_ref().unwrap_or(&step.after), now: self.task.now },
        };
        // Only a user's chain of timers can be endless. That of a key's windows or entries ends with the last of them.
        let has_ended = step.due[stream].max(Watermark(input.time.watermark())) == Watermark::END
            && !is_among_rows
            && !self.node.spec.keeps_windows_in(name)
            && name != EXPIRY;
        self.shard.call(handler, input, |timer, pick| {
            let parent = timers[pick].1;
            let length = if has_ended { parent.chain_length() + 1 } else { 0 };
            self.result.has_cut_a_chain |= length > LONGEST_CHAIN;
            let deferred = timer.trigger <= trigger;
            // Its own stream has not gone past this timer with any of its relatives, but another may have.
            let is_passed =
                timer.stream as usize != stream && timer.trigger <= step.passed[timer.stream as usize].0;
            let link =
                length | parent.flags() | if deferred || is_passed { QueuedTimer::MAY_REPEAT } else { 0 };
            (length <= LONGEST_CHAIN).then(|| (pending(timer, parent.seq, link), deferred))
        })?;
        if self.keeps_order {
            let ShardOutput { order_keys, tie_keys, .. } = &mut self.result.output;
            for &(slot, timer) in timers {
                let is_overdue = order.stream == OrderKey::OVERDUE;
                if timer.is_from_visit() || is_overdue {
                    tie_keys.push(order_keys.len(), self.shard.store.keys().key(slot));
                }
                order_keys.push(OrderKey { seq: if is_overdue { 0 } else { timer.seq }, ..order });
            }
        }
        Ok(())
    }

    /// `seq` is the number of the first message after the sweep.
    fn visit(&mut self, visitor: usize, position: usize, step: &TaskStep, seq: u64) -> Result<(), Error> {
        let (declared, now) = (&self.node.spec.visitors[visitor], self.task.now);
        let handler = self.handler(&declared.id)?;
        for slots in self.visited_slots(declared.names.as_deref()).chunks(CALL_ROWS) {
            if self.keeps_order {
                let ShardOutput { order_keys, tie_keys, .. } = &mut self.result.output;
                for key in self.shard.store.keys().keys(slots) {
                    tie_keys.push(order_keys.len(), key);
                    order_keys.push(OrderKey::first(position, CauseKind::Visit, visitor));
                }
            }
            let rows = InputRows::new(self.shard.store.key_rows(slots)?);
            let id = |row| visit_id(&declared.id, step.number, (&rows.batch, row));
            let input = CallInput {
                rows: &rows,
                picks: &ALL_ROWS[..slots.len()],
                slots,
                event_times: &vec![now; slots.len()],
                triggers: &[],
                envelope: &KeyEnvelope { keys: &rows.batch, key: &self.node.spec.key, id: &id, now },
                joined: &[],
                time: CallTime { watermarks: &step.after, now },
            };
            let admit = |timer: &_, _| Some((pending(timer, seq, QueuedTimer::FROM_VISIT), false));
            self.shard.call(handler, input, admit)?;
            self.shard.store.remove_empty(slots);
            self.write(false)?;
        }
        Ok(())
    }

    /// The keys that have any of these states, in an order that does not depend on the key table's.
    fn visited_slots(&self, names: Option<&[String]>) -> Vec<u32> {
        let (store, states) = (&self.shard.store, self.node.layout.states.iter().enumerate());
        let visited = states.filter(|(_, name)| names.is_none_or(|names| names.contains(name)));
        let mut slots: Vec<_> = visited.flat_map(|(state, _)| store.slots_with(state)).collect();
        slots.sort_unstable_by_key(|&slot| store.keys().key(slot));
        slots.dedup();
        slots
    }

    /// Hands on the rows that need no merging: the full batches or, with `all`, every one.
    fn write(&mut self, all: bool) -> Result<(), Error> {
        for (output, writers) in self.task.direct.iter().enumerate() {
            let Some(writers) = writers else { continue };
            for EmittedBatch { batch, marks, .. } in self.shard.operator.take_emitted(output, all)? {
                // Nobody reads these rows' event times, but a bad one is refused as it would be in a merge.
                if self.node.reads_event_times() {
                    let own = || marks.iter().map(|meta| u64::from(meta.event_time)).collect();
                    assign_emitted(&self.node.spec, output, &batch, own, self.task.now)?;
                }
                self.result.written[output] += batch.num_rows() as u64;
                writers.iter().try_for_each(|writer| writer.push(&batch))?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn pending(timer: &NewTimer, seq: u64, link: u16) -> QueuedTimer {
    QueuedTimer { seq, event_time: EventTime::from_seconds(timer.event_time), link }
}

/// The picks of a call that takes every row of its batch.
static ALL_ROWS: [u32; CALL_TIMERS] = {
    let (mut rows, mut row) = ([0; CALL_TIMERS], 0);
    while row < rows.len() {
        rows[row] = row as u32;
        row += 1;
    }
    rows
};
