//! The keys that one worker owns in one computation, with their state and timers.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};

use super::checkpoint::Ledger;
use super::chunk::{Chunk, Enveloped};
use super::export::beside;
use super::key_table::KeyTable;
use super::keys::Keys;
use super::plan::{Node, Plan};
use super::timers::{Pending, TimerQueue};
use crate::error::Error;
use crate::handler::call::{Envelope, Input, NewTimer, Rows, Time};
use crate::handler::collector::Emitted;
use crate::operator::{Entry, Operator, Program};
use crate::size::BATCH_BYTES;

/// How many rows a handler gets at once: their keys are fetched together, and must stay in the cache until used.
pub(super) const CALL_ROWS: usize = 256;

pub(super) struct Shard {
    plan: Arc<Plan>,
    node: usize,
    pub operator: Operator,
    pub keys: KeyTable,
    /// By timer stream.
    pub timers: Vec<TimerQueue>,
    /// Present when there are checkpoints.
    pub ledger: Option<Ledger>,
    scratch: Vec<u32>,
}

/// An [`Input`] before its lookups.
pub(super) struct Items<'a> {
    pub rows: &'a Rows,
    pub picks: &'a [u32],
    pub slots: &'a [u32],
    pub event_times: &'a [u64],
    pub triggers: &'a [u64],
    pub envelope: &'a dyn Envelope,
    pub time: Time<'a>,
}

impl Shard {
    pub(super) fn new(plan: &Arc<Plan>, node: usize, program: &Arc<Program>, durable: bool) -> Self {
        let streams = &plan.nodes[node].spec.timers;
        let timers =
            streams.iter().enumerate().map(|(annex, timer)| TimerQueue::new(timer.deduplicate, annex));
        Self {
            plan: plan.clone(),
            node,
            operator: Operator::new(program.clone()),
            keys: KeyTable::with_annexes(streams.len()),
            timers: timers.collect(),
            ledger: durable.then(Ledger::default),
            scratch: Vec::new(),
        }
    }

    pub(super) fn node(&self) -> &Node {
        &self.plan.nodes[self.node]
    }

    /// Finds or makes the slots of the picked keys.
    pub(super) fn resolve(&mut self, keys: &Keys, picks: &[u32], slots: &mut Vec<u32>) {
        let before = self.keys.slots();
        self.keys.resolve(keys, picks, slots);
        let count = self.keys.slots();
        if count > before {
            self.operator.states().for_each(|state| state.grow(count));
            self.ledger.iter_mut().for_each(|ledger| ledger.grow(count));
        }
    }

    /// Runs a handler. `admit` gets each timer that it set with the position of its cause among the picks, and
    /// says what the timer carries and whether it must wait a step, or else refuses it.
    #[inline]
    pub(super) fn call(
        &mut self,
        entry: &Entry,
        items: Items<'_>,
        mut admit: impl FnMut(&NewTimer, usize) -> Option<(Pending, bool)>,
    ) -> Result<(), Error> {
        let Items { rows, picks, slots, event_times, triggers, envelope, time } = items;
        let joins = self.plan.nodes[self.node].joins.iter();
        let joined = joins
            .map(|join| join.find(&entry.route.stream, &rows.batch, picks))
            .collect::<Result<Vec<_>, _>>()?;
        let first_cause = self.operator.next_cause();
        self.operator.call(
            entry,
            Input { rows, picks, slots, event_times, triggers, envelope, joined: &joined, time },
        )?;
        for timer in self.operator.new_timers().drain(..) {
            if let Some((pending, wait)) = admit(&timer, (timer.cause - first_cause) as usize)
                && self.timers[timer.stream as usize].add(
                    &mut self.keys,
                    timer.slot,
                    timer.trigger,
                    pending,
                    wait,
                )
                && let Some(ledger) = &mut self.ledger
            {
                ledger.touch(timer.slot);
            }
        }
        self.note_changes()
    }

    fn note_changes(&mut self) -> Result<(), Error> {
        for shared in 0..self.node().shared.len() {
            let state = self.node().shared[shared].0;
            let mut slots = self.operator.state(state).changed().clone();
            slots.sort_unstable();
            slots.dedup();
            self.mirror(shared, &slots)?;
        }
        for state in self.operator.states() {
            if let Some(ledger) = &mut self.ledger {
                state.changed().iter().for_each(|&slot| ledger.touch(slot));
            }
            state.changed().clear();
        }
        Ok(())
    }

    /// Brings a shared table up to date with these slots.
    pub(super) fn mirror(&mut self, shared: usize, mut rest: &[u32]) -> Result<(), Error> {
        while !rest.is_empty() {
            let (state, table) = self.node().shared[shared].clone();
            let mut slots = self.keys.within(rest, BATCH_BYTES / 4);
            let (present, values) = self.export(state, &mut slots, BATCH_BYTES)?;
            let keys = self.key_rows(&present.iter().map(|&at| slots[at as usize]).collect::<Vec<_>>())?;
            table.mirror(&Keys::collect(self.keys.keys(slots)), &present, &beside(&keys, &values)?)?;
            rest = &rest[slots.len()..];
        }
        Ok(())
    }

    /// The values that the slots have of this state, and the position of each among `slots`. If the values reach
    /// `bytes`, `slots` is cut short there.
    pub(super) fn export(
        &mut self,
        state: usize,
        slots: &mut &[u32],
        bytes: usize,
    ) -> Result<(Vec<u32>, RecordBatch), Error> {
        self.operator.state(state).export_within(slots, bytes).map_err(|error| {
            let node = self.node();
            let name = node.program.as_ref().map_or("", |program| &program.states[state].name);
            Error::Failed(format!(
                "cannot store the state `{name}` of `{}`: {}",
                node.spec.id,
                error.without_row()
            ))
        })
    }

    pub(super) fn key_rows(&self, slots: &[u32]) -> Result<RecordBatch, Error> {
        let node = self.node();
        let decoded = node.codec.decode(self.keys.keys(slots));
        decoded.map_err(|error| Error::Failed(format!("cannot read a key of `{}`: {error}", node.spec.id)))
    }

    /// Forgets the keys among these that have neither state nor timers.
    pub(super) fn sweep(&mut self, slots: &[u32]) {
        slots.clone_into(&mut self.scratch);
        self.timers.iter().for_each(|queue| self.scratch.retain(|&slot| !queue.has_timers(&self.keys, slot)));
        self.operator.states().for_each(|state| state.retain(&mut self.scratch, false));
        match &mut self.ledger {
            Some(ledger) => ledger.remove(&mut self.keys, &self.scratch),
            None => self.keys.remove(&self.scratch, |_, _| {}),
        }
    }

    /// Runs a source's handler over records, whose key is their partition. Returns what it emitted, by output.
    pub(super) fn handle_records(
        &mut self,
        records: &Chunk,
        partition: &str,
        now: u64,
    ) -> Result<Vec<Vec<Emitted>>, Error> {
        let plan = self.plan.clone();
        let node = &plan.nodes[self.node];
        let entry =
            node.program.iter().flat_map(|program| &program.entries).next().expect("a source has a handler");
        let mut slot = Vec::new();
        if node.is_keyed() {
            let key = RecordBatch::try_new(
                node.key.to_stored_arrow(),
                vec![Arc::new(StringArray::from(vec![partition]))],
            );
            self.resolve(
                &node.codec.encode(&key.expect("a source's key is one text column")),
                &[0],
                &mut slot,
            );
        }
        let picks: Vec<_> = (0..records.len()).collect();
        let items = Items {
            rows: &Rows::new(records.batch.clone()),
            picks: &picks,
            slots: &slot.repeat(picks.len()),
            event_times: &records.event_times,
            triggers: &[],
            envelope: &Enveloped { chunk: records, key: &node.spec.key },
            time: Time { watermarks: &[], now },
        };
        self.call(entry, items, |_, _| None)?;
        self.sweep(&slot);
        let emitted =
            (0..node.outputs.len()).map(|output| self.operator.take_emitted(output, true)).collect();
        self.operator.restart_numbering();
        emitted
    }
}
