//! Headers and timestamps, out and in again.

use arrow::array::UInt64Array;
use arrow::datatypes::TimestampMicrosecondType;
use arrow::util::display::array_value_to_string;
use rdkafka::message::{Header, OwnedHeaders};

use super::*;
use crate::format::json::JsonDecoder;
use crate::format::{ReadRequest, TextOptions};

fn pairs() -> ColumnType {
    ColumnType::List(Box::new(ColumnType::Tuple(vec![ColumnType::Utf8, optional(ColumnType::Utf8)])))
}

fn map() -> ColumnType {
    ColumnType::Dict(Box::new(ColumnType::Utf8), Box::new(ColumnType::Utf8))
}

pub(super) fn batch_of(schema: &Schema, rows: &[&str]) -> RecordBatch {
    let decoder = JsonDecoder::new(&ReadRequest::new(Some(schema.clone()), TextOptions::default(), true), []);
    let parsed = decoder.unwrap().decode_values(rows.iter().map(|row| row.as_bytes())).remove(0);
    assert_eq!(parsed.batch.num_rows(), rows.len());
    parsed.batch
}

pub(super) fn sink_of(
    topic: &Topic,
    schema: &Schema,
    delivery: Delivery,
) -> Result<Box<dyn OutputConnector>, Error> {
    open_sink(
        topic,
        &OutputContext {
            run: Default::default(),
            name: "out".to_owned(),
            schema: schema.clone(),
            delivery,
            disk: Arc::new(RealDisk),
        },
    )
}

pub(super) fn read_as(topic: &Topic, schema: Schema) -> Result<Vec<Decoded>, Error> {
    let context = InputContext { schema: Some(schema), ..context(Mode::Finite, &[]) };
    TestInput::open(topic, &context)?.partition(0).drain()
}

pub(super) fn column(decoded: &[Decoded], name: &str) -> Vec<String> {
    let cells = |batch: RecordBatch| {
        (0..batch.num_rows()).map(move |row| match batch.column_by_name(name) {
            Some(column) => array_value_to_string(column, row).unwrap(),
            None => "absent".to_owned(),
        })
    };
    decoded.iter().flat_map(|decoded| cells(decoded.batch.clone())).collect()
}

fn microseconds(decoded: &[Decoded]) -> Vec<i64> {
    let times =
        |it: &Decoded| it.batch["timestamp"].as_primitive::<TimestampMicrosecondType>().values().to_vec();
    decoded.iter().flat_map(times).collect()
}

fn raw(headers: ColumnType) -> Schema {
    schema(&[("data", ColumnType::Utf8), ("headers", headers), ("timestamp", ColumnType::Timestamp)])
}

#[test]
fn a_raw_record_has_its_headers_and_its_exact_time() {
    let cluster = TestCluster::new(1);
    let record = |headers: &[(&str, Option<&[u8]>)]| {
        let add = |all: OwnedHeaders, &(key, value)| all.insert::<[u8]>(Header { key, value });
        let headers = headers.iter().fold(OwnedHeaders::new(), add);
        BaseRecord::to("rows")
            .payload(r#"{"data":"inner","headers":{"in":"json"}}"#)
            .timestamp(7_501)
            .headers(headers)
    };
    let repeated = record(&[("a", Some(b"1")), ("b", None), ("a", Some(b""))]);
    cluster.send(&[], [repeated, record(&[]), record(&[("a", Some(b"\xff"))]), record(&[("é", Some(b"x"))])]);

    let decoded = read_as(&cluster.topic("format=raw"), raw(pairs())).unwrap();
    assert_eq!(
        column(&decoded, "headers"),
        ["[{0: a, 1: 1}, {0: b, 1: }, {0: a, 1: }]", "[]", "[{0: é, 1: x}]"]
    );
    let values = decoded[0].batch["headers"].as_list::<i32>().values().as_struct().column(1).clone();
    assert_eq!((values.is_null(1), values.is_null(2)), (true, false));
    assert_eq!(microseconds(&decoded), [7_501_000; 3]);
    let rejects: Vec<_> = decoded.iter().flat_map(|it| &it.rejects).collect();
    assert!(matches!(rejects[..], [only] if only.location.to_string().contains("offset 2")));
    assert_eq!(
        column(&read_as(&cluster.topic("format=raw"), raw(map())).unwrap(), "headers"),
        ["{}", "{é: x}"]
    );

    // Before records had headers, such a type read a JSON object, and so it still does.
    let object = schema(&[("data", ColumnType::Utf8), ("headers", map())]);
    assert_eq!(column(&read_as(&cluster.topic(""), object).unwrap(), "headers"), ["{in: json}"; 4]);
}

#[test]
fn headers_and_times_survive_in_a_checkpoint() {
    for (ty, cell, expected) in [
        (map(), r#"{"a":"1","b":""}"#, "[{0: a, 1: 1}, {0: b, 1: }]"),
        (pairs(), r#"[["a","1"],["a",null]]"#, "[{0: a, 1: 1}, {0: a, 1: }]"),
    ] {
        let cluster = TestCluster::new(1);
        let topic = cluster.topic("headers_column=tags&timestamp_column=at");
        let columns = schema(&[("tags", optional(ty)), ("at", ColumnType::Timestamp)]);
        let first = format!(r#"{{"tags":{cell},"at":"1970-01-01T00:00:07.501999Z"}}"#);
        let rows = batch_of(&columns, &[&first, &first, r#"{"at":"1970-01-01T00:00:08Z"}"#]).slice(1, 2);
        let open = |checkpoint| {
            sink_of(&topic, &columns, Delivery::Durable { owner: "owner".to_owned(), checkpoint })
        };
        let mut sink = open(0).unwrap();
        sink.recover(None).unwrap();
        sink.write(sink.encoder().encode(&[rows]).unwrap()).unwrap();
        let receipt = sink.stage(1).unwrap().unwrap().sync().unwrap().concat();
        drop(sink);
        open(1).unwrap().recover(Some(&receipt)).unwrap();

        let decoded = read_as(&cluster.topic("format=raw"), raw(pairs())).unwrap();
        assert_eq!(column(&decoded, "headers"), [expected, "[]"]);
        assert_eq!(microseconds(&decoded), [7_501_000, 8_000_000]);
        assert_eq!(column(&decoded, "data")[1], r#"{"at":"1970-01-01T00:00:08Z"}"#);
    }
}

#[test]
fn an_event_time_becomes_the_timestamp_and_wrong_columns_are_refused() {
    let (cluster, columns) = (TestCluster::new(1), schema(&[("n", ColumnType::Int64)]));
    let open = |query| sink_of(&cluster.topic(query), &columns, Delivery::Once);
    let mut sink = open("use_event_time=true").unwrap();
    let at = |seconds: u64| {
        let (n, time) = (Int64Array::from(vec![1]), UInt64Array::from(vec![seconds]));
        [RecordBatch::try_from_iter([("n", Arc::new(n) as _), ("", Arc::new(time) as _)]).unwrap()]
    };
    assert_fails(sink.encoder().encode(&at(0)), "after the start of 1970");
    sink.write(sink.encoder().encode(&at(9)).unwrap()).unwrap();
    sink.stage(0).unwrap().unwrap().publish().unwrap();
    let decoded = read_as(&cluster.topic("format=raw"), raw(pairs())).unwrap();
    assert_eq!(
        (microseconds(&decoded), column(&decoded, "data")),
        (vec![9_000_000], vec![r#"{"n":1}"#.to_owned()])
    );

    assert_fails(open("timestamp_column=n"), "needs a `Timestamp` or a `UnixTime`, and `n` is int64");
    assert_fails(open("headers_column=n"), "needs a map of strings");
    assert_fails(open("headers_column=tags"), "`out` has only `n`");
}

#[test]
fn json_is_read_with_or_without_a_registry_s_frame() {
    let cluster = TestCluster::new(1);
    let values = ["\0\0\0\0\x07{\"n\":1}", "{\"n\":2}", "\0\0\0\0\x07\x02"];
    cluster.send(&[], values.map(|value| BaseRecord::to("rows").payload(value)));
    let decoded = read_as(&cluster.topic(""), schema(&[("n", ColumnType::Int64)])).unwrap();
    assert_eq!(numbers(&decoded), [1, 2]);
    let reject = &decoded.last().unwrap().rejects[0];
    assert!(reject.reason.contains("add `schema_registry=URL`") && reject.raw == values[2].as_bytes());
    if !cfg!(feature = "avro") {
        assert_fails(
            read_as(&cluster.topic("format=avro"), Schema::default()),
            "--features flow-runtime/avro",
        );
    }
}
