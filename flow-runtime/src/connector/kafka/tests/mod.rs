//! The source and the sinks against librdkafka's mock cluster.

#[cfg(feature = "kafka-tls")]
mod exit;
mod headers;
#[cfg(feature = "avro")]
mod registry;
mod sink;
mod source;
mod spool;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use flow_core::schema::{Column, ColumnType, Schema};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr as Wire};
use rdkafka::{ClientConfig, Message, Offset};
use serde_json::json;

use super::client::{first_contact, offset_list};
use super::options::DEFAULT_MARKER_TOPIC;
use super::{Topic, open_sink, open_source};
use crate::connector::input::{
    Change, Decoded, InputConnector, InputContext, Mode, Partition, Position, Read, Reader,
};
use crate::connector::output::{Delivery, OutputConnector, OutputContext, Staged};
use crate::disk::RealDisk;
use crate::error::Error;

const PATIENCE: Duration = Duration::from_secs(60);

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(started.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, Error>, expected: &str) {
    let message = outcome.err().expect("it should fail").to_string();
    assert!(message.contains(expected), "{message}");
}

/// One broker with the topic `rows`.
struct TestCluster {
    mock: MockCluster<'static, DefaultProducerContext>,
}

impl TestCluster {
    fn new(partitions: i32) -> Self {
        crate::cli::spell_settings_as_flags();
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("rows", partitions, 1).unwrap();
        mock.create_topic(DEFAULT_MARKER_TOPIC, 1, 1).unwrap();
        Self { mock }
    }

    fn topic(&self, query: &str) -> Topic {
        let mut topic =
            Topic::from_url(&format!("kafka://{}/rows?{query}", self.mock.bootstrap_servers())).unwrap();
        topic.parameters.entry("metadata_timeout".to_owned()).or_insert_with(|| "30s".to_owned());
        topic
    }

    fn config(&self, extra: &[(&str, &str)]) -> ClientConfig {
        let mut config: ClientConfig =
            extra.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        config.set("bootstrap.servers", self.mock.bootstrap_servers());
        config
    }

    fn send<'a>(&self, extra: &[(&str, &str)], records: impl IntoIterator<Item = BaseRecord<'a, str, str>>) {
        let producer: BaseProducer = self.config(extra).create().unwrap();
        let is_transactional = extra.iter().any(|(key, _)| *key == "transactional.id");
        if is_transactional {
            producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
        }
        records.into_iter().for_each(|record| producer.send(record).map_err(|(error, _)| error).unwrap());
        producer.flush(PATIENCE).unwrap();
        if is_transactional {
            producer.commit_transaction(PATIENCE).unwrap();
        }
    }

    fn send_numbers(&self, extra: &[(&str, &str)], partition: i32, numbers: impl IntoIterator<Item = i64>) {
        let values: Vec<_> = numbers.into_iter().map(|number| json!({"n": number}).to_string()).collect();
        self.send(
            extra,
            values.iter().map(|value| BaseRecord::to("rows").partition(partition).payload(&**value)),
        );
    }

    /// The mock keeps 5 MB of a partition.
    fn expire_partition_0(&self) {
        let value = json!({"n": -1, "padding": "x".repeat(500_000)}).to_string();
        self.send(&[], (0..12).map(|_| BaseRecord::to("rows").partition(0).payload(&*value)));
    }

    /// `key=value` of each record in partition 0.
    fn written(&self) -> Vec<String> {
        let settings = [("group.id", "test"), ("enable.partition.eof", "true"), ("fetch.wait.max.ms", "5")];
        let consumer: BaseConsumer = self.config(&settings).create().unwrap();
        consumer.assign(&offset_list("rows", [(0, Offset::Offset(0))]).unwrap()).unwrap();
        let text = |part: Option<&[u8]>| part.map_or("null".into(), String::from_utf8_lossy).into_owned();
        let next = || match consumer.poll(PATIENCE).unwrap() {
            Err(KafkaError::PartitionEOF(_)) => None,
            record => record
                .map(|record| Some(format!("{}={}", text(record.key()), text(record.payload()))))
                .unwrap(),
        };
        std::iter::from_fn(next).collect()
    }
}

fn schema(columns: &[(&str, ColumnType)]) -> Schema {
    Schema::new(columns.iter().map(|(name, ty)| Column::new(*name, ty.clone())).collect())
}

fn optional(ty: ColumnType) -> ColumnType {
    ColumnType::Optional(Box::new(ty))
}

fn context(mode: Mode, resumed: &[(String, Position)]) -> InputContext {
    InputContext {
        run: Default::default(),
        name: "input".to_owned(),
        schema: Some(schema(&[("n", ColumnType::Int64)])),
        mode,
        keep_going: true,
        durable: true,
        resumed: resumed.iter().map(|(id, position)| (id.clone(), position.clone().into())).collect(),
        waker: Waker::noop().clone(),
    }
}

/// Reads a source as the engine would, by partition id.
struct TestInput {
    partitions: BTreeMap<String, OpenPartition>,
    source: Box<dyn InputConnector>,
}

struct OpenPartition {
    partition: Arc<dyn Partition>,
    reader: Box<dyn Reader>,
    position: Position,
}

impl TestInput {
    fn open(topic: &Topic, context: &InputContext) -> Result<Self, Error> {
        Self::of(open_source(topic, context)?)
    }

    fn of(source: Box<dyn InputConnector>) -> Result<Self, Error> {
        let mut input = Self { source, partitions: BTreeMap::new() };
        input.hear().map(|_| input)
    }

    /// Returns the ids of those that grew.
    fn hear(&mut self) -> Result<Vec<String>, Error> {
        let mut grown = Vec::new();
        for change in self.source.changes()? {
            match change {
                Change::Added(partition) => {
                    let position = partition.start().unwrap();
                    let reader = partition.open(Some(&position))?;
                    self.partitions
                        .insert(partition.id().to_owned(), OpenPartition { partition, reader, position });
                }
                Change::Grew(id) | Change::Gone(id) => grown.push(id),
            }
        }
        Ok(grown)
    }

    fn partition(&mut self, number: usize) -> &mut OpenPartition {
        self.partitions.values_mut().nth(number).unwrap()
    }

    fn numbers(&mut self) -> Vec<Vec<i64>> {
        self.partitions.values_mut().map(|open| numbers(&open.drain().unwrap())).collect()
    }

    fn positions(&self) -> Vec<(String, Position)> {
        self.partitions.iter().map(|(id, open)| (id.clone(), open.position.clone())).collect()
    }
}

impl OpenPartition {
    /// All up to the end, or until it has caught up.
    fn drain(&mut self) -> Result<Vec<Decoded>, Error> {
        let mut all = Vec::new();
        loop {
            let read = eventually(|| {
                Some(self.reader.read(1 << 20)).filter(|read| !matches!(read, Ok(Read::Pending)))
            });
            let Read::Piece(piece) = read? else { return Ok(all) };
            all.extend(piece.decode()?);
            self.position = all.last().unwrap().origin.end();
        }
    }
}

fn numbers(decoded: &[Decoded]) -> Vec<i64> {
    decoded.iter().flat_map(|it| it.batch["n"].as_primitive::<Int64Type>().values().to_vec()).collect()
}

const TRANSACTIONAL: &[(&str, &str)] = &[("transactional.id", "test")];

fn output_schema() -> Schema {
    schema(&[("n", ColumnType::Int64), ("text", optional(ColumnType::Utf8))])
}

fn output(topic: &Topic, delivery: Delivery) -> Result<Box<dyn OutputConnector>, Error> {
    open_sink(
        topic,
        &OutputContext {
            run: Default::default(),
            name: "out".to_owned(),
            schema: output_schema(),
            delivery,
            disk: Arc::new(RealDisk),
        },
    )
}

fn resumed(
    topic: &Topic,
    checkpoint: u64,
    receipt: Option<&[u8]>,
) -> Result<Box<dyn OutputConnector>, Error> {
    let mut sink = output(topic, Delivery::Durable { owner: "owner".to_owned(), checkpoint })?;
    sink.recover(receipt).map(|()| sink)
}

fn write(sink: &mut dyn OutputConnector, n: u64, text: Option<&str>) -> Result<(), Error> {
    let (n, text) = (Int64Array::from(vec![n as i64]), StringArray::from(vec![text]));
    let batch =
        RecordBatch::try_new(output_schema().to_stored_arrow(), vec![Arc::new(n), Arc::new(text)]).unwrap();
    sink.write(sink.encoder().encode(&[batch])?)
}

/// Stages one row, whose `n` is the checkpoint.
fn stage(
    sink: &mut dyn OutputConnector,
    checkpoint: u64,
    text: Option<&str>,
) -> Result<Box<dyn Staged>, Error> {
    write(sink, checkpoint, text)?;
    Ok(sink.stage(checkpoint)?.unwrap())
}
