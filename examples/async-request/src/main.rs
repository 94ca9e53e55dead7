//! A cycle: `state` turns events into requests, a processor answers them, and `state` adds the answers up.
//!
//! In this directory:
//!
//! ```sh
//! cargo run -- run --input event=data/event.csv --output /state=-
//! ```

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Event<'a> {
    key: u64,
    #[flow(column_type = "string")]
    data: &'a str,
}

#[derive(FlowRow)]
struct Request {
    request_id: u64,
    key: u64,
    #[flow(column_type = "string")]
    request: String,
}

#[derive(FlowRow)]
struct Response {
    request_id: u64,
    key: u64,
    length: i64,
}

#[derive(FlowRow, Debug, Default, PartialEq)]
#[flow(state = "/state")]
struct Total {
    total_length: i64,
}

#[computation(id = "state", key = key)]
fn on_event(event: Message<Event>, mut out: Output<Request>) {
    // Unlike a random number, an id made from the message's is the same after a replay.
    let mut hasher = DefaultHasher::new();
    event.meta().id().hash(&mut hasher);
    out.emit(Request { request_id: hasher.finish(), key: event.key, request: event.data.to_owned() });
}

#[computation(id = "state", key = key)]
fn on_response(response: Message<Response>, mut total: State<Total>) {
    total.get_or_default().total_length += response.length;
}

/// Stands in for a remote service, which answers with the request's length.
fn answer(request: &Request) -> Response {
    Response { request_id: request.request_id, key: request.key, length: request.request.len() as i64 }
}

/// The processor of a pipeline whose service never fails. It stands in for `retrying_processor` under
/// `--config no_retries.yson`.
#[computation(id = "processor", spec = "../no_retries.yson", optional)]
fn on_reliable_request(request: Message<Request>, mut out: Output<Response>) {
    out.emit(answer(&request));
}

/// A request that has had no answer yet.
#[derive(FlowRow)]
struct Waiting {
    #[flow(flatten)]
    request: Request,
    failures: u64,
}

#[derive(serde::Deserialize)]
#[serde(default)]
struct Retry {
    retry_after: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { retry_after: Duration::from_secs(1) }
    }
}

#[computation(id = "retrying_processor", key = request_id, optional)]
fn on_request(
    request: Message<Request>,
    retry: Params<Retry>,
    epoch: Epoch,
    mut state: State<Waiting>,
    #[flow(wall_clock)] timers: Timers,
    out: Output<Response>,
) {
    state.set(Waiting { request: request.into_inner(), failures: 0 });
    attempt(state, epoch.now() + retry.retry_after, timers, out);
}

#[computation(id = "retrying_processor", optional)]
fn on_retry(
    _: Timer,
    retry: Params<Retry>,
    epoch: Epoch,
    state: State<Waiting>,
    #[flow(wall_clock)] timers: Timers,
    out: Output<Response>,
) {
    attempt(state, epoch.now() + retry.retry_after, timers, out);
}

/// Calls a service that fails once for each `!` in the request.
fn attempt(mut state: State<Waiting>, next_try: UnixTime, mut timers: Timers, mut out: Output<Response>) {
    // Timers cannot be cancelled, so one may find its request answered.
    let Some(waiting) = state.get_mut() else { return };
    if waiting.failures < waiting.request.request.matches('!').count() as u64 {
        waiting.failures += 1;
        timers.add(next_try);
    } else {
        out.emit(answer(&waiting.request));
        state.clear();
    }
}

flow_runtime::main!();

#[cfg(test)]
mod tests;
