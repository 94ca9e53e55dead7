use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Request {
    page: u64,
}

struct Plain;

#[computation(id = "a", key = page, spec = false)]
fn unordered_key(_: Message<Request>, _: MapState<f64, u64>) {}

#[computation(id = "b", key = page, spec = false)]
fn no_derive(_: Message<Request>, _: ListState<Plain>) {}

#[computation(id = "c", key = page, spec = false)]
fn borrowed_key(_: Message<Request>, _: MapState<&str, u64>) {}

#[computation(id = "d", key = page, spec = false)]
fn external(_: Message<Request>, #[flow(state = "/table")] _: MapState<u64, u64>) {}

#[computation(id = "e", key = page, spec = false)]
fn beside_a_batch(_: Batch<Request>, items: ListState<u64>) {
    drop(items);
}

#[computation(id = "f")]
fn no_key(_: Message<Request>, _: ListState<u64>) {}

#[computation(id = "g", key = page, ttl = "1h")]
fn misplaced_ttl(_: Message<Request>, _: ListState<u64>) {}

fn main() {}
