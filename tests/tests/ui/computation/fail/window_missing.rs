use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request {
    #[flow(event_time)]
    time: UnixTime,
    page: u64,
}

#[computation(id = "count", key = page)]
fn on_request(_: Message<Request>, _views: Window<u64>) {}

#[computation(id = "other", key = page, tumbling = "1m")]
fn takes_no_window(_: Message<Request>) {}

#[computation(id = "other")]
fn on_minute(_: Closed<u64, u64>, _views: Window<u64>) {}

fn main() {}
