use flow_runtime::prelude::*;

#[computation(id = "count")]
fn on_number(_: Message<u64>) {}

fn main() {}
