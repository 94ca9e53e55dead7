//! Reading a topic.

use super::*;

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
        crate::connector::kafka::source::open(&topic, &context(Mode::Follow, &[]), |consumer, topic| {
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
