//! Keeps something of every kind that a state directory can hold. `fixtures/state-v2` was written by these handlers.

use flow_runtime::aggregate::Distinct;
use flow_runtime::prelude::*;
use flow_runtime::{App, Handlers};

#[derive(FlowRow)]
struct Event {
    #[flow(event_time, out_of_order = "5s")]
    time: UnixTime,
    key: u64,
    id: u64,
}

#[derive(FlowRow)]
struct Line {
    text: String,
}

#[computation(id = "count", key = key, tumbling = "1m", spec = false)]
fn on_counted(event: Message<Event>, mut ids: Window<Distinct<u64>>) {
    ids.add(event.id);
}

#[computation(id = "count", spec = false)]
fn on_minute(ids: Closed<u64, Distinct<u64>>, #[flow(stream = "minutes")] mut out: Output<Line>) {
    out.emit(Line { text: format!("{} {} {}", ids.key(), ids.start().as_secs(), ids.get()) });
}

#[computation(id = "follow", key = key, ordered, spec = false)]
fn on_followed(
    event: Message<Event>,
    #[flow(state = "seen", ttl = "40s")] mut seen: MapState<u64, ()>,
    #[flow(state = "recent")] mut recent: ListState<String>,
    #[flow(state = "first", ttl = "10s")] mut first: State<Line>,
    #[flow(stream = "rows")] mut out: Output<Line>,
) {
    seen.insert(event.id, ());
    recent.push(event.id.to_string());
    let dropped = if recent.len() > 3 { recent.pop_front().unwrap_or_default() } else { String::new() };
    if first.get().is_none() {
        first.set(Line { text: event.id.to_string() });
    }
    let first = first.get().map_or("", |line| &line.text);
    out.emit(Line { text: format!("{} {} {dropped} {first}", event.id, seen.len()) });
}

#[computation(id = "hoard", key = (), spec = false)]
fn on_hoarded(event: Message<Event>, mut all: State<Line>) {
    all.get_or_insert_with(|| Line { text: String::new() }).text += &"x".repeat(event.id as usize);
}

fn main() -> std::process::ExitCode {
    let handlers = match std::env::var_os("HOARD") {
        Some(_) => Handlers::new().with(on_hoarded),
        None => Handlers::new().with(on_counted).with(on_minute).with(on_followed),
    };
    App::from_code().handlers(handlers).main()
}
