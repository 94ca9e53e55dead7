//! Rows as records. The value is a JSON object, an Avro value or one column's bytes; other columns may give the key,
//! the headers and the timestamp.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use flow_core::names::list;
use flow_core::schema::{Column, ColumnType, Schema};

#[cfg(feature = "avro")]
use super::subject::Subject;
use crate::connector::kafka::client::OutageStatus;
use crate::connector::kafka::packed::{PackedHeaders, RecordPart, push_pair};
pub(super) use crate::connector::kafka::packed::{PackedRecord, PackedRecords};
use crate::connector::kafka::topic::Topic;
use crate::connector::output::{BatchSizeHint, Encoded, Encoder, OutputContext};
use crate::error::Error;
use crate::format::json::print::JsonPrinter;

pub(super) struct RecordEncoder {
    topic: Topic,
    key: Option<usize>,
    headers: Option<usize>,
    timestamp: Option<usize>,
    /// The timestamp is then the column that the engine adds.
    takes_event_times: bool,
    /// The columns of a whole row's value, which are all but the headers.
    in_value: Vec<usize>,
    value: ValueFormat,
}

enum ValueFormat {
    Column(usize),
    Json(JsonPrinter),
    #[cfg(feature = "avro")]
    Avro(Box<Subject>),
}

impl RecordEncoder {
    /// `outage` shows that the schema registry is down.
    #[cfg_attr(not(feature = "avro"), expect(unused_variables))]
    pub(super) fn new(
        topic: &Topic,
        context: &OutputContext,
        outage: &Arc<OutageStatus>,
    ) -> Result<Self, Error> {
        let OutputContext { name, schema, .. } = context;
        let find = |parameter: &str, column: Option<&str>, expected: &str, fits: fn(&Column) -> bool| {
            let Some(column) = column else { return Ok(None) };
            match schema.position(column) {
                Some(index) if fits(&schema.columns[index]) => Ok(Some(index)),
                Some(index) => Err(format!(
                    "`{parameter}` needs {expected}, and `{column}` is {}",
                    schema.columns[index].ty
                )),
                None => {
                    let columns = list(schema.columns.iter().map(|column| &column.name));
                    Err(format!("`{parameter}` is `{column}`, but `{name}` has only {columns}"))
                }
            }
            .map_err(|reason| topic.usage_error(reason))
        };
        let named = |parameter, expected, fits| find(parameter, topic.text(parameter), expected, fits);
        let headers = named("headers_column", "a map of strings, or a list of pairs of them", holds_headers)?;
        let timestamp = named("timestamp_column", "a `Timestamp` or a `UnixTime`", holds_times)?;
        let takes_event_times = topic.flag("use_event_time")? == Some(true);
        if takes_event_times && timestamp.is_some() {
            return Err(
                topic.usage_error("a record has one time: remove `timestamp_column` or `use_event_time`")
            );
        }

        let format = topic.format(&["json", "avro"])?;
        let by_default = Some("data")
            .filter(|column| topic.declared && format.is_none() && schema.column(column).is_some());
        let payload = topic.text("payload_column").or(by_default);
        if topic.declared && payload.is_none() {
            let format = if format == Some("avro") { "Avro" } else { "JSON objects" };
            tracing::warn!("{topic}: rows are written as {format}; a cluster needs a `payload_column`");
        }
        let in_value: Vec<_> = (0..schema.columns.len()).filter(|&index| Some(index) != headers).collect();
        let row = Schema::new(in_value.iter().map(|&index| schema.columns[index].clone()).collect());
        let value = match (find("payload_column", payload, BYTES, holds_bytes)?, format) {
            (Some(index), None) => ValueFormat::Column(index),
            (Some(_), Some(_)) => {
                return Err(topic.usage_error(
                    "a `payload_column` is written as it is: remove it, or `format` and `schema_registry`",
                ));
            }
            #[cfg(feature = "avro")]
            (None, Some("avro")) => ValueFormat::Avro(Box::new(Subject::new(topic, &row, outage)?)),
            (None, _) if topic.text("schema_registry").is_some() => {
                return Err(
                    topic.usage_error("only Avro is written with a `schema_registry`; remove it or `format`")
                );
            }
            (None, _) => ValueFormat::Json(JsonPrinter::new(&row)),
        };
        Ok(Self {
            topic: topic.clone(),
            key: named("key_column", BYTES, holds_bytes)?,
            headers,
            timestamp: timestamp.or(takes_event_times.then_some(schema.columns.len())),
            takes_event_times,
            in_value,
            value,
        })
    }

    fn pack(&self, batch: &RecordBatch, packed: &mut PackedRecords) -> Result<(), String> {
        let column = |index: Option<usize>| index.map(|index| batch.column(index));
        let keys = column(self.key).map(as_bytes).transpose()?;
        let times = column(self.timestamp).map(as_milliseconds).transpose()?;
        let headers = column(self.headers).map(HeaderColumn::new).transpose()?;
        let (mut packed_headers, mut value) = (Vec::new(), Vec::new());
        let mut push = |row: usize, value: RecordPart<'_>| {
            packed.push(PackedRecord {
                key: keys.as_ref().and_then(|keys| cell(keys, row)),
                value,
                milliseconds: times
                    .as_ref()
                    .filter(|times| times.is_valid(row))
                    .map(|times| times.value(row)),
                headers: headers.as_ref().map(|all| all.pack(row, &mut packed_headers)).unwrap_or_default(),
            });
        };
        let rows = batch.project(&self.in_value).map_err(|error| error.to_string())?;
        match &self.value {
            &ValueFormat::Column(index) => {
                as_bytes(batch.column(index))?.iter().enumerate().for_each(|(row, value)| push(row, value));
            }
            ValueFormat::Json(printer) => {
                let objects = printer.rows(&rows)?;
                for row in 0..rows.num_rows() {
                    value.clear();
                    objects.write(row, &mut value);
                    push(row, Some(&value));
                }
            }
            #[cfg(feature = "avro")]
            ValueFormat::Avro(subject) => {
                let (bodies, frame) = (subject.encoder.encode(&rows)?, subject.frame()?);
                for (row, ends) in bodies.offsets().windows(2).enumerate() {
                    value.clear();
                    value.extend(frame);
                    value.extend_from_slice(&bodies.bytes()[ends[0]..ends[1]]);
                    push(row, Some(&value));
                }
            }
        }
        Ok(())
    }
}

impl Encoder for RecordEncoder {
    fn batch_size(&self) -> BatchSizeHint {
        // So few records are still in the cache when they are checked and spooled.
        BatchSizeHint { rows: 8 << 10, bytes: 128 << 10 }
    }

    fn takes_event_times(&self) -> bool {
        self.takes_event_times
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error> {
        let mut packed = PackedRecords::default();
        let outcome = batches.iter().try_for_each(|batch| self.pack(batch, &mut packed));
        outcome.map_err(|reason| self.topic.failure(format!("cannot encode rows: {reason}")))?;
        Ok(Box::new(packed))
    }
}

const BYTES: &str = "a string or an integer";

fn holds_bytes(column: &Column) -> bool {
    let field = column.to_stored_field();
    matches!(field.data_type(), DataType::Utf8 | DataType::Binary) || field.data_type().is_integer()
}

fn holds_times(column: &Column) -> bool {
    let field = column.to_stored_field();
    matches!(field.data_type(), DataType::Timestamp(..))
        || (column.unix_time && field.data_type().is_integer())
}

fn holds_headers(column: &Column) -> bool {
    let is_header = |name: &ColumnType, value: &ColumnType| {
        let is_text = *name == ColumnType::Utf8 || (*name == ColumnType::String && column.text);
        is_text && holds_bytes(&Column::new("", value.clone()))
    };
    match column.ty.required() {
        ColumnType::Dict(name, value) => is_header(name, value),
        ColumnType::List(item) => {
            matches!(&**item, ColumnType::Tuple(pair) if pair.len() == 2 && is_header(&pair[0], &pair[1]))
        }
        _ => false,
    }
}

fn cell(column: &BinaryArray, row: usize) -> RecordPart<'_> {
    column.is_valid(row).then(|| column.value(row))
}

/// An integer is written in decimal.
fn as_bytes(column: &ArrayRef) -> Result<BinaryArray, String> {
    let bytes = match column.data_type().is_integer() {
        true => cast(column, &DataType::Utf8).and_then(|text| cast(&text, &DataType::Binary)),
        false => cast(column, &DataType::Binary),
    };
    Ok(bytes.map_err(|error| error.to_string())?.as_binary().clone())
}

/// An integer counts seconds.
fn as_milliseconds(column: &ArrayRef) -> Result<Int64Array, String> {
    let convert = |ticks: i64| match column.data_type() {
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(ticks / 1000),
        DataType::Timestamp(..) => Some(ticks),
        _ => ticks.checked_mul(1000),
    };
    let ticks = cast(column, &DataType::Int64).map_err(|error| error.to_string())?;
    // librdkafka takes 0 for the present, and Kafka has no earlier time.
    let times = ticks.as_primitive::<Int64Type>().unary_opt(|ticks| convert(ticks).filter(|&time| time > 0));
    match times.null_count() == column.null_count() {
        true => Ok(times),
        false => {
            Err("a record's timestamp must be after the start of 1970; a null stands for the present"
                .to_owned())
        }
    }
}

/// A column of maps, or of lists of pairs.
struct HeaderColumn<'a> {
    column: &'a ArrayRef,
    offsets: &'a OffsetBuffer<i32>,
    names: BinaryArray,
    values: BinaryArray,
}

impl<'a> HeaderColumn<'a> {
    fn new(column: &'a ArrayRef) -> Result<Self, String> {
        let (offsets, pairs) = match column.as_map_opt() {
            Some(maps) => (maps.offsets(), maps.entries()),
            None => (column.as_list::<i32>().offsets(), column.as_list::<i32>().values().as_struct()),
        };
        Ok(Self { column, offsets, names: as_bytes(pairs.column(0))?, values: as_bytes(pairs.column(1))? })
    }

    fn pack<'b>(&self, row: usize, buffer: &'b mut Vec<u8>) -> PackedHeaders<'b> {
        buffer.clear();
        if self.column.is_valid(row) {
            for pair in self.offsets[row] as usize..self.offsets[row + 1] as usize {
                push_pair(Some(self.names.value(pair)), cell(&self.values, pair), buffer);
            }
        }
        PackedHeaders(buffer)
    }
}
