//! Open windows in a state directory.

use std::sync::Arc;

use serde_json::{Value, json};

use super::pipeline::{Event, csv};
use crate::Handlers;
use crate::aggregate::{Count, Max};
use crate::connector::input::Mode;
use crate::connector::{self, FileOptions};
use crate::disk::RealDisk;
use crate::engine::tests::{Bench, place};
use crate::engine::{Content, Job, JobOutput, Report, StoredCheckpoint};
use crate::error::Error;
use crate::operator::{Definition, Pipeline};
use crate::prelude::*;

#[derive(FlowRow, Default, Merge)]
struct Tally {
    rows: Count,
    highest: Max<u64>,
}

#[derive(FlowRow)]
struct Total {
    key: u64,
    start: u64,
    rows: u64,
}

macro_rules! versions {
    ($($function:ident [$($window:tt)*])*) => {$(
        #[computation(id = "count", key = key, $($window)*)]
        fn $function(event: Message<Event>, mut tally: Window<Tally>) {
            tally.rows.add();
            tally.highest.add(event.id);
        }
    )*};
}

versions! {
    first [tumbling = "1m"]
    respelled [tumbling = "60s"]
    longer [tumbling = "2m"]
    zoned [tumbling = "1m", zone = "Europe/Paris"]
    sessions [session = "1m"]
}

#[computation(id = "count")]
fn on_closed(window: Closed<u64, Tally>, mut out: crate::Output<Total>) {
    out.emit(Total { key: *window.key(), start: window.start().as_secs(), rows: window.rows.get() });
}

fn pipeline<F: 'static>(on_event: F) -> Pipeline {
    linked(Handlers::new().with(on_event).with(on_closed))
}

pub(super) fn linked(handlers: Handlers) -> Pipeline {
    let mut definition = Definition::new(None, handlers);
    definition.settings.push("event.out_of_order=1m".parse().unwrap());
    definition.link().unwrap().0.unwrap()
}

pub(super) fn keep_open(bench: &Bench) -> Job {
    Job { mode: Mode::KeepOpen, ..bench.durable_job() }
}

/// Key 1 has had a window close and has two open, and key 2 has one open.
fn stopped() -> (Bench, Report) {
    let bench = Bench::new(pipeline(first), &["total"]);
    let events = [(1, 70), (1, 130), (2, 140), (1, 185), (1, 150)].into_iter().zip(0..);
    let events: Vec<_> = events.map(|((key, second), id)| Event { time: second * 1000, key, id }).collect();
    bench.write("event/1.csv", &csv(&events));
    let report = bench.run(keep_open(&bench)).unwrap();
    (bench, report)
}

fn totals(bench: &Bench) -> Vec<String> {
    bench.rows("total").iter().map(|row| format!("{} {} {}", row["key"], row["start"], row["rows"])).collect()
}

#[test]
fn open_windows_are_counted_and_export_with_a_row_for_each() {
    let (bench, report) = stopped();
    let counts: Vec<_> = report.computations.iter().map(|it| (&*it.id, it.open_windows, it.timers)).collect();
    assert_eq!(counts, [("event_reader", None, 0), ("count", Some(3), 2)]);
    let stored = StoredCheckpoint::open(&bench.path("state")).unwrap();
    let listed = stored.contents().unwrap().computations.pop().unwrap().windows.unwrap();
    assert_eq!((&*listed.shape, listed.open, listed.fields.columns.len()), ("tumbling 1m", 3, 2));

    let sink = |name: &str| {
        let place = place("jsonl:", &bench.path("out").join(name));
        Box::new(move |context| connector::open_sink(&place, &FileOptions::default(), context))
    };
    assert_eq!(stored.export("count", "open_windows", sink("stored"), Arc::new(RealDisk)).unwrap(), 3);
    let content = Content::State { computation: "count".into(), state: "open_windows".into() };
    let mut job = keep_open(&bench);
    job.outputs.push(JobOutput { content, place: "live".into(), open: sink("live") });
    bench.run(job).unwrap();

    let rows = bench.rows("stored");
    assert_eq!(bench.rows("live"), rows);
    let column = |name| rows.iter().map(|row| row[name].clone()).collect::<Value>();
    assert_eq!(
        ["key", "rows", "highest"].map(column),
        [json!([1, 1, 2]), json!([2, 1, 1]), json!([4, 3, 2])]
    );
    let minutes = |minutes: [u8; 3]| json!(minutes.map(|minute| format!("1970-01-01T00:0{minute}:00Z")));
    assert_eq!(column("window_start"), minutes([2, 3, 2]));
    assert_eq!(column("window_end"), minutes([3, 4, 3]));
}

#[test]
fn the_same_window_goes_on_however_it_is_spelled() {
    let bench = Bench { pipeline: pipeline(respelled), ..stopped().0 };
    bench.run(bench.durable_job()).unwrap();
    assert_eq!(totals(&bench), ["1 60 1", "1 120 2", "2 120 1", "1 180 1"]);
}

#[test]
fn another_size_kind_or_zone_is_refused_by_name_until_the_open_windows_are_dropped() {
    for (next, shape, dropped) in [
        (pipeline(longer), "tumbling 2m", "open_windows"),
        (pipeline(zoned), "tumbling 1m in Europe/Paris", "open_windows"),
        (pipeline(sessions), "session 1m", "count:open_windows"),
    ] {
        let bench = Bench { pipeline: next, ..stopped().0 };
        let refusal = bench.run(keep_open(&bench)).as_ref().map_err(Error::to_string).unwrap_err();
        let expected = format!(
            "the window of `count` was `tumbling 1m` and is now `{shape}`, and 3 windows are open; to discard the \
             data, add `--drop open_windows`"
        );
        assert!(refusal.ends_with(&expected), "{refusal}");
        bench.run(Job { dropped: vec!["other:open_windows".into()], ..keep_open(&bench) }).unwrap_err();
        let report = bench.run(Job { dropped: vec![dropped.into()], ..keep_open(&bench) }).unwrap();
        assert_eq!(report.computations[1].keys, 0);
        bench.write("event/2.csv", &csv(&[Event { time: 240_000, key: 1, id: 9 }]));
        bench.run(bench.durable_job()).unwrap();
        assert_eq!(totals(&bench), ["1 60 1", "1 240 1"]);
    }
}

#[test]
fn only_a_row_whose_window_has_closed_fails_a_run_that_allows_none_to_be_late() {
    let (bench, _) = stopped();
    let strict = || bench.run(Job { fail_on_late: true, ..keep_open(&bench) });
    bench.write("event/2.csv", &csv(&[Event { time: 120_000, key: 1, id: 8 }]));
    strict().unwrap();
    bench.write("event/3.csv", &csv(&[Event { time: 119_999, key: 1, id: 9 }]));
    let error = strict().unwrap_err().to_string();
    assert!(error.contains("3.csv") && error.contains("a row of `event` is late"), "{error}");
}

#[derive(FlowRow, Default)]
struct Extended {
    rows: Count,
    highest: Max<u64>,
    note: Option<String>,
}

#[derive(FlowRow, Default)]
struct Retyped {
    rows: String,
}

#[computation(id = "count", key = key, tumbling = "1m")]
fn extended(_: Message<Event>, _: Window<Extended>) {}

#[computation(id = "count")]
fn on_extended(window: Closed<u64, Extended>, mut out: crate::Output<Total>) {
    assert_eq!(window.note, None);
    out.emit(Total { key: *window.key(), start: window.start().as_secs(), rows: window.rows.get() });
}

#[computation(id = "count", key = key, tumbling = "1m")]
fn retyped(_: Message<Event>, _: Window<Retyped>) {}

#[computation(id = "count")]
fn on_retyped(window: Closed<u64, Retyped>, mut out: crate::Output<Total>) {
    out.emit(Total { key: *window.key(), start: window.start().as_secs(), rows: 0 });
}

#[test]
fn an_accumulator_may_gain_an_optional_field_and_another_type_is_refused_until_it_is_dropped() {
    let with = |handlers| Bench { pipeline: linked(handlers), ..stopped().0 };
    let bench = with(Handlers::new().with(extended).with(on_extended));
    bench.run(bench.durable_job()).unwrap();
    assert_eq!(totals(&bench), ["1 60 1", "1 120 2", "2 120 1", "1 180 1"]);

    let bench = with(Handlers::new().with(retyped).with(on_retyped));
    let refusal = bench.run(bench.durable_job()).unwrap_err().to_string();
    assert!(
        refusal.contains("`open_windows.windows` was") && refusal.contains("`--drop open_windows`"),
        "{refusal}"
    );
    bench.run(Job { dropped: vec!["open_windows".into()], ..bench.durable_job() }).unwrap();
    assert_eq!(totals(&bench), ["1 60 1"]);
}
