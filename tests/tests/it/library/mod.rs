//! Pipelines that are started from code.

mod docs;
mod ending;
mod errors;
mod options;
mod process;
mod receiving;
mod recovery;
mod sending;

use std::ops::Range;
use std::time::{Duration, Instant};

use flow_runtime::aggregate::Count;
use flow_runtime::prelude::*;
use flow_runtime::report::Phase;
use flow_runtime::{App, ErrorKind, Handlers, RecordNumber, RowReceiver, RowSender, RunHandle, RunOptions};

use crate::support::{PATIENCE, Sandbox};

#[derive(FlowRow, Clone, Copy)]
struct Event<'a> {
    #[flow(event_time)]
    time: UnixTime,
    key: u64,
    id: u64,
    text: &'a str,
}

/// An event, and how many its key has had so far.
#[derive(FlowRow, Debug, PartialEq)]
struct Seen {
    id: u64,
    count: u64,
    text: String,
}

#[derive(FlowRow, Default)]
struct Tally {
    count: u64,
}

#[derive(FlowRow, Debug, PartialEq)]
struct Total {
    key: u64,
    events: u64,
}

#[computation(id = "see", key = key, spec = false)]
fn see(event: Message<Event>, mut tally: State<Tally>, mut out: Output<Seen>) -> Result<(), &'static str> {
    if event.text == "poison" {
        return Err("it is poison");
    }
    let tally = tally.get_or_insert_with(Tally::default);
    tally.count += 1;
    out.emit(Seen { id: event.id, count: tally.count, text: event.text.to_owned() });
    Ok(())
}

#[computation(id = "count", key = key, tumbling = "1m", spec = false)]
fn count(_: Message<Event>, mut events: Window<Count>) {
    events.add();
}

#[computation(id = "count", spec = false)]
fn total(minute: Closed<u64, Count>, mut out: Output<Total>) {
    out.emit(Total { key: *minute.key(), events: minute.get() });
}

fn app() -> App {
    App::from_code().handlers(Handlers::new().with(see).with(count).with(total))
}

/// All are in one minute, and have one key.
fn event(id: u64) -> Event<'static> {
    Event { time: UnixTime::from_secs(600), key: 0, id, text: "" }
}

fn events(ids: Range<u64>) -> impl Iterator<Item = Event<'static>> {
    ids.map(event)
}

/// A thousand of these are far more than a sender's and a receiver's queues hold.
fn large(id: u64) -> Event<'static> {
    static TEXT: [u8; 100_000] = [b'x'; 100_000];
    Event { text: str::from_utf8(&TEXT).unwrap(), ..event(id) }
}

/// Starts the app with a sender of `event`, and a receiver of `name`.
fn start<T: flow_runtime::Payload>(
    mut options: RunOptions,
    name: &str,
) -> (RunHandle, RowSender<Event<'static>>, RowReceiver<T>) {
    let (sender, receiver) = (options.sender("event"), options.receiver(name));
    (app().start(options.workers(2)).unwrap(), sender, receiver)
}

fn durable(sandbox: &Sandbox) -> RunOptions {
    RunOptions::new().state(sandbox.path("state"))
}

fn ids(receiver: RowReceiver<Seen>) -> Vec<u64> {
    receiver.map(|seen| seen.unwrap().id).collect()
}

fn all<T>(rows: impl Iterator<Item = Result<T, flow_runtime::RunError>>) -> Vec<T> {
    rows.map(Result::unwrap).collect()
}

#[track_caller]
fn wait_until(what: &str, mut ready: impl FnMut() -> bool) {
    let started = Instant::now();
    while !ready() {
        assert!(started.elapsed() < PATIENCE, "never saw {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn one_thread() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
