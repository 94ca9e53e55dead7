use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request<'a> {
    time: UnixTime,
    page: &'a str,
    load: f64,
}

#[computation(id = "count", key = (time, pages))]
fn on_request(_: Message<Request>) {}

#[computation(id = "other", key = visitor)]
fn on_visitor(_: Message<Request>) {}

fn main() {}
