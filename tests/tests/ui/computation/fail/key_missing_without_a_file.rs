use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request<'a> {
    time: UnixTime,
    page: &'a str,
    load: f64,
}

#[derive(FlowRow)]
struct Count {
    views: u64,
}

#[computation(id = "count")]
fn on_request(_: Message<Request>, _: State<Count>) {}

#[computation(id = "read")]
fn on_record(_: Record<Request>, _: Timers) {}

fn main() {}
