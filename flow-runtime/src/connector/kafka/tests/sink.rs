//! Writing a topic.

use super::*;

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
fn a_transaction_keeps_its_records_in_order_through_batches_and_a_full_queue() {
    let columns = schema(&[("key", optional(ColumnType::Utf8)), ("value", optional(ColumnType::Utf8))]);
    let key = |n: usize| match n % 300 {
        7 | 8 => Some(String::new()),
        9 => None,
        _ => Some(format!("k{n}")),
    };
    let value = |n: usize| (!n.is_multiple_of(5)).then(|| "v".repeat(n % 3));
    let rows =
        Vec::from_iter((0..1000).map(|n| serde_json::json!({"key": key(n), "value": value(n)}).to_string()));
    let rows = headers::batch_of(&columns, &Vec::from_iter(rows.iter().map(String::as_str)));
    let shown = |part: Option<String>| part.unwrap_or("null".to_owned());
    let expected = Vec::from_iter((0..1000).map(|n| format!("{}={}", shown(key(n)), shown(value(n)))));
    for queue in [100, 100_000] {
        let cluster = TestCluster::new(1);
        let topic = cluster
            .topic(&format!("key_column=key&payload_column=value&queue.buffering.max.messages={queue}"));
        let delivery = Delivery::Durable { owner: "owner".to_owned(), checkpoint: 0 };
        let mut sink = headers::sink_of(&topic, &columns, delivery).unwrap();
        sink.recover(None).unwrap();
        for part in [rows.slice(0, 450), rows.slice(450, 550)] {
            sink.write(sink.encoder().encode(&[part]).unwrap()).unwrap();
        }
        let mut staged = sink.stage(1).unwrap().unwrap();
        staged.sync().unwrap();
        staged.publish().unwrap();
        assert_eq!(cluster.written(), expected);
    }
}

#[test]
fn a_transaction_chooses_the_partitions_that_librdkafka_does() {
    for partitioner in ["", "partitioner=murmur2_random"] {
        let [by_librdkafka, in_transaction] = ["at_least_once", "exactly_once"].map(|guarantee| {
            let cluster = TestCluster::new(7);
            let topic =
                cluster.topic(&format!("key_column=text&delivery_guarantee={guarantee}&{partitioner}"));
            let mut sink = resumed(&topic, 0, None).unwrap();
            (1..200).for_each(|n| write(&mut *sink, n, Some(&"k".repeat(n as usize % 90))).unwrap());
            sink.stage(1).unwrap().unwrap().publish().unwrap();
            TestInput::open(&cluster.topic(""), &context(Mode::Finite, &[])).unwrap().numbers()
        });
        assert!(by_librdkafka.iter().all(|numbers| !numbers.is_empty()));
        assert_eq!(in_transaction, by_librdkafka);
    }
}

#[test]
fn recovery_writes_pending_rows_unless_they_were_written() {
    let cluster = TestCluster::new(1);
    let topic = cluster.topic(COLUMNS);
    let receipt =
        stage(&mut *resumed(&topic, 0, None).unwrap(), 1, Some("a")).unwrap().sync().unwrap().concat();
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
    let receipt =
        stage(&mut *resumed(&topic, 0, None).unwrap(), 1, Some("a")).unwrap().sync().unwrap().concat();
    let receipt =
        stage(&mut *resumed(&topic, 1, Some(&receipt)).unwrap(), 2, None).unwrap().sync().unwrap().concat();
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
