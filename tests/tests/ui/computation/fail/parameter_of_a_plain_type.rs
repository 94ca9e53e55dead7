use flow_runtime::prelude::*;

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<AnyRow>, _limit: u64) {}

fn main() {}
