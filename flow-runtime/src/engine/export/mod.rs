//! State and timers as tables.

mod merge;
mod sorter;

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{self, Field};
use flow_core::schema::{Column, Schema};

pub(super) use self::merge::Emit;
use self::merge::{PART_BYTES, Part, failure, key_order, merge_runs};
pub(super) use self::sorter::Sorter;
use super::job::{Content, OpenSink, Output};
use super::merge::FEW_ROWS;
use super::pool::{Pool, Threads};
use super::shard::Shard;
use super::stage::Stage;
use super::writer::Writer;
use crate::connector::sink::Delivery;
use crate::disk::Disk;
use crate::error::Error;
use crate::size::BATCH_BYTES;

/// A shard sorts this much of its keys at once.
const RUN_KEY_BYTES: usize = 4 << 20;

/// A whole state in memory, in key order.
pub(crate) struct StateRows(Vec<(RecordBatch, RecordBatch)>);

/// The pending timers of one stream, in the order in which they would fire.
pub(crate) struct TimerRows {
    pub stream: String,
    pub keys: RecordBatch,
    pub triggers: Vec<u64>,
    pub event_times: Vec<u64>,
}

/// A field that has the name of a key column is told from it by this.
const CLASH_PREFIX: &str = "state.";

pub(super) fn state_schema(key: &Schema, state: &Schema) -> Schema {
    let renamed = |column: &Column| {
        let mut column = column.clone();
        if key.column(&column.name).is_some() {
            column.name.insert_str(0, CLASH_PREFIX);
        }
        column
    };
    Schema::new(key.columns.iter().cloned().chain(state.columns.iter().map(renamed)).collect())
}

/// The columns of both, as in [`state_schema`].
pub(super) fn beside(keys: &RecordBatch, values: &RecordBatch) -> Result<RecordBatch, Error> {
    let renamed = |field: &Arc<Field>| match keys.column_by_name(field.name()) {
        Some(_) => Arc::new(Field::clone(field).with_name(format!("{CLASH_PREFIX}{}", field.name()))),
        None => field.clone(),
    };
    let fields =
        keys.schema_ref().fields().iter().cloned().chain(values.schema_ref().fields().iter().map(renamed));
    let schema = Arc::new(datatypes::Schema::new(fields.collect::<Vec<_>>()));
    let options = RecordBatchOptions::new().with_row_count(Some(keys.num_rows()));
    RecordBatch::try_new_with_options(schema, [keys.columns(), values.columns()].concat(), &options)
        .map_err(failure)
}

/// Undoes [`beside`]: the columns that are not the key's, under the names of the state's fields.
pub(super) fn values_of(rows: &RecordBatch, key: &Schema) -> Result<RecordBatch, Error> {
    let own_name = |field: &Field| match field.name().strip_prefix(CLASH_PREFIX) {
        Some(name) if key.column(name).is_some() => field.clone().with_name(name),
        _ => field.clone(),
    };
    let (fields, columns): (Vec<_>, _) = (rows.schema_ref().fields().iter().zip(rows.columns()))
        .filter(|(field, _)| key.column(field.name()).is_none())
        .map(|(field, column)| (own_name(field), column.clone()))
        .unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    RecordBatch::try_new_with_options(datatypes::Schema::new(fields).into(), columns, &options)
        .map_err(failure)
}

impl StateRows {
    /// Each batch as its keys and its values.
    pub(crate) fn apart(self) -> Result<Vec<(RecordBatch, RecordBatch)>, Error> {
        Ok(self.0)
    }
}

/// Writes the rows that `read` emits as one table, and returns how many there were.
pub(super) fn write_table(
    name: &str,
    schema: Schema,
    open: OpenSink,
    disk: Arc<dyn Disk>,
    read: impl FnOnce(Emit<'_>) -> Result<(), Error>,
) -> Result<u64, Error> {
    let content = Content::State { computation: String::new(), state: name.to_owned() };
    let output = Output { content, place: format!("the output of `{name}`"), open };
    let threads = Threads::start(1)?;
    let writer =
        Writer::open(output, Some(schema), Delivery::Replace, disk, (threads.pool(), &Arc::default()))?;
    read(&mut |batch| writer.push(&batch))?;
    writer.stage(0)?.map_or(Ok(()), |staged| staged.publish())?;
    Ok(writer.report().rows)
}

/// The slots that have a state, in runs that are each in key order.
fn sorted_runs(shard: &mut Shard, state: usize) -> Result<Vec<Vec<u32>>, Error> {
    let mut slots = shard.keys.live_slots();
    shard.operator.state(state).retain(&mut slots, true);
    let (mut rest, mut runs) = (&slots[..], Vec::new());
    while !rest.is_empty() {
        let run = shard.keys.within(rest, RUN_KEY_BYTES);
        runs.push(key_order(&shard.key_rows(run)?)?.into_iter().map(|at| run[at as usize]).collect());
        rest = &rest[run.len()..];
    }
    Ok(runs)
}

/// Takes the next few rows off a sorted run.
fn next_part(shard: &mut Shard, state: usize, run: &mut &[u32]) -> Result<Part<'static>, Error> {
    let mut slots = shard.keys.within(run, PART_BYTES / 2);
    let (_, values) = shard.export(state, &mut slots, PART_BYTES)?;
    *run = &run[slots.len()..];
    let keys = shard.key_rows(slots)?;
    let rows = beside(&keys, &values);
    Ok(Part { keys, load: Box::new(|| rows) })
}

impl Stage {
    /// Gives `emit` a state's rows, in key order. Only the order of the slots is ever whole in memory.
    pub(super) fn read_state(&mut self, name: &str, pool: &Pool, emit: Emit<'_>) -> Result<(), Error> {
        let Some(state) = self.node().state_schema(name)?.0 else { return Ok(()) };
        let runs =
            self.each_shard(pool, self.keys() < FEW_ROWS, move |shard, _| sorted_runs(shard, state))?;
        let shards: Vec<_> = self.shards.iter_mut().map(RefCell::new).collect();
        let runs =
            shards.iter().zip(&runs).flat_map(|(shard, runs)| runs.iter().map(move |it| (shard, &it[..])));
        let parts = runs.map(|(shard, mut run)| {
            std::iter::from_fn(move || {
                (!run.is_empty()).then(|| next_part(&mut shard.borrow_mut(), state, &mut run))
            })
        });
        merge_runs(parts, BATCH_BYTES, emit)
    }

    pub(super) fn state_rows(&mut self, name: &str) -> Result<StateRows, Error> {
        let (key, mut batches) = (self.node().key.clone(), Vec::new());
        let columns: Vec<_> = (0..key.columns.len()).collect();
        self.read_state(name, Threads::start(0)?.pool(), &mut |rows| {
            batches.push((rows.project(&columns).map_err(failure)?, values_of(&rows, &key)?));
            Ok(())
        })?;
        Ok(StateRows(batches))
    }

    pub(super) fn timer_rows(&self) -> Result<Vec<TimerRows>, Error> {
        let node = self.node();
        let of_stream = |(stream, id): (usize, &String)| {
            let mut timers = Vec::new();
            for shard in &self.shards {
                for slot in shard.keys.live_slots() {
                    timers.extend(
                        shard.timers[stream]
                            .of(&shard.keys, slot)
                            .map(|(trigger, timer)| (trigger, timer, shard.keys.key(slot))),
                    );
                }
            }
            timers.sort_by_key(|&(trigger, timer, _)| (trigger, timer.seq));
            Ok(TimerRows {
                stream: id.clone(),
                keys: node.codec.decode(timers.iter().map(|&(.., key)| key).collect()).map_err(failure)?,
                triggers: timers.iter().map(|&(trigger, ..)| trigger).collect(),
                event_times: timers.iter().map(|(_, timer, _)| timer.event_time.into()).collect(),
            })
        };
        node.spec.timers.iter().map(|timer| &timer.id).enumerate().map(of_stream).collect()
    }
}
