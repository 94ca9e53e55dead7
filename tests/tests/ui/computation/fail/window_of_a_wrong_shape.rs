use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request {
    #[flow(event_time)]
    time: UnixTime,
    page: u64,
}

#[computation(id = "a", key = page, sliding = "1m", every = "7s")]
fn no_multiple(_: Message<Request>, _: Window<u64>) {}

#[computation(id = "b", key = page, tumbling = "0s")]
fn no_length(_: Message<Request>, _: Window<u64>) {}

#[computation(id = "c", key = page, tumbling = "1d", zone = "America/New_Yrok")]
fn unknown_zone(_: Message<Request>, _: Window<u64>) {}

#[computation(id = "d", key = page, sliding = "1w", every = "1s")]
fn too_many_panes(_: Message<Request>, _: Window<u64>) {}

#[computation(id = "e", key = page, sliding = "1m")]
fn no_every(_: Message<Request>, _: Window<u64>) {}

#[computation(id = "f", key = page, session = "1m", zone = "UTC")]
fn zone_of_a_session(_: Message<Request>, _: Window<u64>) {}

#[computation(id = "g", key = page, tumbling = "1m", session = "1m")]
fn two_kinds(_: Message<Request>, _: Window<u64>) {}

fn main() {}
