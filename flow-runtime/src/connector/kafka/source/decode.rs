//! Decodes a partition's records into rows, and remembers which record each row came from.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Int64Array, ListArray, RecordBatch, RecordBatchOptions, StructArray,
    TimestampMillisecondArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use flow_core::row::RowError;

#[cfg(feature = "avro")]
use super::avro::{FetchedSchemas, RowRun};
use super::format::{HEADERS, RecordFormat};
use super::topic::TopicPartition;
use crate::connector::input::{BadRow, Decoded, Origin, Partition, Piece, Position};
use crate::connector::kafka::frame;
use crate::connector::kafka::packed::{PackedHeaders, push_pair};
use crate::connector::kafka::queue::{BATCH, KafkaRecord, TOMBSTONE};
use crate::error::{Error, ErrorLocation, RecordNumber};
use crate::format::TableLayout;
use crate::format::json::JsonDecoder;

const NOT_JSON: &str =
    "the value has a schema registry's frame, and is not JSON; for Avro, add `schema_registry=URL`";

/// A run of one partition's records, copied out of librdkafka's buffers.
pub(super) struct RecordBuffer {
    partition: Arc<TopicPartition>,
    /// The offsets that it covers, gaps included.
    offsets: Range<i64>,
    entries: Vec<BufferedRecord>,
    /// This holds the values, and the keys and headers if they are wanted.
    bytes: Vec<u8>,
    wants_keys: bool,
    /// Each record's packed headers, if they are wanted. One that librdkafka cannot parse has `None`.
    headers: Option<Vec<Option<Range<usize>>>>,
    #[cfg(feature = "avro")]
    schemas: Option<FetchedSchemas>,
}

struct BufferedRecord {
    offset: i64,
    /// The record's timestamp is negative if it has none.
    milliseconds: i64,
    /// Where the key starts in the buffer. The value follows it.
    start: usize,
    /// As in Kafka's protocol, a null has a negative length.
    key_length: i32,
    value_length: i32,
}

impl RecordBuffer {
    pub(super) fn new(partition: Arc<TopicPartition>, from: i64) -> Self {
        let format = &partition.shared.decoder;
        let wants =
            |part| matches!(format, RecordFormat::Raw(parts, _) if parts.column_with_name(part).is_some());
        Self {
            offsets: from..from,
            entries: Vec::new(),
            bytes: Vec::new(),
            wants_keys: wants("key"),
            headers: wants(HEADERS).then(Vec::new),
            #[cfg(feature = "avro")]
            schemas: None,
            partition,
        }
    }

    pub(super) fn from(&self) -> i64 {
        self.offsets.start
    }

    pub(super) fn bytes(&self) -> usize {
        // Each record counts for a few bytes more, or a piece of tombstones would never fill.
        self.bytes.len() + self.entries.len() * size_of::<i64>()
    }

    /// Makes room for so many records like this one, up to about `bytes`, since growing copies the buffer.
    pub(super) fn reserve(&mut self, first: &KafkaRecord<'_>, records: usize, bytes: usize) {
        let each = first.value.map_or(0, <[u8]>::len) + size_of::<i64>();
        let records = records.min(bytes / each + BATCH);
        self.bytes.reserve((records * each).min(2 * bytes));
        self.entries.reserve(records);
    }

    #[inline]
    pub(super) fn push(&mut self, record: &KafkaRecord<'_>) {
        let start = self.bytes.len();
        let mut keep = |part: Option<&[u8]>| {
            part.inspect(|part| self.bytes.extend_from_slice(part)).map_or(-1, |part| part.len() as i32)
        };
        let (key_length, value_length) = (keep(record.key.filter(|_| self.wants_keys)), keep(record.value));
        let KafkaRecord { offset, milliseconds, .. } = *record;
        self.entries.push(BufferedRecord { offset, milliseconds, start, key_length, value_length });
        if let Some(all) = &mut self.headers {
            let start = self.bytes.len();
            all.push(record.headers().map(|headers| {
                headers.for_each(|(name, value)| push_pair(Some(name), value, &mut self.bytes));
                start..self.bytes.len()
            }));
        }
    }

    /// Whether the schemas of its values are at hand. If not, the partition is said to have grown once they are.
    pub(super) fn has_schemas(&mut self) -> Result<bool, Error> {
        #[cfg(feature = "avro")]
        if let RecordFormat::Avro(format) = &self.partition.shared.decoder {
            if self.schemas.is_none() {
                let (changes, number) = (self.partition.shared.changes.clone(), self.partition.number);
                let fetched =
                    format.fetch(self.values(), move || changes.push(|it| it.grown.extend([number])));
                self.schemas = Some(fetched.map_err(|error| self.partition.failure(error))?);
            }
            return Ok(self.schemas.as_ref().is_some_and(|schemas| schemas.get().is_some()));
        }
        Ok(true)
    }

    pub(super) fn into_piece(mut self, next: i64) -> Box<dyn Piece> {
        self.offsets.end = next;
        // The columns are inferred here, in reading order, so that they do not depend on the threads.
        if let RecordFormat::Json(wanted, decoder) = &self.partition.shared.decoder
            && (wanted.schema.is_some() || self.entries.iter().any(|entry| entry.value().is_some()))
        {
            decoder.get_or_init(|| JsonDecoder::new(wanted, self.json_values()));
        }
        Box::new(self)
    }

    fn part(&self, range: Option<Range<usize>>) -> Option<&[u8]> {
        range.map(|range| &self.bytes[range])
    }

    fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.iter().map(|entry| self.part(entry.value()).unwrap_or_default())
    }

    fn json_values(&self) -> impl Iterator<Item = &[u8]> {
        self.values().map(|value| frame::split(value).map_or(value, |(_, body)| body))
    }

    fn locate(&self, record: usize) -> ErrorLocation {
        ErrorLocation::new(&self.partition.name(), RecordNumber::Offset(self.entries[record].offset))
    }

    /// The next offset to read, once that many records are behind.
    fn offset_after(&self, records: usize) -> i64 {
        match records {
            _ if records == self.entries.len() => self.offsets.end,
            0 => self.offsets.start,
            _ => self.entries[records - 1].offset + 1,
        }
    }

    /// `rows` are the records of the batch, and `bad` the rest of those in `range`.
    fn decoded(
        self: &Arc<Self>,
        batch: RecordBatch,
        range: Range<usize>,
        rows: Vec<u32>,
        bad: Vec<(usize, RowError)>,
    ) -> Decoded {
        let reject = |(record, reason): (usize, RowError)| {
            let before_row = rows.partition_point(|&row| (row as usize) < record);
            let raw = self.part(self.entries[record].value()).unwrap_or_default().to_vec();
            BadRow::new(before_row, self.locate(record), &reason, raw)
        };
        let rejects = bad.into_iter().map(reject).collect();
        Decoded { batch, rejects, origin: Arc::new(KafkaOrigin { records: self.clone(), range, rows }) }
    }

    fn decode_json(self: &Arc<Self>, decoder: &JsonDecoder) -> Vec<Decoded> {
        let mut start = 0;
        let runs = decoder.decode_values(self.json_values()).into_iter().map(|parsed| {
            let bad = parsed.bad_records.into_iter().map(|bad| {
                match self.part(self.entries[bad.span.start].value()).map(frame::split) {
                    Some(Some((_, body))) if !body.trim_ascii_start().starts_with(b"{") => {
                        (bad.span.start, RowError::new(NOT_JSON))
                    }
                    Some(_) => (bad.span.start, bad.reason),
                    None => (bad.span.start, RowError::new(TOMBSTONE)),
                }
            });
            let (range, rows) = (start..parsed.end, parsed.spans.iter().map(|span| span.start).collect());
            start = parsed.end;
            self.decoded(parsed.batch, range, rows, bad.collect())
        });
        runs.collect()
    }

    /// A list of names and values for each record.
    fn header_column(&self, pair: &FieldRef) -> ListArray {
        let DataType::Struct(parts) = pair.data_type() else { unreachable!("a header is a pair") };
        let all = || self.headers.iter().flatten();
        let pairs = || all().map(|range| PackedHeaders(self.part(range.clone()).unwrap_or_default()).iter());
        let (names, values): (Vec<_>, Vec<_>) = pairs().flatten().unzip();
        let columns = [BinaryArray::from_vec(names), BinaryArray::from_opt_vec(values)];
        let items = StructArray::new(parts.clone(), columns.map(|column| Arc::new(column) as _).into(), None);
        let offsets = OffsetBuffer::from_lengths(pairs().map(Iterator::count));
        ListArray::new(pair.clone(), offsets, Arc::new(items), Some(all().map(Option::is_some).collect()))
    }

    fn decode_raw(self: &Arc<Self>, parts: &SchemaRef, layout: &TableLayout) -> Result<Decoded, String> {
        let (entries, count) = (|| self.entries.iter(), self.entries.len());
        let columns = parts.fields().iter().map(|field| -> ArrayRef {
            match field.name().as_str() {
                HEADERS if let DataType::List(pair) = field.data_type() => Arc::new(self.header_column(pair)),
                "data" => Arc::new(BinaryArray::from_iter(entries().map(|entry| self.part(entry.value())))),
                "key" => Arc::new(BinaryArray::from_iter(entries().map(|entry| self.part(entry.key())))),
                "partition" => Arc::new(Int64Array::from_value(self.partition.number.into(), count)),
                "offset" => Arc::new(Int64Array::from_iter_values(entries().map(|entry| entry.offset))),
                "sub_offset" => Arc::new(Int64Array::from_value(0, count)),
                "timestamp" if field.data_type().is_temporal() => {
                    let times =
                        TimestampMillisecondArray::from_iter(entries().map(BufferedRecord::timestamp));
                    Arc::new(times.with_data_type(field.data_type().clone()))
                }
                "timestamp" => Arc::new(Int64Array::from_iter(entries().map(BufferedRecord::seconds))),
                _ => new_null_array(field.data_type(), count),
            }
        });
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let batch = RecordBatch::try_new_with_options(parts.clone(), columns.collect(), &options);
        let mut converted = layout.rows(&batch.map_err(|error| error.to_string())?)?;
        let is_good =
            |record: &u32| converted.bad.binary_search_by_key(&(*record as usize), |bad| bad.0).is_err();
        let rows: Vec<_> = (0..count as u32).filter(is_good).take(converted.batch.num_rows()).collect();
        for (_, reason) in
            converted.bad.iter_mut().filter(|(record, _)| self.entries[*record].value().is_none())
        {
            *reason = RowError::new(format!("the record is a tombstone: {}", reason.without_row()));
        }
        Ok(self.decoded(converted.batch, 0..rows.len() + converted.bad.len(), rows, converted.bad))
    }
}

impl BufferedRecord {
    fn key(&self) -> Option<Range<usize>> {
        Some(self.start..self.start + usize::try_from(self.key_length).ok()?)
    }

    fn value(&self) -> Option<Range<usize>> {
        let start = self.key().map_or(self.start, |key| key.end);
        Some(start..start + usize::try_from(self.value_length).ok()?)
    }

    fn timestamp(&self) -> Option<i64> {
        (self.milliseconds >= 0).then_some(self.milliseconds)
    }

    fn seconds(&self) -> Option<i64> {
        self.timestamp().map(|milliseconds| milliseconds / 1000)
    }
}

impl Piece for RecordBuffer {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let records: Arc<Self> = self.into();
        let decoded = match &records.partition.shared.decoder {
            RecordFormat::Raw(parts, layout) => {
                records.decode_raw(parts, layout).map(|decoded| vec![decoded])
            }
            #[cfg(feature = "avro")]
            RecordFormat::Avro(format) => {
                let schemas = records.schemas.as_deref().and_then(std::sync::OnceLock::get);
                let schemas = schemas.expect("a piece is made when it has its schemas").as_ref();
                let schemas = schemas.map_err(|reason| records.partition.failure(reason))?;
                let values = records.entries.iter().map(|entry| records.part(entry.value()));
                let decoded = |run: RowRun| records.decoded(run.batch, run.records, run.rows, run.bad);
                format.decode(schemas, values).map(|runs| runs.into_iter().map(decoded).collect())
            }
            RecordFormat::Json(wanted, decoder) => match decoder.get() {
                Some(decoder) => {
                    decoder.as_ref().map(|decoder| records.decode_json(decoder)).map_err(String::clone)
                }
                // No record has had a value yet.
                None => JsonDecoder::new(wanted, []).map(|decoder| records.decode_json(&decoder)),
            },
        };
        let location =
            ErrorLocation::new(&records.partition.name(), RecordNumber::FromOffset(records.offsets.start));
        decoded.map_err(|reason| Error::Data { location, reason })
    }
}

/// The records behind one batch.
struct KafkaOrigin {
    records: Arc<RecordBuffer>,
    range: Range<usize>,
    /// The record of each row.
    rows: Vec<u32>,
}

impl KafkaOrigin {
    fn entry(&self, row: usize) -> &BufferedRecord {
        &self.records.entries[self.rows[row] as usize]
    }
}

impl Origin for KafkaOrigin {
    fn locate(&self, row: usize) -> ErrorLocation {
        self.records.locate(self.rows[row] as usize)
    }

    fn raw(&self, row: usize) -> Option<Vec<u8>> {
        self.records.part(self.entry(row).value()).map(<[u8]>::to_vec)
    }

    fn position_after(&self, rows: usize) -> Position {
        let behind = rows.checked_sub(1).map_or(self.range.start, |last| self.rows[last] as usize + 1);
        self.records.partition.position(self.records.offset_after(behind))
    }

    fn end(&self) -> Position {
        self.records.partition.position(self.records.offset_after(self.range.end))
    }

    fn offset(&self, row: usize) -> Option<u64> {
        self.entry(row).offset.try_into().ok()
    }

    fn keeps_write_times(&self) -> bool {
        true
    }

    fn write_time(&self, row: usize) -> Option<u64> {
        self.entry(row).seconds().map(i64::cast_unsigned)
    }

    fn weight(&self) -> u64 {
        (self.records.offset_after(self.range.end) - self.records.partition.earliest).max(0) as u64
    }
}
