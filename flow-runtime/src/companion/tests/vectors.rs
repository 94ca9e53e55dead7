//! Bytes that upstream's Python SDK wrote. `FLOW_WIRE_VECTORS` names a larger file of the same form.

use std::time::Duration;

use serde_json::Value as Json;

use super::*;
use crate::companion::wire::batch::{BatchRequest, WireMessage, WireState, WireTimer};
use crate::companion::wire::messages::Guid;
use crate::companion::wire::protobuf::{DecodeInPlace, ProtoWriter};
use crate::companion::wire::row::{self, TypeCode, WireRowReader, WireValue};
use crate::prelude::*;

pub(super) fn vectors(kind: &str) -> Vec<Json> {
    let other = std::env::var_os("FLOW_WIRE_VECTORS").map(|path| std::fs::read_to_string(path).unwrap());
    let all: Json = serde_json::from_str(other.as_deref().unwrap_or(include_str!("vectors.json"))).unwrap();
    all[kind].as_array().filter(|vectors| !vectors.is_empty()).unwrap().clone()
}

pub(super) fn unhex(hex: &Json) -> Vec<u8> {
    let hex = hex.as_str().unwrap();
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn rows_decode_and_encode() {
    for vector in vectors("rows") {
        let (bytes, cells) = (unhex(&vector["hex"]), vector["values"].as_array().unwrap());
        let contents: Vec<_> =
            cells.iter().map(|cell| cell.get("hex").map(unhex).unwrap_or_default()).collect();
        let mut written = Vec::new();
        row::write_header(&mut written, cells.len());
        for (position, decoded) in row::values(&bytes, cells.len()).unwrap().into_iter().enumerate() {
            let text = |key: &str| cells[position][key].as_str().unwrap();
            let stated = match text("type") {
                "null" => WireValue::Null,
                "int64" => WireValue::Bits(TypeCode::Int64, text("value").parse::<i64>().unwrap() as u64),
                "uint64" => WireValue::Bits(TypeCode::Uint64, text("value").parse().unwrap()),
                "double" => WireValue::Bits(TypeCode::Double, u64::from_str_radix(text("bits"), 16).unwrap()),
                "boolean" => {
                    WireValue::Bits(TypeCode::Boolean, cells[position]["value"].as_bool().unwrap().into())
                }
                "string" => WireValue::Bytes(TypeCode::String, &contents[position]),
                "any" => WireValue::Bytes(TypeCode::Any, &contents[position]),
                _ => WireValue::Bytes(TypeCode::Composite, &contents[position]),
            };
            assert_eq!(decoded, stated, "{vector}");
            row::write_value(&mut written, position, stated);
        }
        assert_eq!(written, bytes, "{vector}");
    }
}

#[test]
fn malformed_rows_are_refused() {
    for vector in vectors("malformed_rows") {
        let bytes = unhex(&vector["hex"]);
        assert!(
            WireRowReader::new(&bytes).and_then(|reader| row::values(&bytes, reader.count as usize)).is_err(),
            "{vector}"
        );
        assert!(!row::is_absent(&bytes), "{vector}");
    }
}

#[test]
fn guids_have_three_forms() {
    for vector in vectors("guids") {
        let text = |key: &str| vector[key].as_str().unwrap();
        let guid = Guid { first: text("first").parse().unwrap(), second: text("second").parse().unwrap() };
        assert_eq!((Guid::parse(text("text")), guid.to_string().as_str()), (Some(guid), text("text")));
        assert_eq!(Guid::decode(&unhex(&vector["hex"])[..]), Ok(guid));
        assert_eq!(guid.encode_to_vec(), unhex(&vector["hex"]));
    }
}

#[test]
fn binary_yson_is_the_same_bytes() {
    for vector in vectors("yson") {
        let (bytes, node) = (unhex(&vector["binary_hex"]), pb::parse(vector["text"].as_str().unwrap()));
        assert_eq!(yson::parse(&bytes).unwrap(), node);
        assert_eq!(yson::to_binary(&node), bytes);
    }
}

#[test]
fn nested_lengths_of_every_width_are_written() {
    for length in [0, 127, 128, 16_383, 16_384, 3 << 20] {
        let payload: Vec<_> = (0..length).map(|index| index as u8).collect();
        let mut written = Vec::new();
        ProtoWriter(&mut written).nested(1, |out| out.0.extend(&payload));
        assert!(written == pb::InfoResponse { payload, status: None }.encode_to_vec(), "{length}");
    }
}

#[derive(FlowRow)]
struct Hit<'a> {
    hit_time: UnixTime,
    hit_payload: &'a [u8],
}

#[derive(FlowRow)]
struct Action {
    hit_time: UnixTime,
    is_click: bool,
    action_time: u64,
}

#[derive(FlowRow)]
struct HitKey<'a> {
    hit_id: &'a [u8],
    hit_time: u64,
}

#[derive(FlowRow)]
struct JoinedAction<'a> {
    hit_payload: &'a [u8],
    hit_id: &'a [u8],
    hit_time: u64,
    is_click: bool,
    show_time: u64,
    click_time: u64,
}

#[derive(FlowRow, Default)]
#[flow(state = "/join-state")]
struct Pending {
    hit_payload: Option<Vec<u8>>,
    show_time: Option<u64>,
    click_time: Option<u64>,
}

#[derive(serde::Deserialize)]
struct Join {
    wait_for_actions: Duration,
}

#[computation(id = "join", spec = false)]
fn on_hit(hit: Message<Hit>, join: Params<Join>, mut state: State<Pending>, mut timers: Timers) {
    if hit.event_time() < hit.hit_time + join.wait_for_actions && !hit.is_late() {
        state.get_or_default().hit_payload = Some(hit.hit_payload.to_vec());
        timers.add(hit.hit_time + join.wait_for_actions);
    }
}

#[computation(id = "join", spec = false)]
fn on_action(action: Message<Action>, join: Params<Join>, mut state: State<Pending>, mut timers: Timers) {
    let deadline = action.hit_time + join.wait_for_actions;
    if action.event_time() < deadline && !action.is_late() {
        let Pending { show_time, click_time, .. } = state.get_or_default();
        *(if action.is_click { click_time } else { show_time }) = Some(action.action_time);
        timers.add_with(deadline, TimerOptions::new().event_time(action.hit_time));
    }
}

#[computation(id = "join", spec = false)]
fn on_deadline(timer: Timer<HitKey>, mut state: State<Pending>, mut out: Output<JoinedAction>) {
    if let Some(Pending { hit_payload: Some(payload), show_time: Some(show_time), click_time }) = state.take()
    {
        let (&HitKey { hit_id, hit_time }, click_time) = (timer.key(), click_time.unwrap_or(0));
        out.emit(JoinedAction {
            hit_id,
            hit_time,
            is_click: click_time != 0,
            show_time,
            click_time,
            hit_payload: &payload,
        });
    }
}

pub(super) fn join() -> Handlers {
    Handlers::new().with(on_hit).with(on_action).with(on_deadline)
}

#[test]
fn calls_get_the_answers_that_python_gave() {
    let service = Service::new(join());
    for vector in vectors("calls") {
        let (request, expected) = (unhex(&vector["request"]["hex"]), unhex(&vector["response"]["hex"]));
        let method = Method::at(vector["path"].as_str().unwrap()).unwrap();
        match method {
            // It mixes what no computation can have together, so it can only be read.
            _ if vector["name"] == "tour_batch" => assert_read_as_prost_reads(&request),
            Method::ProcessBatch => {
                assert_read_as_prost_reads(&request);
                let ours: pb::BatchResponse = call(&service, method, &request).unwrap();
                let theirs = pb::BatchResponse::decode(&expected[..]).unwrap();
                assert_eq!((meaning(&ours), ours.id, ours.job), (meaning(&theirs), theirs.id, theirs.job));
            }
            Method::CompanionInfo => {
                let join = |info: pb::InfoResponse| {
                    (
                        info.status,
                        yson::parse(&info.payload).unwrap().at(&["computations", "join"]).unwrap().clone(),
                    )
                };
                assert_eq!(
                    join(call(&service, method, &request).unwrap()),
                    join(prost::Message::decode(&expected[..]).unwrap())
                );
            }
            Method::PutJob => assert_eq!(
                call(&service, method, &request),
                Ok(pb::PutJobResponse::decode(&expected[..]).unwrap())
            ),
            Method::ListJobs => {
                let theirs = pb::ListJobsResponse::decode(&expected[..]).unwrap();
                let without_the_tour =
                    pb::ListJobsResponse { jobs: Vec::new(), process: std::process::id().into(), ..theirs };
                assert_eq!(call(&service, method, &request), Ok(without_the_tour));
            }
            _ => assert_eq!(service.call(method, &request, &|| false), Ok(expected)),
        }
    }
}

fn assert_read_as_prost_reads(bytes: &[u8]) {
    let [ours, theirs] = read_both_ways(bytes).unwrap();
    assert_eq!(ours, theirs);
}

/// What our decoder and prost each make of a request, if both accept it. An absent field is shown as its default.
pub(super) fn read_both_ways(bytes: &[u8]) -> Option<[String; 2]> {
    let (ours, theirs) = (BatchRequest::decode(bytes).ok()?, pb::Request::decode(bytes).ok()?);
    // The two sides have the same field names, so one macro lists the fields of either.
    macro_rules! show {
        ($it:ident, $message:expr, $timer:expr, $state:expr) => {{
            let small = ($it.id.encode_to_vec(), $it.job.encode_to_vec(), &$it.computation);
            let info = $it.info.as_ref().map(|info| info.encode_to_vec());
            let streams: Vec<_> = $it.streams.iter().map(|stream| stream.encode_to_vec()).collect();
            let watermarks: Vec<_> = $it.watermarks.iter().map(|it| (&it.stream, it.time)).collect();
            let messages: Vec<_> = $it.messages.iter().map($message).collect();
            let timers = [&$it.timers, &$it.visits].map(|all| all.iter().map($timer).collect::<Vec<_>>());
            let states = [&$it.internal_states, &$it.external_states, &$it.joined_states];
            let states = states.map(|all| all.iter().map($state).collect::<Vec<_>>());
            format!("{:?}", (small, info, streams, watermarks, messages, timers, states))
        }};
    }
    let ours = show!(
        ours,
        |&WireMessage { header: it, spec_id, payload }| (
            it.id,
            it.key,
            it.system_time,
            it.event_time,
            spec_id,
            payload
        ),
        |&WireTimer { header: it, stream, trigger }| (
            it.id,
            it.key,
            it.system_time,
            it.event_time,
            stream,
            trigger
        ),
        |WireState { name, schema, items, format }| {
            (name, schema, *format as i32, items.iter().map(|it| (it.key, it.value)).collect::<Vec<_>>())
        }
    );
    let theirs = show!(
        theirs,
        |pb::Keyed { message: it, key }| (
            it.id.as_bytes(),
            key,
            it.system_time,
            it.event_time(),
            it.spec_id as u64,
            &it.payload
        ),
        |it| (it.id.as_bytes(), &it.key, it.system_time, it.event_time(), it.stream.as_bytes(), it.trigger()),
        |it| (
            &it.name,
            it.schema(),
            it.format(),
            it.items.iter().map(|it| (&it.key, it.value())).collect::<Vec<_>>()
        )
    );
    Some([ours, theirs])
}
