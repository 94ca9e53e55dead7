use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request {
    #[flow(event_time)]
    time: UnixTime,
    page: u64,
}

#[derive(FlowRow, Default)]
struct Views {
    count: u64,
}

#[computation(id = "count", key = page, sliding = "1m", every = "10s")]
fn on_request(_: Message<Request>, _views: Window<Views>) {}

#[derive(Merge)]
struct Visits {
    count: u64,
}

fn main() {}
