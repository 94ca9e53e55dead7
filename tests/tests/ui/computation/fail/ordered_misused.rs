use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request {
    #[flow(event_time)]
    time: UnixTime,
    page: u64,
}

#[computation(id = "map", ordered)]
fn has_no_key(_: Message<Request>) {}

#[computation(id = "source", ordered)]
fn reads_records(_: Record<Request>) {}

#[computation(id = "batches", key = page, ordered)]
fn takes_batches(_: Batch<Request>) {}

#[computation(id = "flag", key = page, ordered = true)]
fn has_a_value(_: Message<Request>) {}

#[computation(id = "twice", key = page, ordered = [request, request])]
fn lists_twice(_: Message<Request>) {}

#[computation(id = "join", ordered = [hits], spec = "../specs/undeclared.yson")]
fn lists_another_stream(#[flow(stream = "hit")] _: Message<AnyRow>) {}

fn main() {}
