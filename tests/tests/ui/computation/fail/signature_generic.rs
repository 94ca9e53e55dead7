use flow_runtime::prelude::*;

#[computation(id = "join", spec = false)]
fn on_hit<T>(_hit: Message<T>) {}

fn main() {}
