//! Every kind of column, in rows and in both kinds of state.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use flow_core::row::{Decimal, Json};
use flow_core::spec::schema_to_yson;

use super::*;
use crate::prelude::*;

#[derive(FlowRow, Clone, Debug, PartialEq)]
struct Point {
    x: i16,
    #[flow(column_type = "string")]
    name: Option<String>,
}

#[derive(FlowRow, Clone, Debug, PartialEq)]
#[flow(stream = "a")]
struct Everything {
    signed: (i8, i16, i32),
    small: i8,
    unsigned: u32,
    widest: u64,
    negative: i64,
    float: f32,
    double: f64,
    flag: bool,
    text: String,
    #[flow(column_type = "string")]
    marked: String,
    bytes: Vec<u8>,
    json: Json<Vec<u8>>,
    #[flow(column_type = "uuid")]
    uuid: [u8; 16],
    #[flow(column_type = "yson")]
    any: BTreeMap<String, i64>,
    seconds: UnixTime,
    moment: SystemTime,
    #[flow(column_type = "datetime")]
    coarse: SystemTime,
    span: Duration,
    price: Decimal<5, 2>,
    missing: Option<i32>,
    twice: Option<Option<bool>>,
    list: Vec<Option<String>>,
    dict: BTreeMap<u8, f64>,
    point: Point,
}

const EVERYTHING: &str = r#"[-128; 300; -70000]; -1; 4294967295u; 18446744073709551615u; -9223372036854775808; 0.5; -0.1;
    %true; "é"; "☃"; "\xff\x00"; "[1,2]"; "0123456789abcdef"; {any = {k = -1}}; 1700000000u; 1700000000000001u;
    1700000000u; 1500000; "\x80\x00\x04\xe2"; #; [#]; [p; #]; [[1u; 2.5]]; [3; n]"#;

#[computation(id = "echo", spec = false)]
fn echo(
    row: Message<Everything>,
    #[flow(state = "inner")] mut inner: State<Everything>,
    #[flow(state = "/outer")] mut outer: State<Everything>,
    #[flow(stream = "out")] mut out: Output<Everything>,
) {
    let row = row.into_inner();
    [inner.take(), outer.take()].into_iter().flatten().for_each(|stored| out.emit(stored));
    inner.set(row.clone());
    outer.set(row.clone());
    out.emit(row);
}

#[computation(id = "inspect", spec = false)]
fn inspect(row: Message<Everything>, mut out: Output<batches::Out>) {
    let moments = [row.moment, row.coarse].map(|it| it.duration_since(SystemTime::UNIX_EPOCH).unwrap());
    out.emit(batches::Out {
        text: &format!("{moments:?} {:?} {} {:?} {}", row.span, row.price, row.twice, row.point.x),
    });
}

pub(super) fn everything() -> (Handlers, pb::Request) {
    let spec = format!(
        "{TRANSFORM} input_stream_ids = [a]; output_stream_ids = [out];
         parameters = {{internal_states = [inner]}}; external_state_managers = {{\"/outer\" = {{}}}}"
    );
    let mut request = request("echo", &spec, &[("a", ""), ("out", "")]);
    let schema = yson::to_binary(&schema_to_yson(&<Everything as FlowRow>::schema()));
    request.info.as_mut().unwrap().streams.iter_mut().for_each(|stream| stream.schema.clone_from(&schema));
    request.external_states.push(pb::State { schema: Some(schema), ..state("/outer", None, &[]) });
    (Handlers::new().with(echo), request.message(0, "x", EVERYTHING))
}

#[test]
fn every_type_comes_back_as_it_went() {
    let (handlers, mut request) = everything();
    let service = Service::new(handlers);
    for rows in [1, 3] {
        let response: pb::BatchResponse =
            call(&service, Method::ProcessBatch, &request.encode_to_vec()).unwrap();
        let effects = response.effects.unwrap();
        let payloads: Vec<_> =
            effects.groups[0].messages.iter().map(|message| pb::values(&message.payload)).collect();
        assert_eq!(payloads, vec![pb::values(&pb::row(EVERYTHING)); rows]);
        assert_eq!(effects.external_states[0].items[0].value, Some(pb::row(EVERYTHING)));
        let inner = effects.internal_states[0].items[0].value.clone().unwrap();
        assert_eq!(yson::parse(&inner).unwrap().get("point"), Some(&pb::parse("{x = 3; name = n}")));
        assert_eq!(yson::to_binary(&yson::parse(&inner).unwrap()), inner);
        request.external_states[0].items.clone_from(&effects.external_states[0].items);
        request.internal_states = effects.internal_states;
    }
}

#[test]
fn units_and_nesting_mean_what_ytsaurus_means() {
    let (_, mut request) = everything();
    request.computation = "inspect".into();
    request.info.as_mut().unwrap().streams[1].schema = schema("text: utf8");
    let inspected = |request: &pb::Request| run(Handlers::new().with(inspect), request);
    assert_eq!(
        inspected(&request).unwrap(),
        ["m0 -> 1: [1700000000.000001s, 1700000000s] 1.5s 12.50 Some(None) 3"]
    );
    for (good, bad, column) in [
        ("; -1;", "; 128;", "`small`"),
        ("[3; n]", "[#; n]", "`point.x`"),
        ("\"☃\"", r#""\xff""#, "`marked`"),
    ] {
        assert_fails(
            inspected(&request.clone().message(0, "x", &EVERYTHING.replacen(good, bad, 1))),
            &["`a`", column, "m1"],
        );
    }
}

#[derive(FlowRow)]
struct Note {
    text: Option<String>,
}

#[computation(id = "note", spec = false)]
fn note(rows: Batch<batches::Text>, #[flow(state = "/note")] mut notes: PerRow<State<Note>>) {
    rows.iter().for_each(|row| notes.of(row).set(Note { text: Some(row.text.to_owned()) }));
}

#[test]
fn a_column_of_an_unknown_type_is_kept_and_fails_only_a_field_that_reads_it() {
    let run = |columns: &str| {
        let spec =
            format!("{TRANSFORM} input_stream_ids = [a]; external_state_managers = {{\"/note\" = {{}}}}");
        let mut request = request("note", &spec, &[("a", "")]).message(0, "x", "new; noon; [[1; dawn]]");
        let schema = pb::binary(&format!(
            "[{columns}; {{name = times; type_v3 = {{type_name = list; item = tz_date}}; type = any}}]"
        ));
        request.info.as_mut().unwrap().streams[0].schema.clone_from(&schema);
        let stored = state("/note", None, &[("x", pb::row("old; dusk; [p]"))]);
        request.external_states.push(pb::State { schema: Some(schema), ..stored });
        run(Handlers::new().with(note), &request)
    };
    let changes = run("{name = text; type = utf8}; {name = time; type = tz_timestamp; required = %true}");
    assert_eq!(changes.unwrap(), ["/note[x] = new dusk [p]"]);
    assert_fails(
        run("{name = text; type = tz_timestamp}; {name = time; type = utf8}"),
        &["`text`", "tz_timestamp"],
    );
}
