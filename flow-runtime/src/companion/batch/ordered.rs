//! Ordered delivery on a cluster, built on one state and one timer stream.
//!
//! A key's rows, and the event-time timers that its handlers set, wait in the state. Each sets a *release*: a timer of
//! the cluster's that holds the watermark for it, and that delivers all that is due by its trigger. A release that
//! finds nothing due does nothing, so the worker may fire one twice or before an earlier one.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use flow_core::order::WAITING_ROWS;
use flow_core::row::{RowError, cell_to_named_yson, rows_from_yson};
use flow_core::schema::{Column, Schema};
use flow_core::spec::TimeType;
use flow_core::time::LATEST_EVENT_TIME;
use flow_core::yson::Node;

use super::effects::ParentInput;
use super::envelope::WireEnvelope;
use super::queue::{KeyQueue, QueuedRow};
use crate::companion::inputs::KeySlots;
use crate::companion::job::JobBinding;
use crate::companion::state::JoinedTables;
use crate::companion::wire::batch::{BatchRequest, InputHeader, WireTimer};
use crate::companion::wire::protobuf::ProtoWriter;
use crate::error::Error;
use crate::operator::{CallInput, CallTime, InputRows, JoinedRows, NewTimer, Operator, StreamHandler};

pub(super) struct OrderedDelivery<'a> {
    binding: &'a JobBinding,
    /// These two have an item for each key slot.
    queues: Vec<KeyQueue>,
    was_stored: Vec<bool>,
    /// The position of the stream of releases among the timer streams.
    releases: u32,
    now: u64,
}

/// A row or a timer whose turn has come, as one row of a batch.
struct DueInput<'a> {
    handler: &'a StreamHandler,
    rows: RecordBatch,
    header: InputHeader<'a>,
    trigger: Option<u64>,
}

impl<'a> OrderedDelivery<'a> {
    pub(super) fn load(
        binding: &'a JobBinding,
        request: &BatchRequest<'_>,
        keys: &KeySlots<'_>,
        now: u64,
    ) -> Result<Self, String> {
        let mut queues: Vec<_> = keys.by_slot.iter().map(|_| KeyQueue::default()).collect();
        let mut was_stored = vec![false; queues.len()];
        let sent = request.internal_states.iter().filter(|state| state.name == WAITING_ROWS);
        for item in sent.flat_map(|state| &state.items).filter(|item| !item.value.is_empty()) {
            let Some(&slot) = keys.slots.get(item.key) else { continue };
            queues[slot as usize] = KeyQueue::decode(item.value, slot, &binding.program)
                .map_err(|reason| format!("cannot read a value of the state `{WAITING_ROWS}`: {reason}"))?;
            was_stored[slot as usize] = true;
        }
        let releases = binding.program.computation.timers.iter().position(|timer| timer.id == WAITING_ROWS);
        let releases = releases.expect("the computation is ordered") as u32;
        Ok(Self { binding, queues, was_stored, releases, now })
    }

    /// Lets messages wait. Those behind the watermark go to the `Late` handler at once, if there is one.
    pub(super) fn hold(
        &mut self,
        entry: &StreamHandler,
        input: CallInput<'_>,
        operator: &mut Operator,
    ) -> Result<(), Error> {
        let (stream, batch) = (&entry.route.stream, &input.rows.batch);
        let failed = |reason: &dyn std::fmt::Display| {
            Error::Failed(format!("cannot keep a row of `{stream}`: {reason}"))
        };
        let schema = Schema::from_arrow(batch.schema_ref()).map_err(|error| failed(&error))?;
        let position = self.binding.program.entries.iter().position(|it| it.route.stream == *stream);
        let (position, order) = position.zip(entry.route.order.as_ref()).expect("it is an ordered input");
        let turn = order.turns(input.rows, input.event_times)?;
        for (pick, (&row, &slot)) in input.picks.iter().zip(input.slots).enumerate() {
            let (row, event_time) = (row as usize, input.event_times[row as usize]);
            if event_time >= input.time.watermark() {
                let cell = |(column, array): (&Column, _)| {
                    Ok((column.name.clone(), cell_to_named_yson(array, &column.ty, row)?))
                };
                let cells = schema.columns.iter().zip(batch.columns().iter().map(AsRef::as_ref)).map(cell);
                let cells = cells.collect::<Result<Vec<_>, RowError>>().map_err(|error| failed(&error))?;
                let (id, system_time) = (input.envelope.id(row).into(), input.envelope.system_time(row));
                let (turn, columns) = (turn(row), Node::map(cells));
                let (trigger, cause) = (turn.second() + 1, operator.next_cause());
                let queued = QueuedRow { entry: position, turn, id, system_time, columns };
                self.queues[slot as usize].rows.push(queued);
                let release = NewTimer { trigger, event_time, slot, cause, stream: self.releases };
                operator.new_timers().push(release);
                operator.skip_cause();
                continue;
            }
            operator.note_late();
            if let Some(late) = &entry.late {
                let found =
                    |it: &JoinedRows| JoinedRows { batch: it.batch.clone(), rows: vec![it.rows[pick]] };
                let joined: Vec<_> = input.joined.iter().map(found).collect();
                let (rows, picks) = (input.rows.for_late_handler(), &[row as u32]);
                let input = CallInput { rows, picks, slots: &[slot], joined: &joined, ..input };
                self.call(late, input, operator)?.into_iter().for_each(|timer| self.keep(timer, operator));
            } else {
                operator.skip_cause();
            }
        }
        Ok(())
    }

    /// Calls a handler, and takes the event-time timers that it set away from the operator.
    fn call(
        &self,
        handler: &StreamHandler,
        input: CallInput<'_>,
        operator: &mut Operator,
    ) -> Result<Vec<NewTimer>, Error> {
        let (before, streams) = (operator.new_timers().len(), &self.binding.program.computation.timers);
        operator.call(handler, input)?;
        let follows_events =
            |timer: &mut NewTimer| streams[timer.stream as usize].time_type == TimeType::Event;
        Ok(operator.new_timers().extract_if(before.., follows_events).collect())
    }

    /// Lets a timer wait for a later request.
    fn keep(&mut self, timer: NewTimer, operator: &mut Operator) {
        let computation = &self.binding.program.computation;
        if self.queues[timer.slot as usize].add_timer(timer, computation) {
            // A release holds back every output, which a timer that nothing derives from must not do.
            let id = &computation.timers[timer.stream as usize].id;
            let has_heirs =
                computation.dependencies.iter().any(|(heir, parents)| heir != id && parents.contains(id));
            let event_time = if has_heirs { timer.event_time } else { timer.trigger.min(LATEST_EVENT_TIME) };
            operator.new_timers().push(NewTimer { event_time, stream: self.releases, ..timer });
        }
    }

    /// Delivers what the releases, each after its key's slot, have made due. Returns the parent of each call.
    pub(super) fn release<'r>(
        &mut self,
        releases: impl Iterator<Item = (u32, &'r WireTimer<'r>)>,
        lookups: &JoinedTables<'_>,
        operator: &mut Operator,
        proceed: &dyn Fn() -> Result<(), String>,
    ) -> Result<Vec<ParentInput<'r>>, Error> {
        let mut latest = BTreeMap::new();
        for (slot, release) in releases {
            let known: &mut &WireTimer<'_> = latest.entry(slot).or_insert(release);
            *known = if release.trigger > known.trigger { release } else { known };
        }
        let mut parents = Vec::new();
        for (slot, release) in latest {
            proceed().map_err(Error::Failed)?;
            let (first, joined) = (operator.next_cause(), lookups.of_waiting(release.header.key));
            self.release_key(slot, release, &joined.map_err(Error::Failed)?, operator)?;
            let InputHeader { id, event_time, .. } = release.header;
            let parent = |_| ParentInput { id, event_time, rank: u32::MAX, batch_len: 1 };
            parents.extend((first..operator.next_cause()).map(parent));
        }
        Ok(parents)
    }

    fn release_key(
        &mut self,
        slot: u32,
        release: &WireTimer<'_>,
        joined: &[JoinedRows],
        operator: &mut Operator,
    ) -> Result<(), Error> {
        let (binding, queue) = (self.binding, &mut self.queues[slot as usize]);
        queue.rows.sort_by_key(|row| row.turn);
        let count = queue.rows.partition_point(|row| row.turn.second() < release.trigger);
        let due: Vec<_> = queue.rows.drain(..count).collect();
        let mut seconds = due.chunk_by(|left, right| left.turn.second() == right.turn.second());
        let mut later = Vec::new();
        let mut deliver = |this: &mut Self, due: DueInput<'_>| {
            let input = CallInput {
                rows: &InputRows::new(due.rows),
                picks: &[0],
                slots: &[slot],
                event_times: &[due.header.event_time],
                triggers: due.trigger.as_slice(),
                envelope: &WireEnvelope { binding, headers: &[due.header] },
                joined,
                time: CallTime {
                    watermarks: &vec![due.trigger.unwrap_or(0); binding.program.computation.inputs.len()],
                    now: this.now,
                },
            };
            for timer in this.call(due.handler, input, operator)? {
                // A timer that a timer sets for a time already reached could repeat for ever, so it waits too.
                if timer.trigger > release.trigger || due.trigger.is_some_and(|it| timer.trigger <= it) {
                    later.push(timer);
                } else {
                    this.queues[slot as usize].add_timer(timer, &binding.program.computation);
                }
            }
            Ok::<_, Error>(())
        };
        loop {
            let rows = seconds.next();
            let time = rows.map_or(release.trigger, |rows| rows[0].turn.second());
            while let Some(timer) = self.queues[slot as usize].take_timer(time) {
                let stream = &binding.program.computation.timers[timer.stream as usize].id;
                let id = [release.header.id, format!("-{stream}:{:x}", timer.trigger).as_bytes()].concat();
                let header = InputHeader { id: &id, event_time: timer.event_time, ..release.header };
                deliver(self, timer_input(binding, stream, header, timer.trigger)?)?;
            }
            let Some(rows) = rows else { break };
            rows.iter().try_for_each(|row| deliver(self, row_input(binding, row, release.header.key)?))?;
        }
        later.into_iter().for_each(|timer| self.keep(timer, operator));
        Ok(())
    }

    /// Writes the value of each key of the request.
    pub(super) fn save(self, keys: &KeySlots<'_>, out: &mut ProtoWriter<'_>) {
        let values = self.queues.into_iter().map(|queue| queue.encode(&self.binding.program));
        let items = values.zip(self.was_stored).zip(&keys.by_slot);
        let mut items = items.filter(|((value, was_stored), _)| value.is_some() || *was_stored).peekable();
        if items.peek().is_none() {
            return;
        }
        out.nested(2, |out| {
            out.bytes(1, WAITING_ROWS.as_bytes());
            for ((value, _), key) in items {
                out.nested(3, |out| {
                    out.bytes(1, key);
                    out.number(2, value.is_none().into());
                    value.iter().for_each(|value| out.bytes(3, value));
                });
            }
        });
    }
}

fn timer_input<'a>(
    binding: &'a JobBinding,
    stream: &str,
    header: InputHeader<'a>,
    trigger: u64,
) -> Result<DueInput<'a>, Error> {
    let failed = |reason: &dyn std::fmt::Display| {
        Error::Failed(format!("cannot fire a timer of `{stream}`: {reason}"))
    };
    let input = binding.inputs.iter().find(|it| binding.program.entries[it.entry].route.stream == stream);
    let input = input.ok_or_else(|| failed(&"it has no handler"))?;
    let rows = input.decoder.decode(&[header.key]).map_err(|error| failed(&error.without_row()))?;
    Ok(DueInput { handler: &binding.program.entries[input.entry], rows, header, trigger: Some(trigger) })
}

/// The row with the columns that its stream has now.
fn row_input<'a>(binding: &'a JobBinding, row: &'a QueuedRow, key: &'a [u8]) -> Result<DueInput<'a>, Error> {
    let handler = &binding.program.entries[row.entry];
    let failed = |reason: &dyn std::fmt::Display| {
        Error::Failed(format!("cannot read a waiting row of `{}`: {reason}", handler.route.stream))
    };
    let input = binding.inputs.iter().rfind(|input| input.entry == row.entry);
    let schema = &input.ok_or_else(|| failed(&"the worker gave no schema"))?.schema;
    let rows =
        rows_from_yson(&[&row.columns], &schema.columns).map_err(|error| failed(&error.without_row()))?;
    let header =
        InputHeader { id: &row.id, key, system_time: row.system_time, event_time: row.turn.second() };
    Ok(DueInput { handler, rows, header, trigger: None })
}
