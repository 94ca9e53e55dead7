//! How much a checkpoint writes, and what becomes of stored collections when the code changes.

use std::ops::Range;

use serde_json::json;

use super::exported;
use crate::Handlers;
use crate::aggregate::Distinct;
use crate::connector::input::Mode;
use crate::engine::tests::{Bench, files};
use crate::engine::{ComputationReport, Job, StoredCheckpoint};
use crate::operator::{Definition, Pipeline};
use crate::prelude::*;

#[derive(FlowRow)]
struct Span {
    #[flow(event_time, unit = "s")]
    time: u64,
    key: u64,
    first: u32,
    end: u32,
}

#[derive(FlowRow, Default)]
struct Ids {
    ids: Distinct<u32>,
}

#[derive(FlowRow, Default)]
struct ListedIds {
    ids: Vec<u32>,
}

macro_rules! versions {
    ($($function:ident [$($ttl:tt)*] $ty:ty, |$state:ident, $item:ident| $body:expr;)*) => {$(
        #[computation(id = "keep", key = key)]
        fn $function(span: Message<Span>, #[flow(state = "kept", $($ttl)*)] mut $state: $ty) {
            (span.first..span.end).for_each(|$item| _ = $body);
        }
    )*};
}

versions! {
    map [] MapState<u32, u32>, |map, item| *map.get_or_default(item) += 1;
    map_for_a_minute [ttl = "1m"] MapState<u32, u32>, |map, item| *map.get_or_default(item) += 1;
    map_for_an_hour [ttl = "1h"] MapState<u32, u32>, |map, item| *map.get_or_default(item) += 1;
    wider_map [] MapState<u64, u64>, |map, item| *map.get_or_default(u64::from(item)) += 1;
    map_of_text [] MapState<u32, String>, |map, item| map.insert(item, String::new());
    list [] ListState<u32>, |list, item| list.push(item);
    distinct [] State<Ids>, |state, item| state.get_or_default().ids.add(item);
    distinct_for_a_minute [ttl = "1m"] State<Ids>, |state, item| state.get_or_default().ids.add(item);
    listed [] State<ListedIds>, |state, item| state.get_or_default().ids.push(item);
}

#[computation(id = "keep", key = key, ordered)]
fn ordered_for_a_minute(span: Message<Span>, #[flow(state = "kept", ttl = "1m")] mut state: State<Ids>) {
    (span.first..span.end).for_each(|item| state.get_or_default().ids.add(item));
}

#[computation(id = "keep", key = key, session = "1h")]
fn windowed(span: Message<Span>, mut ids: Window<Distinct<u32>>) {
    (span.first..span.end).for_each(|item| ids.add(item));
}

#[computation(id = "keep")]
fn on_closed(_: Closed<u64, Distinct<u32>>) {}

fn linked(handlers: Handlers) -> Pipeline {
    Definition::new(None, handlers).link().unwrap().0.unwrap()
}

fn pipeline<F: 'static>(handler: F) -> Pipeline {
    linked(Handlers::new().with(handler))
}

fn keep_open(bench: &Bench) -> Job {
    Job { mode: Mode::KeepOpen, ..bench.durable_job() }
}

/// Runs over one more file, whose rows give these items to these keys.
fn add(bench: &Bench, time: u64, keys: Range<u64>, items: Range<u32>) -> ComputationReport {
    let rows: String = keys.map(|key| format!("{time},{key},{},{}\n", items.start, items.end)).collect();
    bench.write(&format!("span/{time:06}.csv"), &format!("time,key,first,end\n{rows}"));
    bench.run(Job { workers: time as usize % 3, ..keep_open(bench) }).unwrap().computations.pop().unwrap()
}

/// The size of each segment.
fn segments(bench: &Bench) -> Vec<(std::path::PathBuf, usize)> {
    let all = files(&bench.path("state")).into_iter().map(|(path, bytes)| (path, bytes.len()));
    all.filter(|(path, _)| path.to_string_lossy().contains("segment-")).collect()
}

fn size(bench: &Bench) -> usize {
    segments(bench).iter().map(|(_, bytes)| bytes).sum()
}

#[test]
fn a_checkpoint_writes_only_the_new_entries_of_large_collections() {
    let in_window = linked(Handlers::new().with(windowed).with(on_closed));
    for next in [pipeline(map), pipeline(map_for_an_hour), pipeline(list), pipeline(distinct), in_window] {
        let bench = Bench::new(next, &[]);
        add(&bench, 1, 0..4, 0..10_000);
        let (first, whole) = (segments(&bench), size(&bench));
        for run in 0..3 {
            add(&bench, u64::from(2 + run), 0..4, 10_000 + 25 * run..10_025 + 25 * run);
        }
        assert_eq!(segments(&bench)[0].0, first[0].0, "the log was written again");
        assert!(whole > 160_000 && size(&bench) < whole + 20_000, "{whole} bytes became {}", size(&bench));
        let contents = StoredCheckpoint::open(&bench.path("state"))
            .unwrap()
            .contents()
            .unwrap()
            .computations
            .pop()
            .unwrap();
        let length = |state, column| {
            exported(&bench, "keep", state)
                .iter()
                .map(|row| row[column].as_array().unwrap().len() as u64)
                .sum()
        };
        let items = match contents.states.first() {
            Some(state) => state.entries.map_or_else(|| length("kept", "ids"), |(_, entries)| entries),
            None => length("open_windows", "value"),
        };
        assert_eq!(items, 4 * 10_075);
    }
}

#[test]
fn patches_that_only_overwrite_are_collected_and_a_key_that_expired_stays_away() {
    let bench = Bench::new(pipeline(map_for_an_hour), &[]);
    add(&bench, 1, 0..3, 0..2000);
    let whole = size(&bench);
    for run in 2..30 {
        add(&bench, run * 200, u64::from(run > 5)..3, 0..1000);
        assert!(size(&bench) < 4 * whole + (64 << 10), "{whole} bytes became {} in run {run}", size(&bench));
    }
    let rows = exported(&bench, "keep", "kept");
    assert_eq!(rows.len(), 2000);
    assert!(rows.iter().all(|row| row["key"] != 0 && row["value"] == 29));
}

/// Two keys have 100 items from time 10, and the second has 10 more from time 50.
fn changed(was: Pipeline, is: Pipeline) -> Bench {
    let bench = Bench::new(was, &[]);
    add(&bench, 10, 0..2, 0..100);
    add(&bench, 50, 1..2, 100..110);
    Bench { pipeline: is, ..bench }
}

#[test]
fn a_ttl_that_is_added_or_changed_counts_from_each_entrys_own_write() {
    for was in [pipeline(map), pipeline(map_for_an_hour)] {
        let bench = changed(was, pipeline(map_for_a_minute));
        assert_eq!(add(&bench, 69, 9..10, 0..0).entries, Some(210));
        let report = add(&bench, 70, 9..10, 0..0);
        assert_eq!((report.entries, report.expired, report.keys), (Some(10), Some(200), 1));
        assert_eq!(add(&bench, 110, 9..10, 0..0).keys, 0);
    }
}

#[test]
fn a_plain_value_counts_as_written_when_its_ttl_is_added_and_stays_when_that_is_removed() {
    for is in [pipeline(distinct_for_a_minute), pipeline(ordered_for_a_minute)] {
        let bench = changed(pipeline(distinct), is);
        add(&bench, 51, 9..10, 0..0);
        assert_eq!(add(&bench, 109, 9..10, 0..0).keys, 2);
        assert_eq!(add(&bench, 111, 9..10, 0..0).keys, 0);
    }
    for (was, is) in
        [(pipeline(distinct_for_a_minute), pipeline(distinct)), (pipeline(map_for_a_minute), pipeline(map))]
    {
        let report = add(&changed(was, is), 999, 9..10, 0..0);
        assert_eq!((report.keys, report.timers), (2, 0));
    }
}

#[test]
fn wider_numbers_and_a_list_that_becomes_a_distinct_keep_every_item() {
    let bench = changed(pipeline(map), pipeline(wider_map));
    assert_eq!(add(&bench, 60, 1..2, 109..111).entries, Some(211));
    assert_eq!(exported(&bench, "keep", "kept")[209], json!({"key": 1, "state.key": 109, "value": 2}));
    let bench = changed(pipeline(listed), pipeline(distinct));
    add(&bench, 60, 1..2, 109..111);
    add(&bench, 61, 1..2, 111..112);
    assert_eq!(exported(&bench, "keep", "kept")[1]["ids"], json!(Vec::from_iter(0..112)));
}

#[test]
fn another_type_or_kind_is_refused_by_name_until_the_state_is_dropped() {
    for (is, problem) in [
        (pipeline(map_of_text), "`kept.entries` was list<struct<key: uint32, value: uint32"),
        (pipeline(list), "`kept` was a `MapState` and is now a `ListState`, and 2 keys have it"),
        (pipeline(distinct), "`kept` was a `MapState` and is now a `State`"),
    ] {
        let bench = changed(pipeline(map_for_an_hour), is);
        let refusal = bench.run(keep_open(&bench)).unwrap_err().to_string();
        assert!(refusal.contains(problem) && refusal.contains("add `--drop kept`"), "{refusal}");
        let report = bench.run(Job { dropped: vec!["kept".into()], ..keep_open(&bench) }).unwrap();
        assert_eq!(report.computations[1].keys, 0);
    }
}
