use flow_runtime::prelude::*;

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<AnyRow>, _timer: Timer) {}

fn main() {}
