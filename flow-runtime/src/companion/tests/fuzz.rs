//! Valid input, damaged at random. `FLOW_FUZZ_SECONDS` keeps each test going, from seed `FLOW_FUZZ_SEED` on.

use std::time::{Duration, Instant};

use fastrand::Rng;
use flow_core::schema::Schema;
use flow_core::spec::schema_from_yson;

use super::vectors::{read_both_ways, unhex, vectors};
use super::*;
use crate::companion::columns::{WireRowDecoder, WireRowEncoder};
use crate::companion::wire::protobuf::ProtoWriter;
use crate::panics;

/// `case` says whether its input was accepted. Both must happen, or the damage is too light or too heavy.
fn fuzz(least: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let number = |name| std::env::var(name).map_or(0, |text| text.parse().unwrap());
    let (first, end) =
        (number("FLOW_FUZZ_SEED"), Instant::now() + Duration::from_secs(number("FLOW_FUZZ_SECONDS")));
    let mut counts = [0; 2];
    for seed in (first..).take_while(|seed| seed - first < least || Instant::now() < end) {
        let accepted = panics::catch(|| case(&mut Rng::with_seed(seed)));
        counts[usize::from(accepted.unwrap_or_else(|panic| panic!("seed {seed} {panic}")))] += 1;
    }
    println!("{} refused, {} accepted", counts[0], counts[1]);
    assert!(counts.iter().all(|&count| count > least / 50));
}

fn damage(rng: &mut Rng, bytes: &mut Vec<u8>) {
    const PIECES: &[&[u8]] = &[
        b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
        b"\xff\xff\xff\xff\x0f",
        b"\x80",
        b"\0",
        b"\x02",
        b"\x03",
        b"\x04",
        b"\x11",
        b"\x12",
        b"#",
        b"[",
        b"]",
        b"{",
        b"<a=1>",
        b";",
        b"\"",
        b"\\",
        b"%nan",
        b"-",
        b"1e999",
        b"/*",
        b"[];",
    ];
    for _ in 0..[1, 1, 2, 5][rng.usize(..4)] {
        let start = rng.usize(..=bytes.len());
        let mut end = bytes.len().min(start + 1);
        let piece = match rng.u8(..8) {
            0 => vec![rng.u8(..)],
            1 | 2 => bytes[start..end].iter().map(|byte| byte ^ 1 << rng.u8(..8)).collect(),
            3 | 4 => PIECES[rng.usize(..PIECES.len())].to_vec(),
            5 => bytes[rng.usize(..=start)..start].to_vec(),
            _ => {
                end = bytes.len().min(start + (1 << rng.u8(..8)));
                Vec::new()
            }
        };
        bytes.splice(start..if rng.u8(..4) == 0 { start } else { end }, piece);
    }
}

/// Changes one value of a document and keeps it well formed, which reaches past the parser.
fn reshape(rng: &mut Rng, node: &mut yson::Node) {
    const VALUES: &str = r#"[#; 0; -1; 18446744073709551615u; %true; %nan; ""; "\xff"; []; {}; [[]]; [#; #]; a; out; word;
        "/total"; any; null; void; int8; uint64; float; date; timestamp64; uuid; json; string; yson; [a; a];
        {type_name = optional; item = {type_name = optional; item = yson}}; {type_name = tuple; elements = []};
        {type_name = list; item = null}; {type_name = decimal; precision = 76; scale = 0}; {type_name = struct; members = []};
        {type_name = variant; elements = [{type = void}; {type = int16}]}; {type_name = variant; members = []};
        {type_name = tagged; tag = t; item = {type_name = optional; item = bool}};
        {type_name = dict; key = {type_name = optional; item = uint8}; value = double};
        TSwiftMapCompanionComputation; TTransformOrderedSourceCompanionComputation; TPassthroughComputation]"#;
    thread_local!(static ALL: yson::Node = pb::parse(VALUES));
    let deeper = rng.u8(..10) > 0;
    match &mut node.value {
        yson::Value::List(items) if deeper && !items.is_empty() => {
            let index = rng.usize(..items.len());
            match rng.u8(..10) {
                0 => drop(items.remove(index)),
                1 => items.push(items[index].clone()),
                _ => reshape(rng, &mut items[index]),
            }
        }
        yson::Value::Map(map) if deeper && !map.is_empty() => {
            let index = rng.usize(..map.entries.len());
            if rng.u8(..8) == 0 {
                drop(map.entries.remove(index))
            } else {
                reshape(rng, &mut map.entries[index].node)
            }
        }
        _ => *node = ALL.with(|all| rng.choice(all.as_list().unwrap()).unwrap().clone()),
    }
}

fn damage_part(rng: &mut Rng, bytes: &mut Vec<u8>) {
    match yson::parse(bytes) {
        Ok(mut node) if rng.u8(..4) > 0 => {
            reshape(rng, &mut node);
            *bytes = yson::to_binary(&node);
        }
        _ => damage(rng, bytes),
    }
}

#[test]
fn the_yson_parser_refuses_or_reads_what_it_can_write_again() {
    let (_, request) = columns::everything();
    let info = request.info.unwrap();
    let nodes = [
        yson::parse(&info.spec).unwrap(),
        pb::values(&request.messages[0].message.payload).into_iter().fold(
            pb::parse("<a = [1.5e3; %-inf]> {}"),
            |mut map, value| {
                *map.entry(&value.describe()) = value.clone();
                map
            },
        ),
    ];
    let seeds: Vec<_> = nodes
        .iter()
        .flat_map(|it| [yson::to_binary(it), yson::to_text(it).into(), yson::to_pretty(it).into()])
        .collect();
    fuzz(2000, |rng| {
        let mut bytes = rng.choice(&seeds).unwrap().clone();
        damage(rng, &mut bytes);
        let check = |node: yson::Node| {
            let text = yson::to_text(&node);
            for written in [yson::to_binary(&node), yson::to_pretty(&node).into(), text.clone().into()] {
                assert_eq!(yson::to_text(&yson::parse(&written).unwrap()), text);
            }
        };
        let within = |error: &yson::Error| {
            assert!(error.span().is_none_or(|it| it.start <= it.end && it.end <= bytes.len()))
        };
        yson::parse(&bytes).map(check).inspect_err(within).is_ok()
    });
}

#[test]
fn the_row_decoder_refuses_or_reads_what_it_can_write_again() {
    let (_, request) = columns::everything();
    let columns = yson::parse(&request.info.unwrap().streams[0].schema).unwrap();
    let values = pb::values(&request.messages[0].message.payload);
    let rewrite = |schema: &Schema, rows: &[&[u8]]| {
        let batch = WireRowDecoder::new(schema, None).decode(rows).ok()?;
        let mut written = Vec::new();
        WireRowEncoder::new(schema, &batch).write(rows.len() - 1, &[], &mut written).unwrap();
        Some(written)
    };
    fuzz(2000, |rng| {
        let start = rng.usize(..values.len());
        let picked = start..values.len().min(start + rng.usize(1..5));
        let mut columns = yson::Node::list(columns.as_list().unwrap()[picked.clone()].to_vec());
        let mut cells = values[picked].to_vec();
        let encode =
            |cells: &[yson::Node]| pb::row(&cells.iter().map(yson::to_text).collect::<Vec<_>>().join(";"));
        let whole = encode(&cells);
        if rng.bool() {
            let index = rng.usize(..cells.len());
            reshape(rng, &mut cells[index]);
            if cells[index].as_map().is_some() && cells[index].get("any").is_none() {
                cells[index] = yson::Node::map([("any", cells[index].clone())]);
            }
        }
        let mut row = encode(&cells);
        match rng.u8(..3) {
            0 => damage(rng, &mut row),
            1 => reshape(rng, &mut columns),
            _ => {}
        }
        let Ok(schema) = schema_from_yson(&columns) else { return false };
        let Some(written) = rewrite(&schema, &[&whole[..], &row][rng.usize(..2)..]) else { return false };
        assert_eq!(rewrite(&schema, &[&written]), Some(written));
        true
    });
}

#[test]
fn the_service_answers_any_request_with_a_response_or_a_reason() {
    let (trail, request) = batches::trail();
    let request = request
        .message(0, "x", "p")
        .message(1, "x", "q")
        .timer("tick", "x", Some(9))
        .timer("sweep", "x", None);
    let mut join = pb::Request::decode(&unhex(&vectors("calls")[3]["request"]["hex"])[..]).unwrap();
    join.info = pb::Request::decode(&unhex(&vectors("calls")[2]["request"]["hex"])[..]).unwrap().info;
    let seeds = [
        (trail, request),
        (vectors::join(), join),
        batches::source(),
        columns::everything(),
        states::internal(&[("x", b"{count=5}".into()), ("same", pb::binary("{count=1u;last=p;weight=2}"))]),
        states::external(
            "note: utf8, other: any, sum: uint64",
            &[("x", "n; {any = [1]}; 5u"), ("new", "#; #; #")],
        ),
        states::joined(""),
        states::joined(states::OVERRIDE),
        (resources::handlers(), resources::batch(1, 0)),
    ];
    fuzz(600, |rng| {
        let (handlers, mut request) = rng.choice(&seeds).unwrap().clone();
        let service = Service::new(handlers);
        let mut init = resources::command(0, 1, "dependencies = []; dynamic_spec = {parameters = {}};");
        let info = request.info.as_mut().unwrap();
        let mut parts = vec![&mut info.spec, &mut info.dynamic_spec, init.argument.as_mut().unwrap()];
        parts.extend(info.streams.iter_mut().chain(&mut request.streams).map(|stream| &mut stream.schema));
        parts.extend(
            request.messages.iter_mut().take(2).flat_map(|it| [&mut it.key, &mut it.message.payload]),
        );
        parts.extend(request.timers.iter_mut().chain(&mut request.visits).map(|timer| &mut timer.key));
        for state in request
            .internal_states
            .iter_mut()
            .chain(&mut request.external_states)
            .chain(&mut request.joined_states)
        {
            parts.extend(&mut state.schema);
            parts
                .extend(state.items.iter_mut().flat_map(|item| item.value.iter_mut().chain([&mut item.key])));
        }
        let damaged_parts = rng.usize(..3);
        for _ in 0..damaged_parts {
            let index = rng.usize(..parts.len());
            damage_part(rng, parts[index]);
        }
        call::<pb::ResourceResponse>(&service, Method::ResourceExecute, &init.encode_to_vec()).unwrap();
        let mut bytes = request.encode_to_vec();
        if damaged_parts == 0 {
            damage(rng, &mut bytes);
        }
        let others = [Method::PutJob, Method::RemoveJob, Method::ListJobs, Method::ResourceExecute];
        let _ = service.call(rng.choice(others).unwrap(), &bytes, &|| false);
        let outcome = service.call(Method::ProcessBatch, &bytes, &|| false);
        // A handler's panic is caught, and so would hide one in the code that calls it.
        let is_ours = |reason: &String| reason.contains("panicked");
        assert!(!outcome.as_ref().is_err_and(is_ours), "{outcome:?}");
        outcome.is_ok()
    });
}

#[test]
fn a_request_is_read_as_prost_reads_it() {
    let calls =
        vectors("calls").into_iter().filter(|it| it["path"].as_str().unwrap().ends_with("/ProcessBatch"));
    let seeds: Vec<_> = calls.map(|it| unhex(&it["request"]["hex"])).collect();
    fuzz(3000, |rng| {
        let mut bytes = rng.choice(&seeds).unwrap().clone();
        damage(rng, &mut bytes);
        read_both_ways(&bytes).map(|[ours, theirs]| assert_eq!(ours, theirs)).is_some()
    });
}

#[test]
fn fields_are_written_as_prost_writes_them() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let (mut written, mut group) = (Vec::new(), pb::Group::default());
        ProtoWriter(&mut written).nested(1, |out| {
            for _ in 0..rng.u8(..5) {
                let (trigger, length) = (rng.u64(..) >> rng.u8(..64), rng.usize(..1 << 15) >> rng.u8(..16));
                let stream = rng.alphabetic().to_string().repeat(length);
                out.nested(2, |out| {
                    out.number(1, trigger);
                    out.bytes(3, stream.as_bytes());
                });
                group.timers.push(pb::NewTimer { trigger, event_time: None, stream: Some(stream) });
            }
        });
        assert!(written == pb::Effects { groups: vec![group], ..Default::default() }.encode_to_vec());
    }
}
