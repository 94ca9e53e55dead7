use flow_runtime::aggregate::Max;
use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request<'a> {
    #[flow(event_time)]
    time: UnixTime,
    page: &'a str,
}

#[computation(id = "last", key = page, tumbling = "1m")]
fn on_request(_: Message<Request>, _last: Window<Max<&str>>) {}

#[computation(id = "last")]
fn on_minute(_: Closed<&str, Max<&str>>) {}

fn main() {}
