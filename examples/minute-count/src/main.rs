//! Counts each page's views in each minute: `cargo run -- run --input request=data/requests.csv --output total=-`

use flow_runtime::aggregate::Count;
use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request<'a> {
    #[flow(event_time, out_of_order = "10s")]
    time: UnixTime,
    page: &'a str,
}

#[derive(FlowRow)]
struct Total<'a> {
    minute: Timestamp,
    page: &'a str,
    views: u64,
}

#[computation(id = "count", key = page, tumbling = "1m")]
fn on_request(_: Message<Request>, mut views: Window<Count>) {
    views.add();
}

#[computation(id = "count")]
fn on_minute(minute: Closed<&str, Count>, mut out: Output<Total>) {
    out.emit(Total { minute: minute.start(), page: minute.key(), views: minute.get() });
}

flow_runtime::main!();
