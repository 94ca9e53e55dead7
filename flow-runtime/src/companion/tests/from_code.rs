//! Jobs of the config that `spec` prints for a program whose keys are renamed and whose times are microseconds.

use flow_core::spec::SpecSource;
use flow_core::yson::Node;

use super::*;
use crate::operator::Definition;
use crate::prelude::*;

#[derive(FlowRow)]
struct Visitor<'a> {
    name: &'a str,
    #[flow(event_time, out_of_order = "3s")]
    at: Timestamp,
}

#[derive(FlowRow)]
struct Gift<'a> {
    giver: &'a str,
}

#[derive(FlowRow)]
struct Thanks<'a> {
    to: &'a str,
}

#[computation(id = "thank", spec = false)]
fn thank(gift: Message<Gift>, mut out: Output<Thanks>) {
    out.emit(Thanks { to: gift.giver });
}

#[computation(id = "join", key = name, spec = false)]
fn on_visitor(_: Message<Visitor>, #[flow(wall_clock)] _timers: Timers) {}

#[computation(id = "join", key = to, spec = false)]
fn on_thanks(_: Message<Thanks>) {}

#[computation(id = "join", spec = false)]
fn on_timer(timer: Timer<&str>, #[flow(stream = "due")] mut out: Output<Gift>) {
    out.emit(Gift { giver: timer.key() });
}

fn handlers() -> Handlers {
    Handlers::new().with(thank).with(on_visitor).with(on_thanks).with(on_timer)
}

fn config(file: Option<&Node>) -> Node {
    let file = file.map(|config| SpecSource::new("printed", yson::to_pretty(config)));
    let (pipeline, diagnostics) = Definition::new(file, handlers()).link().unwrap();
    assert!(diagnostics.is_empty(), "{diagnostics}");
    let (config, diagnostics) = crate::companion::launch::config(&pipeline.unwrap()).unwrap();
    assert!(diagnostics.is_empty(), "{diagnostics}");
    config
}

/// A batch for one computation, with the spec and the streams that a worker would take from the config.
fn job(id: &str, own_streams: &[(&str, &str)], shared: &[&str]) -> pb::Request {
    let config = config(None);
    let mut request = request(id, "", own_streams);
    let info = request.info.as_mut().unwrap();
    info.spec = yson::to_binary(config.at(&["spec", "computations", id]).unwrap());
    for &name in shared {
        let schema = yson::to_binary(config.at(&["spec", "streams", name, "schema"]).unwrap());
        info.streams.push(pb::Stream { name: name.into(), spec_id: info.streams.len() as i64, schema });
    }
    request
}

#[test]
fn every_input_stream_has_the_keys_columns_and_no_assigner_is_too_fine() {
    let printed = config(None);
    let text = |path: &[&str]| yson::to_text(printed.at(&[&["spec"], path].concat()).unwrap());
    assert!(text(&["computations", "join", "group_by_schema"]).contains("name_or_to"));
    assert!(["visitor", "thanks"].iter().all(|stream| text(&["streams", stream]).contains("name_or_to")));
    assert!(!text(&["computations", "visitor_reader", "watermark_strategy"]).contains("assigner"));
    assert!(text(&["computations", "gift_reader", "computation_class_name"]).contains("Passthrough"));
    assert_eq!(config(Some(&printed)).at(&["spec", "streams"]), printed.at(&["spec", "streams"]));
}

#[test]
fn the_companion_reads_the_source_and_adds_its_time_and_key() {
    let queue = [("visitor_queue", "extra: int64, name: utf8, at: timestamp")];
    let request = job("visitor_reader", &queue, &["visitor"]).message(0, "p", "1; ann; 7999999u");
    assert_eq!(run(handlers(), &request).unwrap(), ["m0 -> 1: ann 7999999u ann at 7"]);
}

#[test]
fn a_handlers_rows_gain_the_key_column_and_a_timer_reads_it_by_position() {
    let request = job("thank", &[], &["gift", "thanks"]).message(0, "p", "bob");
    assert_eq!(run(handlers(), &request).unwrap(), ["m0 -> 1: bob bob"]);
    let request = job("join", &[], &["visitor", "thanks", "due"]).message(1, "bob", "bob; bob");
    assert_eq!(run(handlers(), &request.timer("timer", "bob", Some(5))).unwrap(), ["t0 -> 2: bob"]);
}
