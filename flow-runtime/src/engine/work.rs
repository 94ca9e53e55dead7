//! What a shard does in one pass of one round: for each step, its messages, then its timers, then its visits.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::spec::KeySchema;

use super::assigner::assign;
use super::chunk::{Enveloped, Run, whole_key};
use super::lineage::{timer_id, visit_id};
use super::merge::bad_time;
use super::plan::{Node, Plan};
use super::shard::{CALL_ROWS, Items, Shard};
use super::timers::Pending;
use super::writer::Writer;
use crate::error::Error;
use crate::handler::call::{Envelope, Rows, Time};
use crate::handler::collector::Emitted;
use crate::operator::Entry;

/// Once the input has ended, a chain of timers each set by the last is cut at this length.
pub(super) const LONGEST_CHAIN: u16 = 1000;

/// The same for all shards.
pub(super) struct Work {
    pub plan: Arc<Plan>,
    pub node: usize,
    pub steps: Vec<Step>,
    /// In order.
    pub deliveries: Vec<Delivery>,
    /// By output: the writers that shards give rows to themselves, or `None` if rows are to be merged first.
    pub direct: Vec<Option<Vec<Arc<Writer>>>>,
    /// The number of the message that would come after the last.
    pub next_seq: u64,
    pub now: u64,
    /// Whether a row that its handler rejects is set aside, rather than ending the run.
    pub keeps_rejects: bool,
}

pub(super) struct Step {
    /// Among all steps ever.
    pub number: u64,
    /// By input: the watermarks that messages see, and those that timers see.
    pub before: Vec<u64>,
    pub after: Vec<u64>,
    /// By timer stream: the latest trigger that is due.
    pub due: Vec<u64>,
    /// By timer stream: the latest trigger that may have fired before this pass of this step.
    pub passed: Vec<u64>,
    /// The visitors that sweep.
    pub visitors: Vec<usize>,
}

pub(super) struct Delivery {
    pub run: Run,
    /// The number of its first row among all messages that the computation ever got.
    pub seq: u64,
}

/// Where a message, timer or visit stands in the order in which one worker would handle them all.
///
/// Visits, and the timers that descend from one sweep, have equal tags and go by their [`TieKeys`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tag {
    pub step: u16,
    phase: Phase,
    trigger: u64,
    stream: u32,
    pub seq: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Message,
    Timer,
    Visit,
}

/// The keys of those causes whose tags other shards may have too.
#[derive(Default)]
pub(super) struct TieKeys {
    /// Ascending, each with where its key is in `bytes`.
    causes: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

impl TieKeys {
    fn push(&mut self, cause: usize, key: &[u8]) {
        self.causes.push((cause, self.bytes.len()..self.bytes.len() + key.len()));
        self.bytes.extend_from_slice(key);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.causes.is_empty()
    }

    pub(super) fn of(&self, cause: usize) -> Option<&[u8]> {
        let at = self.causes.binary_search_by_key(&cause, |(cause, _)| *cause).ok()?;
        Some(&self.bytes[self.causes[at].1.clone()])
    }
}

/// What one shard did.
#[derive(Default)]
pub(super) struct Harvest {
    /// By output, for those that are merged.
    pub emitted: Vec<Vec<Emitted>>,
    /// By cause, if any output is merged.
    pub tags: Vec<Tag>,
    pub tie_keys: TieKeys,
    /// By output, for the others.
    pub written: Vec<u64>,
    /// By step and timer stream: the earliest event time of a pending timer.
    pub holds: Vec<u64>,
    pub fired: u64,
    pub cut: u64,
    /// The number of each message that a handler rejected, with the reason.
    pub rejected: Vec<(u64, String)>,
}

struct Worker<'a> {
    shard: &'a mut Shard,
    number: usize,
    work: &'a Work,
    node: &'a Node,
    tagged: bool,
    slots: Vec<u32>,
    harvest: Harvest,
}

impl Work {
    pub(super) fn run(&self, shard: &mut Shard, number: usize) -> Result<Harvest, Error> {
        let node = &self.plan.nodes[self.node];
        let harvest = Harvest { written: vec![0; self.direct.len()], ..Harvest::default() };
        let tagged = self.direct.iter().any(Option::is_none);
        if self.keeps_rejects {
            shard.operator.keep_rejected();
        }
        let mut worker = Worker { shard, number, work: self, node, tagged, slots: Vec::new(), harvest };
        let mut deliveries = self.deliveries.iter().peekable();
        for (number, step) in self.steps.iter().enumerate() {
            while let Some(delivery) = deliveries.next_if(|delivery| delivery.run.step == number) {
                worker.deliver(delivery, step)?;
            }
            worker.fire(number, step)?;
            let next_seq = deliveries.peek().map_or(self.next_seq, |delivery| delivery.seq);
            step.visitors.iter().try_for_each(|&visitor| worker.visit(visitor, number, step, next_seq))?;
            worker.harvest.holds.extend(worker.shard.timers.iter().map(|queue| queue.hold()));
        }
        worker.write(true)?;
        let Worker { shard, mut harvest, .. } = worker;
        let emitted = (0..self.direct.len()).map(|output| shard.operator.take_emitted(output, true));
        harvest.emitted = emitted.collect::<Result<_, _>>()?;
        shard.operator.restart_numbering();
        Ok(harvest)
    }
}

impl<'a> Worker<'a> {
    fn entry(&self, stream: &str) -> Result<&'a Entry, Error> {
        let entry = self.node.program.as_ref().and_then(|program| program.entry(stream));
        entry.ok_or_else(|| Error::Failed(format!("`{}` has no handler for `{stream}`", self.node.spec.id)))
    }

    fn deliver(&mut self, Delivery { run, seq }: &Delivery, step: &Step) -> Result<(), Error> {
        let route = run.chunk.route(self.work.node);
        let picks = route.picks(self.number, &run.rows);
        if picks.is_empty() {
            return Ok(());
        }
        let entry = self.entry(&self.work.plan.streams[run.stream].id)?;
        let seq_of = |row: u32| seq + u64::from(row - run.rows.start);
        for picks in picks.chunks(if entry.takes_batches() { usize::MAX } else { CALL_ROWS }) {
            if self.node.is_keyed() {
                self.shard.resolve(&route.keys, picks, &mut self.slots);
            }
            let items = Items {
                rows: &route.rows,
                picks,
                slots: &self.slots,
                event_times: &run.chunk.event_times,
                triggers: &[],
                envelope: &Enveloped { chunk: &run.chunk, key: &self.node.spec.key },
                time: Time { watermarks: &step.before, now: self.work.now },
            };
            let first_cause = self.shard.operator.next_cause();
            self.shard.call(entry, items, |timer, pick| {
                Some((
                    Pending { seq: seq_of(picks[pick]), event_time: timer.event_time as u32, link: 0 },
                    false,
                ))
            })?;
            for row in self.shard.operator.take_rejected() {
                self.harvest.rejected.push((seq_of(picks[(row.cause - first_cause) as usize]), row.reason));
            }
            self.shard.sweep(&self.slots);
            if self.tagged {
                let tag = |&row| Tag {
                    step: run.step as u16,
                    phase: Phase::Message,
                    trigger: 0,
                    stream: 0,
                    seq: seq_of(row),
                };
                self.harvest.tags.extend(picks.iter().map(tag));
            }
            self.write(false)?;
        }
        Ok(())
    }

    fn fire(&mut self, number: usize, step: &Step) -> Result<(), Error> {
        loop {
            let next = (self.shard.timers.iter().zip(&step.due).enumerate()).filter_map(
                |(stream, (queue, &due))| Some((queue.next_trigger().filter(|&it| it <= due)?, stream)),
            );
            let Some((trigger, stream)) = next.min() else { break };
            let due = self.shard.timers[stream].take_next(&mut self.shard.keys);
            let tag =
                Tag { step: number as u16, phase: Phase::Timer, trigger, stream: stream as u32, seq: 0 };
            // Without deduplication a key may come again later in the list, and must keep its slot until then.
            let is_unique = self.node.spec.timers[stream].deduplicate;
            for start in (0..due.len()).step_by(2 * CALL_ROWS) {
                self.fire_some(&due[..due.len().min(start + 2 * CALL_ROWS)], start, tag, step)?;
                if is_unique {
                    self.shard.sweep(&self.slots);
                }
                self.write(false)?;
            }
            if !is_unique {
                self.shard.sweep(&due.iter().map(|&(slot, _)| slot).collect::<Vec<_>>());
            }
            self.harvest.fired += due.len() as u64;
        }
        self.shard.timers.iter_mut().for_each(|queue| queue.release(&self.shard.keys));
        Ok(())
    }

    /// Fires those of `due` from `start` on. The earlier ones have fired.
    fn fire_some(
        &mut self,
        due: &[(u32, Pending)],
        start: usize,
        tag: Tag,
        step: &Step,
    ) -> Result<(), Error> {
        let timers = &due[start..];
        self.slots.clear();
        self.slots.extend(timers.iter().map(|&(slot, _)| slot));
        if let Some(ledger) = &mut self.shard.ledger {
            self.slots.iter().for_each(|&slot| ledger.touch(slot));
        }
        let stream = &self.node.spec.timers[tag.stream as usize].id;
        let entry = self.entry(stream)?;
        let rows = Rows::new(self.shard.key_rows(&self.slots)?);
        let id = |row: usize| {
            let identity = |&(slot, timer): &(u32, Pending)| (slot, timer.seq, timer.is_from_visit());
            let earlier = &due[..start + row];
            let equals = earlier.len() - earlier.partition_point(|it| identity(it) != identity(&timers[row]));
            timer_id(stream, tag.trigger, timers[row].1, step.number, equals, (&rows.batch, row))
        };
        let items = Items {
            rows: &rows,
            picks: &ALL_ROWS[..timers.len()],
            slots: &self.slots,
            event_times: &timers.iter().map(|(_, timer)| timer.event_time.into()).collect::<Vec<_>>(),
            triggers: &vec![tag.trigger; timers.len()],
            envelope: &Keyed { keys: &rows.batch, key: &self.node.spec.key, id: &id, now: self.work.now },
            time: Time { watermarks: &step.after, now: self.work.now },
        };
        let has_ended = step.due[tag.stream as usize] == u64::MAX || items.time.watermark() == u64::MAX;
        let cut = &mut self.harvest.cut;
        self.shard.call(entry, items, |timer, pick| {
            let parent = timers[pick].1;
            let length = if has_ended { parent.chain_length() + 1 } else { 0 };
            *cut += u64::from(length > LONGEST_CHAIN);
            let waits = timer.trigger <= tag.trigger;
            // Its own stream has not gone past this timer with any of its relatives, but another may have.
            let is_passed = timer.stream as usize != tag.stream as usize
                && timer.trigger <= step.passed[timer.stream as usize];
            let link = length | parent.flags() | if waits || is_passed { Pending::MAY_REPEAT } else { 0 };
            let pending = Pending { seq: parent.seq, event_time: timer.event_time as u32, link };
            (length <= LONGEST_CHAIN).then_some((pending, waits))
        })?;
        if self.tagged {
            for (cause, &(slot, timer)) in (self.harvest.tags.len()..).zip(timers) {
                if timer.is_from_visit() {
                    self.harvest.tie_keys.push(cause, self.shard.keys.key(slot));
                }
            }
            self.harvest.tags.extend(timers.iter().map(|(_, timer)| Tag { seq: timer.seq, ..tag }));
        }
        Ok(())
    }

    /// `seq` is the number of the first message after the sweep.
    fn visit(&mut self, visitor: usize, number: usize, step: &Step, seq: u64) -> Result<(), Error> {
        let declared = &self.node.spec.visitors[visitor];
        let entry = self.entry(&declared.id)?;
        let now = self.work.now;
        let tag =
            Tag { step: number as u16, phase: Phase::Visit, trigger: 0, stream: visitor as u32, seq: 0 };
        let slots = self.visited(declared.names.as_deref());
        for slots in slots.chunks(CALL_ROWS) {
            if self.tagged {
                for key in self.shard.keys.keys(slots) {
                    self.harvest.tie_keys.push(self.harvest.tags.len(), key);
                    self.harvest.tags.push(tag);
                }
            }
            let rows = Rows::new(self.shard.key_rows(slots)?);
            let id = |row| visit_id(&declared.id, step.number, (&rows.batch, row));
            let items = Items {
                rows: &rows,
                picks: &ALL_ROWS[..slots.len()],
                slots,
                event_times: &vec![now; slots.len()],
                triggers: &[],
                envelope: &Keyed { keys: &rows.batch, key: &self.node.spec.key, id: &id, now },
                time: Time { watermarks: &step.after, now },
            };
            self.shard.call(entry, items, |timer, _| {
                Some((Pending { seq, event_time: timer.event_time as u32, link: Pending::FROM_VISIT }, false))
            })?;
            self.shard.sweep(slots);
            self.write(false)?;
        }
        Ok(())
    }

    /// The keys that have any of these states, in an order that does not depend on the key table's.
    fn visited(&mut self, names: Option<&[String]>) -> Vec<u32> {
        let mut slots = Vec::new();
        for (state, declared) in self.node.program.iter().flat_map(|program| &program.states).enumerate() {
            if names.is_none_or(|names| names.contains(&declared.name)) {
                let mut live = self.shard.keys.live_slots();
                self.shard.operator.state(state).retain(&mut live, true);
                slots.append(&mut live);
            }
        }
        slots.sort_unstable_by_key(|&slot| self.shard.keys.key(slot));
        slots.dedup();
        slots
    }

    /// Hands on the rows that need no merging: the full batches or, with `all`, every one.
    fn write(&mut self, all: bool) -> Result<(), Error> {
        for (output, writers) in self.work.direct.iter().enumerate() {
            let Some(writers) = writers else { continue };
            for Emitted { batch, .. } in self.shard.operator.take_emitted(output, all)? {
                if self.node.spec.assigner.is_some() {
                    let assigned = assign(&self.node.spec, &batch, Default::default, self.work.now)?;
                    bad_time(self.node, output, &batch, &assigned)?;
                }
                self.harvest.written[output] += batch.num_rows() as u64;
                writers.iter().try_for_each(|writer| writer.push(&batch))?;
            }
        }
        Ok(())
    }
}

static ALL_ROWS: [u32; 2 * CALL_ROWS] = {
    let (mut rows, mut row) = ([0; 2 * CALL_ROWS], 0);
    while row < rows.len() {
        rows[row] = row as u32;
        row += 1;
    }
    rows
};

/// What a handler can ask about timers or visits.
struct Keyed<'a> {
    keys: &'a RecordBatch,
    key: &'a KeySchema,
    id: &'a dyn Fn(usize) -> String,
    now: u64,
}

impl Envelope for Keyed<'_> {
    fn id(&self, row: usize) -> String {
        (self.id)(row)
    }

    fn system_time(&self, _: usize) -> u64 {
        self.now
    }

    fn key(&self, row: usize) -> RecordBatch {
        whole_key(self.key, self.keys, row)
    }
}
