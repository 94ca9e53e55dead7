use flow_runtime::prelude::*;

struct Hit;

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<Hit>) {}

fn main() {}
