use flow_runtime::prelude::*;

struct Join;

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<AnyRow>, _join: Params<Join>) {}

fn main() {}
