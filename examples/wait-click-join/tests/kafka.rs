//! The program from Kafka to Kafka, on a mock cluster that this process hosts and that outlives it.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use flow_runtime::__private::rdkafka;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tempfile::TempDir;

const BROKERS: i32 = 3;
const PARTITIONS: i32 = 4;
const PATIENCE: Duration = Duration::from_secs(120);

struct World {
    mock: MockCluster<'static, DefaultProducerContext>,
    config: ClientConfig,
    directory: TempDir,
    /// The joined rows of all that has been sent.
    expected: Vec<String>,
    now: u64,
}

/// Killed when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl World {
    fn new() -> Self {
        let mock = MockCluster::new(BROKERS).unwrap();
        for topic in ["hits", "actions", "joined", "flow-commits"] {
            mock.create_topic(topic, PARTITIONS, 1).unwrap();
        }
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", mock.bootstrap_servers());
        Self { mock, config, directory: TempDir::new().unwrap(), expected: Vec::new(), now: 1000 }
    }

    fn send(&self, records: &[(&str, i32, String)]) {
        let producer: BaseProducer = self.config.create().unwrap();
        for (topic, partition, value) in records {
            producer.send(BaseRecord::<str, _>::to(topic).partition(*partition).payload(value)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Hits, of which some are shown and some of those clicked; then later rows that close their windows.
    fn send_wave(&mut self) {
        let hit = |id: &str, time| format!(r#"{{"hit_id":"{id}","hit_time":{time},"hit_payload":"/{id}"}}"#);
        let action = |id: &str, time, is_click, at| {
            format!(r#"{{"hit_id":"{id}","hit_time":{time},"is_click":{is_click},"action_time":{at}}}"#)
        };
        let mut records = Vec::new();
        for number in 0..3000 {
            let (id, time) = (format!("{}-{number}", self.now), self.now + number as u64 / 10);
            let (is_shown, is_clicked) = (number % 5 != 0, number % 3 == 0);
            records.push(("hits", number % PARTITIONS, hit(&id, time)));
            records.extend(
                is_shown.then(|| ("actions", number / 2 % PARTITIONS, action(&id, time, false, time + 1))),
            );
            records.extend(
                is_clicked.then(|| ("actions", number / 7 % PARTITIONS, action(&id, time, true, time + 4))),
            );
            let (show_time, click_time) = (time + 1, if is_clicked { time + 4 } else { 0 });
            self.expected.extend(is_shown.then(|| {
                format!(
                    r#"{{"hit_id":"{id}","hit_time":{time},"is_click":{is_clicked},"show_time":{show_time},"click_time":{click_time},"hit_payload":"/{id}"}}"#
                )
            }));
        }
        self.now += 1000;
        for partition in 0..PARTITIONS {
            records.push(("hits", partition, hit("never shown", self.now)));
            records.push(("actions", partition, action("never served", self.now, false, self.now)));
        }
        self.send(&records);
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.config.clone();
        config.set("group.id", group).set("enable.partition.eof", "true").set("fetch.wait.max.ms", "5");
        config.set("enable.auto.commit", "false").create().unwrap()
    }

    fn values(&self, topic: &str) -> Vec<String> {
        let consumer = self.consumer("test");
        consumer.assign(&partitions_of(topic, Offset::Offset(0))).unwrap();
        let (mut values, mut ended) = (Vec::new(), [false; PARTITIONS as usize]);
        while ended.contains(&false) {
            match consumer.poll(PATIENCE).unwrap() {
                Err(KafkaError::PartitionEOF(partition)) => ended[partition as usize] = true,
                record => values.push(record.unwrap().payload_view::<str>().unwrap().unwrap().to_owned()),
            }
        }
        values
    }

    /// Waits until the group shows no lag, which means that all is checkpointed and published.
    fn settle(&self) {
        let group = self.consumer("join");
        for topic in ["hits", "actions"] {
            let ends = group.offsets_for_times(partitions_of(topic, Offset::End), PATIENCE).unwrap();
            let committed =
                || group.committed_offsets(partitions_of(topic, Offset::Invalid), PATIENCE).unwrap();
            self.wait_for("the group's offsets", || committed().to_topic_map() == ends.to_topic_map());
        }
    }

    #[track_caller]
    fn check_output(&mut self) {
        let mut found = self.values("joined");
        found.sort();
        self.expected.sort();
        assert!(found == self.expected, "{} rows for {}: {}", found.len(), self.expected.len(), self.log());
    }

    /// Has every broker answer a request with "try again".
    fn stall(&self, api: Api) {
        self.mock
            .request_errors(api, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS; 5000]);
    }

    fn start(&self, arguments: &str) -> Process {
        let arguments = arguments.replace("BROKERS", &self.mock.bootstrap_servers());
        let mut command = Command::new(env!("CARGO_BIN_EXE_wait-click-join"));
        command.current_dir(&self.directory).env_remove("RUST_LOG").args(arguments.split_whitespace());
        Process(command.stderr(File::create(self.directory.path().join("log")).unwrap()).spawn().unwrap())
    }

    fn run(&self, arguments: &str) -> Option<i32> {
        self.start(arguments).0.wait().unwrap().code()
    }

    fn log(&self) -> String {
        self.file("log")
    }

    fn file(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }

    fn wait_for(&self, subject: &str, is_there: impl Fn() -> bool) {
        let started = Instant::now();
        while !is_there() {
            assert!(started.elapsed() < PATIENCE, "still waiting for {subject}: {}", self.log());
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn partitions_of(topic: &str, offset: Offset) -> TopicPartitionList {
    (0..PARTITIONS).map(|partition| (topic.to_owned(), partition, offset)).collect()
}

/// The mock shows records whose transaction never committed, so the kills come where that makes no difference: before
/// a transaction's first record, and after its last.
#[test]
fn each_row_is_written_once_through_kills_and_an_outage() {
    let command = "run --state state --checkpoint-interval 50ms
                   --input hit=kafka://BROKERS/hits?group_id=join&metadata_timeout=30s
                   --input action=kafka://BROKERS/actions?group_id=join&metadata_timeout=30s
                   --output joined_action=kafka://BROKERS/joined?key_column=hit_id&metadata_timeout=30s";
    let (mut world, follow) = (World::new(), format!("{command} --follow"));
    let is_waiting = |world: &World, topic: &str| {
        world.log().contains(&format!("waiting for kafka://{}/{topic}", world.mock.bootstrap_servers()))
    };
    let process = world.start(&follow);
    world.send_wave();
    world.settle();
    world.check_output();

    // Killed with rows in the checkpoint that the topic lacks.
    let written = world.expected.len();
    world.stall(Api::AddPartitionsToTxn);
    world.send_wave();
    world.wait_for("a stalled transaction", || is_waiting(&world, "joined"));
    drop(process);
    assert_eq!(world.values("joined").len(), written);
    world.mock.clear_request_errors(Api::AddPartitionsToTxn);
    let process = world.start(&follow);
    world.send_wave();
    world.settle();
    world.check_output();

    // Killed with rows in the checkpoint that the topic has.
    let markers = world.values("flow-commits").len();
    world.stall(Api::EndTxn);
    world.send_wave();
    world.wait_for("a marker", || world.values("flow-commits").len() > markers);
    drop(process);
    world.mock.clear_request_errors(Api::EndTxn);
    let process = world.start(&follow);
    world.send_wave();
    world.settle();
    world.check_output();

    world.send_wave();
    (1..=BROKERS).for_each(|broker| world.mock.broker_down(broker).unwrap());
    world.wait_for("word of the outage", || is_waiting(&world, "hits") && is_waiting(&world, "actions"));
    (1..=BROKERS).for_each(|broker| world.mock.broker_up(broker).unwrap());
    world.send_wave();
    world.settle();
    drop(process);

    world.send_wave();
    assert_eq!(world.run(command), Some(0), "{}", world.log());
    world.check_output();
}

#[test]
fn a_spec_that_declares_its_topics_needs_no_flags() {
    let mut world = World::new();
    let client = format!(
        r#"resources = {{KafkaClient = {{resource_class_name = "NYT::NFlow::TKafkaClient";
                                         parameters = {{bootstrap_servers = "{}"}}}};"#,
        world.mock.bootstrap_servers()
    );
    let mut spec = include_str!("../pipeline.yson").replace("resources = {", &client);
    for (queue, topic) in [("hit", "hits"), ("action", "actions"), ("joined_action", "joined")] {
        let path = format!(r#"queue_path = "<cluster=my_cluster>//path/to/{queue}_queue""#);
        spec = spec.replace(&path, &format!(r#"topic = {topic}; group_id = join; metadata_timeout = "30s""#));
    }
    let spec = spec.replace("TQueueSource", "TKafkaSource").replace("TAsyncQueueSink", "TKafkaSink");
    fs::write(world.directory.path().join("kafka.yson"), spec).unwrap();
    world.send_wave();
    assert_eq!(world.run("run --config kafka.yson --state state"), Some(0), "{}", world.log());
    world.settle();
    world.check_output();

    // A flag stands in for a declared topic.
    world.send_wave();
    assert_eq!(
        world.run("run --config kafka.yson --output joined_action=joined.jsonl"),
        Some(0),
        "{}",
        world.log()
    );
    assert_eq!(world.values("joined").len(), world.expected.len() / 2);
    assert_eq!(
        world.file("joined.jsonl").lines().count(),
        world.expected.len() / 2,
        "the group's offsets are adopted"
    );
}

#[test]
fn a_bad_value_stops_the_run_or_goes_to_the_rejects() {
    let mut world = World::new();
    world.send(&[("hits", 2, "not JSON".to_owned())]);
    world.send_wave();
    fs::write(world.directory.path().join("more.csv"), "hit_id,hit_time,hit_payload\nfrom a file,1000,/\n")
        .unwrap();
    let command = "run --input hit=kafka://BROKERS/hits?metadata_timeout=30s --input hit=more.csv
                   --input action=kafka://BROKERS/actions?metadata_timeout=30s";
    assert_eq!(world.run(command), Some(1));
    assert!(world.log().contains("hits, partition 2, offset 0: not valid JSON"), "{}", world.log());

    let command = format!("{command} --output joined_action=kafka://BROKERS/joined?metadata_timeout=30s");
    assert_eq!(
        world.run(&format!("{command} --rejects bad.jsonl --output hit=hit.jsonl")),
        Some(0),
        "{}",
        world.log()
    );
    assert!(world.file("bad.jsonl").contains("hits, partition 2, offset 0"));
    assert!(world.file("hit.jsonl").contains("from a file"));
    world.check_output();

    assert_eq!(world.run(&format!("{command} --output hit=kafka://BROKERS/hits")), Some(2));
    assert!(world.log().contains("is also an input"), "{}", world.log());
}
