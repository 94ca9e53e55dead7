//! The source and the sinks against librdkafka's mock cluster.

mod headers;
#[cfg(feature = "avro")]
mod registry;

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
use super::{Topic, open_sink, open_source, source};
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

#[test]
fn a_finite_run_ends_where_the_topic_did_at_its_first_start() {
    let cluster = TestCluster::new(4);
    cluster.send_numbers(&[("compression.codec", "zstd")], 0, 0..10_000);
    cluster.send_numbers(TRANSACTIONAL, 2, [7, 8]);
    cluster.send_numbers(&[("compression.codec", "gzip")], 3, [9]);
    let mut first = TestInput::open(&cluster.topic(""), &context(Mode::Finite, &[])).unwrap();
    let unread = first.positions();
    (0..2).for_each(|partition| cluster.send_numbers(&[], partition, [-1]));
    let expected = [Vec::from_iter(0..10_000), vec![], vec![7, 8], vec![9]];
    assert_eq!(first.numbers(), expected);
    assert!(matches!(first.partition(1).reader.read(1), Ok(Read::End)));
    let position = &first.partition(2).position;
    assert_eq!([&position["next"], &position["end"]], [3, 3], "past the transaction's marker");
    assert_eq!(first.partition(0).partition.weight(), Some(10_000));

    let resume = |mode, positions: &[_]| {
        TestInput::open(&cluster.topic(""), &context(mode, positions)).unwrap().numbers()
    };
    assert_eq!(resume(Mode::Finite, &unread), expected);
    assert_eq!(resume(Mode::Finite, &unread[..3])[3], [0; 0], "a partition added since");
    assert_eq!(resume(Mode::KeepOpen, &first.positions()), [vec![-1], vec![-1], vec![], vec![]]);
}

#[test]
fn bad_records_are_named_and_each_position_resumes_at_the_next_record() {
    let cluster = TestCluster::new(1);
    let values = [Some(r#"{"n":0}"#), None, Some("{"), Some(r#"{"n":3}"#), Some(r#"{"n":"x"}"#)];
    cluster
        .send(&[], values.map(|payload| BaseRecord { payload, ..BaseRecord::to("rows").timestamp(5_999) }));
    let mut input = TestInput::open(&cluster.topic(""), &context(Mode::Finite, &[])).unwrap();
    let [Decoded { batch, rejects, origin }] = &input.partition(0).drain().unwrap()[..] else {
        panic!("one batch")
    };
    assert_eq!(batch["n"].as_primitive::<Int64Type>().values(), &[0, 3]);
    let places: Vec<_> =
        rejects.iter().map(|reject| (reject.before_row, reject.location.to_string())).collect();
    assert_eq!(
        places,
        [(1, 1), (1, 2), (2, 4)].map(|(row, at)| (row, format!("rows, partition 0, offset {at}")))
    );
    assert!(rejects[0].reason.contains("tombstone") && rejects[2].reason.contains("`n`"));
    assert_eq!(rejects[1].raw, b"{");
    assert_eq!([0, 1, 2].map(|rows| origin.position_after(rows)["next"].clone()), [0, 1, 4]);
    assert_eq!((origin.offset(1), origin.write_time(1), origin.weight()), (Some(3), Some(5), 5));
}

#[test]
fn the_raw_record_is_given_to_a_schema_that_asks_for_it() {
    let cluster = TestCluster::new(2);
    let record = || BaseRecord::to("rows").partition(1).timestamp(7_500);
    cluster
        .send(&[], [record().key("k").payload("plain"), record(), record().payload(r#"{"data":"inner"}"#)]);
    let read = |query: &str, columns: &[(&str, ColumnType)]| {
        let context = InputContext { schema: Some(schema(columns)), ..context(Mode::Finite, &[]) };
        let mut input =
            TestInput::open(&cluster.topic(&format!("partition_filter=[[1;2]]&{query}")), &context).unwrap();
        assert_eq!(input.partitions.len(), 1);
        input.partition(0).drain().unwrap().remove(0)
    };
    let integers = ["offset", "partition", "timestamp"];
    let texts = ["key", "data"].map(|name| (name, optional(ColumnType::Utf8)));
    let all = read("", &[&integers.map(|name| (name, ColumnType::Int64))[..], &texts].concat()).batch;
    let values = |name| all[name].as_primitive::<Int64Type>().values().to_vec();
    assert_eq!(integers.map(values), [[0, 1, 2], [1, 1, 1], [7, 7, 7]]);
    assert_eq!(Vec::from_iter(all["key"].as_string::<i32>()), [Some("k"), None, None]);
    assert_eq!(Vec::from_iter(all["data"].as_string::<i32>())[..2], [Some("plain"), None]);

    let required = read("", &[("data", ColumnType::String)]);
    assert_eq!((required.batch.num_rows(), required.origin.offset(1)), (2, Some(2)));
    assert!(required.rejects[0].reason.contains("tombstone"));
    assert_eq!(
        read("format=json", &[("data", ColumnType::Utf8)]).batch["data"].as_string::<i32>().value(0),
        "inner"
    );
}

#[test]
fn following_takes_in_records_and_partitions_and_waits_out_an_outage() {
    let cluster = TestCluster::new(2);
    cluster.send_numbers(&[], 1, [10]);
    // The mock cannot add a partition, so the first answer leaves one out.
    let topic =
        cluster.topic("update_partition_count_period=50ms&watermark_update_period=50ms&metadata_timeout=5s");
    let mut input = TestInput::of(
        source::open(&topic, &context(Mode::Follow, &[]), |consumer, topic| {
            first_contact(consumer, topic).map(|_| 1)
        })
        .unwrap(),
    )
    .unwrap();
    eventually(|| (input.hear().is_ok() && input.partitions.len() == 2).then_some(()));
    assert_eq!(input.numbers(), [vec![], vec![10]]);

    cluster.mock.broker_down(1).unwrap();
    assert!(eventually(|| input.source.status()).starts_with(&format!("waiting for {topic}")));
    assert!(matches!(input.partition(0).reader.read(1), Ok(Read::Pending)), "out of reach is not idle");
    cluster.mock.broker_up(1).unwrap();
    eventually(|| input.source.status().is_none().then_some(()));

    input.hear().unwrap();
    cluster.send_numbers(TRANSACTIONAL, 0, [1, 2]);
    let (id, mut seen) = (input.partition(0).partition.id().to_owned(), Vec::new());
    eventually(|| {
        if input.hear().unwrap().contains(&id) {
            seen.extend(numbers(&input.partition(0).drain().unwrap()));
        }
        (input.partition(0).position["next"] == 3).then_some(())
    });
    assert_eq!(seen, [1, 2]);
}

#[test]
fn fetch_errors_that_java_retries_are_retried() {
    let cluster = TestCluster::new(1);
    cluster.send_numbers(&[], 0, [7]);
    let errors = [Wire::RD_KAFKA_RESP_ERR_UNKNOWN, Wire::RD_KAFKA_RESP_ERR_INCONSISTENT_TOPIC_ID];
    cluster.mock.request_errors(Api::Fetch, &errors);
    assert_eq!(TestInput::open(&cluster.topic(""), &context(Mode::Finite, &[])).unwrap().numbers(), [[7]]);
}

#[test]
fn lost_offsets_are_an_error_until_a_reset_is_asked_for() {
    let cluster = TestCluster::new(1);
    cluster.send_numbers(&[], 0, [0]);
    let mut source = open_source(&cluster.topic(""), &context(Mode::Follow, &[])).unwrap();
    let Change::Added(partition) = source.changes().unwrap().remove(0) else { panic!("a partition") };
    let (id, position) = (partition.id().to_owned(), partition.start().unwrap());
    cluster.expire_partition_0();
    let reader = partition.open(Some(&position)).unwrap();
    assert_fails(OpenPartition { partition, reader, position }.drain(), "partition 0: offset 0 was deleted");

    for (id, next, expected) in [
        (id.clone(), 0, "were deleted before they were read; add --kafka-reset"),
        (id.clone(), 99, "it ends at 13, before the stored offset 99"),
        (id.replace("/0", "/1"), 0, "partition 1, which is gone"),
        ("kafka:old/rows/0".to_owned(), 5, "set `cluster_name=old`"),
    ] {
        let (mut topic, context) =
            (cluster.topic(""), context(Mode::KeepOpen, &[(id, json!({"next": next}))]));
        assert_fails(TestInput::open(&topic, &context), expected);
        topic.options.reset = true;
        assert!((9..12).contains(&TestInput::open(&topic, &context).unwrap().numbers()[0].len()));
    }
}

#[test]
fn offsets_hold_on_a_copy_of_the_topic_if_its_cluster_is_given_the_old_name() {
    let (old, new) = (TestCluster::new(1), TestCluster::new(1));
    old.send_numbers(&[], 0, 0..2);
    new.send_numbers(&[], 0, 0..4);
    let open = |cluster: &TestCluster, positions: &[_]| {
        TestInput::open(&cluster.topic("cluster_name=main"), &context(Mode::KeepOpen, positions))
    };
    let mut first = open(&old, &[]).unwrap();
    assert_eq!(first.numbers(), [[0, 1]]);
    let mut second = open(&new, &first.positions()).unwrap();
    assert_eq!(second.numbers(), [[2, 3]]);

    let mut of_earlier_topic = second.positions();
    of_earlier_topic[0].1["topic_id"] = json!("earlier");
    assert_fails(open(&new, &of_earlier_topic), "made anew");
}

#[test]
fn a_group_is_told_of_checkpoints_and_is_followed_only_forward_and_on_request() {
    let cluster = TestCluster::new(1);
    cluster.send_numbers(&[], 0, 0..5);
    let mut input = TestInput::open(&cluster.topic("group_id=lag"), &context(Mode::KeepOpen, &[])).unwrap();
    let id = input.partition(0).partition.id().to_owned();
    input.source.committed(&[(id.clone(), json!({"next": 2}))]);
    let member: BaseConsumer = cluster.config(&[("group.id", "lag")]).create().unwrap();
    let at = |offset| offset_list("rows", [(0, offset)]).unwrap();
    let is_told = |offset| {
        let offsets = member.committed_offsets(at(Offset::Invalid), PATIENCE).unwrap();
        (offsets.elements()[0].offset() == Offset::Offset(offset)).then_some(())
    };
    eventually(|| is_told(2));
    for (adopts, stored, first) in [(false, 1, 1), (true, 1, 3), (true, 4, 4)] {
        member.commit(&at(Offset::Offset(3)), CommitMode::Sync).unwrap();
        let topic = cluster.topic(&format!("group_id=lag&use_consumer_group_offset={adopts}"));
        let context = context(Mode::KeepOpen, &[(id.clone(), json!({"next": stored}))]);
        assert_eq!(TestInput::open(&topic, &context).unwrap().numbers()[0][0], first);
        eventually(|| is_told(first));
    }
}

#[test]
fn a_wrong_topic_address_or_login_fails_by_name() {
    let cluster = TestCluster::new(1);
    let check = |topic: Topic, expected: &str| {
        assert_fails(open_source(&topic, &context(Mode::Follow, &[])), expected);
        assert_fails(output(&topic, Delivery::Once), expected);
    };
    check(
        Topic { name: "rowz".to_owned(), ..cluster.topic("") },
        "there is no topic `rowz`; did you mean `rows`?",
    );

    let password = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&password, "hunter2").unwrap();
    let login = format!(
        "security_protocol=SASL_PLAINTEXT&sasl_username=me&sasl_password_file={}",
        password.path().display()
    );
    check(cluster.topic(&login), "cannot log in");

    cluster.mock.topic_error("rows", Wire::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    check(cluster.topic(""), "the brokers refuse the topic `rows`");

    cluster.mock.broker_down(1).unwrap();
    check(
        cluster.topic("metadata_timeout=300ms"),
        &format!("no broker at {}", cluster.mock.bootstrap_servers()),
    );
}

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

/// Stages one row, whose `n` is the checkpoint.
fn stage(
    sink: &mut dyn OutputConnector,
    checkpoint: u64,
    text: Option<&str>,
) -> Result<Box<dyn Staged>, Error> {
    let (n, text) = (Int64Array::from(vec![checkpoint as i64]), StringArray::from(vec![text]));
    let batch =
        RecordBatch::try_new(output_schema().to_stored_arrow(), vec![Arc::new(n), Arc::new(text)]).unwrap();
    sink.write(sink.encoder().encode(&[batch])?)?;
    Ok(sink.stage(checkpoint)?.unwrap())
}

const COLUMNS: &str = "key_column=n&payload_column=text";

#[test]
fn a_record_is_a_json_object_or_one_column() {
    let cluster = TestCluster::new(1);
    for (query, text) in [("", Some("a\"b")), (COLUMNS, Some("a\"b")), (COLUMNS, Some("")), (COLUMNS, None)] {
        stage(&mut *output(&cluster.topic(query), Delivery::Once).unwrap(), 1, text)
            .unwrap()
            .publish()
            .unwrap();
    }
    assert_eq!(cluster.written(), [r#"null={"n":1,"text":"a\"b"}"#, "1=a\"b", "1=", "1=null"]);
    assert_fails(
        output(&cluster.topic("key_column=id"), Delivery::Once),
        "`key_column` is `id`, but `out` has only",
    );
    assert_fails(output(&cluster.topic("delivery_guarantee=exactly_once"), Delivery::Once), "needs --state");
}

#[test]
fn null_keys_are_spread_and_empty_ones_keep_to_one_partition() {
    let partitions_used = |key| {
        let cluster = TestCluster::new(4);
        let topic = cluster.topic("key_column=text&sticky.partitioning.linger.ms=0");
        let mut sink = output(&topic, Delivery::Once).unwrap();
        let staged = Vec::from_iter((0..40).map(|n| stage(&mut *sink, n, key).unwrap()));
        staged.into_iter().for_each(|staged| staged.publish().unwrap());
        let found = TestInput::open(&cluster.topic(""), &context(Mode::Finite, &[])).unwrap().numbers();
        found.iter().filter(|numbers| !numbers.is_empty()).count()
    };
    assert_eq!(partitions_used(Some("")), 1);
    assert!(partitions_used(None) > 1);
}

#[test]
fn recovery_writes_pending_rows_unless_they_were_written() {
    let cluster = TestCluster::new(1);
    let topic = cluster.topic(COLUMNS);
    let receipt = stage(&mut *resumed(&topic, 0, None).unwrap(), 1, Some("a")).unwrap().sync().unwrap();
    assert_eq!(cluster.written(), [""; 0]);
    resumed(&topic, 1, Some(&receipt)).unwrap();
    let mut sink = resumed(&topic, 1, Some(&receipt)).unwrap();
    assert_eq!(cluster.written(), ["1=a"]);
    assert!(sink.stage(2).unwrap().is_none());
    stage(&mut *sink, 3, Some("b")).unwrap().publish().unwrap();
    assert_eq!(cluster.written(), ["1=a", "3=b"]);
    assert_fails(resumed(&topic, 2, None), "an older copy");

    // A cluster without the markers cannot say, and only at least once may guess.
    let other = TestCluster::new(1);
    assert_fails(resumed(&other.topic(COLUMNS), 1, Some(&receipt)), "cannot tell whether");
    resumed(&other.topic("delivery_guarantee=at_least_once"), 1, Some(&receipt)).unwrap();
    assert_eq!(other.written(), ["1=a"]);
}

#[test]
fn a_transaction_that_fails_for_a_passing_reason_is_settled_and_any_other_is_an_error() {
    let cluster = TestCluster::new(1);
    let mut sink = resumed(&cluster.topic(COLUMNS), 0, None).unwrap();
    let faults = [
        (Api::Produce, Wire::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION),
        (Api::Produce, Wire::RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH),
        (Api::AddPartitionsToTxn, Wire::RD_KAFKA_RESP_ERR_PRODUCER_FENCED),
        (Api::EndTxn, Wire::RD_KAFKA_RESP_ERR__TRANSPORT),
        (Api::EndTxn, Wire::RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH),
    ];
    for ((api, error), checkpoint) in faults.into_iter().zip(1..) {
        cluster.mock.request_errors(api, &[error]);
        stage(&mut *sink, checkpoint, Some("a")).unwrap().publish().unwrap();
    }
    assert_eq!(
        (cluster.written(), sink.status()()),
        (Vec::from_iter((1..=5).map(|n| format!("{n}=a"))), None)
    );
    cluster.mock.request_errors(Api::Produce, &[Wire::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    assert_fails(stage(&mut *sink, 6, None).unwrap().publish(), "authorization failed");

    let mut sink = resumed(&cluster.topic(COLUMNS), 5, None).unwrap();
    cluster
        .mock
        .request_errors(Api::AddPartitionsToTxn, &[Wire::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    assert_fails(stage(&mut *sink, 6, None).unwrap().publish(), "needs the ACL");
}

#[test]
fn pending_rows_that_break_no_known_limit_are_set_aside_together_and_only_if_refused() {
    let (cluster, directory) = (TestCluster::new(1), tempfile::tempdir().unwrap());
    let topic = cluster.topic(&format!("{COLUMNS}&set_aside={}", directory.path().display()));
    let receipt = stage(&mut *resumed(&topic, 0, None).unwrap(), 1, Some("a")).unwrap().sync().unwrap();
    let receipt = stage(&mut *resumed(&topic, 1, Some(&receipt)).unwrap(), 2, None).unwrap().sync().unwrap();
    cluster.mock.request_errors(Api::Produce, &[Wire::RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP; 2]);
    assert_fails(resumed(&cluster.topic(COLUMNS), 2, Some(&receipt)), "run once with `set_aside=DIRECTORY`");
    resumed(&topic, 2, Some(&receipt)).unwrap();
    resumed(&topic, 2, Some(&receipt)).unwrap();
    assert_eq!(cluster.written(), ["1=a"]);
    let files = directory
        .path()
        .read_dir()
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    assert_eq!(
        Vec::from_iter(files),
        ["{\"key\":\"2\",\"data\":null,\"milliseconds\":null,\"headers\":[]}\n"]
    );
}

#[test]
fn both_guarantees_wait_out_an_outage_in_sight() {
    // The transaction times out during the outage.
    for guarantee in ["at_least_once", "exactly_once&transaction_timeout=1500ms"] {
        let cluster = TestCluster::new(1);
        let mut sink =
            resumed(&cluster.topic(&format!("{COLUMNS}&delivery_guarantee={guarantee}")), 0, None).unwrap();
        cluster.mock.broker_down(1).unwrap();
        let mut staged = stage(&mut *sink, 1, Some("a")).unwrap();
        let commit = thread::spawn(move || staged.sync().and_then(|_| staged.publish()));
        eventually(|| sink.status()());
        assert!(!commit.is_finished());
        cluster.mock.broker_up(1).unwrap();
        commit.join().unwrap().unwrap();
        eventually(|| sink.status()().is_none().then_some(()));
        assert_eq!(cluster.written(), ["1=a"]);
    }
}

#[test]
fn what_the_brokers_cannot_take_is_an_error_with_the_fix() {
    let cluster = TestCluster::new(1);
    let huge = "x".repeat(2 << 20);
    for guarantee in ["at_least_once", "exactly_once"] {
        let mut sink = resumed(&cluster.topic(&format!("delivery_guarantee={guarantee}")), 0, None).unwrap();
        assert_fails(
            stage(&mut *sink, 1, Some(&huge)).and_then(|staged| staged.publish()),
            "raise the property",
        );
    }
    let mut topic = cluster.topic("metadata_timeout=2s");
    topic.options.marker_topic = Some("missing".to_owned());
    assert_fails(resumed(&topic, 0, None), "create it with one partition and cleanup.policy=compact");

    cluster.mock.apiversion(Api::InitProducerId, None, None).unwrap();
    assert_fails(
        resumed(&cluster.topic("metadata_timeout=2s"), 0, None),
        "set `delivery_guarantee=at_least_once`",
    );
}
