use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request<'a> {
    time: UnixTime,
    page: &'a str,
    load: f64,
}

#[computation(id = "count", key = load)]
fn on_request(_: Message<Request>) {}

fn main() {}
