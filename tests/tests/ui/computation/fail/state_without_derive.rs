use flow_runtime::prelude::*;

struct Pending;

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<AnyRow>, _pending: State<Pending>) {}

fn main() {}
