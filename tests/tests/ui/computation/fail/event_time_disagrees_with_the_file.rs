use flow_runtime::prelude::*;

#[derive(FlowRow)]
#[flow(stream = "request")]
struct Column {
    #[flow(event_time)]
    sent: UnixTime,
}

#[computation(id = "count", spec = "../specs/attributes.yson")]
fn on_column(_: Message<Column>) {}

#[derive(FlowRow)]
#[flow(stream = "request")]
struct Unit {
    #[flow(event_time, unit = "ms")]
    time: u64,
}

#[computation(id = "count", spec = "../specs/attributes.yson")]
fn on_unit(_: Message<Unit>) {}

#[derive(FlowRow)]
#[flow(stream = "request")]
struct Bound {
    #[flow(event_time, out_of_order = "1m")]
    time: UnixTime,
}

#[computation(id = "count", spec = "../specs/attributes.yson")]
fn on_bound(_: Message<Bound>) {}

#[derive(FlowRow)]
#[flow(stream = "untimed")]
struct Untimed {
    #[flow(event_time)]
    time: UnixTime,
}

#[computation(id = "count", spec = "../specs/attributes.yson")]
fn on_untimed(_: Message<Untimed>) {}

fn main() {}
