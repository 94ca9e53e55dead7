use flow_runtime::prelude::*;

struct Joined;

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<AnyRow>, _out: Output<Joined>) {}

fn main() {}
