//! Waiting rows in a state directory.

use super::pipeline::{Event, csv};
use super::stored::{keep_open, linked};
use crate::engine::tests::{Bench, files};
use crate::engine::{Job, StateEdit, StoredCheckpoint};
use crate::prelude::*;
use crate::{Handlers, disk::RealDisk};

#[derive(FlowRow)]
struct Seen {
    id: u64,
}

#[derive(FlowRow)]
#[flow(stream = "event")]
struct Named {
    #[flow(event_time, unit = "ms")]
    time: u64,
    name: String,
}

#[computation(id = "pass", key = key, ordered)]
fn ordered(event: Message<Event>, mut out: Output<Seen>) -> Result<(), Reject> {
    if event.id == 13 {
        return Err(Reject::new("unlucky"));
    }
    out.emit(Seen { id: event.id });
    Ok(())
}

#[computation(id = "pass", key = id, ordered)]
fn rekeyed(event: Message<Event>, mut out: Output<Seen>) {
    out.emit(Seen { id: event.id });
}

#[computation(id = "pass")]
fn unordered(event: Message<Event>, mut out: Output<Seen>) {
    out.emit(Seen { id: event.id });
}

#[computation(id = "pass", key = (), ordered)]
fn retyped(event: Message<Named>, mut out: Output<Seen>) {
    out.emit(Seen { id: event.name.len() as u64 });
}

/// Each event's id is its second. The bound is a minute.
fn add(bench: &Bench, file: u32, seconds: impl IntoIterator<Item = u64>) {
    let events: Vec<_> = seconds.into_iter().map(|id| Event { time: id * 1000, key: id % 3, id }).collect();
    bench.write(&format!("event/{file}.csv"), &csv(&events));
}

fn with<F: 'static>(handler: F, bench: Bench) -> Bench {
    Bench { pipeline: linked(Handlers::new().with(handler)), ..bench }
}

/// The row of second 70 has been delivered, and three wait.
fn stopped() -> Bench {
    let bench = Bench::new(linked(Handlers::new().with(ordered)), &["seen"]);
    add(&bench, 1, [70, 150, 130, 140]);
    assert_eq!(bench.run(keep_open(&bench)).unwrap().computations[1].waiting_rows, Some(3));
    bench
}

fn seen(bench: &Bench) -> Vec<u64> {
    bench.rows("seen").iter().map(|row| row["id"].as_u64().unwrap()).collect()
}

fn stored_rows(bench: &Bench) -> Vec<(String, u64)> {
    let mut contents = StoredCheckpoint::open(&bench.path("state")).unwrap().contents().unwrap();
    contents.computations.pop().unwrap().waiting_rows.into_iter().collect()
}

#[test]
fn waiting_rows_are_listed_and_go_on_under_another_key() {
    let bench = with(rekeyed, stopped());
    assert_eq!((seen(&bench), stored_rows(&bench)), (vec![70], vec![("event".to_owned(), 3)]));
    add(&bench, 2, [135]);
    bench.run(Job { workers: 3, ..bench.durable_job() }).unwrap();
    assert_eq!((seen(&bench), stored_rows(&bench)), (vec![70, 130, 135, 140, 150], vec![]));
}

#[test]
fn removing_and_adding_ordered_loses_no_row() {
    let bench = with(unordered, stopped());
    bench.run(keep_open(&bench)).unwrap();
    assert_eq!((seen(&bench), stored_rows(&bench)), (vec![70, 150, 130, 140], vec![]));
    let bench = with(ordered, bench);
    add(&bench, 2, [160, 155]);
    bench.run(bench.durable_job()).unwrap();
    assert_eq!(seen(&bench), [70, 150, 130, 140, 155, 160]);
}

#[test]
fn rows_that_no_longer_fit_are_refused_by_name_until_they_are_dropped() {
    let bench = with(retyped, stopped());
    let refusal = bench.run(keep_open(&bench)).unwrap_err().to_string();
    let parts = ["rows of `event` wait for their turn in `pass`", "name", "`--drop flow_waiting_rows`"];
    assert!(parts.iter().all(|part| refusal.contains(part)), "{refusal}");
    bench.run(Job { dropped: vec!["flow_waiting_rows".into()], ..keep_open(&bench) }).unwrap();
    assert_eq!(stored_rows(&bench), []);
}

#[test]
fn a_checkpoint_appends_only_the_new_rows_and_delivers_none_twice() {
    let bench = Bench::new(linked(Handlers::new().with(ordered)), &["seen"]);
    let segments = || {
        let all = files(&bench.path("state")).into_iter();
        all.filter(|(path, _)| path.to_string_lossy().contains("segment")).collect::<Vec<_>>()
    };
    add(&bench, 1, (100..150).cycle().take(1000));
    bench.run(keep_open(&bench)).unwrap();
    let [(path, before)] = &segments()[..] else { panic!("expected one segment") };
    add(&bench, 2, [165]);
    bench.run(keep_open(&bench)).unwrap();
    let [(same, after)] = &segments()[..] else { panic!("expected one segment") };
    assert!(same == path && after.starts_with(before) && after.len() < before.len() + 2000);
    assert_eq!((seen(&bench).len(), stored_rows(&bench)), (100, vec![("event".to_owned(), 901)]));

    // The delivered rows are still in the segment, and are now above the watermark again.
    let edit = StateEdit {
        directory: bench.path("state"),
        watermark: Some(80),
        disk: std::sync::Arc::new(RealDisk),
    };
    assert!(edit.lower_watermarks().unwrap());
    add(&bench, 3, [90]);
    bench.run(keep_open(&bench)).unwrap();
    bench.run(bench.durable_job()).unwrap();
    assert_eq!(seen(&bench).len(), 1002);
}

#[test]
fn a_row_that_has_waited_can_be_rejected() {
    let bench = Bench::new(linked(Handlers::new().with(ordered)), &["seen", "rejects"]);
    add(&bench, 1, [14, 13, 12]);
    bench.run(bench.job()).unwrap();
    let rejects = serde_json::to_string(&bench.rows("rejects")).unwrap();
    assert!(
        seen(&bench) == [12, 14] && rejects.contains("unlucky") && rejects.contains("1.csv"),
        "{rejects}"
    );
}
