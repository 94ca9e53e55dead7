//! Avro values, with a registry on loopback that gives the answers it is told to.

use std::io::{BufRead, BufReader, Read as _, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use serde_json::Value;

use super::headers::{batch_of, column, read_as, sink_of};
use super::*;
use crate::system::lock;

#[derive(Default)]
struct Script {
    /// A status and a body for each method and path. Status 0 hangs up.
    answers: BTreeMap<String, (u16, Value)>,
    /// Each request's method and path, its login and its body.
    requests: Vec<[String; 3]>,
}

struct TestRegistry {
    url: String,
    script: Arc<Mutex<Script>>,
}

impl TestRegistry {
    fn new() -> Self {
        let (listener, script) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let registry =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), script: Arc::clone(&script) };
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(&stream, &script)));
        registry
    }

    fn answer(&self, request: &str, status: u16, body: Value) {
        lock(&self.script).answers.insert(request.to_owned(), (status, body));
    }

    fn define(&self, id: u32, fields: Value) {
        let schema = json!({"type": "record", "name": "Row", "fields": fields});
        self.answer(&format!("GET /schemas/ids/{id}"), 200, json!({"schema": schema.to_string()}));
    }

    fn requests(&self) -> Vec<[String; 3]> {
        lock(&self.script).requests.clone()
    }

    fn topic(&self, cluster: &TestCluster, query: &str) -> Topic {
        cluster.topic(&format!("schema_registry={}/&{query}", self.url))
    }
}

fn serve(mut stream: &TcpStream, script: &Mutex<Script>) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default().to_owned();
    let mut body = String::new();
    reader.take(header("content-length: ").parse().unwrap_or(0)).read_to_string(&mut body)?;
    let request = head.first().map_or("", |line| line.trim_end_matches(" HTTP/1.1")).to_owned();
    let mut script = lock(script);
    let missing = (404, json!({"error_code": 40403, "message": "Schema not found"}));
    let (status, answer) = script.answers.get(&request).cloned().unwrap_or(missing);
    script.requests.push([request, header("authorization: "), body]);
    let answer = answer.to_string();
    match status {
        0 => Ok(()),
        _ => write!(
            stream,
            "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{answer}",
            answer.len()
        ),
    }
}

/// Each value is a schema's id and a body. In Avro, the byte 2k is the integer k, or the length k of what follows.
fn send_framed(cluster: &TestCluster, values: &[(u8, &[u8])]) {
    let producer: BaseProducer = cluster.config(&[]).create().unwrap();
    for (id, body) in values {
        producer
            .send(BaseRecord::<str, _>::to("rows").payload(&[&[0, 0, 0, 0, *id], *body].concat()))
            .unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn rejects(decoded: &[Decoded]) -> Vec<String> {
    decoded.iter().flat_map(|it| &it.rejects).map(|bad| format!("{}: {}", bad.location, bad.reason)).collect()
}

fn number() -> Schema {
    schema(&[("n", ColumnType::Int64)])
}

#[test]
fn columns_bind_by_name_across_versions_and_keep_their_order() {
    let (cluster, registry) = (TestCluster::new(1), TestRegistry::new());
    registry.define(1, json!([{"name": "n", "type": "int"}]));
    registry.define(2, json!([{"name": "text", "type": "string"}, {"name": "n", "type": "long"}]));
    let newest = json!({"type": "record", "name": "a.Row", "fields": [
        {"name": "N", "type": "long"}, {"name": "text", "type": "b.Kind"},
    ]});
    let references = json!([{"name": "b.Kind", "subject": "a/b c?", "version": 4}]);
    registry.answer(
        "GET /schemas/ids/3",
        200,
        json!({"schema": newest.to_string(), "references": references}),
    );
    let kind = json!({"type": "enum", "name": "Kind", "namespace": "b", "symbols": ["P", "Q"]});
    registry.answer(
        "GET /subjects/a%2Fb%20c%3F/versions/4?deleted=true",
        200,
        json!({"schema": kind.to_string()}),
    );
    send_framed(
        &cluster,
        &[(2, b"\x02a\0"), (3, b"\x02\x02"), (2, b"\x02b\x04"), (1, b"\x06"), (1, b"\x08"), (3, b"\x0a\0")],
    );

    let mut wanted = schema(&[("n", ColumnType::Int64), ("text", ColumnType::Utf8)]);
    wanted.columns[1].has_default = true;
    let decoded = read_as(&registry.topic(&cluster, ""), wanted).unwrap();
    assert_eq!((numbers(&decoded), rejects(&decoded)), (vec![0, 1, 2, 3, 4, 5], vec![]));
    assert_eq!(column(&decoded, "text"), ["a", "Q", "b", "absent", "absent", "P"]);
    let after = |it: &Decoded| {
        Vec::from_iter((1..=it.batch.num_rows()).map(|rows| it.origin.position_after(rows)["next"].clone()))
    };
    assert_eq!(Vec::from_iter(decoded.iter().flat_map(after)), [1, 2, 3, 4, 5, 6]);
    assert_eq!(registry.requests().len(), 4);
}

#[test]
fn a_bad_value_is_one_bad_row() {
    let (cluster, registry) = (TestCluster::new(1), TestRegistry::new());
    registry.define(1, json!([{"name": "n", "type": ["null", "long"]}, {"name": "text", "type": "string"}]));
    registry.define(2, json!([{"name": "other", "type": "long"}]));
    registry.answer(
        "GET /schemas/ids/3",
        200,
        json!({"schema": "syntax = \"proto3\";", "schemaType": "PROTOBUF"}),
    );
    let bad: [((u8, &[u8]), &str); 7] = [
        ((1, b"\x02\x02\x08ab"), "damaged"),
        ((1, b"\x02\x02\0!!"), "2 bytes follow"),
        ((1, b"\x02\x02\x02\xff"), "damaged"),
        ((1, b"\0\0"), "column `n`"),
        ((2, b"\x02"), "schema 2: there is no column `n`"),
        ((3, b"\0"), "PROTOBUF"),
        ((9, b"\0"), "does not give schema 9: Schema not found"),
    ];
    let good: Vec<_> = (0..7).map(|n| [2, n * 2, 0]).collect();
    send_framed(
        &cluster,
        &Vec::from_iter(bad.iter().zip(&good).flat_map(|(bad, good)| [bad.0, (1, &good[..])])),
    );
    cluster.send(&[], [BaseRecord::to("rows").payload("{}"), BaseRecord::to("rows")]);

    let decoded = read_as(&registry.topic(&cluster, ""), number()).unwrap();
    assert_eq!(numbers(&decoded), [0, 1, 2, 3, 4, 5, 6]);
    let expected = (0..).step_by(2).zip(bad.map(|bad| bad.1)).chain([(14, "a zero"), (15, "tombstone")]);
    let found = rejects(&decoded);
    assert_eq!(found.len(), 9, "{found:?}");
    for (found, (offset, reason)) in found.iter().zip(expected) {
        assert!(found.contains(&format!("offset {offset}")) && found.contains(reason), "{found}");
    }
    assert_eq!(decoded.last().unwrap().origin.end()["next"], 16);
}

#[test]
fn an_input_waits_in_sight_for_a_registry_that_is_down() {
    let (cluster, registry) = (TestCluster::new(1), TestRegistry::new());
    send_framed(&cluster, &[(1, b"\x02"), (1, b"\x04")]);
    registry.answer("GET /schemas/ids/1", 0, json!({}));
    let mut input = TestInput::open(&registry.topic(&cluster, ""), &context(Mode::Finite, &[])).unwrap();
    for status in [0, 503, 429] {
        registry.answer("GET /schemas/ids/1", status, json!({}));
        let asked = registry.requests().len();
        eventually(|| {
            assert!(matches!(input.partition(0).reader.read(1 << 20), Ok(Read::Pending)));
            let is_shown =
                input.source.status().is_some_and(|status| status.contains("the schema registry at"));
            (is_shown && registry.requests().len() > asked).then_some(())
        });
    }
    input.hear().unwrap();
    registry.define(1, json!([{"name": "n", "type": "long"}]));
    eventually(|| input.hear().unwrap().pop());
    assert_eq!(input.numbers(), [[1, 2]]);
    eventually(|| input.source.status().is_none().then_some(()));
}

#[test]
fn an_output_registers_its_schema_once_the_registry_is_up() {
    let (cluster, registry) = (TestCluster::new(1), TestRegistry::new());
    registry.answer("POST /subjects/rows-value/versions", 500, json!({}));
    let mut sink =
        sink_of(&registry.topic(&cluster, "key_column=n"), &output_schema(), Delivery::Once).unwrap();
    assert_eq!(registry.requests().len(), 1, "opening only looks");
    let (encoder, status) = (sink.encoder(), sink.status());
    let rows = batch_of(&output_schema(), &[r#"{"n":1,"text":"a"}"#, r#"{"n":-1}"#]);
    let encoding = thread::spawn(move || encoder.encode(&[rows]));
    assert!(eventually(&status).contains("does not register the schema under `rows-value`: status 500"));
    registry.answer("POST /subjects/rows-value/versions", 200, json!({"id": 258}));
    sink.write(encoding.join().unwrap().unwrap()).unwrap();
    sink.stage(0).unwrap().unwrap().publish().unwrap();
    assert_eq!(cluster.written(), ["1=\0\0\0\x01\x02\x02\x02\x02a", "-1=\0\0\0\x01\x02\x01\0"]);
    eventually(|| status().is_none().then_some(()));

    let body: Value = serde_json::from_str(&registry.requests().pop().unwrap()[2]).unwrap();
    let fields =
        json!([{"name": "n", "type": "long"}, {"name": "text", "type": ["null", "string"], "default": null}]);
    assert_eq!(
        serde_json::from_str::<Value>(body["schema"].as_str().unwrap()).unwrap(),
        json!({"type": "record", "name": "Row", "fields": fields})
    );
}

#[test]
fn a_refusal_ends_the_run_and_never_shows_the_password() {
    let (cluster, registry, directory) =
        (TestCluster::new(1), TestRegistry::new(), tempfile::tempdir().unwrap());
    let file = directory.path().join("password");
    std::fs::write(&file, "hunter2\n").unwrap();
    let login = format!("schema_registry_username=me&schema_registry_password_file={}", file.display());
    send_framed(&cluster, &[(1, b"\x02")]);
    let check = |outcome: Option<Error>, expected: &str| {
        let message = outcome.unwrap().to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    };
    let write = |topic: &Topic| {
        sink_of(topic, &number(), Delivery::Once)?.encoder().encode(&[batch_of(&number(), &[r#"{"n":1}"#])])
    };
    for (status, answer, expected) in [
        (
            401,
            json!({"error_code": 401, "message": "me:hunter2 is wrong"}),
            "check `schema_registry_username`",
        ),
        (404, json!({"error_code": 404, "message": "HTTP 404 Not Found"}), "check the address"),
        (200, json!("a web page"), "check the address"),
    ] {
        registry.answer("GET /schemas/ids/1", status, answer.clone());
        registry.answer("POST /subjects/rows-value", status, answer);
        check(read_as(&registry.topic(&cluster, &login), number()).err(), expected);
        check(sink_of(&registry.topic(&cluster, &login), &number(), Delivery::Once).err(), expected);
    }
    assert!(registry.requests().iter().all(|[_, login, _]| login == "Basic bWU6aHVudGVyMg=="));

    let conflict = json!({"error_code": 409, "message": "it is incompatible"});
    registry.answer("POST /subjects/%2E%2E%2Fconfig%23/versions", 409, conflict);
    check(
        write(&registry.topic(&cluster, "subject=../config%23")).err(),
        "it is incompatible; make new fields",
    );
    let unset = "schema_registry_username=me&schema_registry_password_env=FLOW_UNSET_PASSWORD";
    check(write(&registry.topic(&cluster, unset)).err(), "set FLOW_UNSET_PASSWORD");
    check(write(&registry.topic(&cluster, "payload_column=n")).err(), "written as it is");
    check(write(&cluster.topic("format=avro")).err(), "needs `schema_registry=");
    let with_login = registry.url.replace("//", "//me:hunter2@");
    check(write(&cluster.topic(&format!("schema_registry={with_login}"))).err(), "SCHEMA_REGISTRY_PASSWORD");
    check(
        Topic::from_url("kafka://host:1/rows?schema_registry_password=hunter2").err(),
        "SCHEMA_REGISTRY_PASSWORD",
    );
}
