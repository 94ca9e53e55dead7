//! What handlers see of a request, and where their rows and timers end up.

use super::*;
use crate::prelude::*;

#[derive(FlowRow)]
#[flow(stream = "a")]
pub(super) struct Text<'a> {
    pub text: &'a str,
}

#[derive(FlowRow)]
pub(super) struct Out<'a> {
    pub text: &'a str,
}

#[derive(FlowRow)]
struct Word<'a> {
    word: &'a str,
}

#[derive(FlowRow, Default)]
#[flow(state = "trail")]
struct Trail {
    text: String,
}

#[computation(id = "trail", spec = false)]
fn extend(
    #[flow(stream = "a", stream = "b")] row: Message<Text>,
    mut trail: State<Trail>,
    mut out: Output<Out>,
) -> Result<(), String> {
    assert!(row.text != "panic", "as asked");
    if row.text == "fail" {
        return Err("100% as asked ☃".into());
    }
    trail.get_or_default().text += row.text;
    out.emit(Out { text: &trail.get_or_default().text });
    Ok(())
}

#[computation(id = "trail", spec = false)]
fn flush(timer: Timer<Word>, mut trail: State<Trail>, mut out: Output<Out>) {
    let text = format!(
        "{} {} {}",
        timer.key().word,
        timer.trigger().as_secs(),
        trail.take().unwrap_or_default().text
    );
    out.emit_with(Out { text: &text }, EmitOptions::new().event_time(timer.trigger()));
}

#[computation(id = "trail", spec = false)]
fn sweep(visit: Visit<Word>, trail: State<Trail>, mut timers: Timers) {
    if trail.get().is_some() {
        timers.add(UnixTime::from_secs(1000 + visit.key().word.len() as u64));
    }
}

const STREAMS: &[(&str, &str)] =
    &[("a", "text: utf8"), ("b", "text: utf8"), ("out", "extra: int64, text: utf8")];

pub(super) fn trail() -> (Handlers, pb::Request) {
    let spec = format!(
        "{TRANSFORM} input_stream_ids = [a; b]; output_stream_ids = [out]; parameters = {{internal_states = [trail]}};
         timer_streams = {{tick = {{}}}}; key_visitor_streams = {{sweep = {{}}}}; streams_dependency = {{tick = [a; sweep]}}"
    );
    (Handlers::new().with(extend).with(flush).with(sweep), request("trail", &spec, STREAMS))
}

#[test]
fn messages_come_first_then_timers_then_visits() {
    let (handlers, request) = trail();
    let request = request.timer("sweep", "x", None).timer("sweep", "yy", None).timer("tick", "x", Some(200));
    let request = request.message(1, "x", "p").message(0, "yy", "q").message(0, "x", "r");
    let expected = [
        "m0 -> 2: # p",
        "m1 -> 2: # q",
        "m2 -> 2: # pr",
        "t0 -> 2: # x 200 pr at 200",
        "v1 -> tick for 1002 at 90",
        "trail[yy] = {text=q}",
    ];
    assert_eq!(run(handlers, &request).unwrap(), expected);
}

#[test]
fn mixed_streams_give_what_one_message_at_a_time_would() {
    for seed in 0..30 {
        let ((handlers, mut request), mut rng) = (trail(), fastrand::Rng::with_seed(seed));
        let (mut trails, mut expected) = (vec![String::new(); rng.usize(1..20)], Vec::new());
        for number in 0..120 {
            let (key, letter) = (rng.usize(..trails.len()), rng.lowercase());
            request = request.message(rng.i64(0..2), &format!("k{key}"), &letter.to_string());
            trails[key].push(letter);
            expected.push(format!("m{number} -> 2: # {}", trails[key]));
        }
        assert_eq!(run(handlers, &request).unwrap()[..120], expected, "seed {seed}");
    }
}

#[test]
fn a_failure_names_its_input_and_the_next_batch_is_served() {
    let (handlers, start) = trail();
    let (service, start) = (Service::new(handlers), start.message(0, "x", "p"));
    let with = |spec_id, values| process(&service, &start.clone().message(spec_id, "y", values));
    assert_fails(with(1, "fail"), &["`trail` failed: 100% as asked", "extend", "`b`", "message m1"]);
    assert_fails(with(1, "panic"), &["panicked", "as asked", "word", "message m1"]);
    assert_fails(with(1, "#"), &["column `text`", "null", "`b`", "message m1"]);
    assert_fails(with(1, r#""\xff""#), &["column `text`", "UTF-8", "`b`", "message m1"]);
    assert_fails(with(1, "5"), &["column `text`: expected utf8, found the number 5", "`b`"]);
    assert_fails(with(1, "p; q"), &["one value for each column", "`b`"]);
    assert_fails(with(2, "p"), &["spec id 2"]);
    assert_fails(process(&service, &start.clone().timer("tock", "x", Some(1))), &["timer stream `tock`"]);
    assert_eq!(with(0, "q").unwrap()[..2], ["m0 -> 2: # p", "m1 -> 2: # q"]);
}

#[computation(id = "meta", spec = false)]
fn describe(#[flow(stream = "a", stream = "b")] row: Message<Text>, epoch: Epoch, mut out: Output<Out>) {
    let (meta, key) = (row.meta(), row.meta().key());
    let (hash, word) = (key.get::<u64>("hash").unwrap(), key.get::<&str>("word").unwrap());
    let (system, watermark) = (meta.system_time().as_secs(), epoch.watermark().as_secs());
    out.emit(Out {
        text: &format!(
            "{} {} {hash} {word} {system} {watermark} {}",
            meta.id(),
            meta.stream(),
            row.is_late()
        ),
    });
}

#[test]
fn the_watermark_is_the_least_of_the_input_streams_alone() {
    let spec = format!("{TRANSFORM} input_stream_ids = [a; b]; output_stream_ids = [out]");
    let mut request = request("meta", &spec, STREAMS).message(1, "x", "p");
    let mut after = |stream: &str, time| {
        request.watermarks.push(pb::Watermark { stream: stream.into(), time });
        run(Handlers::new().with(describe), &request).unwrap()
    };
    assert_eq!(after("a", 300), ["m0 -> 2: # m0 b 7 x 500 0 false"]);
    assert_eq!(after("b", 200), ["m0 -> 2: # m0 b 7 x 500 200 true"]);
    assert_eq!(after("timer", 1), ["m0 -> 2: # m0 b 7 x 500 200 true"]);
}

#[computation(id = "source", spec = false)]
fn split(record: Record<Text>, mut out: Output<Out>) {
    assert_eq!(record.meta().key().columns().count(), 0);
    for text in record.text.split(' ') {
        let options = match text {
            "hashed" => EmitOptions::new().id_suffix(IdSuffix::PayloadHash),
            "named" => EmitOptions::new().id_suffix(IdSuffix::Text("n".into())),
            _ => EmitOptions::new().distribute(text != "dropped"),
        };
        out.emit_with(Out { text }, options);
    }
}

pub(super) fn source() -> (Handlers, pb::Request) {
    let spec = "computation_class_name = TSwiftOrderedSourceCompanionComputation;
                source_streams = {queue = {}}; output_stream_ids = [out]";
    let mut request = request("source", spec, &[("out", "text: utf8")]);
    request.streams = streams(&[("queue", "offset: int64, text: utf8"), ("out", "text: utf8")]);
    let request = request.message(0, "partition", r#"1; "plain hashed named""#);
    (Handlers::new().with(split), request.message(0, "partition", r#"2; "dropped kept""#))
}

#[test]
fn a_source_sends_distribute_flags_and_id_suffixes() {
    let (handlers, mut request) = source();
    let service = Service::new(handlers);
    let expected = [
        "m0 -> 1: plain",
        "m0 -> 1: hashed suffix 1:",
        "m0 -> 1: named suffix 2:n",
        "m1 -> 1: dropped hidden",
        "m1 -> 1: kept",
    ];
    assert_eq!(process(&service, &request).unwrap(), expected);

    // Each batch numbers its streams anew, and may hold several versions of the source's schema.
    (request.info, request.messages) = (None, Vec::new());
    request.streams =
        streams(&[("out", "text: utf8"), ("queue", "text: utf8"), ("queue", "text: utf8, new: double")]);
    let request = request.message(2, "partition", "p; 1.5").message(1, "partition", "q");
    assert_eq!(process(&service, &request).unwrap(), ["m0 -> 0: p", "m1 -> 0: q"]);
}

/// The request of [`source`], for another spec.
fn as_source(class: &str, keys: &str) -> Result<Vec<String>, String> {
    let (handlers, mut request) = source();
    let spec = format!(
        "{{computation_class_name = {class}; source_streams = {{queue = {{}}}}; output_stream_ids = [out]; {keys}}}"
    );
    request.info.as_mut().unwrap().spec = pb::binary(&spec);
    run(handlers, &request)
}

#[test]
fn only_a_swift_computation_sends_id_suffixes() {
    let sent = as_source("TTransformOrderedSourceCompanionComputation", "").unwrap();
    assert_eq!(sent[1..4], ["m0 -> 1: hashed", "m0 -> 1: named", "m1 -> 1: dropped hidden"]);
}

#[test]
fn a_swift_job_with_state_is_refused() {
    let outcome =
        as_source("TSwiftOrderedSourceCompanionComputation", "parameters = {internal_states = [seen]}");
    assert_fails(outcome, &["would not get the state `seen`", "make it a transform source"]);
}

#[computation(id = "merge", spec = false)]
fn merge(rows: Batch<Text>, mut out: Output<Out>) {
    assert_eq!(rows.arrow().num_columns(), 2);
    out.emit(Out { text: &rows.iter().map(|row| row.text).collect::<String>() });
}

#[computation(id = "merge", spec = false)]
fn reverse(#[flow(stream = "b")] rows: Batch<Text>, mut out: PerRow<Output<Out>>) {
    rows.iter().rev().for_each(|row| out.of(row).emit(Out { text: row.text }));
}

#[test]
fn a_batch_handler_sees_its_stream_whole_and_keeps_its_own_order() {
    let spec = "computation_class_name = TSwiftMapCompanionComputation; input_stream_ids = [a; b];
                output_stream_ids = [out]; parameters = {allow_batching_with_relaxed_guarantees = %true}";
    let request = request("merge", spec, &[("a", "text: utf8, unread: int8"), STREAMS[1], STREAMS[2]]);
    let request =
        request.message(0, "x", "p; 1").message(1, "x", "q").message(0, "x", "r; 2").message(1, "x", "s");
    let expected = ["m0+m2 -> 2: # pr", "m3 -> 2: # s", "m1 -> 2: # q"];
    assert_eq!(run(Handlers::new().with(merge).with(reverse), &request).unwrap(), expected);
}
