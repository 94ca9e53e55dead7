use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request {
    #[flow(event_time)]
    time: UnixTime,
    page: u64,
}

#[derive(FlowRow)]
struct Views {
    count: u64,
}

#[computation(id = "count", key = page, tumbling = "1m")]
fn on_request(_: Message<Request>, _views: Window<Views>) {}

fn main() {}
