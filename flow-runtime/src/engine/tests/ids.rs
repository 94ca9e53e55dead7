//! The ids of timers and visits.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::pipeline::START;
use super::{Bench, MANAGED, checked, source};
use crate::connector::input::Mode;
use crate::engine::Job;
use crate::operator::Handlers;
use crate::prelude::*;

const KEYS: u64 = 40;

#[derive(FlowRow)]
struct Request {
    key: String,
    time: u64,
    /// The triggers that the message sets and, after each `>`, those that the next timers to fire set in turn.
    /// Each counts from `time`, and has an `s` in front if it is for the stream `slow`.
    script: String,
}

#[derive(FlowRow, Default)]
#[flow(state = "script")]
struct Script {
    time: u64,
    rest: String,
}

#[derive(FlowRow)]
struct Seen {
    id: String,
}

fn set_next(script: &mut Script, mut fast: Timers, mut slow: Option<Timers>) {
    let (next, rest) = script.rest.split_once('>').unwrap_or((&script.rest, ""));
    for trigger in next.split_whitespace() {
        let time = UnixTime::from_secs(script.time + trigger.trim_start_matches('s').parse::<u64>().unwrap());
        if trigger.starts_with('s') { slow.as_mut().unwrap().add(time) } else { fast.add(time) }
    }
    script.rest = rest.to_owned();
}

#[computation(id = "main", spec = false)]
fn on_request(
    request: Message<Request>,
    mut state: State<Script>,
    #[flow(timer = "fast")] fast: Timers,
    #[flow(timer = "slow")] slow: Timers,
) {
    let script = state.get_or_default();
    *script = Script { time: request.time, rest: request.script.clone() };
    set_next(script, fast, Some(slow));
}

#[computation(id = "main", spec = false)]
fn on_timer(
    #[flow(timer = "fast", timer = "slow")] timer: Timer,
    mut state: State<Script>,
    #[flow(timer = "fast")] fast: Timers,
    mut out: Output<Seen>,
) {
    out.emit(Seen { id: timer.meta().id() });
    set_next(state.get_or_default(), fast, None);
}

#[computation(id = "main", spec = false)]
fn on_visit(visit: Visit, #[flow(timer = "fast")] mut fast: Timers, mut out: Output<Seen>) {
    out.emit(Seen { id: visit.meta().id() });
    (0..2).for_each(|_| fast.add(UnixTime::from_secs(START + 5000)));
}

fn bench() -> Bench {
    let main = format!(
        "main = {{computation_class_name = \"NYT::NFlow::NCompanion::TTransformCompanionComputation\";
            group_by_schema = [{{name = hash; expression = \"farm_hash(key)\"; type = uint64; required = %true}};
                {{name = key; type = utf8}}]; {MANAGED};
            input_stream_ids = [request]; output_stream_ids = [seen]; key_visitor_streams = {{sweep = {{}}}};
            timer_streams = {{fast = {{deduplicate_equal_timestamps = %false; streams = [request]}};
                slow = {{streams_with_delays = {{request = \"100s\"}}}}}};
            streams_dependency = {{seen = [fast; slow; sweep]; fast = [request; fast; slow; sweep];
                slow = [request]}};
            allow_timer_self_dependency = %true; parameters = {{internal_states = [script]}}}};"
    );
    let spec = source("request", false, "watermark_generator = {out_of_orderness_bound = \"0s\"}") + &main;
    let dynamic = "request_reader = {max_rows_per_batch = 3};
        main = {key_visitor_streams = {sweep = {period = \"1h\"}}}";
    Bench::new(
        checked(&spec, dynamic, Handlers::new().with(on_request).with(on_timer).with(on_visit)),
        &["seen"],
    )
}

/// The keys are long and alike, so that their first bytes do not order them.
fn write(bench: &Bench, script: &str) {
    let mut text = "key,time,script\n".to_owned();
    (0..KEYS).for_each(|key| writeln!(text, "{key:060},{},{script}", START + 10 * key).unwrap());
    bench.write("request/1.csv", &text);
}

fn ids(bench: &Bench) -> Vec<String> {
    bench.rows("seen").iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn timers_and_visits_have_unique_ids_and_one_order_for_any_workers_and_across_a_restart() {
    let scripts =
        [("5 5 5", 3), ("5>5>5", 3), ("5>4>5", 3), ("5 6>9>9", 4), ("5 50>1>>1", 4), ("20 s10>>20", 3)];
    for (script, timers) in scripts {
        let bench = bench();
        write(&bench, script);
        bench.run(bench.job()).unwrap();
        let expected = ids(&bench);
        // Each key also has a visit, which sets two timers.
        assert_eq!(expected.iter().collect::<BTreeSet<_>>().len() as u64, KEYS * (timers + 3), "{script}");
        assert_eq!(expected.len() as u64, KEYS * (timers + 3), "{script}");
        for workers in [2, 5] {
            bench.forget_runs();
            bench.run(Job { workers, ..bench.job() }).unwrap();
            assert_eq!(ids(&bench), expected, "{script}, {workers} workers");
        }
        bench.forget_runs();
        bench.run(Job { workers: 3, mode: Mode::KeepOpen, ..bench.durable_job() }).unwrap();
        bench.run(Job { workers: 2, ..bench.durable_job() }).unwrap();
        assert_eq!(ids(&bench).iter().collect::<BTreeSet<_>>().len(), expected.len(), "{script}");
    }
}

#[test]
fn a_timer_that_its_message_and_trigger_tell_apart_has_only_those_in_its_id() {
    let bench = bench();
    write(&bench, "5 5>7");
    bench.run(Job { workers: 2, ..bench.job() }).unwrap();
    let ids = ids(&bench);
    for message in 0..KEYS {
        for trigger in [5, 7].map(|delay| START + 10 * message + delay) {
            let id = format!("{message:016x}-fast:7{trigger:x}");
            assert!(ids.contains(&id), "no {id} in {ids:?}");
        }
    }
}
