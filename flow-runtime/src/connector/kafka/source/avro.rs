//! Reads Avro values, each with the schema that its frame names.
//!
//! A piece is handed on only when its schemas are at hand. They are fetched on a thread of their own, so that no
//! worker waits for the registry.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use flow_core::row::RowError;

use crate::connector::kafka::client::OutageStatus;
use crate::connector::kafka::frame;
use crate::connector::kafka::queue::TOMBSTONE;
use crate::connector::kafka::registry::{RegisteredSchema, Registry, RegistryError, retry};
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::format::avro::{WriterSchema, decode_values};
use crate::format::{ConvertedRows, ReadRequest};
use crate::system::{lock, spawn};

const NO_FRAME: &str =
    "the value does not start with a zero and a schema's id, as a registry's serializer writes it";

/// Each schema by its id, or why its values are bad rows.
pub(super) type WriterSchemas = BTreeMap<u32, Result<Arc<WriterSchema>, String>>;

/// It is filled once the registry has answered. The error ends the run.
pub(super) type FetchedSchemas = Arc<OnceLock<Result<WriterSchemas, String>>>;

pub(super) struct AvroFormat {
    wanted: ReadRequest,
    registry: Registry,
    pub outage: OutageStatus,
    known: Mutex<WriterSchemas>,
    /// One thread asks at a time, since all partitions miss the same schema at once.
    asking: Mutex<()>,
}

impl AvroFormat {
    pub(super) fn new(topic: &Topic, wanted: ReadRequest) -> Result<Self, Error> {
        let (known, asking) = Default::default();
        Ok(Self { wanted, registry: Registry::new(topic)?, outage: OutageStatus::new(topic), known, asking })
    }

    /// Gets the schemas of these values. If they are not at hand, `notify` tells when they are.
    pub(super) fn fetch<'a>(
        self: &Arc<Self>,
        values: impl Iterator<Item = &'a [u8]>,
        notify: impl Fn() + Send + 'static,
    ) -> Result<FetchedSchemas, Error> {
        let mut ids = BTreeSet::new();
        ids.extend(values.filter_map(|value| Some(frame::split(value)?.0)));
        if let Some(schemas) = ids.iter().map(|&id| Some((id, self.known(id)?))).collect() {
            return Ok(Arc::new(OnceLock::from(Ok(schemas))));
        }
        let fetched = FetchedSchemas::default();
        let (format, awaited) = (self.clone(), Arc::downgrade(&fetched));
        spawn("kafka-schemas", move || {
            let schemas =
                ids.into_iter().map(|id| Ok((id, format.ask(id, || awaited.strong_count() > 0)?))).collect();
            if let Some(fetched) = awaited.upgrade() {
                fetched.get_or_init(|| schemas);
                notify();
            }
        })?;
        Ok(fetched)
    }

    fn known(&self, id: u32) -> Option<Result<Arc<WriterSchema>, String>> {
        lock(&self.known).get(&id).cloned()
    }

    fn ask(
        &self,
        id: u32,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Result<Arc<WriterSchema>, String>, String> {
        let _turn = lock(&self.asking);
        if let Some(schema) = self.known(id) {
            return Ok(schema);
        }
        match retry(&self.outage, is_wanted, || self.registry.schema(id)) {
            Ok(found) => {
                let schema = parse(&found).map_err(|reason| format!("schema {id} cannot be read: {reason}"));
                Ok(lock(&self.known).entry(id).or_insert(schema).clone())
            }
            // This is not remembered, since a later schema may be given that id.
            Err(RegistryError::NotFound(reason)) => Ok(Err(reason)),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Values of one schema are decoded together, however they alternate with others, and then put back in order.
    pub(super) fn decode<'a>(
        &self,
        schemas: &WriterSchemas,
        values: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    ) -> Result<Vec<RowRun>, String> {
        let mut outcomes = Vec::with_capacity(values.len());
        let mut groups = BTreeMap::<u32, (Vec<usize>, Vec<&[u8]>)>::new();
        for (record, value) in values.enumerate() {
            outcomes.push(match value.map(frame::split) {
                Some(Some((id, body))) => {
                    let (records, bodies) = groups.entry(id).or_default();
                    records.push(record);
                    bodies.push(body);
                    Ok((0, 0))
                }
                Some(None) => Err(RowError::new(NO_FRAME)),
                None => Err(RowError::new(TOMBSTONE)),
            });
        }
        let mut batches = Vec::new();
        for (id, (records, bodies)) in groups {
            let decode = |schema: Arc<WriterSchema>| {
                decode_values(&schema, &self.wanted, &bodies)
                    .map_err(|reason| format!("schema {id}: {reason}"))
            };
            match schemas[&id].clone().and_then(decode) {
                Ok(ConvertedRows { batch, bad }) => {
                    bad.into_iter().for_each(|(index, reason)| outcomes[records[index]] = Err(reason));
                    let mut rows = 0..;
                    for &record in &records {
                        if let Ok(pick) = &mut outcomes[record] {
                            *pick = (batches.len(), rows.next().unwrap_or_default());
                        }
                    }
                    batches.push(batch);
                }
                Err(reason) => {
                    records.iter().for_each(|&record| outcomes[record] = Err(RowError::new(&reason)))
                }
            }
        }
        self.in_order(&batches, &outcomes)
    }

    /// Each record's outcome is a batch and a row in it, or the reason why it is bad. A run ends where the columns
    /// change, as they do if one schema lacks a field that has a default.
    fn in_order(
        &self,
        batches: &[RecordBatch],
        outcomes: &[Result<(usize, usize), RowError>],
    ) -> Result<Vec<RowRun>, String> {
        let first_alike =
            |batch: &RecordBatch| batches.iter().position(|other| other.schema() == batch.schema());
        let kinds: Vec<_> = batches.iter().map(first_alike).collect();
        let (mut runs, mut start) = (Vec::new(), 0);
        // A piece of transaction markers has no records, and its one run only moves the position.
        while start < outcomes.len() || runs.is_empty() {
            let (mut picks, mut rows, mut bad) = (Vec::<(usize, usize)>::new(), Vec::new(), Vec::new());
            for (record, outcome) in outcomes.iter().enumerate().skip(start) {
                match outcome {
                    Ok(pick) if picks.first().is_some_and(|first| kinds[first.0] != kinds[pick.0]) => break,
                    Ok(pick) => {
                        picks.push(*pick);
                        rows.push(record as u32);
                    }
                    Err(reason) => bad.push((record, reason.clone())),
                }
            }
            let batch = match picks.first() {
                None => {
                    RecordBatch::new_empty(self.wanted.schema.clone().unwrap_or_default().to_stored_arrow())
                }
                Some(&(batch, row)) if picks.iter().all(|pick| pick.0 == batch) => {
                    batches[batch].slice(row, picks.len())
                }
                Some(&(first, _)) => {
                    // No row is picked from a batch of other columns, so any of this run's can stand in its place.
                    let alike = |(batch, kind)| if kind == &kinds[first] { batch } else { &batches[first] };
                    let batches: Vec<_> = batches.iter().zip(&kinds).map(alike).collect();
                    interleave_record_batch(&batches, &picks).map_err(|error| error.to_string())?
                }
            };
            let records = start..start + rows.len() + bad.len();
            start = records.end;
            runs.push(RowRun { batch, records, rows, bad });
        }
        Ok(runs)
    }
}

/// Consecutive records, decoded.
pub(super) struct RowRun {
    pub batch: RecordBatch,
    pub records: Range<usize>,
    /// The record of each row.
    pub rows: Vec<u32>,
    pub bad: Vec<(usize, RowError)>,
}

fn parse(
    RegisteredSchema { kind, text, references }: &RegisteredSchema,
) -> Result<Arc<WriterSchema>, String> {
    match kind.as_str() {
        "AVRO" => WriterSchema::parse(text, references).map(Arc::new),
        "JSON" => Err("it is a JSON schema; add `format=json`".to_owned()),
        _ => Err(format!("its type is {kind}; read the raw record, and decode it in a source handler")),
    }
}
