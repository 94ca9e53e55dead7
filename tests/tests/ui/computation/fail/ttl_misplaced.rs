use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request {
    #[flow(event_time)]
    time: UnixTime,
    page: u64,
}

#[computation(id = "a", key = page)]
fn no_length(_: Message<Request>, #[flow(ttl = "0s")] _: State<Request>) {}

#[computation(id = "b", key = page)]
fn fraction(_: Message<Request>, #[flow(ttl = "1500ms")] _: State<Request>) {}

#[computation(id = "c", key = page)]
fn no_unit(_: Message<Request>, #[flow(ttl = "60")] _: State<Request>) {}

#[computation(id = "d", key = page, spec = false)]
fn on_timers(_: Message<Request>, #[flow(ttl = "1m")] _: Timers) {}

#[computation(id = "e", key = page, spec = false)]
fn external(_: Message<Request>, #[flow(state = "/table", ttl = "1m")] _: State<Request>) {}

#[computation(id = "f", spec = false)]
fn in_a_source(_: Record<Request>, #[flow(ttl = "1m")] _: State<Request>) {}

fn main() {}
