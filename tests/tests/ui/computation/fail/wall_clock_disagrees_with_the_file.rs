use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request<'a> {
    time: UnixTime,
    page: &'a str,
    load: f64,
}

#[computation(id = "count", spec = "../specs/attributes.yson")]
fn on_request(_: Message<Request>, #[flow(wall_clock)] mut timers: Timers) {
    timers.add(UnixTime::MAX);
}

fn main() {}
