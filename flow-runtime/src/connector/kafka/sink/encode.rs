//! Rows as records: a JSON object or one column's bytes, with another column as the key.

use arrow::array::{Array, AsArray, BinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use flow_core::names::list;

use crate::connector::kafka::topic::Topic;
use crate::connector::sink::{BatchSizeHint, Encoded, Encoder, SinkContext};
use crate::error::Error;
use crate::format::json::print::JsonPrinter;

/// Records in one buffer, as checkpoints hold them: a key and then a value, each after its length in four
/// little-endian bytes. The largest length stands for null.
#[derive(Default)]
pub(super) struct PackedRecords(Vec<u8>);

type RecordPart<'a> = Option<&'a [u8]>;

const NULL: u32 = u32::MAX;

impl PackedRecords {
    pub(super) fn of(encoded: Encoded) -> Self {
        *encoded.downcast().expect("a sink is given what its own encoder made")
    }

    /// Gives `None` unless the bytes are whole records.
    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        while !rest.is_empty() {
            take_part(&mut rest).and(take_part(&mut rest))?;
        }
        Some(Self(bytes.to_vec()))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub(super) fn push(&mut self, key: RecordPart<'_>, value: RecordPart<'_>) {
        for part in [key, value] {
            self.0.extend(part.map_or(NULL, |part| part.len() as u32).to_le_bytes());
            self.0.extend_from_slice(part.unwrap_or_default());
        }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = (RecordPart<'_>, RecordPart<'_>)> {
        let mut rest = self.as_bytes();
        std::iter::from_fn(move || take_part(&mut rest).zip(take_part(&mut rest)))
    }
}

fn take_part<'a>(rest: &mut &'a [u8]) -> Option<RecordPart<'a>> {
    match u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) {
        NULL => Some(None),
        length => rest.split_off(..length as usize).map(Some),
    }
}

pub(super) struct RecordEncoder {
    key: Option<usize>,
    /// Without a payload column, the value is the whole row.
    payload: Option<usize>,
    printer: JsonPrinter,
}

impl RecordEncoder {
    pub(super) fn new(topic: &Topic, SinkContext { name, schema, .. }: &SinkContext) -> Result<Self, Error> {
        let stored = schema.to_stored_arrow();
        let find = |parameter: &str, column: &str| {
            let Some(index) = schema.position(column) else {
                let columns = list(schema.columns.iter().map(|column| &column.name));
                return Err(topic
                    .usage_error(format!("`{parameter}` is `{column}`, but `{name}` has only {columns}")));
            };
            match stored.field(index).data_type() {
                ty if matches!(ty, DataType::Utf8 | DataType::Binary) || ty.is_integer() => Ok(index),
                _ => Err(topic.usage_error(format!(
                    "`{parameter}` needs a string or an integer, and `{column}` is {}",
                    schema.columns[index].ty
                ))),
            }
        };
        let by_default = Some("data").filter(|column| topic.declared && schema.column(column).is_some());
        let payload = topic.text("payload_column").or(by_default);
        if topic.declared && payload.is_none() {
            tracing::warn!("{topic}: rows are written as JSON objects; a cluster needs a `payload_column`");
        }
        Ok(Self {
            key: topic.text("key_column").map(|column| find("key_column", column)).transpose()?,
            payload: payload.map(|column| find("payload_column", column)).transpose()?,
            printer: JsonPrinter::new(schema),
        })
    }

    fn pack(&self, batch: &RecordBatch, packed: &mut PackedRecords) -> Result<(), String> {
        let bytes_at = |index: Option<usize>| index.map(|index| as_bytes(batch.column(index))).transpose();
        let (keys, payloads) = (bytes_at(self.key)?, bytes_at(self.payload)?);
        let (objects, mut object) = (self.printer.rows(batch)?, Vec::new());
        for row in 0..batch.num_rows() {
            let value = match &payloads {
                Some(payloads) => cell(payloads, row),
                None => {
                    object.clear();
                    objects.write(row, &mut object);
                    Some(&object[..])
                }
            };
            packed.push(keys.as_ref().and_then(|keys| cell(keys, row)), value);
        }
        Ok(())
    }
}

fn cell(column: &BinaryArray, row: usize) -> RecordPart<'_> {
    column.is_valid(row).then(|| column.value(row))
}

/// An integer is written in decimal.
fn as_bytes(column: &dyn Array) -> Result<BinaryArray, String> {
    let bytes = match column.data_type().is_integer() {
        true => cast(column, &DataType::Utf8).and_then(|text| cast(&text, &DataType::Binary)),
        false => cast(column, &DataType::Binary),
    };
    Ok(bytes.map_err(|error| error.to_string())?.as_binary().clone())
}

impl Encoder for RecordEncoder {
    fn batch_size(&self) -> BatchSizeHint {
        BatchSizeHint { rows: 8 << 10, bytes: 512 << 10 }
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Encoded, Error> {
        let mut packed = PackedRecords::default();
        let outcome = batches.iter().try_for_each(|batch| self.pack(batch, &mut packed));
        outcome.map_err(|reason| Error::Failed(format!("cannot encode rows: {reason}")))?;
        Ok(Box::new(packed))
    }
}
