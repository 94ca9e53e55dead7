//! State and timers as tables.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{self, Field};
use arrow::row::{RowConverter, Rows, SortField};
use flow_core::schema::{Column, Schema};

use super::chunk::{interleave, rows_per_batch};
use super::job::{Content, OpenSink, Output};
use super::pool::Threads;
use super::shard::CALL_ROWS;
use super::stage::Stage;
use super::writer::Writer;
use crate::connector::sink::Delivery;
use crate::disk::Disk;
use crate::error::Error;
use crate::size::batch_bytes;

/// The key's plain columns and then the state's fields, in key order.
pub(crate) struct StateRows {
    pub schema: Schema,
    pub batches: Vec<RecordBatch>,
    /// How many of the columns are the key's.
    width: usize,
}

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

fn failure(error: arrow::error::ArrowError) -> Error {
    Error::Failed(format!("cannot make a table of a state: {error}"))
}

/// The batch and row of each key, ascending. Most comparisons need only the first bytes, and so no cache miss.
fn order(keys: &[Rows]) -> Vec<(usize, usize)> {
    let mut places = Vec::with_capacity(keys.iter().map(Rows::num_rows).sum());
    for (batch, keys) in (0_u32..).zip(keys) {
        places.extend((0_u32..).zip(keys).map(|(row, key)| {
            let (mut start, length) = ([0; 16], key.data().len().min(16));
            start[..length].copy_from_slice(&key.data()[..length]);
            (u128::from_be_bytes(start), batch, row)
        }));
    }
    let whole = |&(_, batch, row): &(u128, u32, u32)| keys[batch as usize].row(row as usize);
    places.sort_unstable_by(|left, right| left.0.cmp(&right.0).then_with(|| whole(left).cmp(&whole(right))));
    places.into_iter().map(|(_, batch, row)| (batch as usize, row as usize)).collect()
}

impl StateRows {
    /// The batches come from [`beside`].
    pub(super) fn sorted(key: &Schema, state: &Schema, mut batches: Vec<RecordBatch>) -> Result<Self, Error> {
        let (schema, width) = (state_schema(key, state), key.columns.len());
        batches.retain(|batch| batch.num_rows() > 0);
        let Some(first) = batches.first().filter(|_| width > 0) else {
            return Ok(Self { schema, batches, width });
        };
        let fields = first.columns()[..width].iter().map(|column| SortField::new(column.data_type().clone()));
        let converter = RowConverter::new(fields.collect()).map_err(failure)?;
        let keys = batches.iter().map(|batch| converter.convert_columns(&batch.columns()[..width]));
        let keys = keys.collect::<Result<Vec<_>, _>>().map_err(failure)?;
        let places = order(&keys);
        let size = rows_per_batch(batches.iter().map(batch_bytes).sum(), places.len()).max(batches.len());
        let batches: Vec<_> = batches.iter().collect();
        Ok(Self {
            schema,
            width,
            batches: places.chunks(size).map(|it| interleave(&batches, it)).collect::<Result<_, _>>()?,
        })
    }

    /// Undoes [`beside`]: each batch as its keys and its values.
    pub(crate) fn apart(&self) -> Result<Vec<(RecordBatch, RecordBatch)>, Error> {
        let apart = |batch: &RecordBatch| {
            let keys = batch.project(&(0..self.width).collect::<Vec<_>>())?;
            let own_name = |field: &Arc<Field>| match field.name().strip_prefix(CLASH_PREFIX) {
                Some(name) if keys.column_by_name(name).is_some() => Field::clone(field).with_name(name),
                _ => Field::clone(field),
            };
            let fields: Vec<_> = batch.schema_ref().fields()[self.width..].iter().map(own_name).collect();
            let (schema, columns) = (datatypes::Schema::new(fields), batch.columns()[self.width..].to_vec());
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok((keys, RecordBatch::try_new_with_options(schema.into(), columns, &options)?))
        };
        self.batches.iter().map(apart).collect::<Result<_, _>>().map_err(failure)
    }

    /// Returns how many rows there were.
    pub(crate) fn write(self, name: &str, open: OpenSink, disk: Arc<dyn Disk>) -> Result<u64, Error> {
        let content = Content::State { computation: String::new(), state: name.to_owned() };
        let output = Output { content, place: format!("the output of `{name}`"), open };
        let threads = Threads::start(0)?;
        let writer = Writer::open(
            output,
            Some(self.schema),
            Delivery::Replace,
            disk,
            (threads.pool(), &Arc::default()),
        )?;
        self.batches.iter().try_for_each(|batch| writer.push(batch))?;
        writer.stage(0)?.map_or(Ok(()), |staged| staged.publish())?;
        Ok(writer.report().rows)
    }
}

impl Stage {
    pub(super) fn state_rows(&mut self, name: &str) -> Result<StateRows, Error> {
        let (number, schema) = self.node().state_schema(name)?;
        let mut batches = Vec::new();
        for shard in &mut self.shards {
            for slots in shard.keys.live_slots().chunks(16 * CALL_ROWS) {
                batches.extend(
                    number.map(|number| shard.state_rows(number, slots)).transpose()?.map(|(_, rows)| rows),
                );
            }
        }
        StateRows::sorted(&self.node().key, &schema, batches)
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
