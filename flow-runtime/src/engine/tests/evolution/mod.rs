//! Resuming with code that has changed.

use arrow::array::RecordBatch;

use super::pipeline::{Event, START, csv};
use super::refusals::refusal;
use super::{Bench, checked, source, transform};
use crate::connector::input::Mode;
use crate::engine::{Job, StoredCheckpoint};
use crate::operator::Handlers;
use crate::operator::Pipeline;
use crate::prelude::*;
use crate::row::describe_row;

macro_rules! version {
    ($name:ident, $state:literal, { $($fields:tt)* }, |$total:ident| $update:expr) => {
        mod $name {
            use super::*;

            #[derive(FlowRow, Default)]
            #[flow(state = $state)]
            pub(super) struct Total { $($fields)* }

            #[computation(id = "sum", spec = false)]
            pub(super) fn on_event(_: Message<Event>, mut state: State<Total>) {
                let $total = state.get_or_default();
                $update;
            }
        }
    };
}

mod edits;
mod large;
mod widening;

version!(first, "total", { count: u64, note: Option<String>, unused: Option<bool> }, |it| {
    (it.count, it.note) = (it.count + 1, Some("seen".to_owned()));
});
version!(grown, "total", { extra: Option<i8>, note: Option<String>, count: u64, #[flow(default)] more: u32 }, |it| it.count += 1);
version!(shrunk, "total", { count: u64 }, |it| it.count += 1);
version!(retyped, "total", { count: u64, note: Option<i64> }, |it| it.count += 1);
version!(demanding, "total", { count: u64, note: Option<String>, needed: u64 }, |it| it.count += 1);
version!(renamed, "other", { count: u64 }, |it| it.count += 1);

fn pipeline<F: 'static>(handler: F, key: &str) -> Pipeline {
    let sum =
        transform("sum", key, "input_stream_ids = [event]; parameters = {internal_states = [total; other]}");
    checked(&(source("event", false, "") + &sum), "", Handlers::new().with(handler))
}

fn job(bench: &Bench, dropped: &[&str]) -> Job {
    Job {
        workers: 2,
        mode: Mode::KeepOpen,
        dropped: dropped.iter().map(|&it| it.to_owned()).collect(),
        ..bench.durable_job()
    }
}

/// Keys 1 and 2 were seen by the first version, and 2 waits to be seen by the next.
fn upgraded(next: Pipeline) -> Bench {
    upgraded_from(pipeline(first::on_event, "key"), next)
}

fn upgraded_from(first: Pipeline, next: Pipeline) -> Bench {
    let bench = Bench::new(first, &[]);
    bench.write("event/1.csv", &csv(&[1, 2].map(|key| Event { key, time: START, value: 7 })));
    bench.run(job(&bench, &[])).unwrap();
    bench.write("event/2.csv", &csv(&[Event { key: 2, time: START + 1, value: 7 }]));
    Bench { pipeline: next, ..bench }
}

/// A second run shows that the flags are needed only once.
fn rows_after(bench: &Bench, dropped: &[&str], state: &str) -> Vec<String> {
    bench.run(job(bench, dropped)).unwrap();
    bench.run(job(bench, &[])).unwrap();
    stored_rows(bench, state)
}

fn stored_rows(bench: &Bench, state: &str) -> Vec<String> {
    let mut rows = Vec::new();
    let mut describe = |batch: RecordBatch| {
        rows.extend((0..batch.num_rows()).map(|row| describe_row(&batch, row)));
        Ok(())
    };
    StoredCheckpoint::open(&bench.path("state")).unwrap().read_state("sum", state, &mut describe).unwrap();
    rows
}

#[test]
fn reordered_and_added_fields_just_open_and_so_does_one_removed_that_held_nothing() {
    let bench = upgraded(pipeline(grown::on_event, "key"));
    let expected = [
        r#"{key = 1; extra = #; note = "seen"; count = 1; more = 0}"#,
        r#"{key = 2; extra = #; note = "seen"; count = 2; more = 0}"#,
    ];
    assert_eq!(rows_after(&bench, &[], "total"), expected);
}

#[test]
fn a_removed_field_is_refused_until_it_is_dropped() {
    let bench = upgraded(pipeline(shrunk::on_event, "key"));
    let message = refusal(&bench, job(&bench, &[]));
    assert!(
        message.contains("2 keys have a value in it; to discard the data, add `--drop total.note`"),
        "{message}"
    );
    assert_eq!(
        rows_after(&bench, &["total.note"], "total"),
        ["{key = 1; count = 1}", "{key = 2; count = 2}"]
    );
}

#[test]
fn a_changed_type_is_refused_until_it_is_dropped() {
    let bench = upgraded(pipeline(retyped::on_event, "key"));
    let message = refusal(&bench, job(&bench, &[]));
    assert!(message.contains("`total.note` was optional<utf8> and is now optional<int64>"), "{message}");
    assert_eq!(
        rows_after(&bench, &["total.note"], "total"),
        ["{key = 1; count = 1; note = #}", "{key = 2; count = 2; note = #}"]
    );
}

#[test]
fn an_added_field_needs_a_value_for_stored_keys() {
    let bench = upgraded(pipeline(demanding::on_event, "key"));
    let message = refusal(&bench, job(&bench, &[]));
    assert!(message.contains("`total.needed`: make it an `Option`"), "{message}");
    assert_eq!(rows_after(&bench, &["total"], "total"), ["{key = 2; count = 1; note = #; needed = 0}"]);
}

#[test]
fn a_removed_state_is_refused_until_it_is_dropped() {
    let bench = upgraded(pipeline(renamed::on_event, "key"));
    assert!(refusal(&bench, job(&bench, &[])).contains("`--drop total`"));
    assert_eq!(rows_after(&bench, &["total"], "other"), ["{key = 2; count = 1}"]);
}

#[test]
fn a_changed_key_is_refused_until_the_computation_is_dropped() {
    let bench = upgraded(pipeline(shrunk::on_event, "value"));
    let message = refusal(&bench, job(&bench, &[]));
    assert!(message.contains("the key of `sum` was (key: uint64) and is now (value: uint64)"), "{message}");
    assert_eq!(rows_after(&bench, &["sum"], "total"), ["{value = 7; count = 1}"]);
}

#[test]
fn a_drop_that_nothing_needs_discards_nothing() {
    let bench = upgraded(pipeline(first::on_event, "key"));
    assert_eq!(rows_after(&bench, &["sum", "total"], "total").len(), 2);
}

#[test]
fn another_pipelines_directory_is_refused() {
    let bench = upgraded(checked(&source("click", false, ""), "", Handlers::new()));
    let message = refusal(&bench, Job { outputs: Vec::new(), ..job(&bench, &[]) });
    assert!(message.contains("another pipeline") && message.contains("`sum`"), "{message}");
}
