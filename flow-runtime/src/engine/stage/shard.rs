//! One worker's share of a computation: the handlers, and the store of the keys that it owns.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};

use super::waiting::WaitingRows;
use crate::engine::exchange::{Chunk, MessageEnvelope};
use crate::engine::graph::Plan;
use crate::engine::ids::NodeId;
use crate::engine::store::{KeyedStore, QueuedTimer};
use crate::error::Error;
use crate::operator::{
    CallInput, CallTime, EmittedBatch, InputRows, JoinedRows, NewTimer, Operator, Program, StreamHandler,
};

pub(crate) struct Shard {
    plan: Arc<Plan>,
    node: NodeId,
    pub operator: Operator,
    pub store: KeyedStore,
    pub(super) waiting: WaitingRows,
}

impl Shard {
    pub(crate) fn new(plan: &Arc<Plan>, node: NodeId, program: &Arc<Program>, durable: bool) -> Self {
        let mut operator = Operator::new(program.clone());
        let store = KeyedStore::new(plan.nodes[node].layout.clone(), operator.take_states(), durable);
        Self { plan: plan.clone(), node, operator, store, waiting: WaitingRows::default() }
    }

    /// Runs a handler, after looking up the input's `joined` rows. `admit` gets each timer that the handler set, with
    /// the position of its cause among the picks. It says what the timer carries and whether it is deferred to the
    /// next step, or else refuses it.
    #[inline]
    pub(super) fn call(
        &mut self,
        handler: &StreamHandler,
        input: CallInput<'_>,
        mut admit: impl FnMut(&NewTimer, usize) -> Option<(QueuedTimer, bool)>,
    ) -> Result<(), Error> {
        let joined = self.look_up(handler, &input)?;
        let (first_cause, input) = (self.operator.next_cause(), CallInput { joined: &joined, ..input });
        self.store.lend_states(|states| self.operator.call_with(states, handler, input))?;
        self.store.prefetch_timers(self.operator.new_timers().iter().map(|timer| timer.slot));
        for timer in self.operator.new_timers().drain(..) {
            if let Some((pending, deferred)) = admit(&timer, (timer.cause - first_cause) as usize) {
                self.store.add_timer(timer.stream as usize, timer.slot, timer.trigger, pending, deferred);
            }
        }
        Ok(())
    }

    /// Runs `async` handlers over all these inputs at once.
    pub(super) fn call_async(&mut self, inputs: &[(&StreamHandler, CallInput<'_>)]) -> Result<(), Error> {
        let joined = inputs.iter().map(|(handler, input)| self.look_up(handler, input));
        let joined = joined.collect::<Result<Vec<_>, _>>()?;
        let inputs = inputs.iter().zip(&joined);
        let inputs = inputs.map(|(&(handler, input), joined)| (handler, CallInput { joined, ..input }));
        self.operator.call_async(&inputs.collect::<Vec<_>>())
    }

    #[inline]
    fn look_up(&self, handler: &StreamHandler, input: &CallInput<'_>) -> Result<Vec<JoinedRows>, Error> {
        let joins = self.plan.nodes[self.node].joins.iter();
        joins.map(|join| join.find(&handler.route.stream, &input.rows.batch, input.picks)).collect()
    }

    /// The batches that were emitted to each output and not taken yet. Causes are counted from zero again.
    pub(super) fn take_all_emitted(&mut self) -> Result<Vec<Vec<EmittedBatch>>, Error> {
        let outputs = 0..self.plan.nodes[self.node].outputs.len();
        let emitted = outputs.map(|output| self.operator.take_emitted(output, true)).collect();
        self.operator.restart_numbering();
        emitted
    }

    /// Runs a source's handler over records, whose key is their partition. Returns the batches of each output.
    pub(crate) fn handle_records(
        &mut self,
        records: &Chunk,
        partition: &str,
        now: u64,
    ) -> Result<Vec<Vec<EmittedBatch>>, Error> {
        let plan = self.plan.clone();
        let node = &plan.nodes[self.node];
        let handler =
            node.program.iter().flat_map(|program| &program.entries).next().expect("a source has a handler");
        let mut slot = Vec::new();
        if node.is_keyed() {
            let column = Arc::new(StringArray::from(vec![partition]));
            let key = RecordBatch::try_new(node.key.to_stored_arrow(), vec![column]);
            let key = node.layout.codec.encode(&key.expect("a source's key is one text column"));
            self.store.resolve(&key, &[0], &mut slot);
        }
        let picks: Vec<_> = (0..records.len()).collect();
        let input = CallInput {
            rows: &InputRows::new(records.batch.clone()),
            picks: &picks,
            slots: &slot.repeat(picks.len()),
            event_times: &records.event_times,
            triggers: &[],
            envelope: &MessageEnvelope { chunk: records, key: &node.spec.key },
            joined: &[],
            time: CallTime { watermarks: &[], now },
        };
        self.call(handler, input, |_, _| None)?;
        self.store.remove_empty(&slot);
        self.take_all_emitted()
    }
}
